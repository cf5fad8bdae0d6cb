"""Every network here has one set of link-model classes, so that each variant compiles once."""

import networkx as nx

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
