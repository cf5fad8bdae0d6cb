"""Scenario scripts: the shipped ones, and how a script says what to simulate."""

import subprocess
import sys

import pytest
from support import assert_identical

import netsim
from netsim.scenario import load
from netsim.scenario.registry import find_scenario
from netsim.scenario.scripts import run_script
from netsim.scenario.user_code import import_file
from protocols.averaging import Average

MAIN = """
import asyncio, netsim
async def main(sim):
    await asyncio.sleep(2)
    return sim.network.topology.nodes, sim.seed, sim.replication
"""
FUNCTION = MAIN + "def simulation(seed): return netsim.Simulation(netsim.aio.default_network(), seed=seed)"
RING = '[network]\ntopology = { kind = "ring", nodes = 7 }\n[protocol]\nname = "average"'


@pytest.fixture
def script(tmp_path):
    def write(text):
        (tmp_path / "story.py").write_text(text)
        return tmp_path / "story.py"

    return write


def test_partition_and_heal():
    value, result = run_script(find_scenario("partition_heal"))
    assert value["disagreement_apart"] > 5 * value["disagreement_before"]
    assert (result.faults[0]["at"], result.faults[0]["until"]) == (300, 600)
    assert abs(result.estimates - result.truth).max() < 0.05 * abs(result.truth).max()


def test_zodpo_learns_on_after_a_crash():
    value, result = run_script(find_scenario("zodpo_crash"))
    assert result.metrics["cost"] < value["cost_at_start"] / 4
    assert result.messages.dropped["crash"] and result.faults[0]["until"] < result.time


def test_the_adversary_slows_averaging_but_does_not_bias_it():
    path = find_scenario("busiest_link")
    value, result = run_script(path)
    assert result.estimates.mean() == pytest.approx(5.5, abs=1e-12)
    assert result.messages.dropped["cut"] == 2 * result.slots == 2 * value["cuts"]
    in_peace = load(import_file(path).scenario).simulation().run(result.slots // 2)
    assert in_peace.metrics["error"] < result.metrics["error"] < 1e-4


def test_a_bare_main_gets_the_default_network(script):
    value, result = run_script(script(MAIN))
    assert (value, result.time, result.agents) == ((5, 0, 0), 2, [])
    networks = result.protocol.network, netsim.aio.default_network()
    assert_identical(*(netsim.Simulation(network, Average).run(3) for network in networks))
    assert run_script(script(MAIN), {"network.topology.nodes": 9}, seed=4, replication=2)[0] == (9, 4, 2)


def test_a_scenario_file_beside_the_script_or_a_function(script, tmp_path):
    (tmp_path / "net.toml").write_text('seed = 3\nslots = 1_000_000\nengine = "compiled"\n' + RING)
    value, result = run_script(script(MAIN + "scenario = 'net.toml'"))
    assert (value, result.slots, result.engine) == ((7, 3, 0), 20, "simpy")
    assert run_script(script(FUNCTION), {"seed": 8})[0] == (5, 8, 0)


@pytest.mark.parametrize(
    ("line", "kind", "reason"),
    [
        ("assert sim.now < 1", AssertionError, "the assertion failed\n    assert sim.now < 1"),
        ("assert sim.now < 1, 'too late'", netsim.SimulationError, "too late"),
        (
            "await netsim.aio.wait_until(bool, timeout=0)",
            netsim.SimulationError,
            "the condition did not hold",
        ),
        ("sim.crash(5)", netsim.InputError, "there is no node 5"),
    ],
)
def test_a_failure_is_told_with_its_line(script, line, kind, reason):
    with pytest.raises(kind, match=f"^story.py, line 5, at 2 s: {reason}"):
        run_script(script(MAIN.replace("    return", f"    {line}\n    return")))


@pytest.mark.parametrize(
    ("text", "options", "complaint"),
    [
        ("def main(sim): pass", {}, "async def main"),
        ("async def main(): pass", {}, "async def main"),
        (MAIN, {"engine": "compiled"}, "simpy engine"),
        (MAIN, {"overrides": {"slots": 5}}, "slots has no effect"),
        (MAIN + "scenario = {'duration': '1s'}", {}, "duration has no effect"),
        (MAIN + "scenario = 3", {}, "a name, a path or a dict"),
        (MAIN + "scenario = {'netwrk': {}}", {}, "network"),
        (MAIN + "SCENARIO = 'qd-geant'", {}, "Did you mean 'scenario'"),
        (FUNCTION + "\nscenario = {}", {}, "not both"),
        (FUNCTION, {"overrides": {"slot": "1s"}}, "slot cannot be set"),
        (FUNCTION, {"replication": 1}, "replication cannot be set"),
        (MAIN + "def simulation(seed): pass", {}, "returns a Simulation"),
    ],
)
def test_mistakes_are_named(script, text, options, complaint):
    with pytest.raises(netsim.InputError, match=f"^story.py: .*{complaint}"):
        run_script(script(text), **options)


def test_a_script_may_set_up_logging(script):
    text = "import logging\nlogging.basicConfig(level='INFO', format='<%(message)s>')\n"
    path = script(text + "async def main(sim): logging.info('mine')")
    done = subprocess.run([sys.executable, "-m", "netsim", "run", path], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "<[0.000000 s] mine>\n")


OWN_FOLDERS = """
import protocols.login, scenarios.login, netsim.scenario.registry as registry
assert "qd-geant" in registry.shipped() and "login" not in registry.shipped()
assert registry.protocol_class("average").__name__ == "Average"
"""


def test_a_project_keeps_its_own_protocols_and_scenarios_folders(tmp_path):
    for name in ("protocols", "scenarios"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "login.py").write_text("\nasync def main(sim): pass")
    subprocess.run([sys.executable, "-c", OWN_FOLDERS], cwd=tmp_path, check=True)


def test_a_protocols_file_beside_a_script_hides_nothing(script, tmp_path):
    path = script("from protocols.averaging import Average" + MAIN)
    (tmp_path / "protocols.py").write_text("")
    subprocess.run([sys.executable, "-P", "-m", "netsim", "run", path], capture_output=True, check=True)
