"""Moves waiting events between Python and the compiled queue, whose memory outlasts each BareMachine."""

from __future__ import annotations

import weakref
from array import array
from collections.abc import Iterable
from typing import Any

from netsim.compiler import kinds
from netsim.compiler.kinds import HEADER_WORDS, INT, Kind, Shelf
from netsim.compiler.machine import BareMachine
from netsim.compiler.words import Unpacker, address_of, items_of, release_lists, rows_of
from netsim.core.errors import CompileError
from netsim.core.payload import copy_of
from netsim.core.time import NEVER
from netsim.engines.compiled import calendar
from netsim.engines.compiled.ordering import KEYS
from netsim.engines.compiled.queue import ADOPT, ASIDE, DUE, FIRST_BUCKET, INHERITED, TIMERS_LAST, Queue
from netsim.engines.engine import Waiting
from netsim.kernel.scheduler import Timer

_WAITING = ("waiting",)


def _release(shelves: Iterable[Shelf], payload: Kind) -> None:
    for shelf in shelves:
        release_lists(
            kinds.with_payload(shelf.item, payload),
            rows_of(shelf.headers, len(shelf.headers) // HEADER_WORDS),
        )


def payload_for(machine: BareMachine, waiting: Waiting) -> Kind:
    """The kind that holds what the program sends, and what is in flight from before it."""
    payloads = [message.payload for message in waiting.messages]
    kind = machine.mirror.lay_out(payloads, machine.program.payload, _WAITING)[0]
    if not kinds.is_value(kind):
        raise CompileError("a message that is in flight cannot be compiled.")
    return kind


class Store:
    def __init__(self, queue: Queue) -> None:
        self.queue = queue
        self.payload: Kind | None = None
        self._is_lent = self._uses_calendar = False

    def suits(self, machine: BareMachine, payload: Kind) -> bool:
        """The queue's memory is laid out for one type of payload, and one way of sharing it."""
        program, made_for = machine.program, (self.payload, self._is_lent, self._uses_calendar)
        is_alike = self.payload is None or made_for == (payload, program.is_lent, program.uses_calendar)
        return is_alike and payload == program.payload

    def adopt(self, machine: BareMachine, waiting: Waiting) -> None:
        """Put events into the queue of a Machine that has just been made, and has room for their payloads."""
        if self.payload is None:
            program = machine.program
            self.payload, self._is_lent, self._uses_calendar = (
                program.payload,
                program.is_lent,
                program.uses_calendar,
            )
            weakref.finalize(self, _release, self.queue.shelves(), self.payload).atexit = False
        filled = []
        for shelf, index, events in (
            (self.queue.messages, INHERITED, waiting.messages),
            (self.queue.timers, 0, waiting.timers),
        ):
            if events:
                wanted = kinds.with_payload(shelf.item, self.payload)
                table = machine.mirror.lay_out(events, wanted, _WAITING)[1]
                header = slice(index * HEADER_WORDS, index * HEADER_WORDS + 2)
                filled.append((shelf, header, array("q", [address_of(table), len(events)])))
        for shelf, header, words in filled:
            shelf.headers[header] = words
        machine(ADOPT)
        for shelf, header, _ in filled:
            shelf.headers[header] = array("q", [0, 0])

    def waiting(self) -> Waiting:
        """Copies of the events in the queue, which must be at rest."""
        queue, unpacker = self.queue, Unpacker()

        def read(shelf: Shelf, index: int, rows: Any = slice(None)) -> list[Any]:
            kind = kinds.with_payload(shelf.item, self.payload or kinds.NEVER)
            return unpacker.unpack(kind, items_of(shelf.headers, index, kind)[rows])

        undelivered: Any = slice(None)
        if queue.append_until < 0:
            keys = items_of(queue.ordering.numbers.headers, KEYS, INT)[:, 0]
            count = queue.messages.headers[DUE * HEADER_WORDS + kinds.SIZE]
            undelivered = keys[queue.position : count] & queue.ordering.index_mask
        is_filed = items_of(queue.calendar.numbers.headers, calendar.NEXT, INT)[:, 0] >= 0
        events = read(queue.calendar.events, calendar.NEAR) + read(
            queue.calendar.events, calendar.FILED, is_filed
        )
        events += [queue.calendar.earliest()] * (queue.calendar.first != NEVER)
        messages = read(queue.messages, DUE, undelivered)
        messages += read(queue.messages, ASIDE, [each.handle for each in events if each.order < TIMERS_LAST])
        for index in range(FIRST_BUCKET, queue.buckets_made):
            messages += read(queue.messages, index)
        if self._is_lent:
            messages = [each._replace(payload=copy_of(each.payload)) for each in messages]
        timers = [Timer(time, order - TIMERS_LAST, at) for time, order, at in events if order >= TIMERS_LAST]
        return Waiting(messages, timers)
