"""The grid of a study: each case, under each condition, at each combination of the swept values."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from netsim.core.errors import InputError
from netsim.study.plan import Plan, is_within
from netsim.study.settings import StudySettings, fixed_by
from netsim.study.values import label, on_axis
from netsim.study.wording import key_words, setting_words


class Place(NamedTuple):
    labels: dict[str, Any]
    settings: dict[str, Any]
    tune: dict[str, list[Any]]
    """The candidates for each key that is tuned here."""


def combinations(lists: Mapping[str, list[Any]]) -> Iterator[dict[str, Any]]:
    return (dict(zip(lists, values, strict=True)) for values in itertools.product(*lists.values()))


def count_of(lists: Mapping[str, list[Any]]) -> int:
    return math.prod(map(len, lists.values()))


def grid(plan: Plan, *searched: str) -> list[Place]:
    """`searched` are keys that the question will vary at each place."""
    settings = plan.settings
    cases, conditions = settings.cases or [{}], settings.conditions or [{}]
    plan.check_size(len(conditions) * sum(count_of(settings.sweep_of(case)) for case in cases))
    _check_keys(plan, searched)
    in_cases, in_conditions = (_keys_fixed_by(tables) for tables in (cases, conditions))
    places = []
    for case, condition in itertools.product(cases, conditions):
        named = {"case": case["name"]} | {key: case.get(key) for key in in_cases} if case else {}
        if condition:
            named |= {"condition": condition["name"]} | {key: condition.get(key) for key in in_conditions}
        fixed = fixed_by(case) | fixed_by(condition)
        places += [
            Place(named | swept, fixed | swept, settings.tune_of(case))
            for swept in combinations(settings.sweep_of(case))
        ]
    return places


def _keys_fixed_by(tables: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(key for table in tables for key in fixed_by(table)))


def _check_keys(plan: Plan, searched: tuple[str, ...]) -> None:
    settings = plan.settings
    cases, in_conditions = settings.cases or [{}], _keys_fixed_by(settings.conditions)
    by_case = [[*fixed_by(case), *settings.sweep_of(case), *settings.tune_of(case)] for case in cases]
    for keys in by_case:
        for key, ways in Counter([*keys, *in_conditions, *searched]).items():
            if ways > 1:
                raise InputError(
                    f"{plan.scenario.name}: {key} is varied in two ways; keep it in one of sweep, tune, "
                    "cases, conditions and the question"
                )
    everywhere = [key for key in by_case[0] if all(key in keys for keys in by_case)]
    everywhere += [key for key in in_conditions if all(key in each for each in settings.conditions)]
    plan.check_varied([*searched, *everywhere])
    plan.check_varied(key for keys in (*by_case, in_conditions) for key in keys if is_within(key, "study"))


class Factors:
    """What tells a grid's points apart. A key that only some cases sweep makes several cases of each."""

    def __init__(self, settings: StudySettings) -> None:
        sweeps = [settings.sweep_of(case) for case in settings.cases or [{}]]
        shared = [key for key in sweeps[0] if all(key in sweep for sweep in sweeps)]
        self._own = {
            label(case["name"]): {key: values for key, values in sweep.items() if key not in shared}
            for case, sweep in zip(settings.cases, sweeps, strict=False)
        }
        found = {
            "case": [
                self.cell({"case": name} | {key: label(value) for key, value in swept.items()}, "case")
                for name, own in self._own.items()
                for swept in combinations(own)
            ],
            "condition": [label(condition["name"]) for condition in settings.conditions],
        }
        for key in shared:
            found[key] = list(dict.fromkeys(label(value) for sweep in sweeps for value in sweep[key]))
        self.values: dict[str, list[Any]] = {key: values for key, values in found.items() if values}

    def cell(self, labels: Mapping[str, Any], factor: str) -> Any:
        """The value of a factor at the point with these labels."""
        if factor == "case" and (own := self._own.get(labels["case"])):
            cells = {key: setting_words([labels[key], *map(label, own[key])])[0] for key in own}
            return f"{labels['case']} ({', '.join(f'{key_words(key)} = {x}' for key, x in cells.items())})"
        return labels[factor]

    def is_of_a_case(self, key: str) -> bool:
        return any(key in own for own in self._own.values())

    @property
    def main(self) -> str:
        """What goes on the horizontal axis: the first key that varies and is a quantity, if there is one."""
        return min(self.values, key=lambda key: (len(self.values[key]) < 2, not self._is_quantity(key)))

    def _is_quantity(self, factor: str) -> bool:
        return on_axis(self.values[factor]) is not None
