"""The optimisers that mix with a matrix W, and the spectra that default steps come from."""

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat

import netsim
from protocols.array_types import Floats
from protocols.averaging.weights import Weighted
from protocols.optimisation.protocol import Published

_DENSE = 200


def laplacian(topology: netsim.Topology, weights: Floats) -> Any:
    from scipy.sparse import diags_array

    links = topology.adjacency(weights)
    return diags_array(links.sum(axis=1)) - links


def largest_eigenvalue(matrix: Any) -> float:
    """Of the symmetric part. It is rounded, so that a default step is the same on every machine."""
    from scipy.sparse.linalg import eigsh

    matrix, size = (matrix + matrix.T) / 2, matrix.shape[0]
    if size <= _DENSE or not matrix.count_nonzero():
        largest = np.linalg.eigvalsh(matrix[:_DENSE, :_DENSE].toarray())[-1]
    else:
        start = np.random.default_rng(0).standard_normal(size)
        largest = eigsh(matrix, 1, which="LA", v0=start, tol=1e-3, return_eigenvectors=False)[0]
    return round(float(largest), 3)


class MixedOptimisation(Weighted, Published):
    needs_two_way_links: ClassVar[bool] = True

    def check(self) -> None:
        _ = self.arc_weights
        super().check()

    def mixer(self, node: netsim.Node) -> netsim.Mixer:
        return netsim.Mixer(node, *self.weights_of(node))

    @cached_property
    def is_symmetric(self) -> bool:
        return np.allclose(self.arc_weights, self.arc_weights[self.network.topology.reverse], 0, 1e-9)

    @cached_property
    def slack(self) -> float:
        """1 + λ_min(W), which bounds the stable steps."""
        slack = 2 - largest_eigenvalue(laplacian(self.network.topology, self.arc_weights))
        if slack <= 0:
            raise netsim.SettingError(("step",), "W has an eigenvalue of −1, so there is no default")
        return slack


class Descent(MixedOptimisation):
    """The rules with no correction for how the agents' gradients differ."""

    halved_after: PositiveFloat | None = None
    """With this h, the step in slot k is `step`/(1 + k/h). By default the step is constant."""

    def step_notes(self) -> list[str]:
        if self.halved_after is not None:
            return []
        return [
            "With a constant step this rule stops short of the optimum. halved_after makes the step fall."
        ]
