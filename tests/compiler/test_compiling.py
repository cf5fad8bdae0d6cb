"""Compiled code gives Python's answer, or one short error. It is never stale."""

import math
import os
import subprocess
import sys
import textwrap
from typing import NamedTuple

import networkx as nx
import numpy as np
import pytest
from support import lossy_network

import netsim
from netsim.scenario.user_code import import_file

PAIR = netsim.Network(nx.path_graph(2))
TABLE = np.array([1.5, 2.5])


def run(agent, engine, slots=2):
    return netsim.Simulation(PAIR, agent, engine=engine).run(slots)


def halve(x, by=2.0):
    return x / by


class Point(NamedTuple):
    x: float
    count: int


class Tally:
    def __init__(self):
        self.total = 0.0

    def add(self, value):
        self.total += value


class Base(netsim.Agent):
    calls = 0

    def on_slot_end(self, net):
        self.calls += 1


class Calculator(Base):
    """With `mistake` 0 it computes; each other number makes one mistake that Python raises on."""

    def __init__(self, node, mistake=0, shared=None):
        self.node, self.mistake, self.label = node, mistake, {"never": "read"}
        self.data = np.random.default_rng(node.id).normal(size=1003)
        self.out = np.zeros((300, 16))
        self.point, self.tally, self.numbers = Point(0.0, 0), Tally(), [0.1] * 10
        self.shared = [0] if shared is None else shared
        self.kept, self.alias = np.zeros(2), np.zeros(2)
        self.grid = np.array([[1.0, 2.0], [3.0, 7.0]])
        self.row = self.grid[0]
        self.absent, self.big = None, 2**62

    @property
    def doubled(self):
        return 2 * self.node.id

    def on_slot_start(self, net):
        if self.mistake:
            return self.go_wrong(net)
        for row in range(len(self.out)):
            x, part, out = net.normal(), self.data[: 1 + 3 * row], self.out[row]
            out[0], out[1], out[2], out[3] = x**2, x**3, abs(x) ** 0.5, 2.0**x
            out[4], out[5], out[6] = np.sum(part), part.mean(), (part * part).sum()
            out[7], out[8] = math.exp(x) + math.log(abs(x)), math.tanh(x) + math.sin(x) * math.cos(x)
            out[9], out[10] = max(x, math.nan), min(math.nan, x)
            out[11], out[12] = x % 0.3 + x // 0.3, -row % 7 + -row // 7 + round(x) + row**3
            out[13], out[14] = (
                math.fsum(self.numbers) + math.fsum(part * 1e3) + sum(part) + max(self.numbers),
                halve(x) + halve(x, by=3.0) + TABLE[1],
            )
            out[15] = (
                np.clip(np.arange(3), 0.5, x)[0] + (part**2)[-1] + self.doubled + (1 in self.node.neighbors)
            )
        self.grid -= self.grid[0]
        self.grid += self.grid.T
        self.grid[0] = 0.5 * self.grid[1] + 0.5 * self.bumped()
        self.row = self.grid[1]
        self.tally.add(sum([int(value) for value in self.numbers]))
        self.point = Point(self.point.x + 0.5, self.point.count + 1)
        self.tally.add(self.point.x)
        self.numbers.append(net.random())
        self.shared.append(self.node.id)
        self.alias = self.kept
        self.kept[0] += 1
        if self.absent is not None:
            self.absent.anything()

    def bumped(self):
        self.grid += 1.0
        return self.grid[1]

    def on_slot_end(self, net):
        Base.on_slot_end(self, net)

    def go_wrong(self, net):
        zero = self.tally.total
        if self.mistake == 1:
            self.tally.add(self.data[1003 + net.slot])
        elif self.mistake == 2:
            self.tally.add(self.numbers[-11])
        elif self.mistake == 3:
            self.tally.add(1.0 / zero)
        elif self.mistake == 4:
            self.tally.add(math.sqrt(zero - 1))
        elif self.mistake == 5:
            self.tally.add((1e200 + zero) ** 2)
        elif self.mistake == 6:
            self.tally.add(math.log(zero))
        elif self.mistake == 7:
            self.tally.add(math.exp(1000 + zero))
        elif self.mistake == 8:
            self.tally.add(int(math.nan + zero))
        elif self.mistake == 9:
            net.send(self.node.id, 1.0)
        elif self.mistake == 10:
            net.set_timer(-1.0)
        elif self.mistake == 11:
            self.tally.add(net.sent_slot)
        elif self.mistake == 12:
            if zero:
                step = 1.0
            self.tally.add(step)
        elif self.mistake == 13:
            self.kept += self.data
        elif self.mistake == 14:
            self.big *= 2


def test_arithmetic_and_objects_behave_as_in_python():
    results = []
    for engine in ("simpy", "compiled"):
        log = [0]
        results.append(run(lambda node, log=log: Calculator(node, shared=log), engine, slots=3))
        assert log == [0, 0, 1, 0, 1, 0, 1]
    for plain, compiled in zip(results[0].agents, results[1].agents, strict=True):
        np.testing.assert_array_equal(plain.out, compiled.out)
        assert (compiled.point, compiled.tally.total, compiled.calls) == (Point(1.5, 3), 3.0, 3)
        np.testing.assert_array_equal(plain.grid, compiled.grid)
        assert np.shares_memory(compiled.row, compiled.grid[1])
        assert compiled.numbers == plain.numbers
        assert compiled.alias is compiled.kept
        assert compiled.kept[0] == 3


