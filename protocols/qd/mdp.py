"""A checked MDP whose costs differ from agent to agent, and its solution by dynamic programming."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netsim import InputError, relative_error
from protocols.array_types import Floats, Ints

if TYPE_CHECKING:
    from scipy.sparse import csr_array

MAX_ENTRIES = 50_000_000
_ROW_TOLERANCE = 1e-6
_SWEEPS = 1_000


def check_entries(count: int, what: str) -> None:
    if count > MAX_ENTRIES:
        raise InputError(f"{what} is {count:,}, beyond the limit of {MAX_ENTRIES:,}; use a smaller problem")


@dataclass(frozen=True, eq=False)
class MDP:
    """Pairs (state, action) are numbered state-major. A forbidden pair has no successors and no cost."""

    transitions: csr_array
    """pairs × states."""
    cost: Floats
    """The mean costs, agents × pairs."""
    cost_sd: Floats
    allowed: NDArray[np.bool_]
    """One flag per pair."""
    gamma: float

    @property
    def states(self) -> int:
        return self.transitions.shape[1]

    @property
    def pairs(self) -> int:
        return len(self.allowed)

    @property
    def actions(self) -> int:
        return self.pairs // self.states

    @cached_property
    def q_star(self) -> Floats:
        return self.solve(self.cost.mean(axis=0))

    @cached_property
    def absorbing(self) -> NDArray[np.bool_]:
        """The states that no action leaves."""
        moves = self.transitions.tocoo()
        origins = moves.row // self.actions
        return np.bincount(origins[origins != moves.col], minlength=self.states) == 0

    def by_state(self, q: NDArray[Any]) -> NDArray[Any]:
        return q.reshape(*q.shape[:-1], self.states, self.actions)

    def best_pairs(self, q: Floats) -> Ints:
        return np.arange(self.states) * self.actions + self.by_state(q).argmin(axis=-1)

    def error_of(self, q: Floats) -> float:
        return relative_error(q[self.allowed], self.q_star[self.allowed])

    def solve(self, cost: Floats) -> Floats:
        """Q* for these mean costs, one per pair; +∞ where the action is forbidden."""
        cost = np.where(self.allowed, cost, np.inf)
        values, horizon = np.zeros(self.states), self.gamma / (1 - self.gamma)
        for _ in range(_SWEEPS):
            improved = self.by_state(self._backup(cost, values)).min(axis=1)
            change = improved - values
            # MacQueen's bounds: V* − improved lies between horizon × the least and the greatest change.
            middle = improved + horizon * (change.min() + change.max()) / 2
            if horizon * np.ptp(change) <= 1e-14 * np.abs(middle).max():
                return self._backup(cost, middle)
            values = improved - improved.min()
        return self._iterate_policies(cost, self._backup(cost, values))

    def _backup(self, cost: Floats, values: Floats) -> Floats:
        return cost + self.gamma * (self.transitions @ values)

    def _iterate_policies(self, cost: Floats, q: Floats) -> Floats:
        """For chains that mix too slowly for value iteration. Those are the ones that factor cheaply."""
        from scipy.sparse import eye_array
        from scipy.sparse.linalg import spsolve

        policy, seen = self.best_pairs(q), set()
        # Only rounding between tied actions can bring a policy round again.
        while policy.tobytes() not in seen:
            seen.add(policy.tobytes())
            system = eye_array(self.states) - self.gamma * self.transitions[policy]
            q = self._backup(cost, np.atleast_1d(spsolve(system.tocsc(), cost[policy])))
            best = self.best_pairs(q)
            policy = np.where(q[best] < q[policy] - 1e-14 * np.abs(q[policy]).max(), best, policy)
        return q


def numbers(name: str, given: Any) -> Floats:
    try:
        array = np.asarray(given)
    except ValueError:
        array = np.array(None)
    if array.dtype.kind not in "biuf":
        raise InputError(f"{name} must be a rectangular array of real numbers")
    return array.astype(float, copy=False)


def stack_actions(name: str, matrices: Any) -> csr_array:
    """pairs × states, from one dense or sparse states × states matrix per action."""
    from scipy.sparse import csr_array, issparse, vstack

    listed = isinstance(matrices, list | tuple) or (isinstance(matrices, np.ndarray) and matrices.ndim > 0)
    parts = [part if issparse(part) else numbers(name, part) for part in matrices] if listed else []
    shapes = {part.shape for part in parts}
    states = parts[0].shape[0] if parts and parts[0].ndim else 0
    if not states or shapes != {(states, states)}:
        found = f"shape {(len(parts), *shapes.pop())}" if len(shapes) == 1 else "no such shape"
        raise InputError(f"{name} must be actions × states × states, but it has {found}")
    state_major = np.arange(len(parts) * states).reshape(-1, states).T.ravel()
    return vstack([csr_array(part, dtype=float) for part in parts], format="csr")[state_major]


def checked_mdp(
    transitions: csr_array, cost: Any, cost_sd: Any, allowed: Any, gamma: float, agents: int
) -> MDP:
    pairs, states = transitions.shape
    shape = (agents, states, pairs // states)
    check_entries(agents * pairs, "agents × states × actions")
    mask = _checked_mask(allowed, shape[1:])
    mean, sd = _per_agent("cost", cost, shape, mask), _per_agent("cost_sd", cost_sd, shape, mask)
    if (sd < 0).any():
        raise InputError(f"cost_sd cannot be negative, but it holds {sd.min():g}")
    return MDP(_checked_rows(transitions, mask), mean, sd, mask.ravel(), gamma)


def _checked_mask(allowed: Any, shape: tuple[int, int]) -> NDArray[np.bool_]:
    mask = np.ones(shape) if allowed is None else numbers("allowed", allowed)
    if mask.shape != shape or not np.isin(mask, (0, 1)).all():
        raise InputError(f"allowed must be states × actions, here {shape}, and hold only true and false")
    if not mask.any(axis=1).all():
        raise InputError(f"state {mask.any(axis=1).argmin()} forbids every action; allow at least one")
    return mask.astype(bool)


def _per_agent(name: str, given: Any, shape: tuple[int, int, int], mask: NDArray[np.bool_]) -> Floats:
    array = numbers(name, given)
    if name == "cost_sd" and array.ndim == 1:
        array = np.broadcast_to(array[:, None, None], (len(array), *shape[1:]))
    if array.shape[1:] == shape[1:] and len(array) != shape[0]:
        raise InputError(
            f"{name} is for {len(array):,} agents, but the network has {shape[0]:,} nodes; give one per node"
        )
    if array.shape not in (shape, shape[1:]) and (array.ndim or name == "cost"):
        raise InputError(f"{name} must be agents × states × actions, here {shape}, not {array.shape}")
    array = np.where(mask, np.broadcast_to(array, shape), 0.0)
    if not (np.abs(array) < 1e100).all():
        place = np.argwhere(~(np.abs(array) < 1e100))[0]
        raise InputError(
            f"{name}{place.tolist()} is {array[tuple(place)]:g}; it must be finite and below 1e100. "
            "To forbid an action, mark it false in `allowed` (states × actions)"
        )
    return array.reshape(shape[0], -1)


def _checked_rows(transitions: csr_array, mask: NDArray[np.bool_]) -> csr_array:
    transitions = transitions.copy()
    transitions.data[~np.repeat(mask.ravel(), np.diff(transitions.indptr))] = 0
    transitions.sum_duplicates()
    transitions.eliminate_zeros()
    lengths, sums = np.diff(transitions.indptr), transitions.sum(axis=1)

    def row(pair: Any) -> str:
        return f"the row of P for action {pair % mask.shape[1]} in state {pair // mask.shape[1]}"

    if not (valid := transitions.data >= 0).all():
        pair = np.searchsorted(transitions.indptr, valid.argmin(), side="right") - 1
        raise InputError(f"{row(pair)} holds {transitions.data[valid.argmin()]:g}, which is no probability")
    if (wrong := mask.ravel() & (np.abs(sums - 1) > _ROW_TOLERANCE)).any():
        raise InputError(
            f"{row(wrong.argmax())} sums to {sums[wrong.argmax()]:.8g}, not 1. P is actions × states × "
            "states, and each P[action, state, :] must sum to 1"
        )
    transitions.data /= np.repeat(sums, lengths)
    return transitions
