"""What the link models predict for any consensus protocol, and when they predict nothing."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

import netsim
from netsim import Topology, lambda2
from protocols.array_types import Floats

_MAX_NODES = 250_000
_MAX_CYCLES = 2_500
_NEGLIGIBLE = 1e-4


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


class LinkTheory:
    """A network as one rule meets it.

    `same_slot` says whether the rule uses a message only in the slot in which it was sent, as the papers do,
    or whenever it arrives.
    """

    def __init__(self, protocol: netsim.Protocol, same_slot: bool) -> None:
        self.topology, self.links, self.same_slot = protocol.network.topology, protocol.links, same_slot
        self.laws = netsim.LinkLaws(protocol.network, protocol.slot)
        self.is_directed = protocol.network.one_way_arc() is not None
        self.is_covered = not (self.is_directed or self.laws.unknown or self.laws.dependent)
        """Whether each slot is a fresh draw of two-way links with known chances. Else no run is predicted."""
        self.delivery: Floats = self.links.on_time if same_slot else self.links.arrives
        """For each arc, the probability that a message sent at a slot's start gets used."""

    @cached_property
    def lambda2(self) -> float | None:
        """λ₂ of the mean Laplacian, with a link's two arcs averaged. None if unknown or too much work."""
        if self.is_directed or self.laws.unknown:
            return None
        return lambda2(self.topology, (self.delivery + self.delivery[self.topology.reverse]) / 2)

    @cached_property
    def late_share(self) -> float | None:
        """The long-run share of delivered messages that miss their slot."""
        if self.laws.unknown:
            return None
        copies = self.links.arrives * (1 + self.links.duplicate)
        return float((copies * self.links.late).sum() / copies.sum()) if copies.any() else 0.0

    @cached_property
    def covariance_with_reverse(self) -> Floats:
        """Between the use of each arc's message and of the one coming back, because they fail together."""
        used, failure = self.delivery, self.links.failure
        return used * used[self.topology.reverse] * failure / np.where(failure < 1, 1 - failure, 1)

    @property
    def drops_one_way(self) -> bool:
        """Whether chance can decide that a link delivers one way and not the other."""
        used = self.delivery
        return bool(((used > 0) & (used < (1 - self.links.failure) * (1 - 1e-6))).any())

    def notes(self) -> list[str]:
        """How the network departs from i.i.d. symmetric links that are connected in the mean (M.4)."""
        topology, used, notes = self.topology, self.delivery, []
        if self.is_directed:
            notes.append("Theory predicts no limit, rate or error here: it needs two-way links.")
        elif not self.is_covered:
            reasons = ", and ".join(self.laws.unknown or self.laws.dependent)
            notes.append(
                "Theory predicts no limit, rate or error here. It needs links that are drawn afresh in each "
                f"slot with known chances, but {reasons}."
            )
        if self.late_share is None:
            return notes
        groups = int(topology.components(used).max()) + 1
        if groups > topology.component_labels.max() + 1:
            notes.append(
                f"The network is not connected in the mean: some links never deliver"
                f"{' within a slot' if self.same_slot and self.links.late.any() else ''}, which leaves "
                f"{groups:,} groups that do not all hear from one another. No group can learn what only an "
                "unheard one knows."
            )
        if self.late_share >= _NEGLIGIBLE:
            outcome = "discards them, as if they were lost" if self.same_slot else "uses them, though stale"
            notes.append(
                f"{100 * self.late_share:.3g}% of delivered messages will arrive after their slot has ended, "
                f"whereas theory's model has no delay. This variant {outcome}."
            )
        gap = np.abs(used - used[topology.reverse])
        if self.same_slot and gap.max(initial=0) > 1e-12:
            arc, back = gap.argmax(), topology.reverse[gap.argmax()]
            source, target = (topology.names[ends[arc]] for ends in (topology.sources, topology.targets))
            notes.append(
                f"Delivery is unequal, whereas theory's model has symmetric links: {100 * used[arc]:.4g}% "
                f"from {source} to {target}, but {100 * used[back]:.4g}% back. Some agents may then count "
                "for too much."
            )
        return notes