@pytest.mark.parametrize(
    ("mistake", "error"),
    list(
        enumerate(
            [IndexError, IndexError, ZeroDivisionError, ValueError, OverflowError, ValueError, OverflowError]
            + [ValueError]
            + [netsim.SimulationError] * 3
            + [UnboundLocalError, ValueError],
            start=1,
        )
    ),
)
def test_both_engines_raise_the_same_errors(engine, mistake, error):
    with pytest.raises(error):
        run(lambda node: Calculator(node, mistake), engine)


def test_the_exact_sum_is_fsum():
    from netsim.compiler.codegen.sums import _exact_sum

    rng = np.random.default_rng(0)
    cases = [[], [1e16, 1.0, 1e-16], [1e16, -1.0, -1e-16], [1e100, 1.0, -1e100], [math.inf, 1.0]]
    cases += [(rng.integers(-3, 4, 6) * 2.0 ** rng.integers(-60, 60, 6)).tolist() for _ in range(5000)]
    assert [_exact_sum(case) for case in cases] == [math.fsum(case) for case in cases]


def test_an_integer_overflow_stops_the_run_and_names_its_line():
    with pytest.raises(OverflowError, match=r"64 bits.*test_compiling.py, line \d+"):
        run(lambda node: Calculator(node, 14), "compiled")


HEADER = """
import math, numba, random
import numpy as np
import netsim

LIMITS, GAINS, fast = {"a": 1}, (np.float32(0.1),), numba.njit(fastmath=True)(lambda x: x)

class Mine(netsim.Agent):
    limit = 1

    def __init__(self, node):
        self.count, self.x, self.vector, self.seen, self.items, self.best = 0, 0.0, np.ones(3), {}, [0], None

    def on_message(self, net, sender, value: float):
        pass

    def on_slot_start(self, net):
"""


def written(tmp_path, line):
    (tmp_path / "mine.py").write_text(f"{HEADER}        {line}\n")
    return import_file(tmp_path / "mine.py").Mine


@pytest.mark.parametrize(
    ("line", "mend"),
    [
        ("self.later = 1", "Set it in __init__"),
        ("self.items = 1", "holds a list"),
        ("net.broadcast('hello')", "cannot be sent"),
        ("net.set_timer(1.0, 'retry')", "tag must be a number"),
        ("self.x = (self.vector[0] > 0) + (self.vector[1] > 0)", "Convert bools with int()"),
        ("self.x = self.vector is self.vector", "can only test for None"),
        ("self.x = self.vector.astype('float32')[0]", "Use float64"),
        ("self.x = np.arange(0.0, 1.0, 0.1)[3]", "range of integers"),
        ("self.x = self.vector[::2].ravel()[0]", "Take a .copy()"),
        ("Mine.limit += 1", "cannot change a class"),
        ("self.seen['a'] = 2", "keys must be numbers"),
        ("self.x = LIMITS['a']", "the global `LIMITS` is or holds a dict"),
        ("self.x = math.hypot(1, 2)", "Use np.hypot"),
        ("self.x = random.random()", "Use net.random()"),
        ("self.x = np.random.normal()", "Use net.random()"),
        ("self.x = max(self.items, key=lambda item: -item)", "compare tuples"),
        ("self.x = GAINS[0]", "holds a float32"),
        ("self.x = fast(1.0)", "Remove its decorator"),
        ("self.x = missing", "`missing` is not defined"),
        ("self.on_slot_start(net)", "calls itself"),
    ],
)
def test_what_cannot_compile_gets_one_short_message(tmp_path, line, mend):
    with pytest.raises(netsim.CompileError) as caught:
        run(written(tmp_path, line), "compiled")
    message = str(caught.value)
    assert message.startswith("mine.py, line 18: ")
    assert mend in message
    assert len(message) < 350


class Body(netsim.Agent):
    def __init__(self, node, start=0.0):
        self.state = np.full(4, start)
        self.position = self.state[:2]
        self.gain = 1.0
        self.steps = 0

    def on_slot_start(self, net):
        self.position += self.gain * TABLE[0]
        self.steps += 1

    def estimate(self):
        return self.state


def test_a_restart_restores_views_and_edited_attributes(engine):
    crashes = [netsim.Crash([0], at=at, until=at + 0.1) for at in (0.3, 0.7)]
    sim = netsim.Simulation(PAIR, Body, engine=engine, faults=crashes)
    sim.run(1)
    sim.agents[0].gain = 100.0
    sim.run(4)
    result = sim.run(5)
    assert result.estimates.tolist() == [[3, 3, 0, 0], [15, 15, 0, 0]]
    assert (result.agents[0].gain, result.agents[0].steps) == (1, 2)


