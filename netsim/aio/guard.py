"""Keeps code that goes round the loop from reaching a real machine that has a simulated address.

While a loop runs, the methods of the socket class itself are redirected. An audit hook would see the same
calls, but only after a name had been looked up, and would slow the whole process for good.
"""

from __future__ import annotations

import _socket
import asyncio
import gc
import ipaddress
import socket
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from functools import partial
from typing import Any

from netsim.aio.hosts import Hosts, is_this_node, plain
from netsim.aio.refusals import WAY_OUT, NotSimulated
from netsim.aio.sockets.adoption import Adopter, can_adopt
from netsim.aio.sockets.transports import note_collection
from netsim.core.blocks import contextmanager
from netsim.core.notebook import NODE
from netsim.network.addresses import address_of
from netsim.run.redirect import Function, Redirect, redirect_attribute

_ARE_REAL: ContextVar[bool] = ContextVar("netsim_real_sockets", default=False)
_look_up = _socket.getaddrinfo


@contextmanager
def real_sockets() -> Iterator[None]:
    """Let the `socket` module reach real machines that have a simulated address, such as localhost.

    This holds for the block, and for the tasks, callbacks and threads that are started in it.
    """
    token = _ARE_REAL.set(True)
    try:
        yield
    finally:
        _ARE_REAL.reset(token)


class _NoRoute(NotSimulated, OSError):
    """Connecting a UDP socket sends nothing. Libraries do it to probe for a route, and expect an OSError."""


def is_simulated(host: Any, hosts: Hosts) -> bool:
    """Whether a real socket that is given this host would reach localhost, or the address of a node."""
    if is_this_node(host) or hosts.find(host := plain(host)) is not None:
        return True
    try:
        # An address has many spellings and names. The call in question would look it up just so.
        found = _look_up(host, None)
    except (OSError, UnicodeError):
        return False
    for *_, (text, *_) in found:
        address = ipaddress.ip_address(text)
        address = getattr(address, "ipv4_mapped", None) or address
        if address.is_loopback or address.is_unspecified or hosts.find(str(address)) is not None:
            return True
    return False


class Guard:
    """Held while a loop runs. It covers that loop's thread, and the threads that simulated code starts."""

    def __init__(self, hosts: Hosts, adopter: Adopter) -> None:
        self.hosts, self.adopter = hosts, adopter
        self.is_held = False
        self._refused = 0
        self._first = ""

    def __enter__(self) -> None:
        _switch.hold()
        self.is_held = True

    def __exit__(self, *error: object) -> None:
        self.is_held = False
        _switch.release()

    def check(self, sock: Any, verb: str, address: Any) -> None:
        if sock.family not in (socket.AF_INET, socket.AF_INET6) or not isinstance(address, tuple):
            return
        if (
            address
            and isinstance(address[0], str | bytes | bytearray)
            and is_simulated(address[0], self.hosts)
        ):
            self._refused += 1
            self._first = self._first or f"{verb} to {address[:2]!r}"
            raise (_NoRoute if verb == "connect" and sock.type == socket.SOCK_DGRAM else NotSimulated)(
                f"a real socket's {verb} to {address[:2]!r} was stopped: that address is simulated, but the "
                f"socket would reach a real machine. Use asyncio's streams or endpoints. {WAY_OUT}"
            )

    def notes(self) -> list[str]:
        """A library may have caught the error."""
        if not self._refused:
            return []
        return [f"{self._refused:,} call(s) on real sockets were stopped. The first: {self._first}."]


def _guard_of_loop() -> Guard | None:
    return None if _ARE_REAL.get() else getattr(asyncio._get_running_loop(), "netsim_guard", None)


def _guard() -> Guard | None:
    inherited = getattr(threading.current_thread(), "netsim_guard", None)
    return _guard_of_loop() or (
        inherited if inherited and inherited.is_held and not _ARE_REAL.get() else None
    )


