"""Edge lists and CSVs of links."""

import ast
import math
import re
from collections.abc import Sequence

import numpy as np

from netsim.core.errors import InputError
from netsim.core.words import counted
from netsim.network.readers.attributes import Graph, to_topology
from netsim.network.readers.edge_layout import find_table
from netsim.network.readers.headers import (
    SKIP,
    Ends,
    check_columns,
    could_be_times,
    end_columns,
    has_equal_rival,
    name_the_columns,
    numbered_ends,
    plain_columns,
    take_columns_line,
    under_named_header,
)
from netsim.network.readers.lookalikes import alike_names, check_first_two_are_ends, check_nodes
from netsim.network.readers.matrix import parse_adjacency
from netsim.network.readers.merge import merge_links
from netsim.network.readers.quantities import (
    QUANTITIES,
    Quantity,
    known_name,
    near_miss,
    one_of_each,
    with_meaning,
)
from netsim.network.readers.table import (
    SPACES,
    Numbers,
    Row,
    Table,
    check_widths,
    column_key,
    is_comment,
    is_missing,
    is_number,
    split_lines,
    usual_width,
)
from netsim.network.topology import Floats, Topology

_NETWORKX_LINE = re.compile(r"(\(.*?\)|[^\s,;]+)[\s,;]+(\(.*?\)|[^\s,;]+)[\s,;]+(\{.*\})")


def parse_edge_list(text: str, columns: Sequence[str] | None, is_csv: bool, directed: bool) -> Topology:
    lines = split_lines(text)
    in_file = take_columns_line(lines)
    columns = in_file if columns is None else columns
    if columns is None and (graph := _networkx_edge_list(lines)):
        return to_topology(graph, directed=directed)
    ends = (0, 1) if columns is None else check_columns(columns)
    table = under_named_header(lines)
    if table is None and columns is None and (topology := parse_adjacency(lines, directed)):
        return topology
    table = table or find_table(lines, is_csv, ends, None if columns is None else len(columns))
    if not table.rows:
        raise InputError("the file lists no links")
    rows, notes = table.rows, table.notes
    names = _column_names(table, columns)
    ends = _find_ends(names, table)
    values = _values(_find_quantities(names, ends, table), names, table)
    numbers: dict[str, int] = {}
    pairs = [numbers.setdefault(row.cell(end), len(numbers)) for row in rows for end in ends]
    check_nodes(list(numbers), rows, ends)
    if skipped := sum(map(is_comment, lines[rows[0].line : rows[-1].line])):
        notes.append(f"Skipped {counted(skipped, 'comment line')} among the links.")
    notes += alike_names(list(numbers))
    return merge_links(
        list(numbers),
        pairs,
        values,
        direction="unstated",
        where=lambda i: f"line {rows[i].line}",
        directed=directed,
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


def _column_names(table: Table, columns: Sequence[str] | None) -> list[str]:
    rows, header = table.rows, table.header
    width = usual_width(rows) if table.delimiter == SPACES else max(len(row.cells) for row in rows)
    if columns is not None:
        width = max(width, len(header.cells) if header else 0)
        if len(columns) != width:
            raise InputError(
                f'columns has {len(columns)} names for {width} columns; name each ("-" leaves one out)'
            )
        names = list(columns)
    elif header:
        names = header.cells
    else:
        check_first_two_are_ends(rows)
        names = ["source", "target", *[""] * (width - 2)]
    check_widths(rows, len(names), table.delimiter)
    return names


def _proposal(names: Sequence[str], ends: Ends) -> str:
    """The mend for a header, with the likeliest name for each of its columns."""
    columns = plain_columns(len(names), ends)
    for column, name in enumerate(names):
        meant = (
            near_miss(name) if (known := known_name(name)) is None or QUANTITIES[known].needs_unit else known
        )
        if column not in ends and meant and meant not in columns:
            columns[column] = meant
    return name_the_columns(columns)


def _find_ends(names: Sequence[str], table: Table) -> Ends:
    ends, rows = end_columns(names) or numbered_ends(names), table.rows
    is_value = [bool(column_key(name) == "weight" or known_name(name) or near_miss(name)) for name in names]
    has_rivals = is_value.count(False) > 3
    if ends and not could_be_times(names, ends, rows, has_rivals) and not has_equal_rival(names, ends, rows):
        return ends
    line = table.header.line if table.header else 1
    recurring = {row.cell(0) for row in rows} & {row.cell(1) for row in rows}
    only_two_can_be = all(is_value[2:]) or not all(map(is_number, recurring))
    if ends or any(is_value[:2]) or not only_two_can_be or not all(names):
        raise InputError(
            f"line {line}: the header ({', '.join(names[:8])}) does not show which columns are a link's two "
            f"ends; call them source and target, or {_proposal(names, (0, 1))}"
        )
    check_first_two_are_ends([Row(row.line, row.cells[: 2 if all(is_value[2:]) else 3]) for row in rows])
    table.notes.append(f"Line {line} was taken as a header, with {names[0]!r} and {names[1]!r} as the ends.")
    return 0, 1


def _find_quantities(names: Sequence[str], ends: Ends, table: Table) -> dict[int, Quantity]:
    offered = []
    others = {column: name for column, name in enumerate(names) if column not in ends and name != SKIP}
    for column, name in others.items():
        known = known_name(name)
        if known and QUANTITIES[known].accepts(row.cell(column) for row in table.rows):
            offered.append((column, name, QUANTITIES[known]))
        elif known or near_miss(name):
            place = f"line {table.header.line}: " if table.header else ""
            fault = "has no unit, in its name or on each value" if known else "is unknown"
            meant = with_meaning(near_miss(name) or "rtt_ms")
            raise InputError(
                f"{place}the column {name!r} {fault}. Did you mean {meant}? "
                f'Rename it, or {_proposal(names, ends)}, where "-" leaves one out'
            )
    quantities = one_of_each(offered)
    for column, name in others.items():
        if name and column not in quantities:
            table.notes.append(f"The column {name!r} was not used.")
        elif not name and any(row.cell(column) for row in table.rows):
            example = _proposal([*names[:column], "delay_ms", *names[column + 1 :]], ends)
            table.notes.append(
                f"Column {column + 1} was not used, as the file does not say what it holds. "
                f"To use it, {example}."
            )
    return quantities


def _values(quantities: dict[int, Quantity], names: Sequence[str], table: Table) -> dict[str, Floats]:
    numbers = Numbers((row.cell(column) for column in quantities for row in table.rows), table.delimiter)

    def value(row: Row, column: int) -> float:
        if is_missing(cell := row.cell(column)):
            return math.nan
        return quantities[column].read(cell, lambda unit: numbers.read(cell, row.line, names[column], unit))

    return {
        quantity.name: np.array([value(row, column) for row in table.rows])
        for column, quantity in quantities.items()
    }
