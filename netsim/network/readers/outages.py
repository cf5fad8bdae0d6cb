"""A recording of links going down and coming up."""

import math
from typing import NamedTuple

from netsim.core.errors import InputError
from netsim.core.units import PER_SECOND
from netsim.network.readers.files import FilePath, read_text, reading
from netsim.network.readers.headers import end_columns, under_named_header
from netsim.network.readers.table import (
    UNIX_TIME,
    Numbers,
    Row,
    check_widths,
    column_key,
    split_lines,
)
from netsim.network.topology import Topology


class _Event(NamedTuple):
    time: float
    line: int
    arc: int
    is_up: bool


def read_outages(path: FilePath, topology: Topology) -> list[tuple[int, float, float]]:
    """(forward arc, down from, up again) in seconds, by time. Up again is inf if it never is."""
    with reading(path):
        events = sorted(_events(split_lines(read_text(path)), topology))
        outages, seen = [], set()
        down_since: dict[int, float] = {}
        for time, line, arc, is_up in events:
            if is_up and arc not in seen and time > events[0].time:
                raise InputError(
                    f"line {line}: this link comes up without having gone down; "
                    "add a row at time 0 that says whether it starts up or down"
                )
            seen.add(arc)
            if not is_up:
                down_since.setdefault(arc, time)
            elif (start := down_since.pop(arc, time)) < time:
                outages.append((arc, start, time))
        outages += [(arc, start, math.inf) for arc, start in down_since.items()]
        return sorted(outages, key=lambda outage: (outage[1], outage[0]))


def _events(lines: list[str], topology: Topology) -> list[_Event]:
    table = under_named_header(lines)
    names = table.header.cells if table and table.header else []
    keys, ends = [column_key(name) for name in names], end_columns(names)
    units = [unit for unit in PER_SECOND if f"time_{unit}" in keys]
    states = [column for column, key in enumerate(keys) if key in ("state", "status")]
    if not table or not ends or len(units) != 1 or len(states) != 1:
        raise InputError(
            "an up/down trace needs the header time_s,source,target,state (or time_ms for time_s)"
        )
    if not table.rows:
        raise InputError("the trace lists no events")
    check_widths(table.rows, len(keys), table.delimiter)
    unit, when = units[0], keys.index(f"time_{units[0]}")
    numbers = Numbers((row.cell(when) for row in table.rows), table.delimiter)
    events = []
    for row in table.rows:
        time = numbers.read(row.cell(when), row.line, "the time", unit) / PER_SECOND[unit]
        if time >= UNIX_TIME:
            raise InputError(f"line {row.line}: the time looks like a date; count from the start of the run")
        if (state := row.cell(states[0]).lower()) not in ("up", "down"):
            raise InputError(f"line {row.line}: the state must be up or down, not {row.cell(states[0])!r}")
        events.append(_Event(time, row.line, _forward_arc(row, ends, topology), state == "up"))
    return events


def _forward_arc(row: Row, ends: tuple[int, int], topology: Topology) -> int:
    try:
        return topology.link(*(topology.reference(row.cell(end)) for end in ends))
    except InputError as error:
        raise InputError(f"line {row.line}: {error}") from None
