"""Every network here has one set of link-model classes, so that each variant compiles once."""

import networkx as nx
import numpy as np

import netsim
from protocols.qd import QDLearning


def network(graph=None, failure=0.0, loss=0.0, duplicate=0.0, delay=0.0, back_loss=None):
    graph = nx.complete_graph(4) if graph is None else graph
    back = netsim.IID(loss if back_loss is None else back_loss)
    return netsim.Network(
        graph,
        failure=netsim.IID(failure),
        loss=netsim.IID(loss),
        duplicate=netsim.IID(duplicate),
        delay=netsim.Exponential(mean=delay),
        links=[netsim.Link(max(edge), min(edge), one_way=True, loss=back) for edge in graph.edges],
    )


def bound(net=None, **settings):
    return QDLearning(**settings).bind(net or network(), 0.1)


def run(protocol, slots, engine="compiled", **options):
    return netsim.Simulation(protocol.network, protocol, engine=engine, **options).run(slots)


def assert_curves_near_runs(protocol, reaches_the_end):
    histories = [run(protocol, 25_000, replication=k).history for k in range(24)]
    curves = protocol.predict(histories[0]["slot"].to_numpy())
    assert np.isfinite(curves.get("error", [np.nan])[-1]) == reaches_the_end
    for name, curve in curves.items():
        ratios = (curve / np.mean([history[name] for history in histories], axis=0))[~np.isnan(curve)]
        assert 1 / 1.5 < ratios.min() <= ratios.max() < 1.5
