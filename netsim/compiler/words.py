"""The way back from words of memory to Python's values."""

from __future__ import annotations

import bisect
import ctypes
import weakref
from array import array
from collections.abc import Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netsim.compiler import kinds
from netsim.compiler.kinds import BOOL, DATA, FLOAT, HEADER_WORDS, OWNED, SIZE, Kind
from netsim.core.payload import field_names

Rows = NDArray[np.int64]
"""A row of words for each value."""

_Header = ctypes.c_int64 * 2
_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


def address_of(table: array[Any]) -> int:
    return table.buffer_info()[0]


def data_of(value: np.ndarray) -> int:
    return value.__array_interface__["data"][0]


def rows_of(table: Any, count: int) -> Rows:
    return np.frombuffer(table, np.int64).reshape(count, -1)


def contents_at(header: int, item: Kind) -> tuple[int, bytes]:
    """The length of the list whose header is at this address, and a copy of its items."""
    data, size = _Header.from_address(header)
    return size, ctypes.string_at(data, 8 * item.words * size)


def _as_rows(size: int, contents: bytes, item: Kind) -> Rows:
    return np.frombuffer(contents, np.int64).reshape(size, item.words)


def items_of(headers: array[int], index: int, item: Kind) -> Rows:
    return _as_rows(*contents_at(address_of(headers) + 8 * HEADER_WORDS * index, item), item)


def take_reference(owner: int) -> Any:
    """A Python object that takes over one reference to an array's memory."""
    from netsim.compiler.codegen.loading import MemInfo

    return MemInfo(owner)


def _owner_words(kind: Kind, offset: int = 0) -> Iterator[int]:
    if isinstance(kind, kinds.Tuple | kinds.Either):
        for part, start in kinds.placed_parts(kind):
            yield from _owner_words(part, offset + start)
    elif (isinstance(kind, kinds.Array) and kind.replaced) or getattr(kind, "container", None):
        yield offset


def release_values(kind: Kind, rows: Rows) -> None:
    """Let go of the arrays, lists and dicts that compiled code made and these values hold."""
    for word in _owner_words(kind):
        for owner in rows[rows[:, word] != 0, word].tolist():
            take_reference(owner)


def release_lists(item: Kind, headers: Rows) -> None:
    """Let go of lists that compiled code filled. Each row starts with a header."""
    if list(_owner_words(item)):
        for index in np.flatnonzero(headers[:, SIZE]).tolist():
            release_values(item, _as_rows(*contents_at(data_of(headers[index]), item), item))
    for address in headers[headers[:, OWNED] != 0, DATA].tolist():
        _free(address)
    headers[:, :HEADER_WORDS] = 0


def _built(cls: type, parts: tuple[Any, ...]) -> Any:
    if issubclass(cls, tuple):
        return tuple.__new__(cls, parts)
    made = object.__new__(cls)
    for name, part in zip(field_names(cls), parts, strict=True):
        object.__setattr__(made, name, part)
    return made


