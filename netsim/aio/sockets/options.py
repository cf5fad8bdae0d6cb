"""The options of a simulated socket."""

from __future__ import annotations

import socket
import struct
from typing import Any

from netsim.aio.refusals import NotSimulated
from netsim.aio.tcp.keepalive import Schedule
from netsim.aio.tcp.segment import MAX_DATA


def _named(level: int, names: str) -> dict[tuple[int, int], str]:
    return {(level, getattr(socket, name)): name for name in names.split() if hasattr(socket, name)}


_REFUSED = (
    _named(socket.SOL_SOCKET, "SO_BROADCAST")
    | _named(socket.IPPROTO_IP, "IP_ADD_MEMBERSHIP IP_ADD_SOURCE_MEMBERSHIP")
    | _named(socket.IPPROTO_IPV6, "IPV6_JOIN_GROUP")
)
# A real network would give other times for these.
_NOT_MODELLED = _named(socket.IPPROTO_IP, "IP_TTL") | _named(
    socket.IPPROTO_TCP,
    "TCP_CONGESTION TCP_CORK TCP_FASTOPEN TCP_MAXSEG TCP_NOTSENT_LOWAT TCP_SYNCNT TCP_WINDOW_CLAMP",
)
_LINGER = socket.SOL_SOCKET, socket.SO_LINGER
NO_DELAY = socket.IPPROTO_TCP, socket.TCP_NODELAY
# Linux's defaults. macOS has another name for the first.
_KEEPALIVE = {"TCP_KEEPIDLE TCP_KEEPALIVE": 7200, "TCP_KEEPINTVL": 75, "TCP_KEEPCNT": 9}
_USER_TIMEOUT = getattr(socket, "TCP_USER_TIMEOUT", -1)
REUSE_PORT = getattr(socket, "SO_REUSEPORT", -1)


class Options:
    __slots__ = ("_ignored", "values")

    def __init__(self, ignored: dict[str, None]) -> None:
        """The names of options that should have an effect, and have none, are put in `ignored`."""
        self._ignored = ignored
        self.values: dict[tuple[int, int], Any] = {}

    def set(self, level: int, option: int, value: Any) -> None:
        key = level, option
        if key in _REFUSED and value:
            raise NotSimulated(f"{_REFUSED[key]} cannot be set: broadcast and multicast are not simulated")
        if key in _NOT_MODELLED and value:
            self._ignored[_NOT_MODELLED[key]] = None
        elif key == NO_DELAY and not value:
            self._ignored["TCP_NODELAY = 0"] = None
        if isinstance(value, bytes) and len(value) == 4 and key != _LINGER:
            (value,) = struct.unpack("i", value)
        self.values[key] = value if isinstance(value, bytes) else int(value)

    def get(self, level: int, option: int) -> Any:
        return self.values.get((level, option), 0)

    def buffer(self, option: int) -> int:
        """The size that was asked for, or 0. Two segments always fit."""
        size = self.get(socket.SOL_SOCKET, option)
        return size and max(size, 2 * MAX_DATA)

    @property
    def user_timeout(self) -> int:
        return max(self.get(socket.IPPROTO_TCP, _USER_TIMEOUT), 0) * 10**6

    @property
    def keepalive(self) -> Schedule | None:
        if not self.get(socket.SOL_SOCKET, socket.SO_KEEPALIVE):
            return None
        idle, interval, probes = (
            max([0, *(self.get(*key) for key in _named(socket.IPPROTO_TCP, names))]) or default
            for names, default in _KEEPALIVE.items()
        )
        return Schedule(idle * 10**9, interval * 10**9, probes)

    @property
    def shares_port(self) -> bool:
        return bool(self.get(socket.SOL_SOCKET, REUSE_PORT))

    @property
    def resets_on_close(self) -> bool:
        linger = self.get(*_LINGER)
        if not isinstance(linger, bytes):
            return False
        is_on, seconds = struct.unpack("HH" if len(linger) == 4 else "ii", linger)
        return bool(is_on) and not seconds
