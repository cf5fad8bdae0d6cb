"""The words by which a table names the two ends of its links, and the row that holds them."""

import json
import re
import tomllib
from collections.abc import Iterator, Sequence
from itertools import pairwise

from netsim.core.errors import InputError, suggest
from netsim.network.readers.quantities import QUANTITIES, known_name
from netsim.network.readers.table import (
    DELIMITERS,
    HEAD,
    SPACES,
    Row,
    Table,
    column_key,
    is_comment,
    is_number,
    is_value,
    is_whole,
    sample_rows,
    split_rows,
    usual_width,
)

SKIP = "-"
Ends = tuple[int, int]

_FILLER = r"(?:node|vertex|router|host|site|city|endpoint|numeric|name|nid|id|n)"
_END_WORDS = [
    ("source|src|from|origin", "target|dst|dest|destination|to|tgt|sink"),
    ("sender", "receiver"),
    ("tail", "head"),
    ("start", "end"),
    ("tx", "rx"),
]
_END_NAMES = [[re.compile(f"{_FILLER}*(?:{words}){_FILLER}*") for words in pair] for pair in _END_WORDS]
# These also head columns of times and counts.
_WEAK_SOURCES = ("start", "tx")
# And these, columns of coordinates and indices.
_LETTER_SOURCES = ("u", "i")
_NUMBERED_ENDS = [re.compile(pattern) for pattern in (f"{_FILLER}+[12ab]", "[uv]", "[ij]")]
_DAY_OR_HOUR = re.compile(
    r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|\d\d?(:\d\d|(:\d\d)? ?[ap]m)"
    r"|(jan|feb)(r?uary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|(sept?|nov|dec)(ember)?|oct(ober)?",
    re.IGNORECASE,
)
_DATE_OR_TIME = re.compile(r"\d{4}-\d\d-\d\d([ T].*)?|\d\d?/\d\d?/\d{4}( .*)?|\d\d?:\d\d:\d\d([.,]\d+)?")
_COLUMNS_LINE = re.compile(r"[#%/\s]*(columns\s*=\s*\[.*\])\s*")


def _keys(names: Sequence[str]) -> list[str]:
    return [column_key(name).replace("_", "") for name in names]


def end_columns(names: Sequence[str]) -> Ends | None:
    """Which columns a header calls the source and the target, in any of the usual words."""
    keys = _keys(names)
    if keys.count("source") == keys.count("target") == 1:
        return keys.index("source"), keys.index("target")
    ends = next(_worded_pairs(keys), None)
    return None if ends and keys[ends[0]] in _WEAK_SOURCES and numbered_ends(names) else ends


def _worded_pairs(keys: Sequence[str]) -> Iterator[Ends]:
    for patterns in _END_NAMES:
        sources, targets = ([i for i, key in enumerate(keys) if end.fullmatch(key)] for end in patterns)
        if len(sources) == len(targets) == 1:
            yield sources[0], targets[0]


def _numbered_pairs(keys: Sequence[str]) -> Iterator[Ends]:
    for pattern in _NUMBERED_ENDS:
        ends = sorted((i for i, key in enumerate(keys) if pattern.fullmatch(key)), key=lambda i: keys[i][-1])
        if len(ends) == 2:
            yield ends[0], ends[1]


def _is_name(cell: str) -> bool:
    return not (is_value(cell) or is_measurement(cell) or _DAY_OR_HOUR.fullmatch(cell))


def has_equal_rival(names: Sequence[str], ends: Ends, rows: Sequence[Row]) -> bool:
    """Whether another pair of columns sounds as much like the ends, and the rows do not tell them apart."""
    keys = _keys(names)

    def is_weak(pair: Ends) -> bool:
        return keys[pair[0]] in _WEAK_SOURCES + _LETTER_SOURCES

    def has_names(pair: Ends) -> bool:
        return any(_is_name(row.cell(end)) for row in rows for end in pair)

    def gives_way(rival: Ends) -> bool:
        if has_names(rival):
            return is_weak(rival) and not is_weak(ends) and (has_names(ends) or min(ends) < min(rival))
        is_span_of_link = keys[rival[0]] == "start" and min(ends) < min(rival)
        return has_names(ends) or is_span_of_link or (is_weak(rival) and not is_weak(ends))

    rivals = {*_worded_pairs(keys), *_numbered_pairs(keys)} - {ends}
    return keys[ends[0]] != "source" and not all(map(gives_way, rivals))


def is_measurement(name: str) -> bool:
    return not is_whole(name) and (is_number(name) or _DATE_OR_TIME.fullmatch(name) is not None)


def could_be_times(names: Sequence[str], ends: Ends, rows: Sequence[Row], has_rivals: bool) -> bool:
    """Whether the columns that sound like ends could be times or counts.

    `has_rivals` says that two other columns could be the ends.
    """
    word, comes_late = _keys(names)[ends[0]], min(ends) > 1
    if word not in (*_WEAK_SOURCES, "from"):
        return False
    sources, targets = ({row.cell(end) for row in rows} for end in ends)
    if has_rivals and all(map(_DAY_OR_HOUR.fullmatch, sources)):
        return True
    if word == "from" and not comes_late:
        return False
    if not all(is_value(name) or is_measurement(name) for name in sources):
        earlier = ({row.cell(column) for row in rows} for column in range(min(ends)))
        return word != "tx" and any(any(map(_is_name, one & other)) for one, other in pairwise(earlier))
    if any(map(is_measurement, sources | targets)) or (has_rivals and sources.isdisjoint(targets)):
        return True
    return comes_late and (word != "from" or numbered_ends(names) is not None)


