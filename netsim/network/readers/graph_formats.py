"""GraphML, GML and node-link JSON.

networkx's readers would forget which end of an undirected edge is its source, which `loss_back` needs.
Its GML reader also refuses parallel edges and reads `1e-3` as 1.
"""

import html
import json
import re
from collections.abc import Hashable
from typing import IO, Any
from xml.etree import ElementTree

from netsim.core.errors import InputError
from netsim.network.readers.attributes import Attributes, Graph

_GML_TOKEN = re.compile(r'#[^\n]*|"[^"]*"|[\[\]"]|[^\s\[\]"]+')
_GML_KEY = re.compile(r"[^\W\d][\w.-]*")
_ENTITY = re.compile(r"&#?\w+;")

GmlList = list[tuple[str, Any]]


def parse_graphml(file: IO[bytes]) -> Graph:
    try:
        root = ElementTree.parse(file).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"this is not well-formed XML: {error}") from None
    graphs = root.findall(".//{*}graph")
    if root.tag.rpartition("}")[2] != "graphml" or not graphs:
        raise InputError("this XML holds no GraphML graph")
    if len(graphs) > 1 or root.find(".//{*}hyperedge") is not None:
        raise InputError("the file has several graphs, nested graphs or hyperedges; save one plain graph")
    keys = root.findall("{*}key")
    key_names = {key.get("id"): key.get("attr.name", key.get("id")) for key in keys}
    defaults = [
        (key.get("for", "all"), key_names[key.get("id")], text)
        for key in keys
        if (text := key.findtext("{*}default"))
    ]

    def attributes(element: ElementTree.Element, kind: str) -> Attributes:
        found = {name: text for owner, name, text in defaults if owner in (kind, "all")}
        for data in element.findall("{*}data"):
            if not len(data):
                found[key_names.get(data.get("key"), data.get("key"))] = data.text or ""
            elif label := data.findtext(".//{*}NodeLabel"):  # yEd keeps a node's name inside its shape.
                found.setdefault("label", label)
        return found

    nodes, edges = graphs[0].findall("{*}node"), graphs[0].findall("{*}edge")
    by_default = graphs[0].get("edgedefault") == "directed"
    are_arcs = [edge.get("directed", "true" * by_default) in ("true", "1") for edge in edges]
    return Graph(
        [(_id(node.attrib, "id", "a node"), attributes(node, "node")) for node in nodes],
        [(*_ends(edge.attrib), attributes(edge, "edge")) for edge in edges],
        "directed" if by_default or any(are_arcs) else "undirected",
        two_way_edges=[position for position, is_arc in enumerate(are_arcs) if not is_arc],
    )


def parse_gml(text: str) -> Graph:
    graphs = [value for key, value in _gml_lists(text) if key == "graph" and isinstance(value, list)]
    if len(graphs) != 1:
        raise InputError(f"a GML file must hold one `graph [ ... ]`, but this has {len(graphs)}")
    nodes, edges = (
        [_gml_attributes(value) for key, value in graphs[0] if key == kind and isinstance(value, list)]
        for kind in ("node", "edge")
    )
    settings = dict(graphs[0])
    return Graph(
        [(_id(node, "id", "a node"), node) for node in nodes],
        [(*_ends(edge), edge) for edge in edges],
        "directed" if settings.get("directed") == "1" else "undirected",
        settings.get("name"),
    )


def _gml_lists(text: str) -> GmlList:
    open_lists: list[GmlList] = [[]]
    key = None
    for match in _GML_TOKEN.finditer(text):
        token = match[0]
        if token.startswith("#"):
            continue
        if key is None and token == "]" and len(open_lists) > 1:
            open_lists.pop()
        elif key is None and _GML_KEY.fullmatch(token):
            key = token
        elif key is not None and token == "[":
            inner: GmlList = []
            open_lists[-1].append((key, inner))
            open_lists.append(inner)
            key = None
        elif key is not None and token not in ("]", '"'):
            open_lists[-1].append((key, _ENTITY.sub(lambda found: html.unescape(found[0]), token.strip('"'))))
            key = None
        else:
            line = text.count("\n", 0, match.start()) + 1
            wanted = f"a value for {key}" if key else "a GML key"
            raise InputError(f"line {line}: expected {wanted}, but found {token[:40]!r}")
    if key is not None or len(open_lists) > 1:
        raise InputError("the GML ends in the middle of a list; is the file cut short?")
    return open_lists[0]


