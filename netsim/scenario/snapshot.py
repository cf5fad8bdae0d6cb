"""Tells whether anything that some objects can reach has changed, however it was changed.

Pickle does the walking, and its output is only hashed. Nothing is ever unpickled.
"""

from __future__ import annotations

import gc
import hashlib
import io
import pickle
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from types import FunctionType, GeneratorType, ModuleType, SimpleNamespace
from typing import Any, ClassVar, NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from netsim.network.network import Network
from netsim.run.inside import Inside

_PROTOCOL = 5
_LARGE_BYTES = 2**18


class _Cached(NamedTuple):
    """A value that was worked out when it was first asked for."""

    holder: dict[Any, Any]
    key: Any
    work_out: Callable[[], Any]


def file_stamp(path: Path) -> tuple[int, ...] | None:
    """Differs once a file is written, even by a tool that keeps its size and date. None if it is gone."""
    try:
        status = path.stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def has_drawn(inside: Inside) -> bool:
    """Whether any of its generators, which are made on first use, has been made."""
    return any(isinstance(getattr(Inside, name, None), cached_property) for name in vars(inside))


def _members(namespace: Any) -> dict[str, Any]:
    """Without what Python and pydantic keep there for themselves."""
    return {
        name: value
        for name, value in namespace.items()
        if type(value) is FunctionType or not (name.endswith("__") or name == "_abc_impl")
    }


class _Copy:
    """Of a large array, for comparing is several times as quick as hashing again."""

    by_address: ClassVar[WeakValueDictionary[tuple[int, int], _Copy]] = WeakValueDictionary()

    def __init__(self, content: memoryview) -> None:
        self.content, self.digest = bytearray(content), hashlib.sha256(content).digest()


class _Walk(pickle.Pickler):
    """With `copies`, it leaves there what makes the next walk quicker."""

    def __init__(
        self, watches: Callable[[str], bool], trusted: set[tuple[int, Any]], copies: list[_Copy] | None
    ) -> None:
        self._hash, self._copies = hashlib.sha256(), copies
        super().__init__(SimpleNamespace(write=self._hash.update), _PROTOCOL)
        self._watches, self._trusted = watches, trusted
        self.untrusted: list[_Cached] = []
        """The cached values that were left out."""

    def digest(self, value: Any) -> bytes:
        self.dump(value)
        return self._hash.digest()

    def reducer_override(self, value: Any) -> Any:
        if value is tuple:
            return NotImplemented
        # As the state of a stand-in, the parts may lead back to the value.
        return tuple, (), self._parts(value)

    def _parts(self, value: Any) -> Any:
        cls: Any = type(value)
        if (
            cls is np.ndarray
            and value.nbytes > _LARGE_BYTES
            and value.flags.forc
            and value.dtype.kind in "biufc"
        ):
            return value.dtype.str, value.shape, value.strides, value.flags.writeable, self._of_large(value)
        if cls is FunctionType:
            if not self._watches(value.__globals__.get("__name__", "")):
                # A library's decorator may keep a cache or a count of the user's function.
                inner = vars(value).get("__wrapped__")
                is_for_user = inner is not None and self._watches(str(getattr(inner, "__module__", "")))
                return id(value), inner, value.__closure__ if is_for_user else None
            defaults = value.__defaults__, value.__kwdefaults__
            return id(value.__code__), defaults, value.__closure__, _members(vars(value))
        if isinstance(value, type):
            is_watched = self._watches(str(value.__module__))
            return (id(value), value.__bases__, _members(vars(value))) if is_watched else id(value)
        if isinstance(value, ModuleType):
            return _members(vars(value)) if self._watches(value.__name__) else id(value)
        if isinstance(value, Network):
            work_out = {slot: partial(value.work_out_statistics, slot) for slot in value._statistics}
            return vars(value) | {"_statistics": self._without_untrusted(value._statistics, work_out)}
        if str(cls.__module__).startswith("scipy.sparse.") and hasattr(value, "indptr"):
            # Such a matrix also notes, when it is first used, whether its indices are in order.
            return cls, value.shape, value.indptr, value.indices, value.data
        if cls.__new__ is object.__new__:
            members = getattr(value, "__dict__", {})
            work_out = {
                name: partial(member.func, value)
                for name in members
                if isinstance(member := getattr(cls, name, None), cached_property)
            }
            # A class's own way of being pickled may leave state out.
            if self._watches(str(cls.__module__)) or _has_cached_properties(cls):
                state = object.__getstate__(value)
                slots = state[1] if isinstance(state, tuple) else None
                return cls, self._without_untrusted(members, work_out), slots
        return _contents(value)

    def _of_large(self, array: Any) -> bytes:
        content, key = array.ravel("K").view(np.uint8).data, (array.ctypes.data, array.nbytes)
        if (copy := _Copy.by_address.get(key)) is None or copy.content != content:
            if self._copies is None:
                return hashlib.sha256(content).digest()
            copy = _Copy.by_address[key] = _Copy(content)
        if self._copies is not None:
            self._copies.append(copy)
        return copy.digest

    def _without_untrusted(self, holder: dict[Any, Any], work_out: dict[Any, Any]) -> dict[Any, Any]:
        left_out = [key for key in work_out if (id(holder), key) not in self._trusted]
        self.untrusted += [_Cached(holder, key, work_out[key]) for key in left_out]
        return {key: value for key, value in holder.items() if key not in left_out}


