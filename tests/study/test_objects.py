"""Studies of Python objects: the same runs as a Simulation's, on any worker, and never of stale code."""

import json
import os
import subprocess
import sys

import networkx as nx
import numpy as np
import pytest
import scipy.stats
from study_support import in_process  # noqa: F401

import netsim
from netsim.study import read, run
from protocols.averaging import Average

CELL = """
import enum, functools, random
from dataclasses import dataclass
from random import random as draw
from typing import NamedTuple
import networkx as nx, numpy as np, netsim

SCALE, TAGS, TABLE = 2.0, {"a", "b", "c", "d"}, np.arange(6.0)
RNG = np.random.default_rng(0)

class Side(enum.Enum):
    LOW, HIGH = 0, 1

class Pair(NamedTuple):
    x: float
    y: float = 0.0

@dataclass
class Note:
    value: float
    side: int = 0

@functools.lru_cache
def start(node):
    return TABLE[node] * SCALE + Side.HIGH.value + len(TAGS) + Pair(0.0).y + 0 * id(RNG)

def pull(gap):
    return gap / 3

class Mixer(netsim.Agent):
    def __init__(self, x, step):
        self.x, self.step = float(x), step
    def on_slot_start(self, net):
        super().on_slot_start(net)
        net.broadcast(Note(self.x))
    def on_message(self, net, sender, note):
        self.x += self.step * pull(note.value - self.x)
    def estimate(self):
        return self.x

class Mine(netsim.Protocol):
    step: float = 0.5
    offsets: np.ndarray | None = None
    @functools.cached_property
    def shift(self):
        return np.zeros(6) if self.offsets is None else self.offsets
    def agent(self, node):
        return Mixer(start(node.id) + self.shift[node.id] + draw(), self.step)
    def metrics(self, state):
        return {"first": state.estimates[0, 0]}

graph = nx.cycle_graph(6)
scenario = {
    "slots": 5,
    "engine": "simpy",
    "network": {"topology": graph, "loss": netsim.IID(0.2)},
    "protocol": Mine(offsets=np.ones(6)),
    "study": {"replications": 2, "metric": "first"},
}
"""


def cell(source=CELL, **names):
    """What a notebook holds once it has run this."""
    exec(source, namespace := {"__name__": "__main__", **names})
    return namespace


def first(network, protocol, replication, **more):
    simulation = netsim.Simulation(network, protocol, replication=replication, engine="simpy", **more)
    return simulation.run(slots=5).metrics["first"]


def runs_made(scenario, out):
    needed = [0]
    run(scenario, out, progress=lambda done, total: needed.append(total))
    return needed[-1]


def test_objects_in_the_base_in_cases_and_swept_run_as_a_simulation_does():
    names = cell()
    mine, graphs = names["Mine"], [nx.cycle_graph(6), nx.path_graph(6), nx.star_graph(5)]
    offsets = np.arange(12.0).reshape(2, 6)
    sweep = {"network.topology": graphs, "network.loss.p": np.array([0, 0.5])}
    cases = [
        {"name": "set", "protocol.step": 0.1},
        {"name": "own", "protocol": mine(step=0.9), "sweep": {"protocol.offsets": offsets}},
        {"name": "class", "protocol": mine, "protocol.step": 0.3},
    ]
    study = run(names["scenario"], overrides={"study.sweep": sweep, "study.cases": cases})
    protocols = [mine(step=0.1, offsets=np.ones(6)), *(mine(step=0.9, offsets=row) for row in offsets)]
    expected = [
        first(netsim.Network(graph, loss=netsim.IID(p)), protocol, k)
        for group in (protocols[:1], protocols[1:], [mine(step=0.3)])
        for graph in graphs
        for p in (0, 0.5)
        for protocol in group
        for k in range(2)
    ]
    assert study.runs["first"].tolist() == expected and len(set(expected)) == len(expected)
    labels = ["Graph(6 nodes, 6 edges)", "Graph(6 nodes, 5 edges)", "Graph(6 nodes, 5 edges) #2"]
    assert study.runs["network.topology"].unique().tolist() == labels


