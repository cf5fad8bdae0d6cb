"""What is said of every study, whatever it asks: its target, its odd and bad runs, its precision."""

from __future__ import annotations

import math
from collections import Counter

import numpy as np

from netsim.core.words import counted
from netsim.study import tuning
from netsim.study.evidence import Evidence, Row
from netsim.study.questions.question import Question
from netsim.study.wording import given, number, words


def findings(study: Evidence, question: Question, answer: list[Row]) -> list[str]:
    """What a complete study found, in sentences."""
    if not study.counts:
        return failed_runs(study)
    remarks = (tuning.findings, _target, _recovery, _odd_values, _diverged_runs, _precision)
    lines = [line for remark in remarks for line in remark(study)]
    return failed_runs(study) + question.findings(study, answer) + lines


def _of_runs(study: Evidence, count: int) -> str:
    return f"{count:,} of {counted(sum(map(len, study.distinct)), 'run')}"


def _coarsest(study: Evidence, resolution: str) -> float:
    return max(np.nanmax(each.raw(resolution), initial=0) for each in study.outcomes)


def _target(study: Evidence) -> list[str]:
    if (target := study.settings.target) is None:
        return []
    reached = sum(int(np.isfinite(each.raw("slots_to_target")).sum()) for each in study.distinct)
    judged = sum(len(each.values("slots_to_target")) for each in study.distinct)
    text = f"{reached:,} of {counted(judged, 'run')} reached and held the target of {given(target)}."
    unit = words(study.leading_time.removesuffix("_to_target"))
    medians = [float(each.value) for each in study.estimates(study.leading_time, "median")]
    if finite := {value: n for n, value in reversed(list(enumerate(medians))) if math.isfinite(value)}:
        never = sum(map(math.isinf, medians))
        first, last = finite[min(finite)], finite[max(finite)]
        ends = study.time_to_target(first, study.leading_time, unit)
        if len(study.points) > 1:
            ends += f" {study.where(study.points[first])}"
        if first != last:
            slowest = study.time_to_target(last, study.leading_time, unit)
            ends = f"from {ends} to {slowest} {study.where(study.points[last])}"
        elif (alike := medians.count(medians[first]) - 1) > 0:
            ends += f", and as long at {counted(alike, 'other point')}"
        text += f" The median run took {ends}"
        text += (
            f"; at {never:,} of the {len(medians):,} points half the runs or more never did."
            if never
            else "."
        )
    if unwatched := sum(each.unwatched for each in study.distinct):
        text += (
            f" This may be wrong, for {_of_runs(study, unwatched)} lack the "
            f"{words(study.metric)} between records. If an earlier release made them, run the study "
            "in a new folder."
        )
    elif late := _coarsest(study, "target_resolution"):
        text += f" These times are read from records, and are late by at most {number(late)} s."
    return [text]


def _recovery(study: Evidence) -> list[str]:
    if any(
        "recovery_time" in each.metrics and "recovery_resolution" not in each.resolutions
        for each in study.outcomes
    ):
        return [
            "The recovery times may be too short: an earlier release stored them, which could give 0 for a "
            "run that never recovered. Run the study in a new folder."
        ]
    if study.metric != "recovery_time" or not (late := _coarsest(study, "recovery_resolution")):
        return []
    return [f"Recovery times are read from records, and are late by at most {number(late)} s."]


def _odd_values(study: Evidence) -> list[str]:
    """Runs that ended well, but whose metric is no finite number."""
    left_out = infinite = as_worst = 0
    for each in study.distinct:
        raw, counts_as = (values[~each.bad] for values in (each.raw(study.metric), each.by_run(study.metric)))
        left_out += np.isnan(counts_as).sum()
        infinite += np.isinf(raw).sum()
        as_worst += (np.isnan(raw) & np.isinf(counts_as)).sum()
    fates = {
        "is infinite.": infinite,
        "is not a number, which counts as worst.": as_worst,
        "has no value, and they are left out.": left_out,
    }
    return [
        f"In {_of_runs(study, count)} the {words(study.metric)} {fate}"
        for fate, count in fates.items()
        if count
    ]


def _bad_runs(study: Evidence, status: str) -> list[str]:
    if not (total := sum(each.statuses.count(status) for each in study.distinct)):
        return []
    counts = [each.statuses.count(status) for each in study.outcomes]
    most, where = max(counts), ""
    if counts.count(most) > 1:
        where = f"; {most:,} at each of {counts.count(most):,} points"
        where += ", and fewer at others" * any(0 < count < most for count in counts)
    elif len(counts) > 1:
        each = study.outcomes[counts.index(most)]
        where = f"; most {study.where(each.point)} ({most:,} of {len(each):,})"
    return [f"{_of_runs(study, total)} {status}, and count as worst{where}."]


def _diverged_runs(study: Evidence) -> list[str]:
    return _bad_runs(study, "diverged")


def failed_runs(study: Evidence) -> list[str]:
    found = _bad_runs(study, "failed")
    if reasons := Counter(reason for each in study.distinct for reason in each.reasons if reason):
        reason, count = reasons.most_common(1)[0]
        found[-1] += f" The reason in {count:,} of them: {reason}"
    return found


def _precision(study: Evidence) -> list[str]:
    if (precision := study.settings.precision) is None:
        return []
    found, aim = [], f"±{100 * precision:g}% of the mean"
    if wide := sum(each.is_too_wide(study.metric, precision) for each in study.outcomes):
        found.append(
            f"At {wide:,} of the points the interval is still wider than {aim} "
            f"after {study.settings.max_replications:,} replications."
        )
    if blank := sum(math.isnan(each.high) for each in study.estimates(study.metric, "mean")):
        found.append(f"At {blank:,} of the points the mean has no interval, so {aim} was not sought.")
    return found
