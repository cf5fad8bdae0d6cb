"""The pytest mark hunts, and prints a command that repeats what it found."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

TESTS = f"""
import asyncio, sys
import networkx as nx, pytest, netsim
sys.path.insert(0, {str(Path(__file__).parent / "planted")!r})
import bank

network = netsim.Network(nx.path_graph(2), delay=netsim.Constant(0.01))
made = []

@pytest.fixture(scope="module")
def shared():
    made.append(1)

@pytest.fixture
def fresh(tmp_path):
    return []

@pytest.mark.parametrize("mended", [False, True])
@pytest.mark.netsim(network, hunt={{"runs": 40, "most_faults": 4}})
async def test_bank(sim, mended, shared, fresh):
    assert not fresh and len(made) == 1
    fresh.append(1)
    await bank.main(sim, mended)

@pytest.mark.netsim(hunt={{"faults": ["crahs"]}})
async def test_misspelt():
    await asyncio.sleep(1)

@pytest.mark.netsim(hunt=True)
def test_not_async():
    pass

@pytest.mark.netsim(hunt=True)
async def test_fails_only_at_first():
    made.append(1)
    assert len(made) > 2

@pytest.mark.netsim(hunt=2)
async def test_error_in_a_callback():
    asyncio.get_running_loop().call_soon([].pop)
    await asyncio.sleep(1)
"""


def test_the_mark_hunts(tmp_path):
    def run(*words):
        return subprocess.run(
            [sys.executable, "-m", *words], cwd=tmp_path, capture_output=True, text=True
        ).stdout

    (tmp_path / "test_it.py").write_text(TESTS)
    said = run("pytest")
    assert "3 failed, 3 passed, 1 error" in said and "Did you mean 'crash'" in said, said
    assert "so no hunt was made" in said and "No hunt was made: with no faults, AssertionError" in said
    assert re.search("2 runs may hide a failure.*IndexError", said)
    assert re.search(r"Found a broken assertion, with seed \d+ and 1 fault", said)
    assert "test_bank[True]: nothing found. 40 runs covered" in said
    again = run(*shlex.split(re.search(r"^pytest .*--netsim-faults.*", said, re.MULTILINE)[0]))
    assert "1 failed in" in again and re.search(r"Failed with seed \d+ at .*", said)[0] in again