def _gml_attributes(pairs: GmlList) -> Attributes:
    """GML writes a list, such as a position, by repeating its key."""
    repeats: dict[str, list[Any]] = {}
    for key, value in pairs:
        repeats.setdefault(key, []).append(value)
    return {key: values[0] if len(values) == 1 else values for key, values in repeats.items()}


def parse_json(text: str) -> Graph:
    try:
        return parse_node_link(json.loads(text))
    except json.JSONDecodeError as error:
        raise InputError(f"line {error.lineno}: this is not valid JSON: {error.msg}") from None


def parse_node_link(data: Any) -> Graph:
    lists = [key for key in ("edges", "links") if key in data] if isinstance(data, dict) else []
    if len(lists) != 1 or "nodes" not in data:
        raise InputError('node-link JSON is an object with a list "nodes" and one list "edges" or "links"')
    nodes, edges = data["nodes"], data[lists[0]]
    for key in ("nodes", lists[0]):
        if not isinstance(data[key], list) or not all(isinstance(item, dict) for item in data[key]):
            raise InputError(f'"{key}" must be a list of objects')
    if not any("id" in node for node in nodes):  # D3 refers to such nodes by position.
        nodes = [{**node, "id": position} for position, node in enumerate(nodes)]
    ids, ends = [_id(node, "id", "a node") for node in nodes], [_ends(edge) for edge in edges]
    if lists == ["links"] and _are_positions(ends, ids, bool(data.get("directed"))):
        ends = [(ids[source], ids[target]) for source, target in ends]
    return Graph(
        list(zip(ids, nodes, strict=True)),
        [(*pair, edge) for pair, edge in zip(ends, edges, strict=True)],
        "unstated" if "directed" not in data else "directed" if data["directed"] else "undirected",
        data["graph"].get("name") if isinstance(data.get("graph"), dict) else None,
    )


def _are_positions(ends: list[tuple[Any, Any]], ids: list[Hashable], directed: bool) -> bool:
    """networkx 1 and D3 refer to a node by its place in the list, and later versions by its id."""
    used = {end for pair in ends for end in pair}
    if not all(type(end) is int and 0 <= end < len(ids) for end in used) or all(ids[i] == i for i in used):
        return False
    if not any(str(node).isdecimal() for node in ids):
        return True

    def in_order(pairs: list[tuple[int, int]]) -> bool:
        """networkx lists the links of its first node, then those of its second, and so on."""
        sources = [source for source, _ in pairs]
        return sources == sorted(sources) and (directed or all(source <= target for source, target in pairs))

    place = {node: position for position, node in enumerate(ids)}
    if not in_order(ends) or (used <= place.keys() and in_order([(place[a], place[b]) for a, b in ends])):
        return False
    raise InputError(
        '"source" and "target" could be the nodes\' ids or, as networkx 1 wrote them, their places in the '
        'list. For ids, rename "links" to "edges"; for places, rename the nodes\' "id" to "name"'
    )


def _ends(edge: Attributes) -> tuple[Any, Any]:
    return _id(edge, "source", "an edge"), _id(edge, "target", "an edge")


def _id(attributes: Attributes, key: str, owner: str) -> Hashable:
    value = attributes.get(key)
    if value is None or isinstance(value, dict):
        raise InputError(f"{owner} has no usable {key!r}: {str(dict(attributes))[:100]}")
    return _hashable(value)


def _hashable(value: Any) -> Hashable:
    if isinstance(value, list):
        return tuple(map(_hashable, value))
    return str(value) if isinstance(value, dict) else value
