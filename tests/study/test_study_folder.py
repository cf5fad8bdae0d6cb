"""The study folder: what resumes, what is refused, and what an earlier release stored."""

import json
import random
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pandas as pd
import pytest
from study_support import in_process, probe  # noqa: F401

import netsim
from netsim.study import provenance, read, run, worker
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
    (out / "study.json").write_text(json.dumps({"format": 3}))
    with pytest.raises(netsim.InputError, match="has format 3"):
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


def sql(folder, statement):
    with closing(sqlite3.connect(folder / "runs.sqlite")) as db, db:
        db.execute(statement)


def stored_copy(name, tmp_path):
    shutil.copytree(STORED.with_name(name), tmp_path, dirs_exist_ok=True)
    return tmp_path / "results"


def test_a_folder_with_checksums_opens_and_resumes_whole(tmp_path):
    """Never regenerate this folder either."""
    out = stored_copy("study-format-1-checksums", tmp_path)
    stored = pd.read_csv(out / "runs.csv")
    assert run(tmp_path / "scenario.toml", out).runs.error.tolist() == pytest.approx(stored.error.tolist())


def test_a_folder_of_format_2_with_objects_and_tuning_opens_whole(tmp_path):
    """Nor this one. made_by.py says how it was made."""
    out = stored_copy("study-format-2", tmp_path)
    stored = {path.name: pd.read_csv(path) for path in out.glob("*.csv")}
    page = netsim.report.write(out).read_text("utf-8")
    assert all(
        x in page for x in ("step = 0.3 is the largest", "comparison-lossy.svg", "netsim.load(scenario")
    )
    assert len(stored) == 5
    for name, table in stored.items():
        pd.testing.assert_frame_equal(pd.read_csv(out / name)[table.columns], table)


@pytest.mark.parametrize("name", ["study-format-1", "study-format-1-checksums"])
@pytest.mark.parametrize(
    ("harm", "complaint"),
    [
        (lambda path: path.write_bytes(path.read_bytes()[:-100]), "damaged"),
        (lambda path: path.write_bytes(path.read_bytes()[:-4096]), "damaged"),
        (lambda path: path.write_bytes(b""), r"damaged \(it is empty"),
        (lambda path: path.unlink(), "is missing"),
        ("DELETE FROM runs WHERE replication = 3", "lacks 2 of the runs"),
        ("UPDATE runs SET metrics = json_set(metrics, '$.error', 0.5)", "not as it was saved"),
        ("UPDATE runs SET curve = substr(curve, 9)", "not as it was saved"),
    ],
)
def test_damaged_runs_are_refused_and_left_alone(tmp_path, name, harm, complaint):
    out = stored_copy(name, tmp_path)
    sql(out, harm) if isinstance(harm, str) else harm(out / "runs.sqlite")
    before = contents(out)
    for use in (read, lambda out: run(tmp_path / "scenario.toml", out)):
        with pytest.raises(netsim.InputError, match=complaint):
            use(out)
    assert contents(out) == before


@pytest.mark.parametrize("file", ["runs.sqlite", "study.json"])
def test_a_flipped_bit_is_refused_or_changes_nothing(tmp_path, file):
    def seen():
        study = read(out)
        return repr([study.points, study.scenario, study.notes, *study.run_rows(), *study.curve_rows()])

    out, chance, refused = stored_copy("study-format-1-checksums", tmp_path), random.Random(0), 0
    whole, expected = (out / file).read_bytes(), seen()
    for _ in range(100):
        harmed = bytearray(whole)
        harmed[chance.randrange(len(whole))] ^= 1 << chance.randrange(8)
        (out / file).write_bytes(harmed)
        try:
            assert seen() == expected
        except netsim.InputError:
            refused += 1
    assert refused > 20


def test_the_runs_of_another_study_are_refused(tmp_path):
    scenario = probe(tmp_path, {"replications": 1})
    run(scenario, tmp_path / "a")
    (tmp_path / "probe_helper.py").write_text("OFFSET = 1.0\n")
    run(scenario, tmp_path / "b")
    shutil.copy(tmp_path / "a" / "runs.sqlite", tmp_path / "b")
    with pytest.raises(netsim.InputError, match="its runs are of another study"):
        read(tmp_path / "b")


def test_the_two_files_are_the_study_at_any_time_and_no_old_table_outlives_its_question(tmp_path):
    out, copy = tmp_path / "out", tmp_path / "copy"

    def copy_and_stop(done, needed):
        if done:
            shutil.copytree(out, copy, ignore=lambda _, names: {*names} - {"study.json", "runs.sqlite"})
            raise KeyboardInterrupt

    run(probe(tmp_path, {"replications": 2}), out)
    with pytest.raises(KeyboardInterrupt):
        run(probe(tmp_path, {"replications": 9}), out, progress=copy_and_stop)
    assert len(read(copy).runs) == len(read(out).runs) > 2 and not list(out.glob("*.csv"))


