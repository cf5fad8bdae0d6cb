"""What link models predict, before any run."""

from __future__ import annotations

from collections.abc import Mapping

from netsim.network.layers import Stack
from netsim.network.model import Chance
from netsim.network.topology import Floats


class LinkStatistics:
    """What the models predict for each arc, before any run. Faults and queues are left out."""

    def __init__(self, stacks: Mapping[str, Stack], slot: float) -> None:
        self.failure, self.loss, self.duplicate = (
            stacks[role].by_arc(lambda model, scope: model.probability(scope)) for role in Chance.roles
        )
        self.arrives: Floats = (1 - self.failure) * (1 - self.loss)
        """The probability that a message arrives at all."""
        self.late = delay_beyond(stacks["delay"], slot)
        """The probability that a message sent at a slot's start, if it arrives, is late."""
        self.on_time: Floats = self.arrives * (1 - self.late * (1 - self.duplicate * (1 - self.late)))
        """The probability that a copy of such a message arrives within its slot."""
        self.dependent = [
            role
            for role in ("failure", "loss")
            if stacks[role].by_arc(lambda model, scope: not model.independent).any()
        ]
        """Which of failure and loss are not i.i.d. over time."""


def delay_beyond(delays: Stack, seconds: float) -> Floats:
    """For each arc, the probability that a delay exceeds `seconds`."""
    # Delays are rounded to nanoseconds, so only those half a nanosecond over count.
    return delays.by_arc(lambda model, scope: model.beyond(seconds + 0.5e-9, scope))


def delay_quantile(delays: Stack, share: float) -> float:
    """The delay that this share of messages stays within, over all links alike."""
    low, high = -1, 2**62
    while high - low > max(1, high // 10**9):
        middle = (low + high) // 2
        beyond = delay_beyond(delays, middle / 1e9)
        low, high = (low, middle) if beyond.sum() <= (1 - share) * len(beyond) else (middle, high)
    return high / 1e9
