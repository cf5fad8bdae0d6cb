"""What a study keeps of one run."""

from __future__ import annotations

import math
import re
import traceback
from dataclasses import dataclass, field
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from netsim.core.errors import NetsimError
from netsim.run.recorder import HISTORY_COLUMNS, recovery_metric
from netsim.run.result import Result
from netsim.scenario import Scenario, user_code
from netsim.scenario.module_search import is_library

# The columns that a study makes itself, besides the counts.
_RESERVED = {
    *("replication", "status", "reason", "case", "removed", "slots", "seed", "duration"),
    *("recovery_time", "recovery_resolution", "target_resolution"),
    *("slots_to_target", "seconds_to_target", "messages_to_target", "bytes_to_target"),
}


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
    """The run's notes. A point's first run with each status is sure to have the theory too."""
    columns: list[str] = field(default_factory=list)
    curve: bytes = b""
    """The history: rows of `columns`, as little-endian doubles."""
    unseen: list[str | None] = field(default_factory=list)
    """The metrics that would have had to be watched for their extremes to be known."""


def reason_for(error: BaseException, scenario: Scenario) -> str:
    frame = user_code.last_frame_in(set(scenario.inputs.values()), error)
    place = f" ({Path(frame.filename).name}, line {frame.lineno})" if frame else ""
    if scenario.objects and not frame:
        # A cell has no file name that would mean anything.
        frames = [
            f" ({each.f_code.co_qualname}, line {line})"
            for each, line in traceback.walk_tb(error.__traceback__)
            if not is_library(each.f_globals.get("__name__", ""))
        ]
        place = "".join(frames[-1:])
    kind = "" if isinstance(error, NetsimError) else f"{type(error).__name__}: "
    reason = " ".join(f"{kind}{error}".split())[:500] + place
    return reason.encode(errors="backslashreplace").decode()


def _counts(result: Result) -> dict[str, float]:
    messages = result.messages
    counts: dict[str, float] = {"sent": messages.sent, "delivered": messages.delivered, "late": messages.late}
    counts |= {f"dropped_{cause}": count for cause, count in messages.dropped.items()}
    return counts | {"mean_delay": result.mean_delay, "bytes_sent": int(result.bytes_sent.sum())}


def _column(metric: str, counts: dict[str, float]) -> str:
    """No two metrics share a column, and a metric has the same one in every run."""
    bare = re.sub("^(metric_)+", "", metric)
    return f"metric_{metric}" if bare in _RESERVED or bare in counts else metric


def _recovery(result: Result) -> dict[str, float]:
    ended = [fault for fault in result.faults if fault["until"] is not None]
    if not ended or not recovery_metric(result.metrics):
        return {}
    times = [fault["recovery_time"] for fault in ended]
    return {
        "recovery_time": math.inf if None in times else max(times),
        "recovery_resolution": max(fault["recovery_resolution"] or 0.0 for fault in ended),
    }


def measured(result: Result, replication: int) -> Run:
    counts = _counts(result)
    metrics = {_column(name, counts): value for name, value in result.metrics.items()} | _recovery(result)
    return Run(replication, result.status, "", metrics, counts)


def add_curve(run: Run, result: Result, watch: tuple[str | None, ...]) -> None:
    """The records, and the extremes between them of each metric that was followed."""
    names = list(dict.fromkeys(name for record in result.records for name in record))
    run.columns = [name if name in HISTORY_COLUMNS else _column(name, run.counts) for name in names]
    parts = [np.array([[record.get(name, math.nan) for name in names] for record in result.records], float)]
    for name, extremes in result.extremes.items():
        column = _column(name, run.counts)
        known_as = [column, None] if column == next(iter(run.metrics)) else [column]
        has_gaps = (np.isnan(extremes[:, 0]) > np.isnan(parts[0][:, names.index(name)])).any()
        if has_gaps and set(watch).isdisjoint(known_as):
            run.unseen += known_as
            continue
        run.columns += [f"lowest:{column}", f"highest:{column}"]
        parts.append(extremes)
    run.curve = np.hstack(parts, dtype="<f8").tobytes()


def without_history(run: Run, result: Result, scenario: Scenario) -> list[str]:
    """The numbers that a script returned, and all its metrics if nothing was recorded before the end."""
    if scenario.script is None:
        return []
    recorded = result.records[-1] if len(result.records) > 1 else {}
    names = [name for name in result.metrics if name not in recorded or name in HISTORY_COLUMNS]
    return [_column(name, run.counts) for name in names]


def notes_of(result: Result, scenario: Scenario) -> list[str]:
    try:
        return [str(note) for note in result.notes]
    except Exception as error:
        return [f"The protocol's theory or notes failed: {reason_for(error, scenario)}"]


def theory_of(result: Result, scenario: Scenario) -> dict[str, Any]:
    about: dict[str, Any] = {"theory": {}, "predicted": {}}
    about["faults"] = [[fault["at"], fault["until"]] for fault in result.faults if fault["at"] is not None]
    try:
        about["theory"] = {name: float(x) for name, x in result.theory.items() if isinstance(x, Real)}
        slots = np.array([record["slot"] for record in result.records], dtype=np.int64)
        for name, values in result.predict(slots).items():
            column = _column(name, _counts(result))
            about["predicted"][column] = curve = np.asarray(values, float).tolist()
            # Beside what the runs end at stands what the curve ends at, and never a limit in its place.
            about["theory"].pop(f"predicted_{name}", None)
            # The runs of a script need not end at one time.
            if result.status == "ok" and scenario.script is None and not math.isnan(curve[-1]):
                about["theory"][f"predicted_{column}"] = curve[-1]
    except Exception as error:
        about["failure"] = f"The protocol's theory or notes failed: {reason_for(error, scenario)}"
    return about
