"""The command that repeats one run."""

import shlex
from collections.abc import Mapping
from typing import Any

from netsim.scenario.plain import plain, toml


def replay_command(source: object, overrides: Mapping[str, Any] | None = None, replication: int = 0) -> str:
    """A `netsim run`, quoted for the shell. `overrides` are by dotted key."""
    words = ["netsim", "run", f"./{source}" if str(source).startswith("-") else str(source)]
    for key, value in (overrides or {}).items():
        is_option = key in ("seed", "engine")
        words += [f"--{key}", str(value)] if is_option else ["--set", f"{key}={toml(plain(value), False)}"]
    return shlex.join(words + ["--replication", str(replication)] * bool(replication))
