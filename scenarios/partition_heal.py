"""A script that splits a ring of QD learners in two, and heals it

Each side goes on to learn the Q table of its own average cost, so the sides drift apart while each agrees
within itself. After the heal, consensus brings all of them back to the table of the whole network.
"""

import asyncio

import netsim

scenario = {
    "seed": 1,
    "slot": "100ms",
    "network": {
        "topology": {"kind": "ring", "nodes": 8, "reach": 2},
        "loss": {"kind": "iid", "p": 0.1},
        "delay": {"kind": "exponential", "mean": "20ms"},
    },
    "protocol": {"name": "qd", "problem": {"kind": "random", "states": 2, "actions": 2, "gamma": 0.7}},
}


async def main(sim: netsim.Simulation) -> dict[str, float]:
    await asyncio.sleep(300)
    before = sim.metrics()

    sim.partition(range(sim.network.topology.nodes // 2))
    await asyncio.sleep(300)
    apart = sim.metrics()
    assert sim.result().messages.dropped["cut"] > 0
    assert apart["disagreement"] > 3 * apart["component_disagreement"], "the sides should have drifted apart"

    sim.heal()
    healed_at = sim.now
    await netsim.aio.wait_until(
        lambda metrics: metrics["disagreement"] < apart["disagreement"] / 3, timeout=60
    )
    rejoined_at = sim.now
    await netsim.aio.wait_until(lambda metrics: metrics["error"] < 0.05, timeout=3600)
    return {
        "disagreement_before": before["disagreement"],
        "disagreement_apart": apart["disagreement"],
        "seconds_to_rejoin": round(rejoined_at - healed_at, 9),
        "seconds_to_5_percent": round(sim.now - healed_at, 9),
    }
