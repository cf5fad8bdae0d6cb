"""The look that a study's figures share: sized for a paper's column, and readable without colour."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from matplotlib import colormaps, ticker
from matplotlib.figure import Figure

from netsim.core.words import listed
from netsim.report.readings import Readings
from netsim.study.figures.marks import drawable, short

WIDTH = 4.8
STYLE: Any = {
    # Users' names stay text, dollar signs and all.
    "text.parse_math": False,
    "text.usetex": False,
    "pdf.fonttype": 42,
    "svg.fonttype": "none",
    "svg.image_inline": True,
    # The page finds each mark by the figure's own size and layout.
    "savefig.bbox": "standard",
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "font.family": "DejaVu Sans",
    # With `WIDTH`, this is about 10 px on a phone.
    "font.size": 10,
    "xtick.labelsize": 9.5,
    "ytick.labelsize": 9.5,
    "axes.titlesize": 10,
    "figure.titlesize": 10,
    "legend.fontsize": 9.5,
    "legend.title_fontsize": 9.5,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "legend.frameon": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "0.9",
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
}
# Okabe and Ito's palette, which readers with any common colour blindness can tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")


@dataclass
class Plate:
    name: str
    caption: str
    figure: Figure
    readings: list[Readings] = field(default_factory=list)
    for_a_phone: Callable[[], Plate] | None = None
    """Draws a figure of several panels again, with one below another."""


def new_axes(height: float = 3.4) -> Any:
    ax = Figure(figsize=(WIDTH, height), layout="constrained").subplots()
    ax.grid(True)
    return ax


def wrapped(text: Any, width: int, lines: int = 2) -> str:
    """In lines of about equal length."""
    text = short(text, width * lines - 4 * (lines - 1))
    fewest = len(textwrap.wrap(text, width))
    narrower = range(min(width, max(map(len, text.split()), default=1)), width + 1)
    return next("\n".join(rows) for x in narrower if len(rows := textwrap.wrap(text, x)) <= fewest)


def name_ticks(ax: Any, places: Sequence[float], names: Sequence[str], room: int) -> None:
    """Names along the bottom, which has `room` for so many letters. The figure grows to hold them."""
    shown = spread(range(len(names)), 20)
    labels, width = [short(names[n], 50) for n in shown], max(room // len(shown) - 1, 1)
    blocks = [textwrap.wrap(label, width, break_long_words=False) or [""] for label in labels]
    style: dict[str, Any] = {"rotation": 0, "ha": "center"}
    if all(len(block) <= 4 and max(map(len, block)) <= width for block in blocks):
        labels, growth = ["\n".join(block) for block in blocks], 0.15 * (max(map(len, blocks)) - 1)
    else:
        labels, angle = [short(label, 28) for label in labels], 40 if len(shown) <= 10 else 90
        style = {"rotation": angle, "ha": "right", "va": "center", "rotation_mode": "anchor"}
        growth = 0.075 * max(map(len, labels)) * math.sin(math.radians(angle))
    ax.set_xticks([places[n] for n in shown], labels, **style)
    ax.figure.set_figheight(ax.figure.get_figheight() + growth)


def label_height(ax: Any, text: str) -> None:
    ax.set_ylabel(wrapped(text, 32))


def tick(value: float, _: Any = None) -> str:
    if 1e4 <= abs(value) < 1e7 and value == round(value):
        return f"{value / 1e6:.7g}M" if abs(value) >= 1e6 else f"{value / 1e3:.7g}k"
    # Ticks may be close together, but twelve digits would write 1e9 in full.
    digits = 6 if float(f"{value:.6g}") == value else 12
    return f"{value:.{digits}g}".replace("e-0", "e-").replace("e+0", "e").replace("e+", "e")


def colours(count: int, ordered: bool = False) -> list[Any]:
    if count <= len(COLOURS) and not ordered:
        return list(COLOURS[:count])
    # The yellow end is faint on white, and fainter still once dark mode has turned it over.
    return list(colormaps["viridis"](np.linspace(0, 0.78, count)))


def plain_ticks(ax: Any, which: str) -> None:
    """Call this once the axes in `which` have their scales."""
    for name in which:
        getattr(ax, f"{name}axis").set_major_formatter(ticker.FuncFormatter(tick))


def level(ax: Any, value: float) -> Any:
    return ax.axhline(value, color="0.35", linewidth=1, linestyle="-.")


def spread(items: Sequence[Any], most: int) -> list[Any]:
    """At most `most` of the items, the first and the last among them."""
    return [
        items[n] for n in np.unique(np.linspace(0, len(items) - 1, min(most, len(items))).round().astype(int))
    ]


def some(drawn: int, total: int, things: str) -> str:
    return f" {drawn} of the {total:,} {things} are drawn." * (drawn < total)


def about_marks(ax: Any, readings: Sequence[Readings], are_bars: bool = False) -> str:
    """What a caption must say of the estimates that are drawn."""
    centres, lows, highs = (np.hstack([[], *(each.estimate[part] for each in readings)]) for part in range(3))
    bottom, top = ax.get_ylim()
    fills = {line.get_fillstyle() for line in ax.lines if not line.get_clip_on()}
    has_intervals = (np.isfinite(lows) | np.isfinite(highs)).any()
    are_narrow = has_intervals and not np.isinf([lows, highs]).any() and _widest(ax, lows, highs) < 0.015
    is_endless = np.isfinite(centres) & (np.isinf(lows) | np.isinf(highs))

    def is_cut(least: Any, most: Any) -> bool:
        return bool(((drawable(least) < bottom) | (drawable(most) > top)).any())

    remarks = {
        f" {'Bars' if are_bars else 'Bands'} are 95% intervals"
        f"{', here too narrow to see' * bool(are_narrow)}.": has_intervals,
        " Some go on beyond the axis.": is_cut(lows, highs) and not is_cut(centres, centres),
        " Where an interval has no end, none is drawn.": "none" not in fills and is_endless.any(),
        " Some values lie beyond the axis.": is_cut(centres, centres),
        " A filled triangle at the edge is infinite or off the scale, as when a run that diverged, failed "
        "or missed its target counts as worst.": "full" in fills,
        " A hollow triangle is an interval with no end, which is not drawn.": "none" in fills,
        " Where there is no value, nothing is drawn.": np.isnan(centres).any(),
    }
    text = "".join(remark for remark, applies in remarks.items() if applies) + _scales(ax)
    return text + ("" if are_bars else _coinciding(ax, readings))


def _scales(ax: Any) -> str:
    scales = {"horizontal": ax.get_xscale(), "vertical": ax.get_yscale()}
    if set(scales.values()) == {"log"}:
        return " Both axes are logarithmic."
    return "".join(
        f" The {name} axis is logarithmic{', but for a stretch at 0' * (scale == 'symlog')}."
        for name, scale in scales.items()
        if scale != "linear"
    )


def _widest(ax: Any, one: Any, other: Any) -> float:
    """The largest gap between two rows of values, as a share of the height of the axes."""
    ends = ax.get_ylim()
    scaled = ax.yaxis.get_transform().transform
    gaps = np.abs(scaled(np.clip(one, *ends)) - scaled(np.clip(other, *ends)))
    return float(np.nanmax(gaps, initial=0) / np.ptp(scaled(np.array(ends))))


def _coinciding(ax: Any, readings: Sequence[Readings]) -> str:
    """A line that is in the legend, but under another, would be looked for in vain."""
    groups: list[list[Readings]] = []
    for each in readings:
        values = drawable(each.estimate.value)
        for group in groups if np.isfinite(values).sum() > 1 else ():
            others = drawable(group[0].estimate.value)
            is_alike = list(each.x) == list(group[0].x) and (np.isnan(values) == np.isnan(others)).all()
            if is_alike and _widest(ax, values, others) < 0.006:
                group.append(each)
                break
        else:
            groups.append([each])
    names = [listed([f"“{each.series or each.quantity}”" for each in x], 10) for x in groups if len(x) > 1]
    return f" These lines lie on one another: {'; and '.join(names)}." * bool(names)


def legend(ax: Any, entries: Sequence[tuple[str, Any]], title: str | None = None) -> None:
    """Below the axes, where it hides nothing."""
    if not entries:
        return
    width, height = ax.figure.get_size_inches()
    room = round(12.5 * width)
    labels = [wrapped(label, room - 8) for label, _ in entries]
    longest = max(len(line) for label in labels for line in label.split("\n"))
    rows = math.ceil(len(labels) / max(1, room // (longest + 6)))
    ax.figure.legend(
        [drawn for _, drawn in entries],
        labels,
        loc="outside lower center",
        ncols=math.ceil(len(labels) / rows),
        title=title and wrapped(title, room - 4),
    )
    rows += sum(label.count("\n") for label in labels) + bool(title)
    ax.figure.set_size_inches(width, height + 0.2 * (rows - 1))
