"""From a path, a shipped name or a dict to a Scenario."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

from netsim.core.errors import InputError
from netsim.core.settings import in_file, under
from netsim.network.readers.files import read_text, reading
from netsim.scenario.from_toml import as_table
from netsim.scenario.overrides import apply, from_working_folder
from netsim.scenario.registry import find_scenario
from netsim.scenario.scenario import Scenario
from netsim.scenario.script_file import import_script, scenario_in, written_out


def read_toml(path: Path) -> dict[str, Any]:
    with reading(path):
        try:
            return tomllib.loads(read_text(path))
        except tomllib.TOMLDecodeError as error:
            hint = 'Text needs straight quotes, as in slot = "20ms", and a decimal has a point'
            raise InputError(f"not valid TOML: {error}. {hint}") from None


def load(
    source: str | Path | Mapping[str, Any],
    overrides: Mapping[str, Any] | None = None,
    base: Path | None = None,
    objects: Mapping[str, Any] | None = None,
) -> Scenario:
    """The Scenario in a file, a script, a shipped name or a dict.

    `overrides` are by dotted key. Paths in a dict are relative to `base`, or to the working folder.
    """
    if isinstance(source, Mapping):
        return Scenario(_overridden(source, overrides), base or Path(), objects=objects)
    if callable(source):
        raise InputError(
            'a function goes in a scenario, as in {"script": main, "network": ..., "study": ...}'
        )
    if (path := _find(source, base)).suffix == ".py":
        return load_script(path, import_script(path), overrides, objects)
    data = read_toml(path)
    with in_file(path.name):
        return Scenario(_overridden(data, overrides), path.parent, name=path.name, objects=objects)


def _find(source: str | Path, base: Path | None) -> Path:
    return base / source if base is not None and (base / source).is_file() else find_scenario(source)


def _overridden(data: Mapping[str, Any], overrides: Mapping[str, Any] | None) -> dict[str, Any]:
    changes = {key: from_working_folder(key, value) for key, value in (overrides or {}).items()}
    return apply(written_out(data), changes)


def load_script(
    path: Path,
    module: ModuleType,
    overrides: Mapping[str, Any] | None,
    objects: Mapping[str, Any] | None = None,
) -> Scenario:
    """The `scenario` of a script that has been imported, with the script's `main` in it."""
    with in_file(path.name):
        if hasattr(module, "simulation"):
            raise InputError(
                "`simulation(seed)` takes no settings and no replication, so only `netsim run` can use it. "
                "Describe the run with `scenario`, which may hold graphs, models and protocols"
            )
        (data, _), base = scenario_in(module), path.parent
        if isinstance(data, str | Path):
            if (file := _find(data, base)).suffix == ".py":
                raise InputError(f"`scenario` names {file.name}, which is a script too")
            # A scenario file keeps these for when it is run by itself.
            unused = dict.fromkeys(("slots", "duration", "study", "expect"))
            data, base = apply(read_toml(file), unused), file.parent
        if not isinstance(data, dict):
            raise InputError(f"`scenario` is a name, a path or a dict of keys, not {data!r}")
        with under("script"):
            main = {"main": path.name if base == path.parent else str(path.resolve())}
            data["script"] = as_table(data.get("script", {})) | main
        data.pop("engine", None)
        return Scenario(_overridden(data, overrides), base, name=path.name, objects=objects)
