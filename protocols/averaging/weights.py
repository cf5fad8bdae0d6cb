"""The mixing matrix W, as one number per arc. Wᵢⱼ is the weight that i gives j's value."""

from array import array
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import field_validator

import netsim
from netsim import InputError, Topology, floats, ints, under
from protocols.array_types import Floats

_TOLERANCE = 1e-9


class Weighted(netsim.Protocol):
    weights: Any = None
    """W: a doubly stochastic matrix, or an .npz or .mat file with one named W. By default, Metropolis."""

    @field_validator("weights")
    @classmethod
    def _name_or_file(cls, given: Any) -> Any:
        if isinstance(given, str):
            return None if given == "metropolis" else Path(given)
        return given

    @cached_property
    def arc_weights(self) -> Floats:
        """Wᵢⱼ row by row, for each j that can send to i. With two-way links, it is on the arc from i to j."""
        if self.weights is None:
            return self.network.topology.mixing_weights()
        with under("weights"):
            return from_matrix(self.weights, self.network.topology)

    @cached_property
    def _tables(self) -> "tuple[array[float], array[int]]":
        return floats(self.arc_weights), ints(self.network.topology.in_offsets)

    def weights_of(self, node: netsim.Node) -> "tuple[array[float], int]":
        """The arguments of a `netsim.Mixer` after the node: all of W, and where this node's row starts."""
        weights, offsets = self._tables
        return weights, offsets[node.id]


def numbers(given: Any) -> Floats:
    """Nested lists or an array, as finite floats."""
    try:
        values = np.asarray(given)
    except ValueError:
        raise InputError("should have rows of equal length") from None
    if values.dtype.kind not in "biuf":
        raise InputError(f"should hold real numbers only, not {given!r:.60}")
    if not np.isfinite(values).all():
        raise InputError("holds a number that is not finite")
    return values.astype(float)


def matrix(given: Any, rows: int | None = None, columns: int | None = None) -> Any:
    """A dense or sparse matrix as a CSR array of finite floats, with the shape checked where it is given."""
    from scipy.sparse import csr_array, issparse

    values = given if issparse(given) else numbers(given)
    if values.ndim != 2:
        raise InputError(f"should be a matrix, but has shape {values.shape}")
    wanted = tuple(
        has if size is None else size for size, has in zip((rows, columns), values.shape, strict=True)
    )
    if values.shape != wanted:
        raise InputError(f"should have shape {wanted}, not {values.shape}")
    table = csr_array(values, copy=True)
    table.data = numbers(table.data)
    table.sum_duplicates()
    table.eliminate_zeros()
    return table


def from_matrix(given: Any, topology: Topology) -> Floats:
    """Check that a matrix, or `W` in an .npz or .mat file, is doubly stochastic and keeps to the links."""
    if isinstance(given, Path):
        from netsim.network.readers import read_arrays

        arrays = read_arrays(given)
        if set(arrays) != {"W"}:
            raise InputError(f"{given} should hold one array, named W, but holds {', '.join(arrays)}")
        given = arrays["W"]
    table = matrix(given, topology.nodes, topology.nodes)
    entries = table.tocoo()
    rows, columns = entries.row.astype(np.int64), entries.col.astype(np.int64)
    hearers, senders = topology.targets[topology.in_arcs], topology.sources[topology.in_arcs]
    arcs = hearers * topology.nodes + senders
    off_graph = (rows != columns) & ~np.isin(rows * topology.nodes + columns, arcs)
    no_link = (
        "the second node cannot send to the first" if topology.is_directed else "those nodes have no link"
    )
    for wrong, reason in (
        (entries.data < 0, "weights cannot be negative"),
        (off_graph, f"{no_link}, so it must be 0"),
    ):
        for at in np.flatnonzero(wrong)[:1]:
            raise InputError(f"W[{rows[at]}, {columns[at]}] is {entries.data[at]:g}, but {reason}")
    for line, sums in (("row", table.sum(axis=1)), ("column", table.sum(axis=0))):
        for at in np.flatnonzero(np.abs(sums - 1) > _TOLERANCE)[:1]:
            raise InputError(f"W must be doubly stochastic, but {line} {at} sums to {sums[at]:.12g}, not 1")
    return table[hearers, senders] if topology.arcs else np.zeros(0)
