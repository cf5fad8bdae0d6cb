"""The settings, the truth and the metrics that the optimisers share."""

import math
from functools import cached_property
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import PositiveFloat

import netsim
from protocols.array_types import Floats
from protocols.optimisation.agent import can_lie
from protocols.optimisation.liars import Liars, Lie
from protocols.optimisation.losses import Loss
from protocols.optimisation.optimum import excess, minimiser, smoothness
from protocols.optimisation.problems import LeastSquares, Logistic, Losses


class Optimisation(netsim.Protocol):
    """Agents seek the minimiser of f = (1/n) Σᵢ fᵢ, and each knows only its own fᵢ.

    Subclass this and write `agent` to compare an algorithm of your own on the same problems.
    """

    stops_when_diverged: ClassVar[bool] = True
    meanings: ClassVar[dict[str, str]] = {
        "error": "How far the worst agent's answer is from the minimiser of the loss over all agents' data, "
        "as a share of that minimiser's size: 0.01 is 1%.",
        "suboptimality": "How far the loss at the mean of the agents' answers is above the least loss.",
    }

    problem: Annotated[LeastSquares | Logistic, netsim.ByKind()] = Logistic()
    """The loss, the data, and how the agents share them."""
    step: PositiveFloat | None = None
    """The gradient's step, or ADMM's penalty ρ. By default it comes from the problem and the topology."""
    step_scale: PositiveFloat = 1.0
    """A factor on `step`, and the key to tune."""
    liars: Liars = Liars()
    """The agents that forge what they send."""

    def check(self) -> None:
        _ = self.optimum, self.step_size

    @cached_property
    def _liars(self) -> set[int]:
        with netsim.under("liars"):
            return self.liars.among(self.network.topology)

    @cached_property
    def _losses(self) -> Losses:
        """With a part for every node. A liar's has no rows."""
        names = self.network.topology.names
        honest = [name for node, name in enumerate(names) if node not in self._liars]
        with netsim.under("problem"):
            whole, parts = self.problem.losses(len(names), honest)
        for liar in sorted(self._liars):
            parts.insert(liar, type(whole)(whole.a[:0], whole.b[:0], 0.0, whole.ridge))
        return Losses(whole, parts)

    @property
    def objective(self) -> Loss:
        """f."""
        return self._losses.whole

    @property
    def losses(self) -> list[Loss]:
        """Each node's fᵢ."""
        return self._losses.parts

    @cached_property
    def optimum(self) -> Floats:
        objective = self.objective
        with netsim.under("problem"):
            return minimiser(objective)

    @cached_property
    def smoothness(self) -> float:
        """L: the largest curvature of any fᵢ."""
        return max(map(smoothness, self.losses))

    def default_step(self) -> float:
        return 1 / (2 * self.smoothness)

    @cached_property
    def step_size(self) -> float:
        """The step in force: `step` or the default, times `step_scale`."""
        return (self.step or self.default_step()) * self.step_scale

    def mixer(self, node: netsim.Node) -> netsim.Mixer:
        return netsim.Mixer(node)

    def parts_of(self, node: netsim.Node) -> tuple[netsim.Mixer, Loss, float, Lie | None]:
        """The arguments of `Optimiser`."""
        lie = self.liars.told() if node.id in self._liars else None
        return self.mixer(node), self.losses[node.id], self.step_size, lie

    def truth(self) -> Floats:
        return self.optimum

    @cached_property
    def _predictions(self) -> Floats:
        return self.objective.a @ self.optimum

    def metrics(self, state: netsim.State) -> dict[str, float]:
        if self._liars and state.measured[[*self._liars]].any():
            raise netsim.InputError("a liar holds no data, so estimate() must return None where self.lies")
        if self._liars and not state.slot and not all(can_lie(state.agents[liar]) for liar in self._liars):
            raise netsim.InputError("these liars would not lie. Send self.said(net, vector) for each vector")
        if not state.measured.any():
            return {"suboptimality": math.nan}
        mean = np.mean(state.estimates, axis=0, where=state.measured[:, None])
        return {"suboptimality": excess(self.objective, self.optimum, self._predictions, mean)}


class Published(Optimisation):
    """The base of the shipped algorithms."""

    plain_facts: ClassVar[tuple[str, ...]] = ("step", "smoothness", "optimal_loss")

    def theory(self) -> dict[str, Any]:
        optimal_loss = self.objective.value(self.optimum)
        return {"step": self.step_size, "smoothness": self.smoothness, "optimal_loss": optimal_loss}
