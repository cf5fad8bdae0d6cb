"""Matrices of latencies, or of zeros and ones: a row for each source and a column for each target."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netsim.core.errors import InputError
from netsim.core.units import PER_SECOND
from netsim.core.words import counted
from netsim.network.readers.adjacency import MATRIX_SUFFIXES, from_adjacency, load_square
from netsim.network.readers.files import FilePath, read_text, reading, suffix
from netsim.network.readers.headers import name_the_columns, plain_columns
from netsim.network.readers.table import (
    HEAD,
    SPACES,
    Numbers,
    Row,
    check_widths,
    delimiter_of_body,
    is_missing,
    is_number,
    is_value,
    is_whole,
    sample_rows,
    split_lines,
    split_rows,
    time_unit,
)
from netsim.network.topology import Floats, Topology, check_size


class _Square(NamedTuple):
    """The nodes' names, and their rows in the same order without the labels."""

    names: list[str]
    rows: list[Row]
    labelled: bool


def read_matrix(path: FilePath, unit: str, round_trip: bool, directed: bool = False) -> Topology:
    """A link for each measured pair, with each direction's one-way delay.

    A blank or a zero off the diagonal means "not measured", and with `directed` that there is no such arc.
    """
    with reading(path):
        if unit is None or not isinstance(round_trip, bool | np.bool_):
            raise InputError(
                'a latency matrix needs both a unit (such as "ms") and round_trip (true or false)'
            )
        unit = time_unit(unit)
        if suffix(path) in MATRIX_SUFFIXES:
            names, latencies = _stored_latencies(path)
        else:
            lines = split_lines(read_text(path))
            delimiter = delimiter_of_body(lines)
            square = _find_square(list(split_rows(lines, delimiter)))
            names, latencies = square.names, _entries(square, delimiter, unit)
        return _to_topology(names, latencies / PER_SECOND[unit] / (2 if round_trip else 1), directed)


