"""The separator and the first link of a table in which no row says `source` and `target`.

The rules are in docs/reference/files.md.
"""

import re
from collections.abc import Sequence

from netsim.core.errors import InputError
from netsim.network.readers.headers import (
    Ends,
    commented_header,
    end_columns,
    header_line,
    heading_or_link,
    name_the_columns,
    numbered_ends,
    plain_columns,
)
from netsim.network.readers.quantities import known_name, near_miss
from netsim.network.readers.table import (
    DELIMITERS,
    HEAD,
    SPACES,
    Row,
    Table,
    is_missing,
    is_number,
    is_value,
    sample_rows,
    split_rows,
    splits_most,
    usual_width,
)

_SAMPLE = 2000


def find_table(lines: Sequence[str], is_csv: bool, ends: Ends, named: int | None) -> Table:
    """`named` is the number of columns, if the user has named them."""
    if named and _needs_commas_and_spaces(lines, named):
        lines = [line.replace(",", " ") for line in lines]
    delimiter = _find_delimiter(lines, is_csv, ends, named)
    rows = list(split_rows(lines, delimiter))
    width = usual_width(rows[:_SAMPLE])
    header, rows = _under_comment(lines, rows, delimiter, width)
    notes: list[str] = []
    if header and not named:
        ends = end_columns(header.cells) or numbered_ends(header.cells) or ends
    for _ in range(min(HEAD, len(rows) - 1)):
        first, below = rows[0], Table(delimiter, header, rows[1:], notes)
        _check_not_counts(first, below, ends, width)
        if _is_link(first, below, ends, width):
            _check_not_node_words(first, below, ends, width)
            break
        rows = below.rows
        pair = end_columns(first.cells)  # If this were a header with those words, it would have been found.
        if (len(first.cells) == width and not pair) or (delimiter != SPACES and numbered_ends(first.cells)):
            header = first
            continue
        if not named and pair and abs(pair[0] - pair[1]) == 1:
            raise InputError(
                f"line {first.line}: the header has {len(first.cells)} names for {width} columns; "
                + name_the_columns(plain_columns(width))
            )
        notes.append(f"Line {first.line} was taken as a title: {' '.join(first.cells)[:60]!r}.")
    return Table(delimiter, header, rows, notes)


def _under_comment(
    lines: Sequence[str], rows: list[Row], delimiter: str, width: int
) -> tuple[Row | None, list[Row]]:
    """A header in a comment, and the rows without the titles above it."""
    is_numbered = is_number(rows[-1].cells[0])
    for position, row in enumerate(rows[:HEAD]):
        if header := commented_header(lines[: row.line - 1], delimiter, width):
            return header, rows[position:]
        if len(row.cells) == width and is_number(row.cells[0]) == is_numbered:
            break  # This may be a link, and a comment below it is no header.
    return None, rows


def _needs_commas_and_spaces(lines: Sequence[str], named: int) -> bool:
    """Whether only the two together give as many columns as were named, as in `a,b 5`."""
    widths = [usual_width(sample_rows(lines, delimiter)) for delimiter in DELIMITERS]
    rows = sample_rows([line.replace(",", " ") for line in lines[:_SAMPLE]], SPACES)
    return named not in widths and usual_width(rows) == named and all(map(is_number, rows[-1].cells[2:]))


def _find_delimiter(lines: Sequence[str], is_csv: bool, ends: Ends, named: int | None) -> str:
    """Names may hold commas or spaces. Under the true separator the same names recur at both ends."""
    samples = {delimiter: sample_rows(lines, delimiter, _SAMPLE) for delimiter in DELIMITERS}
    spaced = samples[SPACES]
    if not spaced:
        raise InputError("the file lists no links")
    if (line := lines[spaced[-1].line - 1]).count(",") == line.count(",+") > 0:
        del samples[","]  # Rocketfuel writes "Perth,+Australia".

    def merit(delimiter: str) -> tuple[bool, int, bool]:
        rows = samples[delimiter]
        sources, targets = ({row.cell(end) for row in rows} for end in ends)
        return usual_width(rows) == named, len(sources & targets - {""}), len(rows[-1].cells) > 1

    merits = {delimiter: merit(delimiter) for delimiter, rows in samples.items() if splits_most(rows)}
    if not merits:
        raise InputError(f"line {spaced[0].line}: each link needs two nodes, a source and a target")
    best = max(merits, key=merits.__getitem__)
    if merits.get(SPACES) == merits[best] and not is_csv:
        _check_spaces_cannot_do(best, samples[best], spaced)
    return best


def _check_spaces_cannot_do(delimiter: str, rows: list[Row], spaced: list[Row]) -> None:
    last, rival = rows[-1], spaced[-1]
    start = next(row.line for row in rows if len(row.cells) > 1)
    is_even = all(len(row.cells) == len(rival.cells) for row in spaced if row.line >= start)
    is_padding = any(cell != cell.strip(delimiter) for cell in rival.cells)
    has_numbers = all(map(is_number, rival.cells[2:])) and (delimiter == "," or len(rival.cells) > 2)
    if last.cells[:2] != rival.cells[:2] and is_even and has_numbers and not is_padding:
        raise InputError(
            f"line {last.line}: either {delimiter!r} or spaces could separate the columns. Add a header, "
            f"{header_line(delimiter, len(last.cells))} or {header_line(SPACES, len(rival.cells))}; "
            f"if both do, {name_the_columns(plain_columns(len(' '.join(last.cells).split())))}"
        )