def numbered_ends(names: Sequence[str]) -> Ends | None:
    """Columns such as `node1,node2` or `u,v`, which could as well be the names of two nodes."""
    return next(_numbered_pairs(_keys(names)), None)


def under_named_header(lines: Sequence[str]) -> Table | None:
    """The table under a row that names a source and a target."""
    for delimiter in DELIMITERS:
        sample = sample_rows(lines, delimiter)
        for position, header in enumerate(sample):
            ends, below = end_columns(header.cells), sample[position + 1 :]
            if not ends or (delimiter == SPACES and _is_prose(header, ends, usual_width(below or [header]))):
                continue
            repeat = [cell.lower() for cell in header.cells]
            rows = [
                row
                for row in split_rows([""] * header.line + list(lines[header.line :]), delimiter)
                if row.cells[0].lower() != repeat[0] or [cell.lower() for cell in row.cells] != repeat
            ]
            table = Table(delimiter, header, rows, [])
            _check_is_header(header, sample[:position], table, ends)
            return table
    return None


def _is_prose(row: Row, ends: Ends, width: int) -> bool:
    """Words between spaces, as in "Links from Oslo to Bern", name no columns."""
    words, (source, target) = row.cells, ends
    if len(words) != width:
        return True
    if words[source].lower() != "from" or target == source + 1 or any(map(known_name, words)):
        return False
    if source > 0 or (words[target].islower() and not "".join(words).islower()):
        return True
    if target == width - 1 or words[1].lower() == words[target + 1].lower():
        return False
    raise InputError(
        f"line {row.line}: {' '.join(words)[:60]!r} could be a title or a header. Remove it if it is a "
        "title, or call the ends source and target"
    )


def _check_is_header(header: Row, above: list[Row], table: Table, ends: Ends) -> None:
    nodes = {row.cell(end) for row in table.rows for end in ends}
    for row in above:
        names = {row.cell(end) for end in ends}
        if all(names) and names & nodes:
            raise InputError(
                f"line {row.line} looks like a link, but the header is below it on line {header.line}; "
                "put the header first"
            )
    words = [header.cells[end] for end in ends]
    if _keys(words) != ["source", "target"] and not nodes.isdisjoint(words):
        raise heading_or_link(header, table.delimiter, len(header.cells), ends)


def commented_header(above: Sequence[str], delimiter: str, width: int) -> Row | None:
    """The last comment that names the two ends and has a name for each column."""
    for number, line in reversed(list(enumerate(above, 1))):
        for row in sample_rows([line.lstrip("#%/ \t")] if is_comment(line) else [], delimiter):
            ends = end_columns(row.cells) or numbered_ends(row.cells)
            if ends and len(row.cells) >= width and not (delimiter == SPACES and _is_prose(row, ends, width)):
                return Row(number, row.cells)
    return None


def take_columns_line(lines: list[str]) -> list[str] | None:
    """The names on a line `columns = [...]` near the top, which is then blanked."""
    for index, line in enumerate(lines[:HEAD]):
        if found := _COLUMNS_LINE.fullmatch(line):
            lines[index] = ""
            try:
                return tomllib.loads(found[1])["columns"]
            except tomllib.TOMLDecodeError:
                if not is_comment(line):
                    raise InputError(f"line {index + 1}: put each name of a column in quotes") from None
    return None


def check_columns(columns: Sequence[str]) -> Ends:
    known = ["source", "target", *QUANTITIES]
    if isinstance(columns, str) or list(columns).count("source") != 1 or list(columns).count("target") != 1:
        raise InputError('columns must name one source and one target, as in columns = ["source", "target"]')
    for name in columns:
        if name != SKIP and name not in known:
            raise InputError(
                f'columns: {name!r} is unknown ("-" leaves one out). {suggest(str(name), known)}'
            )
    return list(columns).index("source"), list(columns).index("target")


def plain_columns(width: int, ends: Ends = (0, 1)) -> list[str]:
    named = dict(zip(ends, ("source", "target"), strict=True))
    return [named.get(column, SKIP) for column in range(max(width, max(ends) + 1))]


def columns_line(names: Sequence[str]) -> str:
    return f"columns = {json.dumps(list(names))}"


def name_the_columns(names: Sequence[str]) -> str:
    return (
        f"name the columns at the top of the file or in the scenario's topology, as in {columns_line(names)}"
    )


def header_line(delimiter: str, width: int, ends: Ends = (0, 1)) -> str:
    return f"`{delimiter.join(plain_columns(width, ends))}`" + " (with tabs)" * (delimiter == "\t")


def heading_or_link(row: Row, delimiter: str, width: int, ends: Ends) -> InputError:
    return InputError(
        f"line {row.line}: {' '.join(row.cells)[:60]!r} could be a heading or a link. Put the header "
        f"{header_line(delimiter, width, ends)} in its place if it is a heading, or above it if it is a link"
    )
