"""The commands that repeat a study, or one of its runs."""

from __future__ import annotations

import shlex
from typing import Any

from netsim.scenario.overrides import OBJECT, setting_of
from netsim.scenario.plain import toml

Manifest = dict[str, Any]


def source_of(manifest: Manifest) -> str | None:
    """The file that commands can name. `--set` cannot remove a key, as None does in Python."""
    return None if None in manifest["overrides"].values() else manifest["source"]


def command(manifest: Manifest, verb: str, settings: dict[str, Any], *options: str) -> str:
    """A shell command. One for a scenario that had no file expects it saved as scenario.toml."""
    source = source_of(manifest)
    overrides = manifest["overrides"] if source else {}
    if verb == "run":
        overrides = {key: value for key, value in overrides.items() if key.split(".")[0] != "study"}
    # A point's settings go in last, as they did in the study.
    replaced = {setting_of(*item) for item in settings.items()}
    given = dict(item for item in overrides.items() if setting_of(*item) not in replaced) | settings
    sets = [part for key, value in given.items() for part in ("--set", f"{key}={toml(value, by_name=False)}")]
    return shlex.join(["netsim", verb, source or "scenario.toml", *sets, *options])


def run_again(manifest: Manifest, settings: dict[str, Any], replication: int) -> str:
    if not manifest.get("objects") and None not in settings.values():
        return command(manifest, "run", settings, "--replication", str(replication))
    source = repr(manifest["source"]) if manifest["source"] else "scenario"
    return f"netsim.load({source}, {_as_python(manifest['overrides'] | settings)}).run({replication})"


def _as_python(value: Any) -> str:
    if isinstance(value, dict) and OBJECT not in value:
        return f"{{{', '.join(f'{key!r}: {_as_python(part)}' for key, part in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_python, value))}]"
    return toml(value) if isinstance(value, dict) else repr(value)
