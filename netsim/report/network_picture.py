"""A picture of a topology: a map where its nodes have coordinates, else a layout by hop distance."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.errors import InputError
from netsim.network.topology import Floats, Ints, Topology

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection
    from scipy.sparse import csr_array

_MAX_LABELS = 60
_FONT_SIZE = 7
_MAX_DRAWN = 50_000
_STRESS_NODES = 800
_PIVOTS = 30
_NODE, _LINK, _HIGHLIGHT = "#1f3b57", "#8a97a5", "#d55e00"


def draw_network(
    ax: Axes,
    topology: Topology,
    link_values: ArrayLike | None = None,
    highlight: ArrayLike = (),
    *,
    value_label: str = "",
) -> None:
    """Draw the network, with the links numbered in `highlight` marked.

    `link_values` has a value for each arc; a link is coloured by the mean of its two. A one-way link has
    an arrowhead.
    """
    from matplotlib import colormaps
    from matplotlib.collections import LineCollection

    places, guessed = place_nodes(topology)
    shown = _thinned(topology.forward)
    crowded = len(shown) > 3_000
    width = float(np.clip(25 / np.sqrt(len(shown) + 1), 0.25, 1.6))

    def segments(links: Ints) -> list[Floats]:
        return list(places[np.column_stack([topology.sources[links], topology.targets[links]])])

    lines = LineCollection(segments(shown), linewidths=width, zorder=2, rasterized=crowded)
    values = None if link_values is None else _edge_means(topology, link_values, shown)
    if values is None or not values.count():
        lines.set(color=_LINK, alpha=0.5 if crowded else 1.0)
    else:
        lines.set(array=values, cmap=colormaps["viridis"].with_extremes(bad=_LINK))
        ax.figure.colorbar(lines, ax=ax, shrink=0.7).set_label(value_label, parse_math=False)
    ax.add_collection(lines)
    is_one_way = topology.reverse[shown] == shown
    if is_one_way.any():
        shades = None if lines.get_array() is None or values is None else values[is_one_way]
        _draw_arrowheads(ax, np.array(segments(shown[is_one_way])), width, lines, shades)
    if len(marked := _thinned(np.fromiter(np.ravel(highlight), dtype=np.int64))):
        halo = LineCollection(segments(marked), linewidths=2.6 * width, zorder=1, rasterized=crowded)
        halo.set_color(_HIGHLIGHT)
        ax.add_collection(halo)

    nodes = _thinned(np.arange(topology.nodes))
    size = float(np.clip(2_000 / topology.nodes, 1, 36))
    fills = np.where(guessed[nodes], "white", _NODE) if guessed.any() else _NODE
    ax.scatter(
        places[nodes, 0],
        places[nodes, 1],
        s=size,
        c=fills,
        edgecolors=_NODE,
        linewidths=width / 2,
        zorder=3,
        rasterized=crowded,
    )
    if topology.nodes <= _MAX_LABELS:
        _label(ax, topology, places)
    remarks = []
    if guessed.any():
        remarks.append("Hollow nodes have no coordinates.")
    if is_one_way.any() and not is_one_way.all():
        remarks.append("Links with no arrow are two-way.")
    if len(shown) < len(topology.forward):
        remarks.append(f"{len(shown):,} of {len(topology.forward):,} links are drawn.")
    if remarks:
        ax.text(
            0, 0, " ".join(remarks), transform=ax.transAxes, fontsize=_FONT_SIZE, color="dimgray", va="top"
        )
    ax.margins(0.06)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_axis_off()


def _draw_arrowheads(ax: Axes, ends: Floats, width: float, lines: LineCollection, values: Any) -> None:
    """In the colours of `lines`, and past the middle, where the links of a ring or a star would cross."""
    from matplotlib.collections import PolyCollection

    starts, steps = ends[:, 0], ends[:, 1] - ends[:, 0]
    turns = np.exp(1j * np.arctan2(steps[:, 1], steps[:, 0]))
    corners = turns[:, None] * np.array([1, -1 + 0.6j, -1 - 0.6j]) * (0.8 + 2.8 * width) / 72
    heads = PolyCollection(
        list(np.stack([corners.real, corners.imag], axis=2)),
        offsets=starts + 0.7 * steps,
        offset_transform=ax.transData,
        transform=ax.figure.dpi_scale_trans,
        linewidths=0,
        zorder=2,
        rasterized=lines.get_rasterized(),
    )
    if values is None:
        heads.set(color=_NODE, alpha=lines.get_alpha())
    else:
        heads.set(array=values, cmap=lines.get_cmap(), norm=lines.norm)
    ax.add_collection(heads, autolim=False)


def _label(ax: Axes, topology: Topology, places: Floats) -> None:
    """Name the best-connected nodes first, and leave out a name that would cover another."""
    room = np.array(ax.bbox.size) * 72 / ax.figure.dpi / 1.12
    points = places / max((np.ptp(places, axis=0) / room).max(), 1e-9)
    taken: list[tuple[float, float, float]] = []
    for node in np.argsort(-topology.degrees, kind="stable"):
        name, (x, y) = _short(topology.names[node]), points[node]
        half_width = 0.32 * _FONT_SIZE * len(name)
        for rise, side in ((_FONT_SIZE, "bottom"), (-_FONT_SIZE, "top")):
            if all(abs(x - u) > half_width + half or abs(y + rise - v) > _FONT_SIZE for u, v, half in taken):
                taken.append((x, y + rise, half_width))
                text = ax.annotate(name, tuple(places[node]), (0, rise / 2), textcoords="offset points")
                text.set(ha="center", va=side, fontsize=_FONT_SIZE, parse_math=False, usetex=False)
                break


def _short(name: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in name)
    return printable if len(printable) <= 24 else f"{printable[:11]}…{printable[-12:]}"


def _thinned(items: Ints) -> Ints:
    if len(items) <= _MAX_DRAWN:
        return items
    return np.random.default_rng(0).choice(items, _MAX_DRAWN, replace=False)


def _edge_means(topology: Topology, link_values: ArrayLike, links: Ints) -> np.ma.MaskedArray:
    values = np.ma.masked_invalid(np.asarray(link_values, dtype=float))
    if values.shape != (topology.arcs,):
        raise InputError(f"link_values needs one value for each of the {topology.arcs} arcs")
    return np.ma.stack([values[links], values[topology.reverse[links]]]).mean(axis=0)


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
