"""Recordings with one value for each message: its delay, or whether it was lost."""

import re
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from netsim.core.errors import InputError
from netsim.core.units import PER_SECOND
from netsim.network.readers.files import FilePath, read_text, reading
from netsim.network.readers.table import (
    DELIMITERS,
    SPACES,
    Numbers,
    Row,
    check_widths,
    column_key,
    is_comment,
    is_missing,
    is_number,
    sample_rows,
    split_lines,
    split_rows,
    time_unit,
)
from netsim.network.topology import Floats

_ROUND_TRIP = re.compile(r"(^|_)(rtts?|ping|round_?trips?)(_|$)")
_DELAY = re.compile(r"(one_way_)?(delays?|latency|latencies|owd)((_in)?_(?P<unit>[mun]?s))?")
_OTHER_TIME = re.compile(r"((time|value|sample)s?_)?(in_)?(?P<unit>[mun]?s)")
_MARKED_UNIT = re.compile(r"(?:[(\[]|\bin )([a-zµμ]+)\b")
_NOT_DELAY = re.compile(r"(^|_)(time_?stamps?|jitter|ipdv)(_|$)")
_FLAG = re.compile(
    r"(is_|packet_)?(lost|loss|drop|dropped|(?P<arrival>received|delivered|arrived|success|ok|acked))"
)
_BAD_VALUE = re.compile(r".*\d.*|#.*|inf|timeout|timed out|lost", re.I)
_TRUTH = {"true": 1.0, "false": 0.0}


class _Column(NamedTuple):
    header: str
    header_line: int
    cells: list[tuple[int, str]]
    delimiter: str = ""


def _find_column(lines: list[str], wanted: re.Pattern[str]) -> _Column:
    """The column whose name matches `wanted`, or else the only one there is."""
    for delimiter in DELIMITERS:
        sample = sample_rows(lines, delimiter)
        start = next((i for i, row in enumerate(sample) if _is_data(row, sample[-1])), len(sample))
        for header in reversed(sample[:start]):
            keys = [column_key(name) for name in header.cells]
            columns = [column for column, key in enumerate(keys) if wanted.fullmatch(key)]
            is_one_name = len(keys) == 1 or not PER_SECOND.keys().isdisjoint(keys)  # As "Delay, ms" is.
            is_title = delimiter == SPACES and len(keys) != len(sample[-1].cells)
            if not columns or is_one_name or is_title or any(map(is_number, header.cells)):
                continue
            if len(columns) > 1:
                names = " and ".join(repr(header.cells[column]) for column in columns)
                raise InputError(f"line {header.line}: {names} could each be the column meant; keep one")
            rows = [
                row
                for row in split_rows(lines, delimiter)
                if row.line > header.line and row.cells != header.cells
            ]
            check_widths(rows, len(keys), delimiter)
            cells = [(row.line, row.cell(columns[0])) for row in rows]
            return _Column(header.cells[columns[0]], header.line, cells, delimiter)
    return _only_column(lines, wanted)


def _is_data(row: Row, last: Row) -> bool:
    """Whether a row has values in just the columns where the last one has."""
    kinds = [[is_number(cell) or cell.lower() in _TRUTH for cell in each.cells] for each in (row, last)]
    return any(kinds[0]) and kinds[0] == kinds[1]


def _starts_data(cell: str) -> bool:
    return is_missing(cell) or cell.lower() in _TRUTH or bool(re.match(r"[+-]?[.,]?\d+(?!\d|[-/]\d)", cell))


def _only_column(lines: list[str], wanted: re.Pattern[str]) -> _Column:
    numbered = [(number, line.strip().rstrip(",;").strip('" \t')) for number, line in enumerate(lines, 1)]
    cells = [(number, cell) for number, cell in numbered if cell and not is_comment(lines[number - 1])]
    for number, text in enumerate(lines, 1):
        if text.strip() == '""':  # pandas writes a missing value so, to tell it from a blank line.
            raise InputError(f"line {number}: the value is missing")
    start = next((position for position, (_, cell) in enumerate(cells) if _starts_data(cell)), len(cells))
    for position, (line, cell) in reversed(list(enumerate(cells[:start]))):
        if wanted.fullmatch(column_key(cell)):
            below = cells[position + 1 :]
            if below and column_key(below[0][1]) in PER_SECOND and column_key(cell).isalpha():
                return _Column(f"{cell} {below[0][1]}", line, below[1:])
            return _Column(cell, line, below)
    if start:
        line, header = cells[start - 1]
        if start > 1 and column_key(header) in PER_SECOND:
            header = f"{cells[start - 2][1]} ({header})"
            return _Column(header, line, cells[start:])
        is_value = _BAD_VALUE.fullmatch(header) and not re.search("[,;_\t]", header)
        return _Column("", 0, cells[start - 1 :]) if is_value else _Column(header, line, cells[start:])
    # numpy.savetxt writes its header as a comment.
    for line, comment in reversed(numbered[: cells[0][0] - 1] if cells else []):
        key = column_key(comment.lstrip("%"))
        if any(wanted.fullmatch(word) for word in [key, *key.split("_")]) or _ROUND_TRIP.search(key):
            return _Column(comment.lstrip("#%/ "), line, cells)
    return _Column("", 0, cells)


