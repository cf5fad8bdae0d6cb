"""Moves waiting events between Python and the compiled queue, whose memory outlasts each Machine."""

from __future__ import annotations

import weakref
from array import array
from collections.abc import Iterable
from typing import Any

from netsim.compiler import kinds
from netsim.compiler.kinds import HEADER_WORDS, INT, Kind, Shelf
from netsim.compiler.machine import Machine
from netsim.compiler.words import Unpacker, address_of, items_of, release_lists
from netsim.core.errors import CompileError
from netsim.engines.compiled.ordering import KEYS
from netsim.engines.compiled.queue import ADOPT, ASIDE, DUE, FIRST_BUCKET, INHERITED, Queue
from netsim.engines.engine import Waiting
from netsim.kernel.kernel import Kernel

_WAITING = ("waiting",)


def _release(shelves: Iterable[Shelf], payload: Kind) -> None:
    for shelf in shelves:
        release_lists(kinds.with_payload(shelf.item, payload), shelf.headers)


def payload_for(machine: Machine, waiting: Waiting) -> Kind:
    """The kind that holds what the program sends, and what is in flight from before it."""
    payloads = [message.payload for message in waiting.messages]
    kind = machine.mirror.lay_out(payloads, machine.program.payload, _WAITING)[0]
    if not kinds.is_value(kind):
        raise CompileError("a message that is in flight cannot be compiled.")
    return kind


class Store:
    def __init__(self, kernel: Kernel) -> None:
        self.queue = Queue(kernel)
        self.payload: Kind | None = None
        self._kernel = kernel

    def adopt(self, machine: Machine, waiting: Waiting) -> None:
        """Put events into the queue of a Machine that has just been made, and has room for their payloads."""
        if self.payload is None:
            self.payload = machine.program.payload
            weakref.finalize(self, _release, self.queue.shelves(), self.payload).atexit = False
        header, shelves = slice(INHERITED * HEADER_WORDS, INHERITED * HEADER_WORDS + 2), []
        for shelf, events in ((self.queue.messages, waiting.messages), (self.queue.timers, waiting.timers)):
            if events:
                wanted = kinds.with_payload(shelf.item, self.payload)
                table = machine.mirror.lay_out(events, wanted, _WAITING)[1]
                shelves.append((shelf, array("q", [address_of(table), len(events)])))
        for shelf, words in shelves:
            shelf.headers[header] = words
        machine(ADOPT)
        for shelf, _ in shelves:
            shelf.headers[header] = array("q", [0, 0])

    def waiting(self) -> Waiting:
        """Copies of the events in the queue, which must be at rest."""
        queue, unpacker = self.queue, Unpacker()

        def read(shelf: Shelf, index: int, rows: Any = slice(None)) -> list[Any]:
            kind = kinds.with_payload(shelf.item, self.payload or kinds.NEVER)
            return unpacker.unpack(kind, items_of(shelf.headers, index, kind)[rows])

        undelivered: Any = slice(None)
        if self._kernel.is_open:
            keys = items_of(queue.ordering.numbers.headers, KEYS, INT)[:, 0]
            count = queue.messages.headers[DUE * HEADER_WORDS + kinds.SIZE]
            undelivered = keys[queue.position : count] & queue.ordering.index_mask
        later = (read(queue.messages, index) for index in (ASIDE, *range(FIRST_BUCKET, queue.buckets_made)))
        messages = read(queue.messages, DUE, undelivered) + [message for each in later for message in each]
        return Waiting(messages, read(queue.timers, ASIDE))
