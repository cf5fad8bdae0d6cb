"""The rules by which a table's columns are settled, and the mends offered where they are not."""

import itertools
import json
import re

import networkx as nx
import pytest

import netsim
from netsim.core.errors import InputError
from netsim.network.readers import from_networkx, read_topology


@pytest.fixture
def read(tmp_path):
    def read(text, columns=None, name="net.txt"):
        (tmp_path / name).write_bytes(text.encode())
        return read_topology(tmp_path / name, columns)

    return read


def links(topology):
    return {"-".join(sorted(topology.names[end] for end in ends)) for ends in topology.edges}


def value(topology, key, source, target):
    return pytest.approx(topology.link_data[key][topology.arc(source, target)])


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|", " ", ", "])
def test_every_plain_layout_gives_the_graph_that_was_written(read, delimiter):
    graphs = [nx.path_graph(4), nx.star_graph(4), nx.complete_bipartite_graph(2, 3), nx.petersen_graph()]
    titles = ["", "# made by hand, in 2 days\n", "Links from Oslo to Bern\n\n"]
    for graph, name, title, extra in itertools.product(graphs, ["{}", "r{}"], titles, [0, 1, 3]):
        pairs = [sorted(map(name.format, edge)) for edge in graph.edges]
        rows = [delimiter.join([*pair, *[str(20 + 7 * i)] * extra]) for i, pair in enumerate(pairs)]
        assert links(read(title + "\r\n".join(rows))) == set(map("-".join, pairs))


