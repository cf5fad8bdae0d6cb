"""`netsim list` and `netsim new`."""

from __future__ import annotations

import ast
import os
import shlex
import shutil
from pathlib import Path

from netsim.core.errors import InputError, suggest
from netsim.report import terminal
from netsim.scenario import load, protocol_names, shipped
from netsim.scenario.loading import read_toml


def _about(path: Path) -> tuple[str, str]:
    """The command that a shipped file is meant for, and its description."""
    if path.suffix == ".py":
        source = path.read_bytes()
        description = (ast.get_docstring(ast.parse(source)) or "").partition("\n")[0]
        return "study" if b'"study":' in source else "run", description
    data = read_toml(path)
    return next((command for command in ("study", "hunt") if command in data), "run"), data.get(
        "description", ""
    )


def show() -> None:
    about = {name: _about(path) for name, path in shipped().items()}
    for command in ("run", "study", "hunt"):
        rows = [(name, text) for name, (meant_for, text) in about.items() if meant_for == command]
        terminal.show_rows(f"netsim {command} NAME", rows)
    terminal.show_rows("Protocols", [(", ".join(protocol_names()), "")])


def new(name: str, destination: Path | None) -> None:
    known = shipped()
    if (source := known.get(name.replace("_", "-"))) is None:
        raise InputError(f"there is no shipped scenario {name!r} to copy. {suggest(name, known)}")
    target = destination or Path(source.name)
    if target.is_dir():
        target /= source.name
    elif target.suffix != source.suffix:
        target = target.with_name(target.name + source.suffix)
    copies = {target: source}
    if source.suffix == ".toml":
        copies |= {target.parent / written: path for written, path in load(source).inputs.items()}
    for copy in copies:
        if os.path.lexists(copy):
            raise InputError(f"{copy} exists already; move it, or give another destination")
    for copy, original in copies.items():
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(original, copy)
    command, quoted = _about(source)[0], shlex.quote(str(target))
    print(f"Wrote {', '.join(map(str, copies))}. Edit it, then: netsim {command} {quoted}", end="")
    print(" --out results" if command != "run" else "")
