"""QD-learning's `tracking` and its theory. benchmarks/qd_tracking.py has the longer runs."""

import networkx as nx
import numpy as np
import pytest
from qd_support import assert_curves_near_runs, bound, network, run
from scipy.linalg import solve_continuous_lyapunov

import netsim

NOISY = {"kind": "random", "cost_sd": 1000}


def tracking(net=None, **settings):
    return bound(net, variant="tracking", **settings)


def behind_centralised(protocol, slots, count=8, **options):
    metrics = [run(protocol, slots, replication=k, **options).metrics for k in range(count)]
    return sum(each["error"] for each in metrics) / sum(each["centralised_error"] for each in metrics)


@pytest.mark.parametrize("engine", ["simpy", "hybrid", "compiled", "live"])
def test_handlers_reproduce_the_rule_in_matrix_form_through_crashes(engine):
    net = network(nx.wheel_graph(5), failure=0.2, loss=0.2, duplicate=0.3, delay=0.03)
    protocol = tracking(net, problem={"kind": "random", "states": 3, "gamma": 0.8}, a=1.5, offset=2, tau1=0.9)
    faults = [netsim.Crash([0], at=0.705, until=0.795), netsim.Crash([2], "keep", at=1.005, until=1.195)]
    options = {"slot": 0.01, "faults": faults}
    world = netsim.Simulation(net, protocol, engine="simpy", **options)
    samples = [(*each.sample[:2], np.array(each.costs)) for each in (world.run(1).world for _ in range(150))]
    result = netsim.Simulation(net, protocol, engine=engine, trace=True, **options).run(150)
    trace = result.trace.assign(ns=(result.trace.time * 1e9).round().astype(int))
    sent = trace[trace.event.isin(["send", "duplicate"])].set_index("message").ns // 10**7
    arrivals = trace[trace.event == "deliver"]
    arrivals = arrivals.assign(sent=arrivals.message.map(sent), slot=(arrivals.ns - 1) // 10**7)

    # Tables are agents × pairs, and agents × pairs × neighbours.
    q, visits, own, y = np.zeros((4, 5, 6))
    flows, heard = np.zeros((2, 5, 6, 5))
    newest, past, speakers = np.full((5, 6, 5), -1), [], 0
    for slot, (pair, successor, costs) in enumerate(samples):
        past.append((y[:, pair].copy(), flows[:, pair].copy()))
        speakers += np.array([4, 3, 0 if 100 < slot < 120 else 3, 3, 3]) @ (visits[:, pair] > 0)
        for row in arrivals[arrivals.slot == slot].itertuples():
            place, (values, their_flows) = (row.target, samples[row.sent][0], row.source), past[row.sent]
            if row.sent > newest[place]:
                newest[place], heard[place] = row.sent, values[row.source]
                flows[place] = -their_flows[row.source, row.target]
        kept = [(table, table[2].copy()) for table in (q, visits, own, y, flows, heard)]
        known = newest[:, pair] >= 0
        own[:, pair] += costs
        visits[:, pair] += 1
        total = own[:, pair] / visits[:, pair] + (known * (heard - flows)[:, pair]).sum(axis=1)
        y[:, pair] = total / (1 + known.sum(axis=1))
        flows[:, pair] += known * (y[:, [pair]] - heard[:, pair])
        heard[:, pair] = y[:, [pair]]
        target = y[:, pair] + 0.8 * q.reshape(5, 3, 2)[:, successor].min(axis=1)
        q[:, pair] += 1.5 / (visits[:, pair] + 1) ** 0.9 * (target - q[:, pair])
        # It is back in time for the end of slot 79.
        if 70 <= slot < 79:
            q[0] = visits[0] = own[0] = y[0] = flows[0] = 0
            newest[0] = -1
        if 100 <= slot < 119:
            for table, before in kept:
                table[2] = before
    assert min(result.messages.late, result.messages.duplicated, result.messages.dropped["loss"]) > 100
    assert (result.engine, result.messages.sent) == (engine, speakers)
    np.testing.assert_allclose(result.estimates, q, rtol=1e-11)


@pytest.mark.parametrize("links", [{"failure": 0.8}, {"loss": 0.1, "back_loss": 0.6}, {"delay": 5.0}])
def test_the_worst_agent_keeps_up_with_the_centralised_learner(links):
    assert behind_centralised(tracking(network(nx.path_graph(6), **links)), 50_000) < 1.2


@pytest.mark.parametrize("nodes", [[1], [0, 1, 2, 3]])
def test_agents_that_lose_their_memory_halfway_catch_up(nodes):
    crash = netsim.Crash(nodes, at=2_000, until=2_010)
    assert 1 < behind_centralised(tracking(network(failure=0.5)), 40_000, 15, faults=[crash]) < 3


def test_the_cost_of_an_agent_that_never_returns_still_counts():
    result = run(tracking(), 40_000, faults=[netsim.Crash([0], at=1_000)])
    mdp = result.protocol.mdp
    assert result.metrics["error"] < 0.005 < 0.05 < mdp.error_of(mdp.solve(mdp.cost[1:].mean(axis=0)))


def test_the_cost_of_an_agent_that_joins_late_is_taken_in_as_slowly_as_the_start_is_forgotten():
    protocol = tracking(problem={"kind": "random", "states": 1, "actions": 1, "cost_sd": 0})
    result, mdp = run(protocol, 4_000, faults=[netsim.Crash([0], at=0, until=200)]), protocol.mdp
    without_it = mdp.error_of(mdp.solve(mdp.cost[1:].mean(axis=0)))
    assert result.metrics["error"] == pytest.approx(without_it * (2_000 / 4_000) ** 2, rel=0.05)


def test_the_covariance_is_that_of_q_and_the_mean_costs_together():
    protocol = tracking(problem=NOISY | {"states": 3}, sampling={"kind": "weights", "weights": [[1, 2]] * 3})
    mdp, a, one = protocol.mdp, protocol.steps.a, np.eye(6)
    moves, table = mdp.transitions.toarray(), mdp.q_star.reshape(3, 2)
    values, onward = table.min(axis=1), moves @ one[2 * np.arange(3) + table.argmin(axis=1)]
    drift = np.block([[a * (0.7 * onward - one), a * one], [0 * one, -one]]) + np.eye(12) / 2
    noise = np.append((a * 0.7) ** 2 * (moves @ values**2 - (moves @ values) ** 2), np.full(6, 1000**2 / 4))
    both = solve_continuous_lyapunov(drift, -np.diag(noise / np.tile(protocol.law, 2)))
    np.testing.assert_allclose(protocol.theory()["covariance"], both[:6, :6])


def test_a_single_agent_has_that_covariance_and_not_the_one_of_15():
    protocol, slots = tracking(network(loss=0.3), problem={"kind": "random", "cost_sd": 200}, a=12), 6_000
    ends = [run(protocol, slots, replication=k, record_every=1e4).estimates[0] for k in range(300)]
    errors, predicted = np.sqrt(slots) * (np.array(ends) - protocol.truth()), protocol.theory()["covariance"]
    whitened = np.linalg.solve(np.linalg.cholesky(predicted), errors.T)
    # Each entry has a standard error of at most √(2/300) = 0.08.
    np.testing.assert_allclose(whitened @ whitened.T / 300, np.eye(4), atol=0.3)
    assert bound(problem=protocol.problem, a=12).analysis.covariance.trace() > 1.5 * predicted.trace()


@pytest.mark.parametrize(
    ("settings", "reaches_the_end"),
    [
        ({"net": network(failure=0.9)}, True),
        ({"net": network(nx.cycle_graph(8), delay=1.0), "problem": NOISY}, True),
        ({"net": network(nx.path_graph(12), failure=0.99)}, False),
    ],
)
def test_the_curves_are_near_runs_or_absent(settings, reaches_the_end):
    assert_curves_near_runs(tracking(**settings), reaches_the_end)


@pytest.mark.parametrize(("graph", "misleads"), [(nx.path_graph(4), True), (nx.cycle_graph(4), False)])
def test_a_link_that_never_delivers_back_misleads_unless_there_is_a_way_round(graph, misleads):
    links = [netsim.Link(1, 0, one_way=True, loss=netsim.IID(1.0))]
    protocol = tracking(netsim.Network(graph, links=links))
    result = run(protocol, 2_000, "simpy")
    assert (result.metrics["error"] > 10 * result.metrics["centralised_error"]) == misleads
    assert result.theory["limit"] is None and protocol.predict(np.array([5_000])) == {}
    assert "from 0 to 1, but never back" in result.notes[-1]


@pytest.mark.parametrize(
    ("settings", "notes", "rate"),
    [
        ({"net": network(loss=0.1, back_loss=0.6)}, [], 0.5),
        ({"net": network(nx.empty_graph(1))}, [], 0.5),
        ({"b": 9, "tau2": 0}, ["no effect"], 0.5),
        ({"b": None, "tau2": 0.05}, [], 0.5),
        ({"a": 1}, ["a(1−γ) is 0.3"], 0.3),
        ({"tau1": 0.8}, ["tau1 = 0.8"], 0.4),
        ({"offset": 1}, ["α is up to 6.67"], 0.5),
        ({"noise": {"kind": "pareto", "tail": 1.5}}, ["no variance"], 1 / 3),
        ({"net": network(nx.path_graph(30), failure=0.99)}, ["leaves out the covariance J"], 0.5),
        ({"net": network(nx.empty_graph(3))}, ["each component"], None),
    ],
)
def test_the_notes_and_the_rate_are_those_of_this_rule(settings, notes, rate):
    protocol = tracking(**settings)
    assert all(words in note for words, note in zip(notes, protocol.notes(), strict=True))
    assert protocol.theory()["rate"] == pytest.approx(rate)
