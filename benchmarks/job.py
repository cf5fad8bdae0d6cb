"""The benchmark job and its timing.

A ring; one float to each neighbour each slot; 10% loss; exponential delay with a mean of a tenth of a slot.
"""

import gc
import os
import time
from collections.abc import Callable, Mapping
from typing import Any

import netsim
from netsim.network.generators import ring

SLOT, LOSS, MEAN_DELAY = 0.1, 0.1, 0.01
Timed = Callable[[], float]
"""Does some work once, and returns messages per CPU second."""


def network(nodes: int | netsim.Topology, **models: Any) -> netsim.Network:
    topology = ring(nodes=nodes) if isinstance(nodes, int) else nodes
    return netsim.Network(
        topology, **{"loss": netsim.IID(LOSS), "delay": netsim.Exponential(MEAN_DELAY)} | models
    )


def on_netsim(
    protocol: Any, links: netsim.Network, messages: float, engine: str = "compiled", **options: Any
) -> Timed:
    """Times all of `run`, with its history and result. Building the agents and compiling come before."""
    slots = max(2, round(messages / links.topology.arcs))
    options.setdefault("slot", SLOT)

    def once() -> float:
        sim = netsim.Simulation(links, protocol, engine=engine, **options)
        sim.run(0)
        started = time.process_time()
        sent = sim.run(slots).messages.sent
        return sent / (time.process_time() - started)

    return once


def best_of(jobs: Mapping[str, Timed], rounds: int = 3) -> dict[str, float]:
    """The jobs take turns, so that a busy spell on the machine falls on all alike."""
    best = dict.fromkeys(jobs, 0.0)
    for _ in range(rounds):
        for name, job in jobs.items():
            # Otherwise the collector would charge each job for all that the process has imported.
            gc.collect()
            gc.freeze()
            best[name] = max(best[name], job())
    return best


def processor_time(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    """Of this process and its workers."""
    before = sum(os.times()[:4])
    function(*arguments, **options)
    return sum(os.times()[:4]) - before


def print_table(header: list[str], rows: list[list[str]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(row)} |")
    print(flush=True)
