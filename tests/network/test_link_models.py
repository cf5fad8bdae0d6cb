"""Each model, measured through a run's trace, against its closed form."""

import math
from itertools import groupby

import networkx as nx
import numpy as np
import pytest
from scipy import stats
from support import Probe, assert_balanced

import netsim

PAIR, RING = nx.path_graph(2), nx.cycle_graph(10)


def traced(graph, slots, agent=Probe, seed=0, **models):
    result = netsim.Simulation(netsim.Network(graph, **models), agent, slot=1.0, seed=seed, trace=True).run(
        slots
    )
    assert_balanced(result)
    return result


def dropped(result):
    """For each slot and directed link, whether its message was dropped."""
    trace = result.trace
    flags = np.zeros(result.messages.sent, dtype=bool)
    flags[trace.loc[trace["event"] == "drop", "message"]] = True
    return flags.reshape(result.slots, -1)


def delays(result):
    times = result.trace.pivot(index="message", columns="event", values="time").dropna(subset="deliver")
    return (times["deliver"] - times["send"]).to_numpy()


def spells(flags):
    return [len(list(run)) for column in flags.T for value, run in groupby(column) if value]


def assert_share(flags, p, inflation=1.0):
    assert abs(flags.mean() - p) <= 4 * math.sqrt(inflation * p * (1 - p) / flags.size)


def test_iid_failure_gives_symmetric_independent_laplacians_with_the_stated_mean():
    """Assumption M.4."""
    result = traced(RING, 3000, failure=netsim.IID(0.3))
    topology, down = result.protocol.network.topology, dropped(result)
    assert (down == down[:, topology.reverse]).all()
    edges = down[:, topology.forward]
    for column in edges.T:
        assert_share(column, 0.3)
    across_links_and_slots = np.corrcoef(np.hstack([edges[1:], edges[:-1]]).T) - np.eye(20)
    assert np.abs(across_links_and_slots).max() < 4.5 / math.sqrt(3000)


@pytest.mark.parametrize("p", [0.0, 0.001, 0.5, 1.0])
def test_iid_loss_and_duplication_have_their_rates_and_each_direction_its_own_luck(p):
    result = traced(RING, 2000, loss=netsim.IID(p))
    lost, reverse = dropped(result), result.protocol.network.topology.reverse
    assert_share(lost, p)
    assert_share(lost & lost[:, reverse], p * p, inflation=2)
    count = traced(RING, 1000, duplicate=netsim.IID(p)).messages
    assert_share(np.arange(count.sent) < count.duplicated, p)
    assert count.delivered == count.sent + count.duplicated


@pytest.mark.parametrize("model", [netsim.IID, lambda p: netsim.Markov(p, mean_down=5)])
def test_raising_p_only_removes_links_and_traffic_changes_nothing(model):
    class Sparse(Probe):
        def on_slot_start(self, net):
            if net.slot % 7 == 3:
                net.broadcast(1.0)

    low, high = (dropped(traced(RING, 210, failure=model(p))) for p in (0.2, 0.5))
    assert (high >= low).all()
    assert high.sum() > low.sum()
    trace = traced(RING, 210, Sparse, failure=model(0.2)).trace
    assert trace.loc[trace["event"] == "drop", "message"].tolist() == np.flatnonzero(low[3::7]).tolist()


def test_failure_loss_and_delay_draw_independently_and_leave_one_another_alone():
    failure, loss = (
        dropped(traced(RING, 500, failure=netsim.IID(0.5))),
        dropped(traced(RING, 500, loss=netsim.IID(0.5))),
    )
    assert (dropped(traced(RING, 500, failure=netsim.IID(0.5), loss=netsim.IID(0.5))) == failure | loss).all()
    assert_share(failure & loss, 0.25)
    survivors = delays(traced(RING, 500, loss=netsim.IID(0.5), delay=netsim.Uniform(0, 1)))
    assert stats.kstest(survivors, "uniform").pvalue > 1e-3


@pytest.mark.parametrize("model", [netsim.Markov(0.2, mean_down=5), netsim.Markov(mean_up=20, mean_down=5)])
def test_markov_outages_have_their_share_and_length_from_the_first_slot(model):
    result = traced(RING, 3000, failure=model)
    down = dropped(result)[:, result.protocol.network.topology.forward]
    assert_share(down, 0.2, inflation=7)
    assert np.mean(spells(down)) == pytest.approx(5, abs=4 * stats.sem(spells(down)))
    assert_share(dropped(traced(nx.cycle_graph(2000), 1, failure=model)), 0.2, inflation=2)


def test_gilbert_elliott_has_its_rate_and_burst_length():
    lost = dropped(traced(RING, 2000, loss=netsim.GilbertElliott(p=0.1, mean_burst=4)))
    assert_share(lost, 0.1, inflation=7)
    assert np.mean(spells(lost)) == pytest.approx(4, abs=4 * stats.sem(spells(lost)))
    model = netsim.GilbertElliott(good_to_bad=0.05, bad_to_good=0.2, loss_in_good=0.01, loss_in_bad=0.6)
    assert_share(dropped(traced(RING, 2000, loss=model)), 0.8 * 0.01 + 0.2 * 0.6, inflation=5)
    assert netsim.Network(PAIR, loss=model).statistics(1.0).loss == pytest.approx(0.128)


