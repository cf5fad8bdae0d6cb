"""The shipped service, against the closed form that holds while TCP has no time to send anything again."""

import math
from collections import Counter

import networkx as nx
import numpy as np
import pytest

import netsim


def latencies(loss, delay, attempts=4, timeout=0.2):
    """The chance of each. An attempt over h hops takes 4h delays, and needs 4h messages to get through."""
    topology = netsim.load("replicated-service").network.topology
    graph, chances = nx.Graph(topology.edges.tolist()), Counter()
    for node in graph:
        hops = sorted(nx.shortest_path_length(graph, node, topology.index(x)) for x in ("DE", "UK", "GR"))
        waiting = 1 / len(graph)
        for attempt in range(attempts):
            messages = 4 * hops[attempt % 3]
            answered = waiting * (1 - loss) ** messages * (messages * delay < timeout)
            chances[round(attempt * timeout + messages * delay, 9)] += answered
            waiting -= answered
        chances[math.inf] += waiting
    return dict(sorted(chances.items()))


def run(loss, delay, **script):
    settings = {f"script.{key}": value for key, value in script.items()}
    return netsim.load("replicated-service", {"network.loss": loss, "network.delay": delay, **settings}).run()


@pytest.mark.parametrize("milliseconds", [8, 20])
def test_with_no_loss_each_latency_is_known(milliseconds):
    chances = latencies(0, milliseconds / 1000)
    known = np.repeat(list(chances), [round(37 * chance) for chance in chances.values()])
    metrics = run(0, f"{milliseconds}ms", requests=1).metrics
    found = [metrics[name] for name in ("latency_count", "latency_mean", "latency_p50", "answered")]
    assert found == pytest.approx([37, known.mean(), np.median(known), np.isfinite(known).mean()])


def test_requests_that_are_never_answered_are_counted():
    lost = latencies(0.05, 0.008, attempts=2)[math.inf]
    metrics = run(0.05, "8ms", attempts=2, requests=80).metrics
    assert metrics["latency_count"] == 2960 and metrics["latency_p99"] == math.inf
    assert 1 - metrics["answered"] == pytest.approx(lost, abs=3 * math.sqrt(lost * (1 - lost) / 2960))
