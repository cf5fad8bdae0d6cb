"""How well a topology holds together: its algebraic connectivity, its bridges and its cut nodes."""

from __future__ import annotations

import warnings
from collections import Counter
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netsim.core.errors import InputError
from netsim.network.topology import Floats, Ints, Topology

if TYPE_CHECKING:
    from scipy.sparse import csr_array

# Each limit is a count, never a clock, so that a network has the same answer on every machine.
_DENSE_NODES = 1_200
_MAX_NODES = 250_000
_MAX_ARCS = 4_000_000
_FACTOR_WORK = 4e9
_MESH_FACTOR_WORK = 8e10
_SMALL_CORE = 2_000
_ITERATION_WORK = 3e9
_RESIDUAL = 1e-6


def lambda2(topology: Topology, weights: ArrayLike = 1.0) -> float | None:
    """The second-smallest eigenvalue of the Laplacian, or None if it would take more than a few seconds.

    `weights` is a number, or one per arc and the same both ways. A disconnected network, like a
    single node, gives exactly 0.
    """
    if topology.is_directed:
        raise InputError(
            "λ₂ is defined for two-way links. For that of the links alone, use topology.two_way()"
        )
    weights = np.broadcast_to(np.asarray(weights, dtype=float), topology.arcs)
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("the weights of a Laplacian must be finite and not negative")
    if not np.allclose(weights, weights[topology.reverse], rtol=1e-12, atol=0):
        raise InputError("the weights of a Laplacian must be the same in both directions of a link")
    if topology.nodes == 1 or topology.components(weights).any():
        return 0.0
    if topology.nodes > _MAX_NODES or topology.arcs > _MAX_ARCS:
        return None
    vector = _fiedler_vector(topology.adjacency(weights / weights.max()))
    if vector is None:
        return None
    # This form of the Rayleigh quotient has no cancellation, so a tiny eigenvalue keeps its digits.
    vector = vector - vector.mean()
    stretch = vector[topology.sources] - vector[topology.targets]
    return float((weights * stretch**2).sum() / 2 / (vector**2).sum())


def _fiedler_vector(adjacency: csr_array) -> Floats | None:
    from scipy.linalg import eigh
    from scipy.sparse import diags_array

    nodes = adjacency.shape[0]
    laplacian = (diags_array(adjacency.sum(axis=1)) - adjacency).tocsr()
    if nodes <= _DENSE_NODES:
        # Adding a constant lifts the zero eigenvalue above all the others.
        lifted = laplacian.toarray() + 3 * laplacian.diagonal().max() / nodes
        return eigh(lifted, subset_by_index=(0, 0))[1][:, 0]
    start = np.random.default_rng(0).standard_normal(nodes)
    start -= start.mean()
    return _by_factoring(laplacian, start) if _factors_cheaply(laplacian) else _by_iterating(laplacian, start)


def _factors_cheaply(laplacian: csr_array) -> bool:
    """Rings, trees and meshes do. Expanders do not, but iteration is quick on those."""
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    nodes, degrees = laplacian.shape[0], np.diff(laplacian.indptr) - 1
    cycles = degrees.sum() // 2 - nodes + 1
    # Eliminating leaves and chains fills nothing in; at most this many nodes are left.
    if min((degrees > 2).sum(), 2 * cycles) <= _SMALL_CORE:
        return True
    position = np.argsort(reverse_cuthill_mckee(laplacian, symmetric_mode=True))
    widths = position - np.minimum.reduceat(position[laplacian.indices], laplacian.indptr[:-1])
    work = np.square(widths, dtype=float).sum()
    # On a mesh the band is about √N wide, and a good ordering does far better than the band.
    is_mesh = work <= 20.0 * nodes**2
    return work <= (_MESH_FACTOR_WORK if is_mesh else _FACTOR_WORK)


def _by_factoring(laplacian: csr_array, start: Floats) -> Floats | None:
    """Lanczos on the pseudo-inverse, whose largest eigenvalue is 1/λ₂."""
    from scipy.sparse.linalg import ArpackError, LinearOperator, eigsh, splu

    nodes, degrees = laplacian.shape[0], np.diff(laplacian.indptr)
    free = np.delete(np.arange(nodes), degrees.argmax())
    # Minimum degree fills in least, but takes quadratic time on hubs, which COLAMD sets aside.
    ordering = "COLAMD" if np.square(degrees[free], dtype=float).sum() > 1e9 else "MMD_AT_PLUS_A"
    grounded = laplacian[free][:, free].tocsc()
    try:
        factors = splu(grounded, ordering, diag_pivot_thresh=0, options={"SymmetricMode": True})
    except RuntimeError:  # The weights span more orders of magnitude than a float has digits.
        return None

    def solve(currents: Floats) -> Floats:
        potentials = np.zeros(nodes)
        potentials[free] = factors.solve(currents[free] - currents.mean())
        return potentials - potentials.mean()

    restarts = max(3, int(_ITERATION_WORK / 50 / (factors.nnz + 40 * nodes)))
    inverse = LinearOperator(laplacian.shape, matvec=solve, dtype=float)
    try:
        return eigsh(inverse, k=1, which="LA", v0=start, tol=1e-9, maxiter=restarts)[1][:, 0]
    except ArpackError:
        return None


