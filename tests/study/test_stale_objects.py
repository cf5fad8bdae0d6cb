"""Edits that a study must notice, state that no run may leave, and keys that are set inside objects."""

from dataclasses import dataclass
from typing import Any

import networkx as nx
import numpy as np
import pytest
from study_support import in_process  # noqa: F401
from support import assert_identical

import netsim
from netsim.scenario.snapshot import Snapshot

PAIR = {"slots": 1, "engine": "simpy", "network": {"topology": {"kind": "path", "nodes": 2}}}
CELL = """
import functools, numpy as np, netsim
%s
class Idle(netsim.Agent):
    def __init__(self, node):
        self.value = float(f())
class Mine(netsim.Protocol):
    def agent(self, node):
        return Idle(node)
    def metrics(self, state):
        return {"value": state.agents[0].value}
"""


def measured(text, out=None):
    exec(CELL % text, cell := {"__name__": "__main__"})
    study = {"replications": 2, "cases": [{"name": "mine", "protocol": cell["Mine"]}]}
    return list(netsim.study.run(PAIR | {"study": study}, out).runs.value)


@pytest.mark.parametrize(
    "text",
    [
        "f = (lambda k: lambda: k)(EDIT)",
        "def f(*, k=EDIT): return k",
        "def f(k: EDIT = 0): return f.__annotations__['k']",
        "class Box: k: EDIT\ndef f(): return Box.__annotations__['k']",
        "K = EDIT\ndef f():\n    class Inner: k = K\n    return Inner.k",
        "ROWS = [[[0], [0]], [[0]] * 2][EDIT - 1]\ndef f(): return 1 + (ROWS[0] is ROWS[1])",
        "X = np.zeros(10**5)\ndef f(step=EDIT):\n    X[7] += step\n    return X[7]",
    ],
)
def test_an_edit_is_run_anew(text, tmp_path):
    assert [measured(text.replace("EDIT", str(k)), tmp_path) for k in (1, 2)] == [[1, 1], [2, 2]]


def test_what_a_librarys_decorator_keeps_is_watched():
    library = {"__name__": "library"}
    exec("def cached(f):\n    seen = []\n    return lambda: seen.append(f())", library)
    wrapper = library["cached"](inner := lambda: 1)
    wrapper.__wrapped__ = inner
    snapshot = Snapshot(wrapper, lambda module: module == __name__)
    assert snapshot.holds()
    wrapper()
    assert not snapshot.holds()


@pytest.mark.parametrize("order", "CF")
def test_a_change_to_a_large_array_is_seen_however_often_it_was_looked_at(order):
    table = np.zeros((300, 300), order=order)
    one, other = (Snapshot([table], lambda module: False) for _ in range(2))
    assert one.holds() and one.holds() and other.holds()
    table[5, 7] = -0.0
    assert not one.holds() and not other.holds()
    table[5, 7] = 0.0
    assert one.holds() and other.holds()


@dataclass(slots=True)
class Problem:
    kind: str = "a"
    size: int = 1


class Sized(netsim.Protocol):
    problem: Problem = Problem()
    topology: Any = None


def test_setting_a_kind_keeps_the_rest_of_an_object_that_has_one():
    scenario = PAIR | {"protocol": Sized(problem=Problem(size=100))}
    assert netsim.load(scenario, {"protocol.problem.kind": "b"}).protocol.problem == Problem("b", 100)


@pytest.mark.parametrize(
    ("role", "make", "key"),
    [
        ("failure", lambda x: netsim.Markov(x, mean_down=1.0), "p"),
        ("failure", lambda x: netsim.Markov(0.3, mean_down=1 + x), "mean_down"),
        ("failure", lambda x: netsim.Markov(mean_up=2.0, mean_down=1 + x), "mean_down"),
        ("crashes", lambda x: netsim.Crashes(x, mean_down=1.0, memory="keep"), "p"),
        ("loss", lambda x: netsim.GilbertElliott(p=x, mean_burst=3), "p"),
        ("delay", lambda x: netsim.Lognormal(x, 0.1), "mean"),
        ("delay", lambda x: netsim.Gamma(x, sd=0.1), "mean"),
        ("delay", lambda x: netsim.Pareto(shape=1 + x, mean=0.1), "shape"),
    ],
)
def test_a_key_inside_a_network_changes_that_argument_alone(role, make, key):
    def network(x):
        links = (netsim.Link(0, 1, duplicate=netsim.IID(0.5)),)
        return netsim.Network(nx.cycle_graph(5), links=links, **{role: make(x)})

    scenario = {"slots": 80, "engine": "simpy", "protocol": {"name": "average"}}
    changed = {f"network.{role}.{key}": 0.5 + (key in ("mean_down", "shape"))}
    found = netsim.load(scenario | {"network": network(0.1)}, changed).run()
    assert_identical(found, netsim.load(scenario | {"network": network(0.5)}).run())
