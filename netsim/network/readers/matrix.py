"""Latency matrices: a row for each source and a column for each target."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from netsim.core.errors import InputError
from netsim.network.readers.files import FilePath, read_text, reading
from netsim.network.readers.merge import counted
from netsim.network.readers.table import (
    DELIMITERS,
    HEAD,
    PER_SECOND,
    SPACES,
    Numbers,
    Row,
    check_widths,
    is_missing,
    is_number,
    sample_rows,
    split_lines,
    split_rows,
    splits_most,
    time_unit,
)
from netsim.network.topology import Floats, Topology


class _Square(NamedTuple):
    """The nodes' names, and their rows in the same order without the labels."""

    names: list[str]
    rows: list[Row]
    labelled: bool


def read_matrix(path: FilePath, unit: str, round_trip: bool) -> Topology:
    """A link for each measured pair, with each direction's one-way delay.

    A blank or a zero off the diagonal means "not measured".
    """
    with reading(path):
        if unit is None or not isinstance(round_trip, bool | np.bool_):
            raise InputError(
                'a latency matrix needs both a unit (such as "ms") and round_trip (true or false)'
            )
        unit = time_unit(unit)
        lines = split_lines(read_text(path))
        delimiter = _find_delimiter(lines)
        square = _find_square(list(split_rows(lines, delimiter)))
        check_widths(square.rows, len(square.names), delimiter if delimiter != SPACES else "")
        if delimiter == SPACES:
            _check_not_shifted(square)
        numbers = Numbers((cell for row in square.rows for cell in row.cells), delimiter)
        latencies = np.zeros((len(square.names), len(square.names)))
        for source, row in enumerate(square.rows):
            for target, cell in enumerate(row.cells):
                if not is_missing(cell):
                    what = f"the latency to {square.names[target]!r}"
                    latencies[source, target] = numbers.read(cell, row.line, what, unit)
        return _to_topology(square.names, latencies / PER_SECOND[unit] / (2 if round_trip else 1))


def looks_like_matrix(lines: Sequence[str]) -> bool:
    """Whether a table that was offered as a list of links is a square of numbers instead."""
    delimiter = _find_delimiter(lines)
    if sum(1 for line in lines if line.strip()) > 20_000:
        return False
    try:
        square = _find_square(list(split_rows(lines, delimiter)))
    except InputError:
        return False
    size = len(square.names)
    cells = [[row.cell(column) for column in range(size)] for row in square.rows]
    if not all(_is_value(cell) for row in cells for cell in row):
        return False
    if size > 3 or square.labelled:
        return True
    # Three weighted links also make a square, and so do two plain ones.
    hollow = all(not cells[i][i].strip("0.,-") for i in range(size))
    fractional = not all(cell.isdigit() for row in cells for cell in row[:2])
    return fractional or (hollow and cells != [["0", "1"], ["1", "0"]])


def _find_delimiter(lines: Sequence[str]) -> str:
    return next((mark for mark in DELIMITERS if splits_most(sample_rows(lines, mark)[-2:])), SPACES)


def _is_value(cell: str) -> bool:
    return is_missing(cell) or is_number(cell.removesuffix("ms").strip())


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
    has_labels = not all(map(_is_value, labels))
    if has_labels:
        body = [Row(row.line, row.cells[1:]) for row in body]
    width = max(len(row.cells) for row in body)
    if has_labels and len(above.cells) >= max(width, 2):
        raise _label_mismatch(above, above.cells[-width:], labels, body)
    if size < 2 or width != size:
        raise InputError(
            f"line {body[0].line}: a latency matrix is square, but this has {counted(size, 'row')} of "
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
    return any(map(is_number, (cell.removesuffix("ms").strip() for cell in values))) and (
        2 * sum(map(_is_value, values)) > len(values) or is_number(row.cells[0])
    )


def _names_the_rows(header: Row, body: list[Row]) -> bool:
    size = len(body)
    if size < 2 or len(header.cells) - size not in (0, 1):
        return False
    names = header.cells[-size:]
    labels = {row.cells[0].casefold() for row in body}
    if len(labels) != size or labels != {name.casefold() for name in names}:
        return False
    if not all(map(_is_value, names)):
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


def _check_not_shifted(square: _Square) -> None:
    """Spaces cannot mark a blank, so short rows are safe only as a lower triangle."""
    widths = [len(row.cells) for row in square.rows]
    if widths not in ([first + i for i in range(len(widths))] for first in (0, 1)):
        check_widths(square.rows, len(square.names), SPACES)


def _to_topology(names: list[str], delays: Floats) -> Topology:
    notes = []
    if delays.diagonal().any():
        notes.append("The matrix's diagonal was not used: a node has no link to itself.")
    pairs = np.column_stack(np.triu_indices(len(names), 1))
    both_ways = delays[pairs, pairs[:, ::-1]]
    measured = (both_ways > 0).sum(axis=1)
    if not measured.any():
        raise InputError("every latency off the diagonal is blank or zero, which means not measured")
    for directions, outcome in enumerate(
        ["in either direction, so no link", "in one direction, which takes the other's delay"]
    ):
        if len(affected := pairs[measured == directions]):
            one, other = affected[0]
            notes.append(
                f"A blank or zero latency means not measured. For {counted(len(affected), 'pair')}, such as "
                f"{names[one]!r} and {names[other]!r}, there is none {outcome}."
            )
    both_ways = np.where(both_ways > 0, both_ways, both_ways[:, ::-1])
    return Topology(
        len(names),
        pairs[measured > 0],
        names=names,
        edge_data={"delay": both_ways[measured > 0]},
        notes=notes,
    )
