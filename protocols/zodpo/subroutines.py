"""`sample-usphere` and `global-cost-est`: ZODPO's two subroutines, each as a protocol of its own."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

import netsim
from netsim import SettingError, floats, relative_error, under
from protocols.array_types import Floats, Ints
from protocols.averaging.protocol import Averaging
from protocols.averaging.weights import numbers
from protocols.zodpo.agents import CostEstimator, SphereSampler
from protocols.zodpo.own_plants import PlantArrays, PlantFile
from protocols.zodpo.plant import Plant
from protocols.zodpo.problems import HVAC, Relay
from protocols.zodpo.theory import MAX_STATES, Objective, is_tractable
from protocols.zodpo.world import Equations, PlantWorld

AnyProblem = HVAC | Relay | PlantArrays | PlantFile
_MAX_ENTRIES = 50_000_000


def joined(rows: Any) -> Floats:
    return np.concatenate(rows) if isinstance(rows, list) else rows.ravel()


class OnPlant(Averaging):
    """What the protocols that have a plant share."""

    problem: Annotated[AnyProblem, netsim.ByKind()] = HVAC()
    """The plant."""
    gains: Any = None
    """A controller in place of the plant's K₀: a row for each agent, its gains followed by its bias."""

    def check(self) -> None:
        super().check()
        _ = self.plant

    def default_topology(self) -> netsim.Topology | None:
        with under("problem"):
            return self.problem.default_topology()

    def default_slot(self) -> float:
        with under("problem"):
            return self.problem.default_slot()

    @cached_property
    def plant(self) -> Plant:
        topology = self.network.topology
        with under("problem"):
            plant = self.problem.plant(topology, self.slot)
            if plant.agents != topology.nodes:
                raise netsim.InputError(
                    f"the plant has {plant.agents} agents, but the network has {topology.nodes} nodes"
                )
        with under("problem" if self.gains is None else "gains"):
            if self.gains is not None:
                plant = replace(plant, start=self._given_gains(plant))
            if not (stable := plant.is_stable(plant.start)):
                verdict = "could not be shown to stabilise" if stable is None else "does not stabilise"
                raise netsim.InputError(
                    f"the starting controller K₀ {verdict} the plant. Give one for which every eigenvalue of "
                    "A + B·K₀ is inside the unit circle"
                )
        return plant

    def _given_gains(self, plant: Plant) -> Floats:
        sizes = np.diff(plant.structure.offsets).tolist()
        is_list = isinstance(self.gains, list | tuple) or np.ndim(self.gains) > 0
        rows = [numbers(row).ravel() for row in self.gains] if is_list else []
        if [len(row) for row in rows] != sizes:
            raise netsim.InputError(f"should have a row for each agent, with these lengths: {sizes!r:.80}")
        return np.concatenate(rows)

    def own_gains(self, node: netsim.Node) -> Any:
        first, last = self.plant.structure.offsets[node.id : node.id + 2]
        return floats(self.plant.start[first:last])

    @cached_property
    def equations(self) -> Equations:
        return Equations(self.plant)

    @cached_property
    def objective(self) -> Objective | None:
        return Objective(self.plant) if is_tractable(self.plant) else None

    @cached_property
    def start_cost(self) -> float | None:
        return None if self.objective is None else self.objective.cost(self.plant.start)

    def size_notes(self, consequence: str) -> list[str]:
        if self.objective is not None:
            return []
        return [
            f"The plant has {self.plant.states:,} states and {self.plant.inputs:,} inputs, and the exact "
            f"cost is worked out only up to {MAX_STATES} of each, so {consequence}."
        ]


