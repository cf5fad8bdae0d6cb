import gzip
import json

import networkx as nx
import numpy as np
import pytest

from netsim.core.errors import InputError
from netsim.network.readers import from_networkx, from_topohub, read_topology

LINKS = "source,target,delay_ms,loss\nOslo,New York,12.125,0.25\nNew York,Bern,3,0\n"


@pytest.fixture
def read(tmp_path):
    def read(text, name="net.csv", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_topology(tmp_path / name, **options)

    return read


def both_ways(topology, key, source, target):
    return topology.link_data[key][[topology.arc(source, target), topology.arc(target, source)]].tolist()


@pytest.mark.parametrize(
    "text",
    [
        LINKS,
        "\ufeff" + LINKS.replace("\n", "\r\n"),
        LINKS.replace(",", ";").replace(".", ","),
        LINKS.replace(",", "\t"),
        LINKS.replace(",", " , ").replace("\n", ",\n\n,,,\n"),
        LINKS.replace("source,target,delay_ms,loss", "FROM,TO,Delay (ms),LOSS"),
        LINKS.replace("0.25", "25%").replace("12.125", "12.125 ms"),
        "Links from Oslo to Bern\n\n" + LINKS,
        "sep=,\nExported,2024-05-01\n" + LINKS,
        "# " + LINKS,
        LINKS.replace("\nNew York", "\nsource,target,delay_ms,loss\nNew York"),
        "loss_percent,delay_us,target,source\n25,12125,New York,Oslo\n0,3000,Bern,New York\n",
        'source target delay_ms loss\nOslo  "New York" 12.125 .25 # far\n"New York" Bern 3e0 0\n',
    ],
)
def test_a_table_as_people_save_it(read, text):
    topology = read(text)
    assert (topology.names, topology.notes) == (["Oslo", "New York", "Bern"], ())
    assert topology.link_data["delay"].tolist() == [0.012125, 0.012125, 0.003, 0.003]
    assert topology.link_data["loss"].tolist() == [0.25, 0.25, 0, 0]


@pytest.mark.parametrize("delimiter", [",", " ", "\t", ";"])
@pytest.mark.parametrize("nodes", [("1", "2", "3"), ("Oslo", "Bern", "Rome")])
@pytest.mark.parametrize(
    "header", ["", "source target", "Src Dst", "u v", "node1 node2", "id_1 id_2", "FromNodeId ToNodeId"]
)
def test_a_header_never_becomes_two_nodes(read, header, nodes, delimiter):
    text = "{}\n{} {}\n{} {}\n".format(header, *nodes[:2], *nodes[1:]).replace(" ", delimiter)
    assert read(text, "net.txt").names == list(nodes)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("left right\n1 2\n2 3\n", ["1", "2", "3"]),
        ("My small network\n1 2\n2 3\n", ["1", "2", "3"]),
        ("here,there,delay_ms\na,b,1\n", ["a", "b"]),
        ("a b\nc d\n", ["a", "b", "c", "d"]),
        ("node1 node2\nnode3 node4\n", ["node1", "node2", "node3", "node4"]),
        ("Rack 1,Rack 2\nRack 2,Rack 3\n", ["Rack 1", "Rack 2", "Rack 3"]),
        ("Ely,+UK1 Rye,+UK2 7\nRye,+UK2 Ely,+UK1 7\n", ["Ely,+UK1", "Rye,+UK2"]),
        ("Ely,+UK1 Rye,+UK2 7\n", ["Ely,+UK1", "Rye,+UK2"]),
        ("0 1 5\n1 2 5\n2 0 5\n", ["0", "1", "2"]),
        ("0 1\n1 0\n", ["0", "1"]),
        ("# Nodes: 9 Edges: 99\r\n# FromNodeId\tToNodeId\r\n7\t3\r\n3\t7\r\n5\t5\r\n", ["7", "3", "5"]),
        ("(0, 0) (0, 1) {}\n", ["(0, 0)", "(0, 1)"]),
    ],
)
def test_names_in_order_of_first_appearance(read, text, names):
    assert read(text, "net.txt").names == names


def test_gzip(read):
    assert read(gzip.compress(b"1 2\n2 3\n"), "net.txt.gz").nodes == 3


def test_an_unnamed_column_is_used_only_once_named(read):
    text = "a b 7\nb c 2\n"
    assert not read(text, "net.intra").link_data
    assert "Column 3 was not used" in read(text, "net.intra").notes[0]
    named = read(text, "net.intra", columns=["source", "target", "delay_ms"])
    assert both_ways(named, "delay", "a", "b") == [0.007, 0.007]
    assert not read("source,target,delay\na,b,1\n", columns=["source", "target", "-"]).link_data
    with pytest.raises(InputError, match="2 names for 3 columns"):
        read(text, "net.intra", columns=["source", "target"])


