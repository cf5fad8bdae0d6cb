"""The plant as agents meet it. A step costs one multiplication for each non-zero entry."""

from array import array
from typing import Any, NamedTuple

import numpy as np

from netsim import World, floats, ints, random
from protocols.zodpo.agents import zeros
from protocols.zodpo.plant import Forms, Plant


class Entry(NamedTuple):
    row: int
    column: int
    weight: float


class Term(NamedTuple):
    """Adds weight·(z[row] − row_target)·(z[column] − column_target) to an agent's cost."""

    agent: int
    row: int
    column: int
    weight: float
    row_target: float
    column_target: float


def table(kind: Any, *columns: Any) -> tuple[Any, ...]:
    """Rows of `kind` from its columns. An empty table gets a row of zeros, so that it still has a type."""
    lists = [column.tolist() or np.zeros(1, column.dtype).tolist() for column in columns]
    return tuple(map(kind, *lists))


def entries(matrix: Any) -> tuple[Entry, ...]:
    listed = matrix.tocoo()
    return table(Entry, listed.row, listed.col, listed.data)


class Equations:
    """A plant in terms of the signals z = (x, 1, u). Nothing in it changes, so all runs share one."""

    def __init__(self, plant: Plant) -> None:
        from scipy.sparse import csr_array, hstack

        self.agents, self.states = plant.agents, plant.states
        first_input = plant.states + 1
        self.start = floats(np.concatenate([plant.x0, [1.0], np.zeros(plant.inputs)]))
        # Column by column, so that entries which follow one another add to different states.
        self.dynamics = entries(hstack([plant.A, csr_array(plant.drift[:, None]), plant.B]).tocsc())
        self.noise = entries(plant.noise_factor)
        self.gain_rows = ints(plant.structure.rows + first_input)
        self.gain_columns = ints(plant.structure.columns)
        self.offsets = ints(plant.structure.offsets)
        shifted = plant.R._replace(rows=plant.R.rows + first_input, columns=plant.R.columns + first_input)
        agents, rows, columns, weights = Forms.join([plant.Q, shifted])
        target = np.concatenate([plant.target, np.zeros(1 + plant.inputs)])
        self.costs = table(Term, agents, rows, columns, weights, target[rows], target[columns])

    def __deepcopy__(self, memo: dict[int, Any]) -> "Equations":
        return self


class ClosedLoop:
    """The plant under one controller."""

    def __init__(self, equations: Equations) -> None:
        self.equations = equations
        self.gains = zeros(len(equations.gain_rows))
        self.signals = equations.start[:]
        self.next_state = zeros(equations.states)
        self.costs = zeros(equations.agents)
        self.total_cost = 0.0
        self.steps = 0

    def reset(self) -> None:
        for index in range(self.equations.states):
            self.signals[index] = self.equations.start[index]
        self.total_cost, self.steps = 0.0, 0
        self.control()

    def control(self) -> None:
        z, gains = self.signals, self.gains
        rows, columns = self.equations.gain_rows, self.equations.gain_columns
        for index in range(self.equations.states + 1, len(z)):
            z[index] = 0.0
        for index in range(len(gains)):
            z[rows[index]] += gains[index] * z[columns[index]]

    def step(self, shock: "array[float]") -> None:
        """From x(t−1) and u(t−1) to x(t), u(t) and c(t)."""
        z, x, costs = self.signals, self.next_state, self.costs
        for row, column, weight in self.equations.dynamics:
            x[row] += weight * z[column]
        for index in range(len(x)):
            z[index] = x[index] + shock[index]
            x[index] = 0.0
        self.control()
        for agent in range(len(costs)):
            costs[agent] = 0.0
        total = 0.0
        for agent, row, column, weight, row_target, column_target in self.equations.costs:
            term = weight * (z[row] - row_target) * (z[column] - column_target)
            costs[agent] += term
            total += term
        self.total_cost += total
        self.steps += 1

    def mean_cost(self) -> float:
        """Over all agents, and over the steps since the reset."""
        return self.total_cost / (max(self.steps, 1) * self.equations.agents)


class PlantWorld(World):
    """One endless episode. An action is the agent's gains, which stay in place until it crashes."""

    def __init__(self, equations: Equations) -> None:
        self.equations = equations
        self.loop = ClosedLoop(equations)
        self.normals = zeros(equations.states)
        self.shock = zeros(equations.states)
        self.mean_cost = 0.0

    def place(self, agent: int, own: "array[float]", everyone: "array[float]") -> None:
        first = self.equations.offsets[agent]
        for index in range(self.equations.offsets[agent + 1] - first):
            everyone[first + index] = own[index]

    def act(self, agent: int, action: Any) -> None:
        self.place(agent, action, self.loop.gains)

    def rest(self, agent: int) -> None:
        for index in range(self.equations.offsets[agent], self.equations.offsets[agent + 1]):
            self.loop.gains[index] = 0.0

    def settle(self, slot: int) -> None:
        if slot == 0:
            self.loop.reset()
        self.step(slot)
        self.mean_cost = self.loop.mean_cost()

    def step(self, slot: int) -> None:
        normals, shock = self.normals, self.shock
        for index in range(len(shock)):
            normals[index] = random.normal(self.key, slot, index)
            shock[index] = 0.0
        for row, column, weight in self.equations.noise:
            shock[row] += weight * normals[column]
        self.loop.step(shock)

    def cost(self, agent: int) -> float:
        return self.loop.costs[agent]
