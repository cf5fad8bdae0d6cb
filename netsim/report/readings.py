"""The numbers behind a figure's marks: as the rows of a table, and as what a reader is shown at each."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from netsim.study.evidence import Row
from netsim.study.figures.marks import OFF_THE_SCALE, short
from netsim.study.statistics import Estimate
from netsim.study.wording import digits_of_interval, number, words

_DIGITS = 6
# More marks than this are closer together than a pointer can tell.
_MOST_ON_A_PAGE = 600


@dataclass
class Readings:
    """One series of marks. Each sequence, and each part of `estimate`, has an entry for each mark."""

    series: str
    quantity: str
    x_name: str
    x: Sequence[Any]
    """As the study's tables have it."""
    estimate: Estimate
    ax: Any
    places: Any
    """The marks' horizontal and vertical coordinates in `ax`."""
    where: Sequence[str]
    """`x` in words."""
    others: dict[str, Any] = field(default_factory=dict)
    """Further values at the same `x`, such as theory's."""


def exact(values: Any) -> Estimate:
    """Values that have no interval."""
    values = np.asarray(values, dtype=float)
    return Estimate(values, values * np.nan, values * np.nan)


def _marks(each: Readings) -> Iterator[tuple[Estimate, dict[str, float]]]:
    for value, low, high, *others in np.column_stack([*each.estimate, *each.others.values()]).tolist():
        yield Estimate(value, low, high), dict(zip(each.others, others, strict=True))


def rows(readings: Sequence[Readings]) -> Iterator[Row]:
    blanks = {name: None for each in readings for name, x in each.others.items() if not np.isnan(x).all()}
    for each in readings:
        names = {"series": each.series, "quantity": each.quantity, "x_name": each.x_name}
        for x, (estimate, others) in zip(each.x, _marks(each), strict=True):
            yield names | {"x": x} | estimate._asdict() | {name: others.get(name) for name in blanks}


def _in_words(estimate: Estimate, others: dict[str, float]) -> list[str]:
    digits = digits_of_interval(estimate.low, estimate.high, _DIGITS, most=9)
    value, low, high = (number(part, digits=digits) for part in estimate)
    interval = [] if math.isnan(estimate.low) else [low, high]
    more = [f"{words(name)}: {number(x, digits=_DIGITS)}" for name, x in others.items() if not math.isnan(x)]
    return [value, " to ".join(interval), *more]


def on_the_page(each: Readings) -> dict[str, Any]:
    """For the page's script, once the figure is laid out. A place is in points from the top left corner."""
    ax, figure = each.ax, each.ax.figure
    places = np.clip(np.column_stack(each.places).astype(float), -OFF_THE_SCALE, OFF_THE_SCALE)
    # What is off the scale is read at the edge, where its triangle is.
    places = np.clip(places, *np.sort([ax.get_xlim(), ax.get_ylim()]).T)
    is_drawn = ~np.isnan(places).any(axis=1)
    is_drawn &= np.isin(np.arange(len(places)), np.linspace(0, len(places) - 1, _MOST_ON_A_PAGE).round())
    places[is_drawn] = (ax.transData.transform(places[is_drawn]) - [0, figure.bbox.height]) * [72, -72]
    marks = [
        [*place, where, *_in_words(*mark)]
        for place, where, mark, is_there in zip(
            (places / figure.dpi).round(1).tolist(), each.where, _marks(each), is_drawn, strict=True
        )
        if is_there
    ]
    return {"series": short(each.series, 200), "quantity": short(each.quantity, 200), "marks": marks}
