"""Sweeps, their statistics and the three questions, against answers that are known."""

import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import stats
from study_support import in_process, probe  # noqa: F401

import netsim
from netsim.study import curves, run, statistics

RING = {
    "seed": 3,
    "slots": 15,
    "network": {"topology": {"kind": "ring", "nodes": 5}, "failure": {"p": 0.3}},
    "protocol": {"name": "average"},
}


def test_intervals_match_scipy():
    values = np.random.default_rng(0).lognormal(size=23)
    mean, median = statistics.mean(values), statistics.median(values)
    assert mean[1:] == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    assert median == pytest.approx((np.median(values), *stats.quantile_test(values).confidence_interval()))
    for hits in (0, 3, 23):
        wilson = stats.binomtest(hits, 23).proportion_ci(method="wilson")
        assert statistics.share(hits, 23)[1:] == pytest.approx(tuple(wilson))
    assert math.isnan(statistics.mean(values[:1]).low) and math.isnan(statistics.median(values[:5]).low)


def test_intervals_cover_the_known_answer(tmp_path):
    sweep = {"protocol.shift": [0, 2], "seed": list(range(150))}
    study = run(probe(tmp_path, {"replications": 6, "sweep": sweep}, own=0.25))
    rows, pairs = study.summary.query("`protocol.shift` == 2"), study.differences
    for low, high in [(rows.value_low, rows.value_high), (pairs.low, pairs.high)]:
        assert stats.binomtest(int(((low < 2) & (high > 2)).sum()), 150, 0.95).pvalue > 0.001
    # Pairing removes the noise that both points share.
    assert (pairs.high - pairs.low).mean() < 0.6 * (rows.value_high - rows.value_low).mean()


def test_any_row_replays_and_the_tables_agree_with_the_runs(tmp_path):
    sweep = {"network": {"failure": {"p": np.array([0.2, 0.6])}}, "protocol.variant": ["paper", "push-sum"]}
    study = run(RING | {"study": {"replications": 3, "sweep": sweep}}, tmp_path)
    keys = ["network.failure.p", "protocol.variant"]
    runs = pd.read_csv(tmp_path / "runs.csv", converters={"error": float})
    assert list(runs.columns[:5]) == [*keys, "replication", "status", "error"]
    assert runs.error.tolist() == study.runs.error.tolist() and runs.error.nunique() == 12
    for row in runs.to_dict("records"):
        result = netsim.load(RING, {key: row[key] for key in keys}).run(row["replication"])
        assert (result.metrics["error"], result.messages.dropped["failure"]) == (
            row["error"],
            row["dropped_failure"],
        )
    summary, groups = pd.read_csv(tmp_path / "summary.csv"), runs.groupby(keys).error
    assert summary.error_mean.tolist() == pytest.approx(groups.mean().tolist())
    assert summary.error_median.tolist() == pytest.approx(groups.median().tolist())
    assert study.curves.query("slot == 15").error_high.tolist() == pytest.approx(summary.error_high.tolist())
    effects = study.differences.query("metric == 'error'")["mean"]
    assert effects.tolist() == pytest.approx((groups.mean()[0.6] - groups.mean()[0.2]).tolist())


def test_cases_and_a_baseline_outside_the_sweep(tmp_path):
    cases = [{"name": "up", "protocol.other": 1}, {"name": "down", "protocol": {"other": 1, "slope": -1}}]
    settings = {"replications": 2, "cases": cases, "sweep": {"protocol.shift": [0, 10]}}
    study = run(probe(tmp_path, settings | {"baseline": {"name": "far", "protocol.count": 100}}))
    assert study.summary.case.tolist() == ["up", "up", "down", "down", "far"]
    assert study.differences["mean"].tolist() == pytest.approx([-99, -89, -101, -91])
    within = run(probe(tmp_path, settings | {"baseline": {"case": "down"}}))
    assert within.differences["mean"].tolist() == pytest.approx([2, 2])


@pytest.mark.parametrize(("status", "setting"), [("diverged", "diverges_above"), ("failed", "raises_above")])
@pytest.mark.parametrize("sign", [1, -1])
def test_bad_runs_are_counted_and_ranked_worst(tmp_path, status, setting, sign):
    settings = {"replications": 21, "maximise": ["value"] * (sign < 0)}
    draws = run(probe(tmp_path, settings)).runs.value.to_numpy()
    study = run(probe(tmp_path, settings, **{setting: 0.8}))
    bad, row = draws > 0.8, study.summary.iloc[0]
    assert 0 < bad.sum() < 10 and (study.runs.status == status).tolist() == bad.tolist()
    assert (row["runs"], row[status], row.value_mean) == (21, bad.sum(), sign * math.inf)
    assert (
        row.value_median
        == study.curves.value_median.iloc[-1]
        == np.median(np.where(bad, sign * np.inf, draws))
    )
    assert row[f"{status}_share_low"] < bad.mean() < row[f"{status}_share_high"]
    finding = study.findings[0 if status == "failed" else -1]
    assert f"{bad.sum()} of 21 runs {status}" in finding
    assert status == "diverged" or "ValueError: =too high (probe.py, line" in finding
    assert status == "diverged" or (study.failed, study.failure.replication) == (bad.sum(), bad.argmax())


