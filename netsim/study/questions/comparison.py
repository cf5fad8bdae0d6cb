"""Which of several algorithms is ahead, wherever they meet the same network."""

from __future__ import annotations

import math

from netsim.core.words import listed
from netsim.study.evidence import Evidence
from netsim.study.outcomes import worst
from netsim.study.series import Layout
from netsim.study.wording import amount, measure, opening

_MAX_SERIES = 8


def of_algorithms(study: Evidence, lines: Layout) -> list[str]:
    """`lines` has the cases across."""
    shown = list(lines.series.items())[:_MAX_SERIES]
    names = [study.metric] if study.settings.target is None else [study.leading_time, "bytes_to_target"]
    names = [name for name in dict.fromkeys(names) if name in (*study.metrics, *study.counts)]
    found = []
    for values, members in shown:
        text = _race(study, lines, members, names, len(shown) * len(names))
        found.append(opening(lines.phrase(values), text))
    if rest := len(lines.series) - len(shown):
        found.append(f"summary.csv has {rest:,} more such comparisons.")
    return found


def _race(study: Evidence, lines: Layout, members: list[int], names: list[str], among: int) -> str:
    if study.settings.target is None:
        return f"{_leader(study, lines, members, names[0], among)}."
    times = study.estimates(names[0], "median")
    never = [str(lines.at[n]) for n in members if math.isinf(times[n].value)]
    if len(never) == len(members):
        return f"no median run reaches the target; {_leader(study, lines, members, study.metric, among)}."
    text = "; ".join(_leader(study, lines, members, name, among) for name in names)
    return f"{text}." + f" The median run of {listed(never, 6)} never gets there." * bool(never)


def _leader(study: Evidence, lines: Layout, members: list[int], name: str, among: int) -> str:
    statistic = "median" if name in study.to_target else study.statistic(name)
    values = [float(each.value) for each in study.estimates(name, statistic)]
    sign = math.copysign(1, worst(study.settings, name))
    ranked = sorted((n for n in members if not math.isnan(values[n])), key=lambda n: sign * values[n])
    subject = f"the {measure(statistic, name)}"
    if not ranked or sign * values[ranked[0]] == math.inf:
        return f"{subject} is finite for no case"
    first, *others = ranked

    def size(n: int) -> str:
        if name in study.to_target:
            return f", at {study.time_to_target(n, name)}"
        return f" ({amount(name, values[n])})"

    level = [str(lines.at[n]) for n in ranked if values[n] == values[first]]
    text = f"{subject} is {'lowest' if sign > 0 else 'highest'} for {' and '.join(level)}"
    text += size(first)
    if not others or len(level) > 1 or math.isinf(values[others[0]]):
        return text
    # The leader was picked from all the cases, and is ahead only if it is ahead of each.
    is_clear = all(
        study.change(n, first, among * len(ranked), statistic, name).direction == sign for n in others
    )
    second = f"{lines.at[others[0]]}{size(others[0])}"
    return f"{text}, {'clearly' if is_clear else 'but not clearly'} ahead of {second}"
