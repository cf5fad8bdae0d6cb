"""Each assumption of Theorem 1 that a scenario breaks, and what follows."""

from collections.abc import Iterator

import numpy as np

from protocols.qd.consensus_theory import ConsensusTheory
from protocols.qd.theory import LEAST_TAIL, MAX_AGENTS, MAX_PAIRS, TYPICAL_VISITS, Theory
from protocols.qd.tracking_theory import TrackingTheory

_THEOREM = "QD-learning's convergence theorem"
_COVARIANCE = "covariance J of the error"


def notes(theory: ConsensusTheory | TrackingTheory) -> list[str]:
    if isinstance(theory, TrackingTheory):
        rule = [*_flows(theory), *_alpha(theory)]
    else:
        rule = [*_consensus(theory), *_alpha(theory), *_beta(theory)]
    return [*_sampling(theory), *_network(theory), *rule, *_convexity(theory), *_left_out(theory)]


def _sampling(theory: Theory) -> Iterator[str]:
    mdp, law = theory.mdp, theory.drawn
    if law is not None and not theory.samples_every_pair:
        missed = np.flatnonzero(mdp.allowed & (law == 0))
        state, action = divmod(missed[0], mdp.actions)
        yield (
            f"Sampling never draws {len(missed):,} of the pairs of a state and an action, such as action "
            f"{action} in state {state}. Those keep their initial value, which also misleads the pairs that "
            "lead to them."
        )
    elif not theory.samples_every_pair:
        yield (
            "The trajectory may stop visiting some pairs of a state and an action, because epsilon is 0 or "
            "some states cannot be reached again. Those pairs are then never learnt; set restart above 0."
        )
    elif law is None:
        yield (
            f"Samples follow a trajectory, whereas {_THEOREM} assumes i.i.d. ones. Every pair of a "
            "state and an action is still visited, so the limit is the same, but a rarely visited pair is "
            "learnt slowly. Theory uses the long-run shares."
        )
    if theory.tail <= 2:
        yield (
            f"The costs have no variance, which {_THEOREM} needs: their tail index is {theory.tail:g}. "
            f"Expect jumps, an error that falls no faster than t^−{1 - 1 / theory.tail:.2g}, and no "
            f"{_COVARIANCE}."
        )


def _network(theory: Theory) -> Iterator[str]:
    yield from theory.network.notes()
    if theory.topology.component_labels.any():
        yield (
            "The network is in pieces, so each component can learn only the Q of its own agents' costs, and "
            "not Q*."
        )


def _flows(theory: TrackingTheory) -> Iterator[str]:
    topology = theory.topology
    for arc in theory.one_way_arcs[:1]:
        source, target = (topology.names[ends[arc]] for ends in (topology.sources, topology.targets))
        yield (
            f"Messages go from {source} to {target}, but never back. Only links that deliver both ways "
            "carry a flow, so the agents miss Q* unless those connect the network. Theory predicts nothing."
        )
    settings = theory.protocol
    if any(getattr(settings, key) != type(settings).model_fields[key].default for key in ("b", "tau2")):
        yield "b and tau2 have no effect, because tracking has no consensus step β."


def _consensus(theory: ConsensusTheory) -> Iterator[str]:
    if theory.limit_error:
        mend = ' "last-heard" and "tracking" reach Q* if every arc delivers now and then.' * theory.same_slot
        yield (
            f"The agents will agree on the wrong Q, {100 * theory.limit_error:.3g}% from Q*, because unequal "
            f"delivery weights their costs unequally.{mend}"
        )
    if theory.limit is None:
        return
    if theory.stays_slow:
        yield (
            "The consensus step never falls (tau2 = 0), so stale values slow last-heard for good, and theory "
            "gives no rate, covariance or curves."
        )
    elif theory.is_slowed:
        slowdown = theory.slowdown(TYPICAL_VISITS)
        yield (
            f"Stale values slow last-heard without moving its limit: after {TYPICAL_VISITS:,} visits to a "
            "pair of a state and an action, it learns as if its learning gain a(1−γ) were about "
            f"{theory.gain / slowdown:.2g}, not {theory.gain:.3g}. Runs then stay far from theory's "
            f"{_COVARIANCE}, which is left out. Raise the learning step a, or lower the consensus step b."
        )


