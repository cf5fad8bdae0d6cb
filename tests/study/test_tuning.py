"""Tuning, a case's own sweep, and conditions, on a protocol whose best setting is known."""

import math

import networkx as nx
import pytest
from study_support import in_process, probe  # noqa: F401

import netsim
from netsim.report import study_tables
from netsim.study import read, run


class Noise(netsim.Agent):
    draws = (0.0,) * 20

    def on_start(self, net):
        self.draws = [net.normal() for _ in range(20)]

    def on_slot_start(self, net):
        net.broadcast(1.0)


class Bowl(netsim.Protocol):
    """Its value is least at x = best and y = 1. With `rate`, a larger x gets there sooner."""

    x: float = 0.0
    y: float = 1.0
    best: float = 2.0
    sd: float = 0.0
    rate: float = 0.0
    breaks_at: float = -1.0

    def agent(self, node):
        return Noise(node)

    def metrics(self, state):
        value = abs(self.x - self.best) + abs(self.y - 1) + self.sd * state.agents[0].draws[int(self.x)]
        return {"value": value + self.rate * max(0, 10 - self.x * state.slot)}

    def diverged(self, state):
        return self.x == self.breaks_at and state.agents[0].draws[0] > 0


class Gamble(Bowl):
    """With x = 1 it mostly gives 0, and 100 in one run of six. With x = 2 it always gives 1."""

    def metrics(self, state):
        return {"value": 100.0 * (state.agents[0].draws[0] > 0.967) if self.x == 1 else 1.0}


X = {"protocol.x": [1, 2, 3, 4]}


def bowl(study, slots=1, **settings):
    scenario = {"slots": slots, "engine": "simpy", "network": {"topology": nx.path_graph(2)}}
    return scenario | {"protocol": Bowl(**settings), "study": {"replications": 2} | study}


def test_each_point_gets_its_own_best_of_every_combination():
    tune = X | {"protocol.y": [0, 1, 2]}
    study = run(bowl({"tune": tune, "tune_replications": 1, "sweep": {"protocol.best": [2, 3, 9]}}))
    for table in (study.summary, study.tuning.query("chosen"), study.curves.query("slot == 0")):
        assert table[list(tune)].values.tolist() == [[2, 1], [3, 1], [4, 1]]
    assert study.runs.value.tolist() == [0, 0, 0, 0, 5, 5] and len(study.tuning) == 36
    assert dict(study_tables.summary(study, 9).columns)["tuned x"] == ["2", "3", "4*"]
    [edge] = [line for line in study.findings if "edge" in line]
    assert ": x = 4 is the largest" in edge and edge.endswith("with best = 9.")


def test_the_runs_that_chose_are_never_reported():
    """All candidates are pure noise, so the best of 20 would average -1.87 on the runs that chose it."""
    scenario = bowl({"tune": {"protocol.x": list(range(20))}, "replications": 1}, sd=1e6)
    study = run(scenario, overrides={"study.sweep.seed": list(range(9))})
    assert abs(study.runs.value.mean() / 1e6) < 3 / math.sqrt(9)
    x, value = study.runs[["protocol.x", "value"]].values[0]
    assert netsim.load(scenario, {"protocol.x": x}).run(0).metrics["value"] == value
    tried = [netsim.load(scenario, {"protocol.x": x}).run(10**9).metrics["value"] for x in range(20)]
    assert tried.index(min(tried)) == x and not study.tuning.filter(like="value").size


@pytest.mark.parametrize(
    ("asked", "settings", "chosen"),
    [
        ({"maximise": ["value"]}, {}, 4),
        ({"statistic": "median", "tune_replications": 8}, {"breaks_at": 2, "best": 2.1}, 3),
        ({"target": 1.5}, {"rate": 1}, 3),
        ({"target": 1.5, "tune_by": "value"}, {"rate": 1}, 2),
        ({"target": -1}, {"rate": 1}, 2),
        ({"tune_by": "bytes_sent"}, {"best": 3}, 3),
    ],
)
def test_what_candidates_are_ranked_by(asked, settings, chosen):
    assert run(bowl({"tune": X} | asked, slots=8, **settings)).summary["protocol.x"].item() == chosen


def test_a_tie_is_said_and_is_no_edge():
    findings = " ".join(run(bowl({"tune": {"protocol.breaks_at": [5, 6, 7]}})).findings)
    assert "tied" in findings and "edge" not in findings


