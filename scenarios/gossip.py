"""A protocol of your own, on timers alone: averaging by request and reply.

Now and then an agent sends its value to a random neighbour, which moves halfway towards it and replies with
the amount that it moved. The asker takes that amount off its own value, so the sum is kept, even when
exchanges overlap. A lost request costs only time; a lost reply changes the sum for good.
"""

from itertools import compress
from typing import ClassVar, NamedTuple

import netsim

WAKE, GIVE_UP = 0, 1


class Note(NamedTuple):
    is_reply: bool
    amount: float


class Gossiper(netsim.Agent):
    def __init__(self, node: netsim.Node, interval: float, timeout: float) -> None:
        self.value = float(node.id)
        self.degree = node.degree
        self.interval, self.timeout = interval, timeout
        self.timeouts = 0

    def on_start(self, net: netsim.Context) -> None:
        self.sleep(net)

    def sleep(self, net: netsim.Context) -> None:
        net.cancel_timer(WAKE)  # A reply may still come after the agent has given up on it.
        net.set_timer(net.exponential(self.interval), WAKE)

    def on_timer(self, net: netsim.Context, tag: int) -> None:
        if tag == GIVE_UP:
            self.timeouts += 1
            self.sleep(net)
        elif self.degree:
            net.send_by_index(net.integer(self.degree), Note(False, self.value))
            net.set_timer(self.timeout, GIVE_UP)

    def on_message(self, net: netsim.Context, sender: int, note: Note) -> None:
        if note.is_reply:
            self.value -= note.amount
            net.cancel_timer(GIVE_UP)
            self.sleep(net)
        else:
            moved = (note.amount - self.value) / 2
            self.value += moved
            net.send(sender, Note(True, moved))

    def estimate(self) -> float:
        return self.value


class Gossip(netsim.Protocol):
    """Agents seek the average of their values. Now and then each evens out with a random neighbour.

    These fields are the keys of `[protocol]`.
    """

    needs_two_way_links: ClassVar[bool] = True
    meanings: ClassVar[dict[str, str]] = {"timeouts": "How many requests got no reply in time."}

    interval: netsim.Seconds = 1.0
    timeout: netsim.Seconds = 0.5

    def check(self) -> None:
        if min(self.interval, self.timeout) <= 0:
            raise netsim.InputError("interval and timeout must be longer than 0")

    def agent(self, node: netsim.Node) -> Gossiper:
        return Gossiper(node, self.interval, self.timeout)

    def truth(self) -> float:
        return (self.network.topology.nodes - 1) / 2

    def metrics(self, state: netsim.State) -> dict[str, float]:
        return {"timeouts": sum(agent.timeouts for agent in compress(state.agents, state.alive))}
