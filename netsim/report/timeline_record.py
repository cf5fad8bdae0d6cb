"""A run's events as the columns that the timeline's script reads."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import chain
from typing import Any

from netsim.kernel.events import UNTRACED, EventLog, FaultSpan
from netsim.report.timeline_causes import NONE, causes_of, starts_of

MAX_EVENTS = 250_000


def record_of(log: EventLog, remark: str = "") -> dict[str, Any]:
    events = log.events[-MAX_EVENTS:]
    notes, begin = [remark or log.gaps], events[0].time if events and log.gaps else 0.0
    if left_out := len(log) - len(events):
        begin = events[0].time
        notes.append(
            f"A timeline holds {MAX_EVENTS:,} events. These are the last of {len(log):,}: "
            f"the first {left_out:,}, up to {begin:.9g} s, are left out."
        )
    strings: dict[str, int] = {}

    def numbered(texts: Iterable[str]) -> list[int]:
        return [strings.setdefault(text, len(strings)) for text in texts]

    def or_none(numbers: Iterable[int | None]) -> list[int]:
        return [NONE if number is None else int(number) for number in numbers]

    starts = starts_of(events, log.faults)
    # Machine code does not record the order in an instant.
    causes = causes_of(events, log.faults, starts, is_in_order=log.gaps in ("", UNTRACED))
    kept = [number for number, fault in enumerate(log.faults) if fault.until is None or fault.until >= begin]
    places: dict[int | None, int] = {number: place for place, number in enumerate(kept)}
    return {
        "nodes": log.nodes,
        # As text, since JavaScript would round a large one.
        "seed": str(log.seed),
        "replication": str(log.replication),
        "begin": begin,
        "end": log.end,
        "notes": [note for note in notes if note],
        "faults": [_fault(log.faults[number]) for number in kept],
        "time": [event.time for event in events],
        "kind": numbered(event.kind for event in events),
        "label": numbered(event.label for event in events),
        "text": numbered(event.text for event in events),
        "dropCause": numbered(event.cause for event in events),
        "node": or_none(event.node for event in events),
        "peer": or_none(event.peer for event in events),
        "fault": [places[event.id] if event.kind.startswith("fault") else NONE for event in events],
        "toStart": _steps_back(starts),
        "toCause": _steps_back(causes),
        "strings": list(strings),
    }


def _steps_back(targets: list[int]) -> list[int]:
    """0 for none. Small numbers make a smaller file."""
    return [0 if target == NONE else index - target for index, target in enumerate(targets)]


def _fault(fault: FaultSpan) -> dict[str, Any]:
    return {
        "kind": fault.kind,
        "text": fault.text,
        "at": fault.at,
        "until": fault.until,
        "isOfLinks": not fault.nodes,
        "nodes": sorted({*fault.nodes, *chain.from_iterable(fault.arcs)}),
    }