def read_samples(path: FilePath, unit: str | None = None) -> Floats:
    """Measured one-way delays in seconds. The unit comes from `unit` or a header such as `delay_ms`."""
    with reading(path):
        column = _find_column(split_lines(read_text(path)), _DELAY)
        if not column.cells:
            raise InputError("the file holds no delays")
        if _ROUND_TRIP.search(column_key(column.header)):
            raise InputError(
                f"line {column.header_line}: {column.header!r} means round trips, but a delay is one-way; "
                "halve the values and call the column delay_ms, or give ping's own output"
            )
        if _NOT_DELAY.search(key := column_key(column.header)) and not re.search("delay|latenc", key):
            raise InputError(
                f"line {column.header_line}: {column.header!r} is no delay; if it is, call it delay_ms"
            )
        if not column.delimiter and not _DELAY.fullmatch(column_key(column.header)):
            _check_one_column(column)
        unit = _settle_unit(column, None if unit is None else time_unit(unit))
        numbers = Numbers((cell for _, cell in column.cells), column.delimiter)
        delays = [numbers.read(cell, line, "the delay", unit) for line, cell in column.cells]
        return np.array(delays) / PER_SECOND[unit]


def _settle_unit(column: _Column, given: str | None) -> str:
    key = column_key(column.header)
    # "ms" counts anywhere, but latency_eu_us is not in microseconds.
    plain = _DELAY.fullmatch(key) or _OTHER_TIME.fullmatch(key)
    marked = [column_key(word) for word in _MARKED_UNIT.findall(column.header)]
    units = [word for word in marked if word in PER_SECOND] + ["ms"] * ("ms" in key.split("_"))
    stated = plain["unit"] if plain else next(iter(units), None)
    if given and stated and given != stated:
        raise InputError(f"line {column.header_line}: the header is {column.header!r}, but unit is {given!r}")
    if unit := given or stated:
        return unit
    raise InputError('the unit of the delays is not stated; give unit = "ms" or a header like delay_ms')


def _check_one_column(column: _Column) -> None:
    mend = "add a header that calls the column of delays delay_ms"
    if re.search("[,;\t]", column.header):
        raise InputError(f"line {column.header_line}: {column.header!r} names no column of delays; {mend}")
    for line, cell in column.cells:
        if "," in cell:
            raise InputError(f"line {line}: {cell!r} could be a decimal comma or several columns; {mend}")


def read_flags(path: FilePath) -> NDArray[np.bool_]:
    """For each message, whether it was lost. 1 is lost, unless the header is a word like `received`."""
    with reading(path):
        column = _find_column(split_lines(read_text(path)), _FLAG)
        cells, meaning = column.cells, _FLAG.fullmatch(column_key(column.header))
        if not cells:
            raise InputError("the file holds no 0 or 1")
        if column.header and not meaning:
            raise InputError(
                f"line {column.header_line}: {column.header!r} does not say what a 1 means; "
                "call the column lost or received"
            )
        if len(cells) == 1 and re.fullmatch(r"[01]([\s,;]+[01])+", cells[0][1]):
            cells = [(cells[0][0], flag) for flag in re.findall("[01]", cells[0][1])]
        ones = np.array([_is_one(cell, line) for line, cell in cells])
        return ~ones if meaning and meaning["arrival"] else ones


def _is_one(cell: str, line: int) -> bool:
    value = float(cell) if re.fullmatch(r"[01](\.0*)?([eE]\+?0+)?", cell) else _TRUTH.get(cell.lower())
    if value is None:
        raise InputError(f"line {line}: expected one 0 or 1 for each message, but found {cell[:40]!r}")
    return value == 1