def test_faults_links_networks_and_shipped_protocols_may_be_objects():
    graph, values = nx.DiGraph(nx.cycle_graph(4)), np.array([3, 1, 4, 1])
    link, cut = netsim.Link(0, 1, loss=netsim.IID(0.5)), netsim.Cut(links=[(1, 2)], until=0.1)
    network = netsim.Network(graph, links=[link])
    cases = [
        {"name": "objects", "fault[0].until": "300ms"},
        {"name": "table", "protocol": {"name": "average", "values": values}, "fault[0].until": 0.3},
        {"name": "whole", "network": network, "fault[0].until": 0.3},
        {"name": "array", "fault": [{"kind": "cut", "links": np.array([[1, 2]]), "until": "300ms"}]},
    ]
    scenario = {"slots": 5, "network": {"topology": graph, "link": [link]}, "fault": [cut]}
    study = run(scenario | {"protocol": Average(values=values), "study": {"replications": 1, "cases": cases}})
    faults = [netsim.Cut(links=[(1, 2)], until=0.3)]
    result = netsim.Simulation(network, Average(values=values), faults=faults).run(slots=5)
    assert study.runs.error.tolist() == [result.metrics["error"]] * 4


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("gap / 3", "gap / 4", "the function pull"),
        ("SCALE, TAGS, TABLE = 2.0", "SCALE, TAGS, TABLE = 3.0", "the global SCALE"),
        ("np.arange(6.0)", "np.arange(6.0)[::-1]", "the global TABLE"),
        ("self.x += ", "self.x -= ", "the function Mixer.on_message"),
        ("side: int = 0", "side: int = 1", "the class Note"),
        ("y: float = 0.0", "y: float = 1.0", "Pair"),
        ("LOW, HIGH = 0, 1", "LOW, HIGH = 0, 2", "the class Side"),
        ("step: float = 0.5", "step: float = 0.6", "in protocol, its content"),
        ("step: float = 0.5", "step: netsim.Seconds = 0.5", "the class Mine"),
        ("np.ones(6)", "np.ones(6) * 2", "protocol was Mine"),
        ("nx.cycle_graph(6)", "nx.cycle_graph([0, 2, 1, 3, 4, 5])", "in network.topology"),
        ("nx.cycle_graph(6)", "nx.cycle_graph(6, nx.DiGraph)", "network.topology was Graph"),
        ("IID(0.2)", "IID(0.3)", r"network.loss was IID\(p=0.2\)"),
    ],
)
def test_a_change_is_refused_by_name(tmp_path, old, new, named):
    run(cell()["scenario"], tmp_path)
    with pytest.raises(netsim.InputError, match=f"{named}.*must not mix"):
        run(cell(CELL.replace(old, new))["scenario"], tmp_path)


def test_a_cell_that_is_run_again_resumes_whatever_has_been_used_since(tmp_path):
    names = cell()
    assert runs_made(names["scenario"], tmp_path) == 2
    first(netsim.Network(names["graph"]), names["scenario"]["protocol"], 0)
    nx.diameter(names["graph"])
    assert runs_made(names["scenario"], tmp_path) == 0
    again = cell("\n# A remark\n\nUNUSED = 1" + CELL.replace('"replications": 2', '"replications": 3'))
    assert runs_made(again["scenario"], tmp_path) == 1


def test_only_a_case_that_has_changed_is_run_again(tmp_path):
    def scenario(source):
        cases = [{"name": "mine", "protocol": cell(source)["Mine"]()}, {"protocol": Average()}]
        return {"slots": 5, "network": {"topology": nx.cycle_graph(6)}, "study": {"cases": cases}}

    assert runs_made(scenario(CELL), tmp_path) == 20
    edited = CELL.replace("gap / 3", "gap / 4")
    assert runs_made(scenario(edited), tmp_path) == 10
    assert read(tmp_path).runs["first"][0] == first(nx.cycle_graph(6), cell(edited)["Mine"](), 0)


