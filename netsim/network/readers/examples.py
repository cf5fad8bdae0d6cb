"""Data to learn from: a row of features and a target for each example."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from netsim.core.errors import InputError, suggest
from netsim.network.readers.arrays import read_arrays
from netsim.network.readers.files import FilePath, read_text, reading, suffix
from netsim.network.readers.table import (
    SPACES,
    Numbers,
    Row,
    check_widths,
    column_key,
    delimiter_of_body,
    is_comment,
    is_missing,
    is_number,
    is_value,
    sample_rows,
    split_lines,
    split_rows,
    usual_width,
)
from netsim.network.topology import Floats

_ARRAY_NAMES = [("features", "targets"), ("x", "y"), ("a", "b")]
_TARGET_NAMES = {"y", "target", "label", "class", "outcome", "response"}
# What spreadsheets, databases and pandas call a column that tells the rows apart.
_ROW_NAME = re.compile(r"|index|unnamed_\d+|(.*_)?id")
_PAIR = re.compile(r"(\d{1,9}):(\S+)")
# Fewer rows than this may count up by chance.
_TELLING_ROWS = 10


def read_examples(
    path: FilePath, target: str | None = None, owner: str | None = None, columns: Sequence[str] = ()
) -> tuple[Any, Any, Any]:
    """The features, the targets and, if `owner` names them, a label for each row.

    A table's targets are its last column, unless `target` names another. Targets that are all text stay text.
    Its features are the `columns`, or else all the others. Without a header they are named "1", "2", ….
    """
    if suffix(path) in (".npz", ".mat"):
        arrays = read_arrays(path)
        with reading(path):
            if columns:
                raise InputError("arrays have no named columns to choose from")
            return _from_arrays(arrays, target, owner)
    with reading(path):
        lines = split_lines(read_text(path))
        if not any(
            _PAIR.fullmatch(row.cell(1)) for row in sample_rows(lines, SPACES) if is_number(row.cell(0))
        ):
            return _from_table(lines, target, owner, columns)
        if target or owner or columns:
            raise InputError("a LIBSVM file has no named columns to choose from")
        return _from_libsvm(lines)


def _place(name: str, names: Sequence[str]) -> int:
    places = [place for place, each in enumerate(names) if column_key(each) == column_key(name)]
    if len(places) != 1:
        problem = "more than one column" if places else "nothing"
        raise InputError(f"{problem} is named {name!r}. {suggest(name, names)}")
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


def _from_libsvm(lines: list[str]) -> tuple[Any, Any, None]:
    """Each row is a target, then index:value for the features that are not 0."""
    from scipy.sparse import csr_array

    numbers = Numbers((), SPACES, signed=True)
    targets, places, values, ends = [], [], [], [0]
    for row in split_rows(lines, SPACES):
        targets.append(numbers.read(row.cells[0], row.line, "the target"))
        last = -1
        for cell in row.cells[1:]:
            if not (pair := _PAIR.fullmatch(cell)) or int(pair[1]) <= last:
                raise InputError(f"line {row.line}: expected index:value with a rising index, not {cell!r}")
            places.append(last := int(pair[1]))
            values.append(numbers.read(pair[2], row.line, f"feature {last}"))
        ends.append(len(places))
    return csr_array((values, np.array(places) - min(1, *places), ends)), np.array(targets), None


def _from_table(
    lines: list[str], target: str | None, owner: str | None, chosen: Sequence[str]
) -> tuple[Any, Any, Any]:
    delimiter = delimiter_of_body(lines)
    rows = list(split_rows(lines, delimiter))
    start = next((place for place, row in enumerate(rows) if _is_example(row, rows[-1])), None)
    if start is None or (width := usual_width(rows[start:])) < 2:
        raise InputError("there are no examples here: rows of numbers with a target among them")
    above, rows = [row for row in rows[:start] if len(row.cells) >= width - 1 > 0], rows[start:]
    header = _header(above, width) or _commented_header(lines[: rows[0].line - 1], delimiter, width)
    if not header and (_counts_up(rows[0].cells) or (width > 3 and _counts_up(rows[0].cells, 1))):
        raise InputError(f"line {rows[0].line} could be a header or an example. Give the columns names")
    check_widths(rows, width, delimiter)
    names = header or [str(place + 1) for place in range(width)]
    columns, targets, owners = _roles(names, target, owner, chosen)
    first = [row.cell(0) for row in rows]
    is_numbered = len(rows) >= _TELLING_ROWS and (_counts_up(first) or _counts_up(first, 1))
    if is_numbered and not chosen and columns[0] == 0 and len(columns) > 1:
        raise InputError("the first column counts the rows. Head it id, or list the columns to use")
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


def _roles(
    names: list[str], target: str | None, owner: str | None, chosen: Sequence[str]
) -> tuple[list[int], int, int | None]:
    """The places of the features, the targets and the owners."""
    keys, owners = [*map(column_key, names)], _place(owner, names) if owner else None
    usable = [place for place, key in enumerate(keys) if place != owners and not _ROW_NAME.fullmatch(key)]
    columns = [_place(name, names) for name in chosen]
    targets = _place(target, names) if target else max(usable, default=0)
    if not target and keys[targets] not in _TARGET_NAMES:
        for place in usable:
            if keys[place] in _TARGET_NAMES and place not in columns:
                raise InputError(f"the target could be {names[place]!r} or {names[targets]!r}. Set target")
    columns = columns or [place for place in usable if place != targets]
    if not columns or targets in columns:
        raise InputError("there must be a column of features, and another of targets")
    return columns, targets, owners


def _is_example(row: Row, last: Row) -> bool:
    """A title may hold a number, and a first example may lack one."""
    count, usual = (sum(map(is_number, each.cells)) for each in (row, last))
    words = sum(not is_value(cell) and is_number(last.cell(place)) for place, cell in enumerate(row.cells))
    if words > count or (words == 1 and _counts_up(row.cells[not row.cells[0] : -1])):
        return False
    if not row.cells[0] and _counts_up(row.cells[1:]):
        return False
    return count > 0 and (2 * count > usual or len(row.cells) == len(last.cells))


def _counts_up(cells: list[str], first: int = 0) -> bool:
    """As the names do that a DataFrame gives to rows and columns that have none."""
    return cells == [str(first + number) for number in range(len(cells))]


def _commented_header(above: list[str], delimiter: str, width: int) -> list[str]:
    """As numpy.savetxt writes it."""
    comments = sample_rows([line.lstrip("#%/ \t") for line in above[-1:] if is_comment(line)], delimiter)
    return next((row.cells for row in comments if len(row.cells) == width), [])


def _header(above: list[Row], width: int) -> list[str]:
    if not above or (len(above[-1].cells) == 1 and width == 2):
        return []
    if len(above[-1].cells) != width:
        row = above[-1]
        raise InputError(f"line {row.line}: {len(row.cells)} names head {width} columns. Name each column")
    return above[-1].cells