def test_a_target_must_be_reached_and_held(tmp_path):
    settings = {"replications": 1, "target": 2, "sweep": {"protocol.spike_at": [-1, 7, 10]}}
    study = run(probe(tmp_path, settings, slots=10, sd=0, fall=10))
    # 10/(slot + 1) is 2 at slot 4.
    assert study.runs.slots_to_target.tolist() == [4, 8, math.inf]
    assert study.runs.seconds_to_target.tolist() == [0.4, 0.8, math.inf]
    assert study.summary.reached.tolist() == [1, 1, 0]
    row = run(RING | {"study": {"replications": 1, "target": 0.2}}).runs.iloc[0]
    assert 0 < row.messages_to_target == 10 * row.slots_to_target < 150


def test_curves_do_not_depend_on_how_many_fit_in_memory(tmp_path, monkeypatch):
    whole = run(RING | {"study": {"replications": 6}}, tmp_path).curves
    monkeypatch.setattr(curves, "_CURVE_NUMBERS", 30)
    pd.testing.assert_frame_equal(netsim.study.read(tmp_path).curves, whole)


def test_replicates_until_the_interval_is_narrow(tmp_path):
    settings = {"replications": 5, "precision": 0.05, "max_replications": 70}
    study = run(probe(tmp_path, settings | {"sweep": {"protocol.sd": [0.01, 1, 50]}}, shift=10))
    widths = (study.summary.value_high / study.summary.value_mean - 1).abs()
    assert study.summary.runs[0] == 5 < study.summary.runs[1] < study.summary.runs[2] == 70
    assert (widths <= 0.05).tolist() == [True, True, False] and "still wider" in study.findings[-1]


def test_the_breaking_point_is_where_the_median_run_crosses(tmp_path):
    question = {"key": "protocol.other", "between": [-8, 8], "limit": 3}
    settings = {"replications": 15, "breaking_point": question, "sweep": {"protocol.slope": [1, -2, 0]}}
    study = run(probe(tmp_path, settings))
    draws = np.sort(study.runs.query("`protocol.slope` == 0 and `protocol.other` == 8").value)
    rising, falling, flat = study.answer.to_dict("records")
    assert [row["outcome"] for row in (rising, falling, flat)] == [
        "breaks above",
        "breaks below",
        "always within",
    ]
    assert (rising["value"], falling["value"]) == pytest.approx((3 - draws[7], (draws[7] - 3) / 2))
    # Of 15 runs, the 4th and the 12th bound the median. The search adds at most its last step, 16/2⁷.
    assert 0 <= 3 - draws[11] - rising["low"] <= 0.125 and 0 <= rising["high"] - (3 - draws[3]) <= 0.125
    assert falling["low"] < falling["value"] < falling["high"] and math.isnan(flat["value"])


def test_breaking_points_in_whole_numbers_and_in_time(tmp_path):
    question = {"key": "protocol.count", "between": [0, 50], "limit": 17.5}
    row = run(probe(tmp_path, {"replications": 6, "breaking_point": question}, sd=0)).answer.iloc[0]
    assert (row.low, row.high) == (17, 18)
    question = {"key": "network.delay", "between": [0, "330ms"], "limit": 0.9}
    row = run(RING | {"study": {"replications": 6, "breaking_point": question}}).answer.iloc[0]
    assert row.unit == "ms" and 97 < row.low <= 100 < row.high < 103


def test_findings_name_a_cliff_and_claim_no_change_that_is_not_there(tmp_path):
    sweep = {"network.delay": ["10ms", "100ms", "101ms", "300ms"]}
    (finding, *_) = run(
        RING | {"study": {"replications": 4, "sweep": sweep}}, overrides={"slots": 40}
    ).findings
    assert "rises" in finding and "cliff between 100ms and 101ms" in finding
    (finding,) = run(probe(tmp_path, {"sweep": {"protocol.unused": [0, 1, 2]}})).findings
    assert "no paired difference" in finding and "rises" not in finding and "falls" not in finding


