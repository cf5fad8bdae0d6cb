"""Figures of critical links, of sensitivity, and of the network."""

from __future__ import annotations

from typing import Any

import numpy as np
from matplotlib import colors, ticker

from netsim.core.words import counted
from netsim.network.spectrum import bridges
from netsim.report.drawing import COLOURS, Plate, legend, new_axes, tick
from netsim.report.network_picture import draw_network, place_nodes
from netsim.study.evidence import Row
from netsim.study.figures.marks import OFF_THE_SCALE, drawable, short
from netsim.study.outcomes import worst
from netsim.study.plan import is_within
from netsim.study.questions.sensitivity import INDICES
from netsim.study.results import Study
from netsim.study.wording import words

_MAX_RANKED = 20
# What matters little fades, and what matters most is darkest.
_HARM = colors.LinearSegmentedColormap.from_list("harm", ["#d5dbe1", "#3f8fd0", "#2d004b"]).with_extremes(
    bad="0.6"
)


def _forest(names: list[str], label: str) -> Any:
    ax = new_axes(max(1.8, 1.0 + 0.2 * len(names)))
    ax.set_yticks(range(len(names)), [short(name, 32) for name in names], fontsize=8)
    ax.set(xlabel=short(label, 60), ylim=(len(names) - 0.4, -0.6))
    ax.axvline(0, color="0.35", linewidth=0.8)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(6))
    ax.xaxis.set_major_formatter(ticker.FuncFormatter(tick))
    return ax


def _dots(ax: Any, rows: list[Row], columns: tuple[str, ...], index: int = 0, shift: float = 0) -> Any:
    values, low, high = (np.array([row[column] for row in rows]) for column in columns)
    y, colour = np.arange(len(rows)) + shift, COLOURS[index]
    ax.hlines(y, drawable(low), drawable(high), color=colour)
    for sign, edge, marker in ((1, 1, ">"), (-1, 0, "<")):
        if (lost := sign * values >= OFF_THE_SCALE).any():
            ax.plot(
                [edge] * lost.sum(),
                y[lost],
                marker,
                color=colour,
                transform=ax.get_yaxis_transform(),
                clip_on=False,
            )
    return ax.plot(drawable(values), y, "os"[index], color=colour)[0]


def ranking(study: Study, what: str, splits: bool) -> Plate | None:
    rows = [row for row in study.answer_rows if row["splits"] == splits]
    if not (shown := rows[:_MAX_RANKED]):
        return None
    ax = _forest([row["removed"] for row in shown], f"change in the mean {words(study.metric)}")
    _dots(ax, shown, ("effect_mean", "effect_low", "effect_high"), int(splits))
    which = f"The {what}" if shown == rows else f"The first {len(shown)} of the {len(rows):,} {what}"
    caption = (
        f"{which} whose loss {'splits the network' if splits else 'does not split the network'}: the paired "
        "effect of losing each."
    )
    caption += " Bars are 95% intervals, each by itself." * any(
        np.isfinite(row["effect_low"]) for row in shown
    )
    caption += " A triangle at the edge is off the scale." * any(not line.get_clip_on() for line in ax.lines)
    caption += " An empty row has no value." * any(np.isnan(row["effect_mean"]) for row in shown)
    return Plate(f"splitting-{what}" if splits else f"critical-{what}", caption, ax.figure)


def indices(study: Study, method: str) -> Plate | None:
    rows, names = study.answer_rows, INDICES[method]
    if not rows or np.isnan(rows[0][next(iter(names))]):
        return None
    of = "rank of the " * (rows[0]["of"] == "ranks")
    kind = "Morris μ*" if method == "morris" else "Sobol index"
    ax = _forest([row["key"] for row in rows], f"{kind} of the {of}{words(study.metric)}")
    entries = {
        words(name): _dots(
            ax, rows, (name, f"{name}_low", f"{name}_high"), n, 0.3 * n - 0.15 * (len(names) - 1)
        )
        for n, name in enumerate(names)
    }
    legend(ax, list(entries.items()) if len(entries) > 1 else [])
    meaning = (
        f"the mean size of the change in the {of}metric, scaled to a step over the setting's whole range"
        if method == "morris"
        else f"the share of the variance of the {of}metric due to a setting alone (first order) or with "
        "others (total)"
    )
    bars = "Bars are 95% bootstrap intervals over the points, without the noise of the replications."
    return Plate("sensitivity", f"The {kind}: {meaning}. {bars}", ax.figure)


def network(study: Study, lost: str = "") -> Plate | None:
    """With `lost`, the "links" or "nodes" are coloured by the effect of losing each."""
    if (topology := study.topology) is None:
        return None
    ax, label = new_axes(4.6), short(f"change in the mean {words(study.metric)}")
    rows = [row for row in study.answer_rows if not row["splits"]] if lost else []
    effects, values = np.array([row["effect_mean"] for row in rows]), None
    finite = effects[np.abs(effects) < OFF_THE_SCALE]
    is_clipped, rows = (np.abs(effects) >= OFF_THE_SCALE).any(), rows if len(finite) else []
    effects = np.clip(effects, finite.min(), finite.max()) if rows else finite
    shades = _HARM if worst(study.settings, study.metric) > 0 else _HARM.reversed()
    if lost == "links":
        values = np.full(topology.arcs, np.nan)
        values[[topology.arc(*row["nodes"]) for row in rows]] = effects
    splitting = bridges(topology)
    draw_network(ax, topology, values, splitting, value_label=label)
    for links in ax.collections:
        if links.get_array() is not None:
            links.set_cmap(shades)
    caption = f"{counted(topology.nodes, 'node')} and {counted(topology.links, 'link')}."
    if rows and lost == "nodes":
        places = place_nodes(topology)[0][[row["nodes"][0] for row in rows]]
        dots = ax.scatter(
            *places.T, c=effects, cmap=shades, s=float(np.clip(3_000 / topology.nodes, 4, 60)), zorder=4
        )
        ax.figure.colorbar(dots, ax=ax, shrink=0.7, label=label)
    if rows:
        caption += f" Colour is the effect of losing each of the {lost}."
        caption += " An infinite one has the colour at the end of the scale." * bool(is_clipped)
    if len(splitting):
        caption += " Bridges, whose loss splits the network, are outlined in orange."
    # A scenario that names no topology has its protocol's.
    is_named = "topology" in study.scenario.get("network", {})
    deciding = ("network.topology",) if is_named else ("network.topology", "protocol")
    varied = {key for point in study.points for key in point.settings}
    if any(is_within(key, each) or is_within(each, key) for key in varied for each in deciding):
        caption = f"The first point's network: {caption}"
    return Plate("network", caption, ax.figure)