def _check_not_counts(first: Row, below: Table, ends: Ends, width: int) -> None:
    """Many programs open a file with its numbers of nodes and links, and some then list the nodes."""
    words = " ".join(first.cells).split()
    if below.header or len(words) not in (2, 3) or not all(map(str.isdecimal, words)):
        return
    *sizes, links = map(int, words)
    nodes = sizes[0]
    if len(set(sizes)) > 1 or len(below.rows) not in (links, nodes + links):
        return
    listed = below.rows[len(below.rows) - links :]
    names = {row.cell(end) for row in listed for end in ends}
    if not 1 < len(names) <= nodes or any(name.isdecimal() and int(name) > nodes for name in names):
        return
    rest = f" and the {nodes} rows of nodes below it" * (len(listed) < len(below.rows))
    raise InputError(
        f"line {first.line} could count {nodes} nodes and {links} links, and not be a link. If so, remove "
        f"it{rest}; if not, add the header {header_line(below.delimiter, width, ends)} to name the columns"
    )


def _check_not_node_words(first: Row, below: Table, ends: Ends, width: int) -> None:
    """`node1,node2` is how a list of links opens if its nodes count from 1, but not if they count from 0."""
    source, target = map(first.cell, ends)
    if below.header or not numbered_ends([source, target]) or not source.endswith("1"):
        return
    links = {frozenset(map(row.cell, ends)) for row in below.rows}
    has_values = any(is_number(cell) for cell in first.cells)
    if not has_values and {source, target} not in links and any(source[:-1] + "0" in link for link in links):
        raise heading_or_link(first, below.delimiter, width, ends)


def _spelling(name: str) -> str:
    return "a" if len(name) == 1 and name.isalpha() else re.sub(r"\d+", "0", name)


def _is_link(first: Row, below: Table, ends: Ends, width: int) -> bool:
    """Whether the first row is a link, rather than a title or a header in the user's own words."""
    names = {first.cell(end) for end in ends}
    if all(map(is_number, names)):
        return True
    nodes = {row.cell(end) for row in below.rows for end in ends} - {""}
    # Further titles may follow, so the kind of a column is judged from its later rows.
    body = below.rows[len(below.rows[:HEAD]) // 2 :][:HEAD]
    is_numbered = all(is_number(row.cell(end)) for row in body for end in ends)
    others = [column for column in range(width) if column not in ends]
    values = [first.cell(column) for column in others if all(is_value(row.cell(column)) for row in body)]
    has_numbers = any(is_value(cell) and not is_missing(cell) for cell in values)

    if len(first.cells) >= width and any(known_name(cell) or near_miss(cell) for cell in values):
        return False
    if any(name in nodes and not (is_numbered and is_number(name)) for name in names):
        return True
    if len(first.cells) == 1 or len(first.cells) > width:
        _check_is_title(first, nodes, below.delimiter, ends_in_value=bool(values) and not is_numbered)
        return False
    is_spelt_alike = set(map(_spelling, names)) <= set(map(_spelling, nodes))
    is_short = len(first.cells) < min(len(row.cells) for row in body)
    # Between other separators than spaces, a short row can be a link whose value was left out.
    is_prose = not below.header and " " in "".join(names) and not any(" " in node for node in nodes)
    if is_numbered:
        if not has_numbers and not any(map(is_number, names)):
            return False
    elif len(first.cells) == width and not has_numbers and not all(map(is_missing, values)):
        return False
    elif has_numbers and (len(nodes) == 2 * len(below.rows) or is_spelt_alike):
        return True  # But where other links meet, a pair that stands apart could be "Backbone May 2024".
    elif is_spelt_alike:
        return "".join(sorted(names)).lower() not in ("uv", "ij", "xy")
    elif numbered_ends(first.cells) or (is_short and (below.delimiter == SPACES or is_prose)):
        return False
    if below.header and (end_columns(below.header.cells) or numbered_ends(below.header.cells)):
        return True
    raise heading_or_link(first, below.delimiter, width, ends)


def _check_is_title(row: Row, nodes: set[str], delimiter: str, ends_in_value: bool) -> None:
    """A row of another width than the rest may yet be a link that was written wrongly."""
    words = " ".join(row.cells).split()
    has_a_node = ends_in_value and is_number(words[-1]) and not nodes.isdisjoint(words)
    if has_a_node or (len(words) > 1 and nodes.issuperset(words[:2])):
        raise InputError(
            f"line {row.line} looks like a link, but {delimiter!r} does not divide it as it does the rest. "
            "Put a name that holds the separator in quotes, or # before a title"
        )
