"""Graphs that change. The topology has every link that is ever there, and one that is absent has failed."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from os import PathLike
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.arrays import view
from netsim.core.errors import InputError
from netsim.core.random import uniform
from netsim.core.time import check_seconds, format_seconds, nanoseconds
from netsim.core.units import Seconds
from netsim.network.model import Chance, LinkModel, Scope
from netsim.network.spells import Spells
from netsim.network.topology import NO_ARC, Ints, Topology

Order = Literal["cycle", "random", "once"]


class ChangingGraph(Chance):
    """A failure model that knows its own nodes and links, so that a Network needs no other topology."""

    roles = ("failure",)
    has_steady_law = False
    """Whether `probability` is exactly what a long run meets."""
    has_lone_arcs = False
    """Whether an arc may be there while the opposite one is not."""

    def union(self) -> Topology:
        """Every link that is ever there."""
        raise NotImplementedError

    def lone_arc(self, topology: Topology) -> int | None:
        """An arc that is at some time there without its opposite."""
        return None


def fails_by_arc(models: Sequence[LinkModel]) -> bool:
    """Whether these failure models must be asked about each arc. netsim's others answer for its link."""
    if not any(isinstance(each, ChangingGraph) and each.has_lone_arcs for each in models):
        return False
    for each in models:
        if not type(each).draw.__module__.startswith("netsim."):
            raise InputError(
                f"{type(each).__name__} fails whole links, so it cannot be combined with a changing graph of "
                "one-way arcs. Give it as the loss, or make the graphs two-way"
            )
    return True


class Listing(ChangingGraph):
    """Edges between named nodes, each there at a step of the subclass's own."""

    def __init__(self, names: Sequence[str], ends: Ints, steps: Ints, directed: ArrayLike) -> None:
        """`directed` says, for all edges or for each, that it is one arc."""
        is_kept = ends[:, 0] != ends[:, 1]
        self.names, self.ends, self.steps = list(names), ends[is_kept], steps[is_kept]
        self.is_arc = np.broadcast_to(np.asarray(directed, dtype=bool), len(ends))[is_kept]
        self.lone = self._lone_edges()
        self.has_lone_arcs = bool(len(self.lone))

    def _lone_edges(self) -> Ints:
        edges = np.flatnonzero(self.is_arc)
        moments = np.unique(self.steps[edges], return_inverse=True)[1]
        codes = self.ends[edges] @ np.array([[len(self.names), 1], [1, len(self.names)]])
        there, back = np.unique(codes.ravel(), return_inverse=True)[1].reshape(-1, 2).T + moments * codes.size
        return edges[~np.isin(back, there)]

    def union(self) -> Topology:
        nodes = len(self.names)
        # Nodes that are named by numbers go in the order of those, whichever is listed first.
        names = sorted(self.names, key=int) if all(map(str.isdecimal, self.names)) else self.names
        places = {name: place for place, name in enumerate(names)}
        ends = np.array([places[name] for name in self.names], dtype=np.int64)[self.ends]
        codes = np.unique(np.concatenate([ends, ends[~self.is_arc, ::-1]]) @ np.array([nodes, 1]))
        return Topology(nodes, np.column_stack(np.divmod(codes, max(nodes, 1))), one_way=True, names=names)

    def lone_arc(self, topology: Topology) -> int | None:
        arcs = self._arcs(topology)[0][self.lone] if self.has_lone_arcs else ()
        return next((int(arc) for arc in arcs if arc != NO_ARC), None)

    def _arcs(self, topology: Topology) -> tuple[Ints, Ints]:
        """Each edge's arc along it and against it, or NO_ARC."""
        numbers = [
            -1 if name in topology.left_out else topology.index(topology.reference(name))
            for name in self.names
        ]
        ends = np.array(numbers, dtype=np.int64)[self.ends]
        is_used = (ends >= 0).all(axis=1)
        along = np.where(is_used, topology.arcs_from_to(*ends.T), NO_ARC)
        back = np.where(is_used & ~self.is_arc, topology.arcs_from_to(*ends.T[::-1]), NO_ARC)
        for edge in np.flatnonzero(is_used & (along == NO_ARC) & (back == NO_ARC))[:1]:
            source, target = (self.names[end] for end in self.ends[edge])
            raise InputError(
                f"{type(self).__name__} joins {source!r} to {target!r}, but the topology does not. "
                "Add that link, or leave the topology out"
            )
        return along, back

    def _spells(self, scope: Scope, begins: Ints, ends: Ints) -> Spells:
        topology = scope.topology
        arcs = np.concatenate(self._arcs(topology))
        for name in self.names:
            if name not in topology.left_out and isinstance(node := topology.reference(name), int):
                note = (
                    f"The topology's nodes have names, so a number in {type(self).__name__} is a place in "
                    f"their order, from 0: {node} is {topology.names[node]!r}."
                )
                self.notes = list(dict.fromkeys([*self.notes, note]))
                break
        return Spells(arcs, np.tile(begins, 2), np.tile(ends, 2), scope.arcs)


