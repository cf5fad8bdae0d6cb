"""Square matrices of who is linked to whom, and the formats that hold one: Matrix Market and .mat."""

from __future__ import annotations

import io
import re
from collections.abc import Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.core.errors import InputError
from netsim.network.readers.files import FilePath, open_file, read_text, suffix
from netsim.network.readers.headers import SKIP, check_columns, columns_line
from netsim.network.readers.matlab import is_numeric, load_variables
from netsim.network.readers.merge import merge_links
from netsim.network.readers.quantities import QUANTITIES
from netsim.network.topology import Topology, check_size

if TYPE_CHECKING:
    from scipy.sparse import coo_array

MATRIX_SUFFIXES = (".mtx", ".mat")
_REAL = r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?"


def load_square(path: FilePath, needs_values: bool) -> tuple[list[str], coo_array]:
    """The nodes' names, which count from 1 as both formats do, and the entries that are not zero."""
    from scipy.sparse import coo_array

    loaded = _from_matlab(path) if suffix(path) == ".mat" else _from_matrix_market(path, needs_values)
    if loaded.shape[0] != loaded.shape[1]:
        raise InputError(f"a network's matrix is square, but this is {loaded.shape[0]} × {loaded.shape[1]}")
    check_size(loaded.shape[0], 0)
    matrix = coo_array(loaded, dtype=float)
    matrix.eliminate_zeros()
    return [str(node + 1) for node in range(matrix.shape[0])], matrix


def _from_matrix_market(path: FilePath, needs_values: bool) -> Any:
    from scipy.io import mminfo, mmread

    text = read_text(path).strip() + "\n"
    try:
        rows, columns, _, layout, field, _ = mminfo(io.BytesIO(text.encode()))
        check_size(min(rows, columns), 0)
        _check_entries(text, layout, field)
        matrix = mmread(io.BytesIO(text.encode()), spmatrix=False)
    except (ValueError, OverflowError, MemoryError) as error:
        raise InputError(f"this cannot be read as Matrix Market: {error}") from None
    if needs_values and field == "pattern":  # SciPy fills a pattern with ones.
        raise InputError("a pattern matrix says only which links there are, and holds no values")
    return matrix


def _check_entries(text: str, layout: str, field: str) -> None:
    """SciPy passes over whatever follows a number, so it would read 1,5 as 1."""
    if field == "complex":
        raise InputError("it holds complex numbers")
    value = [] if field == "pattern" else [r"[+-]?\d+" if "integer" in field else _REAL]
    entry = re.compile(r"\s+".join([r"\d+"] * 2 * (layout == "coordinate") + value), re.A)
    lines = ((number, line.strip()) for number, line in enumerate(text.split("\n"), 1))
    for number, line in islice((each for each in lines if each[1][:1] not in ("", "%")), 1, None):
        if not entry.fullmatch(line):
            raise InputError(f"line {number} is {line[:40]!r}, but the first line says {layout} and {field}")


def _from_matlab(path: FilePath) -> Any:
    with open_file(path, "rb") as file:
        variables = load_variables(file)
    squares = [
        name
        for name, value in variables.items()
        if is_numeric(value) and value.ndim == 2 and value.shape[0] == value.shape[1] > 1
    ]
    if len(squares) != 1:
        raise InputError(
            f"a network is one square matrix, but the file has {' and '.join(squares) or 'none'}; "
            "save that one alone"
        )
    return variables[squares[0]]


def from_adjacency(
    names: Sequence[str], matrix: coo_array, columns: Sequence[str] | None = None, directed: bool = False
) -> Topology:
    """Each entry is a row of a table of links: its source, its target and its value."""
    if columns is not None and (check_columns(columns) != (0, 1) or len(columns) != 3):
        raise InputError('a matrix has three columns, as in columns = ["source", "target", "delay_ms"]')

    def where(entry: int) -> str:
        return f"row {names[matrix.row[entry]]}, column {names[matrix.col[entry]]}"

    for entry in np.flatnonzero(~np.isfinite(matrix.data))[:1]:
        raise InputError(f"{where(entry)} is {matrix.data[entry]}; write 0 where there is no link")
    values, notes = {}, []
    if columns is not None and columns[2] != SKIP:
        quantity = QUANTITIES[columns[2]]
        if quantity.needs_unit:
            raise InputError(f"columns: {columns[2]!r} needs its unit, as in {columns[2]}_ms")
        values[quantity.name] = matrix.data / quantity.divisor
    elif columns is None and (matrix.data != 1).any():
        notes.append(
            "Each entry that is not zero is a link. Their values were not used; to use them, name them, as "
            f"in {columns_line(['source', 'target', 'delay_ms'])}."
        )
    ends = np.column_stack([matrix.row, matrix.col])
    return merge_links(names, ends, values, direction="directed", where=where, directed=directed, notes=notes)
