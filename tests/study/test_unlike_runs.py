"""The runs of a study may differ in their notes, and its points in their metrics."""

import sqlite3
from contextlib import closing

import pytest
from study_support import in_process, probe  # noqa: F401

from netsim.core.errors import InputError
from netsim.study import run, worker

NAME = "protocol.metric_name"
UNLIKE = """
from probe import Probe

class Unlike(Probe):
    leads: bool = False

    def metrics(self, state):
        self._z = state.agents[0].z
        return ({"lead": 0.0} if self.leads else {}) | super().metrics(state)

    def notes(self):
        return ["Always."] + [f"It drew {self._z:.3f}."] * (self._z < self.other)
"""


def unlike(folder, study, **settings):
    (folder / "unlike.py").write_text(UNLIKE)
    return probe(folder, study, name=f"{folder / 'unlike.py'}:Unlike", **settings)


def test_a_note_of_later_replications_is_shown_as_theirs(tmp_path):
    drawn = run(probe(tmp_path, {"replications": 20})).runs.value
    later = drawn[drawn < drawn[0]]
    assert len(later) > 1
    assert list(run(unlike(tmp_path, {"replications": 20}, other=drawn[0])).notes) == [
        "Always.",
        f"In some runs, such as replication {later.index[0]}: It drew {later.iloc[0]:.3f}.",
    ]


def test_the_metric_may_be_one_of_a_later_point_only(tmp_path):
    asked = {"replications": 4, "metric": "b", "maximise": ["a"], "sweep": {NAME: ["a", "b"]}}
    for _ in "first", "resumed":
        runs = run(probe(tmp_path, asked), tmp_path / "out").runs
        assert runs.b.notna().tolist() == [False] * 4 + [True] * 4


def test_a_metric_of_no_point_is_refused_early(tmp_path):
    asked, done = {"replications": 200, "metric": "c", "sweep": {NAME: ["a", "b"]}}, []
    with pytest.raises(InputError, match="no metric is named 'c'"):
        run(probe(tmp_path, asked), progress=lambda count, needed: done.append(count))
    assert max(done) < 20


def test_the_target_is_followed_where_its_metric_is_not_the_first(tmp_path, monkeypatch):
    asked = {"replications": 2, "target": 1, "sweep": {"protocol.leads": [False, True]}}
    scenario = unlike(tmp_path, asked, slots=100, sd=0, spike_at=53)
    study = run(scenario, tmp_path / "out")
    assert 53 not in set(study.curves.slot)
    assert study.runs.slots_to_target.tolist() == [56] * 4
    monkeypatch.delattr(worker, "_run")
    assert run(scenario, tmp_path / "out").runs.equals(study.runs)


def test_extremes_that_nobody_followed_take_no_room(tmp_path):
    run(probe(tmp_path, {"replications": 1}, slots=100), tmp_path / "out")
    with closing(sqlite3.connect(tmp_path / "out" / "runs.sqlite")) as db:
        assert "highest:" not in db.execute("SELECT columns FROM runs").fetchone()[0]
