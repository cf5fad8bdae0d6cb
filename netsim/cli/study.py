"""`netsim study` and `netsim report`."""

from __future__ import annotations

import sys
import textwrap
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rich import box, progress
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

import netsim
from netsim.core.errors import SimulationError
from netsim.core.words import counted
from netsim.report import study_tables, terminal
from netsim.report.reproduction import carried_files
from netsim.study.manifest import FAILED_RUN
from netsim.study.results import Study

_MAX_ROWS = 40
_MAX_RANKED = _MAX_NAMED = 10
_SECONDS_BETWEEN_LINES = 30


def study(
    scenario: str,
    out: Path,
    overrides: dict[str, Any],
    workers: int | None,
    scheduler: str | None,
    with_files: bool,
) -> None:
    try:
        with _progress() as update:
            done = netsim.study.run(
                scenario, out, overrides=overrides, workers=workers, scheduler=scheduler, progress=update
            )
    except KeyboardInterrupt:
        print("Stopped. Finished runs are kept; the same command resumes.", file=sys.stderr)
        raise
    _show(done)
    netsim.report.write(done, files=with_files)
    _show_files(out, done, with_files)
    if done.failed:
        kept = f". {' and '.join(FAILED_RUN)} show what led up to the first" * (done.failure is not None)
        raise SimulationError(f"{counted(done.failed, 'run') if done.counts else 'every run'} failed{kept}")


def report(folder: Path, with_files: bool) -> None:
    netsim.report.write(folder, files=with_files)
    _show(stored := netsim.study.read(folder))
    _show_files(folder, stored, with_files)


@contextmanager
def _progress() -> Iterator[Callable[[int, int], None]]:
    """A bar on a terminal; in a log file, a line now and then."""
    console, next_line = Console(stderr=True), 0.0
    columns = (
        progress.BarColumn(),
        progress.MofNCompleteColumn(),
        "runs",
        progress.TimeElapsedColumn(),
        "so far, about",
        progress.TimeRemainingColumn(),
        "to go",
    )
    with progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("", total=None)

        def update(done: int, needed: int) -> None:
            nonlocal next_line
            bar.update(task, completed=done, total=needed)
            if not console.is_terminal and time.monotonic() > next_line:
                next_line = time.monotonic() + _SECONDS_BETWEEN_LINES
                print(f"{done:,} of {needed:,} runs done", file=sys.stderr, flush=True)

        yield update


def _heading(name: str, cells: list[str]) -> Text:
    """Wrapped to the width of its cells, so that a narrow terminal need not wrap them."""
    lines = textwrap.wrap(name.replace(".", ". ", 1), max(8, *map(len, cells)), break_long_words=False)
    return Text("\n".join(lines).replace(". ", "."))


def _show(study: Study) -> None:
    console = Console()
    heading = f"{study.name}: {study.extent}"
    console.print(Text(heading, style="bold"), Text(study.scenario.get("description", "")), sep="\n")
    tables = study_tables.answers(study, _MAX_RANKED)
    if study.compares_algorithms:
        tables = study_tables.comparisons(study, _MAX_ROWS)
    for table in tables or [study_tables.summary(study, _MAX_ROWS, brief=True)]:
        columns = [
            Column(
                _heading(name, cells), justify="left" if n < len(table.labels) else "right", overflow="fold"
            )
            for n, (name, cells) in enumerate(table.columns)
        ]
        drawn = Table(*columns, box=box.SIMPLE_HEAD, collapse_padding=True, title_justify="left")
        drawn.title = Text(table.title) if len(tables) > 1 else None
        drawn.caption = Text(f"{table.more:,} more rows are in {table.file}") if table.more else None
        for row in table.rows:
            drawn.add_row(*map(Text, row))
        console.print(drawn)
    terminal.show_rows("Findings", [("•", finding) for finding in study.findings])


def _show_files(folder: Path, study: Study, with_files: bool) -> None:
    print(f"Open {folder / 'report.html'}. The figures and the CSV files are beside it.")
    if carried := list(carried_files(study) if with_files else ()):
        more = f" and {len(carried) - _MAX_NAMED:,} more" * (len(carried) > _MAX_NAMED)
        names = ", ".join(carried[:_MAX_NAMED]) + more
        which = "that file" if len(carried) == 1 else "them"
        print(f"So that others can run it, the page carries {names}. --no-files leaves {which} out.")
