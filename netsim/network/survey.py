"""The facts about a topology that `netsim inspect` shows."""

from typing import Any

import numpy as np

from netsim.network.spectrum import bridges, lambda2
from netsim.network.topology import Ints, Topology


def _summary(degrees: Ints) -> dict[str, float]:
    return {
        "min": int(degrees.min()),
        "median": float(np.median(degrees)),
        "mean": float(degrees.mean()),
        "max": int(degrees.max()),
    }


def survey(topology: Topology) -> dict[str, Any]:
    """JSON-ready facts. `links` counts each pair once, and a bridge is a pair of node numbers."""
    sizes = np.bincount(topology.component_labels)
    connectivity, cut_arcs = None if topology.is_directed else lambda2(topology), bridges(topology)
    notes = list(topology.notes)
    if connectivity is None and not topology.is_directed:
        notes.append("λ₂ was not computed: on this network it would take more than a few seconds.")
    return {
        "nodes": int(topology.nodes),
        "links": topology.links,
        "one_way_links": int(topology.one_way.sum()),
        "components": len(sizes),
        "largest_component": int(sizes.max()),
        "lambda2": connectivity,
        "degrees": _summary(topology.degrees),
        "in_degrees": _summary(topology.in_degrees),
        "bridges": np.column_stack([topology.sources[cut_arcs], topology.targets[cut_arcs]]).tolist(),
        "node_names": list(topology.names),
        "notes": notes,
    }
