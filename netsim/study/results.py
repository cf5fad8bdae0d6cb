"""A study as its folder holds it: its runs, their statistics and its answer."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.core.errors import InputError
from netsim.core.words import counted
from netsim.network.topology import Topology
from netsim.study import tuning
from netsim.study.curves import Curve, curve_of
from netsim.study.evidence import Evidence, Row
from netsim.study.findings import findings
from netsim.study.outcomes import outcomes_of
from netsim.study.places import as_typed
from netsim.study.plan import Point
from netsim.study.questions import question_of
from netsim.study.questions.sweep import Sweep
from netsim.study.series import Layout
from netsim.study.settings import StudySettings
from netsim.study.store import MANIFEST, Store, read_manifest
from netsim.study.tables import Tables

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from netsim.run.failure import Failure


def read(folder: str | Path) -> Study:
    """Open a study folder, finished or not. Nothing is run, and none of its scenario's code is imported."""
    return Study(Path(folder).expanduser())


def _frame(rows: Any) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(list(rows))


class Study(Evidence):
    """A study's results. `runs`, `summary`, `differences`, `curves`, `tuning` and `answer` are DataFrames."""

    def __init__(self, folder: Path, temporary: Any = None, manifest: dict[str, Any] | None = None) -> None:
        self.folder, self.manifest = folder.absolute(), manifest or read_manifest(folder)
        # Keeps a temporary folder for as long as the study is in use.
        self._temporary = temporary
        try:
            self.name: str = self.manifest["name"]
            self.scenario: dict[str, Any] = self.manifest["scenario"]
            points = [Point(**point) for point in as_typed(self.manifest["points"], self.manifest)]
        except (KeyError, TypeError):
            raise InputError(f"{folder / MANIFEST} is damaged. Restore it, or use a new folder") from None
        settings = StudySettings.model_validate(as_typed(self.scenario.get("study", {}), self.manifest))
        self.question = question_of(settings)
        with Store.open(folder) as store:
            self._is_of_first_release = store.is_of_first_release()
            reported = self.question.points([point for point in points if not point.is_trial])
            outcomes = outcomes_of(reported, store, settings)
        self._trials = [point for point in points if point.is_trial]
        super().__init__(settings, outcomes, self.question.statistic)
        self.compares_algorithms = settings.compares_algorithms and isinstance(self.question, Sweep)
        self.missing = sum(each.point.replications - len(each) for each in self.distinct)
        """How many planned runs have not ended."""
        self.failed = sum(each.statuses.count("failed") for each in self.distinct)
        """How many runs raised an error, or lost their worker."""
        self.failure: Failure | None = None
        """Why the first of them did, if this study has just been run and that run failed again."""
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
    def tuning(self) -> pd.DataFrame:
        """The rank of each candidate at each point, and which was chosen."""
        return _frame(self.tuning_rows())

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
        names, one_way = stored["names"], stored.get("one_way", False)
        return Topology(len(names), stored["edges"], one_way=one_way, names=names, coordinates=places)

    def plot(
        self,
        metric: str | None = None,
        x: str = "slot",
        *,
        where: Mapping[str, Any] | None = None,
        statistic: str | None = None,
        ax: Axes | None = None,
    ) -> Figure:
        """A metric with its 95% intervals, against `slot`, `time`, `sent`, `bytes_sent` or a swept key.

        `where` selects points, as in `{"case": ["DGD", "ADMM"], "network.loss": 0.3}`. `statistic` is "mean"
        or "median", and by default what the report leads with. The figure is pyplot's, or that of `ax`.
        """
        from netsim.study.figures.plot import Plot

        if not self.is_complete:
            logging.getLogger("netsim").warning(self.findings[0])
        return Plot(self, metric or self.metric, x, where or {}, statistic).draw(ax, self.curves_of)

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
        if not self.recorded and any(each.unrecorded for each in self.outcomes):
            return iter(())
        return Tables(self).curves(self.recorded, self.curves_of(range(len(self.points)), self.recorded))

    def tuning_rows(self) -> list[Row]:
        return tuning.rows(self, self._trials) if self.is_complete else []

    @cached_property
    def answer_rows(self) -> list[Row]:
        return self.question.answer(self) if self.is_complete else []
