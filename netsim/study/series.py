"""How the points of a study line up: one key across, and a series for each combination of the others."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from netsim.study.evidence import Evidence
from netsim.study.plan import factors_of, title
from netsim.study.values import on_axis


@dataclass
class Layout:
    across: str
    others: list[str]
    series: dict[tuple[Any, ...], list[int]]
    """The numbers of the points that have the same values of the other keys, from left to right."""
    position: dict[Any, float]
    """Where each value of `across` goes."""
    unit: str | None
    """None if the values are not quantities."""
    reference: int | None
    """The baseline, if it is a point outside the grid."""
    is_grid: bool
    """Whether the user listed the values of `across`, so that every series has them all."""

    def title(self, values: tuple[Any, ...]) -> str:
        return title(dict(zip(self.others, values, strict=True)))

    def name(self, values: tuple[Any, ...]) -> str:
        """A short name for a series: a word speaks for itself, and a number needs its key."""
        return ", ".join(
            value if str(value)[:1].isalpha() and value not in ("true", "false") else title({key: value})
            for key, value in zip(self.others, values, strict=True)
        )


def layout(study: Evidence, across: str) -> Layout:
    factors = factors_of(study.settings)
    others = [key for key in factors if key != across]
    reference = next((n for n, point in enumerate(study.points) if point.facts.get("reference")), None)
    cells = {n: point.labels for n, point in enumerate(study.points) if n != reference}
    values = list(dict.fromkeys(labels[across] for labels in cells.values()))
    numbers, unit = on_axis(values) or (list(map(float, range(len(values)))), None)
    position = dict(zip(values, numbers, strict=True))
    series: dict[tuple[Any, ...], list[int]] = {}
    for number, labels in cells.items():
        series.setdefault(tuple(labels[key] for key in others), []).append(number)
    for members in series.values():
        members.sort(key=lambda number: position[cells[number][across]])
    return Layout(across, others, series, position, unit, reference, across in factors)
