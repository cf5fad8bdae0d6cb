"""What a selector does for real sockets: calls back while a socket can be read or written."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from functools import cache
from typing import Any

from netsim.aio.tasks import Shared


class Watch(Shared):
    """The loop runs it as it does a Handle, again and again."""

    __slots__ = ("_callback", "_cancelled", "_context", "_is_queued", "_is_ready", "_queue", "_task")
    _args = ()

    def __init__(self, queue: deque[Any], is_ready: Callable[[], bool], callback: Any, args: Any) -> None:
        self._queue, self._is_ready, self._task = queue, is_ready, (callback, args)
        self._callback: Any = self._run
        self._context = copy_context()
        self._cancelled = self._is_queued = False
        self.check()

    def __repr__(self) -> str:
        return repr(self._task[0])

    def check(self) -> None:
        if not self._is_queued and self._is_ready():
            self._is_queued = True
            self._queue.append(self)

    def _run(self) -> None:
        callback, args = self._task
        try:
            callback(*args)
        finally:
            if self._cancelled or not self._is_ready():
                self._is_queued = False
            else:
                self._queue.append(self)

    def cancel(self) -> None:
        self._cancelled, self._callback = True, None

    def cancelled(self) -> bool:
        return self._cancelled


@cache
def _real_descriptors() -> tuple[int, int]:
    """One that is never readable, and one that always is. No socket can be made of a pipe's."""
    (quiet, _), (ended, its_writer) = os.pipe(), os.pipe()
    os.close(its_writer)
    return quiet, ended


class Descriptor(int):
    """What `fileno()` gives. It leads the loop back to the socket, and equals no other socket's.

    Its number is that of a real descriptor which is readable if the socket now is. A pool of connections
    polls that to learn whether the server has closed one.
    """

    socket: Any

    def __new__(cls, owner: Any) -> Descriptor:
        descriptor = super().__new__(cls, _real_descriptors()[owner.is_readable()])
        descriptor.socket = owner
        return descriptor

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Descriptor) and other.socket is self.socket

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return self.socket.serial

    def __deepcopy__(self, memo: Any) -> Descriptor:
        return self
