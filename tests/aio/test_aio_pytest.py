"""The pytest plugin, used from a project of its own."""

import re
import subprocess
import sys

ORDINARY = """
import asyncio, sys, pytest

def test_nothing_heavy_is_loaded():
    assert not {"numpy", "simpy", "netsim.run.simulation"} & set(sys.modules)

@pytest.mark.asyncio
async def test_stock_loop():
    assert isinstance(asyncio.get_running_loop(), asyncio.SelectorEventLoop)
"""

MARKED = """
import asyncio, pytest, pytest_asyncio

def pair(seed):
    import netsim
    from netsim.network.generators import path
    return netsim.Simulation(netsim.Network(path(nodes=2)), seed=seed)

@pytest_asyncio.fixture
async def warmed_up(sim):
    await asyncio.sleep(60)
    yield sim.now
    await asyncio.sleep(60)

@pytest.mark.netsim(seeds=2)
@pytest.mark.parametrize("hours", [1, 2])
async def test_time(sim, warmed_up, hours):
    await asyncio.sleep(3600 * hours)
    assert (warmed_up, sim.now, sim.network.topology.nodes) == (60, 60 + 3600 * hours, 5)

@pytest.mark.netsim(simulation=pair, seeds=[3, 7])
async def test_unlucky(sim):
    await asyncio.sleep(2.5)
    assert sim.network.topology.nodes == 2
    assert sim.seed != 7

@pytest.mark.netsim(seeds=1)
async def test_stuck():
    await asyncio.Event().wait()

@pytest.mark.netsim(seeds=1, slot=0.5)
class TestClass:
    @pytest.mark.asyncio
    async def test_method(self, sim):
        assert sim.slot == 0.5

    def test_plain(self):
        assert asyncio._get_running_loop() is None

@pytest.mark.asyncio
async def test_stock_loop_afterwards():
    assert isinstance(asyncio.get_running_loop(), asyncio.SelectorEventLoop)
"""


def run_pytest(folder, *options):
    (folder / "pytest.ini").write_text("[pytest]\nasyncio_default_fixture_loop_scope = function\n")
    (folder / "test_a.py").write_text(ORDINARY)
    (folder / "test_b.py").write_text(MARKED)
    command = [sys.executable, "-m", "pytest", "-v", "--strict-markers", "-W", "error", *options]
    output = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120).stdout
    return dict(re.findall(r"^test_.\.py::(\S+) ([A-Z]+)", output, re.MULTILINE)), output


def test_marked_tests_run_for_each_seed_and_others_are_left_alone(tmp_path):
    outcomes, output = run_pytest(tmp_path)
    failed = {name for name, outcome in outcomes.items() if outcome != "PASSED"}
    assert failed == {"test_unlucky[seed7]", "test_stuck"}, output
    assert {"test_stock_loop", "test_stock_loop_afterwards", "test_unlucky[seed3]"} < outcomes.keys()
    assert len(outcomes) == 12
    assert "Failed with seed 7 at 2.5 s of simulated time. To repeat it, add --netsim-seed=7" in output
    assert re.search(r"test_stuck \(.*test_b.py:\d+\) awaits Event.wait", output)


def test_a_seed_can_be_repeated_in_auto_mode_too(tmp_path):
    outcomes, output = run_pytest(
        tmp_path, "--netsim-seed=7", "--asyncio-mode=auto", "-k", "unlucky or stock"
    )
    assert list(outcomes.values()) == ["PASSED", "FAILED", "PASSED"]
    assert "Failed with seed 7" in output
