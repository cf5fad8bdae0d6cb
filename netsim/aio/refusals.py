"""The parts of an event loop that would reach outside the simulation."""

import asyncio
from typing import Any, NoReturn

from netsim.core.errors import SimulationError


class NotSimulated(SimulationError, NotImplementedError):
    """The code asked for something that has no place in simulated time."""


THREADS = "threads run in real time. Call the function directly, and `await asyncio.sleep` for its duration"
_REASONS = {
    "run_in_executor set_default_executor": THREADS,
    "subprocess_exec subprocess_shell connect_read_pipe connect_write_pipe": (
        "subprocesses and pipes run in real time. Do that work before or after the run"
    ),
    "create_connection create_server create_unix_connection create_unix_server connect_accepted_socket "
    "start_tls sendfile": "TCP and other streams are not simulated. Use loop.create_datagram_endpoint (UDP)",
    "add_reader add_writer remove_reader remove_writer sock_accept sock_connect sock_recv sock_recv_into "
    "sock_recvfrom sock_recvfrom_into sock_sendall sock_sendto sock_sendfile getnameinfo": (
        "real sockets and files are outside the simulation. Use loop.create_datagram_endpoint (UDP)"
    ),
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
