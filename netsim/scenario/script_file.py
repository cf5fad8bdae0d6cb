"""What a script's file says besides `main`: its `scenario`, and the objects in that."""

from __future__ import annotations

import ast
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any

from netsim.core.errors import InputError, suggest
from netsim.core.settings import SettingError
from netsim.run.inside import Inside
from netsim.scenario.from_toml import Tables, as_table
from netsim.scenario.overrides import DIGEST, OBJECT, changes_in, stands_for_object
from netsim.scenario.plain import Names, plain
from netsim.scenario.script_main import NEEDS_MAIN, is_main
from netsim.scenario.snapshot import has_drawn
from netsim.scenario.user_code import using


def import_script(path: Path) -> ModuleType:
    # What the file draws is the same each time, and is drawn anew for each run.
    with using((path := path.resolve(),)) as code, (chance := Inside(0, 0, real_time=True, stream="@load")):
        module = code.run_file(path)
    code.is_taken |= has_drawn(chance)
    if not is_main(getattr(module, "main", None)):
        raise InputError(f"{path.name}: {NEEDS_MAIN}")
    names = vars(module).keys()
    if names >= {"simulation", "scenario"}:
        raise InputError(f"{path.name}: give `scenario` or `def simulation(seed)`, not both")
    if names.isdisjoint(("simulation", "scenario")):
        for name in (name for name in names if name.lower() in ("scenario", "scenarios", "simulation")):
            raise InputError(f"{path.name}: {name} is not read. {suggest(name, ('scenario', 'simulation'))}")
    return module


def scenario_in(module: ModuleType) -> tuple[Any, dict[str, Any]]:
    """The script's `scenario` in plain values, and the objects that those stand for.

    An object is known by its place, and is taken from the copy of the file that a run has. So an agent
    and `main` see the same classes and globals.
    """
    objects, names = dict[str, Any](), Names()

    def stand_in(thing: Any) -> dict[str, str]:
        objects[place := f"object {len(objects) + 1} of {Path(str(module.__file__)).name}"] = thing
        return {OBJECT: names.give(thing), DIGEST: place}

    source = getattr(module, "scenario", {})
    return plain(source, stand_in) if isinstance(source, Mapping) else source, objects


def find_main(tables: Tables, script: Any) -> tuple[Any, dict[str, Any]]:
    """The function that "file.py:main" stands for, and the objects in that file's `scenario`."""
    if script is None or not isinstance(reference := as_table(script).get("main"), str):
        return None, {}
    written, _, name = reference.rpartition(":")
    if not written.endswith(".py"):
        raise SettingError(("main",), f'should be a function or a file, as in "story.py", not {reference!r}')
    module = tables.module(Path(written), "main")
    return getattr(module, name, None), scenario_in(module)[1]


def written_out(data: Mapping[str, Any]) -> Mapping[str, Any]:
    """A scenario with its `script` as a table, and the default network if it has nothing else to run on."""
    if (script := data.get("script")) is None:
        return data
    from netsim.aio.running import DEFAULT_DELAY, DEFAULT_NODES

    table = dict(script) if isinstance(script, Mapping) else {"main": script}
    if stands_for_object(table):
        function = {key: table[key] for key in (OBJECT, DIGEST) if key in table}
        table = {"main": function} | changes_in(table)
    if isinstance(main := table.get("main"), str | Path) and Path(main).suffix == ".py":
        table["main"] = f"{main}:main"
    if data.keys().isdisjoint(("network", "protocol")):
        topology = {"kind": "complete", "nodes": DEFAULT_NODES}
        delay = {"kind": "constant", "value": f"{DEFAULT_DELAY}s"}
        data = {"network": {"topology": topology, "delay": delay}, **data}
    return {**data, "script": table}


def without_study(source: bytes) -> bytes:
    """A script less the `study` of its `scenario`, if that is in plain values and no code reads it."""
    with suppress(SyntaxError, ValueError, TypeError):
        if b"async def main" in source and (study := _study_in(ast.parse(source))):
            ast.literal_eval(study)
            lines, first, last = source.splitlines(keepends=True), study.lineno - 1, study.end_lineno or 0
            head, tail = lines[first][: study.col_offset], lines[last - 1][study.end_col_offset :]
            return b"".join([*lines[:first], head, tail, *lines[last:]])
    return source


def _study_in(tree: ast.Module) -> ast.expr | None:
    uses = [node for node in ast.walk(tree) if isinstance(node, ast.Name) and node.id == "scenario"]
    for each in tree.body:
        if isinstance(each, ast.Assign) and each.targets == uses and isinstance(each.value, ast.Dict):
            keys = [key.value if isinstance(key, ast.Constant) else None for key in each.value.keys]
            return dict(zip(keys, each.value.values, strict=True)).get("study")
    return None
