"""What a study simulated and measured, for a reader who has never heard of netsim."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from netsim.core.words import counted
from netsim.report import network_words
from netsim.run.meanings import OF_ESTIMATES, OF_RUNS, meaning_of_metric
from netsim.scenario.overrides import apply, stands_for_object
from netsim.scenario.plain import toml
from netsim.scenario.registry import protocol_class, protocol_names
from netsim.scenario.top_level import TopLevel
from netsim.study.plan import is_within
from netsim.study.results import Study
from netsim.study.settings import fixed_by
from netsim.study.subjects import described
from netsim.study.wording import given, key_words, words

_MOST_LISTED = 8
_UNTIL_TARGET = {"slot": "slots", "time": "simulated seconds", "sent": "messages", "bytes_sent": "bytes"}


@dataclass
class Entry:
    name: str
    text: str
    parts: list[Entry] = field(default_factory=list)


def _some(items: list[str], separator: str = ", ") -> str:
    more = f"{separator}and {len(items) - _MOST_LISTED:,} more" * (len(items) > _MOST_LISTED)
    return separator.join(items[:_MOST_LISTED]) + more


def _letters(text: str) -> str:
    return "".join(filter(str.isalnum, text.lower()))


def _code_of_older_folder(study: Study) -> Iterator[dict[str, Any]]:
    """It noted nothing, but an installed protocol can be asked now."""
    changes = ({k: x for k, x in each.settings.items() if is_within(k, "protocol")} for each in study.points)
    for each in {repr(each): each for each in changes}.values():
        if (table := apply(study.scenario, each).get("protocol")) is None:
            continue
        name = table if stands_for_object(table) else table.get("name")
        if isinstance(name, str) and name in protocol_names():
            yield described(protocol_class(name).model_construct(**table)) | {"kind": "protocol"}
        else:
            name = name if isinstance(name, str) else toml(name)
            yield {"kind": "protocol", "name": name, "summary": "", "meanings": {}}
    if study.scenario.get("script") is not None:
        yield {"kind": "script", "name": "", "summary": "", "meanings": {}}


class Briefing:
    def __init__(self, study: Study) -> None:
        self._study = study
        self._scenario = network_words.common_scenario(study)

    @cached_property
    def _code(self) -> list[dict[str, Any]]:
        if "subjects" in self._study.manifest:
            return self._study.manifest["subjects"]["code"]
        merged: dict[str, dict[str, Any]] = {}
        for each in _code_of_older_folder(self._study):
            merged.setdefault(each["name"], each)["meanings"] |= each["meanings"]
        return list(merged.values())

    def rows(self) -> list[tuple[str, list[Entry]]]:
        protocols = self._entries("protocol")
        rows = [
            ("Algorithm" + "s" * (len(protocols) > 1), protocols),
            ("Program", self._entries("script")),
            ("Network", [Entry("", network_words.network(self._study, self._scenario))]),
            ("Measured", self._measured()),
            ("Varied", self._varied()),
            ("Runs", [Entry("", self._runs())]),
        ]
        return [(heading, entries) for heading, entries in rows if entries]

    def _entries(self, kind: str) -> list[Entry]:
        entries = []
        for each in (each for each in self._code if each["kind"] == kind):
            variants = [
                Entry(name.removeprefix("variant=").replace("=", " = ", 1), text)
                for name, text in each["meanings"].items()
                if "=" in name
            ]
            text = each["summary"] or f"The author's own {kind}, of which the study has no description."
            name, *rest = re.split(r"[:.] ", text, maxsplit=1)
            # A summary may open with the name, in its proper spelling.
            is_named = rest and each["name"] and _letters(name.partition(" (")[0]) == _letters(each["name"])
            name, text = (name, rest[0]) if is_named else (each["name"], text)
            entries.append(Entry(name, text + "." * text[-1].isalnum(), variants))
        more = [Entry("", f"And {len(entries) - _MOST_LISTED:,} more.")] * (len(entries) > _MOST_LISTED)
        return entries[:_MOST_LISTED] + more

    def meaning(self, metric: str) -> str:
        """Empty if nobody has said, or if the protocols of the study do not agree on it."""
        study = self._study
        if metric in study.to_target and study.settings.target is not None:
            spent = _UNTIL_TARGET.get(study.to_target[metric]) or words(study.to_target[metric])
            return f"The {spent} that a run needed until its {words(study.metric)} met the target for good."
        if metric == "recovery_time":
            level = self._scenario.get("recovered_below", TopLevel.model_fields["recovered_below"].default)
            if isinstance(level, int | float) and not any(metric in each["meanings"] for each in self._code):
                return OF_RUNS[metric].replace("recovered_below", given(level))
        name = metric.removeprefix("metric_")
        texts = {meaning_of_metric(name, each["meanings"]) for each in self._code} - {""}
        if texts:
            return texts.pop() if len(texts) == 1 else ""
        # An older folder does not say whether a protocol of the user's has given a name another meaning.
        is_known = "subjects" in study.manifest or all(each["summary"] for each in self._code)
        if is_known and not any(metric in each.about.get("redefined", ()) for each in study.outcomes):
            return (OF_ESTIMATES | OF_RUNS).get(metric, "")
        return OF_RUNS.get(metric, "")

    def _measured(self) -> list[Entry]:
        study = self._study
        if not study.counts:
            return []
        is_maximised, metric = study.metric in study.settings.maximise, study.metric
        text = self.meaning(metric) or "The study has no description of it."
        if metric in study.recorded:
            text += " It is taken at the end of each run."
        text += " More is better." * is_maximised
        if study.settings.target is not None:
            text += f" The target is {given(study.settings.target)} or {'more' if is_maximised else 'less'}."
        return [Entry(words(metric), text)]

    def other_metrics(self) -> list[Entry]:
        names = [name for name in self._study.metrics if name != self._study.metric]
        return [Entry(words(name), text) for name in names if (text := self.meaning(name))]

    def _varied(self) -> list[Entry]:
        study, settings = self._study, self._study.settings
        if settings.critical:
            return [Entry("", f"Each {settings.critical[:-1]} in turn is taken out for a whole run.")]
        ranges = dict(settings.sensitivity.ranges) if settings.sensitivity else {}
        if settings.breaking_point:
            ranges[settings.breaking_point.key] = settings.breaking_point.between
        entries = [Entry(key_words(key), f"from {low} to {high}") for key, (low, high) in ranges.items()]
        for key in (key for key in study.label_keys if key not in (*ranges, "case", "condition")):
            cells = dict.fromkeys(point.labels.get(key) for point in study.points)
            values = [study.setting(key, cell) for cell in cells if cell is not None]
            entries.append(Entry(key_words(key), _some(values)))
        named = {"cases": settings.cases, "conditions": settings.conditions}
        if "name" in settings.baseline or any(point.facts.get("reference") for point in study.points):
            named["baseline"] = [{"name": "baseline"} | settings.baseline]
        entries += [Entry(noun, _some(list(map(_named, each)), "; ")) for noun, each in named.items() if each]
        if settings.tuned_keys:
            keys = ", ".join(sorted(map(key_words, settings.tuned_keys)))
            entries.append(Entry("tuned", f"{keys}, chosen at each point by separate trial runs"))
        return entries

    def _runs(self) -> str:
        study = self._study
        fewest, most = (pick(map(len, study.outcomes)) for pick in (min, max))
        runs = f"{fewest:,} to " * (fewest < most) + counted(most, "simulated run")
        where = f" at each of {len(study.points):,} points (combinations of settings)"
        chance = ", each with its own random numbers," * (most > 1)
        extent = (runs + chance + where * (len(study.points) > 1)).rstrip(",")
        return f"{extent}. {network_words.length(study, self._scenario)}"


def _named(table: Mapping[str, Any]) -> str:
    """A case or a condition, with the settings that its name stands for."""
    settings = [f"{key_words(key)} = {network_words.short(x)}" for key, x in fixed_by(table).items()]
    return f"“{table['name']}”" + f" ({', '.join(settings)})" * bool(settings)
