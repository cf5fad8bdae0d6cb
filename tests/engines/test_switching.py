"""However a run is divided among the engines, and whatever Python does meanwhile, it is the run on SimPy."""

import copy
import math
import os
import subprocess
import sys
import weakref
from typing import NamedTuple

import networkx as nx
import numpy as np
import pytest
from support import assert_identical, lossy_network

import netsim
from protocols.averaging import Average

RING = netsim.Network(nx.cycle_graph(6), delay=netsim.Uniform(0.0, 0.15))
CRASH = [netsim.Crash([0], at=0.3, until=0.6)]
STEP = [1.0]
LEVELS = np.zeros((6, 1))


def on_both(make, slots=10, **options):
    expected, found = (
        netsim.Simulation(RING, make(), engine=engine, **options).run(slots)
        for engine in ("simpy", "compiled")
    )
    assert_identical(expected, found)
    return found


class Room(netsim.World):
    def __init__(self):
        self.level = 0.0

    def advance(self, slot):
        self.level += 1

    def act(self, agent, action):
        self.level = 0.5 * self.level + action

    def observe(self, agent):
        return self.level


class Counter(netsim.Agent):
    def __init__(self, row):
        self.row, self.steps, self.keys = row, 0, [2**60 + 1, 0.5]
        self.view = self.row[:1]
        self.row[:] = 0.0

    def on_slot_start(self, net):
        self.row += net.observe()
        self.steps += 1

    def estimate(self):
        return self.row[0], self.steps


class Counting(netsim.Protocol):
    """It reaches the world, the agents and their table behind the simulation's back."""

    meddles: bool = False

    def world(self):
        self._room, self._table, self._made = Room(), np.zeros((6, 2)), []
        return self._room

    def agent(self, node):
        self._made.append(Counter(self._table[node.id]))
        self._made[-1].steps = int(self._room.level)
        return self._made[-1]

    def metrics(self, state):
        if self.meddles:
            self._room.level, self._made[1].steps = 0.5, 0.25
        steps = sum(agent.steps for agent in self._made)
        return {"level": self._room.level, "steps": steps, "view": state.agents[0].view[0]}


def test_a_crash_builds_the_agent_then_and_python_sees_all_that_it_can_reach():
    result = on_both(Counting, faults=CRASH)
    assert result.history["level"].tolist() == list(range(11))
    # Agent 0 was rebuilt when the level was 3, and ran again in the slots with levels 7 to 10.
    assert result.estimates[0].tolist() == [34, 3 + 4]
    assert result.metrics == pytest.approx(result.metrics | {"steps": 3 + 7 + 5 * 10, "view": 34})
    assert result.agents[1].keys == [2**60 + 1, 0.5]


def test_what_metrics_change_takes_effect():
    assert on_both(lambda: Counting(meddles=True)).estimates[0, 0] == 15


def test_python_sees_what_it_reaches_by_a_weak_reference():
    class Watching(Counting):
        def agent(self, node):
            self._made.append(weakref.ref(agent := Counter(self._table[node.id])))
            return agent

        def metrics(self, state):
            return {"steps": sum(agent().steps for agent in self._made)}

    assert on_both(Watching).history["steps"].tolist() == list(range(0, 66, 6))


class Peeker(netsim.Agent):
    def __init__(self, node, board):
        self.board, self.mine, self.seen = board, board[node.id], 0.0

    def on_slot_start(self, net):
        net.broadcast(net.random())

    @netsim.quiet
    def on_message(self, net, sender, value):
        self.mine[0] = value
        self.seen += self.board[sender, 0]

    def estimate(self):
        return self.seen


@pytest.mark.parametrize("is_shared", [False, True])
def test_quiet_is_not_taken_on_trust(is_shared):
    def make():
        board = np.zeros((6, 1))
        return lambda node: Peeker(node, board if is_shared else board.copy())

    assert any("quiet" in note for note in on_both(make, 50).notes) == is_shared


