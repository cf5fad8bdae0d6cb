"""What led to each event of a run."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Sequence

from netsim.kernel.events import Event, FaultSpan

NONE = -1
_STARTS = {"send": "message", "duplicate": "message", "set_timer": "timer", "fault": "fault"}
_ENDS = {
    "deliver": "message",
    "drop": "message",
    "timer": "timer",
    "cancel_timer": "timer",
    "fault_end": "fault",
}
_WAKES_A_NODE = {"deliver", "timer", "handle"}
_FOLLOWS_ITS_START = {"deliver", "drop", "timer", "handle", "fault", "fault_end"}


def starts_of(events: Sequence[Event], faults: Sequence[FaultSpan]) -> list[int]:
    """For each event that ends something (a message, a timer, a wait, a fault), the event that began it."""
    starts = [NONE] * len(events)
    begun: dict[tuple[str, int], int] = {}
    waiting: dict[int | None, deque[int]] = defaultdict(deque)
    resumed: set[int | None] = set()
    for index, event in enumerate(events):
        kind = event.kind
        if kind == "held":
            # What was not handled when the last pause ended had been cancelled.
            if event.node in resumed:
                resumed.remove(event.node)
                waiting[event.node].clear()
            waiting[event.node].append(index)
        elif kind == "handle":
            resumed.add(event.node)
            queue = waiting[event.node]
            while queue and starts[index] == NONE:
                if events[held := queue.popleft()].text == event.text:
                    starts[index] = held
        elif event.id is None:
            continue
        elif kind in _STARTS:
            begun[_STARTS[kind], event.id] = index
            if kind == "fault" and event.label == "crash":
                for node in faults[event.id].nodes:
                    waiting.pop(node, None)
        elif kind in _ENDS:
            starts[index] = begun.pop((_ENDS[kind], event.id), NONE)
    return starts


def causes_of(
    events: Sequence[Event], faults: Sequence[FaultSpan], starts: Sequence[int], is_in_order: bool
) -> list[int]:
    """What a node does is put down to the last thing that woke it in the same instant, if anything did."""
    causes = []
    woken_by: dict[int | None, int] = {}
    for index, event in enumerate(events):
        kind = event.kind
        if kind in _FOLLOWS_ITS_START:
            causes.append(starts[index])
        else:
            waker = woken_by.get(event.node, NONE) if is_in_order else NONE
            causes.append(waker if waker != NONE and events[waker].time == event.time else NONE)
        if kind in _WAKES_A_NODE:
            woken_by[event.node] = woken_by[None] = index
        elif kind in ("fault", "fault_end") and event.id is not None:
            woken_by.update(dict.fromkeys(faults[event.id].nodes, index))
    return causes
