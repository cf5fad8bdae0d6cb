"""Data to learn from: a row of features and a target for each example."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from netsim.core.errors import InputError, suggest
from netsim.network.readers.arrays import read_arrays
from netsim.network.readers.files import FilePath, read_text, reading, suffix
from netsim.network.readers.table import (
    Numbers,
    Row,
    check_widths,
    column_key,
    delimiter_of_body,
    is_missing,
    is_number,
    is_value,
    split_lines,
    split_rows,
    usual_width,
)
from netsim.network.topology import Floats

_ARRAY_NAMES = [("features", "targets"), ("x", "y"), ("a", "b")]


def read_examples(
    path: FilePath, target: str | None = None, owner: str | None = None, columns: Sequence[str] = ()
) -> tuple[Any, Any, Any]:
    """The features, the targets and, if `owner` names them, a label for each row.

    A table's targets are its last column, unless `target` names another. Targets that are all text stay text.
    Its features are the `columns`, or else all the others.
    """
    if suffix(path) in (".npz", ".mat"):
        arrays = read_arrays(path)
        with reading(path):
            if columns:
                raise InputError("arrays have no named columns to choose from")
            return _from_arrays(arrays, target, owner)
    with reading(path):
        return _from_table(split_lines(read_text(path)), target, owner, columns)


def _place(name: str, names: Sequence[str]) -> int:
    places = [place for place, each in enumerate(names) if column_key(each) == column_key(name)]
    if len(places) != 1:
        problem = "more than one column" if places else "nothing"
        raise InputError(f"{problem} is named {name!r}. {suggest(name, names) if names else 'Add a header'}")
    return places[0]


def _from_arrays(arrays: dict[str, Any], target: str | None, owner: str | None) -> tuple[Any, Any, Any]:
    owners = np.ravel(arrays.pop([*arrays][_place(owner, [*arrays])])) if owner else None
    if target and len(arrays) == 2:
        targets = arrays.pop([*arrays][_place(target, [*arrays])])
        return arrays.popitem()[1], targets, owners
    named = {name.lower(): array for name, array in arrays.items()}
    for features, targets in _ARRAY_NAMES if len(named) == len(arrays) else ():
        if features in named and (target or targets).lower() in named:
            return named[features], named[(target or targets).lower()], owners
    raise InputError(f"name the arrays X and y, A and b, or features and targets, not {', '.join(arrays)}")


def _from_table(
    lines: list[str], target: str | None, owner: str | None, chosen: Sequence[str]
) -> tuple[Any, Any, Any]:
    delimiter = delimiter_of_body(lines)
    rows = list(split_rows(lines, delimiter))
    start = next((place for place, row in enumerate(rows) if _is_example(row, rows[-1])), None)
    if start is None or (width := usual_width(rows[start:])) < 2:
        raise InputError("there are no examples here: rows of numbers with a target among them")
    above, rows = [row for row in rows[:start] if len(row.cells) >= width - 1 > 0], rows[start:]
    header = _header(above, width)
    if not header and _counts_up(rows[0].cells):
        raise InputError(f"line {rows[0].line} could be a header or an example. Give the columns names")
    check_widths(rows, width, delimiter)
    owners = _place(owner, header) if owner else None
    # A spreadsheet or a DataFrame numbers its rows in a column with no name.
    columns = [place for place in range(width) if place != owners and (not header or header[place])]
    targets = _place(target, header) if target else columns[-1]
    columns = [_place(name, header) for name in chosen] or [place for place in columns if place != targets]
    if not columns or targets in columns:
        raise InputError("there must be a column of features, and another of targets")
    numbers = Numbers((cell for row in rows for cell in row.cells), delimiter, signed=True)

    def read(place: int) -> Floats:
        what = f"column {header[place]!r}" if header else f"column {place + 1}"
        if not any(char.isdigit() for row in rows for char in row.cell(place)):
            raise InputError(f"{what} holds no numbers. Name it as the target, or list the columns to use")
        return np.array([numbers.read(row.cell(place), row.line, what) for row in rows])

    def labels(place: int) -> Any:
        if blank := next((row for row in rows if is_missing(row.cell(place))), None):
            raise InputError(f"line {blank.line}: column {place + 1} has no value")
        if any(is_number(row.cell(place)) for row in rows):
            return read(place)
        return np.array([row.cell(place).casefold() for row in rows])

    return np.column_stack([*map(read, columns)]), labels(targets), None if owners is None else labels(owners)


def _is_example(row: Row, last: Row) -> bool:
    """A title may hold a number, and a first example may lack one."""
    count, usual = (sum(map(is_number, each.cells)) for each in (row, last))
    words = sum(not is_value(cell) and is_number(last.cell(place)) for place, cell in enumerate(row.cells))
    if words > count or (not row.cells[0] and _counts_up(row.cells[1:])):
        return False
    return count > 0 and (2 * count > usual or len(row.cells) == len(last.cells))


def _counts_up(cells: list[str]) -> bool:
    """As the names do that a DataFrame gives to columns that have none."""
    return cells == [str(number) for number in range(len(cells))]


def _header(above: list[Row], width: int) -> list[str]:
    if not above or (len(above[-1].cells) == 1 and width == 2):
        return []
    if len(above[-1].cells) != width:
        row = above[-1]
        raise InputError(f"line {row.line}: {len(row.cells)} names head {width} columns. Name each column")
    return above[-1].cells
