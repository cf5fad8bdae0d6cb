"""What the link models predict for any consensus protocol. Scripted faults and queues are left out.

`same_slot` says whether the protocol uses a message only in the slot in which it was sent, as the papers
do, or whenever it arrives.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

import netsim
from netsim import Topology, lambda2
from protocols.array_types import Floats

_MAX_NODES = 250_000
_MAX_CYCLES = 2_500
_NEGLIGIBLE = 1e-4


def delivery(protocol: netsim.Protocol, same_slot: bool = True) -> Floats:
    """For each arc, the probability that a message sent at a slot's start gets used."""
    return protocol.links.on_time if same_slot else protocol.links.arrives


def mean_lambda2(protocol: netsim.Protocol, same_slot: bool = True) -> float | None:
    """λ₂ of the mean Laplacian, with a link's two directions averaged. None if the network is too large."""
    topology, used = protocol.network.topology, delivery(protocol, same_slot)
    return lambda2(topology, (used + used[topology.reverse]) / 2)


def late_share(protocol: netsim.Protocol) -> float:
    """The share of delivered messages that miss their slot, if every arc is sent one as each slot starts."""
    links = protocol.links
    copies = links.arrives * (1 + links.duplicate)
    return float((copies * links.late).sum() / copies.sum()) if copies.any() else 0.0


def is_balanced(topology: Topology, arc_weights: ArrayLike) -> bool:
    """Whether each node gives as much weight as it is given, so that consensus keeps the average."""
    weights = np.broadcast_to(np.asarray(arc_weights, dtype=float), topology.arcs)
    taken, given = (np.bincount(end, weights, topology.nodes) for end in (topology.targets, topology.sources))
    return np.allclose(taken, given, rtol=1e-12, atol=0)


def left_null_vector(topology: Topology, arc_weights: ArrayLike) -> Floats | None:
    """π with πᵀL̄ = 0 and sum 1, where the weight on arc j→i is what i gives j's value.

    Consensus ends at the π-weighted mean. None if π is not unique, or the network is too large.
    """
    from scipy.sparse import diags_array
    from scipy.sparse.linalg import splu

    weights = np.broadcast_to(np.asarray(arc_weights, dtype=float), topology.arcs)
    labels = topology.components(weights)
    inward = (weights > 0) & (labels[topology.sources] != labels[topology.targets])
    # Only a group that listens to nobody outside it has any say.
    leaders = np.setdiff1d(labels, labels[topology.targets[inward]])
    if len(leaders) != 1:
        return None
    leads = labels == leaders[0]
    if leads.sum() == 1 or is_balanced(topology, weights):
        return leads / leads.sum()
    cycles = topology.links - topology.nodes
    if topology.nodes > _MAX_NODES or min(topology.nodes, cycles) > _MAX_CYCLES:
        return None
    heard = topology.adjacency(weights)[leads][:, leads]
    heard = heard / heard.sum(axis=0).max()
    # Inverse iteration, because π can span more orders of magnitude than fixing one entry would allow.
    shifted = (diags_array(heard.sum(axis=0) + 1e-14) - heard).tocsc()
    factors = splu(shifted, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
    shares = np.ones(leads.sum())
    for _ in range(8):
        shares = factors.solve(shares)
        shares /= shares.sum()
    vector = np.zeros(topology.nodes)
    vector[leads] = shares
    return vector


def network_notes(protocol: netsim.Protocol, same_slot: bool = True) -> list[str]:
    """How the network departs from i.i.d. symmetric links that are connected in the mean (M.4)."""
    topology, links, used = protocol.network.topology, protocol.links, delivery(protocol, same_slot)
    notes = []
    groups = int(topology.components(used).max()) + 1
    if groups > topology.component_labels.max() + 1:
        notes.append(
            f"The network is not connected in the mean (M.4): some links never deliver"
            f"{' within a slot' if same_slot and links.late.any() else ''}, which leaves {groups:,} groups "
            "that do not all hear from one another. No group can learn what only an unheard one knows."
        )
    if links.dependent:
        notes.append(
            f"The links' {' and '.join(links.dependent)} is not i.i.d. (M.4). Theory uses its long-run mean, "
            "but long outages slow agreement by more than that mean suggests."
        )
    if protocol.network.crashes is not None:
        notes.append("Agents crash, which M.4 does not allow for and theory leaves out.")
    if (late := late_share(protocol)) >= _NEGLIGIBLE:
        outcome = "discards them, as if they were lost" if same_slot else "uses them, though they are stale"
        notes.append(
            f"{100 * late:.3g}% of delivered messages will arrive after their slot has ended (M.4 has no "
            f"delay). This variant {outcome}."
        )
    gap = np.abs(used - used[topology.reverse])
    if same_slot and gap.max(initial=0) > 1e-12:
        arc, back = gap.argmax(), topology.reverse[gap.argmax()]
        source, target = (topology.names[ends[arc]] for ends in (topology.sources, topology.targets))
        notes.append(
            f"Delivery is unequal (M.4 has symmetric links): {100 * used[arc]:.4g}% from {source} to "
            f"{target}, but {100 * used[back]:.4g}% back. Agents that are heard more than they hear count "
            "for more than their share."
        )
    if links.queued:
        notes.append(
            "Messages can queue (bandwidth or in-order links). Theory leaves that wait out, so more may be "
            "late or dropped than it predicts."
        )
    return notes
