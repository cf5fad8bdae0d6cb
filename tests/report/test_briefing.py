"""The first screen says what was simulated, and nothing that some point did not run."""

import pytest
from report_support import Page, no_figures  # noqa: F401
from study_support import in_process  # noqa: F401

import netsim

pytestmark = pytest.mark.usefixtures("no_figures")
LOSS = {"kind": "iid", "p": 0.1}
HALVES = {"kind": "sequence", "graphs": [[[0, 1]], [[1, 2]]]}


def briefing(folder, study, **more):
    scenario = {"slots": 2, "engine": "simpy", "protocol": {"name": "average"}}
    scenario |= {"network": {"topology": {"kind": "ring", "nodes": 4}}, "study": study | {"replications": 2}}
    return Page(netsim.report.write(netsim.study.run(scenario, folder, overrides=more))).says("briefing")


def test_it_explains_the_algorithm_the_metric_and_only_the_variants_that_ran(tmp_path):
    sweep = {"protocol.variant": ["paper", "push-sum"], "network.failure.p": [0.8 / 3, 0.8]}
    text = briefing(tmp_path, {"sweep": sweep})
    for part in ("seek the average", "push-sum: Passes", "error: How far", "4 nodes and 4 links", "2 slots"):
        assert part in text
    assert "link failure probability: 0.267, 0.8" in text and "flow-updating" not in text


@pytest.mark.parametrize(
    ("study", "more", "expected"),
    [
        ({}, {}, "they lose and delay nothing"),
        ({"cases": [{"name": "a", "network.loss": LOSS}]}, {}, "lost with probability 0.1."),
        (
            {"cases": [{"name": "a", "network.loss": LOSS}], "sweep": {"network.loss.p": [0.2, 0.3]}},
            {},
            "lost with a probability that varies.",
        ),
        ({"baseline": {"name": "none", "network.loss": 1}}, {"network.loss": 0.1}, "message loss varies."),
        ({"sweep": {"network.topology.nodes": [3, 5]}}, {}, "from 3 nodes and 3 links to 5 nodes and 5"),
        ({"sweep": {"slots": [1, 3]}}, {}, "The length of a run varies."),
        ({"critical": "links"}, {"network.delay": "5ms"}, "Each link delays by 5ms. Measured"),
        ({"baseline": {"network.loss": 1}, "sweep": {"seed": [1]}}, {}, "“baseline” (message loss = 1)"),
        ({}, {"fault": [{"kind": "change", "loss": 0.5}]}, "But for the faults, the links are ideal"),
        ({}, {"fault": [{"kind": "change", "loss": 0.5}]}, "change (loss = 0.5)"),
        (
            {},
            {"network": {"failure": HALVES}},
            "A graph that changes, with 3 nodes and 2 links that can be up",
        ),
        (
            {"metric": "recovery_time"},
            {"fault": [{"kind": "crash", "nodes": [0], "until": "0.1s"}], "recovered_below": 0.25},
            "is down to 0.25 and",
        ),
    ],
)
def test_a_value_is_given_only_if_every_point_has_it(tmp_path, study, more, expected):
    assert expected in briefing(tmp_path, study, **more)


def test_it_says_how_the_network_differs_from_what_its_file_and_its_models_suggest(tmp_path):
    (file := tmp_path / "net.csv").write_text("source,target,loss\na,b,0.9\nb,c,\nc,a,\nx,y,\n")
    network = {"topology": {"file": str(file), "directed": True}, "loss": 0.1, "largest_component": True}
    text = briefing(tmp_path / "out", {}, network=network, **{"protocol.variant": "push-sum"})
    assert "The directed graph in net.csv, cut down to its largest component, with 3 nodes" in text
    assert "with probability 0.1. Some links differ" in text


OWN = """import netsim

class Idle(netsim.Protocol):
    'Does <b>nothing</b>.'

    variant: str = "lazy"
    meanings = {"drift": "How far it moved.", "variant=lazy": "Sleeps.", "variant=keen": "Wakes."}

    def agent(self, node):
        return netsim.Agent(node)

    def metrics(self, state):
        return {"drift": 0.0}
"""


def test_an_own_protocol_is_told_of_in_its_authors_words(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    text = briefing(tmp_path / "out", {}, **{"protocol.name": f"{tmp_path}/own.py:Idle"})
    assert "Idle: Does <b>nothing</b>. lazy: Sleeps. Network" in text and "drift: How far it moved." in text
