import math

import numpy as np
import pytest

from netsim.core.errors import InputError
from netsim.network.readers import read_arrays, read_flags, read_matrix, read_outages, read_ping, read_samples
from netsim.network.topology import Topology


@pytest.fixture
def file(tmp_path):
    def file(text):
        (tmp_path / "data.csv").write_bytes(text.encode())
        return tmp_path / "data.csv"

    return file


MATRIX = ",a,b,c\na,0,100,20.5\nb,80,0,40\nc,20.5,40,0\n"


@pytest.mark.parametrize(
    "text",
    [
        MATRIX,
        "\ufeffRound trips, May\r\n\r\nFrom/to" + MATRIX.replace("\n", ",\r\n"),
        MATRIX.replace(",", ";").replace(".", ","),
        MATRIX.replace(",", "  "),
        ",a,b,c\nc,20.5,40,1\na,1,100,20.5\nb,80,1,40\n",
        "a,b,c\n0,100,20.5\n80,0,40\n20.5,40,0\n",
        "a,0,100,20.5\nb,80,0,40\nc,20.5,40,0\n",
        "0,100,20.5\n80,0,40\n20.5,40,0\n",
        ",100,20.5\n80,,40\n20.5,40,\n",
        ",0,1,2\n0,,100,20.5\n1,80,,40\n2,20.5,40,\n",
        ",a,b,c\na,-,100,20.5\nb,80,-,0\nc,n/a,40\n",
    ],
)
def test_matrix_layouts(file, text):
    topology = read_matrix(file(text), "ms", True)
    assert topology.names in (["a", "b", "c"], ["0", "1", "2"])
    assert topology.link_data["delay"] * 2e3 == pytest.approx([100, 20.5, 80, 40, 20.5, 40])


def test_one_way_matrix_with_an_unmeasured_pair(file):
    topology = read_matrix(file("0,5,0\n5,0,7\n0,7,0\n"), "us", False)
    assert topology.edges.tolist() == [[0, 1], [1, 2]]
    assert topology.link_data["delay"].tolist() == [5e-6, 5e-6, 7e-6, 7e-6]
    assert "no link" in topology.notes[0]


@pytest.mark.parametrize(
    ("text", "unit", "round_trip", "cause"),
    [
        (MATRIX, None, True, "both a unit"),
        (MATRIX, "ms", None, "round_trip"),
        (MATRIX, "km", True, "unit must be"),
        (MATRIX.replace("80", "-1"), "ms", True, "line 3.*negative"),
        (MATRIX.replace("\nb", "\nx"), "ms", True, "line 3.*'x'"),
        (MATRIX.replace("\na", "\n,ms,ms,ms\na"), "ms", True, "line 2"),
        (MATRIX.replace("\na", "\n,-,-,-\na"), "ms", True, "line 2"),
        (",a,b,c\na,0,1,2\nb,1,0,3\n", "ms", True, "'c'"),
        ("0,1,2\n1,0,3\n", "ms", True, "square"),
        ("a b c\na 0 1 2\nb 0 3\nc 0\n", "ms", True, "line 3"),
        ("5\n6,7\n8,9,10\n", "ms", True, "with its diagonal or without"),
        ("a\nb,5\nc,6,7\n", "ms", True, "with its diagonal or without"),
        ("0,5,6\n0,7\n0\n", "ms", True, "upper triangle"),
        ("0,0\n0,0\n", "ms", True, "not measured"),
    ],
)
def test_bad_matrix(file, text, unit, round_trip, cause):
    with pytest.raises(InputError, match=f"data.csv: .*{cause}"):
        read_matrix(file(text), unit, round_trip)


LINUX = """PING host (192.0.2.1) 56(84) bytes of data.
[1700000000.5] no answer yet for icmp_seq=2
[1700000001.5] 64 bytes from 192.0.2.1: icmp_seq=3 ttl=59 time=30.0 ms
[1700000001.6] 64 bytes from 192.0.2.1: icmp_seq=2 ttl=59 time=1100 ms
[1700000001.7] 64 bytes from 192.0.2.1: icmp_seq=2 ttl=59 time=1200 ms (DUP!)
From 192.0.2.9 icmp_seq=4 Destination Host Unreachable
"""
LINUX_SUMMARY = "5 packets transmitted, 2 received, +1 duplicates, 60% packet loss, time 4005ms\n"
BSD = """PING host (192.0.2.1): 56 data bytes
Request timeout for icmp_seq 0
64 bytes from 192.0.2.1: icmp_seq=1 ttl=59 time=2.5 ms
"""
WINDOWS = """Pinging host [192.0.2.1] with 32 bytes of data:
Reply from 192.0.2.1: bytes=32 time=14ms TTL=117
Request timed out.
Reply from 192.0.2.9: Destination host unreachable.
Reply from 192.0.2.1: bytes=32 time<1ms TTL=117
"""
WINDOWS_SUMMARY = """Ping statistics for 192.0.2.1:
    Packets: Sent = 4, Received = 3, Lost = 1 (25% loss),
    Minimum = 0ms, Maximum = 14ms, Average = 7ms
"""


