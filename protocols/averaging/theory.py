"""What theory says about mixing with W: how fast it goes, and what its mean does on a faulty network."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np

from netsim import Topology, lambda2
from protocols.array_types import Floats
from protocols.link_theory import LinkTheory, is_balanced, left_null_vector

_DENSE_NODES = 600
_ITERATION_WORK = 5e7


def mixing_matrix(topology: Topology, arc_weights: Floats) -> Any:
    """W, with whatever a row's arcs leave over on its diagonal."""
    from scipy.sparse import diags_array

    arcs = topology.adjacency(arc_weights)
    return (arcs + diags_array(1 - arcs.sum(axis=1))).tocsr()


def rho_w(topology: Topology, arc_weights: Floats) -> float | None:
    """‖W − 11ᵀ/N‖, the most disagreement that an ideal round can leave. None if the network is too large."""
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh

    nodes, W = topology.nodes, mixing_matrix(topology, arc_weights)
    if topology.components(arc_weights).any():
        return 1.0
    if nodes <= _DENSE_NODES:
        return float(np.linalg.norm(W.toarray() - 1 / nodes, 2))
    if np.array_equal(arc_weights, arc_weights[topology.reverse]):
        if (gap := lambda2(topology, arc_weights)) is None:
            return None
        # By Gershgorin's theorem no eigenvalue is below 2·min Wᵢᵢ − 1.
        if gap <= 2 * W.diagonal().min():
            return 1 - gap
    square = LinearOperator(W.shape, matvec=lambda x: W.T @ (W @ x) - x.mean(), dtype=float)
    start, restarts = np.random.default_rng(0).standard_normal(nodes), _ITERATION_WORK // (W.nnz + 20 * nodes)
    try:
        (largest,) = eigsh(
            square, 1, v0=start, tol=1e-8, maxiter=int(restarts) + 1, return_eigenvectors=False
        )
    except ArpackError:
        return None
    return float(np.sqrt(max(largest, 0)))


class Mixing:
    """A round of `paper`, in which i gives j's value the weight Wᵢⱼ only if j's message is on time."""

    def __init__(self, links: LinkTheory, arc_weights: Floats) -> None:
        self.links, self.topology, self.weights = links, links.topology, arc_weights
        self.heard = links.delivery[self.topology.reverse]
        """For each arc i→j, the chance that i uses j's value."""
        self.mean_weights = arc_weights * self.heard
        self.is_biased = not is_balanced(self.topology, self.mean_weights)
        by_chance = (self.mean_weights > 0) & (self.heard < 1)
        self.is_random = bool(by_chance.any())
        is_uneven = ~np.isclose(self.mean_weights, self.mean_weights[self.topology.reverse], 1e-9, 0)
        self.sum_is_random = links.drops_one_way or bool(
            (by_chance & is_uneven).any() or (self.is_biased and self.is_random)
        )

    @cached_property
    def shares(self) -> Floats | None:
        """π, with πᵀW̄ = πᵀ."""
        return left_null_vector(self.topology, self.mean_weights[self.topology.reverse])
