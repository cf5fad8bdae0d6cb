"""All that someone who has only the page needs in order to run its study again, and what they should get."""

from __future__ import annotations

import json
import math
import re
import shlex
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from netsim.core.environment import ENVIRONMENT
from netsim.report.privacy import CUT
from netsim.report.study_tables import in_order
from netsim.scenario.module_search import SHIPPED
from netsim.scenario.overrides import DIGEST, OBJECT, stands_for_object
from netsim.scenario.plain import as_toml
from netsim.study import provenance
from netsim.study.commands import command, run_again
from netsim.study.kept_files import kept, zipped
from netsim.study.outcomes import Outcomes
from netsim.study.places import places_in
from netsim.study.results import Study
from netsim.study.tables import Tables

CHECKOUT = "/path/to/netsim"
_MOST_LOOKED_AT = 10


@dataclass
class Promise:
    """A command, and a value that it gives."""

    command: str
    where: str = ""
    name: str = ""
    value: str = ""


def _holds_none(value: Any) -> bool:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return value is None or any(map(_holds_none, parts))


def _objects_in(value: Any, digests: Any) -> list[str]:
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    own = [value[OBJECT]] if stands_for_object(value) and value.get(DIGEST) in digests else []
    return list(dict.fromkeys(own + [name for part in parts for name in _objects_in(part, digests)]))


def _objects_of(study: Study) -> list[str]:
    return _objects_in(study.scenario, study.manifest.get("objects", {}))


def carried_files(study: Study) -> dict[str, bytes]:
    """By their places. Without a study's Python objects, its files would be of no use."""
    return {} if _objects_of(study) else kept(study.folder, study.manifest)


def _python(*statements: str) -> str:
    return shlex.join(["python", "-c", "; ".join(["import json, netsim", *statements])])


