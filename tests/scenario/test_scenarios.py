"""Scenario files, and the commands that read them."""

import errno
import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd
import pytest

import netsim
from netsim.cli import app as cli

BASE = """
slot = "100ms"
slots = 20
[network]
topology = { kind = "ring", nodes = 4 }
[protocol]
name = "average"
"""


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Runs `netsim …` in a folder that holds job.toml, and gives (exit code, output, errors)."""
    monkeypatch.chdir(tmp_path)
    Path("job.toml").write_text(BASE)

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["netsim", *arguments])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, *capsys.readouterr()

    return call


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("sede=3", "sede: unknown key. Did you mean 'seed'?"),
        ("network.faliure.p=0.1", "network.faliure: unknown key. Did you mean 'failure'?"),
        ("protocol.varient=paper", "protocol.varient: unknown key. Did you mean 'variant'?"),
        ("network.failure.p=1.5", "network.failure: p must be a probability from 0 to 1, not 1.5"),
        ("network.loss=true", "network.loss: this cannot be true"),
        ("network.loss.p=nan", "network.loss.p: should be a finite number"),
        (
            'network.delay={kind="exponential", mean=20}',
            "network.delay.mean: 20 is not a duration with a unit",
        ),
        ("network.delay=20parsecs", "unknown unit"),
        ('network.delay={kind="exponental", mean="1s"}', "Did you mean 'exponential'?"),
        ('network.delay={kind="constant", mean="1s"}', "network.delay.mean: unknown key"),
        ('network.failure={kind="markov", p=0.5, mean_down="1ms"}', "less than one slot"),
        ("network.topology.file=nowhere.gml", "network.topology.file: there is no file"),
        ('network.topology={matrix="job.toml"}', "must state its unit"),
        ("network.topology.nodes=1000000000", "beyond netsim's limits"),
        ("slot=0.1", "slot: 0.1 is not a duration with a unit"),
        ("protocol.name=averag", "Did you mean 'average'?"),
        ('fault=[{kind="cut", links=[[0, 2]]}]', "fault[0]: there is no link between 0 and 2"),
        ('fault=[{kind="crash", nodes=["DE"]}]', "no node is named 'DE'"),
        ('fault=[{kind="crash", nodes=[1], at="2s", until="1s"}]', "must come after"),
        ('fault=[{kind="change"}]', "needs a setting"),
        ("fault.3.at=1s", "cannot be set"),
        ("format=2", "upgrade"),
    ],
)
def test_bad_input_exits_2_with_one_message(command, setting, message):
    code, output, errors = command("run", "job.toml", "--json", "--set", setting)
    assert (code, output) == (2, "")
    assert message in errors
    assert errors.startswith("error: job.toml: ")
    assert errors.count("\n") == 1


@pytest.mark.parametrize(
    ("rate", "delay", "seconds"),
    [("8kB/s", "250us", 0.00125), ("64kbit/s", "0.5 min", 30.001), ("0.064Mbps", "1e-4h", 0.361)],
)
def test_units_have_their_sizes(command, rate, delay, seconds):
    result = netsim.load("job.toml", {"network.bandwidth": rate, "network.delay": delay}).run()
    assert result.mean_delay == pytest.approx(seconds, rel=1e-9)


def test_json_is_strict_and_agrees_with_python(command):
    settings = ["--set", "network.loss=1", "--set", "duration=1s", "--seed", "3"]
    code, output, _ = command("run", "job.toml", "--json", *settings)
    report = json.loads(output, parse_constant=pytest.fail)
    assert code == 0
    assert report["messages"]["dropped"]["loss"] == report["messages"]["sent"] == 80
    assert (report["mean_delay"], report["estimates"], report["truth"]) == (None, [[0], [1], [2], [3]], [1.5])
    twin = netsim.load("job.toml", {"network.loss": 1, "duration": "1s", "seed": 3}).run().to_json()
    assert twin | {"timing": None} == report | {"timing": None}


def test_out_writes_the_history_and_figures_and_names_stay_text(command):
    edges = 'network.topology={edges=[["$x^", "[bold"], ["[bold", "[/]"]]}'
    crash = 'fault=[{kind="crash", nodes=["[/]"], at="1s"}]'
    code, output, _ = command(
        "run", "job.toml", "--out", "out", "--set", "trace=true", "--set", edges, "--set", crash
    )
    assert code == 0
    assert "crash [/]" in output
    assert pd.read_csv("out/history.csv")["slot"].iloc[-1] == 20
    assert (
        Path("out/convergence.png").read_bytes()[:4]
        == Path("out/space-time.png").read_bytes()[:4]
        == b"\x89PNG"
    )
    command("run", "job.toml", "--out", "out")
    assert not Path("out/trace.csv").exists()


def test_list_new_and_run_work_together(command):
    assert "qd-geant" in command("list")[1]
    assert command("new", "gossip")[0] == 0
    assert command("run", "gossip.toml", "--set", "slots=5")[0] == 0
    code, _, errors = command("new", "gossip")
    assert (code, "exists already" in errors) == (2, True)


def test_inspect_reads_files_and_scenarios(command):
    Path("net.csv").write_text("source,target,delay_ms\na,b,10\nb,c,30\nx,y,30\n")
    facts = json.loads(command("inspect", "net.csv", "--json", "--out", "net.png")[1])
    assert (facts["nodes"], facts["links"], facts["components"], facts["lambda2"]) == (5, 3, 2, 0)
    assert (facts["delay"]["p5"], facts["delay"]["median"]) == (0.01, 0.03)
    assert any("disconnected" in note for note in facts["notes"])
    assert Path("net.png").exists()
    largest = ["--set", "network.topology.file=net.csv", "--set", "network.largest_component=true"]
    assert json.loads(command("inspect", "job.toml", "--json", *largest)[1])["node_names"] == ["a", "b", "c"]


def test_a_setting_that_the_topology_overrides_everywhere_is_refused(command):
    Path("net.csv").write_text("source,target,loss\na,b,1\n")
    settings = {"network.topology.file": "net.csv", "network.loss": 0.0}
    with pytest.raises(netsim.InputError, match="would have no effect"):
        netsim.load("job.toml", settings)
    assert netsim.load("job.toml", settings | {"network.ignore": ["loss"]}).run().messages.delivered == 40


def test_a_round_trip_of_100_ms_gives_a_ping_pong_of_100_ms(tmp_path):
    (tmp_path / "rtt.csv").write_text(",a,b\na,0,100\nb,100,0\n")
    (tmp_path / "helper.py").write_text("BALL = 1.0\n")
    (tmp_path / "mine.py").write_text(
        "import netsim\nfrom helper import BALL\n"
        "class Player(netsim.Agent):\n"
        "    def on_start(self, net):\n        if net.id == 0: net.send(1, BALL)\n"
        "    def on_message(self, net, sender, ball):\n"
        "        self.when = net.now\n        if net.id == 1: net.send(0, ball)\n"
    )
    topology = {"matrix": "rtt.csv", "unit": "ms", "round_trip": True}
    data = {"slots": 5, "network": {"topology": topology}, "protocol": {"name": "mine.py:Player"}}
    scenario = netsim.load(data, base=tmp_path)
    assert scenario.run().agents[0].when == 0.1
    assert scenario.inputs.keys() == {"rtt.csv", "mine.py", "helper.py"}


def test_a_users_protocols_module_that_shadows_ours_is_named(tmp_path):
    (tmp_path / "protocols.py").write_text("")
    (tmp_path / "job.toml").write_text(BASE)
    done = subprocess.run(
        [sys.executable, "-m", "netsim", "run", "job.toml"], cwd=tmp_path, capture_output=True
    )
    assert done.returncode == 2
    assert b"protocols.py shadows" in done.stderr


def test_ctrl_c_stops_a_compiled_run(tmp_path):
    program = (
        "import netsim; from support import Probe\n"
        "network = netsim.Network(netsim.Topology(2, [(0, 1)]), delay=netsim.Constant(0.0))\n"
        "sim = netsim.Simulation(network, Probe, engine='compiled', record_every=1e9)\n"
        "sim.run(1); print(flush=True); sim.run(4 * 10**10)"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", program], cwd=Path(__file__).parents[1], **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(0.3)
            process.send_signal(signal.SIGINT)
            assert b"KeyboardInterrupt" in process.communicate(timeout=20)[1]
        finally:
            process.kill()


def test_a_stored_format_1_scenario_opens_whole():
    """This file uses every key of the network and of faults. It is never edited."""
    result = netsim.load(Path(__file__).parents[1] / "stored" / "scenario-1.toml").run()
    assert all(count > 0 for count in result.messages.dropped.values())
    assert result.messages.duplicated > 0
    assert [fault["until"] for fault in result.faults] == [2, 3, 4, 5]


def test_a_scenario_saved_by_windows_reads_the_same(tmp_path):
    (tmp_path / "job.toml").write_bytes(b"\xef\xbb\xbf" + BASE.replace("\n", "\r\n").encode())
    assert netsim.load(tmp_path / "job.toml").run().messages.sent == 160


@pytest.mark.parametrize(
    ("short", "key", "value"),
    [
        ({"network.loss": 0.1}, "network.loss.p", "30%"),
        ({"network.loss": [0.1, 0]}, "network.loss[0].p", 0.3),
        ({"fault": [{"kind": "change", "loss": "1%"}]}, "fault[0].loss.p", 0.3),
    ],
)
def test_a_shorthand_can_be_set_by_its_long_key(short, key, value):
    got = netsim.load("average-ring", short | {"slots": 50}).with_settings({key: value}).run()
    assert got.messages.dropped["loss"] / got.messages.sent == pytest.approx(0.3, abs=0.04)


def test_a_shorthand_keeps_its_value_when_another_key_is_set():
    settings = {"network.delay": "1s", "network.delay.value": "5ms", "network.bandwidth": "1MB/s"}
    result = netsim.load("average-ring", settings | {"network.bandwidth.overhead": 992, "slots": 1}).run()
    assert result.mean_delay == pytest.approx(0.006)


def test_a_users_settings_may_have_any_name_and_hold_paths_anywhere(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import netsim\nfrom pathlib import Path\n"
        "class Slow(netsim.Delay):\n"
        "    def __init__(self, jitter: float): self.jitter = jitter\n"
        "    def draw(self, arc, step, key): return self.jitter\n"
        "class Reading(netsim.Protocol):\n"
        "    files: dict[str, list[Path]]\n"
    )
    (tmp_path / "job.toml").write_text(BASE)
    delay = {"network.delay": {"kind": "mine.py:Slow", "jitter": 0.25}}
    assert netsim.load(tmp_path / "job.toml", delay).run().mean_delay == 0.25
    reading = {"protocol": {"name": "mine.py:Reading", "files": {"a": ["job.toml"]}}}
    assert netsim.load(tmp_path / "job.toml", reading).protocol.files == {"a": [tmp_path / "job.toml"]}


def test_a_full_disk_never_leaves_part_of_a_file_or_a_mix_of_two_runs(command, monkeypatch):
    def fill(self, path, **options):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    earlier = dict.fromkeys(("result.json", "trace.csv", "convergence.png"), "earlier")
    Path("out").mkdir()
    for name, text in earlier.items():
        Path("out", name).write_text(text)
    with monkeypatch.context() as patch:
        patch.setattr(pd.DataFrame, "to_csv", fill)
        code, _, errors = command("run", "job.toml", "--out", "out")
    assert (code, "out: No space left on device" in errors) == (2, True)
    assert {path.name: path.read_text() for path in Path("out").iterdir()} == earlier
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", fill)
    assert command("run", "job.toml", "--out", "out")[0] == 2
    assert sorted(path.name for path in Path("out").iterdir()) == ["history.csv", "links.csv", "result.json"]


def test_new_keeps_a_dot_in_a_name_and_prints_a_command_that_runs(command):
    assert "netsim run 'my v1.2.toml'" in command("new", "average-ring", "my v1.2")[1]
