"""No run of a scenario depends on those before it."""

import colorsys
import subprocess
import sys

import pytest

import netsim
from netsim.scenario.snapshot import Snapshot

TEMPLATE = """
import collections, dataclasses, functools, itertools, random
from functools import cached_property
import numpy as np, pydantic
import netsim
import aid

{top}

def bump(row, at=0):
    row[at] += 1
    return row[at]

class Holder(netsim.Agent):
    def __init__(self, value):
        self.value = float(value)

    def estimate(self):
        return self.value

class Mine(netsim.Protocol):
    row: list[float] = [0.0]
    anything: object = None
    {member}

    def agent(self, node):
        return Holder({value})

    def metrics(self, state):
        return dict(total=state.estimates.sum())
"""
AID = "import numpy\nTABLE = numpy.zeros(1)\n"


def scenario_of(folder, top="", member="", value="0", **more):
    (folder / "aid.py").write_text(AID)
    (folder / "late.py").write_text(AID)
    (folder / "mine.py").write_text(TEMPLATE.format(top=top, member=member, value=value))
    protocol = {"name": "mine.py:Mine", "anything": [0]}
    data = {"slots": 1, "network": {"topology": {"kind": "path", "nodes": 2}}, "protocol": protocol}
    return netsim.load(data | more, base=folder)


# Each gives the two agents 1 and 2, if it starts afresh.
COUNTERS = {
    "list setting": ("", "", "bump(self.row)"),
    "untyped setting": ("", "", "bump(self.anything)"),
    "private attribute": ("", "_row = pydantic.PrivateAttr([0])", "bump(self._row)"),
    "cached array": ("", "a = cached_property(lambda self: np.zeros(1))", "bump(self.a)"),
    "cached in check": (
        "",
        "a = cached_property(lambda self: [0])\n    def check(self): self.a",
        "bump(self.a)",
    ),
    "cached in cached": (
        "class Box:\n    a = cached_property(lambda self: [0])",
        "box = cached_property(lambda self: Box())",
        "bump(self.box.a)",
    ),
    "link statistics": ("", "", "bump(self.links.loss)"),
    "topology": ("", "", "bump(self.network.topology.degrees) - 1"),
    "global": ("N = 0\ndef more():\n    global N\n    N += 1\n    return N", "", "more()"),
    "class attribute": (
        "class C:\n    n = 0\ndef more():\n    C.n += 1\n    return C.n",
        "",
        "more()",
    ),
    "helper's array": ("", "", "bump(aid.TABLE)"),
    "late helper's array": ("def more():\n    import late\n    return bump(late.TABLE)", "", "more()"),
    "default argument": ("def more(row=[0]):\n    return bump(row)", "", "more()"),
    "closure": ("more = (lambda row: lambda: bump(row))([0])", "", "more()"),
    "function cache": ("a = functools.cache(lambda: [0])", "", "bump(a())"),
    "count": ("c = itertools.count(1)", "", "next(c)"),
    "generator": ("def g():\n    yield 1\n    yield 2\n    yield 3\nc = g()", "", "next(c)"),
    "deque": ("q = collections.deque(range(1, 9))", "", "q.popleft()"),
    "slots": ("@dataclasses.dataclass(slots=True)\nclass S:\n    a: list\ns = S([0])", "", "bump(s.a)"),
    "stream": ("import io\nf = io.StringIO('1\\n2\\n3\\n4\\n')", "", "f.readline()"),
}


@pytest.mark.parametrize("place", COUNTERS)
def test_state_is_not_carried_from_run_to_run(tmp_path, place):
    scenario = scenario_of(tmp_path, *COUNTERS[place])
    totals = [scenario.run(k).metrics["total"] for k in range(3)]
    # Nor to the next point of a study.
    assert [*totals, scenario.with_settings({"seed": 1}).run().metrics["total"]] == [3] * 4


@pytest.mark.parametrize(
    ("top", "member", "value"),
    [
        ("rng = np.random.default_rng()", "", "rng.random()"),
        ("START = random.random()", "", "START"),
        ("", "a = cached_property(lambda self: np.random.rand())", "self.a"),
        ("", "a = cached_property(lambda self: random.randrange(1))", "self.a + random.random()"),
    ],
)
def test_what_is_drawn_once_belongs_to_its_replication(tmp_path, top, member, value):
    scenario = scenario_of(tmp_path, top, member, value)
    forwards = [scenario.run(k).metrics["total"] for k in range(3)]
    backwards = [scenario.with_settings({}).run(k).metrics["total"] for k in (2, 1, 0)]
    assert forwards == backwards[::-1] and len(set(forwards)) == 3


