"""Which link a datagram takes next: the path of fewest hops that avoids cut links and crashed nodes."""

from __future__ import annotations

from array import array
from typing import Any

import numpy as np

from netsim.core.arrays import ints, view
from netsim.kernel.post import Post
from netsim.network.topology import Topology

NO_LINK = -1
_MAX_CACHED_ENTRIES = 20_000_000


class _Paths:
    """Shortest paths over some of the links, worked out for one destination at a time."""

    def __init__(self, topology: Topology, usable: Any) -> None:
        self._topology = topology
        self._backwards = topology.adjacency(usable[topology.reverse])
        self._codes = topology.sources * topology.nodes + topology.targets
        self._tables: dict[int, array[int]] = {}

    def next_link(self, node: int, destination: int) -> int:
        if (table := self._tables.get(destination)) is None:
            if len(self._tables) * self._topology.nodes > _MAX_CACHED_ENTRIES:
                del self._tables[next(iter(self._tables))]
            table = self._tables[destination] = self._table(destination)
        return table[node]

    def _table(self, destination: int) -> array[int]:
        from scipy.sparse.csgraph import breadth_first_order

        nodes, next_nodes = self._topology.nodes, breadth_first_order(self._backwards, destination)[1]
        links = np.searchsorted(self._codes, np.arange(nodes) * nodes + next_nodes)
        return ints(np.where(next_nodes < 0, NO_LINK, links))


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

    def first_link(self, node: int, destination: int) -> int:
        """Neighbours use their own link even when it is cut, so that a cut means what it does for agents."""
        if (links := self._neighbors.get(node)) is None:
            post = self._post
            links = {post.targets[link]: link for link in range(post.offsets[node], post.offsets[node + 1])}
            self._neighbors[node] = links
        return links[destination] if destination in links else self.next_link(node, destination)

    def next_link(self, node: int, destination: int) -> int:
        if self._post.barriers and (link := self._around_faults().next_link(node, destination)) != NO_LINK:
            return link
        # With no way round, the datagram goes as far as the fault, where the ledger counts it as dropped.
        if self._intact is None:
            self._intact = _Paths(self._topology, np.ones(self._topology.links, dtype=bool))
        return self._intact.next_link(node, destination)

    def _around_faults(self) -> _Paths:
        if self._stale or self._detours is None:
            topology, up = self._topology, view(self._post.down) == 0
            usable = (view(self._post.cuts) == 0) & up[topology.sources] & up[topology.targets]
            if self._detours is None or usable.tobytes() != self._usable:
                self._detours, self._usable = _Paths(topology, usable), usable.tobytes()
            self._stale = False
        return self._detours
