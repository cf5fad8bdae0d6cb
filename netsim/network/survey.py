"""The facts about a topology that `netsim inspect` shows."""

from typing import Any

import numpy as np

from netsim.network.spectrum import bridges, lambda2
from netsim.network.topology import Topology


def survey(topology: Topology) -> dict[str, Any]:
    """JSON-ready facts. `links` counts each pair once, and a bridge is a pair of node numbers."""
    sizes = np.bincount(topology.component_labels)
    connectivity, cut_arcs, degrees = lambda2(topology), bridges(topology), topology.degrees
    notes = list(topology.notes)
    if connectivity is None:
        notes.append("λ₂ was not computed: on this network it would take more than a few seconds.")
    return {
        "nodes": int(topology.nodes),
        "links": topology.links,
        "components": len(sizes),
        "largest_component": int(sizes.max()),
        "lambda2": connectivity,
        "degrees": {
            "min": int(degrees.min()),
            "median": float(np.median(degrees)),
            "mean": float(degrees.mean()),
            "max": int(degrees.max()),
        },
        "bridges": np.column_stack([topology.sources[cut_arcs], topology.targets[cut_arcs]]).tolist(),
        "node_names": list(topology.names),
        "notes": notes,
    }