def test_simulations_that_exist_together_share_nothing(tmp_path):
    scenario = scenario_of(tmp_path, "Holder_starts = []", value="Holder_starts.append(0) or 0")
    simulations = [scenario.simulation(k) for k in range(2)]
    lists = [simulation.protocol.agent.__globals__["Holder_starts"] for simulation in simulations]
    assert lists == [[0, 0], [0, 0]]


def test_an_earlier_result_keeps_its_values(tmp_path):
    scenario = scenario_of(tmp_path, *COUNTERS["cached array"])
    first = scenario.run()
    scenario.run()
    assert first.protocol.a.tolist() == [2]


def test_a_link_model_starts_afresh(tmp_path):
    model = "class Once(netsim.Chance):\n    seen = set()\n    def draw(self, arc, step, key):\n"
    model += "        return arc not in self.seen and not self.seen.add(arc)"
    network = {"topology": {"kind": "path", "nodes": 2}, "loss": {"kind": "mine.py:Once"}}
    scenario = scenario_of(tmp_path, model, network=network, protocol={"name": "average"}, slots=3)
    assert [scenario.run(k).messages.dropped["loss"] for k in range(3)] == [2] * 3


def test_what_no_run_changes_is_kept(tmp_path):
    log = tmp_path / "log"
    member = f"a = cached_property(lambda self: open({str(log)!r}, 'ab', 0).write(b'x') * np.ones(3))"
    scenario = scenario_of(tmp_path, member=member, value="self.a[0] + self.links.arrives[0]")
    results = [scenario.run(k) for k in range(5)] + [scenario.with_settings({"seed": 1}).simulation().run(1)]
    assert {result.metrics["total"] for result in results} == {4}
    assert len({type(result.agents[0]) for result in results}) == 1
    # Twice for the first scenario, of which once to check it, and once for the second.
    assert log.read_text() == "xxx"


def test_an_edit_never_reaches_a_scenario_that_is_loaded(tmp_path):
    scenario = scenario_of(tmp_path, *COUNTERS["late helper's array"])
    (tmp_path / "late.py").write_text("TABLE = [100]")
    assert scenario.run().metrics["total"] == 3
    with pytest.raises(netsim.InputError, match=r"late\.py has changed since the scenario was loaded"):
        scenario.run()


def test_a_patch_of_a_shipped_protocol_is_made_once_and_reaches_no_other_scenario(tmp_path):
    (tmp_path / "mine.py").write_text(
        "from protocols.averaging import Average\n"
        "CALLS, truth = [], Average.truth\n"
        "Average.truth = lambda self: CALLS.append(0) or truth(self) + 10\n"
    )
    program = """
import netsim
data = {"slots": 1, "network": {"topology": {"kind": "path", "nodes": 3}}}
patched, plain = (netsim.load(data | {"protocol": {"name": name}}) for name in ("mine.py:Average", "average"))
print([each.run().truth.item() for each in (patched, patched, plain, patched, plain)])
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout.strip() == "[11.0, 11.0, 1.0, 11.0, 1.0]", done.stderr


def test_a_library_is_not_patched_twice(tmp_path):
    patch = "import colorsys\nplain = colorsys.rgb_to_yiq\n"
    patch += "colorsys.rgb_to_yiq = lambda *given: [plain(*given)[0] + 1]"
    scenario = scenario_of(tmp_path, patch, value="0 * bump(aid.TABLE) + colorsys.rgb_to_yiq(0, 0, 0)[0]")
    assert [scenario.run(k).metrics["total"] for k in range(3)] == [2] * 3
    scenario.with_settings({"protocol": {"name": "average"}})
    assert colorsys.rgb_to_yiq(0, 0, 0)[0] == 0


@pytest.mark.parametrize(
    "protocol",
    [
        *(
            {"name": "average", "variant": name}
            for name in ("paper", "last-heard", "push-sum", "flow-updating")
        ),
        *({"name": "qd", "variant": name} for name in ("paper", "last-heard")),
        *({"name": name} for name in ("sample-usphere", "global-cost-est", "zodpo")),
    ],
    ids=lambda protocol: " ".join(protocol.values()),
)
def test_the_shipped_protocols_change_nothing_that_runs_share(protocol):
    """Scenarios rely on this, and do not watch them."""
    network = {"topology": {"kind": "ring", "nodes": 4}, "loss": 0.1}
    scenario = netsim.load({"slots": 30, "engine": "simpy", "network": network, "protocol": protocol})
    snapshot = Snapshot((scenario.protocol, scenario.network), lambda name: name.startswith("protocols."))
    for k in range(2):
        scenario.run(k)
        assert snapshot.holds()