def test_a_helper_that_appears_later_does_not_mix_with_old_runs(tmp_path):
    (tmp_path / "probe_helper.py").write_text(
        "try:\n    from local import OFFSET\nexcept ImportError:\n    OFFSET = 0"
    )
    run(probe(tmp_path, {"replications": 1}), tmp_path / "out")
    (tmp_path / "local.py").write_text("OFFSET = 5")
    with pytest.raises(netsim.InputError, match=r"probe\.py imports has changed"):
        run(probe(tmp_path, {"replications": 2}), tmp_path / "out")


def test_an_edit_in_the_middle_of_a_run_does_not_reach_the_rows(tmp_path, monkeypatch):
    data, measured = tmp_path / "data.txt", worker.measured
    data.write_text("1")

    def edit_once(result, k):
        if k == 1 and data.read_text() == "1":
            data.write_text("2")
            (tmp_path / "probe_helper.py").write_text("OFFSET = 7.0\n")
        return measured(result, k)

    monkeypatch.setattr(worker, "measured", edit_once)
    assert run(probe(tmp_path, {"replications": 8}, sd=0, data=str(data))).runs.value.tolist() == [1] * 8
    # The worker is the same for the next study.
    assert run(probe(tmp_path, {"replications": 1}, sd=0, data=str(data))).runs.value.tolist() == [9]


@pytest.mark.parametrize(
    ("statement", "complaint"),
    [
        ("self.data.write_text(self.data.read_text() + '0')", "a run has changed data.txt"),
        ("__import__('la' + 'te')", "late.py, which the study could not know of"),
    ],
)
def test_a_run_may_not_change_or_add_to_the_inputs(tmp_path, statement, complaint):
    scenario = probe(tmp_path, {"replications": 2}, data=str(tmp_path / "data.txt"))
    (tmp_path / "data.txt").write_text("1")
    (tmp_path / "late.py").write_text("")
    with (tmp_path / "probe.py").open("a") as file:
        file.write(f"        \n    def world(self):\n        {statement}\n")
    with pytest.raises(netsim.InputError, match=complaint):
        run(scenario)


def test_an_installed_protocol_starts_each_run_afresh(tmp_path, monkeypatch):
    (site := tmp_path / "site-packages").mkdir()
    (site / "counting.py").write_text(
        "import netsim\nMADE = []\nclass Base(netsim.Protocol):\n"
        "    def agent(self, node): return MADE.append(node) or netsim.Agent(node)\n"
        "    def metrics(self, state): return {'made': len(MADE)}\n"
    )
    (tmp_path / "probe.py").write_text("import counting\nclass Probe(counting.Base): pass\n")
    monkeypatch.syspath_prepend(site)
    assert run(probe(tmp_path, {"replications": 3})).runs.made.tolist() == [2] * 3


def test_a_worker_with_another_numpy_is_refused(tmp_path, monkeypatch):
    def upgrade(done, needed):
        monkeypatch.setitem(provenance.versions(), "numpy", "99")

    with pytest.raises(netsim.InputError, match="a worker has numpy 99"):
        run(probe(tmp_path, {}), progress=upgrade)


def test_no_metric_takes_the_column_of_another_or_of_the_study(tmp_path):
    names = ["status", "metric_status", "recovery_time", "slots_to_target"]
    scenario = probe(tmp_path, {"replications": 1, "target": 9})
    with (tmp_path / "probe.py").open("a") as file:
        file.write(
            f"    def metrics(self, state): return dict(zip({names}, [1, 2, 3, 4]))\n"
            "    def predict(self, slots): return {'status': slots + 10}\n"
            "    def theory(self): return {'predicted_status': -1}\n"
        )
    study = run(scenario)
    assert [study.runs[f"metric_{name}"].item() for name in names] == [1, 2, 3, 4]
    assert study.summary.predicted_metric_status.item() == 11 and "predicted_status" not in study.summary


@pytest.mark.parametrize(("name", "named"), [("value", None), ("value", "value"), ("seed", "metric_seed")])
def test_a_target_that_is_added_later_sees_between_the_records(tmp_path, name, named):
    def study(**settings):
        scenario = probe(tmp_path, {"replications": 2, **settings}, 20, sd=0, spike_at=7, metric_name=name)
        return scenario | {
            "record_every": "500ms",
            "fault": [{"kind": "cut", "links": [[0, 1]], "at": "600ms"}],
        }

    target, started = {"target": 1} | ({"metric": named} if named else {}), []
    run(study(), tmp_path / "out")
    assert run(study(**target), tmp_path / "out").runs.slots_to_target.tolist() == [10, 10]
    run(study(**target), tmp_path / "out", progress=lambda done, needed: started.append(needed))
    assert not started
