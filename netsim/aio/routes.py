"""Which link a datagram takes next: the path of fewest hops that avoids cut links and crashed nodes."""

from __future__ import annotations

from typing import Any

import numpy as np

from netsim.core.errors import SimulationError
from netsim.kernel.post import Post
from netsim.network.topology import Topology

NO_ARC = -1


class _Paths:
    """Shortest paths over some of the links, worked out for one destination at a time."""

    def __init__(self, topology: Topology, usable: Any, memory_limit: int) -> None:
        self._backwards = topology.adjacency(usable[topology.reverse])
        self._type = np.dtype(np.int16 if topology.nodes < 2**15 else np.int32)
        self._most_tables = memory_limit // (topology.nodes * self._type.itemsize)
        self._tables: dict[int, memoryview] = {}

    def next_node(self, node: int, destination: int) -> int:
        """Negative if there is no path."""
        if (table := self._tables.get(destination)) is None:
            from scipy.sparse.csgraph import breadth_first_order

            if len(self._tables) >= self._most_tables:
                raise SimulationError(
                    f"routes to more than {self._most_tables:,} nodes would pass the memory limit; raise "
                    "memory_limit, or use a smaller network"
                )
            predecessors = breadth_first_order(self._backwards, destination)[1]
            table = self._tables[destination] = memoryview(predecessors.astype(self._type))
        return table[node]


class Routes:
    def __init__(self, topology: Topology, post: Post) -> None:
        self._topology, self._post = topology, post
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
        """Neighbours use their own link even when it is cut, so that a cut means what it does for agents."""
        arcs = self._neighbors.get(node) or self._arcs_from(node)
        return arcs[destination] if destination in arcs else self.next_arc(node, destination)

    def next_arc(self, node: int, destination: int) -> int:
        hop = self._around_faults().next_node(node, destination) if self._post.barriers else -1
        if hop < 0:
            # With no way round, the datagram goes as far as the fault, where the ledger counts it as dropped.
            self._intact = self._intact or self._paths(np.ones(self._topology.arcs, dtype=bool))
            hop = self._intact.next_node(node, destination)
        return (self._neighbors.get(node) or self._arcs_from(node)).get(hop, NO_ARC)

    def _paths(self, usable: Any) -> _Paths:
        return _Paths(self._topology, usable, self._post.backlog.memory_limit)

    def _around_faults(self) -> _Paths:
        if self._stale or self._detours is None:
            usable = self._post.unbarred_arcs()
            if self._detours is None or usable.tobytes() != self._usable:
                self._detours, self._usable = self._paths(usable), usable.tobytes()
            self._stale = False
        return self._detours
