"""The study folder: what resumes, what is refused, and what an earlier release stored."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from study_support import in_process, probe  # noqa: F401

import netsim
from netsim.study import provenance, read, run
from netsim.study.store import locked

STORED = Path(__file__).parents[1] / "stored" / "study-format-1"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in (".csv", ".json")}


def test_more_replications_or_points_reuse_the_finished_runs(tmp_path):
    log, out = tmp_path / "log", tmp_path / "out"

    def runs_made(replications, shifts, folder=out, **more):
        log.write_text("")
        settings = {"replications": replications, "sweep": {"protocol.shift": shifts}, **more}
        run(probe(tmp_path, settings, log=str(log)), folder)
        return len(log.read_text().splitlines())

    assert runs_made(2, [0, 1]) == 4
    assert runs_made(2, [1.0, 0], target=0.5) == 0
    assert runs_made(3, [0, 1, 2]) == 5
    assert runs_made(1, [2]) == 0 and len(read(out).runs) == 1
    assert runs_made(3, [0, 1, 2]) == 0 and runs_made(3, [0, 1, 2], tmp_path / "fresh") == 9
    assert contents(out) == contents(tmp_path / "fresh")


@pytest.mark.parametrize("change", ["scenario", "data.txt", "probe.py", "probe_helper.py", "netsim"])
def test_a_change_never_mixes_with_old_results_nor_overwrites_them(tmp_path, monkeypatch, change):
    (tmp_path / "data.txt").write_text("1")
    scenario, out = probe(tmp_path, {"replications": 2}, data=str(tmp_path / "data.txt")), tmp_path / "out"
    run(scenario, out)
    before = contents(out)
    if change == "scenario":
        scenario["protocol"]["sd"], complaint = 2, "protocol.sd was unset and is now 2"
    elif change == "netsim":
        monkeypatch.setattr(provenance, "_source_digest", lambda package: "another")
        complaint = "the source of the package netsim has changed"
    else:
        (tmp_path / change).write_text((tmp_path / change).read_text() + "\n")
        complaint = f"{change} has changed"
    with pytest.raises(netsim.InputError, match=complaint):
        run(scenario, out, overrides={"study.replications": 3})
    assert contents(out) == before and len(read(out).runs) == 2


def test_a_study_in_which_every_run_failed_can_be_mended_in_place(tmp_path):
    assert set(run(probe(tmp_path, {}, raises_above=-99), tmp_path / "out").runs.status) == {"failed"}
    assert set(run(probe(tmp_path, {}), tmp_path / "out").runs.status) == {"ok"}


def test_an_interrupted_study_says_so_and_resumes(tmp_path):
    def interrupt(done, needed):
        if done:
            raise KeyboardInterrupt

    scenario = probe(tmp_path, {"replications": 5, "sweep": {"protocol.shift": [0, 1]}})
    with pytest.raises(KeyboardInterrupt):
        run(scenario, tmp_path / "out", progress=interrupt)
    part = read(tmp_path / "out")
    assert 0 < len(part.runs) == part.summary.runs.sum() < 10 and "unfinished" in part.findings[0]
    pd.testing.assert_frame_equal(run(scenario, tmp_path / "out").runs, run(scenario).runs)


def test_folders_that_are_busy_foreign_damaged_or_newer_are_refused(tmp_path):
    scenario, out = probe(tmp_path, {"replications": 1}), tmp_path / "out"
    with locked(out), pytest.raises(netsim.InputError, match="in use by another"):
        run(scenario, out)
    (out / "runs.csv").write_text("mine")
    with pytest.raises(netsim.InputError, match="not ours to replace"):
        run(scenario, out)
    assert (out / "runs.csv").read_text() == "mine"
    (out / "runs.csv").unlink()
    run(scenario, out)
    (out / "runs.sqlite").write_bytes(b"nonsense" * 100)
    with pytest.raises(netsim.InputError, match="damaged"):
        run(scenario, out)
    (out / "study.json").write_text(json.dumps({"format": 2}))
    with pytest.raises(netsim.InputError, match="has format 2"):
        read(out)


def test_a_folder_of_format_1_opens_reports_and_resumes_whole(tmp_path):
    """Never regenerate this folder: it stands for what users have stored."""
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    out, started = tmp_path / "results", []
    stored = {name: pd.read_csv(out / name) for name in ("runs.csv", "summary.csv", "curves.csv")}
    assert read(out).runs.error.tolist() == pytest.approx(stored["runs.csv"].error.tolist())
    assert "the mean error rises" in netsim.report.write(out).read_text(encoding="utf-8").lower()
    run(tmp_path / "scenario.toml", out, progress=lambda done, needed: started.append(needed))
    assert not started
    for name, table in stored.items():
        pd.testing.assert_frame_equal(pd.read_csv(out / name)[table.columns], table)