class GlobalCostEst(OnPlant):
    """Agents control the parts of one linear system, and average their own costs to estimate the whole's.

    That is the cost J of one controller. The length of the run is T_J.
    """

    keeps_theory: ClassVar[bool] = True
    plain_facts = ("cost",)
    meanings: ClassVar[dict[str, str]] = {
        "measured_cost": "The mean cost that the plant really had in the run.",
        "consensus_error": "The network's part of the error: the worst agent's against the measured cost.",
    }

    def default_slots(self) -> int:
        return int(self.problem.tuning(self.plant.agents)["cost_rounds"])

    def agent(self, node: netsim.Node) -> CostEstimator:
        return CostEstimator(self.averager(node), self.own_gains(node))

    def world(self) -> PlantWorld:
        return PlantWorld(self.equations)

    def truth(self) -> ArrayLike | None:
        return None if self.start_cost is None else [self.start_cost]

    def metrics(self, state: netsim.State) -> dict[str, float]:
        measured = state.world.mean_cost if state.slot else math.nan
        estimates = state.estimates[state.measured]
        error = relative_error(estimates, np.array(measured)) if len(estimates) else math.nan
        return {"measured_cost": measured, "consensus_error": error}

    def theory(self) -> dict[str, Any]:
        theory = super().theory() | {"cost": self.start_cost}
        if self.objective is not None and self.shares is not None and self.start_cost is not None:
            # Weighting the agents' costs by π is the same as scaling their Q and R.
            plant, scale = self.plant, self.shares * self.plant.agents
            Q, R = (
                forms._replace(weights=forms.weights * scale[forms.agents]) for forms in (plant.Q, plant.R)
            )
            limit = Objective(replace(plant, Q=Q, R=R)).cost(plant.start)
            theory |= self.limit_theory(limit, self.start_cost)
        return theory

    def predict(self, slots: Ints) -> dict[str, ArrayLike]:
        """The plant runs whatever the links do, but not while its controllers are down."""
        if self.objective is None or (self.network.crashes is not None and self.network.crashes.p > 0):
            return {}
        return {"measured_cost": self.objective.episode_costs(self.plant.start, np.asarray(slots))}

    def why_it_may_miss(self) -> str:
        # Chance that favours no agent averages out over the samples.
        is_fair = self.mixing is not None and not self.mixing.is_biased
        return "" if is_fair else super().why_it_may_miss()

    def notes(self) -> list[str]:
        return super().notes() + self.size_notes("there is no truth and no error; see consensus_error")


class SampleUSphere(Averaging):
    """Each agent draws a part of one random direction, and by averaging they scale the whole to length 1.

    The length of the run is T_S.
    """

    agents_agree = False
    keeps_theory: ClassVar[bool] = True
    meanings: ClassVar[dict[str, str]] = {
        "error": "How far the agents' direction is from the one that exact averaging would give.",
        "norm": "The length of the agents' direction, which should be 1.",
    }

    size: Any = None
    """The entries of Dᵢ: one number for all agents, or one for each. By default 1."""
    problem: Annotated[AnyProblem | None, netsim.ByKind()] = None
    """A plant whose controllers give the sizes."""

    def check(self) -> None:
        super().check()
        _ = self.sizes

    def default_topology(self) -> netsim.Topology | None:
        return None if self.problem is None else OnPlant(problem=self.problem).default_topology()

    def default_slot(self) -> float:
        return (
            super().default_slot() if self.problem is None else OnPlant(problem=self.problem).default_slot()
        )

    def default_slots(self) -> int | None:
        return None if self.problem is None else int(self.problem.tuning(len(self.sizes))["sphere_rounds"])

    @cached_property
    def sizes(self) -> list[int]:
        nodes = self.network.topology.nodes
        if self.problem is not None:
            if self.size is not None:
                raise SettingError(("size",), "the problem already gives the sizes; remove one of the two")
            plant = OnPlant(problem=self.problem).bind(self.network, self.slot).plant
            return np.diff(plant.structure.offsets).tolist()
        with under("size"):
            given = numbers(1 if self.size is None else self.size)
            if given.shape not in ((), (nodes,)) or (given < 0).any() or (given % 1).any() or not given.any():
                raise netsim.InputError(f"should be a whole number above 0, or one for each of {nodes} nodes")
            sizes = np.broadcast_to(given, nodes)
            if sizes.sum() > _MAX_ENTRIES:
                raise netsim.InputError(f"D would have more than the limit of {_MAX_ENTRIES:,} entries")
        return sizes.astype(int).tolist()

    def agent(self, node: netsim.Node) -> SphereSampler:
        return SphereSampler(node, self.averager(node), self.sizes[node.id])

    def metrics(self, state: netsim.State) -> dict[str, float]:
        up = np.repeat(state.alive, self.sizes)
        direction = joined(state.estimates)[up]
        sample = np.frombuffer(b"".join(agent.sample for agent in state.agents))[up]
        if not (norm := np.linalg.norm(sample)):
            return {"error": math.nan, "norm": math.nan}
        return {
            "error": relative_error(direction, sample / norm),
            "norm": float(np.linalg.norm(direction)),
        }