@pytest.mark.parametrize(
    ("text", "cause", "expected"),
    [
        ("1700000020 1 2\n1700000040 1 3\n", "time or a row number", {"1-2", "1-3"}),
        ("20 7 8\n40 8 9\n60 7 9\n", "time or a row number", {"7-8", "8-9", "7-9"}),
        ("0,0,1\n1,0,2\n2,1,2\n3,2,3\n", "time or a row number", {"0-1", "0-2", "1-2", "2-3"}),
        ("20 7 8\n40 8 8\n60 7 9\n80 9 8\n", "time or a row number", {"7-8", "7-9", "8-9"}),
        ("60 7 8\n40 8 9\n20 9 7\n", "time or a row number", {"7-8", "8-9", "7-9"}),
        ("0,1,2\n1,2,3\n2,3,4\n3,4,5\n", "time or a row number", {"1-2", "2-3", "3-4", "4-5"}),
        ("e 1 2\ne 2 3\ne 3 4\n", "a label", {"1-2", "2-3", "3-4"}),
        ("12:00 1 2\n12:05 2 3\n12:10 3 4\n", "a label", {"1-2", "2-3", "3-4"}),
        ("a,b,start,end\n1,2,100,200\n2,3,150,300\n", "two ends", {"1-2", "2-3"}),
        ("u,v,from,to\n1,2,100,200\n2,3,150,300\n", "two ends", {"1-2", "2-3"}),
        ("host,peer,tx,rx\na,b,-3,-70\nb,c,0,-80\n", "two ends", {"a-b", "b-c"}),
        ("host,peer,from,to\na,b,100,200\nb,c,150,300\n", "two ends", {"a-b", "b-c"}),
        ("host,peer,start,end\na,b,Mon,Tue\na,c,Tuesday,Fri\n", "two ends", {"a-b", "a-c"}),
        ("host,peer,start,end\na,b,dawn,noon\nb,c,noon,dusk\n", "two ends", {"a-b", "b-c"}),
        ("tx,rx,u,v\n1,2,30,40\n2,3,40,50\n", "two ends", {"1-2", "2-3"}),
        ("tx,rx,u,v\na,b,30,40\nb,c,40,50\n", "two ends", {"a-b", "b-c"}),
        ("tx,rx,i,j\n1,2,0,1\n2,3,1,2\n", "two ends", {"1-2", "2-3"}),
        ("i,j,u,v\n1,2,30,40\n2,3,40,50\n", "two ends", {"1-2", "2-3"}),
        ("sender,receiver,from,to\n1,2,30,40\n2,3,40,50\n", "two ends", {"1-2", "2-3"}),
        ("0.5 1 2\n0.75 2 3\n", "line 1.*time or a measurement", {"1-2", "2-3"}),
        ("2025-05-01,1,2\n2025-05-02,2,3\n", "line 1.*time or a measurement", {"1-2", "2-3"}),
        ("x,y 1 0\ny,z 2 0\n", "either ',' or spaces", {"x-y", "y-z"}),
        ("a b up\nb c up\n", "line 1.*'up' follows", {"a-b", "b-c"}),
        (
            "1,2,3\n2,3,1\n3,1,2\n4,5,6\n5,6,4\n6,4,5\n",
            "neighbours",
            {"1-2", "2-3", "1-3", "4-5", "5-6", "4-6"},
        ),
        ("source target delay (ms)\na b 1\nb c 2\n", "line 1.*4 names for 3", {"a-b", "b-c"}),
        ("id,from,to,latency\n1,a,b,5\n", "line 1.*no unit", {"a-b"}),
        ("1 2 5 5\n2 3 5 5\n3 4 5 5\n4 1 5 5\n", "matrix", {"1-2", "2-3", "3-4", "1-4"}),
    ],
)
def test_the_line_that_a_refusal_shows_settles_the_file(read, text, cause, expected):
    with pytest.raises(InputError, match=cause) as refusal:
        read(text)
    line, columns = re.search(r"columns = (\[.*?\])", str(refusal.value)).group(0, 1)
    for topology in read(text, json.loads(columns)), read(f"{line}\n{text}"), read(f"# {line}\n{text}"):
        assert links(topology) == expected


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("3 2\n0 1\n1 2\n", "line 1 could count 3 nodes and 2 links"),
        ("3 3 2\n1 2 1\n2 3 1\n", "line 1 could count"),
        ("3 2\n0\t10\t20\n1\t30\t40\n2\t50\t60\n0\t1\t9\n1\t2\t9\n", "the 3 rows of nodes"),
        ("New York Bern 5\nBern Rome 7\nRome Oslo 2\n", "line 1.*quotes"),
        ("source sink\nsource a\na sink\n", "line 1.*heading or a link"),
        ("node1,node2\nnode0,node1\nnode0,node2\n", "line 1.*heading or a link"),
        ("Backbone May 2024\nOslo Bern 5\nBern Rome 3\n", "line 1.*heading or a link"),
        ("Ely,Rye,\nAyr,Wem,2\nWem,Par,3\n", "line 1.*heading or a link"),
        ("From Oslo To Bern\n1 2 5 0.1\n2 3 6 0.2\n", "line 1.*title or a header"),
        ("start,end,host,peer\n100,200,a,b\n150,300,b,c\n", "two ends"),
        ("start,end,a,b\n2025-01-01,2025-01-02,1,2\n2025-01-02,2025-01-03,2,3\n", "two ends"),
        ("20 7 8\n40 8 9\n60 7 NA\n", "time or a row number"),
        ("(1, 2)\n(2, 3)\n", "line 1.*bracket"),
        ("1,2,3,4\n2,3\n3,4\n", "neighbours"),
        ("source,target\n1,2.0\n2,3.0\n", "'2.0' and '2'"),
        ("source,target\na,b\nb,NaN\n", "line 3.*'NaN'"),
        ("source,target\na,b\nb,#REF!\n", "line 3.*#REF"),
        ("source,target\n1,2\nTotal,1\n", "line 3.*totals"),
        ("source,target,delays\na,b,1\n", "'delays' is unknown"),
        ("source,target,rtt\na,b,1\n", "no unit.*rtt_ms"),
        ("source,target,pdr\na,b,62\n", "line 2.*probability"),
        ("0 1 0 1\n1 0 1 0\n0 1 0 0\n", "square"),
        (",a,b,c\na,0,1,0\nb,1,0,x\nc,0,1,0\n", "line 3.*'x'"),
        ("columns = [source, target]\na b\n", "line 1.*quotes"),
    ],
)
def test_what_would_give_a_wrong_network_is_refused(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


@pytest.mark.parametrize("header", ["# time src dst", "% t i j", "t u v", "when tx rx"])
def test_a_header_may_put_the_ends_anywhere(read, header):
    assert links(read(f"{header}\n1700000020 1 2\n1700000040 1 3\n")) == {"1-2", "1-3"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Table 1\n# src dst\n1 2\n2 3\n", {"1-2", "2-3"}),
        ("Links, by site\nMay 2025\na;b;1\nb;c;2\nc;a;3\n", {"a-b", "b-c", "a-c"}),
        ("Links, by site\nEly,Rye,1\nRye,Ayr,2\n", {"Ely-Rye", "Ayr-Rye"}),
        ("Links by site\nMay 2025\nEly Rye 1\nRye Ayr 2\n", {"Ely-Rye", "Ayr-Rye"}),
        ("From Oslo to Bern\n1 2 5 0.1\n2 3 6 0.2\n", {"1-2", "2-3"}),
        ("# from Oslo to Bern\n1 2 5 0.1\n2 3 6 0.2\n", {"1-2", "2-3"}),
        ("from port to port\n1 80 2 81\n2 80 3 81\n", {"1-2", "2-3"}),
        ("From port To port\n1 80 2 81\n2 80 3 81\n", {"1-2", "2-3"}),
        ("tx,rx,rssi,lqi\n1,2,-70,90\n2,3,-80,85\n", {"1-2", "2-3"}),
        ("start,end,weight\n0,1,5\n0,2,7\n", {"0-1", "0-2"}),
        ("node1,node2,tx,rx\na,b,100,200\nb,c,150,300\n", {"a-b", "b-c"}),
        ("start,end,node1,node2\n100,200,1,2\n150,300,2,3\n", {"1-2", "2-3"}),
        ("id,name,start,end\n1,x,a,b\n2,y,b,c\n", {"a-b", "b-c"}),
        ("start,end,sender,receiver\n1,2,7,8\n2,3,8,9\n", {"7-8", "8-9"}),
        ("u,v,start,end\n1,2,100,200\n2,3,200,300\n", {"1-2", "2-3"}),
        ("tx,rx,u,v\n100,200,a,b\n150,300,b,c\n", {"a-b", "b-c"}),
        ("src,dst,u,v\n1,2,30,40\n2,3,40,50\n", {"1-2", "2-3"}),
        ("from,to,start,end\na,b,Mon,Tue\nb,c,Tue,Wed\n", {"a-b", "b-c"}),
        ("src,dst,dst_port\na,b,80\n", {"a-b"}),
        ("node1,node2\nnode2,node3\n", {"node1-node2", "node2-node3"}),
        ("1,2,3\n1,3,2\n2,3,1\n", {"1-2", "1-3", "2-3"}),
        ("Ely Rye 1\nAyr Wem 2\n", {"Ely-Rye", "Ayr-Wem"}),
        ("t node1 node2 loss\n0 Ely Rye 0\n1 Ayr Wem 0\n2 Ayr Par 0\n", {"Ely-Rye", "Ayr-Wem", "Ayr-Par"}),
        ("Network data\nEly Rye 1\nRye Ayr 2\n", {"Ely-Rye", "Ayr-Rye"}),
        ('"Ely,+UK","Rye,+UK",7\n"Rye,+UK","Ely,+UK",7\n', {"Ely,+UK-Rye,+UK"}),
        ("New\N{NO-BREAK SPACE}York,Ely\nEly,New York\n", {"Ely-New York"}),
    ],
)
def test_titles_and_awkward_names(read, text, expected):
    assert links(read(text)) == expected


