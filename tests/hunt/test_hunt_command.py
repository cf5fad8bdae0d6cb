"""What a hunt writes, says and refuses."""

import asyncio
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from hunt_support import hunt, on

import netsim
from netsim.hunt.drawing import Range, Swarm
from netsim.hunt.folder import failing_data
from netsim.hunt.judge import Rules
from netsim.hunt.settings import HuntSettings
from netsim.hunt.trial import KINDS, Outcome
from netsim.scenario.plain import as_toml

COMMIT = Path(__file__).parent / "planted" / "commit.py"
NARROW = {"faults": ["pause", "cut"], "between": ["115ms", "500ms"], "most_faults": 3}
BROKEN = on({"name": f"{COMMIT}:Planted"}, duration="1s", hunt=NARROW)
MENDED = on({"name": f"{COMMIT}:Planted", "mended": True}, duration="1s")


def command(*words, cwd):
    return subprocess.run([sys.executable, "-m", "netsim", *words], cwd=cwd, capture_output=True, text=True)


def test_two_workers_find_what_one_does_and_it_replays_from_any_folder(tmp_path):
    (home := tmp_path / "my project").mkdir()
    shutil.copy(COMMIT, home)
    (home / "links.csv").write_text("source,target\nboss,ann\nboss,bo\n")
    network = {"topology": {"file": "links.csv"}, "delay": "10ms"}
    (home / "it.toml").write_text(
        as_toml(on({"name": "commit.py:Planted"}, network=network, duration="1s", hunt=NARROW), "")
    )
    hunted = command("hunt", "it.toml", "--out", "out", "--workers", "2", cwd=home)
    assert hunted.returncode == 1 and hunted.stdout.startswith("Found a broken assertion"), hunted.stderr
    alone = hunt(home / "it.toml").finding
    assert tomllib.loads((home / "out/failure.toml").read_text()) == alone.data
    assert (home / "out/timeline.html").read_text("utf-8").startswith("<!doctype html>")
    again = command("run", "my project/out/failure.toml", cwd=tmp_path)
    assert again.returncode == 1 and alone.failure.headline in again.stderr


def test_every_drawn_fault_ends_by_half_time_and_reads_back_as_the_same_run():
    scenario, kinds = netsim.load("raft", {"engine": "simpy", "duration": "1s"}), set()
    swarm = Swarm(
        Range(
            HuntSettings(most_faults=20), scenario.network, Outcome("passed", 1, sent=500, mean_delay=0.03)
        ),
        0,
        1.0,
        may_shorten=True,
    )
    for trial in map(swarm, range(300)):
        assert all(0 <= each.at < each.until <= min(0.5, trial.length) for each in trial.timed())
        if kinds != (kinds := kinds | {each.kind for each in trial.faults}):
            text = as_toml(failing_data(scenario, trial, Outcome("error"), Rules(None)), "a\x00\nb")
            read = netsim.load(tomllib.loads(text)).run()
            sim = scenario.varied(trial.seed, [each.fault() for each in trial.timed()], trial.clocks())
            drawn = sim.run(duration=trial.length)
            assert repr((read.records, read.faults, read.mean_delay)) == repr(
                (drawn.records, drawn.faults, drawn.mean_delay)
            )
    assert kinds == set(KINDS)


def test_with_nothing_found_it_counts_the_faults_that_fired():
    async def brief(sim):
        await asyncio.sleep(1)

    done = hunt(MENDED, runs=7, overrides={"hunt.most_faults": 1, "hunt.faults": ["pause"]})
    assert done.coverage.faults == {"pause": 7}
    assert "nothing found in 7 runs" in str(done) and "7 faults fired: 7 pause." in str(done)
    with pytest.raises(netsim.SimulationError, match=r"(?s)before its first fault.*0 faults fired"):
        hunt({"script": brief, "hunt": {"between": ["2s", "3s"], "faults": ["cut"]}}, runs=3)


