"""Edits that a study must notice, state that no run may leave, and keys that are set inside objects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pytest
from study_support import in_process  # noqa: F401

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
