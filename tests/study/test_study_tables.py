"""Each column has one meaning, each run counts once, and a positive mean has a positive interval."""

import math

import numpy as np
import pytest
from scipy import stats
from study_support import in_process, probe  # noqa: F401

from netsim import InputError
from netsim.report.study_tables import summary
from netsim.study import run, statistics
from netsim.study.evidence import Evidence
from netsim.study.findings import findings
from netsim.study.measuring import Run
from netsim.study.outcomes import Outcomes
from netsim.study.plan import Point
from netsim.study.questions import question_of
from netsim.study.settings import StudySettings

NAMED = """
from protocols.averaging import Average

class Named(Average):
    def metrics(self, state):
        return {name: 10.0 + n for n, name in enumerate(%r)}

    def predict(self, slots):
        return {"x_mean": -7.0}
"""
RING = {"slots": 4, "network": {"topology": {"kind": "ring", "nodes": 5}}, "protocol": {"name": "average"}}


def test_no_name_of_a_users_overwrites_a_column(tmp_path):
    clashing = ["error_median", "sent_median", "failed_share", "network.failure.p"]
    names = [*clashing, "metric_error_median", "predicted_x"]
    (tmp_path / "named.py").write_text(NAMED % names)
    scenario = RING | {"study": {"replications": 6, "sweep": {"network.failure.p": [0.2, 0.5]}}}
    plain, named = run(scenario), run(scenario | {"protocol": {"name": f"{tmp_path}/named.py:Named"}})
    for table in ("runs", "summary", "curves"):
        ours = getattr(plain, table).filter(regex="^(?!predicted_|limit_)")
        assert getattr(named, table)[ours.columns].equals(ours)
    columns = ["metric_metric_error_median", *(f"metric_{name}" for name in clashing[1:]), *names[4:]]
    for value, column in enumerate(columns, start=10):
        assert {*named.runs[column], *named.summary[f"{column}_low"], *named.curves[f"{column}_mean"]} == {
            value
        }
    assert set(named.differences.metric) >= set(columns)
    assert {*named.summary.theory_predicted_x_mean, *named.curves.theory_predicted_x_mean} == {-7}


def test_runs_that_points_share_are_counted_once(tmp_path):
    question = {"samples": 8, "ranges": {"protocol.shift": [0, 3], "protocol.other": [0, 1]}}
    log = tmp_path / "log"
    study = run(probe(tmp_path, {"replications": 2, "sensitivity": question}, log=str(log)))
    made = len(log.read_text().splitlines())
    assert len(study.runs) == study.summary.runs.sum() == made < 48 and study.extent.startswith(
        f"{made} runs"
    )
    assert study.answer.mu_star.tolist() == pytest.approx([3, 1])
    twins = run(
        probe(tmp_path, {"replications": 3, "cases": [{"name": "a"}, {"name": "b"}]}, raises_above=-99)
    )
    assert twins.extent == "3 runs at 2 points" and "3 of 3 runs failed" in twins.findings[0]


def test_a_delay_is_that_of_the_runs_that_had_one():
    network = {"topology": {"kind": "path", "nodes": 2}, "loss": 0.9, "delay": "10ms"}
    study = run(RING | {"network": network, "study": {"replications": 20}})
    assert 0 < study.runs.mean_delay.isna().sum() < 20
    assert study.summary[["mean_delay_mean", "mean_delay_median"]].iloc[0].tolist() == pytest.approx(
        [0.01] * 2
    )


def test_message_counts_are_blank_where_a_run_failed(tmp_path):
    row = run(probe(tmp_path, {"replications": 21}, raises_above=0.8)).summary.iloc[0]
    assert 0 < row.failed < 10 and math.isnan(row.sent_mean) and math.isnan(row.sent_median)


@pytest.mark.parametrize("runs", [2, 3, 6, 20])
@pytest.mark.parametrize(
    ("law", "never_negative"),
    [(stats.lognorm(1.5), True), (stats.poisson(0.5), True), (stats.expon(), False), (stats.norm(), False)],
)
def test_keeping_an_interval_above_zero_costs_it_almost_no_coverage(law, never_negative, runs):
    values = law.rvs((runs, 20_000), random_state=0).astype(float)
    kept, students = statistics.mean_of_metric(values, never_negative), statistics.mean(values)
    covered = [np.mean((each.low <= law.mean()) & (law.mean() <= each.high)) for each in (kept, students)]
    assert covered[0] >= covered[1] - 0.005
    if never_negative or (runs >= 6 and values.min() > 0):
        assert (kept.low[kept.value > 0] > 0).all()


