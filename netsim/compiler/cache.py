"""Compiled programs, kept in memory and on disk under a hash of all that they depend on.

Each program has its own file, written whole and then renamed, so processes cannot mix their work. A file
that is damaged, or a folder that cannot be written, costs a compile and nothing else.
"""

from __future__ import annotations

import contextlib
import hashlib
import logging
import os
import pickle
import sys
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import platformdirs

from netsim.compiler.kinds import Object
from netsim.compiler.reach import Reach

Program = Callable[[int, int, int, int], int]

log = logging.getLogger("netsim")
_KEEP_FILES = 500
_loaded: dict[str, Any] = {}


def folder() -> Path:
    return Path(os.environ.get("NETSIM_CACHE") or platformdirs.user_cache_dir("netsim"))


@cache
def _surroundings() -> bytes:
    import llvmlite
    import numba
    import numpy
    from numba.core.registry import cpu_target

    package = Path(__file__).parents[1]
    layers = "core", "network", "kernel", "compiler", "engines/compiled"
    sources = [path.read_bytes() for layer in layers for path in sorted((package / layer).rglob("*.py"))]
    versions = sys.version, numba.__version__, llvmlite.__version__, numpy.__version__
    processor = cpu_target.target_context.codegen().magic_tuple()
    return hashlib.sha256(repr((versions, processor)).encode() + b"".join(sources)).digest()


def program_for(root: Object, reach: Reach, name: str) -> Program:
    """The machine code for objects laid out as `root`. `name` is what to call it while compiling."""
    key = hashlib.sha256(_surroundings() + repr(root).encode() + reach.fingerprint().encode()).hexdigest()[
        :40
    ]
    if key not in _loaded:
        path = folder() / f"{key}.program"
        _loaded[key] = _load(path) or _compile(path, reach.entry, root, name)
    return _loaded[key].entry_point


def _compile(path: Path, entry: Any, root: Object, name: str) -> Any:
    from filelock import FileLock

    from netsim.compiler.codegen.program import compile_program

    with contextlib.ExitStack() as stack:
        # Workers that all miss the cache at once wait for the first. The lock only saves time.
        with contextlib.suppress(OSError):
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_name(f"{path.stem[:2]}.lock"), timeout=120))
        if (program := _load(path)) is None:
            log.warning(
                "Compiling %s to machine code. This takes some seconds, once; later runs reuse it.", name
            )
            program = compile_program(entry, root, path.stem)
            _save(path, program)
        return program


def _load(path: Path) -> Any:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    if hashlib.sha256(stored[32:]).digest() != stored[:32]:
        return None
    from netsim.compiler.codegen.loading import rebuild

    try:
        return rebuild(pickle.loads(stored[32:]))
    except ImportError:
        # The same code was compiled from a module that has since been renamed.
        return None


def _save(path: Path, program: Any) -> None:
    from netsim.compiler.codegen.loading import reduce

    if (parts := reduce(program)) is None:
        return
    stored = pickle.dumps(parts)
    with contextlib.suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=path.parent, suffix=".program", delete=False) as file:
            file.write(hashlib.sha256(stored).digest() + stored)
        os.replace(file.name, path)
        for old in sorted(path.parent.glob("*.program"), key=os.path.getmtime)[:-_KEEP_FILES]:
            old.unlink()
