"""The exact cost of a controller, its gradient, and the least cost there is.

With M = A + B K, the state has a mean x̄ = (I − M)⁻¹(B b + drift) and a covariance Σ = M Σ Mᵀ + noise:

    J = tr((Q + KᵀRK) Σ) + (x̄ − target)ᵀ Q (x̄ − target) + ūᵀ R ū,      ū = K x̄ + b

where Q and R are the means over the agents.
"""

from __future__ import annotations

import math
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from protocols.array_types import Floats, Ints
from protocols.zodpo.plant import Forms, Plant
from protocols.zodpo.stability import HUGE, SQUARINGS

MAX_STATES = 256
"""Beyond this many states or inputs, the dense algebra here would cost more than the run."""
_BATCH_NUMBERS = 50_000
_SEARCH_WORK = 1e9


def is_tractable(plant: Plant) -> bool:
    return max(plant.states, plant.inputs) <= MAX_STATES


def _mean_form(forms: Forms, size: int, agents: int) -> Floats:
    total = np.zeros((size, size))
    np.add.at(total, (forms.rows, forms.columns), forms.weights)
    return total / agents


def _lyapunov(M: Floats, forward: Floats, backward: Floats) -> tuple[Floats, Floats, NDArray[np.bool_]]:
    """For a stack of M: Σ = M Σ Mᵀ + forward and P = Mᵀ P M + backward, by doubling, and which are stable.

    SciPy solves one equation at a time, which for small plants would take longer than the run.
    """
    covariance, value = np.zeros_like(M), np.zeros_like(M)
    stable = np.zeros(len(M), dtype=bool)
    pending = np.arange(len(M))
    for _ in range(SQUARINGS):
        forward = forward + M @ forward @ M.mT
        backward = backward + M.mT @ backward @ M
        M = M @ M
        size = np.abs(M).max(axis=(1, 2))
        done, going = size < 1e-9, (size >= 1e-9) & (size < HUGE)
        if not going.all():
            covariance[pending[done]], value[pending[done]] = forward[done], backward[done]
            stable[pending[done]] = True
            pending, M, forward, backward = pending[going], M[going], forward[going], backward[going]
            if not len(pending):
                break
    return covariance, value, stable