class Relay(netsim.Agent):
    def __init__(self, node):
        # Too large to be kept for reuse.
        self.own = self.heard = np.zeros(300)

    def on_slot_start(self, net):
        self.own = self.own + 1.0
        net.broadcast(self.own)

    def on_message(self, net, sender, values):
        self.heard = values


def test_arrays_made_by_compiled_code_outlive_it_and_are_all_freed():
    program = (
        "import gc, sys, netsim; sys.path.append('..'); from test_compiling import Relay\n"
        "from numba.core.runtime import rtsys\n"
        "network = netsim.Network(netsim.Topology(2, [(0, 1)]), delay=netsim.Constant(0.25))\n"
        "sim = netsim.Simulation(network, Relay, engine='compiled')\n"
        "sim.run(5); heard = sim.run(5).agents[0].heard\n"
        "del sim; gc.collect(); print(heard[:3]); del heard\n"
        "counts = rtsys.get_allocation_stats(); print(counts.alloc > 0, counts.alloc - counts.free)"
    )
    environment = os.environ | {"NUMBA_NRT_STATS": "1"}
    output = subprocess.check_output(
        [sys.executable, "-c", program], cwd=os.path.dirname(__file__), env=environment
    )
    assert output.decode().split("\n")[:2] == ["[8. 8. 8.]", "True 0"]


def test_objects_that_the_first_agent_lacks_are_compiled_too():
    class Keeper(netsim.Agent):
        def __init__(self, node):
            self.tallies = [Tally() for _ in range(node.id)]

        def on_slot_end(self, net):
            for tally in self.tallies:
                tally.add(1.5)

    assert run(Keeper, "compiled").agents[1].tallies[0].total == 3


def test_metrics_see_the_parts_of_the_world_as_they_are(engine):
    class Till(netsim.World):
        def __init__(self):
            self.tally, self.log = Tally(), []

        def advance(self, slot):
            self.tally.add(2.0)
            self.log.append(1.0)

    class Counting(netsim.Protocol):
        def agent(self, node):
            return Base(node)

        def world(self):
            return Till()

        def metrics(self, state):
            return {"total": state.world.tally.total + len(state.world.log)}

    result = netsim.Simulation(lossy_network(PAIR.topology), Counting(), engine=engine).run(3)
    assert result.history["total"].tolist() == [0, 3, 6, 9]


def test_every_obstacle_is_listed_at_once(tmp_path):
    lines = "self.seen[self.vector] = 2\n        self.x = missing\n        self.later = random.random()"
    with pytest.raises(netsim.CompileError) as caught:
        run(written(tmp_path, lines), "compiled")
    assert all(part in str(caught.value) for part in ("keys must be numbers", "`missing`", "net.random()"))


def test_the_fingerprint_follows_helpers_constants_and_closures(tmp_path):
    from netsim.compiler.reach import Entries, Reach

    def fingerprint(helper="return x + STEP", step=1, table=1, closed=1, default=1, unrelated=1):
        source = f"import numpy as np\nSTEP = {step}\nTABLE = np.array([{table}])\n"
        (tmp_path / "aid.py").write_text(source + f"def bump(x, y={default}):\n    {helper}\n")
        (tmp_path / "main.py").write_text(
            f"import aid\nOTHER = {unrelated}\n"
            f"def make(closed):\n    return lambda: aid.bump(aid.TABLE[0] + closed)\nentry = make({closed})\n"
        )
        return Reach(Entries(*[import_file(tmp_path / "main.py").entry] * 3)).fingerprint()

    edits = [{}, {"helper": "return x - STEP"}, {"step": 1.0}, {"table": 2}, {"closed": 2}, {"default": 2}]
    edits += [{"helper": f"return sum(each + {number} for each in (x, y))"} for number in (1, 2)]
    assert len({fingerprint(**edit) for edit in edits}) == len(edits)
    assert fingerprint() == fingerprint(unrelated=2)


def test_the_cache_is_reused_and_survives_edits_damage_and_no_room(tmp_path):
    script = tmp_path / "job.py"

    def launch(step, nodes, cache):
        script.write_text(
            textwrap.dedent(f"""
            import sys, netsim
            STEP = {step}
            class Adder(netsim.Agent):
                def __init__(self, node): self.total = 0
                def on_slot_end(self, net): self.total += STEP
            topology = netsim.Topology(int(sys.argv[1]), [(0, 1)])
            print(netsim.Simulation(topology, Adder, engine="compiled").run(5).agents[0].total)
            """)
        )
        environment = os.environ | {"NETSIM_CACHE": str(cache)}
        done = subprocess.run(
            [sys.executable, script, str(nodes)], env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return int(done.stdout), "Compiling Adder" in done.stderr

    cache = tmp_path / "cache"
    assert launch(1, 2, cache) == (5, True)
    assert launch(1, 9, cache) == (5, False)
    (stored,) = cache.glob("*.program")
    stored.write_bytes(stored.read_bytes()[:1000])
    assert launch(1, 2, cache) == (5, True)
    assert launch(2, 2, script / "not-a-folder") == (10, True)
