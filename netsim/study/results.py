"""A study as its folder holds it: its runs, their statistics and its answer."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.core.errors import InputError
from netsim.network.topology import Floats, Topology
from netsim.study import statistics
from netsim.study.evidence import Evidence, Row
from netsim.study.findings import findings
from netsim.study.outcomes import TO_TARGET, Outcomes, main_metric
from netsim.study.plan import Point
from netsim.study.questions import question_of
from netsim.study.series import Layout
from netsim.study.settings import StudySettings
from netsim.study.store import MANIFEST, Store, read_manifest
from netsim.study.wording import counted

if TYPE_CHECKING:
    import pandas as pd

STATISTICS = ("mean", "low", "high", "median", "median_low", "median_high")


def read(folder: str | Path) -> Study:
    """Open a study folder, finished or not. Nothing is run, and none of its scenario's code is imported."""
    return Study(Path(folder))


def _frame(rows: Any) -> pd.DataFrame:
    import pandas as pd

    return pd.DataFrame(list(rows))


def _whole(value: float) -> float:
    return int(value) if value.is_integer() else value


class Study(Evidence):
    """`runs`, `summary`, `differences`, `curves` and `answer` are DataFrames; `findings` are sentences."""

    def __init__(self, folder: Path, temporary: Any = None) -> None:
        self.folder, self.manifest = folder, read_manifest(folder)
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
            outcomes = [Outcomes(store, point, settings) for point in points]
            if settings.target is not None:
                metric = main_metric(settings, outcomes)
                for each in outcomes:
                    each.time_to_target(store, metric, settings.target)
        super().__init__(settings, outcomes, self.question.statistic)
        self.missing = sum(each.point.replications - len(each) for each in self.outcomes)
        """How many planned runs have not ended."""
        self.is_complete = self.manifest["finished"] and not self.missing

    def __repr__(self) -> str:
        return f"Study({self.name!r}, {self.extent})"

    @property
    def extent(self) -> str:
        return f"{counted(range(sum(map(len, self.outcomes))), 'run')} at {counted(self.points, 'point')}"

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
        return findings(self, self.question, self.answer_rows)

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
        return [name for name in self.metrics if name not in (*TO_TARGET, "recovery_time")]

    def curves_of(self, numbers: Any, metrics: list[str]) -> Iterator[dict[str, Floats]]:
        with Store.open(self.folder) as store:
            for number in numbers:
                yield self.outcomes[number].curve(store, metrics)

    def _labels(self, point: Point) -> Row:
        return {key: point.labels.get(key) for key in self.keys}

    def run_rows(self) -> Iterator[Row]:
        counted = {*self.counts, "slots_to_target", "messages_to_target"} - {"mean_delay"}
        for each in self.outcomes:
            labels = self._labels(each.point)
            columns = {name: each.raw(name).tolist() for name in self.metrics + self.counts}
            for name in counted & columns.keys():
                columns[name] = list(map(_whole, columns[name]))
            for row, replication in enumerate(each.replications):
                yield (
                    labels
                    | {"replication": replication, "status": each.statuses[row]}
                    | {name: column[row] for name, column in columns.items()}
                    | {"reason": each.reasons[row]}
                )

    def summary_rows(self) -> Iterator[Row]:
        names = self.metrics + self.counts
        known = dict.fromkeys(name for each in self.outcomes for name in each.about["theory"])
        theory = [name for name in known if name.startswith("predicted_") or name == "limit_error"]
        for each in self.outcomes:
            tallies = {status: each.statuses.count(status) for status in ("diverged", "failed")}
            if self.settings.target is not None:
                tallies["reached"] = int(np.isfinite(each.raw("slots_to_target")).sum())
            row = self._labels(each.point) | {"runs": len(each)} | tallies
            table = statistics.describe(_columns([each.values(name) for name in names], len(each)))
            for index, name in enumerate(names):
                row |= {f"{name}_{ending}": float(table[ending][index]) for ending in STATISTICS}
            for name, hits in tallies.items():
                columns = (f"{name}_share", f"{name}_share_low", f"{name}_share_high")
                row |= dict(zip(columns, statistics.share(hits, len(each)), strict=True))
            yield row | {name: each.about["theory"].get(name, math.nan) for name in theory}

    def difference_rows(self) -> Iterator[Row]:
        for each in self.outcomes:
            for name in self.metrics if each.point.baseline is not None else ():
                baseline = self.outcomes[each.point.baseline or 0]
                pairs = each.paired_with(baseline, name)
                differences = statistics.differences(*pairs)
                estimates = (*statistics.mean_difference(*pairs), *statistics.median(differences))
                yield (
                    self._labels(each.point)
                    | {"baseline": baseline.point.title(), "metric": name, "pairs": len(differences)}
                    | {"higher": int((differences > 0).sum()), "lower": int((differences < 0).sum())}
                    | dict(zip(STATISTICS, map(float, estimates), strict=True))
                )

    def curve_rows(self) -> Iterator[Row]:
        predicted = {f"predicted_{name}" for each in self.outcomes for name in each.about["predicted"]}
        measured = [f"{name}_{ending}" for name in self.recorded for ending in STATISTICS]
        names = ["slot", "time", *measured, *sorted(predicted)]
        curves = self.curves_of(range(len(self.points)), self.recorded)
        for point, curve in zip(self.points, curves, strict=True):
            # The key `slot` may be swept, and a curve has a column of that name already.
            labels = {key + "_length" * (key == "slot"): cell for key, cell in self._labels(point).items()}
            blank = np.full(len(curve.get("slot", ())), np.nan)
            for cells in zip(*(curve.get(name, blank).tolist() for name in names), strict=True):
                yield labels | dict(zip(names, cells, strict=True))

    @cached_property
    def answer_rows(self) -> list[Row]:
        return self.question.answer(self) if self.is_complete else []


def _columns(columns: list[Floats], rows: int) -> Floats:
    return np.array(columns, dtype=float).reshape(len(columns), rows).T
