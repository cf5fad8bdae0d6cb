"""The agents of QD-learning.

Each slot the world draws a state i, an action u and a successor j. Agent n sends Qₙ(i, u) to its neighbours
and, at the slot's end, applies equation (10) of the paper with its own cost cₙ:

    Qₙ(i, u) ← Qₙ(i, u) − β Σₗ (Qₙ(i, u) − Qₗ(i, u)) + α (cₙ + γ minᵥ Qₙ(j, v) − Qₙ(i, u))

`paper` and `last-heard` differ only in which Qₗ the sum runs over. Its own cost pulls each agent away from
the others at every step, and the sum must undo that. `tracking`, which is not in the paper, averages the
costs instead, since only they are private. At its own visit k = 0, 1, … to (i, u), agent n sets

    c̄ₙ(i, u) ← c̄ₙ(i, u) + (cₙ − c̄ₙ(i, u)) / (k + 1)
    ĉₙ(i, u) ← one round of flow updating toward the network's mean of c̄(i, u)
    Qₙ(i, u) ← Qₙ(i, u) + αₖ (ĉₙ(i, u) + γ minᵥ Qₙ(j, v) − Qₙ(i, u))
"""

from array import array
from typing import NamedTuple

import netsim
from netsim import filled
from protocols.averaging.flows import Flows
from protocols.qd.steps import Steps


class Sample(NamedTuple):
    """What every agent sees in a slot. `pair` is i·actions + u; the weights are those of (11) and (12)."""

    pair: int
    successor: int
    alpha: float
    beta: float


class QTable:
    """Q, state-major. A forbidden action holds +∞, so that no minimum picks it."""

    def __init__(self, initial: "array[float]", actions: int, gamma: float) -> None:
        self.values = initial[:]
        self.actions = actions
        self.gamma = gamma

    def best_pair(self, state: int) -> int:
        best = state * self.actions
        for pair in range(best + 1, best + self.actions):
            if self.values[pair] < self.values[best]:
                best = pair
        return best

    def update(self, sample: Sample, cost: float, disagreement: float) -> None:
        """Equation (10). With no disagreement it is plain Q-learning."""
        own = self.values[sample.pair]
        innovation = cost + self.gamma * self.values[self.best_pair(sample.successor)] - own
        self.values[sample.pair] = own - sample.beta * disagreement + sample.alpha * innovation


class Learner(netsim.Agent):
    def __init__(self, node: netsim.Node, q: QTable, guides: bool) -> None:
        self.q = q
        self.guides = guides

    def learn(self, net: netsim.Context, sample: Sample, disagreement: float) -> None:
        self.q.update(sample, net.cost(), disagreement)
        self.advise(net, sample)

    def advise(self, net: netsim.Context, sample: Sample) -> None:
        """The guide of a trajectory names its greedy action for the next slot."""
        if self.guides:
            net.act(self.q.best_pair(sample.successor))

    def estimate(self) -> "array[float]":
        return self.q.values


class PaperAgent(Learner):
    """Uses the values that were sent in this slot and arrived in it: Ωₙ(t) exactly."""

    def __init__(self, node: netsim.Node, q: QTable, guides: bool) -> None:
        super().__init__(node, q, guides)
        self.mixer = netsim.Mixer(node)
        self.disagreement = 0.0

    def on_slot_start(self, net: netsim.Context) -> None:
        self.disagreement = 0.0
        net.broadcast(self.q.values[net.observe().pair])

    @netsim.quiet
    def on_message(self, net: netsim.Context, sender: int, value: float) -> None:
        # A duplicate counts once, or the update would stop being convex.
        if self.mixer.is_current(net):
            self.disagreement += self.q.values[net.observe().pair] - value

    def on_slot_end(self, net: netsim.Context) -> None:
        self.learn(net, net.observe(), self.disagreement)

    def on_restart(self, net: netsim.Context) -> None:
        # What was heard before a crash in mid-slot was about that slot's pair.
        self.disagreement = 0.0


class Entry(NamedTuple):
    pair: int
    value: float


class LastHeardAgent(Learner):
    """Uses the newest value that it has heard from each neighbour for the pair, however old."""

    def __init__(self, node: netsim.Node, q: QTable, guides: bool) -> None:
        super().__init__(node, q, guides)
        self.degree = node.degree
        self.heard = array("d", [0.0]) * (len(q.values) * node.degree)
        self.mixer = netsim.Mixer(node, topics=len(q.values))

    def on_slot_start(self, net: netsim.Context) -> None:
        pair = net.observe().pair
        net.broadcast(Entry(pair, self.q.values[pair]))

    @netsim.quiet
    def on_message(self, net: netsim.Context, sender: int, entry: Entry) -> None:
        if self.mixer.is_news(net, entry.pair):
            self.heard[entry.pair * self.degree + net.sender_index] = entry.value

    def on_slot_end(self, net: netsim.Context) -> None:
        sample = net.observe()
        own, disagreement = self.q.values[sample.pair], 0.0
        for place in range(sample.pair * self.degree, (sample.pair + 1) * self.degree):
            if self.mixer.heard[place] >= 0:
                disagreement += own - self.heard[place]
        self.learn(net, sample, disagreement)


class CostFlow(NamedTuple):
    pair: int
    value: float
    flow: float


class TrackingAgent(Learner):
    """Counts its own visits, so that after losing its memory it takes large steps again and catches up."""

    def __init__(self, node: netsim.Node, q: QTable, guides: bool, steps: Steps) -> None:
        super().__init__(node, q, guides)
        pairs = len(q.values)
        self.steps = steps
        self.visits = filled(pairs)
        self.own_cost = array("d", [0.0]) * pairs
        self.network_cost = self.own_cost[:]
        self.flows = Flows(node.degree, pairs)
        self.mixer = netsim.Mixer(node, topics=pairs)

    def on_slot_start(self, net: netsim.Context) -> None:
        pair, flows = net.observe().pair, self.flows
        # Before its first cost it has no estimate, and a 0 would mislead the others.
        if self.visits[pair]:
            value = self.network_cost[pair]
            for index in range(flows.degree):
                net.send_by_index(index, CostFlow(pair, value, flows.flow[flows.place(pair, index)]))

    @netsim.quiet
    def on_message(self, net: netsim.Context, sender: int, message: CostFlow) -> None:
        if self.mixer.is_news(net, message.pair):
            self.flows.hear(self.flows.place(message.pair, net.sender_index), message.value, message.flow)

    def on_slot_end(self, net: netsim.Context) -> None:
        sample = net.observe()
        pair, k = sample.pair, self.visits[sample.pair]
        self.visits[pair] = k + 1
        self.own_cost[pair] += (net.cost() - self.own_cost[pair]) / (k + 1)
        self.network_cost[pair] = cost = self.flows.level(pair, self.own_cost[pair])
        self.q.update(Sample(pair, sample.successor, self.steps.alpha(k), 0.0), cost, 0.0)
        self.advise(net, sample)
