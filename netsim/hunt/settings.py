"""The `[hunt]` table."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, field_validator

from netsim.core.errors import InputError, suggest
from netsim.core.settings import Settings
from netsim.core.units import Seconds
from netsim.hunt.trial import CHANGES, CLOCKS, KINDS

MAX_RUNS = 5_000_000
_GROUPS = {"change": CHANGES, "clocks": CLOCKS} | {kind: (kind,) for kind in KINDS}


class HuntSettings(Settings):
    runs: Annotated[int, Field(ge=1, le=MAX_RUNS)] = 5000
    """How many runs to search. Shrinking takes more."""
    metric: str | None = None
    """The metric that tells a wrong answer; lower must be better. By default `error`, or else `disagreement`.
    """
    limit: NonNegativeFloat | None = None
    """The most that the metric may be at the end. By default `recovered_below`."""
    faults: list[str] | None = None
    """The kinds of fault to draw. By default all of them."""
    nodes: list[int | str] | None = None
    """The nodes that may crash, pause or have a wrong clock. By default all of them."""
    memory: Literal["lose", "keep"] = "lose"
    """What a crash does to an agent's memory."""
    most_faults: Annotated[int, Field(ge=1, le=10_000)] = 100
    """The most faults in one run."""
    between: list[Seconds] | None = None
    """Two times, between which faults begin and end. By default the first half of the run."""
    give_up_after: Seconds | None = None
    """The CPU time that one run may take. By default 50 times that of the first run, and at least 60 s."""

    @field_validator("faults")
    @classmethod
    def _kinds(cls, given: list[str] | None) -> list[str] | None:
        if given is None:
            return None
        for name in (name for name in given if name not in _GROUPS):
            raise InputError(f"there is no kind of fault {name!r}. {suggest(name, _GROUPS)}")
        if not given:
            raise InputError("name at least one kind of fault, or leave this out to draw all")
        return [kind for kind in KINDS if any(kind in _GROUPS[name] for name in given)]

    @field_validator("between")
    @classmethod
    def _span(cls, given: list[float] | None) -> list[float] | None:
        if given is not None and not (len(given) == 2 and 0 <= given[0] < given[1]):
            raise InputError('should be an earlier and a later time, such as ["1s", "10s"]')
        return given

    @field_validator("give_up_after")
    @classmethod
    def _above_zero(cls, given: float | None) -> float | None:
        if given is not None and given <= 0:
            raise InputError("should be above 0")
        return given
