"""Where QD-learning's `tracking` keeps up with the centralised learner, and where it does not.

usage: python benchmarks/qd_tracking.py [networks | crashes | problems | curves] [VARIANT ...]

A cell is the worst agent's mean error over the runs, as a multiple of the centralised learner's.
"""

import sys

import networkx as nx
import numpy as np
from job import print_table

import netsim
from netsim import IID, Crash, Exponential
from protocols.qd import QDLearning

SEED, RUNS, SLOT, SLOTS = 2027, 15, 0.1, 100_000
HALFWAY = SLOT * SLOTS / 2
VARIANTS = sys.argv[2:] or ["paper", "last-heard", "tracking"]


def network(topology="topozoo/Geant2012", **models):
    """Models that are not asked for do nothing, so that most rows share a compiled program."""
    return netsim.Network(topology, **{"failure": IID(0.0), "loss": IID(0.0)} | models)


def runs(net, variant, count=RUNS, slots=SLOTS, faults=(), **settings):
    protocol = QDLearning(variant=variant, **settings).bind(net, SLOT)
    options = {"slot": SLOT, "seed": SEED, "engine": "compiled", "faults": faults}
    return [netsim.Simulation(net, protocol, replication=k, **options).run(slots) for k in range(count)]


def row(name, net, **options):
    cells = []
    for variant in VARIANTS:
        metrics = [run.metrics for run in runs(net, variant, **options)]
        worst, central = (np.mean([each[key] for each in metrics]) for key in ("error", "centralised_error"))
        cells.append(f"{worst / central:,.2f}")
    return [name, *cells, f"{central:.3%}"]


def table(*rows):
    print_table(["", *VARIANTS, "centralised error"], rows)


def networks():
    back = [netsim.Link(node + 1, node, one_way=True, loss=IID(0.6)) for node in range(7)]
    table(
        row("ideal", network()),
        row("links down 50%", network(failure=IID(0.5))),
        row("links down 90%", network(failure=IID(0.9))),
        row("30% loss, delays of 10 slots", network(loss=IID(0.3), delay=Exponential(10 * SLOT))),
        row("delays of 100 slots", network(delay=Exponential(100 * SLOT))),
        row("outages of 1,250 slots", network(failure=netsim.Markov(0.5, mean_down=1250 * SLOT))),
        row("a path of 8, unequal loss", network(nx.path_graph(8), loss=IID(0.1), links=back)),
    )


def crashes():
    net = network(failure=IID(0.5))
    faults = {
        "the hub restarts halfway": Crash(["DE"], at=HALFWAY, until=HALFWAY + 10),
        "a leaf restarts halfway": Crash(["MT"], at=HALFWAY, until=HALFWAY + 10),
        "all restart halfway": Crash(list(range(net.topology.nodes)), at=HALFWAY, until=HALFWAY + 10),
        "the hub restarts 1,000 slots before the end": Crash(["DE"], at=9_890, until=9_900),
        "the hub first joins halfway": Crash(["DE"], at=0, until=HALFWAY),
        "the hub is gone from halfway": Crash(["DE"], at=HALFWAY),
        "the hub is gone from slot 100": Crash(["DE"], at=10),
    }
    churn = network(failure=IID(0.5), crashes=netsim.Crashes(0.01, mean_down=10))
    table(
        *(row(name, net, faults=[fault]) for name, fault in faults.items()),
        row("each restarts every 10,000 slots", churn, count=5),
    )


def problems():
    net, many = network(failure=IID(0.5)), {"kind": "random", "states": 1000}
    noisy = {"kind": "random", "cost_sd": 1000}
    table(
        row("1,000 states", net, count=5, problem=many),
        row("1,000 states, 10⁶ slots", net, count=2, slots=10**6, problem=many),
        row("Pareto noise, tail 1.5", net, noise={"kind": "pareto", "tail": 1.5}),
        row("cost_sd 1,000", net, problem=noisy),
        row("cost_sd 1,000 and a(1−γ) = 0.75", net, problem=noisy, a=2.5),
        row("γ = 0.99", net, problem={"kind": "random", "gamma": 0.99}),
        row("a ring of 100", network(nx.cycle_graph(100), failure=IID(0.5)), count=5),
    )


def curves(count=60, slots=30_000):
    links = [{}, {"failure": IID(0.9)}, {"loss": IID(0.95)}, {"delay": Exponential(100 * SLOT)}]
    cases = [(graph, each, {}) for graph in (nx.complete_graph(4), nx.cycle_graph(8)) for each in links]
    cases += [(graph, {"failure": IID(0.5)}, {}) for graph in (nx.star_graph(11), nx.path_graph(12))]
    cases += [
        (nx.cycle_graph(8), {"failure": IID(0.5)}, settings)
        for settings in (
            {"problem": {"kind": "random", "cost_sd": 1000}},
            {"problem": {"kind": "random", "cost_sd": 1000}, "a": 3},
            {"problem": {"kind": "random", "gamma": 0.95}},
            {"problem": {"kind": "building"}},
            {"sampling": {"kind": "weights", "weights": [[1, 10], [10, 1]]}},
        )
    ]
    for graph, models, settings in cases:
        results = runs(network(graph, **models), "tracking", count, slots, **settings)
        at = results[0].history.slot.to_numpy()
        measured = np.mean([result.history.error for result in results], axis=0)
        ratios = results[0].predict(at).get("error", np.nan * at) / measured
        drawn = ~np.isnan(ratios)
        print(graph, models, settings, end=": ")
        if drawn.any():
            print(f"from slot {at[drawn][0]}, {ratios[drawn].min():.2f} to {ratios[drawn].max():.2f}")
        else:
            print("no curve")


if __name__ == "__main__":
    checks = {check.__name__: check for check in (networks, crashes, problems, curves)}
    for name in sys.argv[1:2] or checks:
        checks[name]()