def test_round_trips_are_halved(read):
    assert value(read("source,target,RTT (ms)\na,b,30\n"), "delay", "b", "a") == 0.015
    named = read("src,dst,min,avg\na,b,8,9\n", ["source", "target", "-", "rtt_us"])
    assert value(named, "delay", "a", "b") == 4.5e-6
    both = read("source,target,rtt_ms,delay_ms\na,b,30,10\n")
    assert value(both, "delay", "a", "b") == 0.01 and "'rtt_ms' was not used" in both.notes[0]


def test_a_delivery_ratio_is_one_less_the_loss(read):
    topology = read("1 2 0.75\n2 1 50%\n2 3 0\n3 2 0.5\n1 4 0\n", ["source", "target", "delivery_ratio"])
    assert links(topology) == {"1-2", "2-3"} and topology.nodes == 4
    assert [value(topology, "loss", *arc) for arc in ("12", "21", "23", "32")] == [0.25, 0.5, 1, 0.5]


def test_a_delivery_ratio_of_0_takes_away_one_arc_of_a_directed_link(tmp_path):
    (path := tmp_path / "net.csv").write_text("source,target,pdr\na,b,0.75\nb,a,0\nb,c,1\nc,a,0.5\n")
    topology = read_topology(path, directed=True)
    arcs = zip(topology.sources, topology.targets, strict=True)
    assert {topology.names[source] + topology.names[target] for source, target in arcs} == {"ab", "bc", "ca"}


