"""Gives the `logging` records of a run its time and node, and enters them in its journal."""

from __future__ import annotations

import logging
from collections.abc import Callable
from contextlib import suppress
from contextvars import ContextVar
from typing import Any

from netsim.core.notebook import LOG, Notebook
from netsim.run.redirect import Redirect

IS_MUTED = ContextVar("netsim_muted", default=False)
"""A replay's records have been shown already."""
_NOT_OF_THE_RUN = "netsim", "numba"


class StampedRecord(logging.LogRecord):
    """A format reads the message from `__dict__`, and finds it stamped. Code finds it as it was logged."""

    sim_time: float
    sim_node: str | None

    def _stamp(self) -> str:
        return f"[{self.sim_time:.6f} s{'' if self.sim_node is None else f', node {self.sim_node}'}] "

    @property
    def message(self) -> str:
        if "message" not in vars(self):
            raise AttributeError("message")
        return vars(self)["message"].removeprefix(self._stamp())

    @message.setter
    def message(self, text: str) -> None:
        vars(self)["message"] = text if self._stamp() in text else self._stamp() + text


def _stamp(record: Any, notebook: Notebook) -> None:
    node = notebook.node()
    record.sim_time = notebook.clock.now / 1e9
    record.sim_node = None if node is None else notebook.topology.names[node]
    if type(record) is logging.LogRecord:
        record.__class__ = StampedRecord
    if record.name != LOG.name:
        # A format that does not suit its arguments is for `logging` to report.
        with suppress(TypeError, ValueError, KeyError):
            notebook.note_line(node, record.levelname, record.getMessage())
    if IS_MUTED.get():
        record.levelno = logging.NOTSET - 1


def stamping(present: Callable[[], Notebook | None]) -> Redirect:
    """Wraps whatever factory of records is in force, while a run goes on."""
    wrapped: list[Any] = [None, None]

    def apply() -> None:
        if (make := logging.getLogRecordFactory()) is wrapped[1]:
            return

        def make_stamped(name: Any, *args: Any, **options: Any) -> logging.LogRecord:
            record = make(name, *args, **options)
            is_new = name is not None and not hasattr(record, "sim_time")
            is_wanted = is_new and (name == LOG.name or name.partition(".")[0] not in _NOT_OF_THE_RUN)
            if is_wanted and (notebook := present()) is not None:
                _stamp(record, notebook)
            return record

        wrapped[:] = make, make_stamped
        logging.setLogRecordFactory(make_stamped)

    def undo() -> None:
        if logging.getLogRecordFactory() is wrapped[1]:
            logging.setLogRecordFactory(wrapped[0])

    return Redirect(apply, undo)
