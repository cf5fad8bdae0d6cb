"""A list of who met whom, and when."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from netsim.core.errors import InputError
from netsim.core.units import PER_SECOND
from netsim.network.readers.files import FilePath, read_text, reading
from netsim.network.readers.headers import end_columns, numbered_ends, take_columns_line
from netsim.network.readers.lookalikes import check_nodes
from netsim.network.readers.table import (
    DELIMITERS,
    HEAD,
    SPACES,
    Numbers,
    Row,
    column_key,
    is_number,
    is_whole,
    sample_rows,
    split_lines,
    split_rows,
    usual_width,
)

_TIME_WORDS = {"t", "time", "timestamp", "ts", "unixts"}
_SPAN_WORDS = {"duration", "end", "until", "stop", "state"}
_MEND = 'name the columns, as in columns = ["time_s", "source", "target"], where "-" leaves one out'
_ALL_ALIKE = (
    "each row begins a contact, and all last as long. Remove that column, or for links that go up and down, "
    'use a failure of kind "trace"'
)


class _Columns(NamedTuple):
    time: int = 0
    ends: tuple[int, int] = (1, 2)
    unit: str = "s"


def read_contacts(path: FilePath, columns: Sequence[str] | None = None) -> list[tuple[float, str, str]]:
    """(seconds, node, node) for each row. Without a header or `columns`, those are its first three cells."""
    with reading(path):
        lines = split_lines(read_text(path))
        columns = columns or take_columns_line(lines)
        given = None if columns is None else contact_columns(columns)
        if columns is not None and given is None:
            raise InputError(f"columns needs a time and two nodes; {_MEND}")
        delimiter = next((mark for mark in DELIMITERS if usual_width(sample_rows(lines, mark)) > 2), None)
        if delimiter is None:
            raise InputError("a contact list has three columns: a time and two nodes")
        named, rows = _body(lines, delimiter, given)
        time, ends, unit = named or _Columns()
        if not rows:
            raise InputError("the file lists no contacts")
        for row in rows:
            if len(row.cells) <= max(time, *ends):
                raise InputError(
                    f"line {row.line}: expected a time and two nodes, but found only {row.cells}"
                )
        nodes = {cell: _node(cell) for cell in {row.cells[end]: None for row in rows for end in ends}}
        check_nodes(list(nodes), rows, ends)
        cells = {row.cells[time]: row.line for row in reversed(rows)}
        numbers = Numbers(cells, delimiter)
        seconds = {
            cell: numbers.read(cell, line, "the time", unit) / PER_SECOND[unit]
            for cell, line in cells.items()
        }
        contacts = [
            (seconds[row.cells[time]], nodes[row.cells[ends[0]]], nodes[row.cells[ends[1]]]) for row in rows
        ]
        if named is None:
            _check_order_of_columns(rows, [contact[0] for contact in contacts])
        return contacts


def _node(cell: str) -> str:
    """numpy.savetxt and spreadsheets write the node 7 as 7.0."""
    if not is_number(cell) or "." not in cell:
        return cell
    if not is_whole(cell):
        raise InputError(f"a node cannot be the fraction {cell}; leave out thousands separators, or {_MEND}")
    return str(int(float(cell)))


def contact_columns(names: Sequence[str]) -> _Columns | None:
    """Where a header has the time and the two nodes, if it shows that."""
    words = [column_key(name).split("_") for name in names]
    times = [column for column, each in enumerate(words) if _TIME_WORDS.intersection(each)]
    ends = end_columns(names) or numbered_ends(names)
    if len(times) == 1 and len(names) == 3 and not ends and not any(map(is_number, names)):
        ends = (1, 2) if times == [0] else (0, 1) if times == [2] else None
    if len(times) != 1 or not ends or times[0] in ends:
        return None
    unit = words[times[0]][-1]
    if unit not in (*PER_SECOND, *_TIME_WORDS):
        raise InputError(f"the unit of {names[times[0]]!r} must be one of {', '.join(PER_SECOND)}")
    for column, each in enumerate(words):
        if column not in (*times, *ends) and _SPAN_WORDS.intersection(each):
            raise InputError(f"{names[column]!r} would be ignored: {_ALL_ALIKE}")
    return _Columns(times[0], ends, unit if unit in PER_SECOND else "s")


def _body(lines: list[str], delimiter: str, given: _Columns | None) -> tuple[_Columns | None, list[Row]]:
    """The columns if they are named, and the rows below any titles and header."""
    rows = list(split_rows(lines, delimiter))
    width = usual_width(rows)
    for header in sample_rows([line.lstrip("#%/ ") for line in lines[:HEAD]], delimiter):
        is_as_wide = len(header.cells) == width or delimiter != SPACES
        if given is None and is_as_wide and (named := contact_columns(header.cells)):
            if any(row.line < header.line and is_number(row.cell(named.time)) for row in rows[:HEAD]):
                break
            return named, [row for row in rows if row.line > header.line and row.cells != header.cells]
    time, ends, _ = given or _Columns()
    first = next((place for place, row in enumerate(rows) if is_number(row.cell(time))), len(rows))
    for row in rows[:first]:
        if len(row.cells) == width and any(map(is_number, row.cells)):
            raise InputError(
                f"line {row.line}: the time is {row.cell(time)!r}, not a number; mend it, or {_MEND}"
            )
        if len(row.cells) == width and given is None:
            raise InputError(f"line {row.line} does not show which column is the time; {_MEND}")
    if not (rows := rows[first:]):
        raise InputError(f"no row has a number for its time; {_MEND}")
    are_numbered = [all(is_number(row.cell(end)) for end in ends) for row in rows[:HEAD]]
    if len(rows[0].cells) != width or (len(rows) > 2 and not are_numbered[0] and all(are_numbered[1:])):
        raise InputError(
            f"line {rows[0].line} is unlike the contacts below it. If it is a title, start it with #"
        )
    return given, rows


def _check_order_of_columns(rows: list[Row], times: list[float]) -> None:
    """Many lists are `i j t`, `start end i j` or events, which would pass for `t i j`."""
    if {row.cells[-1].lower() for row in rows if len(row.cells) > 3} == {"up", "down"}:
        raise InputError(f"the last column, up or down, would be ignored: {_ALL_ALIKE}")
    first, second, third, fourth = ({row.cell(column) for row in rows} for column in range(4))
    if not all(map(is_number, third)):
        return
    others = [float(row.cells[2].replace(",", ".")) for row in rows]
    times_rise, others_rise = (all(a <= b for a, b in pairwise(each)) for each in (times, others))
    shared = len(second & third)
    has_rivals = max(len(first & second), len(third & fourth)) > shared
    if has_rivals or (others_rise and not times_rise) or (len(rows) > 1 and not shared):
        raise InputError(
            "the time may be in another column than the first, or the nodes in others than the next two; "
            f"add a header such as t i j, or {_MEND}"
        )
