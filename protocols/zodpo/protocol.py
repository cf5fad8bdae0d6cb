"""`zodpo`: its settings, and its results measured against the model."""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, PositiveFloat

import netsim
from netsim import SettingError, floats
from protocols.array_types import Floats
from protocols.zodpo.agents import Learner
from protocols.zodpo.descent import BaselineDescent, Descent, Tuning
from protocols.zodpo.episodes import EpisodicWorld
from protocols.zodpo.radius import PROBES, telling_radii, trials
from protocols.zodpo.stability import MAX_SQUARED_STATES
from protocols.zodpo.subroutines import OnPlant, joined
from protocols.zodpo.theory import Objective

_CAP_FACTOR = 50
_UNMIXED = 0.1
_MAX_COUNT = 10**9
_OWN_SETTINGS = {
    "paper": ("step_size", "cost_cap"),
    "baseline": ("relative_step", "radius_growth", "radius_scales"),
}


class ZODPO(OnPlant):
    """Zero-order distributed policy optimisation. Each agent controls a part of one linear system, the
    plant. Together they try a random change to their controllers, average its cost, and step downhill.

    A setting that is left out comes from the plant.
    """

    agents_agree = False
    stops_when_diverged = True
    keeps_theory: ClassVar[bool] = True
    plain_facts = ("dimension", "start_cost", "optimum", "lqr_cost")
    meanings: ClassVar[dict[str, str]] = {
        "gradient=paper": "The published rule. A step is in proportion to the cost of the trial.",
        "gradient=baseline": "A step is in proportion to how far the trial's cost is from the recent ones.",
        "error": "How much more the agents' controller costs than the best of its structure: 0.01 is 1%.",
        "cost": "The exact long-run cost of the agents' controller. It is infinite if that is unstable.",
        "optimum": "The cost of the best controller of this structure that was found from the model.",
        "gradient_squared": "The squared length of the cost's exact gradient, which is 0 at an optimum.",
        "mean_gradient_squared": "The mean of the squared gradient over the steps so far, from a sample.",
        "centralised_cost": "The cost that one learner reaches with exact averaging and no network.",
        "measured_cost": "The mean cost that the last trial really had.",
        "unstable_episodes": "In how many trials the controller was unstable.",
        "iterations": "How many steps of learning were taken.",
        "plant_steps": "For how many steps the plant was run.",
    }

    gradient: Literal["paper", "baseline"] = "paper"
    """How a cost becomes a step: by the poster's rule, or by how far it is from the recent costs."""
    radius: float | None = Field(default=None, gt=0)
    """r, the radius of a trial. For `baseline`, what it is at first."""
    step_size: float | None = Field(default=None, ge=0)
    """η, the step of the poster's rule."""
    cost_cap: float | None = Field(default=None, gt=0)
    """J̄, the cost at which the poster's rule truncates an estimate."""
    relative_step: float = Field(default=0.4, ge=0)
    """ρ: the typical length of `baseline`'s steps before they fall, as a share of r."""
    radius_growth: float = Field(default=0.08, ge=0, lt=1)
    """`baseline` keeps r at least this share of the distance from K₀."""
    radius_scales: list[PositiveFloat] | None = None
    """For `baseline`, the multiple of r for each input's gains. From the model if r is, and otherwise 1."""
    sphere_rounds: int | None = Field(default=None, ge=1, le=_MAX_COUNT)
    """T_S, the slots of SampleUSphere in each iteration."""
    cost_rounds: int | None = Field(default=None, ge=1, le=_MAX_COUNT)
    """T_J, the slots of GlobalCostEst in each iteration."""
    iterations: int | None = Field(default=None, ge=1, le=_MAX_COUNT)
    """T_G, the number of iterations. If it is given, agents stop there however long the run is."""
    centralised: bool = True
    """Whether a centralised learner with exact averaging runs alongside, on the same noise."""

    def check(self) -> None:
        super().check()
        if self.radius_scales is not None:
            if len(self.radius_scales) != self.plant.inputs:
                raise SettingError(("radius_scales",), f"give one for each of the {self.plant.inputs} inputs")
            if self.radius is None:
                raise SettingError(("radius_scales",), "these are multiples of radius, so give that too")
        _ = self.tuning

    def _chosen(self, name: str) -> float:
        value = getattr(self, name)
        if name == "radius" and self._radii_from_model:
            value = self._radii_from_model[0]
        if value is None:
            value = self.problem.tuning(self.plant.agents).get(name)
        if value is None and name == "cost_cap" and self.start_cost:
            value = _CAP_FACTOR * self.start_cost
        if value is None:
            raise SettingError((name,), "this is required, because no default suits every plant")
        return value

    @cached_property
    def _radii_from_model(self) -> tuple[float, Floats] | None:
        if self.gradient == "baseline" and self.radius is None and self.objective and self.start_cost:
            return telling_radii(self.objective, self.start_cost)
        return None

    @cached_property
    def _scales(self) -> Floats:
        if self.gradient == "baseline" and self.radius_scales is not None:
            return np.array(self.radius_scales)
        return self._radii_from_model[1] if self._radii_from_model else np.ones(self.plant.inputs)

    @cached_property
    def tuning(self) -> Tuning:
        radius = float(self._chosen("radius"))
        if self.gradient == "paper":
            step_size, cap = float(self._chosen("step_size")), float(self._chosen("cost_cap"))
        else:
            step_size, cap = self.relative_step, math.inf
        sphere, cost = int(self._chosen("sphere_rounds")), int(self._chosen("cost_rounds"))
        last_slot = 2**62 if self.iterations is None else self.iterations * (sphere + cost)
        return Tuning(radius, step_size, cap, sphere, cost, last_slot, len(self.plant.start))

    def default_slots(self) -> int:
        return int(self._chosen("iterations")) * (self.tuning.sphere_rounds + self.tuning.cost_rounds)

    def descent(self, gains: array[float], scales: array[float]) -> Descent:
        """The rule that moves these gains: one agent's, or all of them for the centralised learner."""
        if self.gradient == "paper":
            return Descent(gains, scales, self.tuning)
        return BaselineDescent(gains, scales, self.tuning, self.radius_growth)

    def learner(self, kind: Callable[..., Learner], node: netsim.Node, *more: Any) -> Learner:
        """`kind(node, averager, descent, *more)`, with a fresh averager and descent."""
        first, last = self.plant.structure.offsets[node.id : node.id + 2]
        scales = floats(self._scales[self.plant.structure.rows[first:last]])
        return kind(node, self.averager(node), self.descent(self.own_gains(node), scales), *more)

    def agent(self, node: netsim.Node) -> Learner:
        return self.learner(Learner, node)

    def world(self) -> EpisodicWorld:
        # Fewer iterates of a larger plant go into the mean of ‖∇J‖², to keep it cheap beside the run.
        density = 0 if self.objective is None else min(max(60_000 // max(self.plant.B.shape) ** 2, 2), 256)
        scales = floats(self._scales[self.plant.structure.rows])
        centralised = self.descent(floats(self.plant.start), scales) if self.centralised else None
        return EpisodicWorld(self.plant, self.equations, self.tuning, centralised, density)

    @cached_property
    def optimum(self) -> float | None:
        return None if self.objective is None else self.objective.cost(self.objective.best_gains)

    def truth(self) -> Floats | None:
        return None if self.objective is None else self.objective.best_gains

    def metrics(self, state: netsim.State) -> dict[str, float]:
        world = state.world
        metrics = {} if self.objective is None else self._exact_metrics(self.objective, state)
        return metrics | {
            "measured_cost": world.mean_cost if world.iterations else math.nan,
            "unstable_episodes": world.unstable_episodes or (math.nan if world.undecided else 0),
            "iterations": world.iterations,
            "plant_steps": world.plant_steps,
        }

    def _of_those_up(self, gains: Floats, state: netsim.State) -> Floats:
        return np.where(np.repeat(state.alive, np.diff(self.plant.structure.offsets)), gains, 0)

    def _exact_metrics(self, objective: Objective, state: netsim.State) -> dict[str, float]:
        world, optimum = state.world, self.optimum or 0.0
        cost, squared = _recall(objective, world, "agents", self._of_those_up(joined(state.estimates), state))
        metrics = {
            "error": cost / optimum - 1 if optimum else cost,
            "cost": cost,
            "optimum": optimum,
            "gradient_squared": squared,
            "mean_gradient_squared": _mean_gradient_squared(objective, world, squared),
        }
        if world.centralised is not None:
            gains = np.array(world.centralised.gains)
            metrics["centralised_cost"] = _recall(objective, world, "centralised", gains)[0]
        return metrics

    def diverged(self, state: netsim.State) -> bool:
        """Whether an iterate has ever been unstable. An unstable trial alone is only counted."""
        if state.world.first_unstable_iterate:
            return True
        gains = self._of_those_up(joined(state.estimates), state)
        if self.objective is None:
            is_unstable = self.plant.is_stable(gains) is False
        else:
            is_unstable = _recall(self.objective, state.world, "agents", gains)[0] == math.inf
        # Where K₀ too needs the agents that are down, learning is not to blame.
        return is_unstable and bool(self.plant.is_stable(self._of_those_up(self.plant.start, state)))

    def details(self, state: netsim.State) -> dict[str, Any]:
        world = state.world
        iterate = world.first_unstable_iterate or (world.iterations + 1 if self.diverged(state) else None)
        scales = None if (self._scales == 1).all() else self._scales.tolist()
        in_force = dict(self) | self.tuning._asdict() | {"radius_scales": scales}
        names = "radius", *_OWN_SETTINGS[self.gradient], "sphere_rounds", "cost_rounds"
        return {
            "any_unstable": bool(world.unstable_episodes) or (None if world.undecided else False),
            "first_unstable_episode": world.first_unstable_episode or None,
            "first_unstable_iterate": iterate,
            "settings": {name: in_force[name] for name in names},
        }

    def theory(self) -> dict[str, Any]:
        return super().theory() | {
            "dimension": self.tuning.dimension,
            "start_cost": self.start_cost,
            "optimum": self.optimum,
            "lqr_cost": None if self.objective is None else self.objective.lqr_cost,
        }

    def notes(self) -> list[str]:
        notes, tuning = super().notes(), self.tuning
        for gradient, names in _OWN_SETTINGS.items():
            given = [name for name in names if getattr(self, name) != type(self).model_fields[name].default]
            if given and gradient != self.gradient:
                notes.append(
                    f'Only gradient = "{gradient}" uses {" and ".join(given)}, so this run does not.'
                )
        if self.start_cost is not None and tuning.cost_cap < _CAP_FACTOR * self.start_cost:
            stuck = " Below J₀ even the first steps ignore the cost." * (tuning.cost_cap < self.start_cost)
            notes.append(
                "ZODPO's convergence theorem needs a cap on costs of 50 times the first controller's cost "
                f"(J̄ ≥ 50·J₀ = {_CAP_FACTOR * self.start_cost:.5g}), but cost_cap is {tuning.cost_cap:g}. "
                "Truncation may bias the gradient, and neither stability nor convergence is "
                f"guaranteed.{stuck}"
            )
        if self.rho_w is not None and self.rho_w**tuning.sphere_rounds > _UNMIXED:
            notes.append(
                f"sphere_rounds = {tuning.sphere_rounds} is few for a mixing rate ρ_W of {self.rho_w:.7g}: "
                f"even an ideal network keeps up to {self.rho_w**tuning.sphere_rounds:.0%} of its "
                "disagreement, so the direction of a trial may be off the sphere of length 1."
            )
        if self.plant.states > MAX_SQUARED_STATES:
            notes.append(
                f"With more than {MAX_SQUARED_STATES} states, the controllers between records get only a "
                "quick test of stability. If it cannot tell, unstable_episodes is NaN."
            )
        elif unstable := self._unstable_probes():
            theorem = ", and ZODPO's convergence theorem needs all to be stable" * (self.gradient == "paper")
            notes.append(
                f"The radius r = {tuning.radius:g} is too large for K₀, the first controller: {unstable} of "
                f"{PROBES} random trials at that distance are unstable{theorem}."
            )
        if self.objective is not None and math.isnan(self.objective.lqr_cost):
            notes.append(
                "The Riccati equation has no stabilising solution here, so the cost of the best centralised "
                "controller (the LQR bound) is not known."
            )
        return notes + self.size_notes(
            "cost, optimum, error and the gradient are left out; see measured_cost"
        )

    def _unstable_probes(self) -> int:
        assert self.objective is not None
        return int(np.isinf(trials(self.objective, self.tuning.radius * self._scales)[0]).sum())


def _recall(objective: Objective, world: EpisodicWorld, name: str, gains: Floats) -> tuple[float, float]:
    """J and ‖∇J‖², which are worked out again only if the gains have changed since the last record."""
    if world.memo.get(name, [None])[0] != gains.tobytes():
        (cost,), (gradient,) = objective.evaluate(gains[None])
        world.memo[name] = gains.tobytes(), float(cost), float(np.square(gradient).sum())
    return world.memo[name][1:]


def _mean_gradient_squared(objective: Objective, world: EpisodicWorld, at_start: float) -> float:
    """The mean of ‖∇J(K(s))‖² over s = 1…T_G so far, interpolated between the iterates that were kept."""
    iterations = world.log.iterations[: np.count_nonzero(world.log.iterations)]
    if not len(iterations):
        return at_start
    known = world.memo.get("squares", np.zeros(0))
    if len(known) < len(iterations):
        gradients = objective.evaluate(world.log.gains[len(known) : len(iterations)])[1]
        known = world.memo["squares"] = np.concatenate([known, np.square(gradients).sum(axis=1)])
    if not np.isfinite(known).all():
        return math.inf
    count = max(world.iterations, iterations[-1])
    total = (
        np.trapezoid(known, iterations) + (known[0] + known[-1]) / 2 + known[-1] * (count - iterations[-1])
    )
    return float(total / count)
