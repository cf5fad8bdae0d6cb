"""From a `[study]` table to its points, each checked as a scenario of its own."""

from __future__ import annotations

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from netsim.core.errors import InputError
from netsim.core.settings import under
from netsim.network.topology import Topology
from netsim.scenario import Scenario
from netsim.scenario.overrides import apply, setting_of
from netsim.study import provenance
from netsim.study.settings import StudySettings
from netsim.study.values import Span, label, on_axis, plain
from netsim.study.worker import Task

MAX_POINTS = 100_000
MAX_RUNS = 5_000_000


@dataclass
class Point:
    labels: dict[str, Any]
    """Its cells in the first columns of every table."""
    settings: dict[str, Any]
    """What `--set` must be given to replay it."""
    key: str
    replications: int
    baseline: int | None = None
    """The number of the point that it is compared with."""
    facts: dict[str, Any] = field(default_factory=dict)
    """What a question needs to know about it, such as which link it cuts."""

    def title(self) -> str:
        return title(self.labels)


def title(labels: Mapping[str, Any]) -> str:
    """Labels in words."""
    cells = {key: cell for key, cell in labels.items() if cell is not None}
    return ", ".join(str(cell) if key == "case" else f"{key} = {cell}" for key, cell in cells.items())


def _parts(key: str) -> list[str]:
    return re.findall(r"[^.\[\]]+", key)


def is_within(key: str, other: str) -> bool:
    return _parts(key)[: len(_parts(other))] == _parts(other)


class Plan:
    """The points of a study so far, and all that their runs depend on."""

    def __init__(self, scenario: Scenario, overridden: Mapping[str, Any] | None = None) -> None:
        self.scenario = scenario
        with scenario.errors(), under("study"):
            self.settings = StudySettings.model_validate(plain(scenario.study), context={"in_file": True})
        self.data = plain(scenario.data)
        self._simulated = provenance.simulated_part(self.data)
        self.points: list[Point] = []
        self.tasks: dict[str, Task] = {}
        self.contents: dict[Path, bytes] = {}
        """Each input file as it was when the study began."""
        self.inputs: dict[str, str] = {}
        self.code: dict[str, str] = {}
        self.topology: Topology | None = None
        """That of the first point."""
        self._overridden = dict(overridden or {})

    def check_size(self, points: int) -> None:
        points += len(self.points)
        most = self.settings.max_replications if self.settings.precision else self.settings.replications
        if points > MAX_POINTS or points * most > MAX_RUNS:
            raise InputError(
                f"{self.scenario.name}: {points:,} points of {most:,} replications are beyond a study's "
                f"limits of {MAX_POINTS:,} points and {MAX_RUNS:,} runs"
            )

    def check_varied(self, keys: Iterable[str]) -> None:
        """Refuse to vary what no run reads, or what would silently undo one of the user's overrides."""
        for key in keys:
            if is_within(key, "study") or key == "description":
                raise InputError(f"{self.scenario.name}: {key} cannot be varied, for no run depends on it")
            for given, value in self._overridden.items():
                if is_within(given, key) or setting_of(given, value) == setting_of(key, None):
                    raise InputError(
                        f"setting {given} would have no effect, because the study varies {key}. "
                        f"Set the study's own values, as in --set 'study.sweep.{key}=[...]'"
                    )

    def _check_none_undone(self, settings: Mapping[str, Any]) -> None:
        """A point would be labelled with a value that it did not run."""
        keys: dict[Any, str] = {}
        for key, value in settings.items():
            if (other := keys.setdefault(setting_of(key, value), key)) != key:
                raise InputError(f"{self.scenario.name}: {other} and {key} set the same thing; vary only one")

    def add(self, labels: Mapping[str, Any], settings: Mapping[str, Any], **facts: Any) -> Point:
        # A whole table goes in before the keys inside it.
        ordered = dict(sorted(settings.items(), key=lambda item: len(_parts(item[0]))))
        self._check_none_undone(ordered)
        cells = {key: label(value) for key, value in labels.items()}
        try:
            with self.scenario.errors():
                data = apply(self._simulated, ordered)
            if (key := provenance.point_key(data)) not in self.tasks:
                self.tasks[key] = self._checked(key, data)
        except InputError as error:
            where = title(cells)
            raise InputError(f"{error} (at the point {where})" if where else str(error)) from None
        self.points.append(Point(cells, ordered, key, self.settings.replications, facts=facts))
        return self.points[-1]

    def _scenario(self, data: dict[str, Any]) -> Scenario:
        return Scenario(data, self.scenario.base, self.scenario.name, self.scenario.files)

    def _checked(self, key: str, data: dict[str, Any]) -> Task:
        source, scenario = self.scenario, self._scenario(data)
        if "protocol" not in data:
            raise InputError(
                f'{source.name}: a study needs a protocol, as in [protocol] with name = "average"'
            )
        self.topology = self.topology or scenario.network.topology
        # Refuses a scenario that gives no length.
        scenario.duration()
        for written, path in scenario.inputs.items():
            if written not in self.inputs:
                self.inputs[written] = provenance.digest(self.contents.setdefault(path, path.read_bytes()))
        code = provenance.installed_code(scenario)
        self.code |= code
        files = {written: (path, self.inputs[written]) for written, path in scenario.inputs.items()}
        watch = () if self.settings.target is None else (self.settings.metric,)
        return Task(key, data, source.base, source.name, files, code, watch)

    def span(self, key: str, ends: list[Any], others: Mapping[str, Any]) -> Span:
        """The range of a key. It is in whole numbers if its ends are, and the key takes no fraction."""
        span = Span.between(ends)
        if all(isinstance(end, int) for end in ends):
            try:
                self._scenario(apply(self._simulated, {**others, key: span.low + 0.5}))
            except InputError:
                return replace(span, whole=True)
        return span

    def grid(self, *searched: str) -> list[tuple[dict[str, Any], dict[str, Any]]]:
        """The labels and the settings of each case at each combination of the swept values.

        `searched` are keys that the question will vary at each of them.
        """
        sweep, cases = self.settings.sweep, self.settings.cases
        self.check_size(max(len(cases), 1) * math.prod(map(len, sweep.values())))
        in_cases = list(dict.fromkeys(key for case in cases for key in case if key != "name"))
        for key, ways in Counter([*sweep, *in_cases, *searched]).items():
            if ways > 1:
                raise InputError(
                    f"{self.scenario.name}: {key} is varied in two ways; keep it in one of sweep, cases "
                    "and the question"
                )
        self.check_varied(
            [*searched, *sweep, *(key for key in in_cases if all(key in case for case in cases))]
        )
        self.check_varied(key for key in in_cases if is_within(key, "study"))
        combinations = []
        for case, *values in itertools.product(cases or [{}], *sweep.values()):
            swept = dict(zip(sweep, values, strict=True))
            named = {"case": case["name"]} | {key: case.get(key) for key in in_cases} if cases else {}
            combinations.append((named | swept, {key: case[key] for key in in_cases if key in case} | swept))
        return combinations


def factors_of(settings: StudySettings) -> dict[str, list[Any]]:
    """The columns that tell a grid's points apart, each with its values."""
    cases = {"case": [case["name"] for case in settings.cases]} if settings.cases else {}
    return {key: list(map(label, values)) for key, values in (cases | settings.sweep).items()}


def main_factor(factors: dict[str, list[Any]]) -> str:
    """What goes on the horizontal axis: the first key that varies and is a quantity, if there is one."""
    return min(factors, key=lambda key: (len(factors[key]) < 2, on_axis(factors[key]) is None))
