"""The course of a hunt, wherever its trials are run: one with no faults, then many, then the shrinking."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from netsim.core.errors import SimulationError
from netsim.core.time import format_seconds
from netsim.core.words import counted
from netsim.hunt.drawing import Range, Swarm
from netsim.hunt.shrinking import Shrinker
from netsim.hunt.trial import Outcome, Trial, Trials
from netsim.hunt.verdicts import DOUBLINGS

Keep = Callable[[int, Outcome], bool]
"""Is given outcomes in the order of their numbers, and says whether to go on."""
RunTrials = Callable[[Trials, int, Keep, Outcome | None], None]
"""Runs so many trials. If they are to fail like an outcome, nothing else about them matters."""
Progress = Callable[[str, int, int | None], None]
"""Is told the stage of a hunt, the runs that it has taken, and the most that it may take, if known."""

_HANG_FACTOR, _HANG_SECONDS = 100, 1000.0
LEAST_CPU_SECONDS = 60.0
"""That a run is given before it is taken to be endless."""


def hang_after(took: float) -> float:
    """When a script that takes so long with no faults counts as hung. TCP alone may wait for 15 minutes."""
    return max(float(f"{_HANG_FACTOR * took:.2g}"), _HANG_SECONDS)


@dataclass
class Coverage:
    """What the runs of a search met with, up to the first that failed."""

    runs: int = 0
    simulated_seconds: float = 0.0
    messages: int = 0
    faults: Counter[str] = field(default_factory=Counter)
    """Those that fired, by kind."""
    outcomes: Counter[str] = field(default_factory=Counter)
    first_unjudged: str = ""
    overlooked: int = 0
    """The runs in which something went amiss that ends no run."""
    first_overlooked: str = ""

    def add(self, trial: Trial, outcome: Outcome) -> None:
        self.runs += 1
        self.simulated_seconds += outcome.time
        self.messages += outcome.sent
        self.faults.update(each.kind for each in trial.faults if each.at < outcome.time)
        self.outcomes[outcome.kind] += 1
        which = f"(with seed {trial.seed} and {counted(len(trial.faults), 'fault')})"
        if outcome.kind == "unjudged":
            self.first_unjudged = self.first_unjudged or f"{outcome.text} {which}"
        if outcome.overlooked:
            self.overlooked += 1
            self.first_overlooked = self.first_overlooked or f"{outcome.overlooked} {which}"

    def doubt(self) -> str:
        """Why it would mean nothing that no run failed."""
        if 2 * (self.outcomes["passed"] + self.outcomes["late"]) < self.runs:
            return "most runs could not be judged"
        return "" if self.faults else "every run ended before its first fault (see `between`)"

    def __str__(self) -> str:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self.faults.most_common())
        lines = [
            f"{counted(self.runs, 'run')} covered {format_seconds(self.simulated_seconds)} of simulated "
            f"time and {counted(self.messages, 'message')}.",
            f"{counted(self.faults.total(), 'fault')} fired" + f": {kinds}" * bool(kinds) + ".",
        ]
        remarks = {
            "late": "ended beyond the limit, but came within it when run on. That is slow, and not wrong.",
            "unsettled": f"ended beyond the limit, and had neither come within it nor settled when "
            f"{2**DOUBLINGS} times as long. A longer scenario may tell whether that is for good.",
            "wrong clock": "stayed beyond the limit while a clock was wrong, which is for the whole run. To "
            "count that as a failure, name clocks, drift or skew in `faults`.",
            "unjudged": f"could not be judged. The first: {self.first_unjudged}",
        }
        lines += [
            f"{counted(n, 'run')} {text}" for kind, text in remarks.items() if (n := self.outcomes[kind])
        ]
        if self.overlooked:
            lines.append(
                f"{counted(self.overlooked, 'run')} may hide a failure. In one: {self.first_overlooked}"
            )
        return "\n".join(lines)


class Search:
    """If it is interrupted, it holds the best so far."""

    def __init__(self, run_trials: RunTrials, progress: Progress | None = None) -> None:
        self._run_trials = run_trials
        self._progress = progress or (lambda stage, done, most: None)
        self.coverage = Coverage()
        self.first: Trial | None = None
        """As it was found."""
        self.best: Shrinker | None = None
        self.shrinking_runs = 0

    def once(self, trial: Trial) -> Outcome:
        outcomes: list[Outcome] = []

        def keep(number: int, outcome: Outcome) -> bool:
            outcomes.append(outcome)
            return False

        self._run_trials([trial].__getitem__, 1, keep, None)
        return outcomes[0]

    def run(self, swarm: Swarm, runs: int) -> None:
        def keep(number: int, outcome: Outcome) -> bool:
            self.coverage.add(trial := swarm(number), outcome)
            self._progress("searching", number + 1, runs)
            if outcome.has_failed:
                self._begin_shrinking(swarm.range, trial, outcome)
            return not outcome.has_failed

        self._progress("searching", 0, runs)
        self._run_trials(swarm, runs, keep, None)
        if self.best is None and (doubt := self.coverage.doubt()):
            raise SimulationError(f"{doubt}, so the hunt shows nothing.\n{self.coverage}")
        # Each try of an endless run would take as long again.
        if self.best is not None and self.best.outcome.kind != "endless":
            self.best.shrink()

    def _begin_shrinking(self, allowed: Range, trial: Trial, outcome: Outcome) -> None:
        if trial.length and outcome.time > trial.length:
            # It failed as it was run on.
            trial = replace(trial, length=round(1.1 * outcome.time, 9))
        self.first, self.best = trial, Shrinker(allowed, trial, outcome, self._find_like)

    def _find_like(self, trials: Trials, count: int, like: Outcome) -> tuple[Trial, Outcome] | None:
        found = []

        def keep(number: int, outcome: Outcome) -> bool:
            self.shrinking_runs += 1
            faults = counted(len(self.best.trial.faults) if self.best else 0, "fault")
            self._progress(f"shrinking {faults}", self.shrinking_runs, None)
            if outcome.is_like(like):
                found.append((trials(number), outcome))
            return not found

        if count:
            self._run_trials(trials, count, keep, like)
        return found[0] if found else None
