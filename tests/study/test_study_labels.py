"""A point runs what its labels say, and what is told of it holds of its runs."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from made_up_study import X, made_up
from study_support import in_process, probe  # noqa: F401

import netsim
from netsim.core.errors import InputError
from netsim.study import read, run
from netsim.study.evidence import Evidence
from netsim.study.findings import findings
from netsim.study.measuring import Run
from netsim.study.outcomes import Outcomes
from netsim.study.plan import Plan
from netsim.study.questions import question_of

RING = {"slots": 5, "network": {"topology": {"kind": "ring", "nodes": 4}}, "protocol": {"name": "average"}}
TOLD = """
from probe import Probe

class Told(Probe):
    stops_above: float = 1e9

    def diverged(self, state):
        return state.slot >= 97 and state.agents[0].z > self.stops_above

    def notes(self):
        return ["a note"]

    def predict(self, slots):
        return {"value": 1.0 * slots}
"""


@pytest.mark.parametrize(
    ("study", "overrides", "message"),
    [
        ({"sweep": {"network.loss": [0.1, 0.2], X: [0.5]}}, {}, "set the same thing"),
        ({"sweep": {"network.loss": [0.1, 0.2]}, "cases": [{X: 0.5}]}, {}, "set the same thing"),
        ({"sweep": {X: [0.1, 0.2]}}, {"network.loss": 0.5}, "would have no effect"),
        ({"sweep": {"slots": [1, 2]}}, {"duration": "9s"}, "would have no effect"),
        ({"cases": [{"name": "a", X: 0.1}], "baseline": {"name": "a", X: 1}}, {}, "the name of a case"),
    ],
)
def test_no_value_is_listed_that_did_not_run(study, overrides, message):
    with pytest.raises(InputError, match=message):
        run(RING | {"study": study}, overrides=overrides)


def test_another_source_of_topology_keeps_the_keys_set_with_it():
    scenario = RING | {"network": {"topology": {"edges": [[0, 1]]}}}
    overrides = {"network.topology.nodes": 7, "network.topology.kind": "ring"}
    assert netsim.load(scenario, overrides).network.topology.nodes == 7


def test_a_baseline_with_the_name_of_a_case_is_that_case(tmp_path):
    cases = [{"name": "far", "protocol.shift": 5}, {"name": "near", "protocol.shift": 2}]
    study = run(probe(tmp_path, {"replications": 2, "cases": cases, "baseline": {"name": "near"}}))
    assert study.summary.case.tolist() == ["far", "near"]
    assert study.differences["mean"].tolist() == pytest.approx([3])


def test_percentages_are_quantities():
    study = run(RING | {"study": {"replications": 1, "sweep": {X: ["50%", 0, "5%", 0.2]}}})
    assert (study.layout.unit, study.layout.position) == ("%", {0: 0, "5%": 5, 0.2: 20, "50%": 50})

    def answer(between):
        asked = {"key": X, "between": between, "limit": 0.2, "steps": 3}
        return run(RING | {"study": {"replications": 1, "breaking_point": asked}}).answer.value.item()

    assert answer([0, "80%"]) == pytest.approx(100 * answer([0, 0.8]))


@pytest.mark.parametrize("bad", ["raises_above", "stops_above"])
def test_a_bad_first_run_costs_a_point_no_notes_theory_or_records(tmp_path, bad):
    for seed in range(9):
        draws = run(probe(tmp_path, {"replications": 2}) | {"seed": seed}).runs.value
        if draws[0] > draws[1]:
            break
    (tmp_path / "told.py").write_text(TOLD)
    scenario = probe(tmp_path, {"replications": 2}, slots=100, **{bad: draws.mean()})
    scenario["protocol"]["name"] = f"{tmp_path / 'told.py'}:Told"
    study = run(scenario | {"seed": seed, "record_every": "1s"})
    assert study.runs.status[0] != "ok" == study.runs.status[1]
    assert study.notes == {"a note": [0]} and study.summary.predicted_value.item() == 100
    assert study.curves.slot.tolist() == study.curves.predicted_value.tolist() == list(range(0, 101, 10))


def test_a_point_without_the_metric_has_not_missed_the_target(tmp_path):
    settings = {"replications": 2, "target": 99, "cases": [{}, {"protocol.metric_name": "other"}]}
    study = run(probe(tmp_path, settings))
    assert math.isnan(study.summary.reached_share[1]) and math.isnan(study.summary.slots_to_target_median[1])
    assert "2 of 2 runs reached" in (text := " ".join(study.findings)) and "never" not in text


@pytest.mark.parametrize("most", [1, 2, 3, 10])
def test_morris_gives_a_whole_number_the_effect_of_its_range(tmp_path, most):
    ranges = {"protocol.count": [0, most], "protocol.shift": [0, 1.25]}
    study = run(probe(tmp_path, {"replications": 1, "sensitivity": {"samples": 4, "ranges": ranges}}, sd=0))
    found = dict(zip(study.answer.key, study.answer.mu_star, strict=True))
    assert found == pytest.approx({"protocol.count": most, "protocol.shift": 1.25})


def test_a_breaking_point_of_one_run_is_not_sure_in_the_table_either():
    text, (row,) = made_up("breaking point", lambda x, k: 1.1 * x, replications=1)
    assert row["outcome"] == "breaks above, but not surely" and "between probes at 0.4375 and 0.5;" in text


def test_critical_links_with_more_runs_are_not_ranked_higher_for_that():
    plan = Plan(netsim.load(RING | {"study": {"critical": "links", "replications": 20}}))
    (question := question_of(plan.settings)).begin(plan)
    outcomes = [
        Outcomes(
            [Run(k, "diverged" if k < bad else "ok", "", {"error": 1}, {"sent": 1}) for k in range(runs)],
            point,
            plan.settings,
        )
        for point, runs, bad in zip(plan.points, (10, 20, 5, 5, 5), (0, 4, 3, 0, 0), strict=True)
    ]
    answer = question.answer(study := Evidence(plan.settings, outcomes))
    assert [row["bad_runs"] for row in answer] == [3, 4, 0, 0]
    assert "3 of 5 runs diverged or failed, against 0 of 10" in findings(study, question, answer)[0]


def test_what_the_first_release_may_have_stored_wrongly_is_doubted(tmp_path):
    stored = Path(__file__).parents[1] / "stored"
    for name, is_doubted in (("study-format-1", True), ("study-format-1-checksums", False)):
        study = read(shutil.copytree(stored / name / "results", tmp_path / name))
        first = study.outcomes[0]
        first.about["theory"]["limit_error"] = 0.0
        first.metrics["recovery_time"] = np.zeros(len(first))
        if not is_doubted:
            first.resolutions["recovery_resolution"] = np.zeros(len(first))
        text = " ".join(study.findings)
        assert ("theory shown may not apply" in text) == ("may be too short" in text) == is_doubted
