"""Where a topology's nodes are drawn: on a map if they have coordinates, else by their hop distances."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from netsim.network.topology import Floats, Ints, Topology

if TYPE_CHECKING:
    from scipy.sparse import csr_array

_STRESS_NODES = 800
_PIVOTS = 30


def place_nodes(topology: Topology) -> tuple[Floats, np.ndarray]:
    """Each node's (x, y), and which nodes of a map had to be placed without coordinates."""
    topology, coordinates = topology.two_way(), topology.coordinates
    if coordinates is not None:
        known = ~np.isnan(coordinates.sum(axis=1))
        if len(np.unique(coordinates[known], axis=0)) > 1:
            return _on_map(topology, coordinates, known), ~known
    places = _on_circle(topology.nodes) if _is_circulant(topology) else _by_hops(topology)
    return places, np.zeros(topology.nodes, dtype=bool)


def _is_circulant(topology: Topology) -> bool:
    """Whether each node has the next as a neighbour, and its others as far ahead as any node's."""
    counts = np.bincount((topology.targets - topology.sources) % topology.nodes, minlength=2)
    return bool(counts[1] and np.isin(counts, (0, topology.nodes)).all())


def _on_circle(nodes: int) -> Floats:
    angles = 2 * np.pi * np.arange(nodes) / nodes
    return np.column_stack([np.cos(angles), np.sin(angles)])


def _on_map(topology: Topology, coordinates: Floats, known: np.ndarray) -> Floats:
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import spsolve

    north, east = coordinates[known].T
    # Cut the globe where it is emptiest, so that a network across the Pacific stays in one piece.
    meridians = np.sort(east)
    gaps = np.diff(meridians, prepend=meridians[-1] - 360)
    east = np.where(east < meridians[gaps.argmax()], east + 360, east)
    places = np.zeros((topology.nodes, 2))
    places[known] = np.column_stack([east * max(np.cos(np.radians(north.mean())), 0.2), north])
    low, span = places[known].min(axis=0), np.ptp(places[known], axis=0).max()

    labels = topology.component_labels
    anchored = np.isin(labels, labels[known])
    if len(between := np.flatnonzero(anchored & ~known)):
        # Each goes to the mean of its neighbours, and then a little aside so as to hide none.
        rows = topology.adjacency()[between]
        laplacian = diags_array(topology.degrees[between].astype(float)) - rows[:, between]
        angles = np.arange(len(between)) * np.pi * (3 - np.sqrt(5))
        aside = 0.025 * span * np.column_stack([np.cos(angles), np.sin(angles)])
        places[between] = spsolve(laplacian.tocsc(), rows @ places).reshape(-1, 2) + aside
    if not anchored.all():
        adrift = _by_hops(topology, ~anchored)[~anchored]
        adrift -= [adrift[:, 0].min(), adrift[:, 1].max()]
        places[~anchored] = low + span * (0.25 * adrift / max(abs(adrift).max(), 3) - [0, 0.08])
    return places


def _by_hops(topology: Topology, wanted: np.ndarray | None = None) -> Floats:
    """Lay out each component by itself, and set them side by side in rows, largest first."""
    nodes = np.arange(topology.nodes) if wanted is None else np.flatnonzero(wanted)
    nodes = nodes[np.argsort(topology.component_labels[nodes], kind="stable")]
    _, starts, sizes = np.unique(topology.component_labels[nodes], return_index=True, return_counts=True)
    adjacency, random = topology.adjacency()[nodes][:, nodes], np.random.default_rng(0)
    places = np.zeros((topology.nodes, 2))
    row_width, x, y, row_height = 1.5 * np.sqrt(len(nodes)), 0.0, 0.0, 0.0
    for rank, component in enumerate(np.argsort(-sizes, kind="stable")):
        size = sizes[component]
        members = slice(starts[component], starts[component] + size)
        layout = _layout(adjacency[members, members], random) if size > 3 and rank < 100 else _on_circle(size)
        layout -= layout.min(axis=0)
        layout *= (np.sqrt(size) - 0.6) / max(layout.max(), 1e-9)
        width, height = layout.max(axis=0) + 0.6
        if x and x + width > row_width:
            x, y, row_height = 0.0, y - row_height, 0.0
        places[nodes[members]] = layout * [1, -1] + [x, y]
        x, row_height = x + width, max(row_height, height)
    return places


def _layout(adjacency: csr_array, random: np.random.Generator) -> Floats:
    """Scale the hop distances to a few pivots down to the plane; on a small graph, then reduce the stress."""
    from scipy.sparse.csgraph import shortest_path

    nodes = adjacency.shape[0]
    small = nodes <= _STRESS_NODES
    pivots = np.arange(nodes) if small else _spread_pivots(adjacency)
    hops = shortest_path(adjacency, method="D", unweighted=True, indices=pivots)
    squares = hops.T**2
    centred = squares - squares.mean(axis=0) - squares.mean(axis=1, keepdims=True) + squares.mean()
    strengths, directions = np.linalg.eigh(centred.T @ centred)
    places = centred @ directions[:, [-1, -2]] / np.maximum(strengths[[-1, -2]], 1e-9) ** 0.25
    places *= hops.max() / np.ptp(places, axis=0).max()
    # Nodes with the same neighbours would otherwise coincide.
    places += random.normal(scale=0.12, size=places.shape)
    if not small:
        return places
    weights = np.divide(1, hops**2, out=np.zeros_like(hops), where=hops > 0)
    inverse = np.linalg.inv(np.diag(weights.sum(axis=1)) - weights + 1 / nodes)
    for _ in range(200 if nodes <= 200 else 40):
        x, y = places.T
        pull = weights * hops / np.sqrt((x[:, None] - x) ** 2 + (y[:, None] - y) ** 2 + 1e-12)
        places = inverse @ (pull.sum(axis=1, keepdims=True) * places - pull @ places)
    return places


def _spread_pivots(adjacency: csr_array) -> Ints:
    """Nodes each as far as possible from those before it."""
    from scipy.sparse.csgraph import dijkstra

    pivots = [0]
    while len(pivots) < (_PIVOTS if adjacency.nnz <= 500_000 else 6):
        pivots.append(int(dijkstra(adjacency, unweighted=True, indices=pivots, min_only=True).argmax()))
    return np.array(pivots)


def moved_apart(places: Floats, share: float) -> Floats:
    """With no two nodes much closer than this share of the picture, so that the link between them shows."""
    least = share * np.ptp(places, axis=0).max()
    # Nodes at one place have no direction to part in.
    places = places + 1e-4 * least * _on_circle(len(places))
    for _ in range(60):
        steps = places[:, None] - places
        gaps = np.linalg.norm(steps, axis=2, keepdims=True)
        places = places + 0.3 * (steps / np.maximum(gaps, 1e-12) * np.maximum(least - gaps, 0)).sum(axis=1)
    return places
