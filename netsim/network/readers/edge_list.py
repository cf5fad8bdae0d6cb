"""Edge lists and CSVs of links."""

import ast
import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from netsim.core.errors import InputError, suggest
from netsim.network.readers.attributes import Graph, to_topology
from netsim.network.readers.edge_layout import (
    Layout,
    end_columns,
    find_layout,
    find_named_header,
    numbered_ends,
)
from netsim.network.readers.matrix import looks_like_matrix
from netsim.network.readers.merge import counted, merge_edges
from netsim.network.readers.quantities import (
    PROBABILITIES,
    QUANTITIES,
    Quantity,
    check_distinct,
    near_miss,
)
from netsim.network.readers.table import (
    Numbers,
    Row,
    check_widths,
    column_key,
    is_comment,
    is_missing,
    is_number,
    split_lines,
)
from netsim.network.topology import Floats, Topology

_SKIP = "-"
_EXAMPLE = 'columns = ["source", "target", "delay_ms"]'
_NETWORKX_LINE = re.compile(r"(\(.*?\)|[^\s,;]+)[\s,;]+(\(.*?\)|[^\s,;]+)[\s,;]+(\{.*\})")


def parse_edge_list(text: str, columns: Sequence[str] | None, is_csv: bool) -> Topology:
    lines = split_lines(text)
    if columns is None and (graph := _networkx_edge_list(lines)):
        return to_topology(graph)
    layout = find_named_header(lines)
    if layout is None and columns is None and looks_like_matrix(lines):
        raise InputError(
            "this is a matrix, not a list of links. If it holds latencies, state their unit and whether they "
            'are round trips: topology = { matrix = "FILE", unit = "ms", round_trip = true }. '
            "If it does list links, add the header source,target"
        )
    layout = layout or find_layout(lines, is_csv)
    if not layout.rows:
        raise InputError("the file lists no links")
    rows, notes = layout.rows, layout.notes
    names = _given_names(columns, layout) if columns is not None else _header_names(layout)
    check_widths(rows, len(names), layout.delimiter)
    ends = _find_ends(names, layout)
    values = _values(_find_quantities(names, ends, layout), names, layout)
    numbers: dict[str, int] = {}
    pairs = [numbers.setdefault(_node(row, end), len(numbers)) for row in rows for end in ends]
    if skipped := sum(map(is_comment, lines[rows[0].line : rows[-1].line])):
        notes.append(f"Skipped {counted(skipped, 'comment line')} among the links.")
    notes += _doubts(list(numbers), layout)
    return merge_edges(
        list(numbers),
        pairs,
        values,
        direction="unstated",
        where=lambda i: f"line {rows[i].line}",
        notes=notes,
    )


def _networkx_edge_list(lines: Sequence[str]) -> Graph | None:
    """The lines `a b {'delay_ms': 3}` of networkx.write_edgelist."""
    edges: list[tuple[str, str, dict]] = []
    for number, line in enumerate(lines, 1):
        if not line.strip() or is_comment(line):
            continue
        match = _NETWORKX_LINE.fullmatch(line.strip())
        if not match and not edges and not line.rstrip().endswith("}"):
            return None
        try:
            # NumPy 2 writes its numbers as np.float64(1.5).
            data = match and ast.literal_eval(re.sub(r"np\.\w+\(([^()]*)\)", r"\1", match[3]))
        except (ValueError, SyntaxError, TypeError):
            data = None
        if not match or not isinstance(data, dict):
            raise InputError(f"line {number}: expected two names without spaces, then {{'attribute': value}}")
        edges.append((match[1], match[2], data))
    nodes = dict.fromkeys(end for edge in edges for end in edge[:2])
    return Graph([(node, {}) for node in nodes], edges, "unstated") if edges else None


def _width(layout: Layout) -> int:
    return max(len(row.cells) for row in [*layout.rows, layout.header or layout.rows[0]])


def _given_names(columns: Sequence[str], layout: Layout) -> list[str]:
    known = ["source", "target", *QUANTITIES]
    for name in columns:
        if name != _SKIP and name not in known:
            raise InputError(f'columns: {name!r} is unknown ("-" leaves one out). {suggest(name, known)}')
    if list(columns).count("source") != 1 or list(columns).count("target") != 1:
        raise InputError(f"columns must name one source and one target, as in {_EXAMPLE}")
    if len(columns) != _width(layout):
        raise InputError(
            f'columns has {len(columns)} names for {_width(layout)} columns; name each ("-" leaves one out)'
        )
    return list(columns)


