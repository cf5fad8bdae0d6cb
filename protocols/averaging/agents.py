"""Four ways for agents to agree on an average, one round to a slot.

    paper          yᵢ ← Σⱼ Wᵢⱼ yⱼ over this slot's messages; a missing neighbour's weight stays on yᵢ
    last-heard     the same, with the newest value heard from each neighbour, however old
    push-sum       a ratio y/z of two masses, sent as running sums, so a message makes up for lost ones
    flow-updating  inputs stay put, and each link keeps the flow that would level its two ends

Each class is a whole agent for `average`, and a part of the agents of SampleUSphere and GlobalCostEst. The
last of those averages a stream of samples: it calls `restart_empty`, then `absorb` to end each slot.
"""

from array import array
from typing import NamedTuple

from netsim import Agent, Context, Mixer, Node, filled, quiet
from protocols.averaging.flows import Flows

_ZERO = array("d", [0.0])
# A weight below this share of its running sum is mostly the rounding error of that sum.
RESOLUTION = 1e-10


class Averager(Agent):
    overshoots = False
    """Whether `value` can leave the range of the inputs."""

    def __init__(
        self, node: Node, value: float, weights: "array[float] | None" = None, first: int = 0
    ) -> None:
        self.value = value
        self.mixer = Mixer(node, weights, first)

    def restart(self, slot: int, value: float) -> None:
        """Begin a new average of `value`. Messages sent before `slot` belong to the old one."""
        self.value = value
        self.mixer.ignore_before(slot)
        self.clear()

    def restart_empty(self, slot: int) -> None:
        self.restart(slot, 0.0)

    def clear(self) -> None:
        """Forget what was heard."""

    def absorb(self, net: Context, sample: float, t: int) -> None:
        """End round t = 1, 2, … with a new sample: μ(t) = (t−1)/t · Σⱼ Wᵢⱼ μⱼ(t−1) + sample/t."""
        self.on_slot_end(net)
        self.value = (t - 1) / t * self.value + sample / t

    def estimate(self) -> float:
        return self.value


class Paper(Averager):
    def __init__(self, node: Node, value: float, weights: "array[float]", first: int) -> None:
        super().__init__(node, value, weights, first)
        self.pull = 0.0

    def on_slot_start(self, net: Context) -> None:
        self.pull = 0.0
        net.broadcast(self.value)

    @quiet
    def on_message(self, net: Context, sender: int, value: float) -> None:
        if self.mixer.is_current(net):
            self.pull += self.mixer.weight(net) * (value - self.value)

    def on_slot_end(self, net: Context) -> None:
        self.value += self.pull
        # After a restart in mid-slot, the next end comes with no start.
        self.pull = 0.0


class LastHeard(Averager):
    def __init__(self, node: Node, value: float, weights: "array[float]", first: int) -> None:
        super().__init__(node, value, weights, first)
        self.heard = _ZERO * node.in_degree
        self.has_heard = filled(node.in_degree)

    def clear(self) -> None:
        for index in range(len(self.heard)):
            self.has_heard[index] = 0

    def on_slot_start(self, net: Context) -> None:
        net.broadcast(self.value)

    @quiet
    def on_message(self, net: Context, sender: int, value: float) -> None:
        if self.mixer.is_news(net):
            index = net.sender_index
            self.heard[index] = value
            self.has_heard[index] = 1

    def on_slot_end(self, net: Context) -> None:
        pull = 0.0
        for index in range(len(self.heard)):
            if self.has_heard[index]:
                pull += self.mixer.weight_of(index) * (self.heard[index] - self.value)
        self.value += pull


class Sums(NamedTuple):
    y: float
    z: float


class PushSum(Averager):
    """An agent that loses its memory takes its running sums back to 0, which makes z negative for a while."""

    overshoots = True

    def __init__(self, node: Node, value: float) -> None:
        super().__init__(node, value)
        self.y, self.z = value, 1.0
        self.sent_y = self.sent_z = 0.0
        self.received_y = _ZERO * node.in_degree
        self.received_z = _ZERO * node.in_degree
        self.shares = node.degree + 1

    def clear(self) -> None:
        self.y, self.z = self.value, 1.0
        self.sent_y = self.sent_z = 0.0
        for index in range(self.mixer.senders):
            self.received_y[index] = self.received_z[index] = 0.0

    def restart_empty(self, slot: int) -> None:
        self.restart(slot, 0.0)
        self.z = 0.0

    def on_slot_start(self, net: Context) -> None:
        self.y /= self.shares
        self.z /= self.shares
        self.sent_y += self.y
        self.sent_z += self.z
        net.broadcast(Sums(self.sent_y, self.sent_z))

    @quiet
    def on_message(self, net: Context, sender: int, sums: Sums) -> None:
        if self.mixer.is_news(net):
            index = net.sender_index
            self.y += sums.y - self.received_y[index]
            self.z += sums.z - self.received_z[index]
            self.received_y[index] = sums.y
            self.received_z[index] = sums.z

    def on_slot_end(self, net: Context) -> None:
        # Behind a dead link the mass drains away, and the agent keeps the last ratio that meant something.
        if self.z > RESOLUTION * abs(self.sent_z):
            self.value = self.y / self.z

    def absorb(self, net: Context, sample: float, t: int) -> None:
        self.y += sample
        self.z += 1.0
        self.on_slot_end(net)


class Flow(NamedTuple):
    value: float
    flow: float


class FlowUpdating(Averager):
    """A neighbour is left out until it has been heard from, so an agent on its own keeps its own input."""

    overshoots = True

    def __init__(self, node: Node, value: float) -> None:
        super().__init__(node, value)
        self.input = value
        self.samples = 0
        self.flows = Flows(node.degree)

    def clear(self) -> None:
        self.input = self.value
        self.samples = 0
        self.flows.clear()

    def on_slot_start(self, net: Context) -> None:
        for index in range(self.flows.degree):
            net.send_by_index(index, Flow(self.value, self.flows.flow[index]))

    @quiet
    def on_message(self, net: Context, sender: int, message: Flow) -> None:
        if self.mixer.is_news(net):
            self.flows.hear(net.sender_index, message.value, message.flow)

    def on_slot_end(self, net: Context) -> None:
        self.value = self.flows.level(0, self.input)

    def absorb(self, net: Context, sample: float, t: int) -> None:
        self.samples += 1
        self.input += (sample - self.input) / self.samples
        self.on_slot_end(net)
