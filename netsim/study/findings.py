"""What a study found, in sentences. A difference is claimed only where its interval leaves out zero."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sized
from typing import TYPE_CHECKING, Any

import numpy as np

from netsim.network.topology import Floats
from netsim.study import sensitivity, statistics
from netsim.study.outcomes import worst
from netsim.study.plan import title
from netsim.study.series import Layout, layout
from netsim.study.statistics import Estimate

if TYPE_CHECKING:
    from netsim.study.results import Study

ROUNDING = 1e-10
"""An error below this is the arithmetic's, not the network's."""
_MAX_SERIES = 4


def number(value: float, sign: str = "") -> str:
    if math.isnan(value):
        return "–"
    if math.isinf(value):
        return f"{sign}∞" if value > 0 else "-∞"
    if 1000 <= abs(value) < 1e7:
        return f"{value:{sign},.0f}"
    return f"{value:{sign}.3g}" if value else "0"


def with_interval(estimate: Estimate, sign: str = "") -> str:
    value, low, high = (number(part, sign) for part in estimate)
    return value if math.isnan(estimate.low) or low == high else f"{value} ({low} to {high})"


def counted(items: Sized, noun: str) -> str:
    return f"{len(items):,} {noun}{'s' * (len(items) != 1)}"


def words(metric: str) -> str:
    return metric.replace("_", " ") + " in seconds" * (metric in ("recovery_time", "mean_delay"))


def _listed(items: list[str], most: int = 3) -> str:
    if len(items) > most:
        return f"{', '.join(items[:most])} and {len(items) - most:,} more"
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def _opening(series: str, text: str) -> str:
    return f"With {series}, {text}" if series else text[0].upper() + text[1:]


def findings(study: Study) -> list[str]:
    settings, lines = study.settings, layout(study)
    if not study.is_complete:
        return [
            "This study is unfinished, and the runs that it lacks may be the slow or the bad ones. "
            "Run it again to resume."
        ]
    if not study.counts:
        return _bad_runs(study)
    if settings.breaking_point and lines:
        found = [_breaking_point(study, lines, row) for row in study.answer_rows]
    elif settings.critical:
        found = _critical(study)
    elif settings.sensitivity:
        found = _sensitivity(study, settings.sensitivity.method)
    elif lines:
        found = _sweep(study, lines)
    else:
        found = _single(study)
    return found + _target(study) + _bad_runs(study) + _precision(study)


def _subject(study: Study) -> str:
    return f"the {study.statistic(study.metric)} {words(study.metric)}"


def _difference(estimate: Estimate) -> str:
    if math.isnan(estimate.low):
        return "too few runs for an interval"
    if estimate.low == estimate.high == 0:
        return "no paired difference"
    interval = f"95% interval {number(estimate.low, '+')} to {number(estimate.high, '+')}"
    if number(estimate.low) == number(estimate.high):
        return f"paired difference {number(estimate.value, '+')}"
    doubt = "" if _is_clear(estimate) else "not clear: "
    return f"{doubt}paired difference {number(estimate.value, '+')}, {interval}"


def _is_clear(difference: Estimate) -> bool:
    return bool(difference.low > 0 or difference.high < 0)


def _single(study: Study) -> list[str]:
    estimates = study.estimates(study.metric)
    found = [
        _opening(
            "",
            f"{_subject(study)} is {with_interval(estimates[0])} over {counted(study.outcomes[0], 'run')}.",
        )
    ]
    if len(estimates) > 1:
        name, change = study.points[1].title(), _difference(study.paired(0, 1, study.metric))
        found.append(f"With {name} it is {with_interval(estimates[1])} ({change}).")
    return found


def _sweep(study: Study, lines: Layout) -> list[str]:
    describe = _trend if lines.unit is not None else _comparison
    estimates = study.estimates(study.metric)
    found = [
        _opening(lines.title(values), describe(study, lines.across, members, estimates))
        for values, members in list(lines.series.items())[:_MAX_SERIES]
    ]
    if len(lines.series) > _MAX_SERIES:
        found.append(f"The other {len(lines.series) - _MAX_SERIES:,} series are in summary.csv.")
    if lines.reference is not None:
        found.append(_against_reference(study, lines.reference, estimates))
    return found + _yardsticks(study, estimates)


def _trend(study: Study, key: str, members: list[int], estimates: list[Estimate]) -> str:
    values = np.array([estimates[member].value for member in members])
    at = [study.points[member].labels[key] for member in members]
    if len(members) == 1:
        return f"{_subject(study)} is {with_interval(estimates[members[0]])} at {key} = {at[0]}."
    if np.isinf(values).all():
        return f"the median run counts as worst at every {key}."
    if np.abs(values).max() < ROUNDING and study.metric in ("error", "disagreement"):
        return f"{_subject(study)} stays below {ROUNDING:g} from {key} = {at[0]} to {at[-1]}."
    change = study.paired(members[-1], members[0], study.metric)
    verb = ("rises" if change.value > 0 else "falls") if _is_clear(change) else "goes"
    ends = f"from {number(values[0])} at {key} = {at[0]} to {number(values[-1])} at {at[-1]}"
    text = f"{_subject(study)} {verb} {ends} ({_difference(change)})."
    if len(members) > 2 and _is_clear(change) and (step := _cliff(values)) is not None:
        text += f" There is a cliff between {at[step]} and {at[step + 1]}."
    for word, inner in (("highest", int(values.argmax())), ("lowest", int(values.argmin()))):
        stands_out = not np.isclose(values[[0, -1]], values[inner], rtol=0.2, atol=ROUNDING).any()
        if stands_out and all(
            _is_clear(study.paired(members[inner], members[end], study.metric)) for end in (0, -1)
        ):
            text += f" It is {word} in between: {number(values[inner])} at {at[inner]}."
    return text


def _cliff(values: Floats) -> int | None:
    """The step of a sweep that multiplies the metric by ten or more, and makes most of its rise."""
    if not (values >= 0).all() or values[-1] < 1e4 * ROUNDING:
        return None
    decades = np.diff(np.log10(np.clip(values, ROUNDING, 1e300)))
    return int(decades.argmax()) if decades.max() >= max(1, 0.8 * np.abs(decades).sum()) else None


def _comparison(study: Study, key: str, members: list[int], estimates: list[Estimate]) -> str:
    sign = math.copysign(1, worst(study.settings, study.metric))
    ordered = sorted(members, key=lambda member: sign * estimates[member].value)
    best, last = (
        f"{number(estimates[n].value)} for {title({key: study.points[n].labels[key]})}"
        for n in (ordered[0], ordered[-1])
    )
    if len(members) == 1:
        return f"{_subject(study)} is {best}."
    change = study.paired(ordered[-1], ordered[0], study.metric)
    return f"{_subject(study)} ranges from {best} to {last} ({_difference(change)})."


def _against_reference(study: Study, reference: int, estimates: list[Estimate]) -> str:
    others = [n for n in range(len(study.points)) if n != reference]
    changes = [study.paired(n, reference, study.metric) for n in others]
    lower, higher = sum(bool(each.high < 0) for each in changes), sum(bool(each.low > 0) for each in changes)
    is_worst = math.isinf(estimates[reference].value)
    level = "the median run counts as worst" if is_worst else f"it is {with_interval(estimates[reference])}"
    return (
        f"For the baseline, {study.points[reference].title()}, {level}. "
        f"Of the {len(others)} other points, {lower} are clearly lower and {higher} clearly higher."
    )


def companions(study: Study, metric: str) -> list[str]:
    """The same quantity measured for something else, as `centralised_error` is to `error`."""
    return [name for name in study.metrics if name.endswith(f"_{metric}")]


def _yardsticks(study: Study, estimates: list[Estimate]) -> list[str]:
    found = []
    for name in companions(study, study.metric):
        # A companion that no swept key moves is a yardstick, as centralised learning is for the network.
        levels = {float(each.value) for each in study.estimates(name)}
        if len(levels) == 1 < len(estimates) and 0 < (level := levels.pop()) < math.inf:
            low, high = (number(end([each.value for each in estimates]) / level) for end in (min, max))
            found.append(
                f"The {words(name)} is {number(level)} at every point; the {words(study.metric)} is "
                f"{low if low == high else f'{low} to {high}'} times that."
            )
    floors = np.nan_to_num(study.predictions("limit_error"))
    if floors.max() > ROUNDING and study.metric == "error":
        point = int(floors.argmax())
        found.append(
            f"By theory, {(floors > ROUNDING).sum()} of the {len(floors)} points never reach the truth. "
            f"At {study.points[point].title()} it puts the limit of the error at "
            f"{number(floors[point])}; the runs end at {number(estimates[point].value)}."
        )
    return found


def _breaking_point(study: Study, lines: Layout, row: dict[str, Any]) -> str:
    question = study.settings.breaking_point
    assert question is not None
    series = lines.title(tuple(row[key] for key in lines.others))
    subject, limit = f"the median {words(study.metric)}", number(question.limit)
    if math.isnan(row["value"]):
        side, _, doubt = row["outcome"].removeprefix("always ").partition(",")
        ends = " and ".join(map(str, question.between))
        caveat = ", though not by a clear margin" if doubt else ""
        return _opening(
            series, f"{subject} is {side} the limit of {limit} at both {question.key} = {ends}{caveat}."
        )
    value, low, high = (
        f"{row[name]:.4g} {row['unit']}".strip() if math.isfinite(row[name]) else "outside the range"
        for name in ("value", "low", "high")
    )
    interval = (
        "an interval needs 6 replications" if math.isnan(row["low"]) else f"95% interval {low} to {high}"
    )
    verb = "rises above" if row["outcome"] == "breaks above" else "falls below"
    return _opening(
        series, f"{subject} breaks the limit of {limit} when {question.key} {verb} {value} ({interval})."
    )


def _critical(study: Study) -> list[str]:
    what, sign = str(study.settings.critical)[:-1], math.copysign(1, worst(study.settings, study.metric))
    rows = [row for row in study.answer_rows if not row["splits"]]
    splitting = [row["removed"] for row in study.answer_rows if row["splits"]]
    found = []
    if rows:
        effect = Estimate(*(rows[0][f"effect_{name}"] for name in ("mean", "low", "high")))
        whole = number(statistics.mean(study.outcomes[0].values(study.metric)).value)
        harmful = sum(sign * row["effect_low"] > 0 and sign * row["effect_high"] > 0 for row in rows)
        first = "" if _is_clear(effect) or not harmful else ", but not for the first"
        outcome = (
            f"{rows[0]['bad_runs']} of its runs diverge or fail"
            if rows[0]["bad_runs"]
            else f"the mean {words(study.metric)} changes by {with_interval(effect, '+')}, from {whole}"
        )
        found.append(
            f"Of the {len(rows):,} {what}s whose loss leaves the network whole, {rows[0]['removed']} "
            f"ranks first: without it {outcome}."
            + (f" Next come {_listed([row['removed'] for row in rows[1:3]])}." if len(rows) > 2 else "")
            + (
                f" The harm is clear for {harmful:,} of the {len(rows):,}{first}."
                if math.isfinite(effect.low)
                else ""
            )
        )
    if splitting:
        kind = "Bridges" if what == "link" else "Cut nodes"
        found.append(f"{kind}, whose loss splits the network, are ranked apart: {_listed(splitting, 6)}.")
    return found


def _sensitivity(study: Study, method: str) -> list[str]:
    index = next(iter(sensitivity.INDICES[method]))
    rows = study.answer_rows
    first, second = (Estimate(*(row[index + end] for end in ("", "_low", "_high"))) for row in rows[:2])
    if first.value == 0:
        return [f"None of the settings changes the {words(study.metric)}."]
    name = "Morris μ*" if method == "morris" else "total Sobol index"
    return [
        f"The {words(study.metric)} depends most on {rows[0]['key']}, with a {name} of "
        f"{with_interval(first)}. Next is {rows[1]['key']}, with {with_interval(second)}."
        + (
            " The intervals overlap, so more samples are needed to be sure."
            if first.low <= second.high
            else ""
        )
        + (
            " Some runs count as worst, so the indices are those of ranks."
            if rows[0]["of"] == "ranks"
            else ""
        )
    ]


def _target(study: Study) -> list[str]:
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


def _bad_runs(study: Study) -> list[str]:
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


def _precision(study: Study) -> list[str]:
    precision = study.settings.precision
    if precision and (wide := sum(each.is_too_wide(study.metric, precision) for each in study.outcomes)):
        return [
            f"At {wide:,} of the points the interval is still wider than ±{100 * precision:g}% of the mean "
            f"after {study.settings.max_replications:,} replications."
        ]
    return []