class GraphSequence(Listing):
    """One graph after another, each for a time of `every`: by default, one slot.

    They come round in a `cycle`, are drawn at `random`, or come `once`, after which the last one stays.
    A graph is anything that Network takes as a topology, or a list of pairs, which `directed` makes arcs.
    """

    def __init__(
        self,
        graphs: Iterable[Any],
        every: Seconds | None = None,
        order: Order = "cycle",
        directed: bool = False,
    ) -> None:
        if isinstance(graphs, str | PathLike) or hasattr(graphs, "edges") or not isinstance(graphs, Iterable):
            raise InputError(f"a sequence takes a list of graphs, not {graphs!r:.60}")
        numbers: dict[str, int] = {}
        parts, are_arcs = [], []
        for graph in graphs:
            names, ends, is_directed = _listed(graph, directed)
            parts.append(np.array([numbers.setdefault(name, len(numbers)) for name in names], np.int64)[ends])
            are_arcs.append(is_directed)
        self._list(list(numbers), parts, are_arcs, every, order)

    def _list(
        self, names: list[str], parts: list[Ints], directed: list[bool], every: float | None, order: str
    ) -> None:
        if not parts:
            raise InputError("a sequence needs at least one graph")
        if order not in ("cycle", "random", "once"):
            raise InputError(f'order must be "cycle", "random" or "once", not {order!r}')
        self.every = None if every is None else check_seconds("every", every, positive=True)
        self.count, self.is_random, self.has_steady_law = len(parts), order == "random", order != "once"
        frames = np.repeat(np.arange(self.count), [len(part) for part in parts])
        super().__init__(names, np.concatenate(parts), frames, np.array(directed)[frames])

    def start(self, scope: Scope) -> None:
        self.slot_length, self.key = nanoseconds(scope.slot), scope.key
        self.turn_length = nanoseconds(self.every or scope.slot)
        self.independent = self.is_random and self.turn_length <= self.slot_length
        self.present = self._spells(scope, self.steps, self.steps + 1)
        self.known, self.frame = -1, 0
        if self.turn_length < self.slot_length and not self.is_random:
            self.notes = [
                *self.notes,
                f"The graph changes every {format_seconds(self.turn_length / 1e9)}, but each slot of "
                f"{format_seconds(scope.slot)} keeps the one that it starts with, so others are passed over.",
            ]

    def draw(self, arc: int, step: int, key: int) -> bool:
        if step != self.known:
            self.known, turn = step, step * self.slot_length // self.turn_length
            if self.is_random:
                self.frame = int(uniform(self.key, turn) * self.count)
            else:
                self.frame = turn % self.count if self.has_steady_law else min(turn, self.count - 1)
        return not self.present.hold(arc, self.frame)

    def probability(self, scope: Scope) -> ArrayLike:
        before = np.arange(self.count + 1)
        if not self.has_steady_law:
            before //= self.count
        elif not self.is_random:
            # Slots start evenly often at each multiple of this within the cycle.
            grid = math.gcd(self.slot_length, self.turn_length * self.count)
            before = np.array([-(-frame * self.turn_length // grid) for frame in before.tolist()], float)
        return np.clip(1 - self.present.totals(before[view(self.present.turns)]) / before[-1], 0, 1)


def _listed(graph: Any, directed: bool) -> tuple[Sequence[str], Ints, bool]:
    """The names of a graph's nodes, its edges as positions among those, and whether each is one arc."""
    if isinstance(graph, str | PathLike):
        from netsim.network.readers import read_named

        graph = read_named(graph, directed)
    if isinstance(graph, Topology):
        if len(set(graph.names)) < graph.nodes:
            raise InputError("nodes are matched between the graphs by name, so no two may share one")
        arcs = np.column_stack([graph.sources, graph.targets])
        return graph.names, arcs if graph.is_directed else graph.edges, graph.is_directed
    if hasattr(graph, "is_directed"):
        nodes, pairs, directed = list(graph), list(graph.edges()), graph.is_directed()
    else:
        nodes, pairs = [], list(graph) if isinstance(graph, Iterable) else [graph]
        if not all(isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2 for pair in pairs):
            raise InputError(
                f"each graph of a sequence is a networkx graph, a file or a list of pairs, not {graph!r:.60}"
                + ". For an adjacency matrix, use networkx.from_numpy_array" * hasattr(graph, "shape")
            )
    return *numbered(pairs, nodes), directed


def numbered(pairs: Iterable[Iterable[Any]], nodes: Sequence[Any] = ()) -> tuple[list[str], Ints]:
    """The names of `nodes` and of the others that occur, and the pairs as positions among those."""
    numbers = {node: number for number, node in enumerate(nodes)}
    ends = [numbers.setdefault(end, len(numbers)) for pair in pairs for end in pair]
    places: dict[str, int] = {}
    by_name = np.array([places.setdefault(_name(node), len(places)) for node in numbers], dtype=np.int64)
    return list(places), by_name[np.array(ends, dtype=np.int64).reshape(-1, 2)]


def _name(node: Any) -> str:
    """A row of a NumPy table has floats for its nodes, too, and a DataFrame NaN or NA for a blank."""
    is_float = isinstance(node, float | np.floating)
    if node is None or str(node) == "<NA>" or (is_float and math.isnan(node)):
        raise InputError(f"a link needs two nodes, but one is {node}")
    return str(int(node) if is_float and node.is_integer() else node)
