"""From a path, a shipped name or a dict to a Scenario."""

from __future__ import annotations

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from netsim.core.errors import InputError
from netsim.network.readers.files import read_text, reading
from netsim.scenario.overrides import apply, from_working_folder
from netsim.scenario.registry import find_scenario
from netsim.scenario.scenario import Scenario, in_file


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
    """`overrides` are by dotted key. Paths in a dict are relative to `base`, or to the working folder."""
    changes = {key: from_working_folder(key, value) for key, value in (overrides or {}).items()}
    if isinstance(source, Mapping):
        return Scenario(apply(source, changes), base or Path(), objects=objects)
    path = base / source if base is not None and (base / source).is_file() else find_scenario(source)
    if path.suffix == ".py":
        raise InputError(
            f"{path.name} is a script, which only `netsim run` takes; this needs a TOML scenario"
        )
    data = read_toml(path)
    with in_file(path.name):
        return Scenario(apply(data, changes), path.parent, name=path.name, objects=objects)
