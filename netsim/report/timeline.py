"""Writes one run as a page that needs no other file and no network."""

from __future__ import annotations

import base64
import gzip
import hashlib
import json
from importlib.resources import files
from pathlib import Path

import jinja2

from netsim.core.errors import InputError
from netsim.kernel.events import EventLog
from netsim.report.timeline_record import record_of
from netsim.run.failure import Failure
from netsim.run.result import Result
from netsim.study.store import replacing

_SCRIPTS = "text record view filters labels layout density picture overview gestures list details main"


def write_timeline(
    source: Result | Failure | EventLog, path: str | Path, title: str = "", command: str = ""
) -> Path:
    """Write the timeline of a traced run or a failed one, and return its path.

    `title` names the run, and `command` is shown as the way to repeat the run. A Failure has its own.
    """
    log, remark = _log_of(source), ""
    if isinstance(source, Failure):
        command, remark = command or source.command, source.remark
    record = record_of(log, remark) | {"title": title, "command": command}
    page = _page(json.dumps(record, separators=(",", ":")))
    path = Path(path).expanduser()
    if path.is_dir():
        raise InputError(f"{path} is a folder. Name the file to write, such as {path / 'timeline.html'}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"cannot make the folder {path.parent}: {error.strerror}") from None
    with replacing(path) as file:
        file.write(page)
    return path


def _log_of(source: object) -> EventLog:
    if isinstance(source, EventLog):
        return source
    if not isinstance(source, Result | Failure):
        hint = ". netsim.explain(error) gives an error's Failure" * isinstance(source, BaseException)
        raise InputError(
            f"a timeline is of a Result, a Failure or an EventLog, not of {type(source).__name__}{hint}"
        )
    if (log := source.events) is None:
        raise InputError("this run kept no events. Run it with trace=True to get its timeline")
    return log


def _page(record: str) -> str:
    def read(name: str) -> str:
        return (files("netsim.report") / "templates" / "timeline" / name).read_text("utf-8")

    script = "\n".join(read(f"{name}.js") for name in _SCRIPTS.split())
    # Users' text is in the page only as base64, so none of it can be taken for markup.
    return jinja2.Template(read("page.html")).render(
        style=read("style.css"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        record=base64.b64encode(gzip.compress(record.encode(), 4, mtime=0)).decode(),
    )
