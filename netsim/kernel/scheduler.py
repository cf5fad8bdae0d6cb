"""What an engine adds to the kernel: a way to have things happen later."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol


class Message(NamedTuple):
    time: int
    order: int
    arc: int
    slot: int
    payload: Any


class Timer(NamedTuple):
    time: int
    order: int
    handle: int


class Scheduler(Protocol):
    """Runs events by time, then deliveries before timers, then by order."""

    bytes_per_event: int
    is_machine_code: bool
    outbox: Any
    """None, or what `takes` sends so as to deliver them itself."""

    def push_message(self, message: Message) -> None:
        """Call `kernel.deliver(message)` at its time."""

    def push_timer(self, timer: Timer) -> None:
        """Call `kernel.ring(timer)` at its time."""

    def start_agents(self, kernel: Any) -> None:
        """Call `kernel.start_slot_of` for each agent in turn."""

    def end_agents(self, kernel: Any) -> None:
        """Call `kernel.end_slot_of` for each agent in turn."""

    def glimpse(self, kernel: Any, slot_end: int) -> None:
        """Call `kernel.glimpse`, in such a way that it cannot change the run's chance."""
