"""A picture of a topology: a map where its nodes have coordinates, else a layout by hop distance."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.errors import InputError
from netsim.network.topology import Floats, Ints, Topology
from netsim.report.map_labels import FONT_SIZE, Labels
from netsim.report.node_places import moved_apart, place_nodes

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.collections import LineCollection
    from matplotlib.colors import Colormap

_MAX_LABELS = 60
_LEAST_GAP = 0.068
_MAX_DRAWN = 50_000
_NODE, _LINK, _HIGHLIGHT = "#1f3b57", "#8a97a5", "#d55e00"


def draw_network(
    ax: Axes,
    topology: Topology,
    link_values: ArrayLike | None = None,
    highlight: ArrayLike = (),
    *,
    node_values: Floats | None = None,
    squared: Sequence[int] = (),
    numbered: Sequence[tuple[str, Sequence[int]]] = (),
    value_label: str = "",
    shades: Colormap | None = None,
    remark: str = "",
) -> Floats:
    """Draw the network, with the links numbered in `highlight` marked, and return each node's place.

    `link_values` has a value for each arc; a link is coloured by the mean of its two. A one-way link has
    an arrowhead. `numbered` puts a badge by each of some nodes, or links given by their ends, and the nodes
    in `squared` are orange squares.
    """
    from matplotlib import colormaps
    from matplotlib.collections import LineCollection

    places, guessed = place_nodes(topology)
    remarks = [remark] * bool(remark) + ["Hollow nodes have no coordinates."] * bool(guessed.any())
    if topology.coordinates is not None and topology.nodes <= _MAX_LABELS:
        true, places = places, moved_apart(places, _LEAST_GAP)
        if np.abs(places - true).max() > 0.01 * np.ptp(true, axis=0).max():
            remarks.append("Crowded nodes are moved apart.")
    shown = _thinned(topology.forward)
    crowded = len(shown) > 3_000
    width = float(np.clip(25 / np.sqrt(len(shown) + 1), 0.25, 1.3))
    shades = (shades or colormaps["viridis"]).with_extremes(bad=_LINK)

    def ends(links: Ints) -> Ints:
        return np.column_stack([topology.sources[links], topology.targets[links]])

    def add_scale(coloured: Any) -> None:
        bar = ax.figure.colorbar(coloured, ax=ax, location="bottom", shrink=0.8, aspect=35, pad=0.02)
        bar.set_label(value_label, parse_math=False)
        bar.ax.locator_params(nbins=5)

    lines = LineCollection(list(places[ends(shown)]), linewidths=width, zorder=2, rasterized=crowded)
    values = None if link_values is None else _edge_means(topology, link_values, shown)
    widths, marked = np.full(len(shown), width), _thinned(np.fromiter(np.ravel(highlight), dtype=np.int64))
    if values is None or not values.count():
        lines.set(color=_LINK, alpha=0.5 if crowded or node_values is not None else 1.0)
    else:
        sizes = np.abs(values.filled(0))
        widths += 3 * sizes / (sizes.max() or 1)
        lines.set(array=values, cmap=shades, linewidth=widths)
        add_scale(lines)
    ax.add_collection(lines)
    is_one_way = topology.reverse[shown] == shown
    if is_one_way.any():
        colours = None if lines.get_array() is None or values is None else values[is_one_way]
        # A head must stand out from its link, however wide that is.
        heads = 0.8 + 1.6 * width + 1.2 * np.where(np.isin(shown, marked), 3 * width, widths)
        _draw_arrowheads(ax, places[ends(shown[is_one_way])], heads[is_one_way], lines, colours)
    if len(marked):
        halo = LineCollection(list(places[ends(marked)]), linewidths=3 * width, zorder=1, rasterized=crowded)
        halo.set_color(_HIGHLIGHT)
        ax.add_collection(halo)

    nodes = _thinned(np.arange(topology.nodes))
    size = float(np.clip(700 / topology.nodes, 1, 36))
    fills = np.where(guessed[nodes], "white", _NODE) if guessed.any() else _NODE
    style: Any = {"edgecolors": _NODE, "linewidths": width / 2, "zorder": 3, "rasterized": crowded}

    def dots(which: Any, **own: Any) -> Any:
        return ax.scatter(places[which, 0], places[which, 1], **style | own)

    dots(nodes, s=size, c=fills)
    if node_values is not None and len(known := np.flatnonzero(~np.isnan(node_values))):
        size *= 3
        add_scale(dots(known, s=size, c=node_values[known], cmap=shades))
    if squared:
        dots(list(squared), s=max(size, 50), c=_HIGHLIGHT, marker="s")
    if is_one_way.any():
        remarks.append(f"Arrows show one-way links{'; the rest are two-way' * (not is_one_way.all())}.")
    if len(shown) < len(topology.forward):
        remarks.append(f"{len(shown):,} of {len(topology.forward):,} links are drawn.")
    if remarks:
        text = textwrap.fill(" ".join(remarks), round(13 * ax.figure.bbox.width / ax.figure.dpi))
        ax.set_title(text, loc="left", fontsize=FONT_SIZE, color="0.3")
    ax.margins(0.07 if topology.nodes > 20 else 0.13)
    ax.set_aspect("equal", adjustable="datalim")
    ax.set_axis_off()
    if numbered or topology.nodes <= _MAX_LABELS:
        prominent = [*ends(marked), *(each for _, each in numbered if len(each) == 2)]
        labels = Labels(ax, places, np.sqrt(size) / 2, ends(shown), prominent)
        # Where names compete for room, the nodes that the picture is about go first, then the hubs.
        first = dict.fromkeys(node for _, each in numbered for node in each)
        if topology.nodes <= _MAX_LABELS:
            first |= dict.fromkeys([*ends(marked).ravel().tolist(), *squared])
        for node in first:
            labels.add_name(topology.names[node], node, any(node in each for _, each in numbered))
        for text, each in numbered:
            labels.add_badge(text, each)
        for node in np.argsort(-topology.degrees, kind="stable") if topology.nodes <= _MAX_LABELS else ():
            if node not in first:
                labels.add_name(topology.names[node], node)
    return places


def _draw_arrowheads(ax: Axes, ends: Floats, sizes: Floats, lines: LineCollection, values: Any) -> None:
    """In the colours of `lines`, and past the middle, where the links of a ring or a star would cross."""
    from matplotlib.collections import PolyCollection

    starts, steps = ends[:, 0], ends[:, 1] - ends[:, 0]
    turns = np.exp(1j * np.arctan2(steps[:, 1], steps[:, 0]))
    corners = np.outer(turns * sizes / 72, [1, -1 + 0.6j, -1 - 0.6j])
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


def _thinned(items: Ints) -> Ints:
    if len(items) <= _MAX_DRAWN:
        return items
    return np.random.default_rng(0).choice(items, _MAX_DRAWN, replace=False)


def _edge_means(topology: Topology, link_values: ArrayLike, links: Ints) -> np.ma.MaskedArray:
    values = np.ma.masked_invalid(np.asarray(link_values, dtype=float))
    if values.shape != (topology.arcs,):
        raise InputError(f"link_values needs one value for each of the {topology.arcs} arcs")
    return np.ma.stack([values[links], values[topology.reverse[links]]]).mean(axis=0)
