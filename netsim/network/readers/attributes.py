"""What the attributes of a graph's nodes and edges mean, whichever format they came in."""

import math
import unicodedata
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from netsim.core.errors import InputError
from netsim.core.words import counted
from netsim.network.readers.merge import Direction, merge_links
from netsim.network.readers.quantities import (
    QUANTITIES,
    Quantity,
    known_name,
    near_miss,
    one_of_each,
    with_meaning,
)
from netsim.network.readers.table import Numbers, column_key, is_missing, unit_of
from netsim.network.topology import Floats, Ints, Topology, great_circles

Attributes = Mapping[Any, Any]

_BOOKKEEPING = {"id", "key", "source", "target", "graphics", "ecmp_fwd", "ecmp_bwd"}
# SNDlib gives this network in drawing units that happen to be valid degrees.
_DRAWN_IN_DEGREES = "india35"


class Graph(NamedTuple):
    """Nodes as (id, attributes) and edges as (source id, target id, attributes), in the source's order."""

    nodes: Sequence[tuple[Hashable, Attributes]]
    edges: Sequence[tuple[Hashable, Hashable, Attributes]]
    direction: Direction
    title: object = None
    two_way_edges: Sequence[int] = ()
    """The positions of the undirected edges of a graph that also has directed ones."""


def node_name(node: Hashable, attributes: Attributes) -> str:
    for key in ("label", "Label", "name", "Name"):
        if (name := attributes.get(key)) is not None and str(name).strip():
            return unicodedata.normalize("NFC", str(name).strip())
    return str(node)


def to_topology(
    graph: Graph, names: Sequence[str] | None = None, notes: Sequence[str] = (), directed: bool = False
) -> Topology:
    names = names or [node_name(*node) for node in graph.nodes]
    ends = _number_ends(graph)

    def where(edge: int) -> str:
        return f"the edge from {names[ends[edge, 0]]!r} to {names[ends[edge, 1]]!r}"

    notes = list(notes)
    values = _edge_values([edge[2] for edge in graph.edges], where, notes)
    node_attributes = [attributes for _, attributes in graph.nodes]
    coordinates = _stated_coordinates(node_attributes, names, notes)
    if coordinates is None and any("pos" in attributes for attributes in node_attributes):
        coordinates = _coordinates_from_pos(graph, ends, values, notes)
    if coordinates is not None and (unplaced := int(np.isnan(coordinates[:, 0]).sum())):
        notes.append(f"No coordinates are given for {unplaced:,} of {counted(len(names), 'node')}.")
    return merge_links(
        names,
        ends,
        values,
        direction=graph.direction,
        where=where,
        directed=directed,
        two_way_edges=graph.two_way_edges,
        coordinates=coordinates,
        notes=notes,
    )


def _number_ends(graph: Graph) -> Ints:
    numbers: dict[Hashable, int] = {}
    for number, (node, _) in enumerate(graph.nodes):
        if numbers.setdefault(node, number) != number:
            raise InputError(f"two nodes have the id {node!r}")
    try:
        ends = [numbers[end] for edge in graph.edges for end in edge[:2]]
    except KeyError as error:
        raise InputError(f"an edge ends at {error.args[0]!r}, but no node has that id") from None
    return np.array(ends, dtype=np.int64).reshape(-1, 2)


def _numbers(
    items: Sequence[Attributes], key: Hashable, where: Callable[[int], str], quantity: Quantity
) -> Floats:
    numbers = np.full(len(items), np.nan)
    for index, attributes in enumerate(items):
        value = attributes.get(key)
        if value is None or (isinstance(value, str) and is_missing(value.strip())):
            continue
        try:
            numbers[index] = _number(value, quantity)
        except (TypeError, ValueError, OverflowError):
            raise InputError(f"{where(index)}: {key} is {value!r}, which is not a plain number") from None
    return numbers


