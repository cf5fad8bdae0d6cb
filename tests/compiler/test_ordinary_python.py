"""Python as people write it gives the same bits on every engine, or is refused.

A compile takes seconds, so each class holds many cases.
"""

import functools
import tracemalloc
from array import array
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

import networkx as nx
import numpy as np
import pytest
from support import assert_identical

import netsim

RING = netsim.Network(nx.cycle_graph(6), delay=netsim.Uniform(0.001, 0.05))
PAIR = netsim.Network(nx.path_graph(2))


@dataclass
class Share:
    x: np.ndarray
    y: np.ndarray


class Listener(netsim.Agent):
    def __init__(self, node):
        self.inbox = {}

    def on_message(self, net, sender, message):
        self.inbox[sender] = message

    def on_slot_end(self, net):
        self.inbox.clear()


class Tracking(Listener):
    """Gradient tracking for logistic regression, as a first draft."""

    def __init__(self, node):
        super().__init__(node)
        rng = np.random.default_rng(node.id)
        self.features, self.labels = rng.normal(size=(20, 3)), rng.integers(2, size=20).astype(float)
        self.x = np.zeros(3)
        self.y = self.gradient(self.x)

    def gradient(self, x):
        return self.features.T @ (1 / (1 + np.exp(-self.features @ x)) - self.labels) / len(self.labels)

    def on_slot_start(self, net):
        net.broadcast(Share(self.x, self.y))

    def on_slot_end(self, net):
        x = self.x + sum((each.x - self.x) / 3 for each in self.inbox.values()) - 0.5 * self.y
        y = self.y + sum((each.y - self.y) / 3 for each in self.inbox.values())
        self.x, self.y = x, y + self.gradient(x) - self.gradient(self.x)
        super().on_slot_end(net)

    def estimate(self):
        return self.x


def test_a_first_draft_of_gradient_tracking_finds_the_optimum_alike_on_every_engine():
    sims = [netsim.Simulation(RING, Tracking, engine=each) for each in ("simpy", "hybrid", "compiled")]
    expected, *others = (sim.run(300) for sim in sims)
    for found in others:
        assert_identical(expected, found)
    for x in expected.estimates:
        assert np.abs(sum(agent.gradient(x) for agent in sims[0].agents)).max() < 1e-6


class Config(NamedTuple):
    rate: float
    target: np.ndarray


class Update(NamedTuple):
    value: float
    hops: int = 0


@dataclass
class Count:
    value: int


CONFIG, TABLE = Config(0.1, np.array([1.0, 2.0])), np.zeros(1)


class Relay(netsim.Agent):
    """It has no estimate, and writes a table that may be a global."""

    def __init__(self, table):
        self.table, self.weights, self.seen = table, np.zeros(50_000), 0.0

    def on_slot_end(self, net):
        self.table[0] += 1
        self.weights[0] += 1
        self.seen += TABLE[0]


class Medley(netsim.Agent):
    def __init__(self, shared):
        self.tables, self.total, self.ticks, self.last = [shared], 0.0, 0, None
        self.x, self.floors, self.chained = np.zeros(2), np.zeros(3), np.zeros(2)
        self.grid, self.row = np.zeros((2, 2)), np.zeros(2)
        self.largest = self.nested = self.tally = self.zero = 0
        self.log, self.count, self.slots, self.sieve = [], Count(0), {}, [0]

    def tick(self):
        self.ticks += 1
        return self.ticks

    def on_start(self, net):
        self.log = []

    def on_slot_start(self, net):
        net.broadcast(Update(1.5))
        self.x += CONFIG.rate * (CONFIG.target - self.x)
        self.floors = np.array([1.0, 0.3, 6.0])
        self.floors //= 0.1
        self.row = self.grid[1]
        self.grid[self.grid < net.slot] += 1.5
        self.zero = float(np.dot(-np.zeros(1), np.ones(1)))
        x = self.x
        for _ in range(3):
            self.chained = x * 2.0 + (x := x + 1.0)
        self.largest = max((self.tick() for _ in range(2)), default=self.tick())
        self.nested = sum(sum(i * j for j in range(i)) for i in range(net.slot))
        self.sieve = list(range(20))
        del self.sieve[1::3]
        del self.sieve[-2:2:-4]
        for step in range(20):
            self.slots[step * net.slot % 23] = step
            self.slots.pop(step * 5 % 23 if step % 3 else -1, None)

    def on_message(self, net, sender, update):
        self.last = update
        for table in [table for table in self.tables if len(table)]:
            table[0] += update.value + update.hops
            self.total += table[0]

    def on_slot_end(self, net):
        self.log.append(net.slot)
        self.count = Count(self.count.value + 1)
        self.tally += len(self.log) + 100 * self.count.value

    def estimate(self):
        return self.total


