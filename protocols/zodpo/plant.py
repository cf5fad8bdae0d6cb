"""A linear plant with quadratic costs, and the structure of its decentralised controller.

    x⁺ = A x + B u + drift + w,   w ~ N(0, noise)
    cᵢ = (x − target)ᵀ Qᵢ (x − target) + uᵀ Rᵢ u
    uᵢ = Kᵢ · (the states that agent i observes) + bᵢ

The poster's plant has no drift, target or b. A controller is a flat vector of *gains*: agent by agent, Kᵢ row
by row and then bᵢ.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from protocols.array_types import Floats, Ints

# A closed loop this close to the unit circle counts as unstable, for rounding cannot tell.
MARGIN = 1e-11
_DENSE_STATES = 1_000


class Forms(NamedTuple):
    """The non-zero entries of one square matrix for each agent."""

    agents: Ints
    rows: Ints
    columns: Ints
    weights: Floats

    @classmethod
    def own(cls, count: int, weight: float) -> Forms:
        """Agent i pays `weight` times the square of entry i."""
        each = np.arange(count)
        return cls(each, each, each, np.full(count, weight))

    @classmethod
    def join(cls, parts: Sequence[tuple[Any, ...]]) -> Forms:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))


class Structure(NamedTuple):
    """Gain g multiplies state `columns[g]` into input `rows[g]`. A bias has the column after the last."""

    rows: Ints
    columns: Ints
    offsets: Ints
    """Agent i has the gains from `offsets[i]` up to `offsets[i + 1]`."""

    @classmethod
    def of(
        cls, observes: Sequence[Sequence[int]], drives: Sequence[Sequence[int]], bias_column: int | None
    ) -> Structure:
        places: list[tuple[int, int]] = []
        offsets = [0]
        for states, inputs in zip(observes, drives, strict=True):
            places += [(row, column) for row in inputs for column in states]
            if bias_column is not None:
                places += [(row, bias_column) for row in inputs]
            offsets.append(len(places))
        rows, columns = np.array(places, dtype=np.int64).reshape(-1, 2).T
        return cls(rows, columns, np.array(offsets))


@dataclass(frozen=True, eq=False)
class Plant:
    """A, B and `noise` are sparse."""

    A: Any
    B: Any
    Q: Forms
    R: Forms
    noise: Any
    drift: Floats
    target: Floats
    x0: Floats
    structure: Structure
    start: Floats
    """The gains of K₀."""

    @property
    def states(self) -> int:
        return self.B.shape[0]

    @property
    def inputs(self) -> int:
        return self.B.shape[1]

    @property
    def agents(self) -> int:
        return len(self.structure.offsets) - 1

    @cached_property
    def noise_factor(self) -> Any:
        """A sparse F with F Fᵀ = noise. States whose noise is unrelated are factored apart."""
        from scipy.sparse import coo_array

        parts = []
        alone = np.ones(self.states, dtype=bool)
        for block in coupled_blocks(self.noise):
            variances, axes = np.linalg.eigh(self.noise[block][:, block].toarray())
            # The symmetric root is unique, so it does not depend on how LAPACK orders or signs the axes.
            root = axes * np.sqrt(variances.clip(min=0)) @ axes.T
            parts.append((root.ravel(), np.repeat(block, len(block)), np.tile(block, len(block))))
            alone[block] = False
        single = np.flatnonzero(alone & (self.noise.diagonal() > 0))
        parts.append((np.sqrt(self.noise.diagonal()[single]), single, single))
        weights, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return coo_array((weights, (rows, columns)), shape=self.noise.shape)

    def is_stable(self, gains: Floats) -> bool | None:
        """Whether A + B K is stable. None if the plant is large and a bounded search could not tell."""
        from scipy.sparse import csr_array

        if not np.isfinite(gains).all():
            return False
        rows, columns, _ = self.structure
        feedback = csr_array((gains, (rows, columns)), shape=(self.inputs, self.states + 1))[:, :-1]
        closed = self.A + self.B @ feedback
        if abs(closed).sum(axis=1).max() < 1 - MARGIN:
            return True
        radius = spectral_radius(closed)
        return None if radius is None else radius < 1 - MARGIN


def spectral_radius(table: Any) -> float | None:
    from scipy.sparse.linalg import ArpackError, eigs

    size = table.shape[0]
    if not np.isfinite(table.data).all():
        return np.inf
    blocks = coupled_blocks(table)
    alone = np.delete(table.diagonal(), np.concatenate(blocks) if blocks else [])
    radius = np.abs(alone).max(initial=0)
    for block in blocks:
        part = table[block][:, block]
        if len(block) <= _DENSE_STATES:
            values = np.linalg.eigvals(part.toarray())
        else:
            start = np.random.default_rng(0).standard_normal(len(block))
            restarts = max(10, 20_000_000 // (table.nnz + 20 * size))
            try:
                values = eigs(part, k=1, v0=start, tol=1e-5, maxiter=restarts, return_eigenvectors=False)
            except ArpackError:
                return None
        radius = max(radius, np.abs(values).max())
    return float(radius)


def coupled_blocks(table: Any) -> list[Ints]:
    """The groups of two or more indices that all reach one another through a sparse matrix's entries."""
    from scipy.sparse.csgraph import connected_components

    labels = connected_components(table, connection="strong")[1]
    members = np.flatnonzero(np.bincount(labels)[labels] > 1)
    members = members[np.argsort(labels[members], kind="stable")]
    return np.split(members, np.flatnonzero(np.diff(labels[members])) + 1) if len(members) else []