def _number(value: Any, quantity: Quantity) -> float:
    if isinstance(value, bool | np.bool_):
        raise TypeError
    if isinstance(value, str) and unit_of(cell := value.strip()):
        return quantity.read(cell, lambda unit: Numbers([cell], "").read(cell, 0, "", unit))
    return float(value) / quantity.divisor


def _keys(items: Sequence[Attributes]) -> list[Hashable]:
    return sorted({key for attributes in items for key in attributes}, key=str)


def _edge_values(
    edges: Sequence[Attributes], where: Callable[[int], str], notes: list[str]
) -> dict[str, Floats]:
    keys, offered = [key for key in _keys(edges) if key not in _BOOKKEEPING], []
    for key in keys:
        name = "dist_km" if column_key(str(key)) == "dist" else known_name(str(key))
        cells = (str(edge[key]).strip() for edge in edges if key in edge)
        if name and QUANTITIES[name].accepts(cells):
            offered.append((key, str(key), QUANTITIES[name]))
    chosen, unused = one_of_each(offered), []
    for key in keys:
        if key in chosen or (key == "dist" and "length_km" in chosen):
            continue
        if meant := near_miss(str(key)):
            notes.append(
                f"The edge attribute {key!r} was NOT used. To use it, give it as {with_meaning(meant)}."
            )
        else:
            unused.append(str(key))
    if unused:
        notes.append(f"Edge attributes that were not used: {', '.join(unused)}.")
    return {quantity.name: _numbers(edges, key, where, quantity) for key, quantity in chosen.items()}


def _on_earth(coordinates: Floats) -> np.ndarray:
    return (abs(coordinates[:, 0]) <= 90) & (abs(coordinates[:, 1]) <= 180)


def _stated_coordinates(nodes: Sequence[Attributes], names: Sequence[str], notes: list[str]) -> Floats | None:
    coordinates = np.full((len(nodes), 2), np.nan)
    for key in _keys(nodes):
        for axis, spellings in enumerate([("latitude", "lat"), ("longitude", "lon", "lng", "long")]):
            if str(key).lower() in spellings:
                numbers = _numbers(nodes, key, lambda node: f"node {names[node]!r}", Quantity("degrees"))
                coordinates[:, axis] = np.where(np.isnan(numbers), coordinates[:, axis], numbers)
    east = coordinates[:, 1]
    east[(east > 180) & (east <= 360)] -= 360
    usable = _on_earth(coordinates)
    if (impossible := ~usable & ~np.isnan(coordinates).any(axis=1)).any():
        notes.append(
            f"The coordinates of {counted(int(impossible.sum()), 'node')}, such as "
            f"{names[impossible.argmax()]!r}, are not on Earth and were not used."
        )
    coordinates[~usable] = np.nan
    return coordinates if usable.any() else None


def _coordinates_from_pos(
    graph: Graph, ends: Ints, values: dict[str, Floats], notes: list[str]
) -> Floats | None:
    """topohub's `pos` is (longitude, latitude), a layout's is not: only the links' lengths tell which."""
    places = np.array([_pair(attributes.get("pos")) for _, attributes in graph.nodes])[:, ::-1]
    lengths, circles = values.get("length", np.full(len(ends), np.nan)), great_circles(places, ends)
    comparable = ~np.isnan(lengths + circles)
    # topohub rounds positions to 0.01°, which is about a kilometre.
    agree = np.isclose(lengths, circles, rtol=0.01, atol=2.0)[comparable]
    if not agree.size or agree.mean() < 0.9:
        notes.append("The nodes' 'pos' was not taken as geographic; latitude and longitude would be.")
        return None
    if graph.title != _DRAWN_IN_DEGREES and (_on_earth(places) | np.isnan(places[:, 0])).all():
        return places
    del values["length"]
    notes.append(
        "The nodes' 'pos' is a drawing, and the links' lengths were computed from it as if it were "
        "degrees; neither was used."
    )
    return None


def _pair(position: Any) -> tuple[float, float]:
    try:
        x, y = map(float, position)
    except (TypeError, ValueError):
        return math.nan, math.nan
    return (x, y) if math.isfinite(x + y) else (math.nan, math.nan)