def mixed(edit=None, later_table=None):
    """Its metrics make the `edit` to each Medley. A Relay that is rebuilt gets the `later_table`."""
    shared, tables = np.zeros(1), [np.zeros(1)]

    class Mixed(netsim.Protocol):
        def agent(self, node):
            if node.id:
                return Medley(shared)
            return Relay(tables.pop() if tables else np.zeros(1) if later_table is None else later_table)

        def metrics(self, state):
            for agent in list(state.agents)[1:] if edit else ():
                edit(agent)
            return {}

    return Mixed()


def attributes(sim):
    return repr(
        [
            {k: np.asarray(v).tolist() if hasattr(v, "dtype") else v for k, v in vars(agent).items()}
            for agent in sim.agents[1:]
        ]
    )


@pytest.mark.parametrize(
    "edit",
    [None, lambda agent: agent.log.clear(), lambda agent: setattr(agent.count, "value", 0)],
    ids=["no edit", "a list that a handler made", "a dataclass that a handler made"],
)
def test_a_medley_runs_alike_whatever_metrics_edit(edit):
    sims = [
        netsim.Simulation(RING, mixed(edit), engine=each, record_every=0.2) for each in ("simpy", "compiled")
    ]
    assert_identical(*(sim.run(8) for sim in sims))
    assert attributes(sims[0]) == attributes(sims[1])
    assert all(
        agent.row.base is not None and np.shares_memory(agent.row, agent.grid) for agent in sims[1].agents[1:]
    )


def test_a_rebuilt_agent_cannot_change_a_global_unnoticed():
    crash = netsim.Crash([0], at=0.15, until=0.25)
    sim = netsim.Simulation(
        RING, mixed(later_table=TABLE), engine="compiled", faults=[crash], record_every=9.0
    )
    with pytest.raises(netsim.CompileError, match="also changed through an attribute"):
        sim.run(9)


def test_agents_that_crashes_replace_are_let_go():
    faults = [netsim.Crash([0], at=0.2 * k + 0.05, until=0.2 * k + 0.15) for k in range(150)]
    sim = netsim.Simulation(RING, mixed(), engine="compiled", faults=faults, record_every=99.0)
    sim.run(1)
    tracemalloc.start()
    try:
        sim.run(300)
        assert tracemalloc.get_traced_memory()[1] < 150 * 8 * 50_000 / 2
    finally:
        tracemalloc.stop()


class Board(netsim.World):
    def __init__(self):
        self.board = None

    def advance(self, slot):
        self.board = np.zeros(1)

    def observe(self, agent):
        return self.board


class Stricter(netsim.Agent):
    """With `case` 0, messages change an array that the world makes later. Each other case raises."""

    def __init__(self, case):
        self.case, self.x, self.last, self.picked = case, 0.0, None, np.zeros(1, int)

    def on_slot_start(self, net):
        net.broadcast(1.0)
        if self.case == 1:
            self.x += 2**-net.slot
        elif self.case == 2:
            self.x += np.array_equal(self.last, self.picked)
            self.last = self.picked
        elif self.case == 3:
            self.picked = np.array([k for k in range(3) if k > net.slot])
        elif self.case == 4:
            self.x = netsim.random.gamma(1, net.slot, self.x)

    def on_message(self, net, sender, payload):
        board = net.observe()
        board[0] += payload
        self.x += board[0]

    def estimate(self):
        return self.x


class OnBoard(netsim.Protocol):
    case: int

    def agent(self, node):
        return Stricter(self.case)

    def world(self):
        return Board()


