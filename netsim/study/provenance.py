"""Hashes and versions: what a run's numbers depend on."""

from __future__ import annotations

import hashlib
import json
import platform
import sys
from collections.abc import Iterable
from functools import cache, lru_cache
from importlib import import_module, metadata
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from netsim.scenario import Scenario
from netsim.scenario.module_search import SHIPPED
from netsim.scenario.overrides import OBJECT
from netsim.scenario.script_file import without_study

_PACKAGES = ("netsim", "numpy", "scipy", "numba", "simpy", "networkx", "topohub")
# A new version of one of these can change a run: its rounding, a generated problem, the truth or a graph.
DECISIVE = ("python", "numpy", "scipy", "networkx", "topohub")
# These parts of netsim only handle finished runs, but for the files that make one and say what is kept of it.
_DOWNSTREAM = {"study", "report", "hunt", "cli"}
_MEASURING = {("study", "worker.py"), ("study", "measuring.py"), ("study", "objects", "parcel.py")}
VERSION_OF = "the version of "


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


@lru_cache(maxsize=256)
def of_source(content: bytes) -> str:
    """No run depends on a script's `study`, which may so be edited as that of a TOML file may."""
    return digest(without_study(content))


def of_input(path: Path, content: bytes) -> str:
    return of_source(content) if path.suffix == ".py" else digest(content)


def simulated_part(data: dict[str, Any]) -> dict[str, Any]:
    """The part of a scenario that a single run depends on."""
    return {key: value for key, value in data.items() if key not in ("study", "hunt", "description")}


def point_key(data: dict[str, Any]) -> str:
    """Names a scenario's runs in the store. The order of keys does not matter, and 1.0 is 1."""

    def number(text: str) -> float:
        return int(value) if (value := float(text)).is_integer() else value

    def without_name(table: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in table.items() if key != OBJECT}

    canonical = json.loads(json.dumps(simulated_part(data)), parse_float=number, object_hook=without_name)
    return digest(json.dumps(canonical, sort_keys=True).encode())[:24]


@cache
def versions() -> dict[str, str]:
    return {"python": platform.python_version()} | {name: metadata.version(name) for name in _PACKAGES}


def decisive_versions() -> dict[str, str]:
    return {name: versions()[name] for name in DECISIVE}


def origin() -> str | None:
    """The git URL and the commit from which netsim was installed, as pip takes them, if it was."""
    return shareable_origin(metadata.distribution("netsim").read_text("direct_url.json") or "{}")


def shareable_origin(direct_url: str) -> str | None:
    """Of a `direct_url.json`, with no password, token or local path."""
    record = json.loads(direct_url)
    url, source = urlsplit(record.get("url", "")), record.get("vcs_info", {})
    if source.get("vcs") != "git" or url.scheme not in ("https", "http", "ssh", "git") or not url.hostname:
        return None
    # All who use SSH with a git host are this user.
    user = "git@" * (url.scheme == "ssh" and url.username == "git")
    within = f"#subdirectory={record['subdirectory']}" if "subdirectory" in record else ""
    return f"git+{url.scheme}://{user}{url.netloc.rpartition('@')[2]}{url.path}@{source['commit_id']}{within}"


def libraries_behind(modules: Iterable[str]) -> dict[str, str]:
    """The version of each distribution that gives one of these modules, but for those of `versions`."""
    found = (_versions_of(module) for module in sorted(modules) if module not in _PACKAGES)
    return {name.removeprefix(VERSION_OF): version for each in found for name, version in each.items()}


def installed_code(scenario: Scenario, libraries: Iterable[str] = ()) -> dict[str, str]:
    """A hash of netsim, of each installed package that the protocol comes from, and of the user's modules.

    `libraries` are those that a study's objects use. They count too, as a script's do: the shipped ones by
    their source, and others by their version.

    Each of the user's files has a hash of its own too. This one also tells when one is added or dropped.
    """
    libraries = {*libraries, *(scenario.code.names_imported() if scenario.script else ())}
    code = {name: _source_digest(name) for name in sorted(scenario.packages | (SHIPPED.keys() & libraries))}
    for name in sorted(libraries.difference(sys.stdlib_module_names, SHIPPED, _PACKAGES)):
        code |= _versions_of(name)
    if scenario.python_files:
        sources = sorted(map(of_source, scenario.code.imported))
        code[f"what {' and '.join(scenario.python_files)} imports"] = digest("".join(sources).encode())
    return code


@cache
def _versions_of(module: str) -> dict[str, str]:
    return {f"{VERSION_OF}{name}": metadata.version(name) for name in _distributions().get(module, ())}


_distributions = cache(metadata.packages_distributions)


def describe(code: str) -> str:
    """A key of `installed_code` in words."""
    return f"the source of the package {code}" if code.isidentifier() else code


@cache
def _source_digest(package: str) -> str:
    """As it was at first, which is what this process is likely to have imported."""
    return source_digest_now(package)


def source_digest_now(package: str) -> str:
    if package in SHIPPED:
        roots = [SHIPPED[package]]
    else:
        module = import_module(package)
        roots = [Path(root) for root in getattr(module, "__path__", None) or [str(module.__file__)]]
    files = [file for root in roots for file in (sorted(root.rglob("*.py")) if root.is_dir() else [root])]
    if package == "netsim":
        parts = {file: file.relative_to(roots[0]).parts for file in files}
        files = [file for file in files if parts[file][0] not in _DOWNSTREAM or parts[file] in _MEASURING]
    return digest(b"".join(file.read_bytes().replace(b"\r\n", b"\n") for file in files))