def test_nothing_in_the_folder_is_lost(tmp_path):
    for name in ("failure.toml", "timeline.html", "notes.txt"):
        (tmp_path / name).write_text("mine")
    assert "is left as it was" in str(hunt(MENDED, tmp_path, runs=1))
    assert "Moved the earlier" in str(hunt(BROKEN, tmp_path))
    assert "Moved" not in str(hunt(BROKEN, tmp_path))
    kept = ["earlier-1/failure.toml", "earlier-1/timeline.html", "notes.txt"]
    assert [(tmp_path / name).read_text() for name in kept] == ["mine"] * 3


def test_ctrl_c_keeps_the_best_so_far(tmp_path):
    def interrupt(stage, done, most):
        if stage.startswith("shrinking"):
            raise KeyboardInterrupt

    with pytest.raises(netsim.hunt.Interrupted) as stopped:
        hunt(BROKEN, tmp_path, progress=interrupt)
    assert stopped.value.hunt.finding.is_verified and "before it was stopped" in str(stopped.value.hunt)
    with pytest.raises(AssertionError, match="one committed"):
        netsim.load(tmp_path / "failure.toml").run()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"hunt.runs": 0}, "hunt.runs: should be greater"),
        ({"hunt.rnus": 5}, "Did you mean 'runs'"),
        ({"hunt.faults": ["crahs"]}, "Did you mean 'crash'"),
        ({"hunt.nodes": [9]}, "hunt.nodes: "),
        ({"hunt.metric": "eror"}, "Did you mean 'error'"),
        ({"hunt.between": ["1s", "1h"]}, "beyond the end of the run"),
        ({"hunt.faults": ["drift"], "network.clocks.drift": 0.1}, "has clocks of its own"),
        ({"slots": 1}, "even with no faults, error ends at"),
        ({"study.replications": 2}, "no effect on a hunt"),
        ({"expect.metric": "error"}, "expect.at_most: this is required"),
    ],
)
def test_bad_settings_are_refused(overrides, message):
    with pytest.raises(netsim.InputError, match=message):
        hunt(on({"name": "average"}, network={"topology": {"kind": "path", "nodes": 3}}), overrides=overrides)


def test_a_run_that_fails_with_no_faults_is_explained():
    cut = {"kind": "partition", "groups": [[1]], "at": "125ms"}
    with pytest.raises(netsim.SimulationError, match=r"(?s)fails with no faults.*one committed.*last events"):
        hunt(BROKEN | {"fault": [cut]})


def test_a_study_tells_of_its_failed_runs_first(tmp_path):
    cut = {"kind": "partition", "groups": [[1]], "at": "1s"}
    study = {"replications": 1, "sweep": {"fault[0].at": ["900ms", "125ms"]}}
    (tmp_path / "it.toml").write_text(as_toml(BROKEN | {"fault": [cut], "study": study}, ""))
    done = command("study", "it.toml", "--out", "out", "--workers", "1", cwd=tmp_path)
    told = done.stderr[done.stderr.index("1 of 2 runs failed") :]
    replay = """netsim run it.toml --set 'fault[0].at="125ms"' --replication 0"""
    assert done.returncode == 1
    assert all(part in told for part in ("seed 0 at 0.31 s", "on node 1", "The last events", replay))
    assert "sends to 1: 'prepare'" in (tmp_path / "out/failed-run.txt").read_text("utf-8")
    assert (tmp_path / "out/failed-run.html").exists()
    assert netsim.study.read(tmp_path / "out").findings[0].startswith("1 of 2 runs failed")


def test_a_scripts_objects_and_default_paths_are_found_from_the_written_file(tmp_path):
    (tmp_path / "word.txt").write_text("lost")
    (tmp_path / "it.py").write_text(
        "import asyncio, pathlib, networkx, netsim\n"
        "scenario = {'network': netsim.Network(networkx.path_graph(2))}\n"
        "async def main(sim, file=pathlib.Path('word.txt')):\n"
        "    await asyncio.sleep(1)\n"
        "    return {file.read_text(): len(sim.result().faults)}\n"
    )
    finding = hunt(
        tmp_path / "it.py", tmp_path / "out", overrides={"hunt": {"metric": "lost", "limit": 0}}
    ).finding
    assert (finding.kind, len(finding.faults)) == ("wrong answer", 1)
    with pytest.raises(AssertionError, match="lost ends at 1"):
        netsim.load(tmp_path / "out/failure.toml").run()
