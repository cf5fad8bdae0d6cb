"""Checks the metrics that a study names. Only a run tells which there are, and points may differ in them."""

from __future__ import annotations

from collections.abc import Iterable

from netsim.core.errors import suggest
from netsim.core.samples import STATISTICS
from netsim.core.settings import SettingError
from netsim.study.curves import COSTS
from netsim.study.measuring import Run
from netsim.study.outcomes import TO_TARGET, to_target
from netsim.study.plan import Plan


def _is_of_samples(metric: str) -> bool:
    return metric.rpartition("_")[2] in STATISTICS


class MetricNames:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._metrics: dict[str, None] = {}
        self._counts: dict[str, None] = {}
        self._unrecorded = {"recovery_time", "recovery_resolution"}
        self._heard: set[str] = set()
        self._is_settled = False
        # A script may return other numbers in its next run, and any run may be the first to record a sample.
        named = filter(None, (plan.settings.metric, plan.settings.tune_by, *plan.settings.maximise))
        self._may_come_later = any("script" in task.data for task in plan.tasks.values())
        self._may_come_later |= any(map(_is_of_samples, named))
        self.doubt: SettingError | None = None
        """What is wrong, if no further point has other metrics."""

    def learn(self, point: str, runs: Iterable[Run]) -> None:
        for run in () if self._is_settled else runs:
            if run.counts:
                self._metrics |= dict.fromkeys(run.metrics)
                self._counts |= dict.fromkeys(run.counts)
                self._unrecorded.update((run.about or {}).get("unrecorded", ()))
                self.doubt = self._fault()
                if self.doubt is None:
                    self._is_settled = True
                    return
            if run.status == "ok" and not self._may_come_later:
                self._heard.add(point)
        if len(self._heard) == len(self._plan.tasks):
            self.insist()

    def insist(self) -> None:
        if self.doubt:
            with self._plan.scenario.errors():
                raise self.doubt

    def _fault(self) -> SettingError | None:
        settings, known = self._plan.settings, [*self._metrics, *self._counts]
        metric = settings.metric or known[0]
        for key, name in [("metric", metric)] + [("maximise", name) for name in settings.maximise]:
            if name not in known:
                return SettingError(("study", key), f"no metric is named {name!r}. {suggest(name, known)}")
        times = {} if settings.target is None else to_target(settings, self._counts)
        if (name := settings.tune_by or metric) not in (*known, *times):
            hint = "This needs a target" if name in TO_TARGET else suggest(name, [*known, *times])
            return SettingError(("study", "tune_by"), f"no metric is named {name!r}. {hint}")
        if settings.target is not None and (metric in self._counts or metric in self._unrecorded):
            hint = ". Samples get one with record_every" * _is_of_samples(metric)
            return SettingError(("study", "target"), f"this needs a history, and {metric} has none{hint}")
        if (effort := settings.effort) is not None:
            recorded = [name for name in self._metrics if name not in self._unrecorded]
            recorded += [name for name in COSTS if name in self._counts]
            if effort not in recorded:
                return SettingError(
                    ("study", "effort"),
                    f"the protocol has no metric named {effort!r}. {suggest(effort, recorded)}",
                )
            # A protocol that counts its own `bytes` keeps them as its `bytes_to_target`.
            if (column := next(iter(times))) in known or effort in ("slots", "seconds", "messages"):
                return SettingError(("study", "effort"), f"{column} is taken, so rename the metric")
        return None
