"""What a worker does, on this machine or another: some replications of one point."""

from __future__ import annotations

import math
import tempfile
import threading
import time
from dataclasses import dataclass, field
from functools import cache, lru_cache
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from netsim.core.errors import InputError, NetsimError
from netsim.run.result import Result
from netsim.run.simulation import WORTH_COMPILING
from netsim.scenario import Scenario
from netsim.scenario.user_code import last_frame_in
from netsim.study import provenance

# Tiny runs travel in batches. A worker reports back this often, which bounds what a kill can lose.
BATCH_SECONDS = 0.1
# Below this many events, handing a run to the compiled engine takes longer than SimPy needs for it.
_WORTH_MIRRORING = 3_000
_RESERVED = ("replication", "status", "reason", "case", "removed", "slots", "seed", "duration")
_KEPT_SCENARIOS = 3

# A Dask worker may have several threads, and users' modules and the compiler are state of the process.
_one_at_a_time = threading.Lock()
_scenarios: dict[str, Scenario] = {}


@dataclass(frozen=True)
class Task:
    key: str
    data: dict[str, Any]
    base: Path
    name: str
    files: dict[str, tuple[Path, str]]
    """For each path as it is written, where the study found the file, and its hash."""
    code: dict[str, str]
    events: float
    """A rough size of one run."""


@dataclass
class Run:
    replication: int
    status: str
    """"ok", "diverged" or "failed"; in the store also "lost", a failure that another try might not repeat."""
    reason: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    counts: dict[str, float] = field(default_factory=dict)
    """What the network did, which a diverging run still measures truly."""
    about: dict[str, Any] | None = None
    """The notes and the theory of the point, in its replication 0."""
    columns: list[str] = field(default_factory=list)
    curve: bytes = b""
    """The history: rows of `columns`, as little-endian doubles."""


def run_batch(
    task: Task, replications: list[int], compile_early: bool, contents: dict[Path, bytes] | None
) -> list[Run] | None:
    """The first few of `replications`; None if this worker must be sent the `contents` of the files."""
    with _one_at_a_time:
        if (files := _locate(task, contents)) is None:
            return None
        place, runs = repr((task.key, task.files, files)), []
        if place not in _scenarios:
            if len(_scenarios) >= _KEPT_SCENARIOS:
                del _scenarios[next(iter(_scenarios))]
            _scenarios[place] = _load(task, files, compile_early)
        deadline = time.perf_counter() + BATCH_SECONDS
        for replication in replications:
            runs.append(_run(_scenarios[place], replication))
            if time.perf_counter() > deadline:
                break
        return runs


@cache
def _scratch() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(prefix="netsim-")


@lru_cache(maxsize=1024)
def _digest(path: Path, size: int, changed: int) -> str:
    return provenance.digest(path.read_bytes())


def _holds(path: Path, digest: str) -> bool:
    try:
        status = path.stat()
        return _digest(path, status.st_size, status.st_mtime_ns) == digest
    except OSError:
        return False


def _locate(task: Task, contents: dict[Path, bytes] | None) -> dict[str, Path] | None:
    """The study's own files if they are here and unchanged, else copies laid out as they were."""
    if all(_holds(*file) for file in task.files.values()):
        return {written: path for written, (path, _) in task.files.items()}
    copies = {}
    root = Path(_scratch().name) / provenance.digest(repr(task.files).encode())[:16]
    for written, (path, digest) in task.files.items():
        copies[written] = copy = root.joinpath(*path.parts[1:])
        if not _holds(copy, digest):
            if contents is None:
                return None
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(contents[path])
    return copies


def _load(task: Task, files: dict[str, Path], compile_early: bool) -> Scenario:
    scenario = Scenario(task.data, task.base, task.name, files)
    for package, digest in provenance.installed_code(scenario).items():
        if task.code.get(package) != digest:
            raise InputError(
                f"a worker has another version of the package {package} than the study began with. "
                "Install the same one everywhere, and run this again"
            )
    is_medium = _WORTH_MIRRORING <= task.events < WORTH_COMPILING
    if compile_early and is_medium and task.data.get("engine", "auto") == "auto":
        # One such run is not worth compiling for, which is all that `auto` sees; a study of them is.
        compiled = scenario.with_settings({"engine": "compiled"})
        try:
            simulation = compiled.simulation()
            if all(agent.compiles for agent in simulation.agents):
                simulation.run(0)
                return compiled
        except Exception:
            # The runs themselves will meet any error that is not the compiler's, and record it.
            pass
    return scenario


def _run(scenario: Scenario, replication: int) -> Run:
    try:
        result = scenario.run(replication)
        run = _measured(result, replication)
    except (Exception, SystemExit) as error:
        status = "lost" if isinstance(error, MemoryError | OSError) else "failed"
        return Run(replication, status, _reason(error, scenario))
    if replication == 0:
        run.about = _about(result, scenario)
    return run


def _reason(error: BaseException, scenario: Scenario) -> str:
    frame = last_frame_in(set(scenario.inputs.values()), error)
    place = f" ({Path(frame.filename).name}, line {frame.lineno})" if frame else ""
    kind = "" if isinstance(error, NetsimError) else f"{type(error).__name__}: "
    return " ".join(f"{kind}{error}".split())[:500] + place


def _measured(result: Result, replication: int) -> Run:
    messages = result.messages
    counts: dict[str, float] = {"sent": messages.sent, "delivered": messages.delivered, "late": messages.late}
    counts |= {f"dropped_{cause}": count for cause, count in messages.dropped.items()}
    counts["mean_delay"] = result.mean_delay
    ended = [fault["recovery_time"] for fault in result.faults if fault["until"] is not None]
    recovery = {"recovery_time": math.inf if None in ended else max(ended)} if ended else {}

    def column(name: str) -> str:
        return f"metric_{name}" if name in _RESERVED or name in counts or name in recovery else name

    names = list(dict.fromkeys(name for record in result.records for name in record))
    curve = np.array([[record.get(name, math.nan) for name in names] for record in result.records], "<f8")
    metrics = {column(name): value for name, value in result.metrics.items()} | recovery
    columns = names[:4] + [column(name) for name in names[4:]]
    return Run(replication, result.status, "", metrics, counts, None, columns, curve.tobytes())


def _about(result: Result, scenario: Scenario) -> dict[str, Any]:
    about: dict[str, Any] = {"notes": [], "theory": {}, "predicted": {}}
    about["faults"] = [[fault["at"], fault["until"]] for fault in result.faults if fault["at"] is not None]
    try:
        about["notes"] = [str(note) for note in result.notes]
        # Theory knows the network's steady laws, and nothing of scripted faults.
        if not scenario.faults:
            about["theory"] = {name: float(x) for name, x in result.theory.items() if isinstance(x, Real)}
            slots = np.array([record["slot"] for record in result.records], dtype=np.int64)
            for name, values in result.protocol.predict(slots).items():
                about["predicted"][name] = np.broadcast_to(np.asarray(values, float), slots.shape).tolist()
                if result.status == "ok":
                    about["theory"].setdefault(f"predicted_{name}", about["predicted"][name][-1])
    except Exception as error:
        about["notes"].append(f"The protocol's theory or notes failed: {_reason(error, scenario)}")
    return about