@lru_cache(maxsize=1024)
def _has_cached_properties(cls: type) -> bool:
    return any(isinstance(member, cached_property) for base in cls.__mro__ for member in vars(base).values())


def _contents(value: Any) -> Any:
    """What a library's object holds: by its own account, or else by the garbage collector's."""
    with suppress(Exception):
        if not isinstance(parts := value.__reduce_ex__(_PROTOCOL), str):
            return [list(part) if isinstance(part, Iterator) else part for part in parts]
    if isinstance(value, io.IOBase):
        return id(value), not value.closed and value.readable() and value.seekable() and value.tell()
    frame = value.gi_frame if isinstance(value, GeneratorType) else None
    return repr(value), gc.get_referents(value), frame and frame.f_lasti


class Snapshot:
    """The state of `roots`, with the globals, classes and functions of the modules that `watches` names."""

    def __init__(self, roots: Any, watches: Callable[[str], bool]) -> None:
        self._roots, self._watches = roots, watches
        self._trusted: set[tuple[int, Any]] = set()
        self._digest: bytes | None = None
        self._copies: list[_Copy] = []
        # What cannot be walked never holds.
        with suppress(Exception):
            self._trust([])

    def _walk(self, value: Any, copies: list[_Copy] | None = None) -> tuple[bytes, list[_Cached]]:
        walk = _Walk(self._watches, self._trusted, copies)
        return walk.digest(value), walk.untrusted

    def _trust(self, cached: list[_Cached]) -> None:
        while True:
            self._trusted |= {(id(each.holder), each.key) for each in cached}
            digest, cached = self._walk(self._roots)
            if not cached:
                self._digest = digest
                return

    def holds(self) -> bool:
        """Whether all is as it was, but for cached values that would come out the same again."""
        try:
            copies: list[_Copy] = []
            (digest, cached), self._copies = self._walk(self._roots, copies), copies
            if digest != self._digest or not self._are_repeatable(cached):
                return False
            if cached:
                self._trust(cached)
        except Exception:
            return False
        return True

    def _are_repeatable(self, cached: list[_Cached]) -> bool:
        """A run may have changed a cached value, or drawn it by chance. Only a second try tells."""
        waiting, seen = list(cached), set()
        while waiting:
            holder, key, work_out = waiting.pop()
            if (id(holder), key) not in seen:
                seen.add((id(holder), key))
                with (inside := Inside(0, 0)):
                    again = work_out()
                digest, within = self._walk(holder[key])
                if has_drawn(inside) or digest != self._walk(again)[0]:
                    return False
                waiting += within
        return True
