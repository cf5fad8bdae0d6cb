"""What push-DIGing's default step needs to know of the matrix of shares, C."""

from typing import Any

import numpy as np

import netsim

MAX_DIRECTED_NODES = 2000
_MOST_WORK = 10**8


def shares_matrix(topology: netsim.Topology) -> Any:
    from scipy.sparse import diags_array

    share = 1 / (1 + topology.degrees)
    return topology.adjacency(share[topology.sources]).T.tocsr() + diags_array(share)


def least_mass(shares: Any) -> float:
    """The least that any vᵢ gets to be on an ideal network."""
    v, least = np.ones(shares.shape[0]), 1.0
    for _ in range(min(10_000, _MOST_WORK // shares.nnz + 10)):
        v, before = shares @ v, v
        least = min(least, v.min())
        if np.allclose(v, before, rtol=1e-6, atol=0):
            break
    return float(least)


def stable_gain(shares: Any) -> float:
    """The largest a ≤ 1 for which every mode λ of C decays, if step · curvature = a at every agent.

    A mode moves by the roots z of (z − λ)² + aλ(z − 1) = 0. Only complex modes, which two-way links do not
    have, need a small a; on a one-way ring of n nodes it falls as 1/n³.
    """
    if not ((shares != 0) != (shares.T != 0)).nnz:
        return 1.0
    if shares.shape[0] > MAX_DIRECTED_NODES:
        raise netsim.InputError(f"there is no default on a directed graph of over {MAX_DIRECTED_NODES} nodes")
    modes = np.linalg.eigvals(shares.toarray()).astype(complex)
    modes, gain = modes[np.abs(modes - 1) > 1e-9], 1.0
    while gain > 1e-12:
        middle = modes * (1 - gain / 2)
        spread = np.sqrt(middle**2 - modes**2 + gain * modes)
        if (np.maximum(np.abs(middle + spread), np.abs(middle - spread)) < 1).all():
            break
        gain /= 2**0.25
    return gain
