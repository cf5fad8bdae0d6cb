"""Runs a user's Python files, with the modules of theirs that they import.

Python keeps one module of each name for a whole process, and may take it from an old .pyc. So the `import`
of a user's file leads here, where a module is found from that file and runs from the bytes that were kept.
"""

from __future__ import annotations

import ast
import builtins
import importlib
import sys
import traceback
from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from contextvars import ContextVar
from functools import lru_cache, partial
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec, resolve_name, spec_from_file_location
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from netsim.core.blocks import contextmanager
from netsim.core.errors import InputError
from netsim.run.inside import outside
from netsim.scenario.module_search import find_beside, find_in, importable_names, imported_names, is_installed
from netsim.scenario.patches import Patches
from netsim.scenario.snapshot import Snapshot

_PREFIX = "netsim_user_"

_kept: dict[tuple[Path, ...], UserCode] = {}
_in_force: UserCode | None = None
_in_use: ContextVar[UserCode | None] = ContextVar("netsim_user_code", default=None)


def last_frame_in(files: Container[Path], error: BaseException) -> traceback.FrameSummary | None:
    """The innermost place in a user's own files that an error passed through."""
    frames = reversed(traceback.extract_tb(error.__traceback__))
    return next((frame for frame in frames if Path(frame.filename) in files), None)


@lru_cache(maxsize=256)
def _compiled(source: bytes, file: Path) -> CodeType:
    return compile(source, file, "exec", dont_inherit=True)


@lru_cache(maxsize=256)
def _imports(source: bytes, package: str) -> list[str]:
    try:
        return list(imported_names(ast.parse(source), package))
    except (SyntaxError, ValueError):
        # It is reported if the file is ever imported.
        return []


def is_users(module_name: str) -> bool:
    return module_name.startswith(_PREFIX)


def _is_own(module: Any) -> bool:
    return is_users(getattr(module, "__name__", ""))


