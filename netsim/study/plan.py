"""From a `[study]` table to its points, each checked as a scenario of its own."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from netsim.core.errors import InputError
from netsim.core.settings import under
from netsim.network.topology import Topology
from netsim.scenario import Scenario
from netsim.scenario.overrides import apply, setting_of
from netsim.scenario.plain import plain
from netsim.study import provenance
from netsim.study.objects.catalogue import Catalogue
from netsim.study.places import Places, typed_paths
from netsim.study.settings import StudySettings
from netsim.study.subjects import Subjects
from netsim.study.values import Span, label, readable
from netsim.study.worker import Task

MAX_POINTS = 100_000
MAX_RUNS = 5_000_000
FIRST_TRIAL_REPLICATION = 1_000_000_000
"""Beyond any that a study reports."""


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
    implied: list[str] = field(default_factory=list)
    """The labels that go without saying."""

    @property
    def is_trial(self) -> bool:
        """Whether its runs serve only to tune another point."""
        return "trial_of" in self.facts

    @property
    def own_labels(self) -> dict[str, Any]:
        return {key: cell for key, cell in self.labels.items() if key not in self.implied}

    def title(self) -> str:
        """With the keys as a scenario writes them."""
        return title(self.own_labels)


def title(labels: Mapping[str, Any]) -> str:
    """Labels in words."""
    cells = {key: readable(cell) for key, cell in labels.items() if cell is not None}
    return ", ".join(x if key in ("case", "condition") else f"{key} = {x}" for key, x in cells.items())


def _parts(key: str) -> list[str]:
    return re.findall(r"[^.\[\]]+", key)


def is_within(key: str, other: str) -> bool:
    return _parts(key)[: len(_parts(other))] == _parts(other)


class Plan:
    """The points of a study so far, and all that their runs depend on."""

    def __init__(
        self,
        scenario: Scenario,
        overridden: Mapping[str, Any] | None = None,
        catalogue: Catalogue | None = None,
    ) -> None:
        self.scenario, self.catalogue = scenario, catalogue or Catalogue()
        with scenario.errors(), under("study"):
            self.settings = StudySettings.model_validate(plain(scenario.study), context={"in_file": True})
        self.data = plain(scenario.data)
        self._simulated = provenance.simulated_part(self.data)
        self.points: list[Point] = []
        self.trials: list[Point] = []
        self.tasks: dict[str, Task] = {}
        self.contents: dict[Path | str, bytes] = {self.catalogue.key: self.catalogue.parcel}
        """Each input file as it was when the study began, and the parcel of its objects."""
        self.inputs: dict[str, str] = {}
        self._digests: dict[str, str] = {}
        self.code: dict[str, str] = {}
        self.topology: Topology | None = None
        """That of the first point."""
        self._overridden = dict(overridden or {})
        self.places, self.subjects = Places(typed_paths(self._overridden, scenario.base)), Subjects()
        # Every point may replace a file, and the scenario still does not load without it.
        self._note_inputs(scenario)

    @property
    def running(self) -> list[Point]:
        """All that has runs, with a point's trials before it."""
        places = [(trial.facts["trial_of"], trial) for trial in self.trials] + list(enumerate(self.points))
        return [point for _, point in sorted(places, key=lambda place: place[0]) if point.replications]

    def check_size(self, points: int, trials: int = 0) -> None:
        points, trials = points + len(self.points), trials + len(self.trials)
        most = self.settings.max_replications if self.settings.precision else self.settings.replications
        if (
            points + trials > MAX_POINTS
            or points * most + trials * self.settings.trial_replications > MAX_RUNS
        ):
            tuning = f", with {trials:,} candidates to tune them," * bool(trials)
            raise InputError(
                f"{self.scenario.name}: {points:,} points of {most:,} replications{tuning} are beyond a "
                f"study's limits of {MAX_POINTS:,} points and {MAX_RUNS:,} runs"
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
        self.points.append(self._point(labels, settings, facts))
        return self.points[-1]

    def add_trial(self, labels: dict[str, Any], settings: dict[str, Any], candidate: dict[str, Any]) -> None:
        """Of the point that is added next."""
        facts = {"trial_of": len(self.points), "candidate": candidate}
        trial = self._point(labels | candidate, settings | candidate, facts)
        self.trials.append(replace(trial, replications=self.settings.trial_replications))

    def add_unsettled(self, labels: dict[str, Any], settings: dict[str, Any], **facts: Any) -> Point:
        self.points.append(self._labelled(labels, settings, "", 0, facts))
        return self.points[-1]

    def settle(self, number: int, chosen: dict[str, Any], **facts: Any) -> None:
        point = self.points[number]
        facts = point.facts | facts | {"chosen": chosen}
        settled = self._point(point.labels | chosen, point.settings | chosen, facts)
        self.points[number] = replace(settled, baseline=point.baseline)

    def _labelled(
        self, labels: Mapping[str, Any], settings: dict[str, Any], key: str, runs: int, facts: dict[str, Any]
    ) -> Point:
        cells = {name: label(value) for name, value in labels.items()}
        implied = [name for name in cells if name in self.settings.implied_keys]
        return Point(cells, settings, key, runs, facts=facts, implied=implied)

    def _point(self, labels: Mapping[str, Any], settings: Mapping[str, Any], facts: dict[str, Any]) -> Point:
        # A whole table goes in before the keys inside it.
        ordered = dict(sorted(settings.items(), key=lambda item: len(_parts(item[0]))))
        self._check_none_undone(ordered)
        try:
            with self.scenario.errors():
                data = apply(self._simulated, ordered)
            is_trial = "trial_of" in facts
            if (key := provenance.point_key(data) + "-trial" * is_trial) not in self.tasks:
                self.tasks[key] = replace(self._checked(key, data), first=FIRST_TRIAL_REPLICATION * is_trial)
        except InputError as error:
            where = title({name: label(value) for name, value in labels.items()})
            raise InputError(f"{error} (at the point {where})" if where else str(error)) from None
        return self._labelled(labels, ordered, key, self.settings.replications, facts)

    def _scenario(self, data: dict[str, Any]) -> Scenario:
        source = self.scenario
        return Scenario(data, source.base, source.name, source.files, source.objects)

    def _note_inputs(self, scenario: Scenario) -> None:
        for written, path in scenario.inputs.items():
            if written not in self.inputs:
                content = self.contents.setdefault(path, path.read_bytes())
                self._digests[written] = provenance.digest(content)
                self.inputs[written] = provenance.of_input(path, content)
        self.places.add(scenario)

    def _checked(self, key: str, data: dict[str, Any]) -> Task:
        source, scenario = self.scenario, self._scenario(data)
        if "protocol" not in data and scenario.script is None:
            raise InputError(
                f'{source.name}: a study needs a protocol, as in [protocol] with name = "average"'
            )
        self.topology = self.topology or scenario.network.topology
        if scenario.script is None:
            # Refuses a scenario that gives no length.
            scenario.duration()
        self._note_inputs(scenario)
        self.subjects.add(scenario)
        code = provenance.installed_code(scenario, self.catalogue.libraries)
        self.code |= code
        files = {written: (path, self._digests[written]) for written, path in scenario.inputs.items()}
        watch = () if self.settings.target is None else (self.settings.metric,)
        unused = tuple(written for written in files if written in self.places.unused)
        return Task(key, data, source.base, source.name, files, code, watch, self.catalogue.key, unused)

    def span(self, key: str, ends: list[Any], others: Mapping[str, Any]) -> Span:
        """The range of a key. It is in whole numbers if its ends are, and the key takes no fraction."""
        span = Span.between(ends)
        if all(isinstance(end, int) for end in ends):
            try:
                self._scenario(apply(self._simulated, {**others, key: span.low + 0.5}))
            except InputError:
                return replace(span, whole=True)
        return span