class Reproduction:
    """`with_files` is whether the page may carry the author's files."""

    def __init__(self, study: Study, with_files: bool) -> None:
        self._study, manifest, self.with_files = study, study.manifest, with_files
        self.objects = _objects_of(study)
        """The names of the Python objects that no file can hold."""
        self.hashes = {place: manifest["inputs"].get(x, "") for x, place in places_in(manifest).items()}
        # The other entries may name the files of cases that have since been dropped.
        self.code = {name: digest for name, digest in manifest["code"].items() if name.isidentifier()}
        self.carried = carried_files(study) if with_files else {}
        self.lacking = [place for place in self.hashes if place not in self.carried]
        # TOML has no None, which removes a key or is a script's value.
        self._is_json = _holds_none(study.scenario)
        stem = re.sub(r"[^A-Za-z0-9_-]+", "-", study.name).strip("-")[:60] or "scenario"
        suffix = ".json" if self._is_json else ".toml"
        while any(
            PurePath(place).with_suffix("").as_posix() == stem and not place.endswith(".py")
            for place in self.hashes
        ):
            stem += "-study"
        self.scenario_file, self.archive_file = stem + suffix, f"{stem}.zip"
        taken = {place.partition("/")[0].lower() for place in self.hashes}
        self.out = "results"
        """The folder of the new study."""
        while self.out in taken:
            self.out += "-again"
        self.scenario = (
            json.dumps(study.scenario, indent=2, ensure_ascii=False) + "\n"
            if self._is_json
            else as_toml(study.scenario, by_name=bool(self.objects))
        )
        self.cut_paths = list(dict.fromkeys(re.findall(rf'{CUT}\d*/[^"]*', self.scenario)))
        """They are no input files, so the study has no copies."""
        self._as_asked = {"source": self.scenario_file, "overrides": {}}
        self._loaded = f'json.load(open("{self.scenario_file}", encoding="utf-8"))'

    def files(self) -> dict[str, bytes]:
        """What the page offers to download."""
        scenario = {self.scenario_file: self.scenario.encode(errors="backslashreplace")}
        return scenario | ({self.archive_file: zipped(scenario | self.carried)} if self.carried else {})

    def moved_defaults(self) -> list[str]:
        """The data files that have a new place, of which the code that names them cannot be told."""
        named, places = json.dumps(self._study.scenario), places_in(self._study.manifest)
        moved = [place for written, place in places.items() if written != place and place in self.carried]
        return [place for place in moved if not place.endswith(".py") and json.dumps(place) not in named]

    @property
    def origin(self) -> str | None:
        return self._study.manifest.get("origin")

    def install(self) -> str:
        versions, extra = (
            self._study.manifest["versions"],
            "[sensitivity]" * bool(self._study.settings.sensitivity),
        )
        source = f"netsim{extra} @ {self.origin}" if self.origin else CHECKOUT + extra
        pins = [
            f"{name}=={versions[name]}"
            for name in provenance.DECISIVE
            if name != "python" and name in versions
        ]
        return "python3 -m venv .venv\n. .venv/bin/activate\n" + shlex.join(["pip", "install", source, *pins])

    def other_packages(self) -> list[str]:
        """They are in no command, for a private package's name may be a stranger's on PyPI."""
        manifest = self._study.manifest
        versions = manifest.get("subjects", {}).get("libraries", {}) | {
            name.removeprefix(provenance.VERSION_OF): version
            for name, version in manifest["code"].items()
            if name.startswith(provenance.VERSION_OF)
        }
        of_protocols = [name for name in manifest["code"] if name.isidentifier() and name not in SHIPPED]
        return [f"{name} {x}" for name, x in versions.items()] + [
            x for x in of_protocols if x not in versions
        ]

    @property
    def is_repeatable(self) -> bool:
        """A run on real sockets depends on the machine's timing."""
        engines = [
            each.get("engine") for each in (self._study.scenario, *(x.settings for x in self._study.points))
        ]
        return "live" not in engines

    def whole_study(self) -> Promise:
        study = self._study
        if self._is_json:
            line = _python(f'netsim.report.write(netsim.study.run({self._loaded}, "{self.out}"))')
        else:
            line = command(self._as_asked, "study", {}, "--out", self.out)
        if self.carried:
            line = f"python -m zipfile -e {self.archive_file} .\n{line}"
        if not (study.is_complete and study.counts and self.is_repeatable):
            return Promise(line)
        values = [estimate.value for estimate in study.estimates(study.metric)]
        number = max(reversed(range(len(values))), key=lambda n: _telling(values[n]))
        if math.isnan(values[number]):
            return Promise(line)
        column = f"{Tables(study).names[study.metric]}_{study.statistic(study.metric)}"
        title = study.title(study.points[number])
        return Promise(
            line,
            f"row {number + 1:,} below the header" + f" ({title})" * bool(title),
            column,
            f"{values[number]:.6g}",
        )

    def single_run(self) -> Promise | None:
        """The first that went wrong, or else one whose value would show a difference."""
        study = self._study
        outcomes = [each for number in in_order(study) if len(each := study.outcomes[number])]
        if not outcomes:
            return None
        bad = next((each for each in outcomes if each.bad.any()), None)
        chosen, row = (bad, int(bad.bad.argmax())) if bad else self._most_telling(outcomes)
        line, title = self._replay(chosen, chosen.replications[row]), study.title(chosen.point)
        where = f"replication {chosen.replications[row]:,}" + f" ({title})" * bool(title)
        if not self.is_repeatable:
            return Promise(line, where)
        if chosen.statuses[row] == "failed":
            return Promise(line, where, "failed", chosen.reasons[row])
        if chosen.statuses[row] == "diverged":
            return Promise(line, where, "status", "diverged")
        value = chosen.raw(name := self._printed(chosen))[row]
        return Promise(
            line, where, name.removeprefix("metric_"), f"{value:,.0f}" if name == "sent" else f"{value:.4g}"
        )

    def _most_telling(self, outcomes: list[Outcomes]) -> tuple[Outcomes, int]:
        runs = (
            (_telling(value), each, row)
            for each in reversed(outcomes)
            for row, value in enumerate(each.raw(self._printed(each))[:_MOST_LOOKED_AT])
        )
        return max(runs, key=lambda run: run[0])[1:]

    def _printed(self, outcomes: Outcomes) -> str:
        """A metric that `netsim run` shows. It does not show those that a study derives."""
        study = self._study
        own = [x for x in outcomes.metrics if x not in (*study.to_target, "recovery_time")]
        return study.metric if study.metric in own else next(iter(own), "sent")

    def _replay(self, outcomes: Outcomes, replication: int) -> str:
        settings = outcomes.point.settings
        if self.objects:
            return run_again(self._study.manifest, settings, replication)
        if self._is_json:
            overrides = f"json.loads({json.dumps(json.dumps(settings))})"
            line = _python(f"print(netsim.load({self._loaded}, {overrides}).run({replication}))")
            return " ".join([*(f"{name}={value}" for name, value in ENVIRONMENT.items()), line])
        return run_again(self._as_asked, settings, replication)


def _telling(value: float) -> tuple[bool, bool]:
    """Ranks a value to compare by. One that is all rounding may differ from one processor to the next."""
    return not math.isnan(value), 1e-9 < abs(value) < math.inf