def _checked(verb: str, least: int, real: Function) -> Function:
    """A call with at least so many arguments has an address as its last."""

    def method(sock: Any, *args: Any) -> Any:
        if len(args) >= least and (guard := _guard()):
            guard.check(sock, verb, args[-1])
        return real(sock, *args)

    return method


def _bind(real: Function) -> Function:
    def bind(sock: Any, address: Any) -> None:
        if (
            (guard := _guard_of_loop())
            and isinstance(address, tuple)
            and len(address) > 1
            and can_adopt(sock)
        ):
            host = plain(address[0])
            node = NODE.get() if is_this_node(host) else guard.hosts.find(str(host))
            if node is not None:
                return guard.adopter.adopt(sock, address)
        real(sock, address)

    return bind


def _setsockopt(real: Function) -> Function:
    def setsockopt(sock: Any, *option: Any) -> None:
        real(sock, *option)
        if (guard := _guard_of_loop()) and type(sock) is socket.socket:
            guard.adopter.options.setdefault(sock, []).append(option)

    return setsockopt


def _fileno(real: Function) -> Function:
    def fileno(sock: Any) -> int:
        number = real(sock)
        if (guard := _guard_of_loop()) and type(sock) is socket.socket and sock.type == socket.SOCK_DGRAM:
            guard.adopter.by_number[number] = sock
        return number

    return fileno


def _by_name(real: Function) -> Function:
    """The name of a node means that node, and no name server is asked about it."""

    def look_up(host: Any, *args: Any, **hints: Any) -> Any:
        if isinstance(host, str | bytes) and (guard := _guard()) and not is_this_node(host):
            node = guard.hosts.find(host.decode() if isinstance(host, bytes) else host)
            host = host if node is None else address_of(node)
        return real(host, *args, **hints)

    return look_up


def _by_address(real: Function) -> Function:
    """Nor is one asked for the name of a node, as `getfqdn` would."""

    def look_up(host: Any) -> Any:
        if not (guard := _guard()) or (node := guard.hosts.find(str(plain(host)))) is None:
            return real(host)
        return guard.hosts.name_of(node), [], [address_of(node)]

    return look_up


def _start(real: Function) -> Function:
    def start(thread: Any) -> None:
        if guard := _guard():
            thread.netsim_guard = guard
        real(thread)

    return start


def _stop_noting() -> None:
    gc.callbacks.remove(note_collection)
    note_collection("stop", None)


def _redirects() -> list[Redirect]:
    """Made anew each time, since a test may have put a mock in one of these places."""
    return [
        *(
            redirect_attribute(_socket.socket, verb, partial(_checked, verb, least))
            for verb, least in (("connect", 1), ("connect_ex", 1), ("sendto", 2), ("sendmsg", 4))
            if hasattr(_socket.socket, verb)
        ),
        redirect_attribute(_socket.socket, "bind", _bind),
        redirect_attribute(_socket.socket, "setsockopt", _setsockopt),
        redirect_attribute(_socket.socket, "fileno", _fileno),
        redirect_attribute(_socket, "getaddrinfo", _by_name),
        redirect_attribute(socket, "gethostbyname", _by_name),
        redirect_attribute(socket, "gethostbyname_ex", _by_name),
        redirect_attribute(socket, "gethostbyaddr", _by_address),
        redirect_attribute(threading.Thread, "start", _start),
        Redirect(partial(gc.callbacks.append, note_collection), _stop_noting),
    ]


class _Switch:
    """Keeps the redirects applied from when the first loop starts until the last one stops."""

    def __init__(self) -> None:
        # Re-entrant, because the garbage collector may unwind a dropped simulation's agents at any point.
        self._lock = threading.RLock()
        self._holders = 0
        self._applied: list[Redirect] = []

    def hold(self) -> None:
        with self._lock:
            self._holders += 1
            if self._holders == 1:
                self._applied = _redirects()
                for redirect in self._applied:
                    redirect.apply()

    def release(self) -> None:
        with self._lock:
            for redirect in self._applied if self._holders == 1 else ():
                redirect.undo()
            self._holders -= 1


_switch = _Switch()
