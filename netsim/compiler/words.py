"""The way back from words of memory to Python's values."""

from __future__ import annotations

import ctypes
import weakref
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from netsim.compiler import kinds
from netsim.compiler.kinds import BOOL, DATA, FLOAT, HEADER_WORDS, OWNED, SIZE, Kind

Rows = NDArray[np.int64]
"""A row of words for each value."""

_free = ctypes.PYFUNCTYPE(None, ctypes.c_void_p)(("PyMem_RawFree", ctypes.pythonapi))


def address_of(table: array[Any]) -> int:
    return table.buffer_info()[0]


def data_of(value: np.ndarray) -> int:
    return value.__array_interface__["data"][0]


def rows_of(table: Any, count: int) -> Rows:
    return np.frombuffer(table, np.int64).reshape(count, -1)


def items_of(headers: array[int], index: int, item: Kind) -> Rows:
    """A copy of the items of one list."""
    data, size = headers[index * HEADER_WORDS + DATA], headers[index * HEADER_WORDS + SIZE]
    words = np.frombuffer(ctypes.string_at(data, 8 * item.words * size), np.int64)
    return words.reshape(size, item.words)


def _take_reference(owner: int) -> Any:
    """A Python object that takes over one reference to an array's memory."""
    from netsim.compiler.codegen.loading import MemInfo

    return MemInfo(owner)


def _owner_words(kind: Kind, offset: int = 0) -> Iterator[int]:
    if isinstance(kind, kinds.Tuple | kinds.Either):
        for part, start in kinds.placed_parts(kind):
            yield from _owner_words(part, offset + start)
    elif isinstance(kind, kinds.Array) and kind.replaced:
        yield offset


def release_values(kind: Kind, rows: Rows) -> None:
    """Let go of the arrays that compiled code made and these values hold."""
    for word in _owner_words(kind):
        for owner in rows[rows[:, word] != 0, word].tolist():
            _take_reference(owner)


def release_lists(item: Kind, headers: array[int]) -> None:
    """Let go of lists that compiled code filled."""
    table = rows_of(headers, len(headers) // HEADER_WORDS)
    if list(_owner_words(item)):
        for index in np.flatnonzero(table[:, SIZE]).tolist():
            release_values(item, items_of(headers, index, item))
    for address in table[table[:, OWNED] != 0, DATA].tolist():
        _free(address)
    table[:] = 0


class Unpacker:
    """Gives one Python array for each of compiled code's, so that two names for one array stay so."""

    def __init__(self) -> None:
        self._lent: list[tuple[array[int], list[np.ndarray]]] = []
        """The addresses of Python's own arrays that compiled code may hold, and those arrays."""
        self._by_address: dict[tuple[Any, ...], np.ndarray] = {}
        self._indexed = 0
        self._made: weakref.WeakValueDictionary[Any, np.ndarray] = weakref.WeakValueDictionary()

    def unpack(self, kind: Kind, rows: Rows) -> list[Any]:
        if isinstance(kind, kinds.Tuple):
            parts = [
                self.unpack(part, rows[:, at : at + part.words]) for part, at in kinds.placed_parts(kind)
            ]
            columns = zip(*parts, strict=True) if parts else [()] * len(rows)
            return [tuple.__new__(kind.cls, each) for each in columns]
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
        if isinstance(kind, kinds.Scalar):
            column: Any = rows[:, 0]
            return (column.view(float) if kind == FLOAT else column != 0 if kind == BOOL else column).tolist()
        return [None] * len(rows)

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
            memory = _take_reference(owner)
            memory.acquire()
            base = self._made[owner] = np.ndarray(memoryview(memory).nbytes, np.uint8, buffer=memory)
        return base

    def _containing(self, address: int, size: int) -> np.ndarray:
        """The array of which this is a view. If there is none, it is a constant of the program."""
        for addresses, arrays in self._lent:
            for start, whole in zip(addresses, arrays, strict=True):
                if 0 <= address - start <= whole.nbytes - size:
                    return whole
        return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)).toreadonly(), np.uint8)
