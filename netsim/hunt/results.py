"""What a hunt found, and what it covered."""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from netsim.core.words import counted
from netsim.hunt.search import Coverage
from netsim.hunt.trial import Trial
from netsim.network.faults import Fault
from netsim.run.failure import Failure
from netsim.scenario import Scenario

TITLES = {
    "assertion": "a broken assertion",
    "error": "an error",
    "timeout": "a wait that timed out (so it may be slow, and not wrong)",
    "deadlock": "a deadlock",
    "hang": "a hang",
    "endless": "a run that does not stop computing",
    "wrong answer": "a wrong answer that remains for good",
}


def told(kind: str, text: str, trial: Trial) -> str:
    needs = counted(len(trial.faults), "fault") if trial.faults else "no fault at all"
    lines = [f"Found {TITLES[kind]}, with seed {trial.seed} and {needs}" + ".:"[bool(trial.faults)]]
    return "\n".join([*lines, *(f"  {each}" for each in trial.faults), text])


@dataclass
class Finding:
    """The smallest failure that a hunt found."""

    kind: str
    """"assertion", "error", "timeout", "deadlock", "hang", "endless" or "wrong answer"."""
    text: str
    trial: Trial = field(repr=False)
    data: dict[str, Any] = field(repr=False)
    """What failure.toml holds."""
    scenario: Scenario = field(repr=False)
    """Its `run()` fails in this way."""
    failure: Failure | None = field(repr=False)
    """That of the replay, with its events."""
    is_verified: bool
    """Whether the replay failed in the same way."""

    @property
    def seed(self) -> int:
        return self.trial.seed

    @property
    def faults(self) -> list[Fault]:
        """Without the scenario's own. A wrong clock is in `scenario.network.clocks`."""
        return [each.fault() for each in self.trial.timed()]

    def __str__(self) -> str:
        lines = [told(self.kind, self.text, self.trial)]
        if self.failure is not None:
            lines += [self.failure.headline, self.failure.story]
        if self.kind == "endless":
            lines.append(
                "It was neither shrunk nor replayed. If it only needs longer, raise [hunt] give_up_after."
            )
        elif not self.is_verified:
            lines.append(
                "A replay did not fail in this way. So the run depends on something besides its seed, "
                "such as a file, the wall clock or what earlier runs have left behind."
            )
        return "\n".join(filter(None, lines))


@dataclass
class Hunt:
    """What a hunt found and what it covered. `str` of it is the whole report."""

    name: str
    finding: Finding | None
    coverage: Coverage
    checked: str
    """What counted as a failure, and when faults acted."""
    faults_at_first: int = 0
    shrinking_runs: int = 0
    is_complete: bool = True
    files: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def __repr__(self) -> str:
        found = "nothing" if self.finding is None else self.finding.kind
        return f"Hunt({self.name!r}, {found} in {counted(self.coverage.runs, 'run')})"

    def __str__(self) -> str:
        runs = counted(self.coverage.runs, "run")
        if self.finding is None:
            so_far = "" if self.is_complete else " before it was stopped"
            lines = [f"{self.name}: nothing found in {runs}{so_far}.", self.checked, str(self.coverage)]
        else:
            shrunk = f"{counted(self.shrinking_runs, 'more run')} went on shrinking that"
            lines = [
                str(self.finding),
                f"It took {runs} to find, with {counted(self.faults_at_first, 'fault')}, and {shrunk}"
                + (". " if self.is_complete else " before it was stopped.").rstrip(),
            ]
        if self.files:
            lines.append(f"Wrote {' and '.join(map(str, self.files))}")
        return "\n".join([*lines, *self.notes])
