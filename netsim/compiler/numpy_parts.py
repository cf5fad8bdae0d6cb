"""The parts of NumPy that machine code calls, each by a symbol whose name says what it is.

numpy/loop/exp                    the inner loop that NumPy runs for float64, with its context
numpy/call/linalg.solve/f/1/0/    a function, the dtype and dimensions of its result, and its keywords
numpy/api/93                      an entry of NumPy's C interface
"""

from __future__ import annotations

import ctypes
import operator
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

ARRAY_TYPE, NEW_ARRAY = "numpy/api/2", "numpy/api/93"
_pointer_in = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def function_named(name: str) -> Callable[..., Any]:
    module, name = (operator, name.removeprefix("operator.")) if name.startswith("operator.") else (np, name)
    return operator.attrgetter(name)(module)


def call(function: Callable[..., Any], keywords: list[str], given: Any) -> Any:
    """The last of the arguments go by these keywords."""
    count = len(given) - len(keywords)
    return function(*given[:count], **dict(zip(keywords, given[count:], strict=True)))


def _checked(name: str, dtype_kind: str, ndim: int, keywords: list[str]) -> Callable[..., Any]:
    function, dtype = function_named(name), {"f": np.float64, "i": np.int64, "b": np.bool_}.get(dtype_kind)

    def checked(*given: Any) -> Any:
        result = np.asarray(call(function, keywords, given) if keywords else function(*given))
        if dtype and (result.dtype != dtype or result.ndim != ndim or not result.flags.c_contiguous):
            raise ValueError(
                f"`{name}` gave another type of array, or another order in memory, than was compiled for"
            )
        return result

    return checked


@cache
def _part(symbol: str) -> tuple[int, Any]:
    """Its address, and what must be kept alive."""
    _, group, name, *details = symbol.split("/")
    if group == "api":
        table = _pointer_in(np._core._multiarray_umath._ARRAY_API, None)  # type: ignore[attr-defined]
        return ctypes.c_int64.from_address(table + 8 * int(name)).value, None
    if group == "call":
        function = _checked(
            name, details[0], int(details[1]), [each for each in details[2].split(",") if each]
        )
        return id(function), function
    # NumPy offers this to JIT compilers.
    ufunc: Any = function_named(name)
    _, capsule = ufunc._resolve_dtypes_and_context((np.dtype(float),) * ufunc.nin + (None,))
    ufunc._get_strided_loop(capsule)
    return _pointer_in(capsule, b"numpy_1.24_ufunc_call_info"), capsule


def address_of(symbol: str) -> int:
    return _part(symbol)[0]