class UserCode:
    """One copy of the modules of some files, which share their helpers."""

    def __init__(self) -> None:
        self.sources: dict[Path, bytes] = {}
        """Each file that has run or that an import statement names, as it was when first seen."""
        self.imported: list[bytes] = []
        """The sources that were known once the files had run. A name that is worked out later adds none."""
        self.modules: dict[Any, ModuleType] = {}
        self.begun: set[str | None] = set()
        """The origins of the `modules`, and of those that raised as they were imported."""
        self.is_taken = False
        """Whether it belongs to one run, and so can serve no other."""
        self.patches = Patches(is_users)
        self._is_running_file = False
        self._specs: dict[tuple[Path, str], ModuleSpec | None] = {}
        self._listings: dict[Path, set[str]] = {}
        self._scanned: set[tuple[Path, Path]] = set()
        self._snapshot: Snapshot | None = None

    def is_as_new(self) -> bool:
        """Whether running the files again would give the same as this."""
        try:
            return (
                not self.is_taken
                and all(file.read_bytes() == source for file, source in self.sources.items())
                and all(importable_names(folder) == names for folder, names in self._listings.items())
                and (self._snapshot is not None and self._snapshot.holds())
            )
        except OSError:
            return False

    def names_imported(self) -> set[str]:
        """The top-level names in the import statements of the files."""
        return {name.partition(".")[0] for source in self.imported for name in _imports(source, "")}

    def run_file(self, path: Path) -> ModuleType:
        folder, search_path = path.parent, list(sys.path)
        if (folder, path) in self._scanned and str(path) in self.modules:
            return self.modules[str(path)]
        self._snapshot, self._is_running_file = None, True
        self.patches.look_at_shipped()
        try:
            module = self._module(spec_from_file_location(path.stem, path), folder)
            self._scan(path, "", folder)
        except Exception as error:
            self.is_taken = True
            if isinstance(error, SyntaxError) and error.filename:
                raise InputError(f"{Path(error.filename).name}, line {error.lineno}: {error.msg}") from None
            frame = last_frame_in(self.sources, error)
            if frame is None and isinstance(error, OSError):
                raise InputError(f"{error.filename}: {error.strerror}") from None
            place = f"{Path(frame.filename).name}, line {frame.lineno}" if frame else path.name
            raise InputError(f"{place}: {type(error).__name__}: {error}") from error
        finally:
            self._is_running_file = False
            self.patches.collect()
            # A folder that one file puts on the path must not decide what the next one imports.
            sys.path[:] = [entry for entry in sys.path if entry in search_path or is_installed(str(entry))]
        self.imported = list(self.sources.values())
        self._snapshot = Snapshot(self.modules, is_users)
        return module

    def _source(self, file: Path) -> bytes:
        if file not in self.sources:
            self._listings.setdefault(file.parent, importable_names(file.parent))
            self.sources[file] = file.read_bytes()
        return self.sources[file]

    def _find(self, name: str, folder: Path) -> ModuleSpec | None:
        if (folder, name) not in self._specs:
            if parent := name.rpartition(".")[0]:
                above = self._find(parent, folder)
                spec = find_in(name, (above and above.submodule_search_locations) or ())
            else:
                spec = find_beside(name, folder)
            if spec is None and (name not in sys.modules or _is_own(sys.modules[name])):
                # It may yet be found, once the code has added to the path.
                return None
            self._specs[folder, name] = spec
        return self._specs[folder, name]

    def _scan(self, file: Path, package: str, folder: Path) -> None:
        """Keep the source of all that a file may import later, and the whole of each package."""
        if (folder, file) in self._scanned:
            return
        self._scanned.add((folder, file))
        for name in _imports(self._source(file), package):
            parts = name.split(".")
            for spec in (self._find(".".join(parts[: n + 1]), folder) for n in range(len(parts))):
                if spec is None:
                    break
                if spec.origin:
                    self._scan(origin := Path(spec.origin), spec.parent or "", folder)
                    for member in sorted(origin.parent.rglob("*.py")) if origin.stem == "__init__" else ():
                        within = member.parent.relative_to(origin.parent).parts
                        self._scan(member, ".".join([spec.name, *within]), folder)

    def _module(self, spec: Any, folder: Path) -> ModuleType:
        if (key := spec.origin or (folder, spec.name)) in self.modules:
            return self.modules[key]
        source = self._source(Path(spec.origin)) if spec.origin else b""
        module = self.modules[key] = module_from_spec(spec)
        module.__name__ = _PREFIX + spec.name
        sys.modules[module.__name__] = module
        self.begun.add(spec.origin)
        try:
            if not spec.origin:
                # The rest of a namespace package, such as `protocols`, may be installed.
                vars(module)["__getattr__"] = partial(self._installed_member, spec.name)
            elif spec.origin.endswith(".py"):
                vars(module)["__builtins__"] = vars(builtins) | {"__import__": partial(self._import, folder)}
                exec(_compiled(source, Path(spec.origin)), vars(module))
            else:
                spec.loader.exec_module(module)
        except BaseException:
            del self.modules[key]
            raise
        return module

    def _named(self, name: str, folder: Path) -> ModuleType:
        if (spec := self._find(name, folder)) is None:
            if _is_own(sys.modules.get(name)) and not is_users(name):
                # That is another file's helper.
                del sys.modules[name]
            return self._library(name)
        parent, _, child = name.rpartition(".")
        above = self._named(parent, folder) if parent else None
        is_new = (spec.origin or (folder, name)) not in self.modules
        module = self._module(spec, folder)
        if above is not None and (is_new or child not in vars(above)):
            setattr(above, child, module)
        if spec.origin and _is_own(sys.modules.get(name, module)):
            # For what finds a module by its name, as `mock.patch` does.
            sys.modules[name] = module
        return module

    def _import(
        self,
        folder: Path,
        name: str,
        globals: dict[str, Any] | None = None,
        locals: Any = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        name = resolve_name("." * level + name, (globals or {}).get("__package__"))
        module = self._named(name, folder)
        if not fromlist:
            module = self._named(name.partition(".")[0], folder)
        elif _is_own(module):
            for child in getattr(module, "__all__", ()) if "*" in fromlist else fromlist:
                if child not in vars(module) and self._find(f"{name}.{child}", folder):
                    self._named(f"{name}.{child}", folder)
        else:
            self._library(name, fromlist)
        return self._importlib(folder) if module is importlib else module

    def _importlib(self, folder: Path) -> ModuleType:
        """An `importlib` whose `import_module` finds what `import` does."""

        def import_module(name: str, package: str | None = None) -> ModuleType:
            return self._named(resolve_name(name, package and package.removeprefix(_PREFIX)), folder)

        twin = ModuleType("importlib")
        vars(twin).update(__getattr__=partial(getattr, importlib), import_module=import_module)
        return twin

    @outside
    def _library(self, name: str, fromlist: Sequence[str] = ("__name__",)) -> ModuleType:
        """Imported outside any run, so that a run's chance does not depend on whether it had been before."""
        count = len(sys.modules)
        module = builtins.__import__(name, fromlist=fromlist)
        if self._is_running_file:
            self.patches.look_at(module)
            if len(sys.modules) != count:
                self.patches.look_at_shipped()
        return module

    def _installed_member(self, package: str, name: str) -> ModuleType:
        if not name.startswith("__"):
            with suppress(ModuleNotFoundError):
                return self._library(f"{package}.{name}")
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    def put_in_force(self) -> None:
        """Swap the patches and the names of the last scenario's modules for these."""
        global _in_force
        if _in_force is not self:
            if _in_force is not None:
                _in_force.patches.undo()
            self.patches.apply()
            sys.modules.update({module.__name__: module for module in self.modules.values()})
            _in_force = self


def _code_of(files: tuple[Path, ...]) -> UserCode:
    if files not in _kept or not _kept[files].is_as_new():
        if files in _kept:
            _kept[files].patches.undo()
        _kept[files] = UserCode()
    return _kept[files]


def forget() -> None:
    """Have each file run again when it is next asked for."""
    for code in _kept.values():
        code.is_taken = True


@contextmanager
def using(files: tuple[Path, ...]) -> Iterator[UserCode]:
    """The code of a scenario's files, which `import_file` gives within the block."""
    code = _code_of(files)
    code.put_in_force()
    token = _in_use.set(code)
    try:
        yield code
    finally:
        _in_use.reset(token)


def import_file(path: Path) -> ModuleType:
    """A Python file as a module. It runs again only if a source has changed, or a run has changed it."""
    path = Path(path).resolve()
    return (_in_use.get() or _code_of((path,))).run_file(path)


def sources_of(path: Path) -> dict[Path, bytes]:
    """Those of the user's files in use that lie beside or below this one."""
    code = _in_use.get() or _kept[path,]
    return {file: source for file, source in code.sources.items() if file.is_relative_to(path.parent)}
