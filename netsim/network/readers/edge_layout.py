"""How a table of links is laid out: its delimiter, its header if any, and where its data starts."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from netsim.core.errors import InputError
from netsim.network.readers.quantities import QUANTITIES, near_miss
from netsim.network.readers.table import (
    DELIMITERS,
    HEAD,
    SPACES,
    Row,
    column_key,
    is_comment,
    is_number,
    sample_rows,
    split_rows,
    splits_most,
)

_FILLER = r"(?:node|vertex|router|host|site|city|endpoint|numeric|name|nid|id|n)"
_END_WORDS = [
    ("source|src|from|origin", "target|dst|dest|destination|to|tgt|sink"),
    ("start", "end"),
    ("sender", "receiver"),
    ("tail", "head"),
]
_END_NAMES = [[re.compile(f"{_FILLER}*(?:{words}){_FILLER}*") for words in pair] for pair in _END_WORDS]
_NUMBERED_END = re.compile(f"{_FILLER}+[12ab]|[uv]")


class Layout(NamedTuple):
    delimiter: str
    header: Row | None
    rows: list[Row]
    notes: list[str]


def end_columns(names: Sequence[str]) -> tuple[int, int] | None:
    """Which columns a header calls the source and the target, in any of the usual words."""
    keys = [column_key(name).replace("_", "") for name in names]
    if keys.count("source") == keys.count("target") == 1:
        return keys.index("source"), keys.index("target")
    for patterns in _END_NAMES:
        sources, targets = ([i for i, key in enumerate(keys) if end.fullmatch(key)] for end in patterns)
        if len(sources) == len(targets) == 1:
            return sources[0], targets[0]
    return None


def numbered_ends(names: Sequence[str]) -> tuple[int, int] | None:
    """Columns such as `node1,node2` or `u,v`, which could as well be the names of two nodes."""
    keys = [column_key(name).replace("_", "") for name in names]
    ends = [i for i, key in enumerate(keys) if _NUMBERED_END.fullmatch(key)]
    ends.sort(key=lambda i: keys[i][-1])
    return (ends[0], ends[1]) if len(ends) == 2 else None


def find_named_header(lines: Sequence[str]) -> Layout | None:
    """The table under a row that names a source and a target."""
    for delimiter in DELIMITERS:
        sample = sample_rows(lines, delimiter)
        for position, header in enumerate(sample):
            ends = end_columns(header.cells)
            below = sample[position + 1 :]
            # A title such as "Links from Oslo to Bern" has the words, but not the table's width.
            fits = delimiter != SPACES or not below or len(header.cells) == _usual_width(below)
            if ends and fits:
                repeat = [cell.lower() for cell in header.cells]
                rows = [
                    row
                    for row in split_rows([""] * header.line + list(lines[header.line :]), delimiter)
                    if row.cells[0].lower() != repeat[0] or [cell.lower() for cell in row.cells] != repeat
                ]
                _check_nothing_above(sample[:position], header, rows, ends)
                return Layout(delimiter, header, rows, [])
    return None


def _check_nothing_above(above: list[Row], header: Row, rows: list[Row], ends: tuple[int, int]) -> None:
    nodes = {row.cell(end) for row in rows for end in ends} if above else set()
    for row in above:
        names = {row.cell(end) for end in ends}
        if all(names) and names & nodes:
            raise InputError(
                f"line {row.line} looks like a link, but the header is below it on line {header.line}; "
                "put the header first"
            )


def find_layout(lines: Sequence[str], is_csv: bool) -> Layout:
    """The layout of a table that no row of `source` and `target` announces."""
    delimiter = _find_delimiter(lines, is_csv)
    rows = list(split_rows(lines, delimiter))
    width = _usual_width(rows[:1000])
    header, notes = _commented_header(lines[: rows[0].line - 1], delimiter, width), []
    for _ in range(HEAD):
        if len(rows) < 2 or _is_link(rows[0], rows[1:], width):
            break
        first = rows.pop(0)
        if len(first.cells) == width or (len(first.cells) > width and numbered_ends(first.cells)):
            header = first
        else:
            notes.append(f"Line {first.line} was taken as a title: {' '.join(first.cells)[:60]!r}.")
    return Layout(delimiter, header, rows, notes)


def _usual_width(rows: Sequence[Row]) -> int:
    widths = Counter(len(row.cells) for row in reversed(rows))
    return widths.most_common(1)[0][0]


def _find_delimiter(lines: Sequence[str], is_csv: bool) -> str:
    """Names may hold commas or spaces. Under the true delimiter the same names recur in both columns."""
    samples = {delimiter: sample_rows(lines, delimiter, 2000) for delimiter in DELIMITERS}
    if not samples[SPACES]:
        raise InputError("the file lists no links")
    recurring = {
        delimiter: len({row.cell(0) for row in rows} & {row.cell(1) for row in rows})
        for delimiter, rows in samples.items()
        if splits_most(rows)
    }
    if not recurring:
        raise InputError(f"line {samples[SPACES][0].line}: each link needs two nodes, a source and a target")
    best = max(recurring, key=recurring.__getitem__)
    if best == "," and recurring[best] == recurring.get(SPACES) == 0 and not is_csv:
        spaced = samples[SPACES]
        if all(",+" in cell or "," not in cell for row in spaced for cell in row.cells):
            return SPACES  # Rocketfuel writes "Perth,+Australia".
        if len({len(row.cells) for row in spaced}) == 1 and not any(", " in line for line in lines):
            raise InputError(
                f"line {spaced[0].line}: either commas or spaces could separate the columns; "
                "add a header, `source,target` or `source target`"
            )
    return best


def _commented_header(above: Sequence[str], delimiter: str, width: int) -> Row | None:
    for number, line in reversed(list(enumerate(above, 1))):
        if is_comment(line):
            for row in sample_rows([line.lstrip("#%/ \t")], delimiter):
                if len(row.cells) >= width and (ends := end_columns(row.cells) or numbered_ends(row.cells)):
                    is_prose = delimiter == SPACES and (len(row.cells) > width or max(ends) > 1)
                    if not is_prose:
                        return Row(number, row.cells)
    return None


def _name_pattern(name: str) -> str:
    return "a" if len(name) == 1 and name.isalpha() else re.sub(r"\d+", "0", name)


def _is_link(first: Row, rest: Sequence[Row], width: int) -> bool:
    """Whether the first row is data, rather than a title or a header in words of the user's own."""
    ends = first.cells[:2]
    if any(column_key(cell) in QUANTITIES for cell in first.cells):
        return False
    nodes = {cell for row in rest for cell in row.cells[:2]}
    if all(map(is_number, ends)) and len(ends) == 2:
        return True
    numeric = [
        column for column in range(2, width) if all(is_number(row.cell(column)) for row in rest[:HEAD])
    ]
    if not nodes.isdisjoint(ends):
        if all(map(is_number, nodes)) and len(ends) == 2:  # Perhaps a title such as "Network 1".
            raise _unclear(first)
        return not any(near_miss(first.cell(column)) for column in numeric)
    if len(first.cells) != width and (len(ends) < 2 or len(first.cells) > width):
        return False
    if numeric and len(first.cells) == width:
        return any(is_number(first.cells[column]) for column in numeric)
    if all(map(is_number, nodes)):
        return False
    patterns = set(map(_name_pattern, nodes))
    if all(_name_pattern(end) in patterns for end in ends) and "".join(ends).lower() not in (
        "uv",
        "ij",
        "xy",
    ):
        return True
    if numbered_ends(first.cells):
        return False
    raise _unclear(first)


def _unclear(first: Row) -> InputError:
    return InputError(
        f"line {first.line}: {' '.join(first.cells)[:60]!r} could be a heading or a link. "
        "Put a header that calls the columns source and target just above the first link"
    )
