"""How the points of a study line up: one key across, and a series for each combination of the others."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from netsim.study.evidence import Evidence
from netsim.study.grid import Factors
from netsim.study.values import on_axis
from netsim.study.wording import key_words


@dataclass
class Layout:
    study: Evidence
    across: str
    others: list[str]
    series: dict[tuple[Any, ...], list[int]]
    """The numbers of the points that have the same values of the other keys, from left to right."""
    at: dict[int, Any]
    """The value of `across` at each point."""
    position: dict[Any, float]
    """Where each value of `across` goes."""
    unit: str | None
    """None if the values are not quantities."""
    reference: int | None
    """The baseline, if it is a point outside the grid."""
    is_grid: bool
    """Whether the user listed the values of `across`."""

    @property
    def key(self) -> str:
        """`across` in words."""
        return key_words(self.across)

    def setting(self, number: int) -> str:
        """`at` in words."""
        return self.study.setting(self.across, self.at[number])

    def where(self, number: int) -> str:
        return self.study.phrase({self.across: self.at[number]})

    def title(self, values: tuple[Any, ...]) -> str:
        return self.study.in_words(dict(zip(self.others, values, strict=True)))

    def phrase(self, values: tuple[Any, ...]) -> str:
        return self.study.phrase(dict(zip(self.others, values, strict=True)))

    def name(self, values: tuple[Any, ...]) -> str:
        return name_of(self.study, dict(zip(self.others, values, strict=True)))


def speaks_for_itself(value: Any) -> bool:
    """A word does, and a number needs its key."""
    return str(value)[:1].isalpha() and value not in ("true", "false")


def name_of(study: Evidence, cells: Mapping[str, Any]) -> str:
    """A short name for a series."""
    return ", ".join(x if speaks_for_itself(x) else study.in_words({key: x}) for key, x in cells.items())


def layout(study: Evidence, across: str, numbers: Iterable[int] | None = None) -> Layout:
    """Of all the points, or of those with these numbers."""
    factors = Factors(study.settings)
    points = {n: study.points[n] for n in (range(len(study.points)) if numbers is None else numbers)}
    reference = next((n for n, point in points.items() if point.facts.get("reference")), None)
    cells = {n: point.labels for n, point in points.items() if n != reference}
    others = [key for key in factors.values if key != across]
    at = {number: factors.cell(labels, across) for number, labels in cells.items()}
    values = list(dict.fromkeys(at.values()))
    places, unit = on_axis(values) or (list(map(float, range(len(values)))), None)
    position = dict(zip(values, places, strict=True))
    series: dict[tuple[Any, ...], list[int]] = {}
    for number, labels in cells.items():
        series.setdefault(tuple(factors.cell(labels, key) for key in others), []).append(number)
    for members in series.values():
        members.sort(key=lambda number: position[at[number]])
    return Layout(study, across, others, series, at, position, unit, reference, across in factors.values)