@pytest.mark.parametrize(
    ("text", "milliseconds", "sent"),
    [
        (LINUX + LINUX_SUMMARY, [1100, 30], 5),
        ((LINUX + LINUX_SUMMARY).replace(" ", "\xa0") + LINUX, [1100, 30, 1100, 30], 9),
        (LINUX, [1100, 30], 4),
        (BSD, [2.5], 2),
        (BSD.replace("icmp_seq=", "seq=") + "3 packets transmitted, 1 packets received", [2.5], 3),
        (WINDOWS + WINDOWS_SUMMARY, [14, 0.5], 4),
        (WINDOWS, [14, 0.5], 4),
        ("Antwort von 192.0.2.1: Zeit=9ms\nPakete: Gesendet = 2, Empfangen = 1, Verloren = 1\n", [9], 2),
        ("seq=0 rtt=820µs sd=1ms\nseq=2 rtt=1.2s rd=20ms\n", [0.82, 1200], 3),
        ("icmp_seq=1 ttl=9 Zeit=2 ms\n4 Pakete übertragen, 1 empfangen, 75% Paketverlust\n", [2], 4),
        ("icmp_seq=1 ttl=9 时间=2 毫秒\n已发送 4 个包， 已接收 1 个包\n", [2], 4),
        ("desde 192.0.2.1: tiempo<1m TTL=9\nenviados = 2, recibidos = 1, perdidos = 1\n", [0.5], 2),
        (
            "192.0.2.1 からの応答: バイト数 =32 時間 =7ms TTL=60\n192.0.2.9 からの応答: 到達できません。\n"
            "送信 = 2、受信 = 2、損失 = 0 (0% の損失)、\n",
            [7],
            2,
        ),
        (BSD + BSD.splitlines()[-1] + "\n2 packets transmitted, 1 packets received, +1 duplicates", [2.5], 2),
        (BSD + "64 bytes from 192.0.2.1: icmp_seq=2 ttl=59 time=2", [2.5], 2),
        ("PING ::1 (::1) from :: eth0: 56 data bytes\nicmp_seq=1 time=2 ms\n", [2], 1),
        ("icmp_seq=1 time=2 ms\nicmp_seq=40001 time=3 ms\nicmp_seq=2 time=4 ms\n", [2, 3, 4], 65538),
        (
            WINDOWS + WINDOWS_SUMMARY + "Control-Break\nRequest timed out.\nReply from 192.0.2.1: time=3ms\n"
            "Packets: Sent = 6, Received = 4, Lost = 2 (33% loss),\n",
            [14, 0.5, 3],
            6,
        ),
        (2 * (WINDOWS + WINDOWS_SUMMARY), [14, 0.5, 14, 0.5], 8),
        ("icmp_seq=65535 time=1,5 ms\nicmp_seq=1 time=2 ms\n", [1.5, 2], 3),
    ],
)
def test_ping(file, text, milliseconds, sent):
    log = read_ping(file(text))
    assert log.round_trips * 1e3 == pytest.approx(milliseconds)
    assert (log.sent, log.received) == (sent, len(milliseconds))


def test_ping_says_what_it_had_to_assume(file):
    assert read_ping(file(LINUX + LINUX_SUMMARY)).notes == ()
    no_summary, rounded = read_ping(file(WINDOWS)).notes
    assert "no summary" in no_summary and "0.5 ms" in rounded


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("3 packets transmitted, 0 received, +3 errors", "no reply at all"),
        ("Request timeout for icmp_seq 0", "no reply at all"),
        (
            "Reply from 192.0.2.9: Destination host unreachable.\nSent = 1, Received = 1, Lost = 0",
            "no reply at",
        ),
        (LINUX_SUMMARY, "-q"),
        (BSD + BSD.replace("host", "other"), "line 4.*one host"),
        ("12.5\n13\n", "not the output of ping"),
        ("192.0.2.1 : [0], 64 bytes, 6.4 ms\n192.0.2.1 : [1], timed out\n", "not the output of ping"),
        ("icmp_seq=1 ttl=9 time=2 ticks\nicmp_seq=2 ttl=9 time=2 ms\n", "line 1.*no time"),
        ("".join(f"icmp_seq={n} time=2 ms\n" for n in [*range(1, 2000), 1]), "line 2000.*several runs"),
        ("Antwort von 192.0.2.1: Zeit=9ms\nAntwort von 192.0.2.2: Zeit=9ms\n", "one host"),
    ],
)
def test_bad_ping(file, text, cause):
    with pytest.raises(InputError, match=cause):
        read_ping(file(text))


