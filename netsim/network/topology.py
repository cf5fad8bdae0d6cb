"""Who is connected to whom.

A *link* joins two nodes. It carries two *arcs*, one in each direction, or just one if it is *one-way*. Arcs
are numbered by (source, target), so those that leave node n are `offsets[n]` up to `offsets[n + 1]`.
"""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netsim.core.errors import InputError, suggest
from netsim.core.words import counted

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
NodeRef = int | str

MAX_NODES = 2_000_000
MAX_EDGES = 10_000_000
NO_ARC = -1
_EARTH_RADIUS_KM = 6371.0088


def great_circles(coordinates: Floats, ends: Ints) -> Floats:
    """The kilometres between each pair of nodes in `ends`; NaN where one has no coordinates."""
    (north, east), (other_north, other_east) = np.radians(coordinates)[ends].transpose(1, 2, 0)
    across = np.cos(north) * np.cos(other_north) * np.sin((east - other_east) / 2) ** 2
    haversine = np.sin((north - other_north) / 2) ** 2 + across
    return 2 * _EARTH_RADIUS_KM * np.arcsin(np.sqrt(haversine.clip(0, 1)))


def check_size(nodes: int, edges: int) -> None:
    if nodes < 1:
        raise InputError("the network has no nodes")
    if nodes > MAX_NODES or edges > MAX_EDGES:
        raise InputError(
            f"a network of {nodes:,} nodes and {edges:,} links is beyond netsim's limits "
            f"({MAX_NODES:,} nodes, {MAX_EDGES:,} links)"
        )


