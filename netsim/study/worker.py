"""What a worker does, on this machine or another: some replications of one point."""

from __future__ import annotations

import errno
import math
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any

from netsim.core.errors import InputError
from netsim.run.experience import expecting
from netsim.scenario import Scenario, user_code
from netsim.scenario.module_search import SHIPPED
from netsim.scenario.snapshot import Snapshot, file_stamp
from netsim.study import isolation, provenance, second_opinion
from netsim.study.measuring import Run, add_curve, measured, notes_of, reason_for, theory_of, without_history
from netsim.study.objects.parcel import Unpacked

# Tiny runs travel in batches. A worker reports back this often, which bounds what a kill can lose.
BATCH_SECONDS = 0.1
_KEPT_SCENARIOS = 3
_OF_SOCKETS = {
    errno.ENETUNREACH,
    errno.EISCONN,
    errno.EDESTADDRREQ,
    errno.EADDRINUSE,
    errno.EADDRNOTAVAIL,
    errno.ENOTCONN,
    errno.EMSGSIZE,
}

# A Dask worker may have several threads, and users' modules and the compiler are state of the process.
_one_at_a_time = threading.Lock()
_scenarios: dict[str, Scenario] = {}
_first_told: dict[tuple[str, str], int] = {}
_checked_programs: set[str] = set()
_installed: dict[str, Snapshot] = {}
_parcels: dict[str, bytes] = {}
_unpacked: dict[str, Unpacked] = {}

Contents = dict[Path | str, bytes]
Job = Callable[[Scenario, int], Run]


@dataclass(frozen=True)
class Task:
    key: str
    data: dict[str, Any]
    base: Path
    name: str
    files: dict[str, tuple[Path, str]]
    """For each path as it is written, where the study found the file, and its hash."""
    code: dict[str, str]
    watch: tuple[str | None, ...] = ()
    """The metrics to follow between records. None is the first."""
    parcel: str = ""
    """The hash of the parcel of the study's objects, if it has any."""
    unused: tuple[str, ...] = ()
    """Those of the `files` that no import statement leads to. A run tells if it imports one all the same."""
    first: int = 0
    """The replication that the study's number 0 stands for."""
    job: Job | None = None
    """What to do for each number, in place of measuring that replication."""
    versions: dict[str, str] = field(default_factory=provenance.decisive_versions)

    def tag_of(self, written: str) -> str:
        """What a stored run calls a file. It still holds when the user has moved their project."""
        path, digest = self.files[written]
        return f"{(path.parent if path.stem == '__init__' else path).name} {digest[:16]}"

    def imported_by(self, runs: Iterable[Run]) -> set[str]:
        """Those of the `unused` that these runs imported."""
        tags = {tag for run in runs for tag in (run.about or {}).get("imported", ())} if self.unused else ()
        return {written for written in self.unused if self.tag_of(written) in tags}


def run_batch(
    task: Task, replications: list[int], contents: Contents | None, runs_ahead: float = 1
) -> list[Run] | None:
    """The first few of `replications`; None if this worker must be sent the `contents` of the files."""
    with _one_at_a_time, expecting(runs_ahead):
        originals = {path: file_stamp(path) for path, _ in task.files.values()}
        if (files := _locate(task, contents)) is None or not _has_parcel(task, contents):
            return None
        stamps = {path: originals.get(path) or file_stamp(path) for path in files.values()}
        try:
            runs = _some_runs(task, files, replications, repr(stamps))
        except InputError:
            if not _changed(stamps):
                raise
        if not (changed := _changed(stamps)):
            return runs
        if changed not in originals:
            raise InputError(f"a run has changed {changed.name}, which is an input of every other run")
        # Some of these runs may have read the edit. They are made again, from copies.
        return None


def _changed(stamps: dict[Path, Any]) -> Path | None:
    return next((path for path, stamp in stamps.items() if file_stamp(path) != stamp), None)


def _some_runs(task: Task, files: dict[str, Path], replications: list[int], stamps: str) -> list[Run]:
    place, runs, deadline = repr((task.key, task.files, task.code, task.parcel, stamps)), [], math.inf
    _check_versions(task)
    for replication in replications:
        if place not in _scenarios:
            if len(_scenarios) >= _KEPT_SCENARIOS:
                del _scenarios[next(iter(_scenarios))]
                _first_told.clear()
            _scenarios[place] = _load(task, files)
        deadline = min(deadline, time.perf_counter() + BATCH_SECONDS)
        runs.append(run := _afresh(scenario := _scenarios[place], replication, task, place))
        if "theory" in (run.about or ()):
            _first_told[place, run.status] = replication
        if time.perf_counter() > deadline:
            break
    modules = hash(tuple(map(id, list(sys.modules.values()))))
    _check_code(task, {package: _digest_as_imported(package, modules) for package in scenario.packages})
    return runs


@lru_cache(maxsize=16)
def _digest_as_imported(package: str, modules: int) -> str:
    """Read again whenever a module has been imported, since that may have come from an edited file."""
    return provenance.source_digest_now(package)


def _check_versions(task: Task) -> None:
    for name, version in provenance.decisive_versions().items():
        if task.versions[name] != version:
            raise InputError(
                f"a worker has {name} {version}, and the study has {task.versions[name]}. "
                "Install the same one everywhere, and run this again"
            )


def _check_code(task: Task, found: dict[str, str]) -> None:
    for code, digest in found.items():
        if task.code.get(code) != digest:
            mend = (
                "Install the same one everywhere, restart Python and the workers, and run this again"
                if code.isidentifier() or code.startswith(provenance.VERSION_OF)
                else "Workers are sure to get only the modules beside your file; move the others there"
            )
            raise InputError(
                f"on a worker, {provenance.describe(code)} is not as the study began with. {mend}"
            )