@pytest.mark.parametrize(
    "trace",
    ["TABLE[0] += 1", "self.offsets[0] += 1", "Mine.seen = TABLE[0] = getattr(Mine, 'seen', 0) + 1"],
)
def test_what_a_run_leaves_behind_reaches_neither_the_next_nor_the_notebook(trace):
    source = CELL.replace("    def agent(self, node):\n", f"    def agent(self, node):\n        {trace}\n")
    names = cell(source)
    method = names["Mine"].agent
    found = run(names["scenario"], overrides={"study.replications": 3}).runs["first"].tolist()
    network = netsim.Network(names["graph"], loss=netsim.IID(0.2))
    assert found == [first(network, cell(source)["scenario"]["protocol"], k) for k in range(3)]
    assert names["TABLE"][0] == 0 and names["Mine"].agent is method and not hasattr(names["Mine"], "seen")


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        (
            '{"a", "b", "c", "d"}',
            "[__import__('threading').Lock()]",
            "protocol: the global TAGS cannot be sent",
        ),
        ("return gap / 3", "import study_support; return gap", "pull imports study_support as it runs"),
        ('"first"}', '"first", "sweep": {"protocol.stpe": [1]}}', "stpe: unknown key. Did you mean 'step'"),
        ('"first"}', '"first", "sweep": {"network.loss.p": [2]}}', "network.loss: p "),
        ('"first"}', '"first", "sweep": {"network.topology.nodes": [2]}}', "no key can be set inside"),
    ],
)
def test_what_cannot_work_is_refused_before_anything_runs(tmp_path, old, new, complaint):
    with pytest.raises(netsim.InputError, match=complaint):
        run(cell(CELL.replace(old, new))["scenario"], tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_scipy_distribution_draws_as_it_does_in_a_simulation():
    names = cell(
        CELL.replace("draw()", "self.law.rvs()")
        .replace("    step: f", "    law: object\n    step: f")
        .replace("Mine(offsets=np.ones(6))", "None")
    )
    protocol, network = names["Mine"](law=scipy.stats.norm()), netsim.Network(names["graph"])
    study = run(names["scenario"] | {"protocol": protocol, "network": network})
    assert study.runs["first"].tolist() == [first(network, protocol, k) for k in range(2)]


def test_a_failure_names_its_method():
    study = run(cell(CELL.replace("gap / 3", "1 / 0"))["scenario"])
    assert "division by zero" in study.runs.reason[0] and "(pull, line 28)" in study.runs.reason[0]


SCRIPT = """
import sys
from helper import *
class Both(Mine):
    def metrics(self, state):
        return super().metrics(state) | {"scaled": SCALE * self.step}
scenario |= {"protocol": Both(), "engine": "compiled"}
scenario["study"]["replications"] = int(sys.argv[1])
netsim.study.run(scenario, "out", workers=1, progress=lambda done, needed: print(needed))
"""


def test_a_script_resumes_in_another_process_and_its_folder_opens_without_it(tmp_path):
    (tmp_path / "helper.py").write_text(CELL)
    (tmp_path / "script.py").write_text(SCRIPT)
    for seed, replications, needed in (("1", "2", "2"), ("2", "3", "1")):
        command, environment = (
            [sys.executable, "script.py", replications],
            os.environ | {"PYTHONHASHSEED": seed},
        )
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.stdout.split()[-1:] == [needed], done.stderr
    study, network = read(tmp_path / "out"), netsim.Network(nx.cycle_graph(6), loss=netsim.IID(0.2))
    assert study.runs["first"].tolist() == [first(network, cell()["Mine"](), k) for k in range(3)]
    assert (
        json.loads((tmp_path / "out" / "study.json").read_text())["scenario"]["protocol"]["$object"]
        == "Both()"
    )
