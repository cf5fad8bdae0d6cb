"""Tuning: at each point, every candidate has a *trial*, on replications that no reported run shares.

The best of several noisy results flatters its candidate. So only the choice is kept of the trials, and the
point is then measured afresh.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from typing import Any

import numpy as np

from netsim.core.words import counted, listed
from netsim.study import statistics
from netsim.study.evidence import Evidence, Row, rounding
from netsim.study.grid import Place, combinations, count_of
from netsim.study.outcomes import Outcomes
from netsim.study.plan import Plan, Point
from netsim.study.values import label, on_axis, readable
from netsim.study.wording import key_words, words


def add(plan: Plan, place: Place, **facts: Any) -> Point:
    """Add a point. One with keys to tune has no runs until `choose` has settled it."""
    if not place.tune:
        return plan.add(place.labels, place.settings, **facts)
    plan.check_size(1, count_of(place.tune))
    for candidate in combinations(place.tune):
        plan.add_trial(place.labels, place.settings, candidate)
    return plan.add_unsettled(place.labels, place.settings, **facts)


def choose(plan: Plan, study: Evidence) -> None:
    """Settle each point that has trials, which are among the points of `study`."""
    trials = defaultdict(list)
    for each in study.outcomes:
        if each.point.is_trial:
            trials[each.point.facts["trial_of"]].append(each)
    for number, tried in trials.items():
        scores = [_score(each, study) for each in tried]
        order = sorted(scores)
        for each, score in zip(tried, scores, strict=True):
            bad_runs = {status: each.statuses.count(status) for status in ("diverged", "failed")}
            each.point.facts |= {"rank": 1 + bisect_left(order, score), "chosen": False, **bad_runs}
        best = [each.point for each in tried if each.point.facts["rank"] == 1]
        # Of those that tie, the middle one is the furthest from what does worse.
        chosen = best[(len(best) - 1) // 2]
        chosen.facts["chosen"] = True
        edges = _edges([each.point for each in tried], best)
        plan.settle(number, chosen.facts["candidate"], edges=edges, ties=len(best))


def criterion(study: Evidence) -> str:
    settings = study.settings
    return settings.tune_by or (study.metric if settings.target is None else study.leading_time)


def _score(trial: Outcomes, study: Evidence) -> list[float]:
    """Lowest is best. Bad runs come first, so that no good result makes up for one."""
    score = [float(trial.bad.sum())]
    centre = statistics.median if study.settings.statistic == "median" else statistics.mean
    for name in (criterion(study), study.metric):
        values = math.copysign(1, trial.worst(name)) * trial.by_run(name)[~trial.bad]
        # This leaves out NaN too.
        finite = values[values < math.inf]
        finite = np.where(np.abs(finite) < rounding(name), 0.0, finite)
        score += [len(values) - len(finite), float(centre(finite).value) if len(finite) else math.inf]
    return score


def _edges(tried: list[Point], best: list[Point]) -> dict[str, str]:
    """The keys for which the best candidates all have the "smallest" value, or the "largest"."""
    edges = {}
    for key in tried[0].facts["candidate"]:
        values = list(dict.fromkeys(point.labels[key] for point in tried))
        if len(values) > 1 and (axis := on_axis(values)):
            at = {axis[0][values.index(point.labels[key])] for point in best}
            for edge, end in (("smallest", min(axis[0])), ("largest", max(axis[0]))):
                if at == {end}:
                    edges[key] = edge
    return edges


def rows(study: Evidence, trials: list[Point]) -> list[Row]:
    """How each candidate ranked. What its runs measured is left out, lest it be quoted as a result."""
    return [
        {key: trial.labels.get(key) for key in study.keys}
        | {"runs": trial.replications}
        | {name: trial.facts[name] for name in ("diverged", "failed", "rank", "chosen")}
        for trial in trials
    ]


def choices(point: Point) -> dict[str, str]:
    """The value that was chosen for each key, with a star if it is at an edge."""
    chosen = point.facts.get("chosen", {})
    return {
        key: f"{readable(label(value))}{'*' * (key in point.facts['edges'])}" for key, value in chosen.items()
    }


def findings(study: Evidence) -> list[str]:
    if not (tuned := [point for point in study.points if "chosen" in point.facts]):
        return []
    keys = list(dict.fromkeys(key_words(key) for point in tuned for key in point.facts["chosen"]))
    found = [
        f"Tuning chose the {listed(keys, 6)} for each point by the {words(criterion(study))}, on "
        f"{counted(study.settings.trial_replications, 'replication')} of its own. None of those runs is in "
        "these results."
    ]
    at_edges = defaultdict(list)
    for point in tuned:
        for key, edge in point.facts["edges"].items():
            at_edges[key_words(key), edge, readable(point.labels[key])].append(point)
    found += [
        f"At the edge (*): {key} = {value} is the {edge} candidate, and a better one may lie beyond it"
        f"{_where(study, points)}."
        for (key, edge, value), points in at_edges.items()
    ]
    if tied := [point for point in tuned if point.facts["ties"] > 1]:
        found.append(f"Several candidates tied, and the middle one was taken{_where(study, tied)}.")
    return found


def _where(study: Evidence, points: list[Point], most: int = 4) -> str:
    if len(points) == len(study.points):
        return ", at every point" * (len(points) > 1)
    more = f"; and {len(points) - most:,} more" * (len(points) > most)
    return f", {'; '.join(map(study.where, points[:most]))}{more}"
