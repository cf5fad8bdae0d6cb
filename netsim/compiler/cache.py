"""What compiling gave, kept in memory and on disk under a hash of all that it depends on.

Each outcome has its own file, written whole and then renamed, so processes cannot mix their work. A file
that is damaged, or a folder that cannot be written, costs a compile and nothing else.
"""

from __future__ import annotations

import contextlib
import hashlib
import io
import logging
import os
import pickle
import sys
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from netsim.compiler.outcome import Layout, Outcome, Program
from netsim.core import payload
from netsim.core.errors import NotCached

log = logging.getLogger("netsim")
_KEEP_FILES = 500
_PACKAGE = Path(__file__).parent
# Read now, lest an edit come between importing this code and using it.
_SOURCES = hashlib.sha256(
    b"".join(path.read_bytes() for path in [*sorted(_PACKAGE.rglob("*.py")), Path(payload.__file__)])
).hexdigest()
_known: dict[str, tuple[bytes, Any]] = {}
"""Each outcome without its machine code, pickled, and that code."""


def folder() -> Path:
    return Path(os.environ.get("NETSIM_CACHE") or platformdirs.user_cache_dir("netsim"))


@cache
def _surroundings() -> str:
    from netsim.compiler.codegen.loading import toolchain

    return repr((sys.version, np.__version__, toolchain(), _SOURCES))


def key_for(layout: Layout) -> str:
    facts = _surroundings(), layout.root, layout.payload, layout.outline, layout.reach.fingerprint()
    return hashlib.sha256(repr(facts).encode()).hexdigest()[:40]


def outcome_for(key: str, layout: Layout, name: str | None, may_compile: bool) -> Outcome:
    """`name` is what to call the program while it is compiled."""
    if key not in _known:
        path = folder() / f"{key}.program"
        if (stored := _load(path)) is None and not may_compile:
            raise NotCached
        _known[key] = stored or _compile(path, layout, name)
    facts, machine = _known[key]
    unpickler = _Unpickler(io.BytesIO(facts))
    unpickler.classes = list(layout.reach.classes)
    outcome = unpickler.load()
    return outcome._replace(**machine) if machine else outcome


class _Pickler(pickle.Pickler):
    """Users' classes go by their numbers: another run may have other classes with the same code."""

    classes: dict[type, int]

    def persistent_id(self, thing: Any) -> int | None:
        return self.classes.get(thing) if isinstance(thing, type) else None


class _Unpickler(pickle.Unpickler):
    classes: list[type]

    def persistent_load(self, number: int) -> type:
        return self.classes[number]


def _compile(path: Path, layout: Layout, name: str | None) -> tuple[bytes, Any]:
    from filelock import FileLock

    from netsim.compiler.codegen.program import compile_program

    with contextlib.ExitStack() as stack:
        # Workers that all miss the cache at once wait for the first. The lock only saves time.
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_name(f"{path.stem[:2]}.lock"), timeout=120))
        if (stored := _load(path)) is not None:
            return stored
        if name is not None:
            log.warning(
                "Compiling %s to machine code. This takes some seconds, once; later runs reuse it.", name
            )
        outcome, machine = compile_program(layout, path.stem), None
        if isinstance(outcome, Program):
            machine = {"code": outcome.code, "constants": outcome.constants, "symbols": outcome.symbols}
            outcome = outcome._replace(code=None, constants=[])
        pickler = _Pickler(facts := io.BytesIO())
        pickler.classes = layout.reach.classes
        pickler.dump(outcome)
        _save(path, facts.getvalue(), machine)
        return facts.getvalue(), machine


def _load(path: Path) -> tuple[bytes, Any] | None:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    if hashlib.sha256(stored[32:]).digest() != stored[:32]:
        return None
    from netsim.compiler.codegen.loading import rebuild

    try:
        facts, parts, symbols = pickle.loads(stored[32:])
        return facts, parts and {"code": rebuild(parts, symbols)}
    except ImportError:
        # The same code was compiled from a module that has since been renamed.
        return None


def _save(path: Path, facts: bytes, machine: Any) -> None:
    from netsim.compiler.codegen.loading import reduce

    parts = machine and reduce(machine["code"])
    if machine and parts is None:
        return
    stored = pickle.dumps((facts, parts, machine and machine["symbols"]))
    with contextlib.suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".program", delete=False) as file:
            file.write(hashlib.sha256(stored).digest() + stored)
        os.replace(file.name, path)
        for old in sorted(path.parent.glob("*.program"), key=os.path.getmtime)[:-_KEEP_FILES]:
            old.unlink()
