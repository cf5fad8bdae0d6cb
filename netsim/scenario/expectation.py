"""The `[expect]` table: what a run must come to, or else fail."""

from __future__ import annotations

from collections.abc import Mapping

from pydantic import NonNegativeFloat

from netsim.core.errors import SimulationError, suggest
from netsim.core.settings import SettingError, Settings
from netsim.core.units import Seconds
from netsim.run.recorder import recovery_metric
from netsim.run.simulation import Simulation


class WrongAnswer(SimulationError, AssertionError):
    """A run has ended with a metric beyond what its scenario expects."""


class Expectation(Settings):
    metric: str | None = None
    """The metric to check, or a number that a script returns. By default `error`, or else `disagreement`."""
    at_most: NonNegativeFloat | None = None
    """The most that the metric may be at the end. Beyond it, or at NaN, the run raises `AssertionError`."""
    ends_by: Seconds | None = None
    """A script that still waits at this simulated time raises `netsim.aio.Overdue`, which lists its tasks."""

    def check_applies(self, is_script: bool) -> None:
        if self.metric is not None and self.at_most is None:
            raise SettingError(("at_most",), "this is required with a metric")
        if self.ends_by is not None and not (is_script and self.ends_by > 0):
            raise SettingError(("ends_by",), "this is for a script, and must be above 0")

    def check(self, metrics: Mapping[str, float], sim: Simulation) -> None:
        if self.at_most is None:
            return
        if (name := self.metric or recovery_metric(metrics) or "error") not in metrics:
            raise SettingError(("expect", "metric"), f"the run has no {name!r}. {suggest(name, metrics)}")
        if not metrics[name] <= self.at_most:
            error = WrongAnswer(f"{name} ends at {metrics[name]:.4g}, beyond the limit of {self.at_most:g}")
            sim.failure(error)
            raise error