def _stored_latencies(path: FilePath) -> tuple[list[str], Floats]:
    names, entries = load_square(path, needs_values=True)
    check_size(len(names), len(names) * (len(names) - 1) // 2)
    values = np.where(np.isnan(entries.data), 0, entries.data)
    latencies = np.zeros(entries.shape)
    latencies[entries.coords] = values  # toarray would add up an entry that is given twice.
    is_wrong = (values < 0) | np.isinf(values) | (latencies[entries.coords] != values)
    for entry in np.flatnonzero(is_wrong)[:1]:
        raise InputError(
            f"row {names[entries.row[entry]]}, column {names[entries.col[entry]]}: "
            "a latency must be finite, not negative, and given once"
        )
    return names, latencies


def parse_adjacency(lines: Sequence[str], directed: bool) -> Topology | None:
    """The network in a square of zeros and ones, or None if the table is no square of numbers."""
    delimiter = delimiter_of_body(lines)
    # A square has as many columns as rows, so a long list of links need not be split to tell.
    last_rows = sample_rows(lines[-HEAD:], delimiter)
    widest = max((len(row.cells) for row in last_rows), default=0)
    is_meant = 2 * sum(map(_is_zeros_and_ones, last_rows)) >= len(last_rows) > 2
    if not is_meant and widest and len(sample_rows(lines, delimiter, widest + HEAD + 2)) > widest + HEAD + 1:
        return None
    try:
        square = _find_square(list(split_rows(lines, delimiter)))
        if is_meant:
            _entries(square, delimiter, "")
    except InputError as error:
        numbers = {cell for row in last_rows for cell in row.cells if is_number(cell)}
        if is_meant and numbers <= {"0", "1"}:
            mend = name_the_columns(plain_columns(widest))
            raise InputError(f"{error}. If it lists links, {mend}") from None
        return None
    size = len(square.names)
    cells = [[row.cell(column) for column in range(size)] for row in square.rows]
    distinct = {cell for row in cells for cell in row}
    if not all(map(is_value, distinct)):
        return None
    numbers = {cell for cell in distinct if not is_missing(cell)}
    is_binary = all(is_number(cell) and float(cell.replace(",", ".")) in (0, 1) for cell in numbers)
    if is_binary and (size > 2 or square.labelled):
        from scipy.sparse import coo_array

        return from_adjacency(square.names, coo_array(_entries(square, delimiter, "")), directed=directed)
    # Three weighted links also make a square, and so do two plain ones.
    is_hollow = all(not cells[i][i].strip("0.,-") for i in range(size))
    is_fractional = not all(is_whole(cell) for row in cells for cell in row[:2])
    if size > 3 or square.labelled or is_fractional or (is_hollow and not is_binary):
        raise InputError(
            "this is a matrix, and not of zeros and ones. If it holds latencies, state their unit and "
            'whether they are round trips: topology = { matrix = "FILE", unit = "ms", round_trip = true }. '
            f"If it lists links, {name_the_columns(plain_columns(widest))}"
        )
    return None


def _is_zeros_and_ones(row: Row) -> bool:
    """Whether a row has three or more of them, and at most a name besides."""
    others = [cell for cell in row.cells if cell not in ("0", "1")]
    return len(row.cells) - len(others) > 2 and len(others) < 2 and not any(map(is_number, others))


def _entries(square: _Square, delimiter: str, unit: str) -> Floats:
    check_widths(square.rows, len(square.names), delimiter if delimiter != SPACES else "")
    _check_not_shifted(square, delimiter)
    numbers = Numbers((cell for row in square.rows for cell in row.cells), delimiter)
    entries = np.zeros((len(square.names), len(square.names)))
    for source, row in enumerate(square.rows):
        for target, cell in enumerate(row.cells):
            if not is_missing(cell):
                what = f"the entry for {square.names[target]!r}"
                entries[source, target] = numbers.read(cell, row.line, what, unit)
    return entries


def _find_square(rows: list[Row]) -> _Square:
    for position, header in enumerate(rows[:HEAD]):
        if _names_the_rows(header, rows[position + 1 :]):
            body = rows[position + 1 :]
            names = header.cells[-len(body) :]
            by_name = {row.cells[0].casefold(): Row(row.line, row.cells[1:]) for row in body}
            return _Square(names, [by_name[name.casefold()] for name in names], labelled=True)
    start = next((i for i, row in enumerate(rows) if _holds_values(row)), None)
    if start is None:
        raise InputError("there is no matrix here: no row holds numbers")
    body, above = rows[start:], rows[start - 1] if start else Row(0, [])
    size, labels = len(body), [row.cells[0] for row in body]
    has_labels = not all(map(is_value, labels))
    if has_labels:
        body = [Row(row.line, row.cells[1:]) for row in body]
    width = max(len(row.cells) for row in body)
    if has_labels and len(above.cells) >= max(width, 2):
        raise _label_mismatch(above, above.cells[-width:], labels, body)
    if size < 2 or width != size:
        raise InputError(
            f"line {body[0].line}: a matrix is square, but this has {counted(size, 'row')} of "
            f"{counted(width, 'value')}"
        )
    numbers = [str(node) for node in range(size)]
    names = labels if has_labels else above.cells if len(above.cells) == size else numbers
    if not all(names) or len(set(names)) < size:
        line = body[0].line if has_labels else above.line
        raise InputError(
            f"line {line}: each node of a matrix needs a name of its own, the same for its row and its column"
        )
    return _Square(names, body, labelled=False)


def _holds_values(row: Row) -> bool:
    values = row.cells[1:] or row.cells
    return any(is_value(cell) and not is_missing(cell) for cell in values) and (
        2 * sum(map(is_value, values)) > len(values) or is_number(row.cells[0])
    )


def _names_the_rows(header: Row, body: list[Row]) -> bool:
    size = len(body)
    if size < 2 or len(header.cells) - size not in (0, 1):
        return False
    names = header.cells[-size:]
    labels = {row.cells[0].casefold() for row in body}
    if len(labels) != size or labels != {name.casefold() for name in names}:
        return False
    if not all(map(is_value, names)):
        return all(names)
    # A symmetric matrix's first row also repeats its first column, so numbers need more to be names.
    if len(header.cells) == size:
        return max(len(row.cells) for row in body) > size
    corner = header.cells[0]
    hollow = is_missing(corner) and all(is_missing(row.cell(i)) for i, row in enumerate(body, 1))
    counting = names in ([str(first + i) for i in range(size)] for first in (0, 1))
    return not is_number(corner) and (counting or not hollow)


def _label_mismatch(header: Row, names: list[str], labels: list[str], body: list[Row]) -> InputError:
    columns, seen = {name.casefold() for name in header.cells}, set()
    for label, row in zip(labels, body, strict=True):
        if label.casefold() in seen:
            return InputError(f"line {row.line}: there is already a row for {label!r}")
        if label.casefold() not in columns:
            return InputError(f"line {row.line}: the row {label!r} has no column on line {header.line}")
        seen.add(label.casefold())
    rowless = next((name for name in names if name.casefold() not in seen), header.cells[-1])
    return InputError(f"line {header.line}: each column needs one row of its name, but {rowless!r} has not")


def _check_not_shifted(square: _Square, delimiter: str) -> None:
    """Short rows are safe only where it is plain which of their cells are left out."""
    rows, size = square.rows, len(square.rows)
    widths = [len(row.cells) for row in rows]
    if widths == list(range(1, size + 1)) and not square.labelled:
        if all(row.cells[-1].strip("0.,-") and not is_missing(row.cells[-1]) for row in rows):
            raise InputError(
                f"line {rows[0].line}: this triangle could be with its diagonal or without; "
                "write it with a diagonal of zeros"
            )
    elif size > 2 and widths == list(range(size, 0, -1)):
        raise InputError(
            f"line {rows[1].line}: the rows of an upper triangle must start with blanks or zeros"
        )
    elif delimiter == SPACES and widths not in ([first + i for i in range(size)] for first in (0, 1)):
        check_widths(rows, size, SPACES)


def _to_topology(names: list[str], delays: Floats, directed: bool) -> Topology:
    notes = []
    if delays.diagonal().any():
        notes.append("The matrix's diagonal was not used: a node has no link to itself.")
    pairs = np.column_stack(np.triu_indices(len(names), 1))
    both_ways = delays[pairs, pairs[:, ::-1]]
    measured = (both_ways > 0).sum(axis=1)
    if not measured.any():
        raise InputError("every latency off the diagonal is blank or zero, which means not measured")
    if_one = "so the link is one-way" if directed else "which takes the other's delay"
    for directions, outcome in enumerate(["in either direction, so no link", f"in one direction, {if_one}"]):
        if len(affected := pairs[measured == directions]):
            one, other = affected[0]
            notes.append(
                f"A blank or zero latency means not measured. For {counted(len(affected), 'pair')}, such as "
                f"{names[one]!r} and {names[other]!r}, there is none {outcome}."
            )
    pairs = np.where(both_ways[:, :1] > 0, pairs, pairs[:, ::-1])
    both_ways = np.where(both_ways > 0, both_ways, both_ways[:, ::-1])
    return Topology(
        len(names),
        pairs[measured > 0],
        one_way=(measured[measured > 0] == 1) & directed,
        names=names,
        edge_data={"delay": both_ways[measured > 0]},
        notes=notes,
    )
