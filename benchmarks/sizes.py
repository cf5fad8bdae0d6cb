"""Sizes and shapes, each in a fresh process: python benchmarks/sizes.py [PART_OF_A_NAME]"""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any

import numpy as np
from job import SLOT, network, print_table

import netsim
from netsim.network import generators
from protocols.averaging import Average
from protocols.qd import QDLearning
from protocols.zodpo import ZODPO


class Vectors(netsim.Agent):
    def __init__(self, node: netsim.Node) -> None:
        self.values = np.full(1000, float(node.id))

    def on_slot_start(self, net: netsim.Context) -> None:
        net.broadcast(self.values)

    def on_message(self, net: netsim.Context, sender: int, values: np.ndarray) -> None:
        for index in range(len(values)):
            self.values[index] += 0.25 * (values[index] - self.values[index])


class Timers(netsim.Agent):
    def on_start(self, net: netsim.Context) -> None:
        net.set_timer(net.exponential(SLOT))

    def on_timer(self, net: netsim.Context, tag: int) -> None:
        net.broadcast(1.0)
        net.set_timer(net.exponential(SLOT))


def building() -> tuple[Any, Any, float]:
    protocol = ZODPO(problem={"kind": "hvac", "zones": 500}, iterations=20)
    return protocol.default_topology(), protocol, 1.5e7


CASES: dict[str, Callable[[], tuple[Any, Any, float]]] = {
    **{f"ring of {n:,}": lambda n=n: (n, Average(), 1e8) for n in (4, 1000, 10_000, 100_000, 1_000_000)},
    "star of 10,000": lambda: (generators.star(nodes=10_000), Average(), 4e7),
    "complete graph of 1,000": lambda: (generators.complete(nodes=1000), Average(), 4e7),
    "scale-free graph of 6,474": lambda: (generators.barabasi_albert(nodes=6474), Average(), 4e7),
    **{
        f"`{variant}`, ring of 1,000": lambda variant=variant: (1000, Average(variant=variant), 4e7)
        for variant in ("last-heard", "push-sum", "flow-updating")
    },
    "`qd` `last-heard`, ring of 1,000": lambda: (1000, QDLearning(variant="last-heard"), 3e7),
    "`qd` `tracking`, ring of 1,000": lambda: (1000, QDLearning(variant="tracking"), 3e7),
    "`qd`, 1,000 states, ring of 40": lambda: (
        40,
        QDLearning(problem={"kind": "random", "states": 1000}),
        3e7,
    ),
    "`zodpo`, 500 zones": building,
    "messages of 1,000 floats, ring of 40": lambda: (40, Vectors, 2e6),
    "timers only, ring of 1,000": lambda: (1000, Timers, 1e7),
}


def measure(name: str) -> list[str]:
    started = time.perf_counter()
    topology, protocol, messages = CASES[name]()
    links = network(topology)
    sim = netsim.Simulation(links, protocol, engine="compiled")
    result = sim.run(round(messages / links.topology.arcs))
    setup = time.perf_counter() - started - result.timing["compile"] - result.timing["run"]
    started = time.perf_counter()
    json.dumps(result.to_json())
    reporting = time.perf_counter() - started
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    rate = result.messages.sent / result.timing["run"] / 1e6
    return [name, f"{setup:.2f}", f"{rate:.1f}", f"{reporting:.2f}", f"{memory:,.0f}"]


def main(wanted: str) -> None:
    rows = []
    for name in (name for name in CASES if wanted in name):
        # The second process finds the program compiled, and so shows the memory of a run alone.
        outputs = [subprocess.check_output([sys.executable, __file__, "--one", name]) for _ in range(2)]
        rows.append(json.loads(outputs[-1]))
    print_table(
        ["", "set-up (s)", "million messages a second", "theory and JSON (s)", "peak memory (MB)"], rows
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(json.dumps(measure(sys.argv[2])))
    else:
        main("".join(sys.argv[1:]))
