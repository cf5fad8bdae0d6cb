"""Shipped protocols and scenarios use only what a user's own may use."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import pytest

import netsim
import netsim.network.readers
from protocols.averaging import Average, Paper
from protocols.qd import PaperAgent, QDLearning, TrackingAgent

ROOT = Path(__file__).parents[2]
SOURCES = sorted([*ROOT.glob("protocols/**/*.py"), *ROOT.glob("scenarios/**/*.py")])
PUBLIC = {module.__name__: module.__all__ for module in (netsim, netsim.aio, netsim.network.readers)}


def used_names(source):
    """Each dotted name that is imported, or reached from `netsim` or from a module of it."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and ast.unparse(node.value) in PUBLIC:
            yield ast.unparse(node)


def private_names(source):
    allowed = {*PUBLIC, *(f"{module}.{name}" for module, names in PUBLIC.items() for name in names)}
    return {name for name in used_names(source) if name.startswith("netsim.")} - allowed


def test_shipped_code_uses_public_names_only():
    assert len(SOURCES) > 30
    assert {path: names for path in SOURCES if (names := private_names(path.read_text("utf-8")))} == {}


@pytest.mark.parametrize(
    "line", ["from netsim.core.arrays import view", "import netsim.kernel", "netsim.core.time.NEVER"]
)
def test_the_check_sees_a_private_name(line):
    assert private_names(line)


@pytest.mark.parametrize("package", ["averaging", "optimisation", "qd", "zodpo"])
def test_a_protocol_can_be_the_first_import(package):
    subprocess.run([sys.executable, "-c", f"from protocols.{package} import *"], check=True)


def test_the_protocols_hold_no_import_circle():
    modules = {".".join(path.relative_to(ROOT).with_suffix("").parts): path for path in SOURCES}
    needs = {
        module: {
            part for name in used_names(path.read_text("utf-8")) for part in (name, name.rpartition(".")[0])
        }
        for module, path in modules.items()
    }
    order = list(graphlib.TopologicalSorter(needs).static_order())
    assert order.index("protocols.qd.theory") < order.index("protocols.qd.protocol")


def test_a_rule_can_be_extended_with_exported_names():
    class OwnAverage(Average):
        def agent(self, node):
            return Paper(node, self.inputs.item(node.id), *self.weights_of(node))

    class OwnQD(QDLearning):
        def agent(self, node):
            return self.learner(PaperAgent, node)

    class OwnTracking(QDLearning):
        def agent(self, node):
            return self.learner(TrackingAgent, node, self.steps)

    tracking = QDLearning(variant="tracking")
    for own, shipped in ((OwnAverage, Average), (OwnQD, QDLearning), (OwnTracking, tracking)):
        ends = [netsim.Simulation(nx.path_graph(4), each, engine="simpy").run(20) for each in (own, shipped)]
        np.testing.assert_array_equal(ends[0].estimates, ends[1].estimates)