class Mixer(netsim.Agent):
    def __init__(self, node):
        self.total, self.best, self.todo = 0, None, [0, 1]
        self.uid = math.inf if node.id else 2**60 + 1
        self.seen = np.zeros(2)

    def on_slot_start(self, net):
        if self.todo:
            self.seen[self.todo.pop()] = 1.0
        self.total += 0.5 if net.id % 2 else 1
        net.broadcast(self.uid if net.slot % 2 else (net.id, self.seen))
        if self.best is None and net.id > 2:
            self.best = self.seen * 2

    def estimate(self):
        return self.total, self.uid % 2 if self.uid < math.inf else 0


class Rival(Mixer):
    def estimate(self):
        return -self.total, 7


def test_values_keep_their_types_from_run_to_run_and_from_engine_to_engine():
    sim, whole = (netsim.Simulation(RING, lambda node: (Mixer, Rival)[node.id == 4](node)) for _ in range(2))
    for engine in ("compiled", "compiled", "simpy", "compiled"):
        result = sim.run(duration=0.25, engine=engine)
    assert_identical(whole.run(10, engine="simpy"), result)
    assert [repr(agent.total) for agent in result.agents[:2]] == ["10", "5.0"]
    assert result.estimates[[0, 4]].tolist() == [[10, 1], [-10, 7]]
    assert result.agents[2].best is None and result.agents[3].best.tolist() == [0, 2]


class FromText(netsim.Chance):
    def __init__(self):
        self.p = "0.5"

    def draw(self, link, step, key):
        return netsim.random.uniform(key, step) < float(self.p)


def test_auto_goes_back_for_a_model_that_does_not_compile(eager):
    network, results = lossy_network(RING.topology, delay=0.08, failure=netsim.IID(0)), []
    for engine in ("simpy", "auto"):
        sim = netsim.Simulation(network, Average(), engine=engine)
        assert sim.run(duration=0.55).engine == engine.replace("auto", "compiled")
        sim.change(loss=FromText())
        results.append(sim.run(5))
    assert_identical(*results)
    assert results[1].engine != "compiled" and results[1].messages.dropped["loss"]


@pytest.mark.parametrize("seed", range(12))
def test_auto_compiles_what_lies_between_pauses(eager, seed):
    chance = np.random.default_rng(seed)
    faults = []
    for kind in (netsim.Pause, netsim.Pause, netsim.Crash, netsim.Pause):
        at = 0.05 * chance.integers(30)
        faults.append(kind([int(chance.integers(3))], at=at, until=at + 0.05 * chance.integers(1, 6)))
    expected = netsim.Simulation(RING, Average(), faults=faults, seed=seed, engine="simpy")
    found = netsim.Simulation(RING, Average(), faults=faults, seed=seed)
    engines = []
    for seconds in 0.05 * chance.integers(1, 4, size=40):
        assert_identical(expected.run(duration=seconds), result := found.run(duration=seconds))
        engines.append(result.engine)
    assert "hybrid" in engines and engines[-1] == "compiled"


def test_auto_compiles_again_within_the_run_in_which_a_pause_ends_in_mid_slot(eager, monkeypatch):
    monkeypatch.setattr("netsim.run.choice._ADVICE_EVERY", 0.0)
    faults = [netsim.Pause([1], at=0.05, until=0.25)]
    found = netsim.Simulation(RING, Average(), faults=faults).run(20)
    assert_identical(netsim.Simulation(RING, Average(), faults=faults, engine="simpy").run(20), found)
    assert found.engine == "compiled"


class Stepper(netsim.Agent):
    gain = 1.0

    def __init__(self, node, slots=99):
        self.x, self.row, self.slots = 0.0, LEVELS[node.id], slots

    def on_slot_start(self, net):
        self.x += self.gain
        assert self.x > 0 and net.slot < self.slots, "too late"
        net.broadcast(self.x)

    def on_message(self, net, sender, x):
        self.x += 0.1 * (x - self.x) + sender

    def estimate(self):
        return self.x