@pytest.mark.parametrize("p", [0.0, 1.0])
def test_a_rate_of_zero_means_never_and_of_one_always(p):
    for models in (
        {"failure": netsim.Markov(p, mean_down=3)},
        {"loss": netsim.GilbertElliott(p=p, mean_burst=3)},
    ):
        assert dropped(traced(PAIR, 200, **models)).mean() == p


def test_a_list_of_models_means_any_of_them_independently():
    result = traced(RING, 500, loss=[netsim.IID(0.3)] * 4)
    assert_share(dropped(result), 1 - 0.7**4)
    assert result.protocol.links.loss == pytest.approx(1 - 0.7**4)


def test_shared_risks_fail_together():
    model = netsim.SharedRisk([[(0, 1), (2, 3)], [(2, 3), (5, 4)]], netsim.IID(0.3))
    result = traced(RING, 2000, failure=model)
    topology, down = result.protocol.network.topology, dropped(result)
    first, both, second, other = (down[:, topology.arc(*ends)] for ends in ((1, 0), (2, 3), (4, 5), (7, 8)))
    assert (both == first | second).all()
    assert not other.any()
    assert_share(first & second, 0.09)
    assert result.protocol.links.failure[topology.arc(3, 2)] == pytest.approx(0.51)


def test_gossip_has_one_uniform_link_up_in_each_slot():
    up = ~dropped(traced(RING, 2000, failure=netsim.Gossip()))
    assert (up.sum(axis=1) == 2).all()
    for column in up.T:
        assert_share(column, 0.1)


def test_traces_are_replayed(tmp_path):
    (tmp_path / "outages.csv").write_text("time_s,source,target,state\n1.5,0,1,down\n4,1,0,up\n6,0,1,down\n")
    down = dropped(traced(PAIR, 8, failure=netsim.FailureTrace(file=tmp_path / "outages.csv")))
    assert down.T.tolist() == [[0, 0, 1, 1, 0, 0, 1, 1]] * 2
    assert (
        dropped(traced(PAIR, 5, loss=netsim.LossTrace([0, 1, 1], offset="none"))).T.tolist()
        == [[0, 1, 1, 0, 1]] * 2
    )
    replayed = delays(traced(PAIR, 4, delay=netsim.Samples([0.1, 0.2, 0.3], replay=True)))
    assert replayed[::2] == pytest.approx([0.1, 0.2, 0.3, 0.1])


@pytest.mark.parametrize(
    ("model", "law"),
    [
        (netsim.Exponential(0.2), stats.expon(scale=0.2)),
        (netsim.Uniform(0.1, 0.3), stats.uniform(0.1, 0.2)),
        (netsim.Normal(0.5, 0.05), stats.norm(0.5, 0.05)),
        (netsim.Lognormal(0.2, 0.1), stats.lognorm(math.sqrt(math.log(1.25)), scale=0.2 / math.sqrt(1.25))),
        (netsim.Lognormal(median=0.1, sigma=0.7), stats.lognorm(0.7, scale=0.1)),
        (netsim.Gamma(0.2, sd=0.1), stats.gamma(4, scale=0.05)),
        (netsim.Pareto(shape=3, mean=0.15), stats.pareto(3, scale=0.1)),
    ],
)
def test_delays_follow_their_law(model, law):
    result = traced(RING, 400, delay=model)
    assert stats.kstest(delays(result), law.cdf).pvalue > 1e-3
    assert result.mean_delay == pytest.approx(law.mean(), abs=4 * law.std() / math.sqrt(8000))
    network = result.protocol.network
    assert network.statistics(0.25).late == pytest.approx(law.sf(0.25), abs=1e-7)
    assert netsim.inspect(network)["delay"]["p95"] == pytest.approx(law.ppf(0.95), rel=1e-6)


def test_a_duplicate_draws_its_own_delay_as_theory_assumes():
    result = traced(RING, 300, duplicate=netsim.IID(1.0), delay=netsim.Uniform(0, 2))
    sends = result.trace.query("event in ('send', 'duplicate')").set_index("message")["time"]
    arrivals = result.trace.query("event == 'deliver'").set_index("message")["time"]
    on_time = ((arrivals - sends).sort_index() <= 1).to_numpy().reshape(-1, 2)
    assert_share(on_time.any(axis=1), 0.75)
    assert result.protocol.links.on_time == pytest.approx(0.75)


def test_a_delay_is_never_negative_and_the_realised_mean_is_reported():
    result = traced(RING, 500, delay=netsim.Normal(0.001, 0.005))
    assert delays(result).min() == 0
    assert result.mean_delay == pytest.approx(
        0.001 * stats.norm.cdf(0.2) + 0.005 * stats.norm.pdf(0.2), rel=0.05
    )