@pytest.mark.parametrize(
    ("text", "unit"),
    [
        ("12.5\n\n3\n", "ms"),
        ("value\n12.5\n3\n", "ms"),
        ("delay_ms\n12.5\n3\n", None),
        ("Lab run 3\n\nDelay (µs)\n12500\n3000\n", None),
        ("Delay, ms\n12,5\n3\n", None),
        ("delay\nms\n12.5\n3\n", None),
        ("# delay_s\n1.25e-02\n3e-03\n", None),
        ("seq;DELAY_MS\n1;12,5\n2;3\n", "ms"),
        ("seq,delay_ms\n1,12.5\nseq,delay_ms\n1,3\n", None),
        ("Measured delay (us)\n12500\n3000\n", None),
        ("seq latency\n1 12.5\n2 3\n", "ms"),
    ],
)
def test_samples(file, text, unit):
    assert read_samples(file(text), unit) == pytest.approx([0.0125, 0.003])


@pytest.mark.parametrize(
    ("text", "unit", "cause"),
    [
        ("12.5\n", None, "unit of the delays is not stated"),
        ("latency_eu_us\n12.5\n", None, "not stated"),
        ("delay_ms\n12.5\n", "s", "line 1.*unit is 's'"),
        ("RTT\nms\n12.5\n", None, "round trips"),
        ("# measured rtt in ms\n12.5\n", "ms", "round trips"),
        ("Measured delay (us)\n12.5\n", "ms", "unit is 'ms'"),
        ("timestamp_ms\n12.5\n", None, "no delay"),
        ('delay_ms\n1\n""\n2\n', None, "line 3.*missing"),
        ("seq;delay_ms\n1;1,250\n2;1.250\n", None, "line 3.*thousands"),
        ("rtt_ms\n12.5\n", None, "round trips"),
        ("1,20\n2,25\n", "ms", "line 1.*several columns"),
        ("seq,delay_ms\n1,\n2,\n", None, "line 2"),
        ("seq,other\n1,\n2,\n", "ms", "line 1"),
        ("delay_ms\nabout 3\n4\n", "ms", "line 2"),
        ("timeout\n4\n", "ms", "line 1"),
        ("1\n#N/A\n", "ms", "line 2"),
        ("1\n-2\n", "ms", "line 2.*negative"),
        ("delay_ms\n", None, "no delays"),
    ],
)
def test_bad_samples(file, text, unit, cause):
    with pytest.raises(InputError, match=cause):
        read_samples(file(text), unit)


@pytest.mark.parametrize(
    "text",
    [
        "0\n1\n0\n",
        "0 1 0",
        "Run 3\nLOST\nfalse\nTrue\nFALSE\n",
        "received\n1\n0\n1\n",
        "# received\n1.000e+00\n0.000e+00\n1.000e+00\n",
        "seq;delivered\n1;1\n2;0\n3;1\n",
    ],
)
def test_flags(file, text):
    assert read_flags(file(text)).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("status\n1\n", "what a 1 means"),
        ("# 1 = received\n1\n", "what a 1 means"),
        ("0\n2\n", "line 2"),
        ("0,1\n1,0\n", "line 1"),
    ],
)
def test_bad_flags(file, text, cause):
    with pytest.raises(InputError, match=cause):
        read_flags(file(text))


LINE = Topology(3, [(0, 1), (1, 2)], names=["a", "b", "c"])
EVENTS = "time_s,source,target,state\n"


def test_outages(file):
    text = (
        "TIME_MS;source;target;state\n0;b;c;up\n2500,5;a;b;UP\n1000;b;a;down\n1500;0;1;down\n3000;c;b;down\n"
    )
    assert read_outages(file(text), LINE) == [(0, 1, 2.5005), (LINE.arc("b", "c"), 3, math.inf)]


def test_outages_prefer_names_that_are_numbers(file):
    topology = Topology(3, [(0, 1), (1, 2)], names=["1", "2", "3"])
    assert read_outages(file(EVENTS + "1,1,2,down\n"), topology) == [(0, 1, math.inf)]
    with pytest.raises(InputError, match="no node is named '0'"):
        read_outages(file(EVENTS + "1,0,1,down\n"), topology)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("time,source,target,state\n1,a,b,down\n", "time_s"),
        (EVENTS + "1,a,c,down\n", "line 2.*no link"),
        (EVENTS + "1,a,b,0\n", "line 2.*up or down"),
        (EVENTS + "1700000000,a,b,down\n", "line 2.*date"),
        (EVENTS + "1,a,b,down\n2,b,c,up\n", "line 3.*starts up or down"),
    ],
)
def test_bad_outages(file, text, cause):
    with pytest.raises(InputError, match=cause):
        read_outages(file(text), LINE)


def test_arrays(tmp_path):
    path = tmp_path / "model.npz"
    with pytest.raises(InputError, match="no such file"):
        read_arrays(path)
    np.savez(path, P=np.eye(2))
    assert read_arrays(path)["P"].tolist() == [[1, 0], [0, 1]]
    path.write_bytes(path.read_bytes()[:100])
    with pytest.raises(InputError, match="damaged"):
        read_arrays(path)
    np.savez(path, P=np.array([{}], dtype=object))
    with pytest.raises(InputError, match="'P' holds Python objects"):
        read_arrays(path)
