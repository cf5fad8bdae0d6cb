"""Carries objects to workers, with the user's code in them. A parcel is never written to a study's folder."""

from __future__ import annotations

import io
import marshal
import pickle
import pkgutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property, lru_cache
from sys import modules
from types import CodeType, FunctionType, ModuleType
from typing import Any

import cloudpickle
from pydantic import BaseModel

from netsim.scenario.module_search import is_library
from netsim.scenario.snapshot import Snapshot
from netsim.study.objects.code import globals_read_by
from netsim.study.objects.fingerprint import members
from netsim.study.objects.kinds import CACHED_FUNCTION, is_users, name_in_library


class _Made:
    """Arrives as what a call gives."""

    def __init__(self, call: Callable[..., Any], *arguments: Any) -> None:
        self._recipe = call, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._recipe


def _same(value: Any) -> Any:
    return value


def _fill(module: ModuleType, content: dict[str, Any]) -> None:
    vars(module).update(content)


def _cached_function(function: Any, options: dict[str, Any]) -> Any:
    return lru_cache(**options)(function)


@contextmanager
def _by_value(name: str) -> Iterator[None]:
    """cloudpickle would leave it to a worker to import a module, which it may lack, or have another of."""
    is_needed = name in modules and name not in cloudpickle.list_registry_pickle_by_value()
    if is_needed:
        cloudpickle.register_pickle_by_value(modules[name])
    try:
        yield
    finally:
        if is_needed:
            cloudpickle.unregister_pickle_by_value(modules[name])


class _Packer(cloudpickle.Pickler):
    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.code: list[Any] = []
        """The user's classes, functions and modules."""
        self._modules: dict[int, _Made] = {}

    def _module(self, namespace: dict[str, Any]) -> _Made:
        """A module and its functions share their globals on arrival too."""
        if id(namespace) not in self._modules:
            self._modules[id(namespace)] = _Made(ModuleType, namespace.get("__name__", "__main__"))
            self.code.append(self._modules[id(namespace)])
        return self._modules[id(namespace)]

    def reducer_override(self, value: Any) -> Any:
        if type(value) is CodeType:
            # cloudpickle drops the file's name, which errors show and by which a plain dataclass is known.
            return marshal.loads, (marshal.dumps(value),)
        if type(value) is cached_property:
            # In Python 3.11 it holds a lock.
            return cached_property, (value.func,), {"attrname": value.attrname}
        if type(value) is CACHED_FUNCTION and not is_library(str(value.__module__)):
            return _cached_function, (value.__wrapped__, value.cache_parameters())
        if name := name_in_library(value):
            return pkgutil.resolve_name, (name,)
        if not isinstance(value, FunctionType | type | ModuleType):
            return NotImplemented
        if isinstance(value, ModuleType):
            if not is_users(value):
                return NotImplemented
            return _same, (self._module(vars(value)),), members(vars(value)), None, None, _fill
        is_own = is_users(value) or (
            isinstance(value, FunctionType) and not is_library(str(value.__module__))
        )
        return self._whole(value) if is_own else super().reducer_override(value)

    def _whole(self, value: Any) -> Any:
        self.code.append(value)
        is_model = isinstance(value, type) and issubclass(value, BaseModel)
        is_built = is_model and value.model_rebuild(raise_errors=False) is not False
        with _by_value(value.__module__):
            make, arguments, state, *rest = super().reducer_override(value)
        if isinstance(value, type):
            # With no tracking number, a copy is a new class. With one it would overwrite the last.
            arguments = (*arguments[:-2], None, arguments[-1])
            if is_built:
                # These are all the locals of the function in which the class was written.
                state[0]["__pydantic_parent_namespace__"] = None
        elif is_users(value):
            arguments = (arguments[0], _Made(vars, self._module(value.__globals__)), *arguments[2:])
            # cloudpickle misses those that the body of an inner class reads.
            known = value.__globals__
            state[1]["__globals__"] |= {name: known[name] for name in globals_read_by(value) if name in known}
        return make, arguments, state, *rest


def pack(objects: dict[str, Any]) -> bytes:
    packer = _Packer(file := io.BytesIO())
    # The list is filled as the objects are packed, and so is whole by its own turn.
    packer.dump((objects, packer.code))
    return file.getvalue()


class Unpacked:
    """A fresh copy of the objects, which shares no class or global with any other."""

    def __init__(self, parcel: bytes) -> None:
        self.objects: dict[str, Any]
        self.objects, code = pickle.loads(parcel)
        self._snapshot = Snapshot(code, lambda module: not is_library(module))

    def is_as_new(self) -> bool:
        """Whether no run has left a trace in a class or a global."""
        return self._snapshot.holds()
