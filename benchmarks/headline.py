"""netsim beside SimPy, ns-3, NumPy and tvopt, in one run: python benchmarks/headline.py [NODES ...]"""

import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import networkx as nx
import peers
from job import Timed, best_of, network, on_netsim, print_table

import netsim
from protocols.averaging import Average
from protocols.qd import QDLearning

TUNED, NS3 = "SimPy, tuned by hand", "ns-3's scheduler alone (default)"


class Wordy(netsim.Agent):
    """The job in Python that does not compile."""

    def __init__(self, node: netsim.Node) -> None:
        self.value, self.heard, self.mood = float(node.id), {}, "new"

    def on_slot_start(self, net: netsim.Context) -> None:
        net.broadcast(self.value)

    def on_message(self, net: netsim.Context, sender: int, value: float) -> None:
        self.heard[sender] = value

    def on_slot_end(self, net: netsim.Context) -> None:
        for value in self.heard.values():
            self.value += (value - self.value) / 3
        self.mood = "heard" if self.heard else "alone"
        self.heard.clear()


def jobs(nodes: int, ns3: Path | None) -> dict[str, Timed]:
    def slots(messages: float) -> int:
        return max(2, round(messages / (2 * nodes)))

    regular = netsim.Network(nx.random_regular_graph(6, nodes, seed=1)).topology
    found: dict[str, Timed] = {
        "netsim `compiled`, `average`": on_netsim(Average(), network(nodes), 4e7),
        "netsim `compiled`, `qd`": on_netsim(QDLearning(), network(nodes), 3e7),
        "netsim `compiled`, `average`, 6-regular graph": on_netsim(Average(), network(regular), 4e7),
        "netsim `compiled`, `average`, no delay": on_netsim(Average(), network(nodes, delay=None), 4e7),
        "netsim `hybrid`, dicts and strings": on_netsim(Wordy, network(nodes), 1e6, "hybrid"),
        "netsim `simpy`, `average`": on_netsim(Average(), network(nodes), 8e4, "simpy"),
        "SimPy, as usually written": partial(peers.usual_simpy, nodes, slots(8e4)),
        TUNED: partial(peers.tuned_simpy, nodes, slots(8e4)),
        "NumPy in lock step": partial(peers.lock_step_numpy, nodes, slots(4e6)),
    }
    if find_spec("tvopt") and nodes <= 1000:
        found["tvopt"] = partial(peers.on_tvopt, nodes, slots(4e4))
    if ns3:
        found[NS3] = peers.on_ns3(ns3, "Map", nodes, slots(2e6))
        found["ns-3's scheduler alone (priority queue)"] = peers.on_ns3(
            ns3, "PriorityQueue", nodes, slots(2e6)
        )
    return found


def main(sizes: list[int]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        ns3 = peers.build_ns3(Path(folder))
        columns = [best_of(jobs(nodes, ns3), rounds=5) for nodes in sizes]
    print("Millions of messages per CPU second, and the ratio to tuned SimPy")
    rows = [
        [
            name,
            *(
                f"{rates[name] / 1e6:.3g} ({rates[name] / rates[TUNED]:.3g}×)" if name in rates else "–"
                for rates in columns
            ),
        ]
        for name in columns[0]
    ]
    print_table(["", *(f"{nodes:,} nodes" for nodes in sizes)], rows)
    if ns3 is None:
        print("ns-3 is not installed (Debian: libns3-dev, libgsl-dev and g++).")


if __name__ == "__main__":
    main([int(size) for size in sys.argv[1:]] or [40, 1000])