class Objective:
    """J as a function of the gains. It is infinite where the plant is unstable."""

    def __init__(self, plant: Plant) -> None:
        self.plant = plant
        self.A, self.B, self.noise = plant.A.toarray(), plant.B.toarray(), plant.noise.toarray()
        self.Q = _mean_form(plant.Q, plant.states, plant.agents)
        self.R = _mean_form(plant.R, plant.inputs, plant.agents)

    def _controllers(self, gains: Floats) -> tuple[Floats, Floats]:
        """K and b, as a column, for each row of gains."""
        plant = self.plant
        joined = np.zeros((len(gains), plant.inputs, plant.states + 1))
        joined[:, plant.structure.rows, plant.structure.columns] = gains
        return joined[..., :-1].copy(), joined[..., -1:].copy()

    def evaluate(self, gains: Floats) -> tuple[Floats, Floats]:
        """J and ∇J for each row of gains."""
        batch = max(1, _BATCH_NUMBERS // max(self.B.shape) ** 2)
        with np.errstate(all="ignore"):
            parts = [self._evaluate(gains[first : first + batch]) for first in range(0, len(gains), batch)]
        costs, gradients = zip(*parts, strict=True)
        return np.concatenate(costs), np.concatenate(gradients)

    def _evaluate(self, gains: Floats) -> tuple[Floats, Floats]:
        plant, B, Q, R = self.plant, self.B, self.Q, self.R
        K, b = self._controllers(gains)
        M, weight = self.A + B @ K, Q + K.mT @ R @ K
        covariance, value, stable = _lyapunov(M, self.noise, weight)
        settling = np.eye(plant.states) - np.where(stable[:, None, None], M, 0)
        x = np.linalg.solve(settling, B @ b + plant.drift[:, None])
        u, miss = K @ x + b, x - plant.target[:, None]
        costs = (weight * covariance).sum(axis=(1, 2)) + (miss.mT @ Q @ miss + u.mT @ R @ u).ravel()
        by_bias = 2 * (R @ u + B.T @ np.linalg.solve(settling.mT, Q @ miss + K.mT @ R @ u))
        by_feedback = 2 * (R @ K + B.T @ value @ M) @ covariance + by_bias @ x.mT
        joined = np.concatenate([by_feedback, by_bias], axis=2)
        gradients = joined[:, plant.structure.rows, plant.structure.columns]
        finite = stable & np.isfinite(costs)
        return np.where(finite, costs, np.inf), np.where(finite[:, None], gradients, np.inf)

    def cost(self, gains: Floats) -> float:
        return float(self.evaluate(gains[None])[0][0])

    def episode_costs(self, gains: Floats, steps: Ints) -> Floats:
        """The expected mean of c(1)…c(T) from x₀, for each T in `steps`. NaN where that is too much work."""
        plant, limit = self.plant, self.cost(gains)
        (K,), (b,) = self._controllers(gains[None])
        M, weight = self.A + self.B @ K, self.Q + K.T @ self.R @ K
        x, covariance, excess = plant.x0, np.zeros_like(M), [0.0]
        settled = False
        while not settled and len(excess) <= min(steps.max(initial=0), 1e9 / (plant.states + 35) ** 3):
            before = x, covariance
            x, covariance = M @ x + self.B @ b[:, 0] + plant.drift, M @ covariance @ M.T + self.noise
            u, miss = K @ x + b[:, 0], x - plant.target
            cost = (weight * covariance).sum() + miss @ self.Q @ miss + u @ self.R @ u
            excess.append(excess[-1] + cost - limit)
            changes = zip(before, (x, covariance), strict=True)
            settled = all(np.abs(new - old).max() <= 1e-13 * np.abs(new).max() for old, new in changes)
        means = limit + np.take(excess, steps, mode="clip") / np.maximum(steps, 1)
        return np.where((steps > 0) & (settled | (steps < len(excess))), means, np.nan)

    @cached_property
    def _best_steady_state(self) -> tuple[Floats, Floats, float]:
        """The cheapest mean state and mean input that the plant can hold, and their cost."""
        from scipy.linalg import block_diag

        plant, states = self.plant, self.plant.states
        form, holds = block_diag(self.Q, self.R), np.hstack([np.eye(states) - self.A, -self.B])
        wanted = np.concatenate([plant.target, np.zeros(plant.inputs)])
        scale = np.abs(form).max() or 1.0
        system = np.block([[form / scale, holds.T], [holds, np.zeros((states, states))]])
        best = np.linalg.lstsq(system, np.concatenate([form @ wanted / scale, plant.drift]))[0][:-states]
        return best[:states], best[states:], float((best - wanted) @ form @ (best - wanted))

    @cached_property
    def lqr_cost(self) -> float:
        """The least J of any controller that sees the whole state. NaN if there is no Riccati solution."""
        from scipy.linalg import solve_discrete_are

        try:
            value = solve_discrete_are(self.A, self.B, self.Q, self.R)
        except (np.linalg.LinAlgError, ValueError):
            return math.nan
        return float((value * self.noise).sum()) + self._best_steady_state[2]

    @cached_property
    def best_gains(self) -> Floats:
        """A local minimum of J over the agents' gains, by descent from K₀."""
        plant = self.plant
        rows, columns, _ = plant.structure
        biases = columns == plant.states
        if biases.sum() < plant.inputs:
            return self._descend(plant.start)
        # With a bias on every input, K only has to quell the noise, which is far better conditioned.
        nothing = np.zeros(plant.states)
        centred = Objective(replace(plant, drift=nothing, target=nothing))
        gains = centred._descend(np.where(biases, 0, plant.start))
        x, u, _ = self._best_steady_state
        gains[biases] = (u - self._controllers(gains[None])[0][0] @ x)[rows[biases]]
        return gains

    def _descend(self, start: Floats) -> Floats:
        from scipy.optimize import minimize

        best, least = start.copy(), self.cost(start)
        evaluations = int(_SEARCH_WORK / (max(self.B.shape) + 60) ** 3) + 20

        def log_cost(gains: Floats) -> tuple[float, Floats]:
            nonlocal best, least, evaluations
            evaluations -= 1
            (cost,), (gradient,) = self.evaluate(gains[None])
            if cost < least:
                best, least = gains.copy(), cost
            # The line search cannot back away from infinity, so an unstable point gets a finite value.
            return (math.log(cost), gradient / cost) if 0 < cost < math.inf else (ceiling, 0 * gains)

        before = math.inf
        while 0 < least < before * (1 - 1e-10) and evaluations > 0:
            before, ceiling = least, math.log(least) + 1
            options = {"maxfun": evaluations, "ftol": 1e-13, "gtol": 1e-10, "maxls": 40, "maxcor": 30}
            minimize(log_cost, best, jac=True, method="L-BFGS-B", options=options)
        return best
