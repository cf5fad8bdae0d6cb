"""ZODPO's world: the plant in episodes, and an onlooker's notes on them, which agents cannot see."""

import math
from array import array
from typing import Any

import numpy as np

from netsim import floats, out_of_line, random
from protocols.zodpo.agents import zeros
from protocols.zodpo.descent import Descent, Tuning
from protocols.zodpo.plant import Plant
from protocols.zodpo.stability import UNKNOWN, UNSTABLE, StabilityTest
from protocols.zodpo.world import ClosedLoop, Equations, PlantWorld

_DOUBLINGS = 40


class Centralised:
    """ZODPO by one learner that has the exact norm and the exact mean cost, on a twin of the plant."""

    def __init__(self, equations: Equations, descent: Descent) -> None:
        self.loop = ClosedLoop(equations)
        self.descent = descent
        self.gains = descent.gains
        self.direction = zeros(len(self.gains))

    def begin(self, key: int, slot: int) -> None:
        direction, square = self.direction, 0.0
        for index in range(len(direction)):
            # The draws before these are the plant's noise.
            direction[index] = entry = random.normal(key, slot, self.loop.equations.states + index)
            square += entry * entry
        for index in range(len(direction)):
            direction[index] /= math.sqrt(square)
        self.descent.perturb(self.loop.gains, direction)
        self.loop.reset()


class IterateLog:
    """Keeps the first 2·`density` iterates, then `density` evenly spaced ones as the count doubles."""

    def __init__(self, dimension: int, density: int) -> None:
        self.density = density
        self.gains = np.zeros((density * _DOUBLINGS, dimension))
        self.iterations = np.zeros(density * _DOUBLINGS, dtype=np.int64)
        """The iteration of each row, from 1; 0 for a row that is not yet used."""

    def offer(self, iteration: int, gains: "array[float]") -> None:
        row, stride = 0, 1
        while iteration > 2 * self.density * stride:
            row += self.density
            stride *= 2
        if iteration % stride == 0:
            row += iteration // stride - 1
            self.iterations[row] = iteration
            for index in range(len(gains)):
                self.gains[row, index] = gains[index]


class EpisodicWorld(PlantWorld):
    """The plant waits while agents sample a direction. An action is (Kᵢ, Kᵢ + r·Dᵢ), to note and to apply."""

    def __init__(
        self,
        plant: Plant,
        equations: Equations,
        tuning: Tuning,
        centralised: Descent | None,
        log_density: int,
    ) -> None:
        super().__init__(equations)
        self.tuning = tuning
        self.iterate = floats(plant.start)
        self.centralised = None if centralised is None else Centralised(equations, centralised)
        self.stability = StabilityTest(plant)
        self.log = IterateLog(tuning.dimension, log_density)
        self.episode_start = tuning.sphere_rounds
        self.iterations = 0
        self.plant_steps = 0
        self.has_changed = False
        self.all_are_up = True
        self.unstable_episodes = 0
        self.first_unstable_episode = 0
        self.last_unstable_episode = 0
        self.first_unstable_iterate = 0
        self.undecided = 0
        self.memo: dict[Any, Any] = {}
        """What the protocol's metrics have already worked out about this run."""

    def act(self, agent: int, action: Any) -> None:
        self.place(agent, action[0], self.iterate)
        self.place(agent, action[1], self.loop.gains)
        self.has_changed = True

    def rest(self, agent: int) -> None:
        for index in range(self.equations.offsets[agent], self.equations.offsets[agent + 1]):
            self.has_changed = self.has_changed or self.loop.gains[index] != 0
            self.iterate[index] = 0.0
        self.all_are_up = False
        super().rest(agent)

    def advance(self, slot: int) -> None:
        self.all_are_up = True

    def settle(self, slot: int) -> None:
        if slot < self.episode_start or slot >= self.tuning.last_slot:
            return
        if slot == self.episode_start:
            self.begin_episode(slot)
        if self.has_changed:
            self.judge_applied()
        self.step(slot)
        self.plant_steps += 1
        if self.centralised is not None:
            self.centralised.loop.step(self.shock)
        if self.loop.steps == self.tuning.cost_rounds:
            self.end_episode(slot)

    @out_of_line
    def begin_episode(self, slot: int) -> None:
        self.loop.reset()
        self.has_changed = True
        if self.centralised is not None:
            self.centralised.begin(self.key, slot)
        if self.log.density:
            self.log.offer(self.iterations + 1, self.iterate)
        if (
            self.all_are_up
            and not self.first_unstable_iterate
            and self.stability.verdict(self.iterate) == UNSTABLE
        ):
            self.first_unstable_iterate = self.iterations + 1

    @out_of_line
    def judge_applied(self) -> None:
        self.has_changed = False
        episode = self.iterations + 1
        if self.last_unstable_episode == episode:
            return
        verdict = self.stability.verdict(self.loop.gains)
        if verdict == UNKNOWN:
            self.undecided += 1
        elif verdict == UNSTABLE:
            self.unstable_episodes += 1
            self.last_unstable_episode = episode
            self.first_unstable_episode = self.first_unstable_episode or episode

    @out_of_line
    def end_episode(self, slot: int) -> None:
        self.iterations += 1
        self.mean_cost = self.loop.mean_cost()
        self.episode_start = slot + 1 + self.tuning.sphere_rounds
        if self.centralised is not None:
            twin = self.centralised
            twin.descent.step(twin.direction, twin.loop.mean_cost())
