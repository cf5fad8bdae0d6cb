"""What a protocol draws follows the seed and the replication, whatever ran before."""

import random
from functools import cached_property

import networkx as nx
import numpy as np
import pytest

import netsim

PAIR = netsim.Network(nx.path_graph(2))


class Drawn(netsim.Protocol):
    first_used_in: str

    @cached_property
    def problem(self):
        return np.random.rand() + random.random()

    def use(self, place):
        return self.problem if place == self.first_used_in else None

    def agent(self, node):
        self.use("agent")
        return netsim.Agent(node)

    def check(self):
        self.use("check")

    def truth(self):
        self.use("truth")

    def theory(self):
        return {"problem": self.problem}


@pytest.mark.parametrize("place", ["check", "agent", "truth", "theory"])
def test_a_cached_property_has_the_chance_of_its_own_run(place):
    def run(protocol, replication):
        result = netsim.Simulation(PAIR, protocol, replication=replication).run(1)
        return result.theory["problem"], result.protocol

    fresh = Drawn(first_used_in=place)
    first, used = run(fresh, 0)
    assert first == run(fresh, 0)[0] != run(fresh, 1)[0] == run(used, 1)[0]
