"""What `study.json` says, and whether a study may add its runs to those of a folder."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from netsim.core.errors import InputError
from netsim.run.result import jsonable
from netsim.scenario.module_search import SHIPPED
from netsim.scenario.overrides import DIGEST, OBJECT, changes_in, stands_for_object
from netsim.scenario.plain import toml
from netsim.study import provenance
from netsim.study.csv_files import TABLES
from netsim.study.kept_files import KEPT_FILES, keep
from netsim.study.plan import Plan
from netsim.study.store import (
    DATABASE,
    FORMAT,
    MANIFEST,
    Store,
    read_manifest,
    remove_figures,
    write_manifest,
)

MAX_STORED_LINKS = 40_000
FAILED_RUN = "failed-run.txt", "failed-run.html"
_DERIVED = (*TABLES, "report.html", *FAILED_RUN)
_OUTPUTS = (*_DERIVED, DATABASE, KEPT_FILES, "figures")
_ELSEWHERE = "Old and new runs must not mix: use another folder, or undo the change"

log = logging.getLogger("netsim")


def _changes(old: Any, new: Any, parts: dict[str, dict[str, str]], key: str = "") -> Iterator[str]:
    """`parts` has the hashes behind the digest of each object."""
    if stands_for_object(old) and stands_for_object(new):
        if old[DIGEST] == new[DIGEST]:
            yield from _changes(changes_in(old), changes_in(new), parts, key)
        elif old[OBJECT] != new[OBJECT]:
            yield f"{key} was {old[OBJECT]} and is now {new[OBJECT]}"
        else:
            part = _first_change(parts.get(old[DIGEST], {}), parts.get(new[DIGEST], {})) or "its content"
            yield f"in {key}, {part} has changed"
    elif all(isinstance(each, Mapping) and not stands_for_object(each) for each in (old, new)):
        for name in {**old, **new}:
            yield from _changes(old.get(name), new.get(name), parts, f"{key}.{name}" if key else name)
    elif (
        isinstance(old, list)
        and isinstance(new, list)
        and len(old) == len(new)
        and any(map(stands_for_object, old))
    ):
        for place, pair in enumerate(zip(old, new, strict=True)):
            yield from _changes(pair[0], pair[1], parts, f"{key}[{place}]")
    elif old != new:
        was, now = ("unset" if value is None else f"{toml(value):.60}" for value in (old, new))
        yield f"{key} was {was} and is now {now}"


def claim(folder: Path, plan: Plan, asked: dict[str, Any]) -> dict[str, Any] | None:
    """The manifest of the study that a folder holds. A folder that holds none gets one, before all else."""
    if (folder / MANIFEST).exists():
        return read_manifest(folder)
    for name in _OUTPUTS:
        if (folder / name).exists():
            raise InputError(
                f"{folder} has a {name} but no {MANIFEST}, so it is not ours to replace. Use another folder"
            )
    Manifest(folder, plan, asked).save(finished=False)
    return None


class Manifest:
    """`asked` is the scenario's source and the overrides, as the user gave them."""

    def __init__(self, folder: Path, plan: Plan, asked: dict[str, Any]) -> None:
        self._folder, self._plan, self._asked = folder, plan, asked
        self._inputs: dict[str, str] = {}
        self._code: dict[str, str] = {}
        self._versions, self._origin = provenance.versions(), provenance.origin()
        self._kept: dict[str, str] | None = None
        self._folders: set[str] = set()
        self._tables_are_of: Any = None

    def carry_on(self, old: dict[str, Any], store: Store) -> None:
        """Take over an earlier study, if its scenario is this one."""
        self._inputs, self._code, self._versions = old["inputs"], old["code"], old["versions"]
        self._origin, self._folders = old.get("origin"), set(old.get("folders", ()))
        before, now = map(provenance.simulated_part, (old["scenario"], self._plan.data))
        self._tables_are_of = old["scenario"]
        if not store.holds_results():
            # Every run failed, so nothing needs protecting. What was mended may lie outside the study.
            write_manifest(self._folder, old | {"finished": False})
            store.clear()
            self._inputs, self._code, self._versions = {}, {}, provenance.versions()
            self._origin = provenance.origin()
        elif change := next(_changes(before, now, old.get("objects", {}) | self._plan.catalogue.parts), None):
            raise InputError(f"{self._folder} holds a study of another scenario: {change}. {_ELSEWHERE}")

    def _changed_file(self) -> str | None:
        return _first_change(self._inputs, self._plan.inputs)

    def _changed_code(self) -> str | None:
        if code := _first_change(self._code, self._plan.code):
            release = f" (it was netsim {self._versions['netsim']})" if code in SHIPPED else ""
            return f"{provenance.describe(code)} has changed{release}"
        if package := _first_change(self._versions, now := provenance.decisive_versions()):
            return f"{package} was version {self._versions[package]} and is now {now[package]}"
        return None

    def check(self, adds_runs: bool) -> None:
        """Stored runs may be read after an upgrade, but get no new ones beside them."""
        if file := self._changed_file():
            raise InputError(f"{file} has changed since the study in {self._folder} was run. {_ELSEWHERE}")
        if (change := self._changed_code()) and adds_runs:
            raise InputError(f"since the study in {self._folder} was run, {change}. {_ELSEWHERE}")

    def warn_if_stale(self) -> None:
        if change := self._changed_code():
            log.warning(
                "These are the stored runs. Since they were made, %s; a new folder reruns them.", change
            )

    def save(self, finished: bool) -> None:
        plan, topology = self._plan, self._plan.topology
        network = None
        if topology is not None and max(topology.arcs, topology.nodes) <= MAX_STORED_LINKS:
            network = jsonable({name: getattr(topology, name) for name in ("names", "edges", "coordinates")})
            network |= {"one_way": topology.one_way.tolist()} if topology.is_directed else {}
        content = {
            "format": FORMAT,
            "name": Path(plan.scenario.name).stem,
            "finished": finished,
            **self._asked,
            "scenario": plan.data,
            "objects": plan.catalogue.parts,
            "inputs": self._inputs | plan.inputs,
            "code": plan.code | self._code,
            "versions": self._versions,
            "origin": self._origin,
            "places": (places := plan.places.assigned()),
            "typed": plan.places.typed,
            # A run's error may name them, and a report must not.
            "folders": sorted(self._folders | {str(path.parent) for path in plan.places.files.values()}),
            "subjects": plan.subjects.stored(),
            "points": [vars(point) for point in (*plan.points, *plan.trials)],
            "network": network,
        }
        if not finished or self._tables_are_of != plan.data:
            # They would pass for those of what is asked now.
            for name in _DERIVED:
                (self._folder / name).unlink(missing_ok=True)
            remove_figures(self._folder)
        write_manifest(self._folder, content)
        if places != self._kept:
            files = plan.places.files
            keep(self._folder, {place: plan.contents[files[written]] for written, place in places.items()})
            self._kept = places


def _first_change(old: dict[str, str], new: dict[str, str]) -> str | None:
    return next((name for name, value in new.items() if old.get(name, value) != value), None)
