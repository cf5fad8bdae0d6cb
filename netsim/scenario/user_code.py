"""Imports a user's Python file, and finds the files beside it that it depends on."""

from __future__ import annotations

import ast
import sys
import traceback
from collections.abc import Container
from pathlib import Path
from types import ModuleType

from netsim.core.errors import InputError

_imported: dict[Path, tuple[dict[Path, bytes], ModuleType]] = {}
# The module name and the source of each sibling file that is now imported.
_siblings: dict[str, tuple[Path, bytes]] = {}


def sources_of(path: Path) -> dict[Path, bytes]:
    """The file, and each module or package beside it that it imports, directly or not."""
    sources: dict[Path, bytes] = {}
    waiting = [path]
    while waiting:
        if (file := waiting.pop()) in sources:
            continue
        try:
            sources[file] = file.read_bytes()
            tree = ast.parse(sources[file], str(file))
        except OSError as error:
            raise InputError(f"{file}: {error.strerror}") from None
        except SyntaxError as error:
            raise InputError(f"{file.name}, line {error.lineno}: {error.msg}") from None
        for node in ast.walk(tree):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else []
            if isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names = [node.module]
            for stem in (path.parent / name.split(".")[0] for name in names):
                if (stem / "__init__.py").is_file() and stem.name not in ("netsim", "protocols", "scenarios"):
                    waiting += sorted(stem.rglob("*.py"))
                elif stem.with_suffix(".py").is_file():
                    waiting.append(stem.with_suffix(".py"))
    return sources


def _forget_changed_siblings(folder: Path, sources: dict[Path, bytes]) -> None:
    current = {
        ".".join(file.relative_to(folder).with_suffix("").parts).removesuffix(".__init__"): (file, source)
        for file, source in sources.items()
    }
    if any(_siblings.get(name, now) != now for name, now in current.items()):
        for name in current.keys() & _siblings.keys():
            sys.modules.pop(name, None)
    _siblings.update(current)


def last_frame_in(files: Container[Path], error: BaseException) -> traceback.FrameSummary | None:
    """The innermost place in a user's own files that an error passed through."""
    frames = reversed(traceback.extract_tb(error.__traceback__))
    return next((frame for frame in frames if Path(frame.filename) in files), None)


def import_file(path: Path) -> ModuleType:
    """Run a Python file as a module. It runs again only if it, or a file that it imports, has changed."""
    path = Path(path).resolve()
    sources = sources_of(path)
    if path in _imported and _imported[path][0] == sources:
        return _imported[path][1]
    _forget_changed_siblings(path.parent, {file: text for file, text in sources.items() if file != path})
    module = ModuleType(f"netsim_user_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    # Last on the path, so that a file such as protocols.py beside it hides nothing that is installed.
    sys.path.append(str(path.parent))
    # A cached .pyc can outlive an edit made within the same second.
    keeps_bytecode, sys.dont_write_bytecode = sys.dont_write_bytecode, True
    try:
        exec(compile(sources[path], path, "exec", dont_inherit=True), vars(module))
    except Exception as error:
        frame = last_frame_in(sources, error)
        place = f"{Path(frame.filename).name}, line {frame.lineno}" if frame else path.name
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error
    finally:
        sys.dont_write_bytecode = keeps_bytecode
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(str(path.parent))]
    _imported[path] = sources, module
    return module
