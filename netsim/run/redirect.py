"""Changes what a function or an object does, in place and for a while.

Setting `time.monotonic` would miss every reference that was taken earlier: `from time import monotonic`, a
default argument, a closure. So the object itself is given a subclass of its class, and later its own class
again. That is assigning to `__class__`, which CPython allows for built-in classes only through ctypes. The
object keeps its identity, contents and hash, by which Numba, for one, knows `random.random`.
"""

from __future__ import annotations

import ctypes
import gc
from collections.abc import Callable
from functools import partial
from operator import setitem
from types import BuiltinFunctionType, ModuleType
from typing import Any, NamedTuple

from netsim.core.errors import SimulationError

_WORD = ctypes.sizeof(ctypes.c_void_p)
# Where `ob_type` lies in an object and `tp_flags` in a class, in bytes, and two of those flags.
_CLASS_AT = object.__basicsize__ - _WORD
_FLAGS_AT = object.__basicsize__ + 19 * _WORD
_IS_IMMUTABLE, _ALLOWS_SUBCLASSES = 1 << 8, 1 << 10
_takes_an_object = ctypes.PYFUNCTYPE(None, ctypes.py_object)
_keep_for_ever = _takes_an_object(("Py_IncRef", ctypes.pythonapi))
_type_modified = _takes_an_object(("PyType_Modified", ctypes.pythonapi))

Function = Callable[..., Any]


class Redirect(NamedTuple):
    apply: Callable[[], object]
    undo: Callable[[], object]


def _field(kind: Any, owner: object, offset: int, holds: int) -> Any:
    """Nothing is overwritten that does not hold what Python says it should."""
    field = kind.from_address(id(owner) + offset)
    if field.value != holds:
        raise SimulationError(f"netsim needs CPython's layout of objects, which {owner!r} does not have")
    return field


def _override(instance: object, **members: Any) -> Redirect:
    cls = type(instance)
    members |= {"__slots__": (), "__class__": property(lambda _: cls), "__doc__": instance.__doc__}
    members["__module__"] = getattr(instance, "__module__", cls.__module__)
    if not cls.__flags__ & _IS_IMMUTABLE:
        assign = partial(vars(object)["__class__"].__set__, instance)
        return Redirect(partial(assign, type(cls.__name__, (cls,), members)), partial(assign, cls))
    before = cls.__flags__
    flags = _field(ctypes.c_ulong, cls, _FLAGS_AT, before)
    flags.value |= _ALLOWS_SUBCLASSES
    subclass = type(cls.__name__, (cls,), members)
    flags.value &= before | ~_ALLOWS_SUBCLASSES
    # The swap counts no references. These stand for them, and keep the memory that is written to.
    _keep_for_ever(instance)
    _keep_for_ever(subclass)
    word = memoryview(_field(ctypes.c_size_t, instance, _CLASS_AT, id(cls))).cast("B").cast("P")
    return Redirect(partial(setitem, word, 0, id(subclass)), partial(setitem, word, 0, id(cls)))


def redirect_function(function: Any, make: Callable[[Function], Function]) -> Redirect:
    """Send the calls of a built-in function or a bound method to `make(original)`."""
    members: dict[str, Any] = {"__call__": staticmethod(make(function.__call__))}
    if isinstance(function, BuiltinFunctionType):
        # `copy` knows these by their exact class. It would give a copy of `random.random` its own generator.
        members["__copy__"] = members["__deepcopy__"] = lambda self, memo=None: self
    return _override(function, **members)


def redirect_object(instance: Any, deputy: Callable[[], Any]) -> Redirect:
    """Read the attributes of `instance` from `deputy()`, whenever that is not None."""
    read: Any = type(instance).__getattribute__
    return _override(instance, __getattribute__=lambda self, name: read(deputy() or self, name))


def redirect_attribute(owner: type | ModuleType, name: str, make: Callable[[Any], Any]) -> Redirect:
    """Replace an attribute of a module, or of a class even if that is built in, by `make(original)`."""
    is_class = isinstance(owner, type)
    members = gc.get_referents(vars(owner))[0] if is_class else vars(owner)

    def write(value: Any) -> None:
        members[name] = value
        if is_class:
            _type_modified(owner)

    return Redirect(partial(write, make(members[name])), partial(write, members[name]))
