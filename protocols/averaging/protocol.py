"""The settings that every protocol built on averaging has, and the `average` protocol."""

from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.typing import ArrayLike

import netsim
from netsim import SettingError, relative_error, under
from protocols.array_types import Floats, Ints
from protocols.averaging.agents import Averager, FlowUpdating, LastHeard, Paper, PushSum
from protocols.averaging.forecast import MAX_PREDICTED_NODES, Forecast
from protocols.averaging.theory import Mixing, rho_w
from protocols.averaging.weights import Weighted, numbers
from protocols.link_theory import LinkTheory

_WEIGHTED = {"paper": Paper, "last-heard": LastHeard}
_UNWEIGHTED = {"push-sum": PushSum, "flow-updating": FlowUpdating}


class Averaging(Weighted):
    meanings: ClassVar[dict[str, str]] = {
        "variant=paper": "Averages with the values that arrive within the slot, and discards late ones.",
        "variant=last-heard": "Averages with the newest value heard from each neighbour, however old.",
        "variant=push-sum": "Passes on shares of a sum and of a weight. Running totals make up for losses.",
        "variant=flow-updating": "Keeps its own input, and on each link the flow that would level its ends.",
    }

    variant: Literal["paper", "last-heard", "push-sum", "flow-updating"] = "paper"
    """The rule by which the agents average."""

    @property
    def needs_two_way_links(self) -> bool | str:  # type: ignore[override]
        if self.variant == "push-sum" or (self.variant in _WEIGHTED and self.weights is not None):
            return False
        return 'On a directed graph, use variant = "push-sum", or "paper" with doubly stochastic weights'

    def check(self) -> None:
        if self.weights is not None and self.variant in _UNWEIGHTED:
            raise SettingError(
                ("weights",), f"{self.variant} does not use W. Remove it, or choose paper or last-heard"
            )
        _ = self.arc_weights

    def averager(self, node: netsim.Node, value: float = 0.0) -> Averager:
        if self.variant in _UNWEIGHTED:
            return _UNWEIGHTED[self.variant](node, value)
        return _WEIGHTED[self.variant](node, value, *self.weights_of(node))

    @cached_property
    def rho_w(self) -> float | None:
        return None if self.link_theory.is_directed else rho_w(self.network.topology, self.arc_weights)

    @cached_property
    def link_theory(self) -> LinkTheory:
        return LinkTheory(self, same_slot=self.variant == "paper")

    @cached_property
    def mixing(self) -> Mixing | None:
        """What theory knows of the rounds. It covers `paper` alone."""
        is_covered = self.variant == "paper" and self.link_theory.is_covered
        return Mixing(self.link_theory, self.arc_weights) if is_covered else None

    @cached_property
    def shares(self) -> Floats | None:
        """π: each agent's mean share in the value that `paper` agrees on. None if that is not known."""
        return None if self.mixing is None or self._may_never_agree else self.mixing.shares

    @property
    def _may_never_agree(self) -> bool:
        return self.weights is not None and self.rho_w is not None and self.rho_w > 1 - 1e-12

    def theory(self) -> dict[str, Any]:
        links = self.link_theory
        return {"lambda2": links.lambda2, "rho_w": self.rho_w, "late_share": links.late_share}

    def limit_theory(self, limit: float, truth: float) -> dict[str, float]:
        """The entries of `theory` that say where `paper` lands."""
        if self.mixing is None or not self.mixing.is_biased:
            return {"limit": truth, "limit_error": 0.0}
        return {"limit": limit, "limit_error": relative_error(np.array(limit), np.array(truth))}

    def notes(self) -> list[str]:
        links = self.link_theory
        notes = links.notes()
        if not links.laws.unknown and (miss := self.why_it_may_miss()):
            mend = "push-sum and flow-updating keep the true average, if every link delivers both ways"
            if links.is_directed:
                mend = "push-sum keeps the true average, if every arc delivers"
            notes.append(f"{miss} {mend} now and then.")
        if self._may_never_agree:
            notes.append(
                "The weights do not shrink disagreement (ρ_W = 1), so even an ideal network may never agree."
            )
        too_large = {
            "the connectivity λ₂": links.lambda2 is None and not links.laws.unknown,
            "the mixing rate ρ_W": self.rho_w is None,
        }
        if not links.is_directed and (names := [name for name, applies in too_large.items() if applies]):
            notes.append(f"The network is too large to work out {' and '.join(names)}.")
        return notes

    def why_it_may_miss(self) -> str:
        """Why this variant may not find the average, if there is a reason."""
        links = self.links
        if self.variant == "last-heard" and ((links.on_time < 1) & (links.arrives > 0)).any():
            return "With stale values last-heard does not keep the sum, so it may miss the average."
        if self.mixing is not None and self.mixing.is_biased and self.shares is not None:
            return (
                "Some agents are heard more than they hear (the mean weights are not doubly stochastic), so "
                "paper agrees on a weighted average, in which the agents' mean shares run from "
                f"{self.shares.min():.3g} to {self.shares.max():.3g} in place of {1 / len(self.shares):.3g}."
            )
        if self.variant == "paper" and self.link_theory.is_directed:
            loses = bool((links.on_time < 1).any())
            return "Where a one-way link drops a message, paper does not keep the sum." * loses
        if self.variant == "paper" and Mixing(self.link_theory, self.arc_weights).sum_is_random:
            return (
                "A weight can be lost in one direction alone, so paper does not keep the sum, and what it "
                "agrees on differs from run to run."
            )
        return ""


