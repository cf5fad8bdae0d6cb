"""What a worker does for a hunt: it runs a trial and judges it, or replays what was found."""

from __future__ import annotations

import math
import signal
import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

from netsim.core.blocks import contextmanager
from netsim.core.errors import suggest
from netsim.core.settings import SettingError
from netsim.core.time import format_seconds
from netsim.hunt.trial import Outcome, Trial, Trials
from netsim.hunt.verdicts import Endless, TooSlow, after_running_on, of_error, overlooked
from netsim.run.components import DOWN
from netsim.run.experience import expecting
from netsim.run.failure import quietly
from netsim.run.recorder import recovery_metric
from netsim.run.simulation import Simulation
from netsim.scenario import Scenario
from netsim.scenario.script_main import metrics_of
from netsim.study.failures import error_of
from netsim.study.measuring import Run


@dataclass(frozen=True)
class Rules:
    limit: float | None
    """None if the answer is not judged."""
    metric: str | None = None
    """None for the one by which a run recovers, if there is any."""
    ends_by: float | None = None
    cpu_seconds: float | None = None
    runs_on: bool = True
    blames_clocks: bool = False
    """A wrong clock never heals, so an answer that it spoils is a finding only if that was asked for."""


@contextmanager
def at_most(cpu_seconds: float | None, running: Callable[[], Simulation | None]) -> Iterator[None]:
    """A run is endless if its simulated time stands still for the second half of this, and else only slow.

    Signals reach only the main thread, and Windows has no such timer.
    """
    if not cpu_seconds or not hasattr(signal, "setitimer") or threading.current_thread().name != "MainThread":
        yield
        return

    times: list[float] = []

    def give_up(*_: Any) -> None:
        times.append(sim.now if (sim := running()) else 0.0)
        if len(times) < 2:
            return
        text = f"the run was still computing after {cpu_seconds:.3g} s of CPU time"
        if times[0] == times[1]:
            raise Endless(text)
        raise TooSlow(f"{text}, and had got to {format_seconds(times[1])}. Raise [hunt] give_up_after")

    before = signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds / 2, cpu_seconds / 2)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@dataclass(frozen=True)
class Judge:
    trials: Trials
    rules: Rules

    def __call__(self, scenario: Scenario, number: int) -> Run:
        trial, sim = self.trials(number), None
        try:
            # Other changes to the links make another program, so compiling must pay within a few runs.
            with quietly(), at_most(self.rules.cpu_seconds, lambda: sim), expecting(1):
                faults = [each.fault() for each in trial.timed()]
                sim = scenario.varied(trial.seed, faults, trial.clocks())
                outcome = replace(self._judged(scenario, trial, sim), overlooked=overlooked(sim))
        except KeyboardInterrupt:
            raise
        except BaseException as error:
            if isinstance(error, SettingError) and error.path[:1] == ("hunt",):
                raise
            outcome = of_error(error, sim)
        return Run(number, "ok", about={"outcome": outcome})

    def _judged(self, scenario: Scenario, trial: Trial, sim: Simulation) -> Outcome:
        rules = self.rules
        if scenario.script is None:
            metrics = (result := sim.run(duration=trial.length)).metrics
        else:
            sim.ends_by = rules.ends_by or math.inf
            returned, result = scenario.script.run(sim)
            metrics = metrics_of(returned, result)
        metric = None if rules.limit is None else rules.metric or recovery_metric(metrics)
        passed = Outcome("passed", sim.now, "", "", result.messages.sent, result.mean_delay, metric)
        diverged = f"the run diverged by {format_seconds(sim.now)}" * (result.status == "diverged")
        # It may have been stopped there, so it has not passed.
        within = replace(passed, kind="unjudged", text=diverged) if diverged else passed
        if metric is None or rules.limit is None:
            return within
        if metric not in metrics:
            if not rules.runs_on:
                raise SettingError(("hunt", "metric"), f"a run has no {metric!r}. {suggest(metric, metrics)}")
            return replace(passed, kind="unjudged", text=f"the run has no metric {metric!r}")
        if metrics[metric] <= rules.limit:
            return replace(within, began_at=result.records[0].get(metric, math.nan))
        text = f"{metric} ends at {metrics[metric]:.4g}, beyond the limit of {rules.limit:g}"
        if scenario.script is not None and any(each.until > sim.now for each in trial.faults):
            return replace(
                passed, kind="unjudged", text=f"{text}, but the script ended before its faults did"
            )
        is_final = metric not in result.records[-1] or not len(result.agents)
        del result
        kind = "wrong answer"
        if diverged and sim.now < (trial.length or 0):
            text = f"{diverged}: {text}"
        elif rules.runs_on and not is_final:
            kind, text = _run_on(sim, trial, metric, rules.limit)
        if kind == "wrong answer" and rules.runs_on:
            if trial.clocks() and not rules.blames_clocks:
                kind = "wrong clock"
            elif lasting := _splitting_for_good(sim):
                kind = "unjudged"
                text = f"its {metric} stays beyond the limit, but the scenario's own '{lasting}' never ends"
        return replace(passed, kind=kind, text=text)


def _run_on(sim: Simulation, trial: Trial, metric: str, limit: float) -> tuple[str, str]:
    def look(seconds: float) -> float:
        # Whole slots, so that no look falls between a slot's messages and its update.
        return sim.run(max(1, round(seconds / sim.slot))).metrics[metric]

    sim.ends_by = math.inf
    try:
        return after_running_on(metric, limit, trial.length or sim.now, look)
    except Exception as error:
        if trial.length:
            raise
        # No run of the script gets so far, so none could repeat it.
        return "unjudged", f"after the script had ended, {of_error(error, sim).text}"


def _splitting_for_good(sim: Simulation) -> str:
    """A fault that is still in force, if nodes are down or apart. The truth may then be out of reach."""
    result = sim.result()
    lasting = [each["fault"] for each in result.faults if each["at"] is not None and each["until"] is None]
    labels = set(result.components.tolist())
    return ", ".join(lasting) * (len(labels) > 1 or DOWN in labels)


def replay(scenario: Scenario, replication: int) -> Run:
    error, failure = error_of(scenario, replication)
    outcome = Outcome("passed") if error is None else of_error(error, None)
    return Run(replication, "ok", about={"outcome": outcome, "failure": failure})