class Topology:
    """A simple graph on the nodes 0…N−1, with what its source said about them.

    `edges` has shape (E, 2), with no self-loop and no edge twice. `edge_data` maps "delay" (seconds, one
    way), "failure", "loss" or "length" (km) to an (E, 2) array: the value along the edge, then against it.
    `coordinates` is (N, 2), latitude then longitude. NaN stands for a value that was not given.
    `one_way` is a flag, or one for each edge, that leaves out the arc back. Two opposite arcs are one link.
    """

    left_out: frozenset[str] = frozenset()
    """The names of the nodes that `largest_component` has dropped."""

    def __init__(
        self,
        nodes: int,
        edges: ArrayLike,
        *,
        one_way: ArrayLike = False,
        names: Sequence[str] | None = None,
        edge_data: Mapping[str, Floats] | None = None,
        coordinates: Floats | None = None,
        notes: Sequence[str] = (),
    ) -> None:
        pairs = np.asarray(edges, dtype=np.int64).reshape(-1, 2)
        check_size(nodes, len(pairs))
        sources, targets = pairs.ravel(), pairs[:, ::-1].ravel()
        codes = sources * nodes + targets
        order = np.argsort(codes, kind="stable")
        if np.any(one_way):
            order = order[
                (order % 2 == 0) | ~np.broadcast_to(np.asarray(one_way, bool), len(pairs))[order // 2]
            ]
        codes = codes[order]
        is_wrong = ((pairs < 0) | (pairs >= nodes)).any() or (pairs[:, 0] == pairs[:, 1]).any()
        if is_wrong or (np.diff(codes) == 0).any():
            raise InputError("each edge must join two different nodes of the network, and be given once")
        self.nodes = nodes
        self.sources: Ints = sources[order]
        self.targets: Ints = targets[order]
        numbers = np.arange(len(order))
        if np.any(one_way):
            back = self.arcs_from_to(self.targets, self.sources)
            reverse = np.where(back == NO_ARC, numbers, back)
        else:
            position = np.empty_like(order)
            position[order] = numbers
            reverse = position[order ^ 1]
        self.reverse: Ints = reverse
        """For each arc, the other arc of its link. That of a one-way link has itself."""
        self.is_directed = bool((reverse == numbers).any())
        """Whether any link is one-way."""
        self.degrees: Ints = np.bincount(self.sources, minlength=nodes)
        """How many arcs leave each node."""
        self.offsets: Ints = np.concatenate([[0], np.cumsum(self.degrees)])
        self.link_data = {key: values.ravel()[order] for key, values in (edge_data or {}).items()}
        self.coordinates = coordinates
        self.notes = tuple(notes)
        self._names = names

    def __repr__(self) -> str:
        return f"Topology({self})"

    def __str__(self) -> str:
        one_way = f" ({self.one_way.sum():,} one-way)" if self.is_directed else ""
        return f"{counted(self.nodes, 'node')}, {counted(self.links, 'link')}{one_way}"

    @property
    def arcs(self) -> int:
        return len(self.targets)

    @property
    def links(self) -> int:
        return len(self.forward)

    def mixing_weights(self) -> Floats:
        """The weight that each node gives each sender, in the order of `in_arcs`.

        They are Metropolis's, which keep the sum of all values. On a directed graph a node's are equal.
        """
        if self.is_directed:
            return 1 / (1 + self.in_degrees[self.targets[self.in_arcs]])
        return 1 / (1 + np.maximum(self.degrees[self.sources], self.degrees[self.targets]))

    @cached_property
    def names(self) -> list[str]:
        return list(self._names or map(str, range(self.nodes)))

    @cached_property
    def forward(self) -> Ints:
        """One arc of each link: its only one, or the one that leaves the lower-numbered node."""
        return np.flatnonzero(np.arange(self.arcs) <= self.reverse)

    @cached_property
    def edges(self) -> Ints:
        return np.column_stack([self.sources[self.forward], self.targets[self.forward]])

    @cached_property
    def one_way(self) -> NDArray[np.bool_]:
        """For each of `edges`, whether it has no arc back."""
        return self.reverse[self.forward] == self.forward

    @cached_property
    def in_arcs(self) -> Ints:
        """The arcs by (target, source). Those into node n lie from `in_offsets[n]` to `in_offsets[n + 1]`."""
        return np.argsort(self.targets, kind="stable") if self.is_directed else self.reverse

    @cached_property
    def in_degrees(self) -> Ints:
        return np.bincount(self.targets, minlength=self.nodes) if self.is_directed else self.degrees

    @cached_property
    def in_offsets(self) -> Ints:
        return np.concatenate([[0], np.cumsum(self.in_degrees)])

    def two_way(self) -> Topology:
        """The same nodes and links, each with both arcs."""
        return self._part(np.arange(self.nodes), False, self.notes) if self.is_directed else self

    @cached_property
    def _named(self) -> dict[str, list[int]]:
        named: dict[str, list[int]] = {}
        for index, name in enumerate(self.names):
            named.setdefault(name, []).append(index)
        return named

    def index(self, node: NodeRef) -> int:
        """The number of a node. A number is an index and a string is a name."""
        if isinstance(node, str):
            found = self._named.get(node)
            if found is None:
                raise InputError(f"no node is named {node!r}. {suggest(node, self.names[:10_000])}")
            if len(found) > 1:
                raise InputError(f"nodes {found} are all named {node!r}; give the number of the one you mean")
            return found[0]
        if isinstance(node, bool) or not hasattr(node, "__index__") or not 0 <= node < self.nodes:
            raise InputError(
                f"there is no node {node!r}: give a name, or a number from 0 to {self.nodes - 1}"
            )
        return operator.index(node)

    def reference(self, written: str) -> NodeRef:
        """What a list means by a node: a name or, if that cannot mix up two numberings, an index."""
        return int(written) if written.isdecimal() and not self._has_numbers_as_names else written

    @cached_property
    def _has_numbers_as_names(self) -> bool:
        return any(map(str.isdecimal, self.names))

    def arc(self, source: NodeRef, target: NodeRef) -> int:
        """The number of the arc from `source` to `target`."""
        arc = self._search(self.index(source), self.index(target))
        if arc == NO_ARC:
            self.link(source, target)
            raise InputError(f"there is no arc from {source!r} to {target!r}: that link runs the other way")
        return arc

    def link(self, one: NodeRef, other: NodeRef) -> int:
        """The number of the `forward` arc of the link between two nodes, whichever way it runs."""
        low, high = sorted((self.index(one), self.index(other)))
        if (arc := self._search(low, high)) == NO_ARC and (arc := self._search(high, low)) == NO_ARC:
            raise InputError(f"there is no link between {one!r} and {other!r}")
        return arc

    def _search(self, start: int, end: int) -> int:
        first, last = self.offsets[start : start + 2]
        arc = int(first + np.searchsorted(self.targets[first:last], end))
        return arc if arc < last and self.targets[arc] == end else NO_ARC

    def arcs_from_to(self, sources: Ints, targets: Ints) -> Ints:
        """The arc of each pair of node numbers, or NO_ARC."""
        codes, wanted = self.sources * self.nodes + self.targets, sources * self.nodes + targets
        arcs = np.searchsorted(codes, wanted)
        return np.where(np.append(codes, -1)[arcs] == wanted, arcs, NO_ARC)

    def link_name(self, arc: int) -> str:
        """Such as "a–b", or "a→b" for a one-way link."""
        dash = "→" if self.reverse[arc] == arc else "–"
        return f"{self.names[self.sources[arc]]}{dash}{self.names[self.targets[arc]]}"

    def adjacency(self, weights: ArrayLike = 1.0) -> csr_array:
        """The sparse matrix with each arc's weight at [source, target]; zero weights are left out."""
        from scipy.sparse import csr_array

        values = np.broadcast_to(np.asarray(weights, dtype=float), self.arcs)
        matrix = csr_array((values, self.targets, self.offsets), shape=(self.nodes, self.nodes), copy=True)
        matrix.eliminate_zeros()
        return matrix

    def components(self, usable: ArrayLike = True) -> Ints:
        """A label per node, equal where nodes can reach one another both ways over the usable arcs."""
        from scipy.sparse.csgraph import connected_components

        return connected_components(self.adjacency(usable), connection="strong")[1].astype(np.int64)

    @cached_property
    def component_labels(self) -> Ints:
        return self.components()

    def largest_component(self) -> Topology:
        labels = self.component_labels
        sizes = np.bincount(labels)[labels]
        keep = labels == labels[sizes.argmax()]
        if keep.all():
            return self
        note = f"Only the largest component is used: {keep.sum()} of {self.nodes} nodes."
        part = self._part(np.flatnonzero(keep), self.one_way, [*self.notes, note])
        part.left_out = frozenset(self.names[node] for node in np.flatnonzero(~keep))
        return part

    def _part(self, nodes: Ints, one_way: ArrayLike, notes: Sequence[str]) -> Topology:
        numbers = np.full(self.nodes, -1)
        numbers[nodes] = np.arange(len(nodes))
        is_kept = (numbers[self.edges] >= 0).all(axis=1)
        arcs = self.forward[is_kept]
        both_ways = np.column_stack([arcs, self.reverse[arcs]])
        return Topology(
            len(nodes),
            numbers[self.edges[is_kept]],
            one_way=np.broadcast_to(one_way, self.links)[is_kept],
            names=[self.names[node] for node in nodes],
            edge_data={key: values[both_ways] for key, values in self.link_data.items()},
            coordinates=None if self.coordinates is None else self.coordinates[nodes],
            notes=notes,
        )
