"""`netsim run`."""

from __future__ import annotations

import json
import sys
import tempfile
from contextlib import nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

from netsim.core.errors import InputError
from netsim.report import terminal
from netsim.run.result import Result, jsonable
from netsim.scenario import load
from netsim.scenario.registry import find_scenario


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
        if (out / "runs.csv").exists():
            raise InputError(f"{out} holds a study; give this run a folder of its own")
        out.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=out).close()


def _write(result: Result, text: str, out: Path) -> list[str]:
    from netsim.report import run_figures

    (out / "result.json").write_text(text + "\n")
    tables: dict[str, Any] = {
        "history.csv": result.history,
        "links.csv": result.links,
        "trace.csv": result.trace,
    }
    figures: dict[str, Any] = {
        "convergence.png": run_figures.convergence(result),
        "space-time.png": run_figures.space_time(result),
    }
    written = ["result.json"]
    for name, content in (tables | figures).items():
        if content is None:
            # One left by an earlier run would pass for this run's.
            (out / name).unlink(missing_ok=True)
            continue
        if name in tables:
            content.to_csv(out / name, index=False)
        else:
            content.savefig(out / name, dpi=150)
        written.append(name)
    return written
