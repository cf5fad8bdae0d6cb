"""What most consensus rules need to know of a message: its sender's weight, and whether it counts."""

from array import array

from numpy.typing import ArrayLike

from netsim.core.agent import Node
from netsim.core.arrays import filled, floats
from netsim.core.context import Context
from netsim.core.errors import InputError

_NO_SLOT, _NO_BITS = filled(1, -1), filled(1)
_WINDOW = 60
_WHOLE_WINDOW = 2**_WINDOW - 1


class Mixer:
    """One agent's row of a mixing matrix W, and its memory of what it has heard.

    `weights` go with `node.in_neighbors`; they may be a part of a longer table, from `first` on. By default
    they are Metropolis's, or equal on a directed graph. A rule that sends several messages in a slot gives
    each one a `topic`, from 0.

    Ask one of the three questions of each message, and once: the answer takes note of the message.
    """

    __slots__ = ("first", "heard", "senders", "topics", "weights")

    def __init__(
        self, node: Node, weights: ArrayLike | None = None, first: int | None = None, topics: int = 1
    ) -> None:
        self.senders, self.topics = len(node.in_neighbors), topics
        self.weights, self.first = node.mixing
        if weights is not None:
            self.weights, self.first = weights if type(weights) is array else floats(weights), first or 0
            spare = len(self.weights) - self.first - self.senders
            if spare < 0 or (spare and first is None):
                raise InputError(f"node {node.id} needs one weight for each of its {self.senders} neighbours")
        self.heard = _NO_SLOT * (self.senders * topics) + _NO_BITS * (self.senders * topics)
        """For each topic and sender, the slot in which the newest message was sent. Then, for each, a number
        whose bit k is set if the message of k slots before that has been heard. One table takes less room."""

    @property
    def own_weight(self) -> float:
        """What the neighbours' weights leave of 1."""
        rest = 1.0
        for index in range(self.senders):
            rest -= self.weight_of(index)
        return rest

    def weight(self, net: Context) -> float:
        """The weight of the sender of the message in hand."""
        return self.weights[self.first + net.sender_index]

    def weight_of(self, index: int) -> float:
        return self.weights[self.first + index]

    def _place(self, net: Context, topic: int) -> int:
        if not 0 <= topic < self.topics:
            raise IndexError("this Mixer has no such topic. Make it with more topics")
        return topic * self.senders + net.sender_index

    def _is_newest(self, place: int, sent_slot: int) -> bool:
        if sent_slot <= self.heard[place]:
            return False
        self.heard[place] = sent_slot
        return True

    def is_news(self, net: Context, topic: int = 0) -> bool:
        """For a message that replaces earlier ones: False for a duplicate and for one that was overtaken."""
        return self._is_newest(self._place(net, topic) if topic else net.sender_index, net.sent_slot)

    def is_current(self, net: Context, topic: int = 0) -> bool:
        """For a rule that goes in rounds: False for a duplicate and for a message of an earlier slot."""
        slot = net.slot
        return slot == net.sent_slot and self._is_newest(
            self._place(net, topic) if topic else net.sender_index, slot
        )

    def is_first_copy(self, net: Context, topic: int = 0) -> bool:
        """For messages that add up in any order: False for a duplicate, unless it is 60 slots behind."""
        place = self._place(net, topic)
        bits = place + self.senders * self.topics
        age, recent = self.heard[place] - net.sent_slot, self.heard[bits]
        if age < 0:
            self.heard[place] = net.sent_slot
            self.heard[bits] = (recent & (_WHOLE_WINDOW >> -age)) << -age | 1 if -age < _WINDOW else 1
        elif age < _WINDOW:
            self.heard[bits] = recent | 1 << age
            return not recent >> age & 1
        return True

    def ignore_before(self, slot: int) -> None:
        """From now on, messages that were sent before `slot` are no news."""
        count = self.senders * self.topics
        for place in range(count):
            self.heard[place], self.heard[place + count] = slot - 1, _WHOLE_WINDOW
