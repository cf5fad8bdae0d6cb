"""`netsim run`."""

from __future__ import annotations

import json
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import nullcontext, redirect_stdout
from functools import partial
from pathlib import Path
from typing import Any

from netsim.core.errors import InputError
from netsim.report import terminal
from netsim.run.result import Result, jsonable
from netsim.scenario import load
from netsim.scenario.registry import find_scenario

_FILES = ("result.json", "history.csv", "links.csv", "trace.csv", "convergence.png", "space-time.png")


def run(source: str, overrides: dict[str, Any], replication: int, out: Path | None, as_json: bool) -> None:
    path, returned = find_scenario(source), None
    # What a protocol or a script prints must not get into the JSON.
    with redirect_stdout(sys.stderr) if as_json else nullcontext():
        if path.suffix == ".py":
            from netsim.scenario.scripts import run_script

            _prepare_folder(out)
            returned, result = run_script(path, overrides=overrides, replication=replication)
        else:
            if studied := [key for key in overrides if key.split(".")[0] == "study"]:
                raise InputError(f"{studied[0]} has no effect on a single run; use `netsim study`")
            scenario = load(path, overrides)
            _prepare_folder(out)
            with terminal.progress_bar(path.stem) as progress:
                result = scenario.run(replication, progress=progress)
        report = result.to_json() if as_json or out else {}
        if returned is not None:
            report["returned"] = jsonable(returned)
        if not as_json:
            terminal.show_result(path.stem, result, returned)
    text = json.dumps(report, allow_nan=False, default=repr)
    if as_json:
        print(text)
    if out is not None:
        written = _write(result, text, out)
        print(f"Wrote {', '.join(written)} in {out}", file=sys.stderr)


def _prepare_folder(out: Path | None) -> None:
    """Find out before the run, not after it, whether the results can be written."""
    if out is not None:
        if (out / "runs.csv").exists() or (out / "runs.sqlite").exists():
            raise InputError(f"{out} holds a study; give this run a folder of its own")
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()


def _write(result: Result, text: str, out: Path) -> list[str]:
    from netsim.report import run_figures

    writers: dict[str, Callable[[Path], Any]] = {"result.json": lambda path: path.write_text(text + "\n")}
    for name, table in {"history": result.history, "links": result.links, "trace": result.trace}.items():
        if table is not None:
            writers[f"{name}.csv"] = partial(table.to_csv, index=False)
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


def _put_in_place(out: Path, writers: dict[str, Callable[[Path], Any]], stale: Iterable[str] = ()) -> None:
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
