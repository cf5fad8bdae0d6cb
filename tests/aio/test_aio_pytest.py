"""The pytest plugin, used from a project of its own."""

import re
import subprocess
import sys

from netsim.aio import pytest_plugin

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


def run_pytest(folder, *options, files=(ORDINARY, MARKED)):
    (folder / "pytest.ini").write_text("[pytest]\nasyncio_default_fixture_loop_scope = function\n")
    for letter, text in zip("ab", files, strict=False):
        (folder / f"test_{letter}.py").write_text(text)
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


WIDER_FIXTURES = """
import asyncio, pytest, pytest_asyncio

@pytest_asyncio.fixture(scope="session", loop_scope="session")
async def visits():
    yield []

@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def module_loop():
    yield asyncio.get_running_loop()
    await asyncio.sleep(0)

@pytest.mark.asyncio(loop_scope="session")
async def test_before(visits):
    visits.append(asyncio.get_running_loop())

@pytest.mark.netsim(seeds=2)
async def test_simulated(sim, visits, module_loop):
    await asyncio.sleep(3600)
    assert isinstance(module_loop, asyncio.SelectorEventLoop) and not module_loop.is_closed()
    visits.append(sim.seed)

@pytest.mark.netsim(seeds=2, seed=1)
async def test_misspelt(sim):
    pass

@pytest.mark.asyncio(loop_scope="session")
async def test_after(visits):
    assert visits == [asyncio.get_running_loop(), 0, 1]
"""


def test_module_and_session_fixtures_keep_their_own_loop(tmp_path):
    outcomes, output = run_pytest(tmp_path, files=[WIDER_FIXTURES])
    assert [name for name, outcome in outcomes.items() if outcome == "PASSED"] == [
        "test_before",
        "test_simulated[seed0]",
        "test_simulated[seed1]",
        "test_after",
    ], output
    assert output.count("mark.netsim takes seeds=[1], not seed=") >= 2


UNRELATED = """
import pytest

def test_no_fixture_is_added(request):
    with pytest.raises(pytest.FixtureLookupError):
        request.getfixturevalue("sim")
"""
ONE_MARKED = "import pytest\n@pytest.mark.netsim\nasync def test_it(sim): pass"


def test_without_pytest_asyncio_only_marked_tests_complain(tmp_path):
    options = "-p", "no:asyncio", "-W", "default", "--continue-on-collection-errors"
    outcomes, output = run_pytest(tmp_path, *options, files=[UNRELATED, ONE_MARKED])
    assert outcomes == {"test_no_fixture_is_added": "PASSED"}, output
    assert "mark.netsim needs pytest-asyncio" in output


def test_the_hooks_are_of_a_form_that_pluggy_1_0_knows():
    hooks = [
        getattr(member, "pytest_impl", {}) for member in vars(pytest_plugin).values() if callable(member)
    ]
    assert any(hook.get("hookwrapper") for hook in hooks)
    assert not any(hook.get("wrapper") for hook in hooks)
