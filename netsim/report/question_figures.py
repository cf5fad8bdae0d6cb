"""Figures of critical links, of sensitivity, and of the network."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import colors, ticker

from netsim.core.words import counted
from netsim.network.spectrum import bridges
from netsim.network.topology import Topology
from netsim.report.drawing import COLOURS, Plate, legend, new_axes, tick, wrapped
from netsim.report.network_picture import draw_network
from netsim.report.readings import Readings
from netsim.study.evidence import Row, rounding
from netsim.study.figures.marks import OFF_THE_SCALE, drawable, short
from netsim.study.outcomes import worst
from netsim.study.plan import is_within
from netsim.study.questions.sensitivity import INDICES
from netsim.study.results import Study
from netsim.study.statistics import Estimate
from netsim.study.wording import key_words, measure, words

_MAX_RANKED, _MAX_NUMBERED = 20, 5
_EFFECT = ("effect_mean", "effect_low", "effect_high")
# What matters little fades, and what matters most stands out.
_HARM = colors.LinearSegmentedColormap.from_list("harm", ["#c9d1d9", "#3f8fd0", "#2d004b"])
_INDEX_NAMES = {"total": "total: alone and with others", "first_order": "first order: alone"}


def _forest(names: list[str], label: str, row_height: float) -> Any:
    ax = new_axes(1.2 + row_height * len(names))
    ax.set_yticks(range(len(names)), names)
    ax.set(xlabel=wrapped(label, 36, 3), ylim=(len(names) - 0.4, -0.6))
    ax.axvline(0, color="0.35", linewidth=0.8)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(5, steps=[1, 2, 5, 10]))
    ax.xaxis.set_major_formatter(ticker.FuncFormatter(tick))
    return ax


def _estimate(rows: list[Row], columns: tuple[str, ...]) -> Estimate:
    return Estimate(*(np.array([row[column] for row in rows], dtype=float) for column in columns))


def _dots(ax: Any, y: Any, estimate: Estimate, index: int) -> Any:
    colour = COLOURS[index]
    ax.hlines(y, drawable(estimate.low), drawable(estimate.high), color=colour)
    for sign, edge, marker in ((1, 1, ">"), (-1, 0, "<")):
        if (lost := sign * estimate.value >= OFF_THE_SCALE).any():
            style = {"color": colour, "transform": ax.get_yaxis_transform(), "clip_on": False}
            ax.plot([edge] * lost.sum(), y[lost], marker, **style)
    return ax.plot(drawable(estimate.value), y, "os"[index], color=colour)[0]


def _change(study: Study) -> str:
    return f"change in the {measure('mean', study.metric)}"


def _effects(study: Study, rows: list[Row], ax: Any, places: Any) -> Readings:
    """The rows all split the network, or none does."""
    series, names = "splits the network" * rows[0]["splits"], [row["removed"] for row in rows]
    where = [f"without {row['removed']} (rank {row['rank']})" for row in rows]
    return Readings(series, _change(study), "removed", names, _estimate(rows, _EFFECT), ax, places, where)


def _ranked(row: Row) -> str:
    """A node with a number for a name would make "2. 0"."""
    return f"{row['rank']}. {'node ' * row['removed'].isdigit()}{row['removed']}"


def ranking(study: Study, what: str, splits: bool) -> Plate | None:
    rows = [row for row in study.answer_rows if row["splits"] == splits]
    if not (shown := rows[:_MAX_RANKED]):
        return None
    ax = _forest([short(_ranked(row), 28) for row in shown], _change(study), 0.2)
    effects, y = _estimate(shown, _EFFECT), np.arange(len(shown))
    _dots(ax, y, effects, int(splits))
    kind = f"{what} whose loss {'splits' if splits else 'does not split'} the network"
    ax.figure.suptitle(kind.capitalize())
    which = "The" if shown == rows else f"The first {len(shown)} of the {len(rows):,}"
    caption = f"{which} {kind}: the {_change(study)} when each is taken out, run by run."
    if np.isfinite(effects.low).any():
        are_narrow = np.nanmax(effects.high - effects.low) < 0.02 * np.ptp(ax.get_xlim())
        caption += f" Bars are 95% intervals, each by itself{', here too narrow to see' * bool(are_narrow)}."
    caption += " A triangle at the edge is off the scale." * any(not line.get_clip_on() for line in ax.lines)
    caption += " An empty row has no value." * bool(np.isnan(effects.value).any())
    first, readings = study.answer_rows[0], _effects(study, shown, ax, (effects.value, y))
    if splits and not first["splits"] and abs(first["effect_mean"]) < OFF_THE_SCALE:
        line = ax.axvline(first["effect_mean"], color=COLOURS[0], linestyle="--", linewidth=1)
        legend(ax, [(f"{short(first['removed'], 28)}, the first of the other {what}", line)])
        ax.figure.set_figheight(ax.figure.get_figheight() + 0.3)
        caption += f" For scale, the dashed line is {first['removed']}, the first of the other {what}."
        readings.others["first_of_the_others"] = np.full(len(shown), first["effect_mean"])
    return Plate(f"splitting-{what}" if splits else f"critical-{what}", caption, ax.figure, [readings])


def indices(study: Study, method: str) -> Plate | None:
    rows, names = study.answer_rows, INDICES[method]
    if not rows or np.isnan(rows[0][next(iter(names))]):
        return None
    of = "rank of the " * (rows[0]["of"] == "ranks") + words(study.metric)
    kind = "Morris μ*" if method == "morris" else "Sobol index"
    keys, quantity = [row["key"] for row in rows], f"{kind} of the {of}"
    where, entries, readings = list(map(key_words, keys)), [], []
    ax = _forest([wrapped(key, 20) for key in where], quantity, 0.42)
    for n, name in enumerate(names):
        estimate = _estimate(rows, (name, f"{name}_low", f"{name}_high"))
        y, series = np.arange(len(rows)) + 0.3 * n - 0.15 * (len(names) - 1), _INDEX_NAMES.get(name, "")
        entries.append((series, _dots(ax, y, estimate, n)))
        readings.append(Readings(series, quantity, "key", keys, estimate, ax, (estimate.value, y), where))
    legend(ax, entries if len(entries) > 1 else [])
    meaning = (
        f"the mean size of the change in the {of}, scaled to a step over the setting's whole range"
        if method == "morris"
        else f"the share of the variance of the {of} due to a setting alone (first order) or with "
        "others (total)"
    )
    caption = (
        f"How much each setting matters, by the {kind}: {meaning}. Bars are 95% bootstrap intervals over the "
        "points, without the noise of the replications."
    )
    if method == "sobol" and any(((x.estimate.value < 0) | (x.estimate.high > 1)).any() for x in readings):
        caption += " A true share lies between 0 and 1; an estimate from few samples may not."
    return Plate("sensitivity", caption, ax.figure, readings)


def _harm_map(study: Study, ax: Any, topology: Topology, lost: str) -> tuple[str, list[Readings]]:
    parts = [[row for row in study.answer_rows if row["splits"] == splits] for splits in (False, True)]
    rows, splitting = parts
    effects, sign = _estimate(rows, _EFFECT).value, np.sign(worst(study.settings, study.metric))
    finite = effects[np.abs(effects) < OFF_THE_SCALE]
    leaders = [row for row in rows[:_MAX_NUMBERED] if sign * row["effect_mean"] > rounding(study.metric)]
    values = np.full(topology.arcs if lost == "links" else topology.nodes, np.nan)
    if len(finite):
        numbers = [topology.arc(*row["nodes"]) if lost == "links" else row["nodes"][0] for row in rows]
        values[numbers] = np.clip(effects, finite.min(), finite.max())
    marked: dict[str, Any] = (
        {"link_values": values, "highlight": bridges(topology)}
        if lost == "links"
        else {"node_values": values, "squared": [row["nodes"][0] for row in splitting]}
    )
    orange = f"Orange {lost} split the network." * bool(splitting)
    places = draw_network(
        ax,
        topology,
        numbered=[(str(row["rank"]), row["nodes"]) for row in leaders],
        value_label=wrapped(f"{_change(study)} without it", 48),
        shades=_HARM if sign > 0 else _HARM.reversed(),
        remark=f"{'Circled numbers are ranks.' * bool(leaders)} {orange}".strip(),
        **marked,
    )
    shows = "Colour and width show" if lost == "links" else "Colour shows"
    caption = f" {shows} the {_change(study)} when each of the {lost} is taken out." * bool(len(finite))
    if len(finite) and (np.abs(effects) >= OFF_THE_SCALE).any():
        caption += " An infinite one has the colour at the end of the scale."
    if leaders:
        caption += " The first are numbered: " + ", ".join(map(_ranked, leaders)) + "."
    if splitting:
        caption += (
            f" The loss of an orange {lost[:-1]} splits the network: those are not on the colour scale, "
        )
        caption += "and have their own figure."
    middles = [np.array([places[row["nodes"]].mean(axis=0) for row in part]).T for part in parts]
    return caption, [_effects(study, part, ax, at) for part, at in zip(parts, middles, strict=True) if part]


def network(study: Study, lost: str = "") -> Plate | None:
    """With `lost`, the "links" or "nodes" are coloured by the effect of losing each."""
    if (topology := study.topology) is None:
        return None
    caption = f"{counted(topology.nodes, 'node')} and {counted(topology.links, 'link')}."
    if lost and study.answer_rows:
        remarks, readings = _harm_map(
            study, ax := new_axes(5.6 if topology.nodes > 20 else 4.6), topology, lost
        )
    else:
        splitting, readings = bridges(topology), []
        remarks = " The loss of an orange link would split the network." * bool(len(splitting))
        ax = new_axes(4.6 if topology.nodes > 20 else 3.2)
        draw_network(ax, topology, highlight=splitting, remark="Orange links are bridges." * bool(remarks))
    caption += remarks
    # A scenario that names no topology has its protocol's.
    is_named = "topology" in study.scenario.get("network", {})
    deciding = ("network.topology",) if is_named else ("network.topology", "protocol")
    varied = {key for point in study.points for key in point.settings}
    if any(is_within(key, each) or is_within(each, key) for key in varied for each in deciding):
        caption = f"The first point's network: {caption}"
    return Plate("network", caption, ax.figure, readings)