class Average(Averaging):
    """Each agent starts with a number, and all seek the average by exchanging values with neighbours."""

    keeps_theory: ClassVar[bool] = True

    values: Any = None
    """One number for each node. By default, its index."""

    def check(self) -> None:
        super().check()
        _ = self.inputs

    @cached_property
    def inputs(self) -> Floats:
        nodes = self.network.topology.nodes
        with under("values"):
            values = np.arange(float(nodes)) if self.values is None else numbers(self.values)
            if values.shape != (nodes,):
                given = len(values) if values.ndim == 1 else f"shape {values.shape}"
                raise netsim.InputError(
                    f"should be a list of {nodes} numbers, one for each node, not {given}"
                )
        return values

    def agent(self, node: netsim.Node) -> Averager:
        return self.averager(node, self.inputs.item(node.id))

    def truth(self) -> Floats:
        mean = self.inputs.mean(keepdims=True)
        # An error relative to the rounding of values that cancel would mean nothing.
        return np.where(np.abs(mean) > 1e-14 * np.abs(self.inputs).mean(), mean, 0.0)

    @cached_property
    def _forecast(self) -> Forecast | None:
        if self.mixing is None or self.network.topology.nodes > MAX_PREDICTED_NODES:
            return None
        truth = self.truth().item()
        return Forecast(self.mixing, (self.inputs - truth) / (abs(truth) or 1.0))

    def theory(self) -> dict[str, Any]:
        if self.mixing is None or self.shares is None:
            return super().theory()
        limits = self.limit_theory(float(self.shares @ self.inputs), self.truth().item())
        # Where chance moves the limit much, the error of its mean says nothing about a run.
        if self.mixing.sum_is_random and not (
            self._forecast and self._forecast.ends_near(limits["limit_error"])
        ):
            del limits["limit_error"]
        return super().theory() | limits

    def predict(self, slots: Ints) -> dict[str, ArrayLike]:
        return {} if self._forecast is None else self._forecast.curves(np.asarray(slots))

    def notes(self) -> list[str]:
        notes = super().notes()
        if self.mixing is not None and self._forecast is None:
            notes.append(f"Curves are predicted only for networks of up to {MAX_PREDICTED_NODES} nodes.")
        elif self.mixing is not None and self.link_theory.laws.coupled and self.mixing.is_random:
            notes.append(
                "No curves are predicted, because they need links that are independent of each other."
            )
        return notes
