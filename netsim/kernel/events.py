"""The journal of a run as plain data, for people and for timelines."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from typing import Any, NamedTuple

from netsim.core.description import Description, describe, printable
from netsim.core.journal import Entry, Page, Trouble, tag_text
from netsim.core.time import format_seconds
from netsim.kernel.scheduler import Message
from netsim.network.ledger import CAUSES, DELIVERED, IN_FLIGHT, Trace
from netsim.network.topology import Topology

MAX_ARCS_OF_A_FAULT = 1000
_MESSAGES = {"send": "sends", "duplicate": "duplicates", "deliver": "receives", "drop": "loses"}
_TIMERS = {"set_timer": "sets timer", "timer": "timer fires:", "cancel_timer": "cancels timer"}
UNTRACED = "Only the last deliveries, timers, log lines and faults were kept. A trace keeps all."
_UNTRACED_MACHINE = "Machine code kept no messages or timers. To see them, run again with trace=True."
_TRACED_MACHINE = (
    "Machine code does not record timers, random crashes or the contents of messages, nor the order in an "
    'instant. For those, trace with engine="simpy".'
)


class Event(NamedTuple):
    """One thing that happened in a run."""

    time: float
    kind: str
    node: int | None
    peer: int | None = None
    id: int | None = None
    """Joins the events of one message, or of one timer. For a fault, its place in `EventLog.faults`."""
    label: str = ""
    """The type of a message, the tag of a timer, the level of a log line, or the kind of a fault."""
    text: str = ""
    cause: str = ""


class FaultSpan(NamedTuple):
    kind: str
    text: str
    at: float
    until: float | None
    nodes: tuple[int, ...]
    arcs: tuple[tuple[int, int], ...]


@dataclass(repr=False)
class EventLog:
    """The events of a run in the order in which they happened. `gaps` says what is missing, if anything."""

    events: list[Event]
    faults: list[FaultSpan]
    nodes: list[str]
    end: float
    seed: int
    replication: int
    gaps: str

    def __iter__(self) -> Iterator[Event]:
        return iter(self.events)

    def __len__(self) -> int:
        return len(self.events)

    def __getitem__(self, index: Any) -> Any:
        return self.events[index]

    def __repr__(self) -> str:
        return f"EventLog({len(self):,} events in {format_seconds(self.end)})"

    def __str__(self) -> str:
        return "\n".join(map(self.line, self.events))

    def line(self, event: Event) -> str:
        is_of_node = event.node is not None and not event.kind.startswith("fault")
        who = f"node {self.nodes[event.node]}" if is_of_node and event.node is not None else ""
        return printable(f"{event.time:12.6f} s  {who:<8} {self._deed(event)}")

    def _deed(self, event: Event) -> str:
        kind, label, text = event.kind, event.label, event.text
        if event.peer is not None:
            contents = text if text.startswith(label) or label.islower() else f"{label} {text}".strip()
            way = f"{'from' if kind == 'deliver' else 'to'} {self.nodes[event.peer]}"
            return f"{_MESSAGES[kind]} {way}{f' ({event.cause})' * bool(event.cause)}: {contents}".rstrip(
                ": "
            )
        if kind in _TIMERS:
            return f"{_TIMERS[kind]} {label} {text}".rstrip()
        return {
            "log": f"logs{f' {label}' * bool(label)}: {text}",
            "held": f"is paused, so this waits: {text}",
            "handle": f"handles at last: {text}",
            "fault": f"FAULT {text}",
            "fault_end": f"END OF {text}",
            "failure": f"FAILS with {label}: {text}".removesuffix(": "),
        }[kind]


def read_journal(
    topology: Topology, page: Page, seed: int, replication: int, trace: Trace | None
) -> EventLog:
    entries = list(islice(page.entries, page.length))
    if trace is None:
        gaps = _UNTRACED_MACHINE if page.is_deaf and Message not in map(type, entries) else UNTRACED
    elif gaps := _TRACED_MACHINE * page.has_been_deaf:
        entries = sorted([*entries, *_unheard(trace, entries)], key=itemgetter(0))
    reader = _Reader(topology, page)
    events = [reader.event(entry) for entry in entries]
    for trouble in page.in_force:
        reader.number_of(trouble)
    return EventLog(events, reader.faults, list(topology.names), page.time / 1e9, seed, replication, gaps)


def _unheard(trace: Trace, entries: list[Entry]) -> Iterator[Entry]:
    heard = {(kind in ("send", "duplicate"), order) for _, kind, _, order, _ in entries if kind in _MESSAGES}
    for order, (arc, fate) in enumerate(zip(trace.arc[1:], trace.fate[1:], strict=True), 1):
        if (True, order) not in heard:
            yield (
                trace.sent_at[order],
                "duplicate" if trace.copy[order] else "send",
                arc,
                order,
                ("message", ""),
            )
        if fate != IN_FLIGHT and (False, order) not in heard:
            yield trace.ended_at[order], "deliver" if fate == DELIVERED else "drop", arc, order, fate


class _Reader:
    def __init__(self, topology: Topology, page: Page) -> None:
        self._topology, self._page = topology, page
        self._sent: dict[int, Description] = {}
        self._ends: dict[int, tuple[int, int]] = {}
        self._numbers: dict[int, int] = {}
        self.faults: list[FaultSpan] = []

    def event(self, entry: Entry) -> Event:
        if type(entry) is Message:
            return self._message(entry.time / 1e9, "deliver", entry.arc, entry.order, describe(entry.payload))
        now, kind, where, number, details = entry
        time = now / 1e9
        match kind:
            case "send" | "duplicate":
                self._sent[number] = details
                return self._message(time, kind, where, number, details)
            case "deliver" | "drop":
                cause = CAUSES[details] if kind == "drop" else ""
                return self._message(
                    time, kind, where, number, self._sent.pop(number, ("message", "")), cause
                )
            case "packet":
                return self._message(time, "deliver", where, number, self._page.describe_packet(details))
            case "set_timer":
                wait = f"for {format_seconds(details[1] / 1e9)}"
                return Event(time, kind, where, None, number, details[0], wait)
            case "timer" | "cancel_timer":
                return Event(time, kind, where, None, number, tag_text(details))
            case "fault" | "fault_end":
                span = self.faults[number := self.number_of(details)]
                if kind == "fault_end":
                    self.faults[number] = span._replace(until=time)
                node = span.nodes[0] if len(span.nodes) == 1 else None
                return Event(time, kind, node, None, number, span.kind, span.text)
        return Event(time, kind, where, None, None, *details)

    def _message(
        self, time: float, kind: str, arc: int, order: int, what: Description, cause: str = ""
    ) -> Event:
        node, peer = self._ends_of(arc)
        if kind == "deliver":
            node, peer = peer, node
        # Numbered from 0, as in `Result.trace`.
        return Event(time, kind, node, peer, order - 1 if order else None, *what, cause)

    def _ends_of(self, arc: int) -> tuple[int, int]:
        if arc not in self._ends:
            self._ends[arc] = int(self._topology.sources[arc]), int(self._topology.targets[arc])
        return self._ends[arc]

    def number_of(self, trouble: Trouble) -> int:
        if id(trouble) not in self._numbers:
            self._numbers[id(trouble)] = len(self.faults)
            nodes = tuple(map(int, trouble.targets)) if trouble.on_nodes else ()
            arcs = (
                () if trouble.on_nodes else tuple(map(self._ends_of, trouble.targets[:MAX_ARCS_OF_A_FAULT]))
            )
            self.faults.append(
                FaultSpan(trouble.kind, str(trouble.fault), trouble.at / 1e9, None, nodes, arcs)
            )
        return self._numbers[id(trouble)]
