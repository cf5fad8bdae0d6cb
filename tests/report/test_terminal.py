"""What the terminal says of a single run."""

import networkx as nx

import netsim
from netsim.report.terminal import show_result
from protocols.averaging import Average

RING = netsim.Network(nx.cycle_graph(4))


def shown(capsys, result):
    show_result("run", result)
    return " ".join(capsys.readouterr().out.split())


def test_the_agent_that_is_shown_is_up(capsys):
    result = netsim.Simulation(RING, Average(), faults=[netsim.Crash([0])]).run(5)
    text = shown(capsys, result)
    assert f"agent 1 {result.estimates[1, 0]:.6g}" in text and "agent 0" not in text


def test_estimates_of_different_lengths_are_shown_with_their_own_truth(capsys):
    class Row(netsim.Agent):
        def __init__(self, node):
            self.row = (1.0,) * (node.id + 1)

        def estimate(self):
            return self.row

    class Ragged(netsim.Protocol):
        def agent(self, node):
            return Row(node)

        def truth(self):
            return [[length] * length for length in (1, 2, 3, 4)]

    result = netsim.Simulation(RING, Ragged(), faults=[netsim.Crash([0])]).run(2)
    assert "agent 1 1 1 truth 2 2" in shown(capsys, result)


def test_recovery_is_judged_only_where_there_is_a_metric_and_says_how_finely(capsys):
    faults = [netsim.Cut([(0, 1)], at=0, until=0.2)]
    assert "recovered" not in shown(capsys, netsim.Simulation(RING, netsim.Agent, faults=faults).run(5))
    assert "did not settle" in shown(capsys, netsim.Simulation(RING, Average(), faults=faults).run(3))
    assert "sooner)" in shown(capsys, netsim.Simulation(RING, Average(), faults=faults).run(50))


def test_an_error_with_a_unit_is_no_percentage(capsys):
    class Placed(Average):
        def metrics(self, state):
            return {"position_error": 0.5}

    text = shown(capsys, netsim.Simulation(RING, Placed()).run(1))
    assert "position_error 0.5" in text and "(50%)" not in text
