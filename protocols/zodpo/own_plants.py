"""A user's own plant, from arrays or an .npz or .mat file, checked before anything runs."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Literal

import numpy as np

import netsim
from netsim import InputError, under
from protocols.array_types import Floats
from protocols.averaging.weights import matrix, numbers
from protocols.zodpo.plant import Forms, Plant, Structure, coupled_blocks
from protocols.zodpo.problems import Problem

_TOLERANCE = 1e-9
_MAX_BLOCK = 3_000


class PlantArrays(Problem):
    """With n states, m inputs and N agents. Any matrix may be a scipy.sparse one."""

    kind: Literal["arrays"] = "arrays"
    A: Any
    """The plant's matrix, n × n."""
    B: Any
    """The inputs' matrix, n × m."""
    Q: Any
    """For each agent, a symmetric positive semidefinite n × n matrix."""
    R: Any
    """For each agent, a symmetric positive semidefinite m × m matrix."""
    observes: Any
    """For each agent, a list of states; or an N × n array of booleans."""
    drives: Any
    """For each agent, a list of inputs; or an N × m array of booleans. An input has at most one driver."""
    noise: Any = None
    """The covariance of w, n × n. By default, the identity."""
    K0: Any = None
    """The first gains, m × n, and zero outside the agents' structure. By default 0."""
    x0: Any = None
    """The n states at the start of an episode. By default 0."""
    drift: Any = None
    """The n constants that each step adds. By default 0."""
    target: Any = None
    """The n states that cost nothing. By default 0."""
    b0: Any = None
    """The m starting biases. Giving them makes the controllers affine."""

    def plant(self, topology: netsim.Topology, slot: float) -> Plant:
        from scipy.sparse import eye_array

        agents = topology.nodes
        with under("A"):
            A = matrix(self.A)
            if not 0 < A.shape[0] == A.shape[1]:
                raise InputError(f"should be square, but has shape {A.shape}")
        with under("B"):
            B = matrix(self.B, rows=A.shape[0])
        states, inputs = B.shape
        with under("noise"):
            noise = (
                eye_array(states, format="csr") if self.noise is None else _semidefinite(self.noise, states)
            )
        observes, drives = self._indices("observes", agents, states), self._indices("drives", agents, inputs)
        drivers = np.bincount(np.array([each for row in drives for each in row], dtype=np.int64))
        for shared in np.flatnonzero(drivers > 1)[:1]:
            raise InputError(f"drives gives input {shared} to more than one agent")
        structure = Structure.of(observes, drives, None if self.b0 is None else states)
        if not len(structure.rows):
            raise InputError(
                "there is nothing to control: no agent both observes a state and drives an input"
            )
        return Plant(
            A=A,
            B=B,
            Q=self._forms("Q", agents, states),
            R=self._forms("R", agents, inputs),
            noise=noise,
            drift=self._vector("drift", states),
            target=self._vector("target", states),
            x0=self._vector("x0", states),
            structure=structure,
            start=self._start(structure, states, inputs),
        )

    def _vector(self, name: str, size: int) -> Floats:
        with under(name):
            values = np.zeros(size) if getattr(self, name) is None else numbers(getattr(self, name))
            if values.shape != (size,):
                raise InputError(f"should be a list of {size} numbers, but has shape {values.shape}")
        return values

    def _per_agent(self, name: str, agents: int) -> Any:
        given = getattr(self, name)
        is_list = isinstance(given, list | tuple) or (isinstance(given, np.ndarray) and given.ndim > 0)
        if not is_list or len(given) != agents:
            found = f"has {len(given)}" if is_list else "is not a list"
            raise InputError(f"{name} needs one entry for each of the network's {agents} nodes, but {found}")
        return given

    def _forms(self, name: str, agents: int, size: int) -> Forms:
        parts = []
        for agent, given in enumerate(self._per_agent(name, agents)):
            with under(name, agent):
                form = _semidefinite(given, size).tocoo()
            parts.append((np.full(form.nnz, agent), form.row.astype(int), form.col.astype(int), form.data))
        return Forms.join(parts)

    def _indices(self, name: str, agents: int, size: int) -> list[list[int]]:
        given, lists = self._per_agent(name, agents), []
        is_table = isinstance(given, np.ndarray) and given.dtype != bool and given.shape == (agents, size)
        if is_table and np.isin(given, (0, 1)).all():
            raise InputError(f"{name} could be a mask or lists of indices. For a mask, use .astype(bool)")
        for agent, row in enumerate(given):
            with under(name, agent):
                values = numbers(row).ravel()
                if np.asarray(row).dtype == bool:
                    if len(values) != size:
                        raise InputError(f"a row of booleans should have {size} entries, not {len(values)}")
                    values = np.flatnonzero(values).astype(float)
                if ((values < 0) | (values >= size) | (values % 1 != 0)).any():
                    raise InputError(f"should hold whole numbers from 0 to {size - 1}, not {row!r:.60}")
                if len(np.unique(values)) < len(values):
                    raise InputError("names an index twice. For a mask, use true and false")
            lists.append(values.astype(int).tolist())
        return lists

    def _start(self, structure: Structure, states: int, inputs: int) -> Floats:
        from scipy.sparse import csr_array, hstack

        with under("K0"):
            feedback = csr_array((inputs, states)) if self.K0 is None else matrix(self.K0, inputs, states)
        controller = hstack([feedback, csr_array(self._vector("b0", inputs)[:, None])], format="csr")
        gains = controller[structure.rows, structure.columns]
        stray = controller - csr_array((gains, (structure.rows, structure.columns)), shape=controller.shape)
        for row, column in zip(*stray.nonzero(), strict=True):
            if column == states:
                raise InputError(f"b0[{row}] must be 0, because no agent drives that input")
            raise InputError(
                f"K0[{row}, {column}] must be 0, because no agent both drives input {row} and observes "
                f"state {column}"
            )
        return gains


class PlantFile(Problem):
    """An .npz or .mat file whose arrays are named as the fields of PlantArrays are."""

    kind: Literal["file"] = "file"
    file: Path

    def plant(self, topology: netsim.Topology, slot: float) -> Plant:
        from netsim.network.readers import read_arrays

        arrays: dict[str, Any] = read_arrays(self.file)
        try:
            return PlantArrays(**arrays).plant(topology, slot)
        except InputError as error:
            raise InputError(f"{self.file}: {error}") from None


def _semidefinite(given: Any, size: int) -> Any:
    table = matrix(given, size, size)
    if not table.nnz:
        return table
    slack, least = _TOLERANCE * np.abs(table.data).max(), table.diagonal().min()
    entries = table.tocoo()
    if (entries.row != entries.col).any():
        if abs(table - table.T).max() > slack:
            raise InputError("should be symmetric")
        table = (table + table.T) / 2
        for block in coupled_blocks(table):
            if len(block) > _MAX_BLOCK:
                raise InputError(f"couples {len(block):,} entries, and the limit is {_MAX_BLOCK:,}")
            least = min(least, np.linalg.eigvalsh(table[block][:, block].toarray())[0])
    if least < -slack:
        raise InputError(f"should be positive semidefinite, but has an eigenvalue of {least:.3g} or less")
    return table
