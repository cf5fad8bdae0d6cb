"""`netsim run`."""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from netsim.core.errors import InputError
from netsim.kernel.events import UNTRACED, EventLog
from netsim.report import terminal
from netsim.run.failure import Failure, explain, failure_of
from netsim.run.result import Result, jsonable
from netsim.scenario import load
from netsim.scenario.overrides import check_used
from netsim.scenario.registry import find_scenario
from netsim.scenario.replay import replay_command

_FILES = (
    *("result.json", "history.csv", "links.csv", "trace.csv", "convergence.png", "space-time.png"),
    *("events.txt", "failure.txt", "timeline.html"),
)
Writers = dict[str, Callable[[Path], Any]]


def run(source: str, overrides: dict[str, Any], replication: int, out: Path | None, as_json: bool) -> None:
    path = find_scenario(source)
    # What a protocol or a script prints must not get into the JSON.
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        try:
            returned, result = _attempt(path, overrides, replication, out)
        except Exception as error:
            failure = failure_of(error)
            if failure is None or (isinstance(error, InputError) and failure.node is None):
                raise
            wants_more = out is not None or failure.events.gaps != UNTRACED
            again = partial(_attempt, path, overrides, replication) if wants_more else None
            _fail(
                error,
                explain(error, again, replay_command(source, overrides, replication)) or failure,
                path,
                out,
            )
        report = result.to_json() if as_json or out else {}
        if returned is not None:
            report["returned"] = jsonable(returned)
        if not as_json:
            terminal.show_result(path.stem, result, returned)
    text = json.dumps(report, allow_nan=False, default=repr)
    if as_json:
        print(text)
    if out is not None:
        written = _write(result, text, out, path.stem, replay_command(source, overrides, replication))
        print(f"Wrote {', '.join(written)} in {out}", file=sys.stderr)


def _attempt(
    path: Path, overrides: dict[str, Any], replication: int, out: Path | None = None
) -> tuple[Any, Result]:
    """What a script returned, and the result."""
    if path.suffix == ".py":
        from netsim.scenario.scripts import run_script

        _prepare_folder(out)
        return run_script(path, overrides=overrides, replication=replication)
    check_used(overrides, "run")
    scenario = load(path, overrides)
    _prepare_folder(out)
    with terminal.progress_bar(path.stem) as progress:
        return None, scenario.run(replication, progress=progress)


def _fail(error: Exception, failure: Failure, path: Path, out: Path | None) -> NoReturn:
    print(text := terminal.failure_text(error, failure), file=sys.stderr)
    if out is not None:
        writers: Writers = {
            "failure.txt": partial(_write_lines, [text]),
            **_of_events(failure, failure.events, path.stem),
        }
        _put_in_place(out, writers, stale=_FILES)
        print(f"Wrote {', '.join(writers)} in {out}", file=sys.stderr)
    sys.exit(2 if isinstance(error, InputError) else 1)


def _of_events(source: Result | Failure, events: EventLog, title: str, command: str = "") -> Writers:
    from netsim.report.timeline import write_timeline

    return {
        "events.txt": partial(_write_lines, map(events.line, events)),
        "timeline.html": partial(write_timeline, source, title=title, command=command),
    }


def _write_lines(lines: Iterable[str], path: Path) -> None:
    with path.open("w", encoding="utf-8", errors="backslashreplace") as file:
        file.writelines(f"{line}\n" for line in lines)


def _prepare_folder(out: Path | None) -> None:
    """Find out before the run, not after it, whether the results can be written."""
    if out is not None:
        if (out / "runs.csv").exists() or (out / "runs.sqlite").exists():
            raise InputError(f"{out} holds a study; give this run a folder of its own")
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()


def _write(result: Result, text: str, out: Path, title: str, command: str) -> list[str]:
    from netsim.report import run_figures

    writers: Writers = {"result.json": lambda path: path.write_text(text + "\n")}
    for name, table in {"history": result.history, "links": result.links, "trace": result.trace}.items():
        if table is not None:
            writers[f"{name}.csv"] = partial(table.to_csv, index=False)
    if result.events is not None:
        writers |= _of_events(result, result.events, title, command)
    # Any file left by an earlier run would pass for this run's.
    _put_in_place(out, writers, stale=_FILES)
    written = list(writers)
    figures: dict[str, Any] = {
        "convergence.png": run_figures.convergence,
        "space-time.png": run_figures.space_time,
    }
    for name, draw in figures.items():
        if (figure := draw(result)) is not None:
            _put_in_place(out, {name: partial(figure.savefig, dpi=150)})
            written.append(name)
    return written


def _put_in_place(out: Path, writers: Writers, stale: Iterable[str] = ()) -> None:
    """Write all of these files whole, or else leave the folder as it was."""
    try:
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=out) as scratch:
            for name, write in writers.items():
                write(Path(scratch, name))
            for name in stale:
                (out / name).unlink(missing_ok=True)
            for name in writers:
                Path(scratch, name).replace(out / name)
    except OSError as error:
        reason = f"{error.strerror or error}, so {', '.join(writers)} could not be written"
        raise OSError(error.errno, reason, str(out)) from error
