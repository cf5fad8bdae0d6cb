"""The parts of an event loop that would reach outside the simulation."""

import asyncio
from typing import Any, NoReturn

from netsim.core.errors import SimulationError


class NotSimulated(SimulationError, NotImplementedError):
    """The code asked for something that has no place in simulated time."""


THREADS = "threads run in real time. Use asyncio.to_thread, which calls the function at once"
WAY_OUT = "To reach a real service, such as a local database, use it inside `with netsim.aio.real_sockets():`"
_REASONS = {
    "subprocess_exec subprocess_shell connect_read_pipe connect_write_pipe": (
        "subprocesses and pipes run in real time. Do that work before or after the run"
    ),
    "create_unix_connection create_unix_server": "Unix sockets are not simulated. Use TCP on localhost",
    "add_signal_handler remove_signal_handler": "signals come in real time. Ctrl-C stops the run without one",
}


class ClosedOffLoop(asyncio.BaseEventLoop):
    """A loop on which each of the methods above raises NotSimulated."""


def _refusal(name: str, reason: str) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotSimulated(f"{name} cannot be used in simulated time: {reason}")

    return refuse


for _names, _reason in _REASONS.items():
    for _name in _names.split():
        setattr(ClosedOffLoop, _name, _refusal(_name, _reason))