class Unpacker:
    """Gives one Python array for each of compiled code's, so that two names for one array stay so."""

    def __init__(self) -> None:
        self._lent: list[tuple[array[int], list[np.ndarray]]] = []
        """The addresses of Python's own arrays that compiled code may hold, and those arrays."""
        self._by_address: dict[tuple[Any, ...], np.ndarray] = {}
        self._indexed = 0
        self._starts: list[int] = []
        self._wholes: list[np.ndarray] = []
        self._containers: dict[int, Any] = {}
        """Python's list or dict for each address of one."""
        self._adopted: dict[int, tuple[kinds.Sequence, Any, tuple[int, bytes] | None]] = {}
        """Of each that compiled code made: its kind, a reference that keeps it there, and what Python has."""
        self._classes_built: set[type] = set()
        """The dataclasses of which Python has been given copies."""
        self._made: weakref.WeakValueDictionary[Any, np.ndarray] = weakref.WeakValueDictionary()

    def unpack(self, kind: Kind, rows: Rows) -> list[Any]:
        if isinstance(kind, kinds.Tuple):
            parts = [
                self.unpack(part, rows[:, at : at + part.words]) for part, at in kinds.placed_parts(kind)
            ]
            columns = zip(*parts, strict=True) if parts else [()] * len(rows)
            if not issubclass(kind.cls, tuple):
                self._classes_built.add(kind.cls)
            return [_built(kind.cls, each) for each in columns]
        if isinstance(kind, kinds.Either):
            values = [None] * len(rows)
            for number, (part, at) in enumerate(kinds.placed_parts(kind)):
                chosen = np.flatnonzero(rows[:, 0] == 1 << number)
                for row, value in zip(
                    chosen, self.unpack(part, rows[chosen, at : at + part.words]), strict=True
                ):
                    values[row] = value
            return values
        if isinstance(kind, kinds.Array):
            return [self._array(kind, *row) for row in rows.tolist()]
        if isinstance(kind, kinds.Sequence):
            return [self._container(kind, address) for address in rows[:, 0].tolist()]
        if isinstance(kind, kinds.Scalar):
            column: Any = rows[:, 0]
            return (column.view(float) if kind == FLOAT else column != 0 if kind == BOOL else column).tolist()
        return [None] * len(rows)

    def _container(self, kind: kinds.Sequence, address: int) -> Any:
        """One that is new is empty, until it is filled."""
        if address not in self._containers:
            assert kind.container is not None
            (reference := take_reference(address)).acquire()
            self._containers[address], self._adopted[address] = kind.container(), (kind, reference, None)
        return self._containers[address]

    def fill(self, item: Kind, targets: list[Any], contents: list[tuple[int, bytes]]) -> None:
        """Give lists or dicts their items."""
        sizes = [size for size, _ in contents]
        items = iter(self.unpack(item, _as_rows(sum(sizes), b"".join(each for _, each in contents), item)))
        for target, size in zip(targets, sizes, strict=True):
            target.clear()
            if type(target) is dict:
                target.update((key, value) for is_there, key, value in islice(items, size) if is_there)
            else:
                target.extend(islice(items, size))

    def _array(self, kind: kinds.Array, owner: int, address: int, *extents: int) -> np.ndarray:
        key = address, extents, np.dtype(kind.item.type)
        for addresses, arrays in self._lent[self._indexed :]:
            self._by_address.update(
                ((at, a.shape, a.dtype), a) for at, a in zip(addresses, arrays, strict=True)
            )
        self._indexed = len(self._lent)
        if (found := self._by_address.get(key)) is None and (found := self._made.get(key)) is None:
            size = key[2].itemsize * int(np.prod(extents))
            base = self._owned(owner) if owner else self._containing(address, size)
            offset = address - data_of(base) if size and base.size else 0
            found = self._made[key] = np.ndarray(extents, key[2], buffer=base, offset=offset)
        return found

    def _owned(self, owner: int) -> np.ndarray:
        if (base := self._made.get(owner)) is None:
            memory = take_reference(owner)
            memory.acquire()
            base = self._made[owner] = np.ndarray(memoryview(memory).nbytes, np.uint8, buffer=memory)
        return base

    def _containing(self, address: int, size: int) -> np.ndarray:
        """The array of which this is a view. If there is none, it is a constant of the program."""
        if len(self._starts) < len(self._by_address):
            self._starts, self._wholes, end = [], [], 0
            for (start, *_), each in sorted(self._by_address.items(), key=lambda item: item[0][0]):
                # For each start, the array that reaches furthest of those that begin no later.
                whole, end = (
                    (each, start + each.nbytes) if start + each.nbytes >= end else (self._wholes[-1], end)
                )
                self._starts.append(start)
                self._wholes.append(whole)
        if index := bisect.bisect(self._starts, address):
            whole = self._wholes[index - 1]
            if address + size <= data_of(whole) + whole.nbytes:
                return whole
        return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)).toreadonly(), np.uint8)
