"""Makes a call in a copy of this process, so that nothing that it changes is there for the next.

A script's libraries keep counters, caches and registries of their own, which nothing else can put back.
"""

from __future__ import annotations

import gc
import multiprocessing
import os
import sys
import threading
import warnings
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn, TypeVar

T = TypeVar("T")

IS_POSSIBLE = sys.platform == "linux"
"""Windows cannot fork, and the system libraries of macOS do not survive it."""
# Importing one of these changes no run, so this process imports it for the copies to come.
_INERT = {"netsim", "protocols", "simpy", "numpy", "scipy", "networkx", "pydantic", *sys.stdlib_module_names}


class Died(Exception):
    """The copy ended without an answer."""


def exit_when_closed(end: Any) -> None:
    """End this process once the other end of a pipe closes, as it does even on SIGKILL."""

    def watch() -> None:
        with suppress(EOFError, OSError):
            end.recv()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()


def isolated(call: Callable[[], T]) -> T:
    """What `call` returns or raises, which must pickle."""
    ours, theirs = multiprocessing.Pipe()
    _flush()
    with warnings.catch_warnings():
        # The copy uses nothing of a worker's other threads.
        warnings.simplefilter("ignore", DeprecationWarning)
        child = os.fork()
    if not child:
        ours.close()
        _answer(call, theirs)
    theirs.close()
    try:
        with ours:
            value, error, imported = ours.recv()
    except (EOFError, ConnectionError):
        raise Died from None
    finally:
        os.waitpid(child, 0)
    for name in imported:
        with suppress(ImportError):
            import_module(name)
    if error is not None:
        raise error
    return value


def _answer(call: Callable[[], Any], end: Any) -> NoReturn:
    try:
        # Collecting would copy every page, and close what the parent has dropped.
        gc.freeze()
        exit_when_closed(end)
        known, value, error = set(sys.modules), None, None
        try:
            value = call()
        except Exception as raised:
            error = raised
        _flush()
        end.send((value, error, [x for x in sys.modules if x not in known and x.partition(".")[0] in _INERT]))
    finally:
        os._exit(0)
