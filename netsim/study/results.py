"""A study as its folder holds it: its runs, their statistics and its answer."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.core.errors import InputError
from netsim.core.words import counted
from netsim.network.topology import Topology
from netsim.study.curves import Curve, curve_of
from netsim.study.evidence import Evidence, Row
from netsim.study.findings import findings
from netsim.study.outcomes import Outcomes, main_metric, to_target
from netsim.study.plan import Point
from netsim.study.questions import question_of
from netsim.study.series import Layout
from netsim.study.settings import StudySettings
from netsim.study.store import MANIFEST, Store, read_manifest
from netsim.study.tables import Tables

if TYPE_CHECKING:
    import pandas as pd


def read(folder: str | Path) -> Study:
    """Open a study folder, finished or not. Nothing is run, and none of its scenario's code is imported."""
    return Study(Path(folder).expanduser())


def _frame(rows: Any) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(list(rows))


class Study(Evidence):
    """`runs`, `summary`, `differences`, `curves` and `answer` are DataFrames; `findings` are sentences."""

    def __init__(self, folder: Path, temporary: Any = None) -> None:
        self.folder, self.manifest = folder.absolute(), read_manifest(folder)
        # Keeps a temporary folder for as long as the study is in use.
        self._temporary = temporary
        try:
            self.name: str = self.manifest["name"]
            self.scenario: dict[str, Any] = self.manifest["scenario"]
            points = [Point(**point) for point in self.manifest["points"]]
        except (KeyError, TypeError):
            raise InputError(f"{folder / MANIFEST} is damaged. Restore it, or use a new folder") from None
        settings = StudySettings.model_validate(self.scenario.get("study", {}))
        self.question = question_of(settings)
        with Store.open(folder) as store:
            self._is_of_first_release = store.is_of_first_release()
            outcomes = [
                Outcomes(store.runs(point.key, point.replications), point, settings)
                for point in self.question.points(points)
            ]
            if settings.target is not None:
                metric = main_metric(settings, outcomes)
                for each in outcomes:
                    each.time_to_target(store, metric, settings.target)
        super().__init__(settings, outcomes, self.question.statistic)
        self.missing = sum(each.point.replications - len(each) for each in self.distinct)
        """How many planned runs have not ended."""
        self.is_complete = self.manifest["finished"] and not self.missing

    def __repr__(self) -> str:
        return f"Study({self.name!r}, {self.extent})"

    @property
    def extent(self) -> str:
        return f"{counted(sum(map(len, self.distinct)), 'run')} at {counted(len(self.points), 'point')}"

    @cached_property
    def runs(self) -> pd.DataFrame:
        return _frame(self.run_rows())

    @cached_property
    def summary(self) -> pd.DataFrame:
        return _frame(self.summary_rows())

    @cached_property
    def differences(self) -> pd.DataFrame:
        return _frame(self.difference_rows())

    @cached_property
    def curves(self) -> pd.DataFrame:
        return _frame(self.curve_rows())

    @cached_property
    def answer(self) -> pd.DataFrame:
        """The breaking points, the critical links or the sensitivity indices. Empty for a plain sweep."""
        return _frame(self.answer_rows)

    @cached_property
    def findings(self) -> list[str]:
        if not self.is_complete:
            return [
                "This study is unfinished, and the runs that it lacks may be the slow or the bad ones. "
                "Run it again to resume."
            ]
        found = findings(self, self.question, self.answer_rows)
        has_theory = any(
            each.about["predicted"] or "limit_error" in each.about["theory"] for each in self.outcomes
        )
        if self._is_of_first_release and has_theory:
            found.append(
                "The theory shown may not apply: an earlier release stored it, which also gave it for rules "
                "and networks that it does not cover. Run the study in a new folder to be sure."
            )
        return found

    @cached_property
    def layout(self) -> Layout | None:
        return self.question.layout(self)

    @cached_property
    def notes(self) -> dict[str, list[int]]:
        """Each note of the protocol or the network, with the numbers of the points that it is about."""
        notes: dict[str, list[int]] = {}
        for number, each in enumerate(self.outcomes):
            for note in dict.fromkeys(each.about["notes"]):
                notes.setdefault(note, []).append(number)
        return notes

    @cached_property
    def topology(self) -> Topology | None:
        """That of the first point, unless it was too large to store."""
        if (stored := self.manifest["network"]) is None:
            return None
        places = None if stored["coordinates"] is None else np.array(stored["coordinates"], dtype=float)
        return Topology(len(stored["names"]), stored["edges"], names=stored["names"], coordinates=places)

    @cached_property
    def recorded(self) -> list[str]:
        """The metrics that have a history."""
        return [name for name in self.metrics if name not in (*to_target(self.settings), "recovery_time")]

    def curves_of(self, numbers: Iterable[int], metrics: list[str]) -> Iterator[Curve]:
        with Store.open(self.folder) as store:
            for number in numbers:
                yield curve_of(self.outcomes[number], store, metrics)

    def run_rows(self) -> Iterator[Row]:
        return Tables(self).runs()

    def summary_rows(self) -> Iterator[Row]:
        return Tables(self).summary()

    def difference_rows(self) -> Iterator[Row]:
        return Tables(self).differences()

    def curve_rows(self) -> Iterator[Row]:
        return Tables(self).curves(self.recorded, self.curves_of(range(len(self.points)), self.recorded))

    @cached_property
    def answer_rows(self) -> list[Row]:
        return self.question.answer(self) if self.is_complete else []
