"""Progress and results in the terminal. Users' text is never read as markup."""

from __future__ import annotations

import math
import os
import sysconfig
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from itertools import dropwhile
from typing import Any

import numpy as np
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from netsim.core.blocks import contextmanager
from netsim.core.errors import NetsimError
from netsim.core.time import format_seconds
from netsim.run.failure import Failure, failure_of
from netsim.run.recorder import recovery_metric
from netsim.run.result import Result

_MACHINERY = (
    os.path.dirname(os.path.dirname(__file__)) + os.sep,
    os.path.join(sysconfig.get_path("purelib"), "simpy", ""),
    *(os.path.join(sysconfig.get_path("stdlib"), name) for name in ("asyncio", "contextlib.py")),
)
# Other errors may have a unit, and are then no percentage.
_RELATIVE = ("error", "disagreement", "component_disagreement", "predicted_error", "limit_error")


@contextmanager
def progress_bar(title: str) -> Iterator[Callable[[float], None]]:
    """A function to call with the share done. The bar appears once the run has gone on for a moment."""
    with ExitStack() as stack:
        console, first_call = Console(stderr=True), math.inf
        bars: list[tuple[Any, Any]] = []

        def update(share: float) -> None:
            nonlocal first_call
            first_call = min(first_call, time.monotonic())
            if not bars and console.is_terminal and time.monotonic() > first_call + 0.1:
                from rich.markup import escape
                from rich.progress import Progress

                bar = stack.enter_context(Progress(console=console, transient=True))
                bars.append((bar, bar.add_task(escape(title), total=1.0)))
            for bar, task in bars:
                bar.update(task, completed=share)

        yield update


def show_rows(title: str, rows: Sequence[tuple[str, str]]) -> None:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="cyan", no_wrap=True)
    table.add_column(overflow="fold")
    for name, value in rows:
        table.add_row(Text(name), Text(value))
    Console().print(Text(title, style="bold"), Padding(table, (0, 0, 0, 2), expand=False), "")


def show_notes(notes: Sequence[str]) -> None:
    if notes:
        show_rows("Notes", [("•", note) for note in notes])


def failure_text(error: BaseException, failure: Failure) -> str:
    """netsim's own errors say all in one message. Any other has its traceback, from the user's code on."""
    if isinstance(error, NetsimError):
        return "\n".join(filter(None, [f"error: {error}", failure.headline, failure.story]))
    if (first := failure_of(error)) is not None:
        first.remove_note_from(error)
    told = traceback.TracebackException.from_exception(error)
    told.stack[:] = (
        list(dropwhile(lambda frame: frame.filename.startswith(_MACHINERY), told.stack)) or told.stack
    )
    return "\n".join([f"error: {failure.error}", failure.headline, "", "".join(told.format()), failure.story])


def _number(name: str, value: float) -> str:
    is_share = (name in _RELATIVE or name.endswith("share")) and 1e-5 <= abs(value) < 10
    return f"{value:.4g}" + (f"  ({100 * value:.3g}%)" if is_share else "")


def _numbers(row: Any) -> str:
    return "  ".join(f"{value:.6g}" for value in row[:8]) + ("  …" if len(row) > 8 else "")


def _fact(value: Any) -> str:
    if isinstance(value, dict):
        return ", ".join(f"{name.replace('_', ' ')} {_fact(part)}" for name, part in value.items())
    return (
        f"{value:,}" if isinstance(value, int) else f"{value:.4g}" if isinstance(value, float) else str(value)
    )


def _course(result: Result) -> list[tuple[str, str]]:
    """The main metric at each power of ten."""
    name = next(iter(result.metrics), None)
    shown = {row["slot"]: row for row in result.records if row["slot"] and math.log10(row["slot"]) % 1 == 0}
    shown[result.slots] = result.records[-1]
    if name is None or len(shown) < 3:
        return []
    return [(f"slot {slot:,}", _number(name, row[name])) for slot, row in shown.items() if name in row][-7:]


def show_result(title: str, result: Result, returned: Any = None) -> None:
    topology, count, timing = result.protocol.network.topology, result.messages, result.timing
    drops = ", ".join(f"{number:,} by {cause}" for cause, number in count.dropped.items() if number)
    rows = [
        ("status", result.status),
        ("network", str(topology)),
        ("simulated", f"{result.slots:,} slots, {format_seconds(result.time)}"),
        ("sent", f"{count.sent:,}" + (f", and {count.duplicated:,} duplicated" if count.duplicated else "")),
        ("delivered", f"{count.delivered:,} ({count.late:,} late); {count.in_flight:,} still in flight"),
        ("dropped", drops or "none"),
    ]
    if result.mean_delay > 0:
        rows.append(("mean delay", format_seconds(result.mean_delay)))
    if timing["run"]:
        rate = f"{count.sent / timing['run']:,.0f} messages a second"
        rows.append(("engine", f"{result.engine}: {timing['run']:.2f} s, {rate}"))
    rows += [(name.replace("_", " "), _fact(value)) for name, value in result.engine_report.items()]
    show_rows(title, rows + ([] if returned is None else [("returned", str(returned))]))
    if course := _course(result):
        show_rows(f"{next(iter(result.metrics)).capitalize()} over time", course)
    rows = [(name, _number(name, value)) for name, value in result.metrics.items()]
    if result.truth is not None and len(up := np.flatnonzero(result.measured)):
        truths = result.truth if isinstance(result.truth, list) else np.atleast_2d(result.truth)
        rows += [
            (f"agent {up[0]}", _numbers(result.estimates[up[0]])),
            ("truth", _numbers(truths[up[0] if len(truths) > 1 else 0])),
        ]
    if rows:
        show_rows("At the end", rows)
    if theory := [(name, _number(name, x)) for name, x in result.theory.items() if isinstance(x, float)]:
        show_rows("Theory", theory)
    if result.faults:
        more = [("…", f"and {len(result.faults) - 10} more")] * (len(result.faults) > 10)
        metric = recovery_metric(result.metrics)
        show_rows("Faults", [(fault["fault"], _fate(fault, metric)) for fault in result.faults[:10]] + more)
    show_notes(result.notes)


def _fate(fault: dict[str, Any], metric: str | None) -> str:
    if fault["at"] is None:
        return "never fired"
    if fault["until"] is None:
        return f"from {format_seconds(fault['at'])} to the end"
    span = f"from {format_seconds(fault['at'])} to {format_seconds(fault['until'])}"
    if metric is None:
        return span
    if fault["recovery_time"] is None:
        return f"{span}; the {metric} did not settle below recovered_below"
    late = fault["recovery_resolution"]
    doubt = f" (or up to {format_seconds(late)} sooner)" if late else ""
    return f"{span}; recovered {format_seconds(fault['recovery_time'])} later{doubt}"
