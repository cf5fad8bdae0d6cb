"""The settings that every protocol built on averaging has, and the `average` protocol."""

from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import field_validator

import netsim
from netsim.core.arrays import floats, ints
from netsim.core.settings import SettingError, setting_error
from netsim.network.topology import Floats
from protocols.averaging.agents import Averager, FlowUpdating, LastHeard, Paper, PushSum
from protocols.averaging.weights import from_matrix, metropolis, numbers

_WEIGHTED = {"paper": Paper, "last-heard": LastHeard}
_UNWEIGHTED = {"push-sum": PushSum, "flow-updating": FlowUpdating}


@contextmanager
def about(*path: str | int) -> Iterator[None]:
    """Put the name of a setting before any complaint."""
    try:
        yield
    except netsim.InputError as error:
        raise setting_error(error, *path) from None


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
        _ = self.link_weights

    @cached_property
    def link_weights(self) -> Floats:
        """Wᵢⱼ on the link from i to j."""
        if self.weights is None:
            return metropolis(self.network.topology)
        with about("weights"):
            return from_matrix(self.weights, self.network.topology)

    @cached_property
    def _tables(self) -> "tuple[array[float], array[int]]":
        return floats(self.link_weights), ints(self.network.topology.offsets)

    def averager(self, node: netsim.Node, value: float = 0.0) -> Averager:
        if self.variant in _UNWEIGHTED:
            return _UNWEIGHTED[self.variant](node, value)
        weights, offsets = self._tables
        return _WEIGHTED[self.variant](node, value, weights, offsets[node.id])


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
        with about("values"):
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
        return self.inputs.mean(keepdims=True)
