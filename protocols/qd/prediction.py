"""The errors to expect after t slots, to first order.

An estimate is the limit, plus what is left of the start, plus the agent's offset (α/β)·h, plus the bias that
the offsets cause in the minimum over actions, plus N(0, J/t).
"""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from netsim import lambda2
from protocols.array_types import Floats, Ints
from protocols.qd.covariance import covariance, innovation_variance, restoring
from protocols.qd.theory import Theory

_DRAWS = 200
_GRID = 60
_LONGEST_WALK = 300


def predict(theory: Theory, slots: Ints) -> dict[str, ArrayLike]:
    mdp, steps, law, limit = theory.mdp, theory.steps, theory.law, theory.limit
    if not theory.is_small or limit is None or law is None or steps.tau1 != 1 or theory.tail <= 2:
        return {}
    if theory.stays_slow or theory.first_weight > 1 + 1e-9:
        return {}
    if (theory.has_square_root_rate and theory.covariance is None) or not slots.size:
        return {}
    keep = mdp.allowed
    times = np.geomspace(1, max(slots.max(), 2), _GRID)
    visits = times[:, None] * law[keep]
    central = None
    if theory.covariance is not None:
        central = covariance(mdp, mdp.q_star, steps.a, innovation_variance(mdp, mdp.q_star), law)

    def curve(centre: Floats, spread: Floats | None, low: Floats | float, high: Floats | float) -> Floats:
        """The mean of the largest error, over pairs and over offsets from `low` to `high`."""
        noise = np.zeros((1, 1, 1))
        if spread is not None:
            variances, axes = np.linalg.eigh(spread[np.ix_(keep, keep)])
            draws = np.random.default_rng(0).standard_normal((_DRAWS, 1, len(variances)))
            noise = (
                (draws * np.sqrt(variances.clip(0))) @ axes.T * np.sqrt(law[keep] / (visits + steps.offset))
            )
        worst = np.maximum(noise + (centre + high), -noise - (centre + low)).max(axis=-1).mean(axis=0)
        worst = np.maximum(worst / (np.abs(mdp.q_star[keep]).max() or 1.0), 1e-300)
        found = np.exp(np.interp(np.log(np.maximum(slots, 1)), np.log(times), np.log(worst)))
        # Nothing asymptotic holds before each pair has had a few visits.
        return np.where(slots * law[keep].min() >= max(10, steps.offset), found, np.nan)

    weights, topology = theory.weights, theory.topology
    mixing = lambda2(topology, (weights + weights[topology.reverse]) / 2) or np.inf
    alpha = steps.alpha(visits)
    # Early on, an agent's own discounting bounds its offset more than consensus does.
    ratio = alpha / (steps.beta(visits) + alpha * (1 - mdp.gamma) / mixing)
    h, effort = theory.offsets[:, keep], _effort(theory, visits, theory.slowdown(visits))
    centre = limit[keep] - mdp.q_star[keep] + _left_of_start(theory, limit, effort)
    centre += _optimism(theory, limit, ratio, effort)
    central_start = _left_of_start(theory, mdp.q_star, _effort(theory, visits, 1.0))
    return {
        "error": curve(centre, theory.covariance, ratio * h.min(axis=0), ratio * h.max(axis=0)),
        "average_error": curve(centre + ratio * h.mean(axis=0), theory.covariance, 0.0, 0.0),
        "centralised_error": curve(central_start, central, 0.0, 0.0),
    }


def _effort(theory: Theory, visits: Floats, slowdown: Floats | float) -> Floats:
    """s = Σα so far, for the mean pair."""
    from scipy.special import digamma

    steps = theory.steps
    total = steps.a * (digamma(visits + steps.offset) - digamma(steps.offset))
    return np.cumsum(np.diff(total, axis=0, prepend=0) / slowdown, axis=0).mean(axis=1)


def _left_of_start(theory: Theory, limit: Floats, effort: Floats) -> Floats:
    """exp(s(γPΠ* − I))·(Q₀ − limit): about e^−(1−γ)s times the start's error, γs optimal steps on."""
    mdp = theory.mdp
    walk, best = [np.where(mdp.allowed, theory.initial - limit, 0.0)], mdp.best_pairs(limit)
    for _ in range(_LONGEST_WALK):
        walk.append(mdp.transitions @ walk[-1][best])
    ahead = np.array(walk)[np.minimum(mdp.gamma * effort, _LONGEST_WALK).round().astype(int)]
    return np.exp(-(1 - mdp.gamma) * effort)[:, None] * ahead[:, mdp.allowed]


def _optimism(theory: Theory, limit: Floats, ratio: Floats, effort: Floats) -> Floats:
    """While offsets exceed the gaps between actions, each agent's minimum is too low, and so is all of Q."""
    mdp = theory.mdp
    response = np.linalg.solve(restoring(mdp, limit), mdp.gamma * mdp.transitions.toarray())[mdp.allowed]
    values, scale, bias = mdp.by_state(limit).min(axis=1), np.zeros(mdp.pairs), np.zeros_like(ratio)
    for step, kept in enumerate(np.exp(-(1 - mdp.gamma) * np.diff(effort)), start=1):
        scale[mdp.allowed] = ratio[step]
        shortfall = theory.shares @ (mdp.by_state(limit + scale * theory.offsets).min(axis=-1) - values)
        bias[step] = kept * bias[step - 1] + (1 - kept) * response @ shortfall
    return bias