def _modules_of(package: str) -> dict[str, Any]:
    return {name: module for name, module in list(sys.modules.items()) if name.split(".")[0] == package}


def _watch(package: str) -> None:
    if package not in _installed:
        _installed[package] = Snapshot(_modules_of(package), lambda name: name.split(".")[0] == package)


def _drop_changed_packages() -> None:
    """An installed protocol whose globals or classes a run has changed is imported again for the next."""
    for package in [package for package, snapshot in _installed.items() if not snapshot.holds()]:
        for name in _modules_of(package):
            del sys.modules[name]
        del _installed[package]
        _scenarios.clear()
        user_code.forget()


def _has_parcel(task: Task, contents: Contents | None) -> bool:
    if task.parcel and task.parcel not in _parcels and contents is not None:
        # A worker of a cluster outlives its studies.
        for kept in (_parcels, _unpacked, _scenarios):
            kept.clear()
        _parcels[task.parcel] = contents[task.parcel]
    return not task.parcel or task.parcel in _parcels


def _objects(task: Task) -> dict[str, Any]:
    if task.parcel and task.parcel not in _unpacked:
        _unpacked[task.parcel] = Unpacked(_parcels[task.parcel])
    return _unpacked[task.parcel].objects if task.parcel else {}


def _drop_changed_objects() -> None:
    if not all(each.is_as_new() for each in _unpacked.values()):
        _unpacked.clear()
        _scenarios.clear()


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="netsim-")


@lru_cache(maxsize=1024)
def _digest(path: Path, stamp: Any) -> str:
    return provenance.digest(path.read_bytes())


def _holds(path: Path, digest: str) -> bool:
    try:
        return _digest(path, file_stamp(path)) == digest
    except OSError:
        return False


def _locate(task: Task, contents: Contents | None) -> dict[str, Path] | None:
    """The study's own files if they are here and unchanged, else copies laid out as they were."""
    if all(_holds(*file) for file in task.files.values()):
        return {written: path for written, (path, _) in task.files.items()}
    copies = {}
    root = Path(_scratch().name).resolve() / provenance.digest(repr(task.files).encode())[:16]
    for written, (path, digest) in task.files.items():
        copies[written] = copy = root.joinpath(*path.parts[1:])
        if not _holds(copy, digest):
            if contents is None:
                return None
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(contents[path])
    return copies


def _load(task: Task, files: dict[str, Path]) -> Scenario:
    scenario = Scenario(task.data, task.base, task.name, files, _objects(task))
    _check_code(task, provenance.installed_code(scenario))
    for package in scenario.packages - SHIPPED.keys():
        _watch(package)
    return scenario


def _afresh(scenario: Scenario, replication: int, task: Task, place: str) -> Run:
    """A run that leaves nothing behind for the next."""
    call = partial(_run_of_known_files, scenario, replication, task, place)
    if scenario.script is not None and isolation.IS_POSSIBLE:
        try:
            return isolation.isolated(call)
        except isolation.Died:
            return Run(replication, "lost", "its process died, as from a crash or from running out of memory")
    run = call()
    _drop_changed_packages()
    _drop_changed_objects()
    return run


def _run_of_known_files(scenario: Scenario, replication: int, task: Task, place: str) -> Run:
    run = task.job(scenario, replication) if task.job else _run(scenario, replication, task, place)
    for file in scenario.code.sources.keys() - scenario.inputs.values():
        raise InputError(
            f"a run imported {file}, which the study could not know of as it began, and so has not "
            "hashed. Name it in an import statement, or import it at the top of your file"
        )
    return run


def _with_imports(run: Run, scenario: Scenario, task: Task) -> Run:
    if tags := [
        task.tag_of(file) for file in task.unused if str(scenario.files[file]) in scenario.code.begun
    ]:
        run.about = (run.about or {"notes": []}) | {"imported": tags}
    return run


def _is_the_machines(error: BaseException) -> bool:
    """Such a run may pass another time. What a simulated socket or a wait raises is an OSError too."""
    if isinstance(error, ConnectionError | TimeoutError | socket.gaierror):
        return False
    return isinstance(error, MemoryError) or (isinstance(error, OSError) and error.errno not in _OF_SOCKETS)


def _run(scenario: Scenario, replication: int, task: Task, place: str) -> Run:
    watch, drawn_as = task.watch, task.first + replication
    try:
        # The protocol knows a metric by its own name, which may not be that of its column.
        own = [name.removeprefix("metric_") for name in watch if name]
        result = scenario.run(drawn_as, watch=[*watch, *own])
        run = measured(result, replication)
        add_curve(run, result, watch)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        run = Run(replication, "lost" if _is_the_machines(error) else "failed", reason_for(error, scenario))
        return _with_imports(run, scenario, task)
    # Theory can take longer than a run, so it is worked out only if no earlier run here has told it.
    if replication <= _first_told.get((place, run.status), replication):
        run.about = theory_of(result, scenario)
        if redefined := {"error", "disagreement"} & result.metrics.keys() - result.standard_names:
            run.about["redefined"] = sorted(redefined)
    run.about = (run.about or {}) | {"notes": notes_of(result, scenario)}
    if unrecorded := without_history(run, result, scenario):
        run.about["unrecorded"] = unrecorded
    # The second opinion loads the user's code afresh.
    run = _with_imports(run, scenario, task)
    if not result.programs <= _checked_programs and second_opinion.check(scenario, drawn_as):
        _checked_programs.update(result.programs)
    return run
