"""A script in which an adversary keeps cutting the busiest link during averaging

Every link carries one message a slot, so the busiest is taken to be the one that moves the most value: that
whose two ends differ most. Each slot the adversary cuts it and frees the one that it held before. A cut takes
both directions, so the sum is kept, and the agents still find the true average. They only take longer.
"""

import asyncio
from dataclasses import dataclass

import numpy as np

import netsim

GOAL = 1e-4

scenario = {
    "slot": "100ms",
    "network": {"topology": {"kind": "ring", "nodes": 12}, "delay": {"kind": "constant", "value": "20ms"}},
    "protocol": {"name": "average"},
}


@dataclass
class Adversary:
    sim: netsim.Simulation
    cuts: int = 0

    def busiest_link(self) -> list[int]:
        edges = self.sim.network.topology.edges
        values = np.array([agent.estimate() for agent in self.sim.agents]).reshape(len(self.sim.agents), -1)
        return edges[np.abs(values[edges[:, 0]] - values[edges[:, 1]]).sum(axis=1).argmax()].tolist()

    async def attack(self) -> None:
        while True:
            link = self.busiest_link()
            self.sim.cut(*link)
            self.cuts += 1
            try:
                await asyncio.sleep(self.sim.slot)
            finally:
                self.sim.repair(*link)


async def main(sim: netsim.Simulation) -> dict[str, float]:
    adversary = Adversary(sim)
    async with asyncio.TaskGroup() as tasks:
        attack = tasks.create_task(adversary.attack())
        await netsim.aio.wait_until(lambda metrics: metrics["error"] < GOAL, timeout=600)
        attack.cancel()
    assert sim.result().messages.dropped["cut"] > 0
    return {"cuts": adversary.cuts, "seconds_to_converge": sim.now}
