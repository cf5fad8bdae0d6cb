"""Choosing the reader for a topology file."""

import re
from collections.abc import Sequence

from netsim.core.errors import InputError
from netsim.network.readers.adjacency import MATRIX_SUFFIXES, from_adjacency, load_square
from netsim.network.readers.attributes import to_topology
from netsim.network.readers.edge_list import parse_edge_list
from netsim.network.readers.files import FilePath, open_file, read_text, reading, suffix
from netsim.network.readers.graph_formats import parse_gml, parse_graphml, parse_json
from netsim.network.readers.quantities import QUANTITIES
from netsim.network.topology import Topology

# Several of these would pass for an edge list, and give a wrong network.
_OTHER_FORMATS = {
    ".adjlist",
    ".brite",
    ".cch",
    ".dot",
    ".gexf",
    ".gv",
    ".npy",
    ".npz",
    ".ods",
    ".xls",
    ".xlsx",
}
_OTHER_OPENINGS = re.compile(
    r"\s*(\*Vertices|\?SNDlib|(strict )?(di)?graph\b.*\{)"
    r"|\s*(PATTERN: |PING6?[ (]\S+ ?\(|Pinging )",
    re.I,
)
_OPENINGS = {
    ".mtx": re.compile(r"\s*%%MatrixMarket"),
    ".graphml": re.compile(r"\s*<(\?xml|graphml)"),
    ".json": re.compile(r'\s*(\{\s*"|\[\s*[\[{])'),
    ".gml": re.compile(r"(?s).{0,2000}?\bgraph\s*\["),
}
_READABLE = "save it as GraphML, GML, node-link JSON, an edge list or a CSV of links"


def read_topology(path: FilePath, columns: Sequence[str] | None = None, directed: bool = False) -> Topology:
    """The network in GraphML, GML, node-link JSON, an edge list, a CSV of links or an adjacency matrix.

    `columns` names a table's columns in order, in place of its header; "-" leaves one out. Every link
    is two-way, unless `directed` makes each edge an arc from its source, or its row, to its target.
    """
    with reading(path):
        kind = ".graphml" if suffix(path) == ".xml" else suffix(path)
        if kind in _OTHER_FORMATS:
            raise InputError(f"netsim does not read {kind} files; {_READABLE}")
        text = "" if kind in (".graphml", *MATRIX_SUFFIXES) else read_text(path)
        if text and kind not in _OPENINGS:
            kind = next((known for known, opening in _OPENINGS.items() if opening.match(text)), kind)
        if kind in MATRIX_SUFFIXES:
            needs_values = columns is not None and not QUANTITIES.keys().isdisjoint(columns)
            return from_adjacency(*load_square(path, needs_values), columns, directed)
        if kind not in _OPENINGS:
            if opening := _OTHER_OPENINGS.match(text):
                raise InputError(
                    f"a file that starts {opening[0].strip()!r} is not an edge list; {_READABLE}"
                )
            return parse_edge_list(text, columns, is_csv=kind == ".csv", directed=directed)
        if columns is not None:
            raise InputError("columns is for edge lists and CSVs; this file names its own attributes")
        if kind == ".graphml":
            with open_file(path, "rb") as file:
                return to_topology(parse_graphml(file), directed=directed)
        return to_topology(parse_gml(text) if kind == ".gml" else parse_json(text), directed=directed)