def test_an_array_that_the_world_makes_later_is_shared():
    assert_identical(
        *(netsim.Simulation(RING, OnBoard(case=0), engine=e).run(5) for e in ("simpy", "compiled"))
    )


@pytest.mark.parametrize(
    ("case", "words"), [(1, "negative"), (2, "None is used"), (3, "another type"), (4, "shape")]
)
def test_compiled_code_raises_where_it_cannot_give_pythons_answer(case, words):
    with pytest.raises((ValueError, TypeError), match=words):
        netsim.Simulation(RING, OnBoard(case=case), engine="compiled").run(5)


class Role(IntEnum):
    LEADER = 1


class Converged(Exception):
    pass


COUNT, MODE = 0, "fast and lossy"


def obstacles():
    tickets = 0

    class Obstacles(netsim.Agent):
        """Each line with a comment is refused in those words."""

        def __init__(self, node):
            self.x, self.role, self.items, self.table = 0, None, [1.0], array("d", [0.0])

        @functools.cached_property
        def baseline(self):
            raise AssertionError("this was run before its time")

        def on_slot_start(self, net):
            if net.slot == 1:
                self.outer()
            elif net.slot == 2:
                self.inner()
            elif net.slot == 3:
                self.counted()
            elif net.slot == 4:
                self.others()

        def outer(self):
            nonlocal tickets
            tickets += 1  # belongs to an outer function

        def inner(self):
            count = 1

            def take():
                nonlocal count
                count += 1  # belongs to an outer function
                return count

            self.x = count * take()

        def counted(self):
            global COUNT
            COUNT += 1  # a global cannot be assigned

        def others(self):
            CONFIG.target[0] += 1  # read-only
            self.role = Role.LEADER  # is an Enum
            self.x = self.baseline  # is a cached_property
            self.items += np.ones(1)  # turns a list into an array
            np.asarray(self.table)[0] = 1.0  # is a view of it
            self.x = "lossy" in MODE  # cannot look into text
            if self.x:
                raise Converged("done")  # one of Python's own exceptions

    return Obstacles


def test_what_would_differ_is_refused_with_its_line():
    sim = netsim.Simulation(PAIR, obstacles())
    sim.agents[0].baseline = 0
    with pytest.raises(netsim.CompileError) as caught:
        sim.run(1, engine="compiled")
    lines = str(caught.value).splitlines()
    refused = [(text, source.split("  # ")[1]) for text, source in zip(lines[::2], lines[1::2], strict=False)]
    assert len(refused) == 10, caught.value
    assert all(words in text for text, words in refused)
    assert sim.run(1).engine != "compiled"


def test_a_slot_handler_that_is_added_between_runs_is_called():
    class Idle(netsim.Agent):
        calls = 0

    class Busy(Idle):
        def on_slot_end(self, net):
            self.calls += 1

    sim = netsim.Simulation(PAIR, Idle, engine="simpy")
    sim.run(2)
    sim.agents[0].__class__ = Busy
    sim.run(100)
    assert sim.agents[0].calls == 100


class Overlapping(netsim.Agent):
    def __init__(self, node):
        self.grid = np.arange(9.0).reshape(3, 3)

    def on_slot_start(self, net):
        self.grid[1, :] = self.grid[:, 2]
        self.grid[0, 1:] = self.grid[0, :-1]
        self.grid[::-1] = self.grid
        flat = self.grid.ravel()
        later, earlier = flat[1:], flat[:-1]
        later += 0.5 * earlier - 1
        earlier *= later / 7 + earlier
        self.grid -= self.grid[0] * 0.25 + self.grid[:1]
        self.grid /= 1 + flat[:1] * flat[:1]
        self.grid += np.arange(3) * 0.5

    def estimate(self):
        return self.grid


def test_a_part_of_an_array_is_assigned_from_the_same_array_as_numpy_does_it():
    expected = Overlapping(None)
    expected.on_slot_start(None)
    found = netsim.Simulation(netsim.Topology(1, []), Overlapping, engine="compiled").run(1)
    assert found.estimates[0].tolist() == expected.grid.ravel().tolist()
