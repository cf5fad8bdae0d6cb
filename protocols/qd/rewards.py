"""MDPs from libraries that maximise a reward. A cost is the negated mean reward of a state and an action."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from netsim import InputError, SettingError
from protocols.array_types import Floats
from protocols.qd.mdp import numbers, stack_actions

if TYPE_CHECKING:
    from scipy.sparse import csr_array


def toolbox_costs(transitions: csr_array, rewards: Any) -> Floats:
    """states × actions, from rewards per state, per (state, action) or per (action, state, successor)."""
    from scipy.sparse import issparse

    pairs, states = transitions.shape
    shape = (states, pairs // states)
    rewards = rewards.toarray() if issparse(rewards) else rewards
    listed = isinstance(rewards, list | tuple) or (isinstance(rewards, np.ndarray) and rewards.ndim > 0)
    if listed and len(rewards) and (issparse(rewards[0]) or numbers("R", rewards[0]).ndim == 2):
        per_move = stack_actions("R", rewards)
        if per_move.shape == transitions.shape:
            return -transitions.multiply(per_move).sum(axis=1).reshape(shape)
    elif (table := numbers("R", rewards)).shape in (shape, shape[:1]):
        return -np.broadcast_to(table.reshape(states, -1), shape)
    raise InputError(f"R must have the shape {shape[:1]}, {shape} or {(shape[1], states, states)} to suit P")


def gymnasium_table(name: str, options: Mapping[str, Any]) -> Any:
    try:
        import gymnasium
    except ImportError:
        raise SettingError(("env",), "this needs Gymnasium: pip install gymnasium") from None
    try:
        env = gymnasium.make(name, **options).unwrapped
    except (gymnasium.error.Error, ImportError, TypeError, KeyError, ValueError) as error:
        raise SettingError(("env",), f"Gymnasium cannot make {name!r}: {error}") from None
    if not hasattr(env, "P"):
        raise SettingError(("env",), f"{name} has no table of transitions; use one such as FrozenLake-v1")
    if getattr(env, "fickle_passenger", False):
        raise SettingError(("options",), "Taxi's table of transitions leaves out the fickle passenger")
    return env.P


def read_table(table: Any) -> tuple[csr_array, Floats, NDArray[np.bool_]]:
    """Transitions, costs and allowed actions from `table[state][action] = [(p, successor, reward, done)]`.

    An episode's end leads to a state that is never left and costs nothing: the successor if it is one
    already, and otherwise one more state, numbered last.
    """
    from scipy.sparse import csr_array

    def items(entries: Any) -> Any:
        return entries.items() if isinstance(entries, Mapping) else enumerate(entries)

    try:
        rows = [
            (state, action, successor, chance, reward, done)
            for state, choices in items(table)
            for action, outcomes in items(choices)
            for chance, successor, reward, done in outcomes
        ]
        columns = np.array(rows, dtype=float).T
        indices, (chance, reward, done) = columns[:3], columns[3:]
    except (TypeError, ValueError):
        raise InputError(
            "table[state][action] must be a list of (probability, successor, reward, terminated)"
        ) from None
    states = len(table)
    if not np.isin(indices[::2], np.arange(states)).all() or not np.isin(indices[1], range(len(rows))).all():
        raise InputError(f"the table's states must be numbered 0 to {states - 1}, and its actions from 0")
    state, action, successor = indices.astype(np.int64)
    actions = int(action.max()) + 1
    goes_on = np.bincount(state[(successor != state) | (reward != 0)], minlength=states) > 0
    ends = (done != 0) & (goes_on | (np.bincount(state, minlength=states) == 0))[successor]
    pair = state * actions + action
    if ends.any():
        pair = np.append(pair, states * actions + np.arange(actions))
        successor = np.append(np.where(ends, states, successor), np.full(actions, states))
        chance, reward = np.append(chance, np.ones(actions)), np.append(reward, np.zeros(actions))
        states += 1
    cost = np.bincount(pair, -chance * reward, states * actions).astype(float).reshape(states, actions)
    allowed = np.bincount(pair, minlength=cost.size).reshape(cost.shape) > 0
    return csr_array((chance, (pair, successor)), shape=(cost.size, states)), cost, allowed