def test_directions_keep_their_own_values(read):
    topology = read("source,target,delay_ms,loss,loss_back\na,b,1,0.1,\nb,a,2,0.2,\nc,a,,0.3,0.4\n")
    assert both_ways(topology, "delay", "a", "b") == [0.001, 0.002]
    assert both_ways(topology, "loss", "a", "b") == [0.1, 0.2]
    assert both_ways(topology, "loss", "c", "a") == [0.3, 0.4]
    assert np.isnan(both_ways(topology, "delay", "c", "a")).all()


def test_what_was_merged_or_left_out_is_noted(read):
    topology = read("source,target,delay_ms,loss,owner\na,b,9,0,x\na,b,4,0.5,x\nb,b,1,0,x\nb,A,1,0,x\n")
    assert both_ways(topology, "delay", "a", "b") == [0.004, 0.004]
    assert both_ways(topology, "loss", "a", "b") == [0.5, 0.5]
    for note in ("'owner' was not used", "1 self-loop", "1 parallel edge", "disagree", "'a' and 'A'"):
        assert note in " ".join(topology.notes)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "empty"),
        (b"source,target\nZ\xfcrich,Bern\n", "UTF-8"),
        ("source,target\n", "no links"),
        ("source,target,delay\na,b,1\n", "line 1.*'delay'.*delay_ms"),
        ("source,target,Latency (ms)\na,b,1\n", "one-way"),
        ("source,target,los\na,b,1\n", "Did you mean loss"),
        ("source,target,delay_ms,delay_s\na,b,1,1\n", "keep one"),
        ("source,target,loss\na,b,5\n", "line 2.*probability"),
        ("source,target,delay_ms\na,b,-1\n", "line 2.*negative"),
        ("source,target,delay_ms\na,b,1 s\n", "line 2.*'1 s'"),
        ("source,target,delay_ms\na,b,1,5\n", "line 2.*3 columns"),
        ('source,target,delay_ms\na,b,"1,500"\n', "line 2.*thousands"),
        ("source;target;delay_ms\na;b;1,5\nb;c;1.500\n", "line 3.*thousands"),
        ("source,target,failure\na,b,0.1\nb,a,0.2\n", "both directions"),
        ("source,target\na,b\nTotal,\n", "line 3.*empty"),
        ("a,b\nsource,target\nb,c\n", "line 1.*header is below"),
        ("Left,Right\nOslo,Bern\nBern,Rome\n", "line 1.*heading or a link"),
        ("Network 1\n0 1\n1 2\n", "line 1.*heading or a link"),
        ("row,left,right\n1,5,6\n2,6,7\n", "line 1.*two ends"),
        ("0 1\n1 2\n2 3 4\n3 4\n", "line 3"),
        ("%%MatrixMarket matrix\n3 3 2\n1 2\n", "Matrix Market"),
        ("*Vertices 3\n1 2\n", "not an edge list"),
        (",a,b\na,0,5\nb,5,0\n", "matrix = .*unit = .*round_trip = "),
        ("a,b\n0,5\n5,0\n", "matrix = "),
        ("0,5,6\n5,0,7\n6,7,0\n", "matrix = "),
        ("Latencies\nFrom/to;1;2\n1;0;1,5\n2;1,5;0\n", "matrix = "),
    ],
)
def test_a_bad_table_is_refused_for_its_cause(read, text, cause):
    with pytest.raises(InputError, match=f"net.csv: .*{cause}"):
        read(text)


GML = """Creator "a [tool]" # a comment
graph [
  node [ id 7 label "Z&#252;rich" Latitude 47.4 Longitude 8.5 ]
  node [ id 3 label "Twin" Latitude 1 Note "two
  lines" ]
  node [ id 5 label "Twin" ]
  edge [ source 3 target 7 delay_ms 25e-1 loss 0.1 loss_back 0.2 ]
  edge [ source 3 target 5 ] edge [ source 5 target 3 ] edge [ source 5 target 5 ]
]"""
GRAPHML = """<?xml version="1.0" encoding="ISO-8859-1"?>
<graphml xmlns="http://graphml.graphdrawing.org/xmlns">
<key id="n" for="node" attr.name="label"><default>Twin</default></key>
<key id="y" for="node" attr.name="Latitude"/><key id="x" for="node" attr.name="Longitude"/>
<key id="d" for="edge" attr.name="delay_ms"/><key id="l" for="edge" attr.name="loss"/>
<key id="b" for="edge" attr.name="loss_back"/>
<graph edgedefault="undirected">
<node id="7"><data key="n">Zürich</data><data key="y">47.4</data><data key="x">8.5</data></node>
<node id="3"><data key="y">1</data></node><node id="5"/>
<edge source="3" target="7"><data key="d">2.5</data><data key="l">0.1</data><data key="b">0.2</data></edge>
<edge source="3" target="5"/><edge source="5" target="3"/><edge source="5" target="5"/>
</graph></graphml>""".encode("latin-1")
NODE_LINK = {
    "directed": False,
    "nodes": [
        {"id": 7, "name": "Zürich", "lat": 47.4, "lon": 8.5},
        {"id": 3, "name": "Twin", "lat": 1, "lon": None},
        {"id": 5, "name": "Twin"},
    ],
    "links": [
        {"source": 3, "target": 7, "delay_ms": 2.5, "loss": 0.1, "loss_back": 0.2},
        *({"source": source, "target": target} for source, target in [(3, 5), (5, 3), (5, 5)]),
    ],
}


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.gml", GML), ("a.txt", GML), ("a.GraphML", GRAPHML), ("a.json", json.dumps(NODE_LINK))],
    ids=["gml", "gml by content", "graphml", "json"],
)
def test_graph_formats_agree(read, name, text):
    topology = read(text, name)
    assert (topology.names, topology.edges.tolist()) == (["Zürich", "Twin", "Twin"], [[0, 1], [1, 2]])
    assert both_ways(topology, "delay", 1, 0) == [0.0025, 0.0025]
    assert both_ways(topology, "loss", 1, 0) == [0.1, 0.2]
    np.testing.assert_array_equal(topology.coordinates, [[47.4, 8.5], [np.nan] * 2, [np.nan] * 2])
    assert {"Dropped 1 self-loop.", "Merged 1 parallel edge."} <= set(topology.notes)


