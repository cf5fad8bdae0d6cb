"""Gives the `logging` records of a run its time and node, and enters them in its journal."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from netsim.core.description import describe, printable
from netsim.core.notebook import LOG, Notebook
from netsim.run.redirect import Redirect, redirect_attribute

IS_MUTED = ContextVar("netsim_muted", default=False)
"""A replay's records have been shown already."""
_NOT_OF_THE_RUN = "netsim", "numba"


class StampedRecord(logging.LogRecord):
    """A format reads the message from `__dict__`, and finds it stamped. Code finds it as it was logged."""

    _stamp: str

    @property
    def message(self) -> str:
        if "message" not in vars(self):
            raise AttributeError("message")
        return vars(self)["message"].removeprefix(self._stamp)

    @message.setter
    def message(self, text: str) -> None:
        vars(self)["message"] = text if self._stamp in text else self._stamp + text


def _stamp(record: Any, notebook: Notebook) -> None:
    node, time = notebook.node(), notebook.clock.now / 1e9
    name = None if node is None else notebook.topology.names[node]
    # The caller's `extra` may have these names too.
    vars(record).setdefault("sim_time", time)
    vars(record).setdefault("sim_node", name)
    if type(record) is logging.LogRecord:
        record.__class__ = StampedRecord
        record._stamp = f"[{time:.6f} s{'' if name is None else f', node {printable(name)}'}] "
    if record.name != LOG.name:
        notebook.note_line(node, record.levelname, _text_of(record))
    if IS_MUTED.get():
        record.levelno = logging.NOTSET - 1


def _text_of(record: logging.LogRecord) -> str:
    try:
        return record.getMessage()
    except Exception:
        # A format that does not suit its arguments is for `logging` to report.
        return describe(record.msg)[1]


def stamping(present: Callable[[], Notebook | None]) -> Redirect:
    def wrap(make: Callable[..., logging.LogRecord]) -> Callable[..., logging.LogRecord]:
        def make_stamped(*args: Any, **options: Any) -> logging.LogRecord:
            name = (record := make(*args, **options)).name
            is_wanted = name == LOG.name or name.partition(".")[0] not in _NOT_OF_THE_RUN
            if is_wanted and (notebook := present()) is not None:
                _stamp(record, notebook)
            return record

        return make_stamped

    return redirect_attribute(logging.Logger, "makeRecord", wrap)
