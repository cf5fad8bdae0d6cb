"""The errors to expect after t slots, where they can be told.

The agents' average is Q-learning on their mean cost, which is integrated here as a diffusion. Agent n adds
its offset (α/β)·hₙ, and the offsets bias the minimum over actions. Early in a run the offsets, the agents'
own noise and the drag of stale values are known only roughly, so each curve is worked out with the least and
with the most of them, and counts only where the two agree. So it is with `tracking`, whose agents are all one
learner at the least, and carry what is left of flow updating's errors at the most.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from protocols.array_types import Floats, Ints
from protocols.qd.consensus_theory import ConsensusTheory
from protocols.qd.covariance import cost_variance, innovation_variance, successor_variance
from protocols.qd.theory import LEAST_TAIL, TOLERANCE, Theory
from protocols.qd.tracking_theory import TrackingTheory

_DRAWS = 200
_MAX_WORK = 2e8
_LEAST_VISITS = 10
_SETTLING = 10


def predict(theory: ConsensusTheory | TrackingTheory, slots: Ints) -> dict[str, ArrayLike]:
    """NaN where a curve cannot be told. A curve that would be all NaN is left out."""
    steps, keep = theory.steps, theory.mdp.allowed
    if not theory.is_small or theory.limit is None or theory.law is None:
        return {}
    if steps.tau1 != 1 or theory.tail < LEAST_TAIL or theory.first_weight > 1 + 1e-9 or theory.tied_states:
        return {}
    if isinstance(theory, ConsensusTheory) and (theory.stays_slow or not theory.link_noise_is_known):
        return {}
    # The errors are far from Gaussian before each pair has had a few visits.
    is_late_enough = slots * theory.law[keep].min() >= _LEAST_VISITS
    if not is_late_enough.any():
        return {}
    diffusion, least, most, central = _integrate(theory, int(slots.max()))
    if theory.path is not None and theory.path.epsilon < 1:
        # The long-run shares hold only long after the guide has found the best actions.
        unsure = ~(np.maximum(least[0], most[0]) < theory.least_gap / 2)
        is_late_enough &= slots >= _SETTLING * diffusion.times[1:][unsure].max(initial=0)
    curves: dict[str, ArrayLike] = {}
    for name, one, other in zip(("error", "average_error"), least, most, strict=True):
        one, other = diffusion.at(slots, one), diffusion.at(slots, other)
        holds = is_late_enough & (np.maximum(one, other) <= TOLERANCE * np.minimum(one, other))
        curves[name] = np.where(
            holds, one if isinstance(theory, TrackingTheory) else (one + other) / 2, np.nan
        )
    curves["centralised_error"] = np.where(is_late_enough, diffusion.at(slots, central), np.nan)
    return {name: curve for name, curve in curves.items() if not np.isnan(curve).all()}


# The replications of a study ask the same question one after another.
@lru_cache(maxsize=1)
def _integrate(
    theory: ConsensusTheory | TrackingTheory, horizon: int
) -> tuple[_Diffusion, Floats, Floats, Floats]:
    diffusion = _Diffusion(theory, horizon)
    if isinstance(theory, TrackingTheory):
        least = np.tile(diffusion.tracking(), (2, 1))
        most = least + theory.lag(diffusion.times[1:])
    else:
        least, most = (diffusion.consensus(theory, at_most) for at_most in (False, True))
    return diffusion, least, most, diffusion.central()


class _Diffusion:
    """Tables here are pairs × draws, or pairs × agents."""

    def __init__(self, theory: Theory, horizon: int) -> None:
        assert theory.law is not None
        self.theory, self.mdp, self.steps, self.law = theory, theory.mdp, theory.steps, theory.law[:, None]
        self.forbidden = np.where(self.mdp.allowed, 0, np.inf)[:, None]
        self.moves = self.mdp.gamma * self.mdp.transitions.toarray()
        # Each step adds the same amount to Σα of the commonest pair, small enough for Euler's method.
        growth = min(min(0.03 / (1 - self.mdp.gamma), 0.3) / self.steps.a, 0.05)
        unit = self.steps.offset / theory.law.max()
        affordable = _MAX_WORK / (self.mdp.pairs * (_DRAWS + len(self.mdp.cost)) + 5_000)
        count = int(min(np.log1p(horizon / unit) / growth + 1, affordable))
        self.times = unit * np.expm1(growth * np.arange(count + 1))

    def at(self, slots: Ints, curve: Floats) -> Floats:
        scale = np.abs(self.mdp.q_star[self.mdp.allowed]).max() or 1.0
        return np.interp(slots, self.times[1:], curve, left=np.nan, right=np.nan) / scale

    def central(self) -> Floats:
        cost = self.mdp.cost.mean(axis=0)[:, None]
        variance = innovation_variance(self.mdp, self.mdp.q_star)[:, None]
        return np.array([self._error(q) for q, _ in self._walk(lambda q, time: (cost, variance, 1.0))])

    def tracking(self) -> Floats:
        """The error of a learner that takes the running mean of the network's costs for its cost."""
        cost, cost_sd = self.mdp.cost.mean(axis=0)[:, None], np.sqrt(cost_variance(self.mdp))[:, None]
        variance = successor_variance(self.mdp, self.mdp.q_star)[:, None]
        rng, summed_noise, before = np.random.default_rng(1), np.zeros((self.mdp.pairs, _DRAWS)), 0.0

        def terms(q: Floats, time: float) -> tuple[Floats, Floats, float]:
            nonlocal summed_noise, before
            summed_noise += cost_sd * np.sqrt(self.law * (time - before)) * rng.standard_normal(q.shape)
            before = time
            return cost + summed_noise / np.maximum(self.law * time, 1), variance, 1.0

        return np.array([self._error(q) for q, _ in self._walk(terms)])

    def consensus(self, theory: ConsensusTheory, at_most: bool) -> Floats:
        """The error of the worst agent and of the average, in two rows."""
        keep = self.mdp.allowed[:, None]
        assert theory.limit is not None and theory.shares is not None
        shares, h = theory.shares, theory.offsets.T * keep
        cost = (shares @ self.mdp.cost)[:, None]
        variance = innovation_variance(self.mdp, theory.limit, shares)[:, None]
        # An agent's own update also bounds its offset: fully for one pair, by 1 − γ if all pairs shift alike.
        pull = (1 - self.mdp.gamma if at_most else 1) / theory.mixing
        # Link noise comes from the gaps between neighbours, which settle as fast as the fastest mode at best.
        link_pull = (1 - self.mdp.gamma) / max(
            2 * theory.topology.degrees.max() * theory.weights.max(initial=0), 1e-12
        )
        link_pull = link_pull if at_most else pull
        cost_sd = self.mdp.cost_sd.T * keep
        typical, extreme = np.random.default_rng(1).standard_normal(h.shape), np.sqrt(2 * np.log(len(shares)))

        @lru_cache(maxsize=1)
        def offsets(time: float) -> tuple[Floats, Floats | float]:
            """Their means, and the standard deviations of the agents' own noise."""
            alpha, beta = self.steps.alpha(self.law * time), self.steps.beta(self.law * time)
            spread = alpha * cost_sd / np.sqrt(2 * beta / theory.resistance + 2 * alpha) if at_most else 0.0
            return alpha / (beta + alpha * pull) * h, spread

        def terms(q: Floats, time: float) -> tuple[Floats, Floats, Floats]:
            mean, (apart, spread), visits = q.mean(axis=1, keepdims=True), offsets(time), self.law * time
            optimism = self._values(mean + apart + typical * spread) @ shares[:, None] - self._values(mean)
            reached = 1 / (1 + link_pull * self.steps.alpha(visits) / self.steps.beta(visits))
            link_variance = reached**2 * theory.link_variance[:, None]
            # A value cannot be older than the run.
            aged = 1 if at_most else visits / (visits + theory.staleness + 1e-9)
            return (
                cost + self.moves @ optimism,
                variance + link_variance,
                1 + aged * (theory.slowdown(visits) - 1),
            )

        rows = []
        for q, time in self._walk(terms):
            apart, spread = offsets(time)
            low = q + (apart - extreme * spread).min(axis=1, keepdims=True)
            high = q + (apart + extreme * spread).max(axis=1, keepdims=True)
            rows.append((self._error(low, high), self._error(q + apart.mean(axis=1, keepdims=True))))
        return np.array(rows).T

    def _walk(
        self, terms: Callable[[Floats, float], tuple[Floats, Floats, Floats | float]]
    ) -> Iterator[tuple[Floats, float]]:
        """Draws of Q, and the time, after each step. `terms` gives cost, variance and a/a_eff."""
        rng = np.random.default_rng(0)
        q, visits = np.full((self.mdp.pairs, _DRAWS), self.theory.initial), np.zeros((self.mdp.pairs, _DRAWS))
        for start, end in zip(self.times, self.times[1:], strict=False):
            cost, variance, slowdown = terms(q, start)
            more = rng.poisson(self.law * (end - start), q.shape)
            alpha = self.steps.alpha(visits + np.maximum(more - 1, 0) / 2) / slowdown
            noise = np.sqrt(more * variance) * rng.standard_normal(q.shape)
            q = q + alpha * (more * (cost + self.moves @ self._values(q) - q) + noise)
            visits += more
            yield q, end

    def _values(self, q: Floats) -> Floats:
        return (q + self.forbidden).reshape(self.mdp.states, self.mdp.actions, -1).min(axis=1)

    def _error(self, *tables: Floats) -> float:
        keep = self.mdp.allowed
        gaps = np.concatenate([q[keep] - self.mdp.q_star[keep, None] for q in tables])
        return float(np.abs(gaps).max(axis=0).mean())