def test_auto_goes_back_in_mid_run_if_a_constant_changes(eager, monkeypatch):
    class Annealing(netsim.Protocol):
        def agent(self, node):
            return Stepper(node)

        def metrics(self, state):
            if state.slot >= 3:
                monkeypatch.setattr(Stepper, "gain", 1 / state.slot)
            return {}

    def run(engine):
        monkeypatch.setattr(Stepper, "gain", 1.0)
        return netsim.Simulation(RING, Annealing(), engine=engine).run(8)

    assert_identical(run("simpy"), found := run("auto"))
    assert found.programs and found.engine != "compiled"
    with pytest.raises(netsim.CompileError, match="changed during the run"):
        run("compiled")


def test_a_global_that_handlers_change_by_another_name_is_refused():
    class Aliased(Stepper):
        def on_slot_end(self, net):
            self.row += 1
            self.x += LEVELS[0, 0]

    with pytest.raises(netsim.CompileError, match="reads globals as constants"):
        netsim.Simulation(RING, Aliased, engine="compiled").run(1)


def test_a_simulation_cannot_be_copied():
    with pytest.raises(TypeError, match="cannot be copied"):
        copy.deepcopy(netsim.Simulation(RING, Average()))


def test_an_assertion_that_pytest_has_rewritten_compiles():
    sim = netsim.Simulation(RING, lambda node: Stepper(node, slots=2), engine="compiled")
    sim.run(2)
    with pytest.raises(AssertionError, match=r"test_switching.py, line \d+"):
        sim.run(1)


def test_tuples_with_other_fields_get_another_program():
    class Tuned(netsim.Agent):
        def __init__(self, tuning):
            self.tuning, self.x = tuning, 0.0

        def on_slot_end(self, net):
            self.x += self.tuning.step

    for fields in (["step", "radius"], ["radius", "step"]):
        tuning = NamedTuple("Tuning", [(name, float) for name in fields])(step=1.0, radius=100.0)
        sim = netsim.Simulation(RING, lambda node, tuning=tuning: Tuned(tuning), engine="compiled")
        assert sim.run(3).agents[0].x == 3


@pytest.mark.parametrize(
    ("setting", "told"), [("NUMBA_BOUNDSCHECK=0", "IndexError"), ("NUMBA_DISABLE_JIT=1", "NUMBA_DISABLE_JIT")]
)
def test_numbas_settings_change_no_result(setting, told):
    program = (
        "import netsim, numpy\n"
        "class Careless(netsim.Agent):\n"
        "    table = numpy.zeros(2)\n"
        "    def on_slot_end(self, net): self.table[2] = 1\n"
        "netsim.Simulation(netsim.Topology(1, []), Careless, engine='compiled').run(1)"
    )
    environment = os.environ | dict([setting.split("=")])
    done = subprocess.run([sys.executable, "-c", program], env=environment, capture_output=True, text=True)
    assert told in done.stderr.partition("Failed with seed")[0].splitlines()[-1]


def test_net_is_refused_outside_its_handler():
    class Lingerer(netsim.Agent):
        def on_start(self, net):
            sim.env.process(self.later(net))

        def later(self, net):
            yield sim.env.timeout(0.05)
            net.broadcast(1)

    sim = netsim.Simulation(RING, Lingerer, engine="simpy")
    with pytest.raises(netsim.SimulationError, match="after its handler had returned"):
        sim.run(1)


def test_a_timer_that_sets_itself_for_the_present_fires_a_nanosecond_later(engine):
    class Idler(netsim.Agent):
        calls = 0

        def on_start(self, net):
            net.set_timer(0.05)

        def on_timer(self, net, tag):
            self.calls += 1
            if net.now <= 0.05:
                net.set_timer(0.0)

    assert netsim.Simulation(RING, Idler, engine=engine).run(1).agents[0].calls == 2
