"""Which arc a packet takes next: the path of fewest hops, or least delay, round cuts and crashed nodes."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from netsim.core.errors import SimulationError
from netsim.core.time import MAX_SECONDS
from netsim.kernel.post import Post
from netsim.network.delays import FromTopology
from netsim.network.model import Delay, Scope
from netsim.network.network import Network
from netsim.network.topology import NO_ARC, Floats, Topology

# Added to each arc's delay, so that of paths that are equally quick the one with fewer hops wins.
_A_HOP = 1e-9


def _median(model: Delay, scope: Scope) -> ArrayLike:
    if isinstance(model, FromTopology):
        return np.asarray(model.fixed) + (0.0 if model.jitter is None else _median(model.jitter, scope))
    low, high = 0.0, MAX_SECONDS
    while high - low > max(_A_HOP / 100, high * 1e-12):
        middle = (low + high) / 2
        low, high = (middle, high) if np.asarray(model.beyond(middle, scope)).mean() > 0.5 else (low, middle)
    return high


class _Paths:
    """Shortest paths over some of the arcs, worked out for one destination at a time."""

    def __init__(self, topology: Topology, weights: Any, by_weight: bool, memory_limit: int) -> None:
        """An arc whose weight is 0 is left out."""
        self._backwards = topology.adjacency(weights).T.tocsr()
        self._by_weight = by_weight
        self._type = np.dtype(np.int16 if topology.nodes < 2**15 else np.int32)
        self._most_tables = memory_limit // (topology.nodes * self._type.itemsize)
        self._tables: dict[int, memoryview] = {}

    def next_node(self, node: int, destination: int) -> int:
        """Negative if there is no path."""
        if (table := self._tables.get(destination)) is None:
            from scipy.sparse.csgraph import breadth_first_order, dijkstra

            if len(self._tables) >= self._most_tables:
                raise SimulationError(
                    f"routes to more than {self._most_tables:,} nodes would pass the memory limit; raise "
                    "memory_limit, or use a smaller network"
                )
            if self._by_weight:
                predecessors = dijkstra(self._backwards, indices=destination, return_predecessors=True)[1]
            else:
                predecessors = breadth_first_order(self._backwards, destination)[1]
            table = self._tables[destination] = memoryview(predecessors.astype(self._type))
        return table[node]


class Routes:
    def __init__(self, network: Network, slot: float, post: Post) -> None:
        self._network, self._slot, self._topology, self._post = network, slot, network.topology, post
        self._by_delay = network.routes == "delay"
        self._neighbors: dict[int, dict[int, int]] = {}
        self._intact: _Paths | None = None
        self._detours: _Paths | None = None
        self._usable = b""
        self._stale = True

    def mark_stale(self) -> None:
        self._stale = True

    def _arcs_from(self, node: int) -> dict[int, int]:
        """By the neighbour that each leads to."""
        post = self._post
        arcs = {post.targets[arc]: arc for arc in range(post.offsets[node], post.offsets[node + 1])}
        self._neighbors[node] = arcs
        return arcs

    def first_arc(self, node: int, destination: int) -> int:
        """By hops, neighbours use their own link even when it is cut, as agents do."""
        arcs = self._neighbors.get(node) or self._arcs_from(node)
        if destination in arcs and not self._by_delay:
            return arcs[destination]
        return self.next_arc(node, destination)

    def next_arc(self, node: int, destination: int) -> int:
        hop = self._around_faults().next_node(node, destination) if self._post.barriers else -1
        if hop < 0:
            # With no way round, the packet goes as far as the fault, where the ledger counts it as dropped.
            self._intact = self._intact or self._paths(np.ones(self._topology.arcs, dtype=bool))
            hop = self._intact.next_node(node, destination)
        return (self._neighbors.get(node) or self._arcs_from(node)).get(hop, NO_ARC)

    @cached_property
    def _delays(self) -> Floats:
        """As the network was set up. Like a routing protocol's costs, they do not follow later changes."""
        return self._network.stacks(self._slot)["delay"].by_arc(_median) + _A_HOP

    def _paths(self, usable: Any) -> _Paths:
        weights = usable * self._delays if self._by_delay else usable
        return _Paths(self._topology, weights, self._by_delay, self._post.backlog.memory_limit)

    def _around_faults(self) -> _Paths:
        if self._stale or self._detours is None:
            usable = self._post.unbarred_arcs()
            if self._detours is None or usable.tobytes() != self._usable:
                self._detours, self._usable = self._paths(usable), usable.tobytes()
            self._stale = False
        return self._detours