def test_ping_round_trips_are_halved_and_losses_split_over_the_two_ways(tmp_path):
    replies = "".join(f"64 bytes from 192.0.2.1: icmp_seq={n} ttl=59 time=100 ms\n" for n in range(1, 17))
    summary = "\n--- host ping statistics ---\n25 packets transmitted, 16 received, 36% packet loss\n"
    (tmp_path / "ping.log").write_text("PING host (192.0.2.1) 56(84) bytes of data.\n" + replies + summary)
    result = traced(RING, 500, delay=netsim.Ping(tmp_path / "ping.log"))
    assert result.mean_delay == 0.05
    assert_share(dropped(result), 0.2)


def test_propagation_uses_lengths_then_coordinates_and_never_reads_a_missing_one_as_zero():
    graph = nx.path_graph(4)
    nx.set_node_attributes(graph, {0: {"Latitude": 0, "Longitude": 10}, 1: {"Latitude": 90, "Longitude": 0}})
    graph.edges[1, 2]["dist"] = 400
    with pytest.raises(netsim.InputError, match="without coordinates"):
        traced(graph, 1, delay=netsim.Propagation())
    model = netsim.Propagation(missing=0.5, jitter=netsim.Constant(0.001))
    quarter_meridian = 10_007.5
    expected = np.repeat([quarter_meridian / 2e5, 0.002, 0.5], 2) + 0.001
    assert delays(traced(graph, 1, delay=model)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("in_order", [False, True])
def test_messages_overtake_unless_the_link_is_in_order(in_order):
    trace = traced(PAIR, 200, delay=netsim.Exponential(3.0), in_order=in_order).trace
    arrivals = trace.query("event == 'deliver' and source == 0")
    assert arrivals["message"].is_monotonic_increasing == in_order


class Poisson(netsim.Agent):
    def on_start(self, net):
        net.set_timer(net.exponential(1.0))

    def on_timer(self, net, tag):
        net.broadcast(0.0, size=int(net.exponential(1e6)))
        net.set_timer(net.exponential(1.0))


@pytest.mark.parametrize("load", [0.8, 1.5])
def test_the_bounded_queue_is_m_m_1_k(load):
    network = netsim.Network(RING, bandwidth=netsim.Bandwidth(8e6 / load, queue=4))
    result = netsim.Simulation(network, Poisson, engine="compiled").run(duration=100_000)
    occupancy = load ** np.arange(5) / (load ** np.arange(5)).sum()
    assert result.messages.dropped["queue"] / result.messages.sent == pytest.approx(occupancy[-1], rel=0.02)
    assert result.mean_delay == pytest.approx(occupancy @ np.arange(5) / (1 - occupancy[-1]), rel=0.02)
    assert result.bytes_sent == pytest.approx(2e11, rel=0.03)
    assert_balanced(result)


def test_settings_differ_by_link_and_direction():
    graph = nx.path_graph(3)
    graph.edges[1, 2]["delay_ms"] = 250
    links = [netsim.Link(0, 1, loss=netsim.IID(1), one_way=True)]
    result = traced(graph, 10, delay=netsim.Constant(0.5), links=links)
    assert result.links["dropped_loss"].tolist() == [10, 0, 0, 0]
    assert delays(result)[:3].tolist() == [0.5, 0.25, 0.25]
    assert result.bytes_sent.tolist() == [80, 160, 80]
    assert result.protocol.links.arrives.tolist() == [0, 1, 1, 1]


def test_a_users_own_model_plugs_in_and_theory_samples_it():
    class Spiky(netsim.Delay):
        def draw(self, link, count, key):
            return 2.0 if netsim.random.uniform(key, count) < 0.25 else 0.0

    result = traced(RING, 400, delay=Spiky())
    assert_share(delays(result) == 2, 0.25)
    assert result.protocol.links.late == pytest.approx(0.25, abs=0.015)


@pytest.mark.parametrize(
    ("models", "cause"),
    [
        (lambda: {"failure": netsim.Markov(0.9, mean_down=2)}, "spells up would last"),
        (lambda: {"failure": netsim.Markov(0.1, mean_down=0.5)}, "less than one slot"),
        (lambda: {"failure": netsim.Markov(0.1, mean_down=2, mean_up=2)}, "takes p, or mean_up"),
        (lambda: {"loss": netsim.GilbertElliott(p=0.9, mean_burst=2)}, "cannot be under 9"),
        (lambda: {"loss": netsim.Markov(0.1, mean_down=2)}, "not of loss"),
        (lambda: {"loss": 0.1}, "netsim.IID"),
        (lambda: {"loss": netsim.IID(math.nan)}, "probability"),
        (lambda: {"delay": netsim.Pareto(shape=1, mean=1)}, "no mean"),
        (lambda: {"delay": netsim.Uniform(2, 1)}, "must not be above"),
        (lambda: {"delay": netsim.Constant(-1)}, "zero or more"),
        (lambda: {"links": [netsim.Link(0, 1, one_way=True, failure=netsim.IID(0.1))]}, "both ways"),
        (lambda: {"links": [netsim.Link(0, 5, loss=netsim.IID(0.1))]}, "no link between"),
    ],
)
def test_impossible_settings_are_refused_before_the_run(models, cause):
    with pytest.raises(netsim.InputError, match=cause):
        netsim.Simulation(netsim.Network(RING, **models()), Probe, slot=1.0)
