"""What a connection needs of its surroundings."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Protocol

from netsim.aio.tcp.segment import Segment
from netsim.core.time import Clock


@dataclass(slots=True)
class Counts:
    connections: int = 0
    segments: int = 0
    retransmitted: int = 0
    received_twice: int = 0
    timeouts: int = 0
    resets: int = 0
    unroutable: int = 0


@dataclass(slots=True)
class Ends:
    node: int
    address: tuple[str, int]
    peer_node: int
    peer_address: tuple[str, int]
    flow: dict[int, int] = field(default_factory=dict)
    """The network's note of what this end has sent, by which it keeps those segments in order."""


class Host(Protocol):
    clock: Clock
    counts: Counts
    owing: list[Any]
    """These connections get a call of `acknowledge` before time moves on."""
    progress_at: int
    """When data was last acknowledged, on any connection."""

    def send(self, ends: Ends, receive: Callable[[Segment], None], segment: Segment) -> None:
        """Call `receive(segment)` if and when it arrives."""

    def meet(self, syn: Segment) -> None: ...
    def wake_at(self, time: int, callback: Callable[[], None]) -> None: ...
    def release(self, connection: Any) -> None: ...