@pytest.mark.parametrize(
    ("name", "write"),
    [("a.gml", nx.write_gml), ("a.graphml", nx.write_graphml), ("a.txt", nx.write_edgelist)],
)
def test_what_networkx_writes(tmp_path, name, write):
    write(nx.Graph([("a", "b", {"delay_ms": 1e-5}), ("b", "c", {"delay_ms": 4.0})]), tmp_path / name)
    topology = read_topology(tmp_path / name)
    assert topology.names == ["a", "b", "c"]
    assert topology.link_data["delay"] == pytest.approx([1e-8, 1e-8, 0.004, 0.004])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.gml", GML[:-1], "cut short"),
        ("a.gml", "graph [\nnode [ id ] ]", "line 2"),
        ("a.gml", "graph [ node [ id 1 ] node [ id 1 ] ]", "two nodes have the id"),
        ("a.gml", "graph [ node [ id 1 ] edge [ source 1 target 2 ] ]", "no node has that id"),
        ("a.gml", "graph [ ]", "no nodes"),
        ("a.graphml", "<graphml><graph>", "XML"),
        ("a.json", "{", "line 1"),
        ("a.json", "[1]", "node-link"),
        ("a.xlsx", "PK", "does not read"),
    ],
)
def test_a_bad_graph_file_is_refused_for_its_cause(read, name, text, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read(text, name)


def test_a_missing_file_or_a_folder(tmp_path):
    with pytest.raises(InputError, match="no such file"):
        read_topology(tmp_path / "absent.graphml")
    with pytest.raises(InputError, match="cannot be read"):
        read_topology(tmp_path)


def test_networkx_numbering():
    assert from_networkx(nx.Graph([(2, 0), (0, 1)])).edges.tolist() == [[0, 1], [0, 2]]
    assert from_networkx(nx.Graph([(3, 1), (1, 2)])).names == ["3", "1", "2"]
    assert from_networkx(nx.grid_2d_graph(1, 2)).names == ["(0, 0)", "(0, 1)"]


def test_networkx_directed_multigraph():
    edges = [
        (0, 1, {"delay_ms": 5}),
        (0, 1, {"delay_ms": 3}),
        (1, 0, {"delay_ms": 8}),
        (1, 2, {"delay_ms": 1}),
    ]
    topology = from_networkx(nx.MultiDiGraph([*edges, (2, 2, {"latency": 1})]))
    assert topology.link_data["delay"].tolist() == [0.003, 0.008, 0.001]
    for note in ("'latency' was NOT used", "1 parallel edge"):
        assert note in " ".join(topology.notes)


def test_only_a_geographic_pos_gives_coordinates():
    assert from_networkx(nx.random_geometric_graph(20, 0.5, seed=0)).coordinates is None
    abilene = from_topohub("topozoo/Abilene")
    assert abilene.coordinates[abilene.index("New York")] == pytest.approx([40.7, -74.0], abs=0.1)
    assert both_ways(abilene, "length", "New York", "Chicago") == pytest.approx([1146] * 2, abs=5)
    planar = from_topohub("gabriel/5/0")
    assert planar.coordinates is None and "length" in planar.link_data


@pytest.mark.parametrize("name", ["sndlib/france", "sndlib/india35"])
def test_lengths_measured_on_a_drawing_are_not_kilometres(name):
    topology = from_topohub(name)
    assert topology.coordinates is None and not topology.link_data


@pytest.mark.parametrize("name", ["geant2012", "topozoo/Gaent2012"])
def test_topohub_suggests_a_name(name):
    with pytest.raises(InputError, match="Did you mean 'topozoo/Geant2012'"):
        from_topohub(name)
