"""Tables that would pass for lists of links, and give a wrong network."""

import re
from collections.abc import Sequence

from netsim.core.errors import InputError
from netsim.network.readers.headers import name_the_columns, plain_columns
from netsim.network.readers.table import (
    SPREADSHEET_ERROR,
    UNIX_TIME,
    Row,
    is_missing,
    is_number,
    is_value,
    is_whole,
)

_ALSO_NAMES = ("na", "none")
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T].*)?|\d\d?/\d\d?/\d{4}( .*)?|\d\d?:\d\d:\d\d([.,]\d+)?")


def check_first_two_are_ends(rows: Sequence[Row]) -> None:
    """Refuse a table without a header unless its first two columns are plainly nodes."""
    width = max(len(row.cells) for row in rows)
    for row in rows:
        if extra := [cell for cell in row.cells[2:3] if not is_value(cell)]:
            raise InputError(
                f"line {row.line}: {extra[0]!r} follows two nodes, and no header says what it is. Put a name "
                f"that holds spaces in quotes, or {name_the_columns(plain_columns(width))}"
            )
    first, second, third = ({row.cell(column) for row in rows} for column in range(3))
    if odd := {name for name in first | second if _is_measurement(name)}:
        row, cell = next((row, cell) for row in rows for cell in row.cells[:2] if cell in odd)
        ends = (1, 2) if width > 2 and odd.isdisjoint(second) else (0, 1)
        raise InputError(
            f"line {row.line}: {cell!r} is more like a time or a measurement than a node; "
            + name_the_columns(plain_columns(width, ends))
        )
    if width == 2:
        return
    if _lists_neighbours(rows, first | second):
        raise InputError(
            "each row could be a node and all its neighbours. Write one link to a row; if it has that, "
            + name_the_columns(plain_columns(width))
        )
    if all(map(is_whole, second | third)) and _first_is_apart(rows, first, second, third):
        raise InputError(
            "the first column could be a time or a row number, with the nodes after it. If so, "
            f'{name_the_columns(plain_columns(width, (1, 2)))}; if not, begin with "source", "target"'
        )


def _is_measurement(name: str) -> bool:
    return not is_whole(name) and (is_number(name) or _DATE_OR_TIME.fullmatch(name) is not None)


def _lists_neighbours(rows: Sequence[Row], nodes: set[str]) -> bool:
    lists = {row.cells[0]: row.cells[1:] for row in rows}
    if len(lists) < len(rows):
        return False
    if len({len(row.cells) for row in rows}) > 1:
        further = [cell for row in rows for cell in row.cells[2:]]
        return len(further) > 1 and nodes.issuperset(further)
    return all(
        row.cells.count(cell) == 1 and node in lists.get(cell, ())
        for row, (node, others) in zip(rows, lists.items(), strict=True)
        for cell in others
    )


def _first_is_apart(rows: Sequence[Row], first: set[str], second: set[str], third: set[str]) -> bool:
    """Whether the second and third columns could be the ends, at least as well as the first two."""
    if not all(map(is_whole, first)):
        return False
    times, others = ([float(row.cells[column].replace(",", ".")) for row in rows] for column in (0, 1))
    if min(times) >= UNIX_TIME > max(others):
        return True
    is_chain, has_loop = times[1:] == others[:-1], any(row.cell(1) == row.cell(2) for row in rows)
    if is_chain or has_loop or len(first) == 1 or times != sorted(times):
        return False
    # Only in a line, a ring or a tree do the sources count the rows, and those lead one way.
    counts_rows = times[0] <= 1 and len(first) == len(rows) == times[-1] - times[0] + 1
    steps = [other - time for time, other in zip(times, others, strict=True)][:-1]
    if counts_rows and (max(others) > len(rows) + 1 or min(steps) <= 0 <= max(steps)):
        return True
    if first.isdisjoint(second):
        return times[-1] > len(first | second)  # The two sides of a network are numbered without gaps.
    shared = [len(one & other) / len(one | other) for one, other in ((first, second), (second, third))]
    return shared[1] > shared[0]


def check_nodes(nodes: Sequence[str], rows: Sequence[Row], ends: tuple[int, int]) -> None:
    """Refuse what a spreadsheet or a data frame leaves where a node should be."""
    wholes: dict[float, str] = {}
    for name in sorted(nodes, key=bool):
        twin = wholes.setdefault(float(name.replace(",", ".")), name) if is_whole(name) else name
        if not name:
            fault = "a link needs a source and a target, but one is empty"
        elif (is_missing(name) and name.lower() not in _ALSO_NAMES) or SPREADSHEET_ERROR.fullmatch(name):
            fault = f"a link needs a source and a target, but one is {name!r}"
        elif not name.isprintable() and re.search(r"[\x00-\x1f]", name):
            fault = f"the name {name!r} holds a control character"
        elif twin != name and name.isdecimal() != twin.isdecimal():
            fault = f"{twin!r} and {name!r} could be one node or two; write each node in one way"
        elif name.lower() in ("total", "sum") and not any(name in row.cells for row in rows[:-1]):
            fault = f"{name!r} looks like a row of totals, and not a link; remove it"
        else:
            continue
        line = next(row.line for row in rows if name in map(row.cell, ends))
        raise InputError(f"line {line}: {fault}")
