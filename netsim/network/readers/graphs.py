"""Graphs that are already in Python: networkx's and topohub's."""

from __future__ import annotations

import json
from importlib.resources import files
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

from netsim.core.errors import InputError, suggest
from netsim.network.readers.attributes import Graph, node_name, to_topology
from netsim.network.readers.files import FilePath
from netsim.network.readers.graph_formats import parse_node_link
from netsim.network.readers.topology_file import read_topology
from netsim.network.topology import Topology

if TYPE_CHECKING:
    import networkx as nx


def from_networkx(graph: nx.Graph) -> Topology:
    """Nodes that are exactly 0…N−1 keep their numbers; any others are numbered in the graph's order.

    Each edge of a DiGraph is one arc.
    """
    if not hasattr(graph, "is_directed"):
        raise InputError(f"expected a networkx graph, not {type(graph).__name__}")
    nodes = list(graph.nodes(data=True))
    if all(isinstance(node, int | Integral) and 0 <= int(node) < len(nodes) for node in graph):
        nodes.sort(key=lambda node: node[0])
    # A key such as "Oslo" is the name that its user knows; a mere number gives way to a label.
    names = [node_name(node, data) if str(node).isdigit() else str(node) for node, data in nodes]
    edges = list(graph.edges(data=True))
    notes = []
    if not graph.is_directed() and any("loss_back" in data for _, _, data in edges):
        notes.append(
            "An undirected networkx graph forgets which end of an edge was given first: loss is from u to v "
            "as graph.edges lists them. In a DiGraph, each arc has a loss of its own."
        )
    listing = Graph(nodes, edges, "directed" if graph.is_directed() else "undirected", graph.name)
    return to_topology(listing, names, notes, directed=graph.is_directed())


def read_named(source: FilePath, directed: bool = False) -> Topology:
    """The network in a file or, if that is what the name looks like, one of topohub's."""
    if isinstance(source, str) and "/" in source and not Path(source).suffix and not Path(source).exists():
        return from_topohub(source)
    return read_topology(Path(source), directed=directed)


def from_topohub(name: str) -> Topology:
    """A network that the topohub package ships, such as "topozoo/Geant2012" or "sndlib/germany50"."""
    folder = Path(str(files("topohub") / "data"))
    paths = {path.relative_to(folder).with_suffix("").as_posix(): path for path in folder.rglob("*.json")}
    if name not in paths:
        last_part = name.rpartition("/")[2].lower()
        namesakes = [known for known in sorted(paths) if known.lower().endswith(f"/{last_part}")]
        if 0 < len(namesakes) <= 3:
            mend = f"Did you mean {' or '.join(map(repr, namesakes))}?"
        else:
            mend = suggest(name, sorted(paths, reverse=True))
        raise InputError(f"topohub has no network {name!r}. {mend}")
    # topohub.get would decode the names with the locale's encoding.
    return to_topology(parse_node_link(json.loads(paths[name].read_bytes())))