def test_a_planted_link_ranks_first_and_bridges_stand_apart():
    # Two cliques are joined directly and by a detour. Node 10 hangs on a bridge.
    graph = nx.disjoint_union(nx.complete_graph(4), nx.complete_graph(4))
    edges = [*map(list, graph.edges), [3, 4], [0, 8], [8, 9], [9, 7], [1, 10]]
    scenario = RING | {"slots": 25, "network": {"topology": {"edges": edges}, "failure": 0.1}}
    scenario["protocol"] = {"name": "average", "values": [0, 0, 0, 0, 1, 1, 1, 1, 0, 1, 0]}
    study = run(scenario | {"study": {"replications": 3, "critical": "links"}})
    first, last = study.answer.iloc[0], study.answer.iloc[-1]
    assert (first.removed, first["rank"], last.removed, last["rank"]) == ("3–4", 1, "1–10", 1)
    assert first.effect_low > 0 and study.answer.splits.sum() == 1 and len(study.answer) == len(edges)
    # The weights are those of the whole network: it is a cut, not a smaller graph.
    cut = netsim.load(scenario).run(2, faults=[netsim.Cut([(3, 4)])])
    assert study.runs.query("removed == '3–4'").error.iloc[2] == cut.metrics["error"]
    nodes = run(scenario | {"slots": 3, "study": {"replications": 1, "critical": "nodes"}})
    assert nodes.answer.query("splits").removed.tolist() == ["1"] and (nodes.runs.dropped_crash[1:] > 0).all()


@pytest.mark.parametrize(("method", "samples"), [("morris", 4), ("sobol", 64)])
def test_sensitivity_indices_of_a_linear_metric(tmp_path, method, samples):
    ranges = {"protocol.unused": [0, 1], "protocol.wait": [0, "1s"], "protocol.shift": [0, 3]}
    question = {"method": method, "samples": samples, "ranges": ranges}
    answer = run(probe(tmp_path, {"replications": 1, "sensitivity": question})).answer
    assert answer.key.tolist() == list(ranges)[::-1]
    if method == "morris":
        assert answer.mu_star.tolist() == pytest.approx([3, 1, 0])
    else:
        assert (answer.total_low <= [0.9, 0.1, 0]).all() and (answer.total_high >= [0.9, 0.1, 0]).all()


@pytest.mark.parametrize(
    ("study", "complaint"),
    [
        ({"replication": 3}, "study.replication: unknown key. Did you mean 'replications'"),
        ({"sweep": {"network.failure.p": [0, 0.5, 1.5]}}, r"network.failure.*at the point .* = 1.5"),
        ({"sweep": {"network.failur.p": [0]}}, "Did you mean 'failure'"),
        ({"sweep": {"seed": [1, 1.0]}}, "twice"),
        ({"sweep": {"seed": []}}, "no values"),
        ({"sweep": {"seed": 1}}, "list of values"),
        ({"sweep": {"study.target": [1, 2]}}, "cannot be varied"),
        ({"sweep": {"seed": [1, 2]}, "baseline": {"seed": 3}}, "seed is never 3"),
        ({"sweep": {"seed": [1, 2]}, "cases": [{"seed": 3}]}, "two ways"),
        ({"sweep": {"seed": [1, 2]}, "critical": "links"}, "does not go with critical"),
        ({"sweep": {"seed": range(1000), "slots": range(1000)}}, "beyond a study's limits"),
        ({"max_replications": 50}, "no effect without precision"),
        ({"breaking_point": {"key": "slots", "between": [5, 1], "limit": 1}}, "a low and a high end"),
    ],
)
def test_a_wrong_study_is_refused_before_anything_runs(tmp_path, study, complaint):
    with pytest.raises(netsim.InputError, match=complaint):
        run(RING | {"study": study}, tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_no_setting_is_ignored():
    with pytest.raises(netsim.InputError, match="would have no effect, because the study varies seed"):
        run(RING | {"study": {"sweep": {"seed": [1, 2]}}}, overrides={"seed": 5})
    with pytest.raises(netsim.InputError, match=r"study\.metric: .* Did you mean 'error'"):
        run(RING | {"study": {"metric": "eror"}})
    with pytest.raises(netsim.InputError, match="not both"):
        run(RING, workers=2, scheduler="tcp://127.0.0.1:1")


@pytest.mark.parametrize(
    "name",
    [
        "link-failure",
        "latency",
        "qd-latency",
        "burstiness",
        "asymmetric-loss",
        "zodpo-link-failure",
        "zodpo-latency",
        "zodpo-plant-steps",
        "critical-links",
        "partition",
    ],
)
def test_each_shipped_study_plans_and_runs_when_shortened(name):
    study = run(name, overrides={"slots": 2, "study.replications": 1, "study.metric": "error"})
    assert len(study.runs) > 4 and set(study.runs.status) == {"ok"} and study.findings
