"""The keys at the top of a scenario file."""

from typing import Any, Literal

from pydantic import NonNegativeInt, PositiveFloat

from netsim.core.settings import Settings
from netsim.core.units import Seconds
from netsim.run.simulation import MEMORY_LIMIT, RECOVERED_BELOW

FORMAT = 1


class TopLevel(Settings):
    format: int = FORMAT
    """The version of the file format. Later releases read every earlier one."""
    description: str = ""
    """One line, which `netsim list` and reports show."""
    seed: NonNegativeInt = 0
    """With the number of the replication, it decides every random number of a run."""
    slot: Seconds | None = None
    """The length of a slot. By default it is the protocol's, which is 100 ms unless its problem has one."""
    slots: NonNegativeInt | None = None
    """The length of the run in slots. Give this or `duration`, unless the protocol has a length of its own.
    """
    duration: Seconds | None = None
    """The length of the run in simulated time."""
    engine: Literal["auto", "simpy", "hybrid", "compiled", "live"] = "auto"
    """The engine that makes the run."""
    record_every: Seconds | None = None
    """The interval between the records of the history. By default they are log-spaced."""
    recovered_below: PositiveFloat = RECOVERED_BELOW
    """The error at which a run has recovered from a fault."""
    trace: bool = False
    """Whether to keep every event of the run."""
    memory_limit: NonNegativeInt = MEMORY_LIMIT
    """The bytes that waiting messages and timers may take."""
    network: Any = {}  # noqa: RUF012 (pydantic copies defaults)
    protocol: Any = None
    script: Any = None
    fault: Any = []  # noqa: RUF012
    study: Any = {}  # noqa: RUF012
    hunt: Any = {}  # noqa: RUF012
    expect: Any = {}  # noqa: RUF012