def _alpha(theory: Theory) -> Iterator[str]:
    steps = theory.steps
    decay = f"The learning steps fall with the power tau1 = {steps.tau1:g}, and {_THEOREM} needs 1"
    if steps.tau1 > 1:
        yield f"{decay}. The steps have a finite sum, so learning stops short."
    elif steps.tau1 < 1:
        yield (
            f"{decay}. Noise then fades no faster than t^−{steps.tau1 / 2:.2g}, "
            f"and there is no {_COVARIANCE}."
        )
    elif theory.gain <= 0.5 + 1e-9:
        yield (
            f"The learning gain a(1−γ) is {theory.gain:.3g}, and {_THEOREM} needs more than ½, though it "
            f"does not say so. The error falls only like t^−{theory.gain:.3g}, and there is no "
            f"{_COVARIANCE}. Raise a above {0.5 / (1 - theory.mdp.gamma):.4g}."
        )


def _beta(theory: ConsensusTheory) -> Iterator[str]:
    steps = theory.steps
    if theory.overshoots_for_ever:
        yield (
            "The consensus step is large (b·degree is 1 or more) and never falls (tau2 = 0), so it may "
            "overshoot for ever: no limit is known."
        )
    bound = 0.5 - 1 / theory.tail
    if steps.tau2 >= steps.tau1:
        yield (
            "The consensus steps fall at least as fast as the learning steps (tau2 is not below tau1), so "
            "consensus never outweighs an agent's own cost: they disagree."
        )
    elif theory.tail > 2 and not 0 < steps.tau2 < bound:
        yield (
            f"The consensus steps fall with the power tau2 = {steps.tau2:g}. For these costs {_THEOREM} "
            f"needs 0 < tau2 < {bound:.3g}, so it gives no guarantee, and single agents may not reach its "
            "rate or covariance."
        )


def _convexity(theory: Theory) -> Iterator[str]:
    if (first := theory.first_weight) > 1 + 1e-9:
        weight, mend = ("α + β·degree", " or lower b") if isinstance(theory, ConsensusTheory) else ("α", "")
        yield (
            f"The first updates are not convex combinations: their weight {weight} is up to {first:.3g}, "
            "above 1. The estimates may blow up before they settle, or diverge, so no curves are predicted. "
            f"Raise offset{mend}."
        )


def _left_out(theory: Theory) -> Iterator[str]:
    topology, consensus = theory.topology, theory if isinstance(theory, ConsensusTheory) else None
    if not theory.network.is_covered:
        return
    if not theory.is_small:
        yield (
            f"Theory leaves out the {_COVARIANCE} and the predicted curves: the problem is too large, with "
            f"{theory.mdp.pairs:,} pairs of a state and an action (the limit is {MAX_PAIRS:,}) and "
            f"{topology.nodes:,} agents ({MAX_AGENTS:,})."
        )
    elif theory.limit is not None and theory.tied_states:
        yield (
            f"The optimal action is not unique in {theory.tied_states:,} of the states. The error need not "
            f"then be Gaussian, so theory gives no {_COVARIANCE} and no predicted curves."
        )
    elif consensus and theory.limit is not None and not consensus.link_noise_is_known:
        yield (
            f"Theory gives no {_COVARIANCE} and no predicted curves: where messages are lost one way, they "
            "need links that are independent of each other."
        )
    elif theory.is_far_from_covariance and not (consensus and consensus.is_slowed):
        yield (
            f"Theory leaves out the {_COVARIANCE}, which may still be far off after {TYPICAL_VISITS:,} "
            "visits to a pair of a state and an action: the start, or the agents' disagreement, fades too "
            "slowly here."
        )
    if 2 < theory.tail < LEAST_TAIL:
        yield f"No curves are predicted: with a tail index below {LEAST_TAIL}, errors stay far from Gaussian."
    if consensus and consensus.shares is None and not topology.components(consensus.weights).any():
        yield "Theory leaves out the limit, which unequal delivery moves: the network is too large."
