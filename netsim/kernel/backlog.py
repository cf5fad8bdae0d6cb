"""Stops a run that would otherwise never end, or would exhaust memory."""

from netsim.core.errors import SimulationError
from netsim.network.topology import Topology


class Backlog:
    """Counts the messages and timers that are waiting."""

    def __init__(self, topology: Topology, memory_limit: int) -> None:
        self.messages = 0
        self.timers = 0
        self.memory_limit = memory_limit
        self.instant = -1
        self.at_instant = 0
        # Room for every node to flood a network of a thousand with no delay.
        self.instant_limit = 500_000 + 2 * topology.arcs * min(topology.nodes, 1000)

    def check_room(self, bytes_each: int) -> None:
        if (self.messages + self.timers) * bytes_each > self.memory_limit:
            raise SimulationError(
                "messages or timers are piling up: those that wait would pass the memory limit. Look for "
                "handlers that answer each message with several, or for delays far longer than the time "
                "between sends. If so many are intended, raise memory_limit"
            )

    def count_immediate(self, now: int) -> None:
        if now != self.instant:
            self.instant = now
            self.at_instant = 0
        self.at_instant += 1
        if self.at_instant > self.instant_limit:
            raise SimulationError(
                "an endless exchange at one instant: messages or timers keep causing others with no delay, "
                "so time cannot advance. Give the links a delay, or let the exchange end"
            )
