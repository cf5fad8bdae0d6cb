import asyncio
import math

import networkx as nx
import numpy as np
import pytest

import netsim
from netsim.core.samples import Samples


def expected(values):
    percentiles = np.percentile(values, [50, 90, 99])
    return [np.mean(values), *percentiles, max(values), len(values)]


def test_statistics_are_numpys_whenever_they_are_asked_for():
    rng, often, once, values = np.random.default_rng(1), Samples(), Samples(), []
    for count in (1, 1, 5, 3000, 2000, 1, 700, 9000, 3, 50):
        for value in rng.exponential(size=count).round(2).tolist():
            values.append(value)
            often.add("x", value)
            once.add("x", value)
        assert list(often.metrics().values()) == pytest.approx(expected(values), rel=1e-12)
    assert once.metrics() == often.metrics()


def test_a_script_reports_what_never_finished_as_infinite():
    async def main(sim):
        for value in [*range(1, 10), math.inf, math.inf]:
            await asyncio.sleep(1)
            sim.record("latency", value)

    netsim.aio.run(main, sim := netsim.Simulation(nx.path_graph(2)))
    infinite = dict.fromkeys(["latency_mean", "latency_p90", "latency_p99", "latency_max"], math.inf)
    assert sim.result().metrics == infinite | {"latency_p50": 6, "latency_count": 11}


@pytest.mark.parametrize("value", [math.nan, -math.inf, "1", None, [1.0], np.ones(2), 1j])
def test_what_is_not_a_sample_is_refused_and_leaves_no_trace(value):
    sim = netsim.Simulation(nx.path_graph(2))
    sim.record("old", np.float32(2))
    for name in ("old", "new"):
        with pytest.raises(netsim.InputError, match=f"a sample of '{name}'"):
            sim.record(name, value)
    assert (len(sim.metrics()), sim.metrics()["old_count"]) == (6, 1)


class Counter(netsim.Agent):
    def on_slot_end(self, net):
        if net.slot >= 2:
            net.record("slot", net.slot)


@pytest.mark.parametrize("engine", ["simpy", "hybrid"])
def test_the_history_has_the_samples_so_far(engine):
    history = netsim.Simulation(nx.path_graph(2), Counter, record_every=0.1, engine=engine).run(5).history
    assert history["slot_count"].tolist() == [0, 0, 0, 2, 4, 6]
    np.testing.assert_equal(history["slot_mean"].to_numpy(), [np.nan] * 3 + [2, 2.5, 3])


def test_compiled_says_why_and_auto_says_nothing(caplog):
    with pytest.raises(netsim.CompileError, match=r"line \d+: net.record works in Python handlers only"):
        netsim.Simulation(nx.path_graph(2), Counter, engine="compiled").run(1)

    def stop(share):
        raise KeyboardInterrupt

    caplog.clear()
    with pytest.raises(KeyboardInterrupt):
        netsim.Simulation(nx.path_graph(2), Counter).run(10**8, progress=stop)
    assert "Counter" not in caplog.text


def test_a_clash_with_a_metric_is_refused():
    class Clashing(netsim.Protocol):
        def agent(self, node):
            return Counter(node)

        def metrics(self, state):
            return {"slot_max": 1}

    with pytest.raises(netsim.InputError, match="'slot_max'"):
        netsim.Simulation(nx.path_graph(2), Clashing()).run(5)
