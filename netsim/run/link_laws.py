"""What a protocol's theory may assume about a network's links."""

from __future__ import annotations

from netsim.network.network import Network, delay_beyond
from netsim.network.topology import Floats


class LinkLaws:
    """The laws behind the means in `Protocol.links`."""

    def __init__(self, network: Network, slot: float) -> None:
        self._stacks = network.stacks(slot)

    def delay_beyond(self, seconds: float) -> Floats:
        """For each arc, the probability that a delay exceeds `seconds`."""
        return delay_beyond(self._stacks["delay"], seconds)
