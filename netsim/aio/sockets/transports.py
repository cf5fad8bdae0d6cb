"""asyncio's own transports, less what would tie a run to the garbage collector."""

from __future__ import annotations

import threading
from asyncio import constants, selector_events
from typing import Any

_stock: Any = selector_events
_write = _stock._SelectorSocketTransport.write
_collecting_thread: int | None = None


def note_collection(phase: str, info: Any) -> None:
    """For `gc.callbacks`."""
    global _collecting_thread
    _collecting_thread = threading.get_ident() if phase == "start" else None


def is_collecting() -> bool:
    return _collecting_thread == threading.get_ident()


class _Closed:
    """The transport in a Result's copy of an agent, since a dropped StreamWriter closes its transport."""

    def __init__(self, memo: Any = None) -> None:
        pass

    def is_closing(self) -> bool:
        return True

    def close(self) -> None:
        pass

    abort = close


def spare_from_copying(transport: Any) -> Any:
    transport.__deepcopy__ = _Closed
    return transport


class _Repeatable:
    """A forgotten StreamWriter in a cycle closes its transport whenever it is collected, which differs from
    one process to the next. Such a connection is left open instead."""

    _extra: dict[str, Any]
    _sock: Any
    __deepcopy__ = _Closed

    def __repr__(self) -> str:
        return f"<simulated transport {self._extra.get('sockname')} to {self._extra.get('peername')}>"

    def __del__(self) -> None:
        """There is nothing to release."""

    def close(self) -> None:
        if not is_collecting():
            super().close()  # type: ignore[misc]

    def abort(self) -> None:
        # asyncio's own fails if `close` had to wait for the buffer, and has finished.
        if self._sock is not None and not is_collecting():
            super().abort()  # type: ignore[misc]


class StreamTransport(_Repeatable, _stock._SelectorSocketTransport):
    _sendfile_compatible = constants._SendfileMode.FALLBACK

    def write(self, data: Any) -> None:
        # Closing TLS writes a last record.
        if _collecting_thread is None or not is_collecting():
            _write(self, data)


class DatagramTransport(_Repeatable, _stock._SelectorDatagramTransport):
    pass
