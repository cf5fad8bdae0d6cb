"""Tables that Python, NumPy and compiled code share without a copy.

Items of an `array.array` come out as plain Python numbers, which are several times faster to work with
than NumPy's scalars.
"""

import gc
from array import array
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from netsim.core.blocks import contextmanager


def ints(values: ArrayLike) -> "array[int]":
    """A flat `array.array` of 64-bit integers."""
    return array("q", np.asarray(values, dtype=np.int64).tobytes())


def floats(values: ArrayLike) -> "array[float]":
    """A flat `array.array` of 64-bit floats. Its items are Python's numbers, and faster than NumPy's."""
    return array("d", np.asarray(values, dtype=np.float64).tobytes())


def filled(count: int, value: int = 0) -> "array[int]":
    """An `array.array` of `count` 64-bit integers, each equal to `value`."""
    return array("q", [value]) * count


def view(table: "array[Any]") -> NDArray[Any]:
    return np.frombuffer(table, dtype=np.int64 if table.typecode == "q" else np.float64)


@contextmanager
def no_collection() -> Iterator[None]:
    """While a million agents are made, the garbage collector would take half of the time and find nothing."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