def test_cases_have_their_own_sweep_and_tune_under_each_condition():
    cases = [
        {"name": "plain"},
        {"name": "fixed", "protocol.x": 0},
        {"name": "own", "tune": {"protocol.x": [3, 5]}, "sweep": {"protocol.y": [1, 3]}},
        {"name": "out", "tune": {}},
    ]
    conditions = [{"name": "near"}, {"name": "far", "protocol.best": 5}]
    study = run(bowl({"tune": X, "cases": cases, "conditions": conditions, "baseline": {"name": "fixed"}}))
    assert study.summary.value_mean.tolist() == [0, 1, 2, 5, 1, 3, 0, 2, 2, 5]
    assert study.differences["mean"].tolist() == [-2, -4, -1, 1, -5, -3, 0, 0]
    assert study.findings[1].startswith(
        "Under the condition “far”, the mean value is lowest for own (y = 1) (0)"
    )


def test_tuning_resumes_and_tries_only_new_candidates(tmp_path):
    def runs_made(candidates, stop_after=math.inf):
        def progress(done, needed):
            made.append(done)
            if done >= stop_after:
                raise KeyboardInterrupt

        made, cases = [0], [{"protocol.x": 1}, {}]
        run(bowl({"tune": {"protocol.x": candidates}, "cases": cases}, best=5), tmp_path, progress=progress)
        return made[-1]

    with pytest.raises(KeyboardInterrupt):
        runs_made([2, 3], stop_after=3)
    assert "unfinished" in netsim.report.write(tmp_path).read_text("utf-8") and read(tmp_path).tuning.empty
    assert 0 < runs_made([2, 3]) <= 2 + 4 + 2 - 3
    assert [runs_made([2, 3]), runs_made([0, 2, 3]), runs_made([0, 2, 3, 5])] == [0, 2, 4]
    assert read(tmp_path).summary["protocol.x"].tolist() == [1, 5]


@pytest.mark.parametrize(
    ("study", "complaint"),
    [
        ({"tune": X, "sweep": X}, "protocol.x is varied in two ways"),
        ({"tune": X, "conditions": [{"protocol.x": 1}]}, "protocol.x is varied in two ways"),
        ({"tune": X, "cases": [{"protocol.x": 1}]}, "study.tune: this has no effect"),
        ({"tune_replications": 3}, "no effect without tune"),
        ({"tune": X, "tune_by": "bytes_to_target"}, "needs a target"),
        ({"tune": X, "tune_by": "valeu"}, "Did you mean 'value'"),
        ({"tune": X, "critical": "links"}, "tune: this does not go with critical"),
        ({"cases": [{"tune": {"protocol.x": 1}}]}, r"cases\[0\].tune.protocol.x: should be a list"),
        ({"conditions": [{"tune": X}]}, "only the study and its cases have a tune"),
        ({"tune": {key: list(range(400)) for key in ("protocol.x", "protocol.y")}}, "160,000 candidates"),
    ],
)
def test_wrong_tuning_is_refused(study, complaint):
    with pytest.raises(netsim.InputError, match=complaint):
        run(bowl(study))


def test_a_baseline_with_the_name_of_a_condition_is_that_condition(tmp_path):
    conditions = [{"name": "low", "protocol.shift": 1}, {"name": "high", "protocol.shift": 5}]
    study = run(probe(tmp_path, {"replications": 2, "conditions": conditions, "baseline": {"name": "high"}}))
    assert len(study.points) == 2 and list(study.differences["mean"]) == pytest.approx([-4])


@pytest.mark.parametrize(
    ("falls", "record_every", "verdict"),
    [((99, 102), None, "but not clearly"), ((99, 102), "100ms", "clearly"), ((50, 102), None, "clearly")],
)
def test_the_spacing_of_the_records_puts_no_case_clearly_ahead(tmp_path, falls, record_every, verdict):
    """The metric is fall / (slot + 1), and slots 89, 100 and 112 are recorded."""
    scenario = probe(tmp_path, {"replications": 8, "target": 1}, slots=120, sd=0)
    name = scenario["protocol"]["name"]
    scenario["study"]["cases"] = [{"protocol.name": name, "protocol.fall": fall} for fall in falls]
    finding = run(scenario, overrides={"record_every": record_every, "engine": "simpy"}).findings[0]
    assert f", {verdict} ahead of case 2" in finding


@pytest.mark.parametrize(("statistic", "chosen"), [("mean", 2), ("median", 1)])
def test_candidates_are_ranked_by_the_statistic_that_is_reported(statistic, chosen):
    study = {"tune": {"protocol.x": [1, 2]}, "statistic": statistic, "tune_replications": 40}
    assert run(bowl(study) | {"protocol": Gamble()}).summary["protocol.x"].item() == chosen