def _by_iterating(laplacian: csr_array, start: Floats) -> Floats | None:
    """LOBPCG, preconditioned by the degrees, for a fixed number of steps."""
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import lobpcg

    nodes = laplacian.shape[0]
    steps_left = int(_ITERATION_WORK / (laplacian.nnz + 30 * nodes + 200_000))
    if steps_left < 850:
        return None
    scaling, constant = diags_array(1 / laplacian.diagonal()), np.ones((nodes, 1))
    vector = start[:, None] / np.linalg.norm(start)
    # LOBPCG's tolerance is absolute, so a short first pass finds the eigenvalue's size.
    steps = 40
    while True:
        image = laplacian @ vector
        value = (vector * image).sum()
        if np.linalg.norm(image - value * vector) <= _RESIDUAL * value:
            return vector[:, 0]
        if steps_left <= 0:
            return None
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # Convergence is judged above.
            _, vector, residuals = lobpcg(
                laplacian,
                vector,
                M=scaling,
                Y=constant,
                tol=_RESIDUAL * value / 4,
                maxiter=steps,
                largest=False,
                retResidualNormsHistory=True,
            )
        # The history stops at the best step, so a pass that ran out is charged in full.
        converged = residuals[-1] <= _RESIDUAL * value / 4
        steps = steps_left = steps_left - (max(len(residuals), 40) if converged else steps)


def bridges(topology: Topology) -> Ints:
    """The forward arc of each link whose loss would split its component, in increasing order.

    networkx takes some 15 µs a link, so it is given only what is left once the plain cases are settled.
    """
    if topology.is_directed:
        return _strong_bridges(topology)
    arcs, ends = _without_plain_cycles(topology)
    components = np.unique(topology.component_labels[topology.sources[arcs]])
    if len(arcs) == len(np.unique(ends)) - len(components):
        return arcs  # A forest is all bridges.
    import networkx as nx

    # The links of a chain are all bridges or none is, so those at its two ends can answer for it.
    is_inner = (np.bincount(ends.ravel())[ends] == 2).all(axis=1)
    ends = np.sort(_merged(ends, _counts(ends[is_inner], topology.nodes)))
    listings = Counter(map(tuple, ends[~is_inner].tolist()))
    found = [pair for pair in map(sorted, nx.bridges(nx.Graph(list(listings)))) if listings[tuple(pair)] == 1]
    pairs, code = np.array(found, dtype=np.int64).reshape(-1, 2), np.array([topology.nodes, 1])
    return arcs[np.where(is_inner, np.isin(ends[:, 0], pairs), np.isin(ends @ code, pairs @ code))]


def cut_nodes(topology: Topology) -> set[int]:
    """The nodes whose loss would split their component."""
    if not topology.is_directed:
        import networkx as nx

        return set(nx.articulation_points(nx.Graph(topology.edges.tolist())))
    # Where a node goes, it is left as a component of its own.
    enough = topology.component_labels.max() + 2
    return {
        node
        for node in range(topology.nodes)
        if topology.components((topology.sources != node) & (topology.targets != node)).max() >= enough
    }


def _strong_bridges(topology: Topology) -> Ints:
    """The links with an arc that lies on every path from some node to another of its component.

    Such an arc is the only way in to its target, as seen from a root of the component, in the graph or in
    its mirror image (Italiano, Laura and Santaroni, 2012).
    """
    labels = topology.component_labels
    inner = np.flatnonzero(labels[topology.sources] == labels[topology.targets])
    ends, roots = (topology.sources[inner], topology.targets[inner]), np.unique(labels, return_index=True)[1]
    arcs = inner[
        _only_ways_in(*ends, roots, topology.nodes) | _only_ways_in(*ends[::-1], roots, topology.nodes)
    ]
    return np.unique(np.minimum(arcs, topology.reverse[arcs]))


def _only_ways_in(sources: Ints, targets: Ints, roots: Ints, nodes: int) -> NDArray[np.bool_]:
    """For each arc, whether its target can be reached from the roots through no other."""
    import networkx as nx

    graph = nx.DiGraph(zip(sources.tolist(), targets.tolist(), strict=True))
    graph.add_edges_from((nodes, root) for root in roots.tolist())
    tree = nx.DiGraph((above, node) for node, above in nx.immediate_dominators(graph, nodes).items())
    entered, left = np.zeros((2, nodes + 1), dtype=np.int64)
    for time, (_, node, step) in enumerate(nx.dfs_labeled_edges(tree, nodes)):
        if step != "nontree":
            (entered if step == "forward" else left)[node] = time
    # An arc from a node that can be reached only through its target is no way in.
    leads_in = (entered[sources] < entered[targets]) | (left[sources] > left[targets])
    return leads_in & (np.bincount(targets[leads_in], minlength=nodes)[targets] == 1)


def _without_plain_cycles(topology: Topology) -> tuple[Ints, Ints]:
    """A link outside a spanning forest lies on a cycle, so its ends can merge with no bridge lost."""
    from scipy.sparse.csgraph import minimum_spanning_tree

    arcs, ends = topology.forward, topology.edges
    while len(arcs):
        counts = _counts(ends, topology.nodes)
        ends = _merged(ends, counts - (minimum_spanning_tree(counts) > 0))
        is_kept = ends[:, 0] != ends[:, 1]
        arcs, ends = arcs[is_kept], ends[is_kept]
        if is_kept.mean() > 0.9:
            break
    return arcs, ends


def _counts(ends: Ints, nodes: int) -> csr_array:
    from scipy.sparse import csr_array

    return csr_array((np.ones(len(ends)), tuple(np.sort(ends).T.astype(np.int32))), shape=(nodes, nodes))


def _merged(ends: Ints, joins: csr_array) -> Ints:
    """The same links, once the nodes that `joins` connects have become one."""
    from scipy.sparse.csgraph import connected_components

    return connected_components(joins > 0, directed=False)[1].astype(np.int64)[ends]