def _header_names(layout: Layout) -> list[str]:
    if layout.header:
        return layout.header.cells
    for row in layout.rows:
        extra = row.cells[2:]
        if extra and not is_number(extra[0]) and not is_missing(extra[0]):
            raise InputError(
                f"line {row.line}: {extra[0]!r} follows the two nodes, and no header says what it is. Put a "
                'name that holds spaces in quotes, or name the columns: columns = ["source", "target", "-"]'
            )
    width = len(layout.rows[0].cells) if layout.delimiter == " " else _width(layout)
    return ["source", "target", *[""] * (width - 2)]


def _find_ends(names: Sequence[str], layout: Layout) -> tuple[int, int]:
    if ends := end_columns(names) or numbered_ends(names):
        return ends
    line = layout.header.line if layout.header else 1
    is_value = [column_key(name) in (*QUANTITIES, "weight") or bool(near_miss(name)) for name in names]
    if is_value != [False, False, *[True] * (len(names) - 2)] or not all(names):
        raise InputError(
            f"line {line}: the header ({', '.join(names[:8])}) does not show which columns are a link's two "
            f"ends; call them source and target, or name every column, as in {_EXAMPLE}"
        )
    layout.notes.append(f"Line {line} was taken as a header, with {names[0]!r} and {names[1]!r} as the ends.")
    return 0, 1


def _find_quantities(names: Sequence[str], ends: tuple[int, int], layout: Layout) -> dict[int, Quantity]:
    quantities = {}
    for column, name in enumerate(names):
        if column in ends or name == _SKIP:
            continue
        if quantity := QUANTITIES.get(column_key(name)):
            quantities[column] = quantity
        elif layout.header and (meant := near_miss(name)):
            raise InputError(
                f"line {layout.header.line}: the column {name!r} is unknown. Did you mean {meant}? Rename "
                f'it, or name every column, as in {_EXAMPLE}, where "-" leaves one out'
            )
        elif name:
            layout.notes.append(f"The column {name!r} was not used.")
        elif any(row.cell(column) for row in layout.rows):
            layout.notes.append(
                f"Column {column + 1} was not used, as the file does not say what it holds. "
                f"To use it, name the columns, as in {_EXAMPLE}."
            )
    check_distinct((names[column], quantity) for column, quantity in quantities.items())
    return quantities


def _values(quantities: dict[int, Quantity], names: Sequence[str], layout: Layout) -> dict[str, Floats]:
    numbers = Numbers((row.cell(column) for column in quantities for row in layout.rows), layout.delimiter)

    def value(row: Row, column: int) -> float:
        cell, quantity = row.cell(column), quantities[column]
        if is_missing(cell):
            return math.nan
        if cell.endswith("%") and quantity.name in PROBABILITIES:
            return numbers.read(cell, row.line, names[column], "percent") / 100
        return numbers.read(cell, row.line, names[column], quantity.unit) / quantity.divisor

    return {
        quantity.name: np.array([value(row, column) for row in layout.rows])
        for column, quantity in quantities.items()
    }


def _node(row: Row, column: int) -> str:
    name = row.cell(column)
    if not name:
        raise InputError(f"line {row.line}: a link needs a source and a target, but one is empty")
    if not name.isprintable() and re.search(r"[\x00-\x1f]", name):
        raise InputError(f"line {row.line}: the name {name!r} holds a control character")
    return name


def _doubts(nodes: Sequence[str], layout: Layout) -> list[str]:
    """What was read as written, but is more often a slip."""
    doubts = []
    spellings: dict[str, str] = {}
    for name in nodes:
        plain = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
        plain = plain.removesuffix(".0").rstrip(".").lstrip("0")
        if spellings.setdefault(plain, name) != name:
            doubts.append(f"{spellings[plain]!r} and {name!r} were read as two different nodes.")
            break
    first, links = layout.rows[0], len(layout.rows) - 1
    could_be_counts = not layout.header and first.cells[1:] == [str(links)]
    if could_be_counts and first.cells[0] in (str(len(nodes) - spare) for spare in range(3)):
        doubts.append(f"Line {first.line} was read as a link; remove it if it counts the nodes and links.")
    return doubts
