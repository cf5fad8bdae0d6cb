"""Studies whose runs are made up, so that findings can be tried on any data, thousands of times."""

import functools
import json
import math

import netsim
from netsim.study.evidence import Evidence
from netsim.study.findings import findings
from netsim.study.measuring import Run
from netsim.study.outcomes import Outcomes
from netsim.study.plan import Plan
from netsim.study.questions import question_of

X, Y = "network.loss.p", "network.failure.p"
QUESTIONS = {
    "one point": {"baseline": {"name": "other", X: 1}},
    "trend": {"sweep": {X: [0, 0.25, 0.5, 0.75, 1]}},
    "four trends": {"sweep": {X: [0, 0.25, 0.5, 0.75, 1], Y: [0, 0.1, 0.2, 0.3]}},
    "cases": {"cases": [{"name": f"c{n}", X: n / 9} for n in range(10)]},
    "reference": {"sweep": {X: [0, 0.25, 0.5, 0.75]}, "baseline": {"name": "other", X: 1}},
    "breaking point": {"breaking_point": {"key": X, "between": [0, 1], "limit": 0.5, "steps": 4}},
    "critical": {"critical": "links"},
    "morris": {"sensitivity": {"samples": 8, "ranges": {X: [0, 1], Y: [0, 1]}}},
    "sobol": {"sensitivity": {"method": "sobol", "samples": 8, "ranges": {X: [0, 1], Y: [0, 1]}}},
}
# What a finding says only of an effect.
CLAIMS = (
    r"rises|falls|cliff|in between|\(paired difference [^)]*interval|[1-9]\d* (is |are )?clearly"
    r"|breaks the limit|ranks first|harm is clear for \d|depends"
)


@functools.cache
def _begun(table):
    network = {"topology": {"kind": "ring", "nodes": 10}, "loss": {"p": 0}, "failure": {"p": 0}}
    scenario = {"slots": 1, "network": network, "protocol": {"name": "average"}, "study": json.loads(table)}
    plan = Plan(netsim.load(scenario))
    question = question_of(plan.settings)
    question.begin(plan)
    return plan, question, list(plan.points)


def _x(point):
    """From 0 to 1. Among critical links, only the loss of 0–1 counts as 1."""
    return point.settings.get(X, float(point.labels.get("removed") == "0–1"))


def made_up(table, value, replications=8, metric="value", **more):
    """The findings as one text, and the answer. `value(x, replication)` may also be a bad status."""
    table = QUESTIONS[table] if isinstance(table, str) else table
    table = table | {"replications": replications, "metric": metric} | more
    plan, question, first = _begun(json.dumps(table))
    plan.points = list(first)

    def run(point, k):
        if isinstance(made := value(_x(point), k), str):
            return Run(k, made, "it broke" * (made == "failed"))
        counts = {"sent": 1, "mean_delay": made if metric == "mean_delay" else math.nan}
        return Run(k, "ok", "", {} if metric in counts else {metric: made}, counts)

    runs = {}
    while True:
        points = question.points(plan.points)
        for point in points:
            if point.key not in runs:
                runs[point.key] = [run(point, k) for k in range(replications)]
        outcomes = [Outcomes(runs[point.key], point, plan.settings) for point in points]
        study = Evidence(plan.settings, outcomes, question.statistic)
        if not question.refine(plan, study):
            answer = question.answer(study)
            return " ".join(findings(study, question, answer)), answer
