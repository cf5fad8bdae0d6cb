"""What is said of every study, whatever it asks: its target, its bad runs and its precision."""

from __future__ import annotations

import math
from collections import Counter

import numpy as np

from netsim.study import statistics
from netsim.study.evidence import Evidence, Row
from netsim.study.questions.question import Question
from netsim.study.wording import (
    number,
)


def findings(study: Evidence, question: Question, answer: list[Row]) -> list[str]:
    """What a complete study found, in sentences."""
    if not study.counts:
        return _bad_runs(study)
    return question.findings(study, answer) + _target(study) + _bad_runs(study) + _precision(study)


def _target(study: Evidence) -> list[str]:
    if study.settings.target is None:
        return []
    slots = [each.values("slots_to_target") for each in study.outcomes]
    medians = [float(statistics.median(each).value) for each in slots]
    reached, total = sum(int(np.isfinite(each).sum()) for each in slots), sum(map(len, slots))
    text = f"{reached:,} of {total:,} runs reached and held the target of {number(study.settings.target)}."
    if finite := sorted((value, n) for n, value in enumerate(medians) if math.isfinite(value)):
        ends = [
            f"{number(value)} slots" + (f" at {study.points[n].title()}" if len(medians) > 1 else "")
            for value, n in dict.fromkeys([finite[0], finite[-1]])
        ]
        text += f" The median run took {' and '.join(ends)}"
        never = len(medians) - len(finite)
        text += f"; at {never:,} of the {len(medians):,} points it never did." if never else "."
    return [text]


def _bad_runs(study: Evidence) -> list[str]:
    found, total = [], sum(map(len, study.outcomes))
    for status in ("diverged", "failed"):
        counts = [each.statuses.count(status) for each in study.outcomes]
        if most := max(counts):
            each = study.outcomes[counts.index(most)]
            text = f"{sum(counts):,} of {total:,} runs {status}, and count as worst"
            where = f"; most at {each.point.title()} ({most:,} of {len(each):,})" if len(counts) > 1 else ""
            found.append(f"{text}{where}.")
    if reasons := Counter(reason for each in study.outcomes for reason in each.reasons if reason):
        found[-1] += f" The commonest reason: {reasons.most_common(1)[0][0]}"
    return found


def _precision(study: Evidence) -> list[str]:
    precision = study.settings.precision
    if precision and (wide := sum(each.is_too_wide(study.metric, precision) for each in study.outcomes)):
        return [
            f"At {wide:,} of the points the interval is still wider than ±{100 * precision:g}% of the mean "
            f"after {study.settings.max_replications:,} replications."
        ]
    return []
