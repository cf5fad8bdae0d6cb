"""Tables that would pass for lists of links, and give a wrong network."""

import math
import re
import unicodedata
from collections.abc import Sequence
from itertools import pairwise

from netsim.core.errors import InputError
from netsim.network.readers.headers import is_measurement, name_the_columns, plain_columns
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


def check_first_two_are_ends(rows: Sequence[Row]) -> None:
    """Refuse a table without a header unless its first two columns are plainly nodes."""
    width = max(len(row.cells) for row in rows)
    for row in rows:
        if extra := [cell for cell in row.cells[2:3] if not is_value(cell)]:
            raise InputError(
                f"line {row.line}: {extra[0]!r} follows two nodes, and no header says what it is. Put a name "
                f"that holds spaces in quotes, or {name_the_columns(plain_columns(width))}"
            )
    first, second = ({row.cell(column) for row in rows} for column in range(2))
    if odd := {name for name in first | second if is_measurement(name)}:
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
    third = {row.cell(2) for row in rows if not is_missing(row.cell(2))}
    if third and all(map(is_whole, first | second | third)):
        is_apart = _first_could_be_time(
            *([_whole_or_nan(row.cell(column)) for row in rows] for column in range(3))
        )
    else:
        is_apart = all(map(is_number, second)) and not any(map(is_number, first))
    if is_apart:
        raise InputError(
            "the first column could be a label, a time or a row number, with the nodes after it. If so, "
            f'{name_the_columns(plain_columns(width, (1, 2)))}; if not, begin with "source", "target"'
        )


def _whole_or_nan(cell: str) -> float:
    return math.nan if is_missing(cell) else float(cell.replace(",", "."))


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


def _first_could_be_time(first: list[float], second: list[float], third: list[float]) -> bool:
    """Whether the last two of three columns of whole numbers could as well be the ends."""
    if min(first) >= UNIX_TIME > max(second):
        return True
    if len(set(first)) == 1:
        return False
    nodes = {*first, *second}
    has_no_gaps = max(nodes) <= len(nodes)
    # The last link is left out because it closes a ring.
    steps = [target - source for source, target in zip(first, second, strict=True)][:-1]
    leads_one_way = min(steps) > 0 or max(steps) < 0
    if first[0] <= 1 and all(later == earlier + 1 for earlier, later in pairwise(first)):
        # The sources of a line, a ring or a tree count the rows too.
        return not (has_no_gaps and leads_one_way) or (len(first) > 2 and second[1:] == third[:-1])
    as_given, shifted = _overlap(first, second), _overlap(second, third)
    if has_no_gaps and (leads_one_way or not as_given):
        return False
    if first == sorted(first):
        return not as_given or shifted > as_given
    return shifted >= 1 / 2 and as_given < 1 / 4


def _overlap(one: list[float], other: list[float]) -> float:
    return len(set(one) & set(other)) / len({*one, *other})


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
        elif name[0] in "([" and not re.search(r"[)\]]", name):
            fault = f"{name!r} opens a bracket and does not close it; remove the brackets around each link"
        elif twin != name and name.isdecimal() != twin.isdecimal():
            fault = f"{twin!r} and {name!r} could be one node or two; write each node in one way"
        elif name.lower() in ("total", "sum") and not any(name in row.cells for row in rows[:-1]):
            fault = f"{name!r} looks like a row of totals, and not a link; remove it"
        else:
            continue
        line = next(row.line for row in rows if name in map(row.cell, ends))
        raise InputError(f"line {line}: {fault}")


def alike_names(nodes: Sequence[str]) -> list[str]:
    """Names that were read as written, but more often differ by a slip."""
    spellings: dict[str, str] = {}
    for name in nodes:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".").lstrip("0")
        if spellings.setdefault(plain, name) != name:
            return [f"{spellings[plain]!r} and {name!r} were read as two different nodes."]
    return []