def test_the_tables_keep_a_skewed_error_above_zero():
    network = RING["network"] | {"failure": 0.5}
    study = run(RING | {"slots": 60, "network": network, "study": {"replications": 2}})
    assert statistics.mean(study.runs.error.to_numpy()).low < 0
    assert study.summary.error_low[0] > 0 and (study.curves.error_low > 0).all()


def test_a_time_to_target_says_how_late_it_may_be(tmp_path):
    scenario = probe(tmp_path, {"replications": 1, "target": 0.0205}, slots=80, sd=0, fall=1)
    # 1/(slot + 1) is on target from slot 48, between the records at 45 and 50.
    study = run(scenario)
    assert study.runs[["slots_to_target", "target_resolution"]].iloc[0].tolist() == [50, 0.5]
    assert "took about 50 slots" in study.findings[-1] and "late by at most 0.5 s" in study.findings[-1]


SPENDING = """
from probe import Probe

class Spending(Probe):
    def metrics(self, state):
        return super().metrics(state) | {"fuel_used": 3 * state.slot + 1, "seconds": 0}
"""


def spending(folder, **study):
    scenario = probe(folder, {"replications": 1} | study, slots=80, sd=0, fall=1)
    (folder / "spending.py").write_text(SPENDING)
    scenario["protocol"]["name"] = f"{folder / 'spending.py'}:Spending"
    return scenario


def test_a_time_to_target_is_reported_in_the_effort_asked_for(tmp_path):
    study = run(spending(tmp_path, target=0.0205, effort="fuel_used", sweep={"protocol.shift": [0, 1]}))
    assert study.runs.slots_to_target.tolist() == [50, math.inf]
    assert study.runs.fuel_used_to_target.tolist() == [151, math.inf]
    assert "took about 151 fuel used" in study.findings[-1]
    assert dict(summary(study, 2).columns)["median fuel used to target"] == ["about 151", "never"]
    assert "fuel_used_to_target" not in study.recorded


@pytest.mark.parametrize(
    ("target", "effort", "cause"),
    [(None, "fuel_used", "without target"), (1, "fuel_use", "fuel_used"), (1, "seconds", "is taken")],
)
def test_an_effort_that_cannot_be_measured_is_refused(tmp_path, target, effort, cause):
    with pytest.raises(InputError, match=f"effort: .*{cause}"):
        run(spending(tmp_path, target=target, effort=effort))


@pytest.mark.parametrize(("sign", "highest", "slot"), [(1, 1, 2), (-1, 1, 1), (1, math.nan, 2)])
def test_an_excursion_between_records_counts_against_the_target(sign, highest, slot):
    class Stored:
        def curves(self, key, replications):
            columns = ["slot", "time", "sent", "x", "lowest:x", "highest:x"]
            yield columns, np.array([[0, 0, 0, 0, -1, 0], [1, 1, 1, 0, 0, highest], [2, 2, 2, 0, 0, 0]])

    settings = StudySettings(maximise=["x"] * (sign < 0), target=sign / 2)
    outcomes = Outcomes([Run(0, "ok", metrics={"x": 0}, counts={"sent": 2})], Point({}, {}, "", 1), settings)
    outcomes.time_to_target(Stored(), "x", sign / 2)
    assert outcomes.raw("slots_to_target").tolist() == [slot]
    said = findings(Evidence(settings, [outcomes]), question_of(settings), [])[-1]
    assert ("may be wrong" in said) == math.isnan(highest) != ("late by at most 1 s" in said)


@pytest.mark.parametrize("last_slot", [1, 2])
def test_a_time_to_target_from_records_alone_is_doubted_if_they_skip_slots(last_slot):
    class Stored:
        def curves(self, key, replications):
            yield ["slot", "time", "sent", "x"], np.array([[0, 0, 0, 0], [last_slot, last_slot, 2, 0]])

    settings = StudySettings(target=0.5)
    outcomes = Outcomes([Run(0, "ok", metrics={"x": 0}, counts={"sent": 2})], Point({}, {}, "", 1), settings)
    outcomes.time_to_target(Stored(), "x", 0.5)
    said = findings(Evidence(settings, [outcomes]), question_of(settings), [])[-1]
    assert ("may be wrong" in said) == (last_slot == 2)
