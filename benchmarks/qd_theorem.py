"""Theorem 1 of QD-learning by Monte Carlo, and the errors on GÉANT.

usage: python benchmarks/qd_theorem.py [accuracy [TOPOLOGY] | rate | covariance | curves | limit]
"""

import itertools
import sys

import networkx as nx
import numpy as np
from scipy.stats import chi2

import netsim
from protocols.qd import QDLearning
from protocols.qd.problems import Random


def network(topology, failure=0.0, loss=0.0, links=()):
    return netsim.Network(topology, failure=netsim.IID(failure), loss=netsim.IID(loss), links=links)


def simulations(net, protocol, count):
    bound = protocol.bind(net, protocol.default_slot())
    return (netsim.Simulation(net, bound, replication=k, engine="compiled") for k in range(count))


def accuracy(topology="topozoo/Geant2012"):
    net, errors = network(topology, failure=0.5), []
    for seed in range(10):
        sim = netsim.Simulation(net, QDLearning(problem=Random(seed=seed)), seed=seed, engine="compiled")
        errors.append([100 * sim.run(slots).metrics["error"] for slots in (10**5, 9 * 10**5)])
    for slots, column in zip(("1e5", "1e6"), np.transpose(errors), strict=True):
        print(f"worst agent after {slots} slots, %: median {np.median(column):.3f}, all {column.round(3)}")


def rate():
    net = network(nx.complete_graph(3), failure=0.5)
    for gain in (0.2, 0.35, 1.0, 2.0):
        protocol = QDLearning(a=gain / (1 - Random().gamma))
        runs = [sim.run(200_000) for sim in simulations(net, protocol, 40)]
        slots, errors = runs[0].history.slot, np.mean([run.history.average_error for run in runs], axis=0)
        slope = np.polyfit(np.log(slots[slots >= 20_000]), np.log(errors[slots >= 20_000]), 1)[0]
        print(f"a(1−γ) = {gain}: fitted rate {-slope:.3f}, predicted {runs[0].theory['rate']:.3f}")


def covariance(count=1_000, slots=20_000):
    for name, chances in (("failure 0.5", {"failure": 0.5}), ("loss 0.3", {"loss": 0.3})):
        sims = simulations(network(nx.complete_graph(4), **chances), QDLearning(), count)
        errors = []
        for sim in sims:
            result = sim.run(slots)
            errors.append(np.sqrt(slots) * (result.estimates.mean(axis=0) - result.truth))
        predicted, errors = result.theory["covariance"], np.array(errors)
        gap = np.linalg.norm(errors.T @ errors / count - predicted) / np.linalg.norm(predicted)
        distances = (errors * np.linalg.solve(predicted, errors.T).T).sum(axis=1)
        covered = (distances <= chi2.ppf(0.95, len(predicted))).mean()
        print(f"{name}: {gap:.1%} from J (Frobenius); J's 95% ellipsoid covers {covered:.1%}")


def curves(count=60, slots=30_000):
    ratios = []
    graphs = nx.complete_graph(4), nx.cycle_graph(8)
    chances = {}, {"failure": 0.5}, {"failure": 0.95}, {"loss": 0.9}, {"loss": 0.99}
    for graph, links, variant in itertools.product(graphs, chances, ("paper", "last-heard")):
        sims = simulations(network(graph, **links), QDLearning(variant=variant), count)
        runs = [sim.run(slots) for sim in sims]
        for name, curve in runs[0].predict(runs[0].history.slot.to_numpy()).items():
            ratios.extend(curve / np.mean([run.history[name] for run in runs], axis=0))
    print(f"predicted / measured: {np.nanmin(ratios):.2f} to {np.nanmax(ratios):.2f}")


def limit():
    back = [netsim.Link(node + 1, node, one_way=True, loss=netsim.IID(0.4)) for node in range(7)]
    net = network(nx.path_graph(8), loss=0.1, links=back)
    for variant in ("paper", "last-heard"):
        result = netsim.Simulation(net, QDLearning(variant=variant), engine="compiled").run(2 * 10**6)
        gap = np.abs(result.estimates - result.theory["limit"]).max() / np.abs(result.truth).max()
        print(
            f"{variant}: {result.metrics['error']:.2%} from Q*, predicted "
            f"{result.theory['limit_error']:.2%}; {gap:.3%} from the predicted limit"
        )


if __name__ == "__main__":
    checks = {check.__name__: check for check in (accuracy, rate, covariance, curves, limit)}
    for name in sys.argv[1:2] or checks:
        checks[name](*sys.argv[2:])
