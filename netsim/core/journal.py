"""What happened in a run, in order: all of it if the run is traced, and otherwise the last of it.

Entries are bare tuples of (time, kind, node or arc, id, details), which `kernel/events.py` makes readable.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from netsim.core.description import Description, describe
from netsim.core.errors import SimulationError

LAST_EVENTS = 32
MAX_EVENTS = 25_000_000
MOST_TOLD = 500_000
"""For so many messages, `auto` and a replay put a whole record before speed."""
Entry = tuple[Any, ...]


class Trouble(NamedTuple):
    """A fault that has begun."""

    kind: str
    fault: object
    at: int
    targets: Any
    on_nodes: bool


class Page(NamedTuple):
    """The journal as it stood at one time. Later entries do not change it."""

    entries: list[Entry]
    length: int
    in_force: list[Trouble]
    time: int
    is_deaf: bool
    has_been_deaf: bool
    describe_packet: Callable[[Any], Description]


def tag_text(tag: Any) -> str:
    return tag if type(tag) is str else describe(tag)[1]


class Journal:
    describe_packet: Callable[[Any], Description] = staticmethod(describe)

    def __init__(self, is_whole: bool) -> None:
        self.is_whole = is_whole
        self.entries: list[Entry] | deque[Entry] = [] if is_whole else deque(maxlen=LAST_EVENTS)
        self.note = self._note_within_limit if is_whole else self.entries.append
        self.note_timer = self._note_timer_as_text if is_whole else self.note
        self.is_deaf = self.has_been_deaf = False
        """Machine code tells the journal nothing."""
        self.in_hand: Description = "", ""
        """What is being sent."""
        self._in_force: dict[Hashable, Trouble] = {}
        self._timer_ids: dict[int, int] = {}

    def _note_within_limit(self, entry: Entry) -> None:
        if len(self.entries) >= MAX_EVENTS:
            raise SimulationError(
                f"the trace has reached its limit of {MAX_EVENTS:,} events; trace a shorter run"
            )
        self.entries.append(entry)

    def _note_timer_as_text(self, entry: Entry) -> None:
        """A tag is any object, and may change afterwards."""
        self.note((*entry[:4], tag_text(entry[4])))

    def go_deaf(self) -> None:
        if not (self.is_deaf or self.is_whole):
            # They would pass for the last, and their payloads for being shared with Python.
            self.entries.clear()
        self.is_deaf = self.has_been_deaf = True
        # The end of a random crash would go unheard.
        self._in_force = {key: each for key, each in self._in_force.items() if not isinstance(key, int)}

    def sending(self, payload: Any) -> None:
        self.in_hand = describe(payload)

    def timer_set(self, now: int, node: int, handle: int, order: int, tag: Any, wait: int) -> None:
        self._timer_ids[handle] = order
        self.note((now, "set_timer", node, order, (tag_text(tag), wait)))

    def timer_cancelled(self, now: int, node: int, handle: int, tag: Any) -> None:
        self.note_timer((now, "cancel_timer", node, self._timer_ids.get(handle), tag))

    def begin(self, key: Hashable, trouble: Trouble) -> None:
        self._in_force[key] = trouble
        self.note((trouble.at, "fault", None, None, trouble))

    def end(self, key: Hashable, now: int) -> None:
        if (trouble := self._in_force.pop(key, None)) is not None:
            self.note((now, "fault_end", None, None, trouble))

    def random_crash(self, now: int, node: int, is_down: int) -> None:
        if is_down:
            self.begin(node, Trouble("crash", f"crash {node} (at random)", now, (node,), True))
        else:
            self.end(node, now)

    def page(self, now: int) -> Page:
        entries = self.entries if isinstance(self.entries, list) else list(self.entries)
        in_force = list(self._in_force.values())
        return Page(
            entries, len(entries), in_force, now, self.is_deaf, self.has_been_deaf, self.describe_packet
        )