def test_a_value_may_bring_its_unit(read):
    table = read("source,target,latency\na,b,2 ms\nb,c,300µs\n")
    graph = from_networkx(nx.Graph([("a", "b", {"delay": "2ms"}), ("b", "c", {"delay": "0.0003 s"})]))
    round_trips = read("source,target,rtt\na,b,4 ms\nb,c,600µs\n")
    for topology in table, graph, round_trips:
        assert [value(topology, "delay", *arc) for arc in ("ab", "bc")] == [0.002, 0.0003]


@pytest.mark.parametrize(
    "attributes",
    ['latency "4 ms" packet_loss 0.25', 'delay_ms "4 ms" loss "25%"', "delayms 4 losspercent 25"],
)
def test_attributes_as_other_programs_write_them(read, attributes):
    topology = read(f"graph [ node [ id 0 ] node [ id 1 ] edge [ source 0 target 1 {attributes} ] ]")
    assert (value(topology, "delay", 0, 1), value(topology, "loss", 0, 1)) == (0.004, 0.25)


@pytest.mark.parametrize("attributes", [{"delay_ms": "4 s"}, {"failure": True}, {"delay_ms": "1,200 ms"}])
def test_an_attribute_that_is_not_what_its_name_says(attributes):
    with pytest.raises(InputError, match="not a plain number"):
        from_networkx(nx.Graph([(0, 1, attributes)]))


@pytest.mark.parametrize("delimiter", [",", " ", "\t", ";"])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0,1,0\n1,0,1\n0,1,0\n", {"0-1", "1-2"}),
        ("1.0,1.0,0.0\n1.0,1.0,1.0\n0.0,1.0,1.0\n", {"0-1", "1-2"}),
        ("Adjacency\n,a,b,c\na,0,1,0\nb,0,0,1\nc,0,0,0\n", {"a-b", "b-c"}),
        ("a,b,c,d\n0,1,0,0\n1,0,1,0\n0,1,0,0\n0,0,0,0\n", {"a-b", "b-c"}),
    ],
)
def test_an_adjacency_matrix(read, text, expected, delimiter):
    topology = read(text.replace(",", delimiter))
    assert links(topology) == expected and not topology.link_data


def test_node_link_json_by_id_or_by_place(read):
    def star(ids, pairs, key="links"):
        ends = [{"source": source, "target": target} for source, target in pairs]
        topology = read(json.dumps({"nodes": [{"id": node} for node in ids], key: ends}))
        return topology.names[topology.degrees.argmax()]

    assert star(["c", "a", "b"], [(0, 1), (0, 2)]) == "c"
    assert star([2, 0, 1], [(2, 0), (2, 1)]) == "2"
    assert star([2, 0, 1], [(0, 1), (0, 2)], "edges") == "0"
    with pytest.raises(InputError, match=r"ids or.*places"):
        star([2, 0, 1], [(0, 1), (0, 2)])


def test_columns_reach_inspect_from_a_scenario_and_from_the_file(tmp_path):
    rows, columns = "1700000020 a b 8\n1700000040 b c 8\n", '["-", "source", "target", "rtt_ms"]'
    (tmp_path / "bare.txt").write_text(rows)
    (tmp_path / "named.txt").write_text(f"# columns = {columns}\n{rows}")
    (tmp_path / "net.toml").write_text(
        f'slots = 1\n[network]\ntopology = {{ file = "bare.txt", columns = {columns} }}\n'
        '[protocol]\nname = "average"\n'
    )
    for name in "named.txt", "net.toml":
        facts = netsim.inspect(tmp_path / name)
        assert facts["node_names"] == ["a", "b", "c"]
        assert facts["delay"]["median"] == pytest.approx(0.004, rel=1e-3)
