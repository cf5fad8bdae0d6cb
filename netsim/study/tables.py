"""The rows of a study's tables. Each column has one meaning, whatever the user's names are."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from netsim.network.topology import Floats
from netsim.study import statistics
from netsim.study.curves import COSTS, Curve
from netsim.study.evidence import Evidence, Row
from netsim.study.outcomes import RESOLUTIONS
from netsim.study.plan import Point
from netsim.study.statistics import ENDINGS

_TALLIES = ("diverged", "failed", "reached")
_SHARE_ENDINGS = ("share", "share_low", "share_high")


def _whole(value: float) -> float:
    return int(value) if value.is_integer() else value


def _with_endings(name: str, endings: Iterable[str] = ENDINGS) -> list[str]:
    return [f"{name}_{ending}" for ending in endings]


class Tables:
    def __init__(self, study: Evidence) -> None:
        self._study = study
        self.names = self._free_names()
        """What the tables call each metric and count."""

    def _free_names(self) -> dict[str, str]:
        """A metric gets `metric_` before its name if one of its columns would be another's."""
        study = self._study
        of_runs = {*study.keys, "replication", "status", "reason", *RESOLUTIONS}
        of_points = {
            *study.keys,
            *(name for each in _TALLIES for name in _with_endings(each, _SHARE_ENDINGS)),
        }
        given, names = [*study.counts, *study.metrics], {}
        # netsim's own go first, and then `error` before `error_median`.
        own = {*study.counts, *study.to_target}
        for name in sorted(given, key=lambda name: (name not in own, len(name))):
            free = name
            while free in of_runs or of_points.intersection(_with_endings(free)) or name != free in given:
                free = f"metric_{free}"
            names[name] = free
            of_runs.add(free)
            of_points.update(_with_endings(free))
        return names

    def _theory_names(self, entries: Iterable[str]) -> dict[str, str]:
        """The column of each entry of theory, with `theory_` before it if a metric has that one."""
        taken = {column for name in self.names.values() for column in _with_endings(name)}
        return {entry: f"theory_{entry}" if entry in taken else entry for entry in entries}

    def _labels(self, point: Point) -> Row:
        return {key: point.labels.get(key) for key in self._study.keys}

    def runs(self) -> Iterator[Row]:
        study = self._study
        whole = {*study.counts, "slots_to_target", "messages_to_target", "bytes_to_target"} - {"mean_delay"}
        resolutions = [
            name for name in RESOLUTIONS if any(name in each.resolutions for each in study.outcomes)
        ]
        for each in study.outcomes:
            labels, columns = self._labels(each.point), {}
            for name in study.metrics + resolutions + study.counts:
                cells = each.raw(name).tolist()
                columns[self.names.get(name, name)] = list(map(_whole, cells)) if name in whole else cells
            for row, replication in enumerate(each.replications):
                yield (
                    labels
                    | {"replication": replication, "status": each.statuses[row]}
                    | {name: column[row] for name, column in columns.items()}
                    | {"reason": each.reasons[row]}
                )

    def summary(self) -> Iterator[Row]:
        study = self._study
        names = study.metrics + study.counts
        known = dict.fromkeys(name for each in study.outcomes for name in each.about["theory"])
        theory = self._theory_names(
            name for name in known if name.startswith("predicted_") or name == "limit_error"
        )
        for each in study.outcomes:
            tallies = {status: each.statuses.count(status) for status in ("diverged", "failed")}
            if study.settings.target is not None:
                tallies["reached"] = int(np.isfinite(each.raw("slots_to_target")).sum())
            row = self._labels(each.point) | {"runs": len(each)} | tallies
            for name, cells in zip(names, each.describe(names), strict=True):
                row |= zip(_with_endings(self.names[name]), cells, strict=True)
            for name, hits in tallies.items():
                count = len(each.values("slots_to_target") if name == "reached" else each)
                row |= zip(_with_endings(name, _SHARE_ENDINGS), statistics.share(hits, count), strict=True)
            yield row | {column: each.about["theory"].get(name, math.nan) for name, column in theory.items()}

    def differences(self) -> Iterator[Row]:
        study = self._study
        for each in study.outcomes:
            for name in study.metrics if each.point.baseline is not None else ():
                baseline = study.outcomes[each.point.baseline or 0]
                pairs = each.paired_with(baseline, name)
                differences = statistics.differences(*pairs)
                estimates = (*statistics.mean_difference(*pairs), *statistics.median(differences))
                yield (
                    self._labels(each.point)
                    | {
                        "baseline": baseline.point.title(),
                        "metric": self.names[name],
                        "pairs": len(differences),
                    }
                    | {"higher": int((differences > 0).sum()), "lower": int((differences < 0).sum())}
                    | dict(zip(ENDINGS, map(float, estimates), strict=True))
                )

    def curves(self, metrics: list[str], curves: Iterable[Curve]) -> Iterator[Row]:
        study = self._study
        predicted = sorted({name for each in study.outcomes for name in each.about["predicted"]})
        costs = [name for name in COSTS if name in study.counts]
        names = ["slot", "time", *costs]
        names += [column for name in metrics for column in _with_endings(self.names[name])]
        names += self._theory_names(f"predicted_{name}" for name in predicted).values()
        for point, curve in zip(study.points, curves, strict=True):
            # The key `slot` may be swept, and a curve has a column of that name already.
            labels = {key + "_length" * (key == "slot"): cell for key, cell in self._labels(point).items()}
            blank = np.full(len(curve.slots), np.nan)
            columns: list[Floats] = [curve.costs[name] for name in costs]
            columns += [part for name in metrics for part in (*curve.mean[name], *curve.median[name])]
            columns += [curve.predicted.get(name, blank) for name in predicted]
            for cells in zip(*(each.tolist() for each in (curve.slots, curve.times, *columns)), strict=True):
                yield labels | dict(zip(names, cells, strict=True))
