"""What `netsim run` and pytest print and keep when a run fails."""

import shlex
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from netsim.cli.app import app

AGENT = """
import netsim

class Fragile(netsim.Agent):
    def on_slot_start(self, net):
        net.broadcast({"slot": net.slot})

    def on_message(self, net, sender, news):
        print("heard")
        if net.random() < 0.05:
            raise LookupError("unlucky")
"""
SCENARIO = (
    'slots = 99\nnetwork.topology = { kind = "ring", nodes = 3 }\nprotocol.name = "fragile.py:Fragile"\n'
)
SCRIPT = """
import asyncio

async def main(sim):
    await asyncio.sleep(2)
    sim.log("so far so good")
    sim.crash(3)
    assert sim.now < 1, "too late"
"""


def command(*words):
    outcome = CliRunner().invoke(app, words)
    assert outcome.exit_code == 1 and isinstance(outcome.exception, SystemExit), outcome.exception
    return outcome


@pytest.mark.parametrize("engine", ["simpy", "hybrid"])
def test_a_failed_scenario_is_told_kept_and_repeated(tmp_path, monkeypatch, engine):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fragile.py").write_text(AGENT)
    (tmp_path / "my run.toml").write_text(SCENARIO)
    (out := tmp_path / "out").mkdir()
    (out / "result.json").write_text("of an earlier run")
    options = "--seed", "4", "--replication", "1", "--set", "network.delay=7ms", "--engine", engine
    first = command("run", "my run.toml", *options, "--out", "out")
    error, headline, *rest = first.stderr.splitlines()
    assert error == "error: LookupError: unlucky" and headline.startswith(
        "Failed with seed 4, replication 1, at "
    )
    assert 'fragile.py", line 11, in on_message' in rest[2]
    events = (out / "events.txt").read_text()
    assert first.stdout.count("heard") == events.count("receives") and "sends to 1: {'slot': 0}" in events
    assert not (out / "result.json").exists() and (out / "failure.txt").read_text() in first.stderr
    again = command(*shlex.split(rest[-2].removeprefix("To repeat it: netsim")))
    assert again.stderr.splitlines()[:2] == [error, headline] and "receives from" in again.stderr


def test_a_failed_script_is_told(tmp_path):
    (script := tmp_path / "story.py").write_text(SCRIPT)
    text = command("run", str(script)).stderr
    assert (
        text.startswith("error: story.py, line 8, at 2 s: too late") and "Failed with seed 0 at 2 s" in text
    )
    assert "so far so good" in text and "Faults in force: crash 3" in text


def test_pytest_shows_the_last_events_and_a_command_that_works(tmp_path):
    marks = '@pytest.mark.parametrize("case", ["a b"])\n@pytest.mark.netsim(seeds=2)\n'
    test = SCRIPT.replace("async def main(sim)", f"import pytest\n{marks}async def test_it(sim, case)")
    (tmp_path / "test_it.py").write_text(test)

    def output(*words):
        return subprocess.run(
            [sys.executable, "-m", *words], cwd=tmp_path, capture_output=True, text=True
        ).stdout

    first = output("pytest")
    assert first.count("logs: so far so good") == 2
    (line,) = (each for each in first.splitlines() if each.startswith("pytest ") and each.endswith("=1"))
    again = output(*shlex.split(line))
    assert "1 failed" in again and "Failed with seed 1 at 2 s" in again
