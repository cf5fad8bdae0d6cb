"""What theory says about mixing with W: how fast it goes, and what its mean does on a faulty network."""

from __future__ import annotations

from typing import Any

import numpy as np

from netsim import Topology, lambda2
from protocols.array_types import Floats, Ints

MAX_PREDICTED_NODES = 400
_DENSE_NODES = 600
_ITERATION_WORK = 5e7
_MAX_PREDICTED_NUMBERS = 20_000_000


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


def mean_values(topology: Topology, arc_weights: Floats, start: Floats, slots: Ints) -> Floats | None:
    """Wᵗ·start for each t in `slots`, one to a row. None if that is too much work."""
    if topology.nodes > MAX_PREDICTED_NODES or topology.nodes * len(slots) > _MAX_PREDICTED_NUMBERS:
        return None
    rows, power = np.tile(start, (len(slots), 1)), mixing_matrix(topology, arc_weights).toarray().T
    for bit in range(int(slots.max(initial=0)).bit_length()):
        chosen = slots >> bit & 1 == 1
        rows[chosen] = rows[chosen] @ power
        power = power @ power
        # Subnormal numbers, which the far entries become, are very slow to multiply.
        power[power < 1e-100] = 0
    return rows
