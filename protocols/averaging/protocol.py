"""The settings that every protocol built on averaging has, and the `average` protocol."""

from array import array
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import field_validator

import netsim
from netsim import SettingError, arrays, relative_error, under
from protocols import link_theory
from protocols.array_types import Floats, Ints
from protocols.averaging.agents import Averager, FlowUpdating, LastHeard, Paper, PushSum
from protocols.averaging.theory import MAX_PREDICTED_NODES, mean_values, rho_w
from protocols.averaging.weights import from_matrix, metropolis, numbers

_WEIGHTED = {"paper": Paper, "last-heard": LastHeard}
_UNWEIGHTED = {"push-sum": PushSum, "flow-updating": FlowUpdating}


class Averaging(netsim.Protocol):
    variant: Literal["paper", "last-heard", "push-sum", "flow-updating"] = "paper"
    weights: Any = None
    """W: a doubly stochastic matrix, or an .npz file that holds one named W. By default, Metropolis."""

    @field_validator("weights")
    @classmethod
    def _name_or_file(cls, given: Any) -> Any:
        if isinstance(given, str):
            return None if given == "metropolis" else Path(given)
        return given

    def check(self) -> None:
        if self.weights is not None and self.variant in _UNWEIGHTED:
            raise SettingError(
                ("weights",), f"{self.variant} does not use W. Remove it, or choose paper or last-heard"
            )
        _ = self.arc_weights

    @cached_property
    def arc_weights(self) -> Floats:
        """Wᵢⱼ on the arc from i to j."""
        if self.weights is None:
            return metropolis(self.network.topology)
        with under("weights"):
            return from_matrix(self.weights, self.network.topology)

    @cached_property
    def _tables(self) -> "tuple[array[float], array[int]]":
        return arrays.floats(self.arc_weights), arrays.ints(self.network.topology.offsets)

    def weights_of(self, node: netsim.Node) -> "tuple[array[float], int]":
        """The last two arguments of `Paper` and `LastHeard`: all of W, and where this node's row starts."""
        weights, offsets = self._tables
        return weights, offsets[node.id]

    def averager(self, node: netsim.Node, value: float = 0.0) -> Averager:
        if self.variant in _UNWEIGHTED:
            return _UNWEIGHTED[self.variant](node, value)
        return _WEIGHTED[self.variant](node, value, *self.weights_of(node))

    @cached_property
    def rho_w(self) -> float | None:
        return rho_w(self.network.topology, self.arc_weights)

    @cached_property
    def mean_weights(self) -> Floats:
        """The mean of what `paper` really uses for Wᵢⱼ, which counts only if j's message is on time."""
        return self.arc_weights * self.links.on_time[self.network.topology.reverse]

    @cached_property
    def shares(self) -> Floats | None:
        """π: each agent's mean share in the value that `paper` agrees on. None if there is no such value."""
        if self.variant != "paper":
            return None
        topology = self.network.topology
        return link_theory.left_null_vector(topology, self.mean_weights[topology.reverse])

    @cached_property
    def _lambda2(self) -> float | None:
        return link_theory.mean_lambda2(self, self.variant == "paper")

    @property
    def _is_biased(self) -> bool:
        return not link_theory.is_balanced(self.network.topology, self.mean_weights)

    @property
    def _drops_one_way(self) -> bool:
        """Whether chance can decide that a link delivers on time one way and not the other."""
        links = self.links
        return bool(((links.on_time > 0) & (links.on_time < (1 - links.failure) * (1 - 1e-6))).any())

    def theory(self) -> dict[str, Any]:
        return {"lambda2": self._lambda2, "rho_w": self.rho_w, "late_share": link_theory.late_share(self)}

    def limit_theory(self, limit: float, truth: float) -> dict[str, float]:
        """The entries of `theory` that say where `paper` lands on average."""
        if not self._is_biased:
            return {"limit": truth, "limit_error": 0.0}
        error = relative_error(np.array(limit), np.array(truth))
        return {"limit": limit, "limit_error": error, "predicted_error": error}

    def notes(self) -> list[str]:
        topology, is_paper = self.network.topology, self.variant == "paper"
        notes = link_theory.network_notes(self, is_paper)
        mend = "push-sum and flow-updating keep the true average."
        if is_paper and self._is_biased and self.shares is not None:
            notes.append(
                "W is not doubly stochastic in the mean, so paper agrees on a weighted average, in which the "
                f"agents' shares run from {self.shares.min():.3g} to {self.shares.max():.3g} in place of "
                f"{1 / topology.nodes:.3g}. {mend}"
            )
        elif is_paper and self._drops_one_way:
            notes.append(
                "A message can be lost or late in one direction alone, so paper does not keep the sum. "
                f"What it agrees on differs from run to run, and is right only on average. {mend}"
            )
        elif self.variant == "last-heard" and ((self.links.on_time < 1) & (self.links.arrives > 0)).any():
            notes.append(
                f"With stale values last-heard does not keep the sum, so it may miss the average. {mend}"
            )
        if self.weights is not None and self.rho_w is not None and self.rho_w > 1 - 1e-12:
            notes.append("This W has ρ_W = 1, and theory needs less: even an ideal network may never agree.")
        if unknown := [name for name, value in (("λ₂", self._lambda2), ("ρ_W", self.rho_w)) if value is None]:
            notes.append(f"The network is too large to work out {' and '.join(unknown)}.")
        return notes


class Average(Averaging):
    """Agents agree on the average of their values."""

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

    def theory(self) -> dict[str, Any]:
        if self.shares is None:
            return super().theory()
        return super().theory() | self.limit_theory(float(self.shares @ self.inputs), self.truth().item())

    def predict(self, slots: Ints) -> dict[str, ArrayLike]:
        """The metrics of the mean values under `paper`: exact on an ideal network, and else a lower bound."""
        if self.variant != "paper":
            return {}
        truth = self.truth().item()
        misses = mean_values(self.network.topology, self.mean_weights, self.inputs - truth, np.asarray(slots))
        if misses is None:
            return {}
        misses /= abs(truth) or 1.0
        curves: dict[str, ArrayLike] = {"disagreement": np.abs(misses.T - misses.mean(axis=1)).max(axis=0)}
        # Where chance alone moves the limit, the mean's error of 0 would say nothing about a run.
        if self._is_biased or not self._drops_one_way:
            curves["error"] = np.abs(misses).max(axis=1)
        return curves

    def notes(self) -> list[str]:
        notes = super().notes()
        if self.variant == "paper" and self.network.topology.nodes > MAX_PREDICTED_NODES:
            notes.append(f"Curves are predicted only for networks of up to {MAX_PREDICTED_NODES} nodes.")
        return notes
