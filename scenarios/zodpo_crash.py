"""A script that crashes one zone's controller while ZODPO learns, and restarts it

While the controller is down it acts with 0, and the others learn without hearing of its zone's cost. It comes
back with the gains that it had, and the descent goes on. Episodes are shorter than usual, for a brief run.
"""

import asyncio

import netsim

ZONE = 2

scenario = {
    "seed": 1,
    "protocol": {
        "name": "zodpo",
        "problem": {"kind": "hvac", "zones": 4},
        "sphere_rounds": 10,
        "cost_rounds": 50,
    },
}


async def main(sim: netsim.Simulation) -> dict[str, float]:
    settings = sim.result().details["settings"]
    iteration = (settings["sphere_rounds"] + settings["cost_rounds"]) * sim.slot
    start = sim.metrics()["cost"]
    before = await netsim.aio.wait_until(
        lambda metrics: metrics["cost"] < start / 2, every=iteration, timeout=2000 * iteration
    )

    sim.crash(ZONE, memory="keep")
    down = sim.metrics()
    await asyncio.sleep(20 * iteration)
    assert sim.result().messages.dropped["crash"] > 0

    sim.restart(ZONE)
    after = await netsim.aio.wait_until(
        lambda metrics: metrics["cost"] < before["cost"] / 2, every=iteration, timeout=2000 * iteration
    )
    assert sim.result().status == "ok"
    return {
        "cost_at_start": start,
        "cost_before_crash": before["cost"],
        "cost_while_down": down["cost"],
        "cost_at_end": after["cost"],
        "iterations": after["iterations"],
    }
