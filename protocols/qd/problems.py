"""The kinds of `problem`: each builds an MDP for a number of agents."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import Field

import netsim
from netsim import InputError, SettingError
from netsim.network.readers import read_arrays
from protocols.qd.mdp import MDP, check_entries, checked_mdp, stack_actions
from protocols.qd.rewards import gymnasium_table, read_table, toolbox_costs

Discount = Annotated[float, Field(gt=0, lt=1)]
Count = Annotated[int, Field(ge=1)]
Seed = Annotated[int, Field(ge=0)]
Size = Annotated[float, Field(ge=0)]


class Random(netsim.Settings):
    """Each pair leads to a few random states, and each agent's mean costs are uniform on [0, max_cost]."""

    kind: Literal["random"] = "random"
    states: Count = 2
    actions: Count = 2
    gamma: Discount = 0.7
    successors: Count | None = None
    max_cost: Size = 400.0
    cost_sd: Size = 40**0.5
    seed: Seed = 0

    def build(self, agents: int) -> MDP:
        from scipy.sparse import csr_array

        pairs, successors = self.states * self.actions, self.successors or min(self.states, 10)
        if successors > self.states:
            raise SettingError(("successors",), f"this cannot exceed the {self.states} states")
        check_entries(agents * pairs, "agents × states × actions")
        check_entries(pairs * successors, "states × actions × successors")
        rng = np.random.default_rng(self.seed)
        # Sorted draws, each moved up by its rank, are all different.
        targets = np.sort(rng.integers(self.states - successors + 1, size=(pairs, successors)))
        targets = (targets + np.arange(successors) + rng.integers(self.states, size=(pairs, 1))) % self.states
        chances = rng.dirichlet(np.ones(successors), pairs)
        starts = np.arange(pairs + 1) * successors
        transitions = csr_array((chances.ravel(), targets.ravel(), starts), shape=(pairs, self.states))
        cost = rng.uniform(0, self.max_cost, (agents, self.states, self.actions))
        return checked_mdp(transitions, cost, self.cost_sd, None, self.gamma, agents)


class Building(netsim.Settings):
    """The paper's smart building: one thermostat, and a sensor per agent in a warmer or a colder spot.

    The states are temperatures 1 °C apart, centred on `reference`. The actions are cool, off and heat.
    """

    kind: Literal["building"] = "building"
    levels: Annotated[int, Field(ge=2, le=1_000)] = 7
    reference: float = 21.0
    outside: float = 10.0
    spread: Size = 2.0
    sensor_sd: Size = 0.5
    energy: Size = 0.5
    gamma: Discount = 0.7
    seed: Seed = 0

    def build(self, agents: int) -> MDP:
        check_entries(agents * self.levels * 3, "agents × states × actions")
        temperature = self.reference + np.arange(self.levels) - (self.levels - 1) / 2
        push = np.array([-1, 0, 1])
        drift = np.clip(0.7 * push[:, None] + 0.02 * (self.outside - temperature), -0.9, 0.9)
        up, down = 0.05 + np.maximum(drift, 0), 0.05 + np.maximum(-drift, 0)
        here = np.arange(self.levels)
        moves = np.zeros((3, self.levels, self.levels))
        for step, chance in ((1, up), (-1, down), (0, np.maximum(1 - up - down, 0))):
            moves[:, here, np.clip(here + step, 0, self.levels - 1)] += chance
        allowed = np.ones((self.levels, 3), dtype=bool)
        allowed[0, 0] = allowed[-1, 2] = False
        spot = np.random.default_rng(self.seed).uniform(-self.spread, self.spread, (agents, 1, 1))
        # The mean and the variance of (a Gaussian reading − reference)².
        squared, noise = (temperature[:, None] + spot - self.reference) ** 2, self.sensor_sd**2
        cost = squared + noise + self.energy * np.abs(push)
        cost_sd = np.broadcast_to(np.sqrt(4 * squared * noise + 2 * noise**2), cost.shape)
        return checked_mdp(stack_actions("P", moves), cost, cost_sd, allowed, self.gamma, agents)


class Arrays(netsim.Settings):
    """`P` is actions × states × states, `cost` agents × states × actions, `allowed` states × actions."""

    kind: Literal["arrays"] = "arrays"
    P: Any
    cost: Any
    cost_sd: Any = 0.0
    allowed: Any = None
    gamma: Discount

    def build(self, agents: int) -> MDP:
        transitions = stack_actions("P", self.P)
        return checked_mdp(transitions, self.cost, self.cost_sd, self.allowed, self.gamma, agents)


class SingleAgent(netsim.Settings):
    """A problem made for one agent. `spread` gives agents different costs with the same average."""

    gamma: Discount
    cost_sd: Any = 0.0
    spread: Size = 0.0
    seed: Seed = 0

    def share(self, transitions: Any, cost: Any, allowed: Any, agents: int) -> MDP:
        if "seed" in self.model_fields_set and "spread" not in self.model_fields_set:
            raise SettingError(("seed",), "this only seeds the agents' differences; set spread too")
        check_entries(agents * cost.size, "agents × states × actions")
        shifts = np.random.default_rng(self.seed).normal(0, self.spread, (agents, *cost.shape))
        costs = cost + (shifts - shifts.mean(axis=0))
        return checked_mdp(transitions, costs, self.cost_sd, allowed, self.gamma, agents)


class Toolbox(SingleAgent):
    """Transitions `P` and rewards `R`, as pymdptoolbox takes them."""

    kind: Literal["toolbox"] = "toolbox"
    P: Any
    R: Any
    allowed: Any = None

    def build(self, agents: int) -> MDP:
        transitions = stack_actions("P", self.P)
        return self.share(transitions, toolbox_costs(transitions, self.R), self.allowed, agents)


class Gymnasium(SingleAgent):
    """A toy-text environment, by its id (`env` and `options`) or by its `table`, `env.unwrapped.P`."""

    kind: Literal["gymnasium"] = "gymnasium"
    env: str | None = None
    options: dict[str, Any] = Field(default_factory=dict)
    table: Any = None

    def build(self, agents: int) -> MDP:
        if (self.env is None) == (self.table is None) or (self.options and self.env is None):
            raise InputError('give either env, such as "FrozenLake-v1", with any options, or a table')
        table = self.table if self.env is None else gymnasium_table(self.env, self.options)
        return self.share(*read_table(table), agents)


class File(netsim.Settings):
    """An .npz or .mat file with the arrays of `Arrays`, or with `R` in place of `cost` as for `Toolbox`."""

    kind: Literal["file"] = "file"
    file: Path
    gamma: Discount | None = None
    """If given, it replaces the archive's own."""

    def build(self, agents: int) -> MDP:
        arrays: dict[str, Any] = read_arrays(self.file)
        arrays = {name: array if array.ndim else array.item() for name, array in arrays.items()}
        if self.gamma is not None:
            arrays["gamma"] = self.gamma
        if "gamma" not in arrays:
            raise SettingError(("gamma",), "this is required but missing: the discount, such as 0.7")
        form = Toolbox if "R" in arrays and "cost" not in arrays else Arrays
        try:
            return form(**arrays).build(agents)
        except InputError as error:
            raise InputError(f"{self.file}: {error}") from None


Problem = Annotated[Random | Building | File | Arrays | Toolbox | Gymnasium, netsim.ByKind()]
