"""Recordings: measured delays, lost messages, and links going down and up."""

import math
import re
from collections.abc import Callable
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from netsim.core.errors import InputError
from netsim.network.readers.edge_layout import end_columns, find_named_header
from netsim.network.readers.files import FilePath, read_text, reading
from netsim.network.readers.table import (
    DELIMITERS,
    HEAD,
    PER_SECOND,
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
from netsim.network.topology import Floats, Topology

_ROUND_TRIP = re.compile(r"(^|_)(rtt|ping|round_?trips?)(_|$)")
_DELAY = re.compile(r"(^|_)(delays?|latency|latencies|owd)(_|$)")
_LOST = re.compile(r"(is_|packet_)?(lost|loss|drop|dropped)")
_RECEIVED = re.compile(r"(is_|packet_)?(received|delivered|arrived|success|ok|acked)")
_FLAGS = {"0": False, "1": True, "0.0": False, "1.0": True, "false": False, "true": True}
_UNIX_TIME = 1e9


class _Column(NamedTuple):
    header: str
    header_line: int
    cells: list[tuple[int, str]]
    delimiter: str


def _find_column(lines: list[str], is_wanted: Callable[[str], bool]) -> _Column:
    """The wanted column of a table with a header, or else the only column there is."""
    for delimiter in DELIMITERS:
        sample = sample_rows(lines, delimiter, HEAD + 1)
        for header, below in pairwise(sample):
            wanted = [column for column, name in enumerate(header.cells) if is_wanted(column_key(name))]
            is_table = len(header.cells) > 1 and len(below.cells) > 1
            if is_table and wanted and _starts_data(below.cell(wanted[0])):
                if delimiter == " " and len(below.cells) != len(header.cells):
                    continue
                if delimiter == " " and column_key(below.cells[-1]) in PER_SECOND:
                    continue
                if len(wanted) > 1:
                    names = " and ".join(repr(header.cells[column]) for column in wanted)
                    raise InputError(f"line {header.line}: {names} could each be the column meant; keep one")
                rows = [row for row in split_rows(lines, delimiter) if row.line > header.line]
                check_widths(rows, len(header.cells), delimiter)
                cells = [(row.line, row.cell(wanted[0])) for row in rows]
                return _Column(header.cells[wanted[0]], header.line, cells, delimiter)
    return _only_column(lines)


def _starts_data(cell: str) -> bool:
    return cell.lower() in _FLAGS or bool(re.match(r"[+-]?[.,]?\d|#", cell))


def _only_column(lines: list[str]) -> _Column:
    numbered = [(number, line.strip().rstrip(",;").strip('" \t')) for number, line in enumerate(lines, 1)]
    cells = [(number, cell) for number, cell in numbered if cell and not is_comment(lines[number - 1])]
    is_data = (_starts_data(cell) or is_missing(cell) for _, cell in cells)
    start = next((position for position, found in enumerate(is_data) if found), None)
    if start is None:
        raise InputError("the file holds no values")
    if start:
        return _Column(cells[start - 1][1], cells[start - 1][0], cells[start:], "")
    # numpy.savetxt writes its header as a comment.
    comments = [
        (number, cell) for number, cell in numbered[: cells[0][0] - 1] if len(cell.split()) in (1, 2, 3)
    ]
    line, header = comments[-1] if comments else (0, "")
    return _Column(header.lstrip("#%/` "), line, cells, "")


def read_samples(path: FilePath, unit: str | None = None) -> Floats:
    """Measured one-way delays in seconds. The unit comes from `unit` or a header such as `delay_ms`."""
    with reading(path):
        column = _find_column(split_lines(read_text(path)), lambda key: bool(_DELAY.search(key)))
        key = column_key(column.header)
        if _ROUND_TRIP.search(key):
            raise InputError(
                f"line {column.header_line}: {column.header!r} means round trips, but a delay is one-way; "
                "halve the values and call the column delay_ms, or give ping's own output"
            )
        units = _header_units(key)
        if unit is not None and units - {time_unit(unit)}:
            raise InputError(
                f"line {column.header_line}: the header is {column.header!r}, but unit is {unit!r}"
            )
        if unit is None and len(units) != 1:
            raise InputError(
                'the unit of the delays is not stated; give unit = "ms" or a header like delay_ms'
            )
        unit = units.pop() if unit is None else time_unit(unit)
        if not column.delimiter and (not column.header or re.search("[,;]", column.header)):
            _check_one_column(column)
        numbers = Numbers((cell for _, cell in column.cells), column.delimiter)
        delays = [numbers.read(cell, line, "the delay", unit) for line, cell in column.cells]
        return np.array(delays) / PER_SECOND[unit]


def _header_units(key: str) -> set[str]:
    """`ms` counts anywhere, but `latency_eu_us` is not in microseconds."""
    plain = re.fullmatch(r"(one_way_)?((delay|latency|owd|time|value|sample)s?_)?(in_)?(?P<unit>\w+)", key)
    return {*key.split("_")} & {"ms"} | ({plain["unit"]} & PER_SECOND.keys() if plain else set())


def _check_one_column(column: _Column) -> None:
    for line, cell in column.cells:
        if "," in cell:
            raise InputError(
                f"line {line}: {cell!r} could be a decimal comma or several columns; "
                "add a header that calls the column of delays delay_ms"
            )


def read_flags(path: FilePath) -> NDArray[np.bool_]:
    """For each message, whether it was lost. 1 is lost, unless the header is a word like `received`."""
    with reading(path):
        lines = split_lines(read_text(path))
        column = _find_column(lines, lambda key: bool(_LOST.fullmatch(key) or _RECEIVED.fullmatch(key)))
        key = column_key(column.header)
        if key and not _LOST.fullmatch(key) and not _RECEIVED.fullmatch(key):
            raise InputError(
                f"line {column.header_line}: {column.header!r} does not say what a 1 means; "
                "call the column lost or received"
            )
        cells = column.cells
        if len(cells) == 1 and re.fullmatch(r"[01]([\s,;]+[01])*", cells[0][1]):
            cells = [(cells[0][0], flag) for flag in re.findall("[01]", cells[0][1])]
        for line, cell in cells:
            if cell.lower() not in _FLAGS:
                raise InputError(
                    f"line {line}: expected one 0 or 1 for each message, but found {cell[:40]!r}"
                )
        return np.array([_FLAGS[cell.lower()] for _, cell in cells]) ^ bool(_RECEIVED.fullmatch(key))


class _Event(NamedTuple):
    time: float
    line: int
    link: int
    is_up: bool


def read_outages(path: FilePath, topology: Topology) -> list[tuple[int, float, float]]:
    """(forward link, down from, up again) in seconds, by time. Up again is inf if it never is."""
    with reading(path):
        events = sorted(_events(split_lines(read_text(path)), topology))
        outages, seen = [], set()
        down_since: dict[int, float] = {}
        for time, line, link, is_up in events:
            if is_up and link not in seen and time > events[0].time:
                raise InputError(
                    f"line {line}: this link comes up without having gone down; "
                    "add a row at time 0 that says whether it starts up or down"
                )
            seen.add(link)
            if not is_up:
                down_since.setdefault(link, time)
            elif (start := down_since.pop(link, time)) < time:
                outages.append((link, start, time))
        outages += [(link, start, math.inf) for link, start in down_since.items()]
        return sorted(outages, key=lambda outage: (outage[1], outage[0]))


def _events(lines: list[str], topology: Topology) -> list[_Event]:
    layout = find_named_header(lines)
    names = layout.header.cells if layout and layout.header else []
    keys, ends = [column_key(name) for name in names], end_columns(names)
    units = [unit for unit in PER_SECOND if f"time_{unit}" in keys]
    states = [column for column, key in enumerate(keys) if key in ("state", "status")]
    if not layout or not ends or len(units) != 1 or len(states) != 1:
        raise InputError(
            "an up/down trace needs the header time_s,source,target,state (or time_ms for time_s)"
        )
    if not layout.rows:
        raise InputError("the trace lists no events")
    check_widths(layout.rows, len(keys), layout.delimiter)
    unit, when = units[0], keys.index(f"time_{units[0]}")
    numbers = Numbers((row.cell(when) for row in layout.rows), layout.delimiter)
    # Where any node is named by a number, reading others as indices would mix two numberings.
    by_index = not any(map(is_number, topology.names))
    events = []
    for row in layout.rows:
        time = numbers.read(row.cell(when), row.line, "the time", unit) / PER_SECOND[unit]
        if time >= _UNIX_TIME:
            raise InputError(f"line {row.line}: the time looks like a date; count from the start of the run")
        if (state := row.cell(states[0]).lower()) not in ("up", "down"):
            raise InputError(f"line {row.line}: the state must be up or down, not {row.cell(states[0])!r}")
        events.append(_Event(time, row.line, _forward_link(row, ends, topology, by_index), state == "up"))
    return events


def _forward_link(row: Row, ends: tuple[int, int], topology: Topology, by_index: bool) -> int:
    source, target = (int(cell) if by_index and cell.isdecimal() else cell for cell in map(row.cell, ends))
    try:
        link = topology.link(source, target)
    except InputError as error:
        raise InputError(f"line {row.line}: {error}") from None
    return min(link, int(topology.reverse[link]))
