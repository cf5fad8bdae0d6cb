"""What a Simulation and its engine need of each other."""

from collections.abc import Callable
from typing import Any, Protocol


class Stops(Protocol):
    """The times at which Python steps in: to record the history, and to apply scripted faults."""

    halted: bool

    def next_stop(self) -> int: ...

    def catch_up(self) -> None:
        """Apply what was asked for while the engine was not running."""

    def observe(self) -> None:
        """Record, if a record is due. At a boundary, the slot has just closed."""

    def act(self) -> None:
        """Apply the faults that are due."""


class Engine(Protocol):
    name: str
    compile_seconds: float = 0.0

    @property
    def now(self) -> int: ...

    def run(self, until: int, stops: Stops, finish: Callable[[], None], progress: Callable[[], None]) -> None:
        """Run to `until`, calling `progress` often, and `finish` while `obey` can still be used."""

    def obey(self, command: int, target: int) -> None:
        """Call `Kernel.obey` at the present time."""

    def refresh(self, only: Any = None) -> None:
        """During a run, bring Python's objects up to date: all of them, or `only` one and its parts."""
        return

    def report(self) -> dict[str, Any]:
        """Facts about the run that only this engine has."""
        return {}

    def notes(self) -> list[str]:
        return []
