"""Has NumPy itself work something out. That costs about a microsecond, and gives its very bits."""

from __future__ import annotations

import inspect
import warnings
from typing import Any

import numpy as np
from numba import typeof
from numba.core import cgutils, types

from netsim.compiler import numpy_parts
from netsim.compiler.codegen.borrowed import DTYPES
from netsim.compiler.codegen.calls import FunctionRoutine, Operation, Session, keywords
from netsim.compiler.codegen.effects import NO_EFFECTS, Effects
from netsim.compiler.codegen.interpreter import c_function, checked, on_stack
from netsim.compiler.codegen.loading import provide
from netsim.compiler.codegen.memory import Memory, Sequence, word
from netsim.compiler.codegen.types import (
    NEVER,
    NUMBER,
    POINTER,
    WORD,
    EitherType,
    SequenceType,
    ViewType,
    describe,
    general,
    is_container,
    kind_of,
    type_of,
)

_DTYPES = {types.float64: np.dtype(float), types.int64: np.dtype(np.int64), types.boolean: np.dtype(bool)}
_WRITABLE = 0x400
# Where a NumPy array keeps its data and its shape, in words.
_DATA, _SHAPE = 2, 4


class _Unfit(Exception):
    pass


def symbol(memory: Memory, name: str) -> Any:
    """The address of a part of NumPy."""
    provide(name)
    Session.current.symbols.add(name)
    module = memory.builder.module
    found = module.globals.get(name) or cgutils.add_global_variable(module, WORD, name)
    return memory.builder.ptrtoint(found, WORD)


def _sample(given: Any, size: int, whole: int) -> Any:
    """A value of this type that most functions take: square, positive definite, and a valid index."""
    if isinstance(given, types.BooleanLiteral | types.StringLiteral):
        return given.literal_value
    given = types.unliteral(given)
    if isinstance(given, NUMBER):
        return _DTYPES[given].type(whole if given == types.int64 else 1).item()
    if isinstance(given, types.Array) and given.dtype in _DTYPES:
        values = np.ones((size,) * given.ndim) + (np.eye(size) if given.ndim > 1 else 0)
        values = values.clip(0, 1) if given.dtype == types.int64 and given.ndim == 1 else values
        return values.astype(_DTYPES[given.dtype], order="F" if given.layout == "F" else "C")
    if isinstance(given, types.BaseTuple):
        return tuple(_sample(part, size, whole) for part in given)
    if isinstance(given, EitherType):
        # With nothing in it yet, a list is taken for one of floats.
        return max((_sample(each, size, whole) for each in given.alternatives), key=_width, default=1.0)
    if isinstance(given, SequenceType) and not is_container(given, dict):
        return [_sample(given.item_type, size, whole) for _ in range(size)]
    if isinstance(given, types.SliceType):
        return slice(None)
    if isinstance(given, FunctionRoutine) and given.function in DTYPES:
        return given.function
    if given == types.none:
        return None
    raise _Unfit


def _width(sample: Any) -> int:
    return "Obif".find(np.asarray(sample).dtype.kind)


def _new_sequence(memory: Memory, name: str, count: Any) -> tuple[Any, Any]:
    made = checked(memory, c_function(memory, f"Py{name}_New", "Oq", count))
    return made, lambda index, item: c_function(memory, f"Py{name}_SetItem", "iOqO", made, index, item)


def _text(memory: Memory, text: str) -> Any:
    constant = memory.context.insert_const_string(memory.builder.module, text)
    return c_function(memory, "PyUnicode_FromString", "OO", memory.builder.ptrtoint(constant, WORD))


def _boxed_array(memory: Memory, given: Any, value: Any) -> Any:
    """A view, which must not outlive the call."""
    builder, array = memory.builder, memory.array(given, value)
    shape, strides = (
        on_stack(memory, cgutils.unpack_tuple(builder, each)) for each in (array.shape, array.strides)
    )
    small, data = cgutils.int32_t, builder.ptrtoint(array.data, WORD)
    head = symbol(memory, numpy_parts.ARRAY_TYPE), small(given.ndim), shape, small(_DTYPES[given.dtype].num)
    tail = strides, data, small(0), small(_WRITABLE * given.mutable), word(0)
    return c_function(memory, symbol(memory, numpy_parts.NEW_ARRAY), "OOiOiOOiiO", *head, *tail)


def _boxed(memory: Memory, given: Any, value: Any) -> Any:
    """A new reference to the value as a Python object."""
    builder = memory.builder
    if isinstance(given, types.StringLiteral):
        return _text(memory, given.literal_value)
    if isinstance(given, FunctionRoutine):
        return _text(memory, np.dtype(given.function).name)
    if isinstance(given, NUMBER):
        value, given = memory.cast(value, given, general(given)), general(given)
        if given == types.float64:
            return c_function(memory, "PyFloat_FromDouble", "Od", value)
        name = "PyBool_FromLong" if given == types.boolean else "PyLong_FromLongLong"
        return c_function(memory, name, "Oq", memory.cast(value, given, types.int64))
    if isinstance(given, types.Array):
        return checked(memory, _boxed_array(memory, given, value))
    if isinstance(given, types.BaseTuple):
        made, put = _new_sequence(memory, "Tuple", word(len(given)))
        for index, part in enumerate(given):
            put(word(index), _boxed(memory, part, builder.extract_value(value, index)))
        return made
    if isinstance(given, SequenceType):
        items = Sequence(memory, given.kind, value)
        made, put = _new_sequence(memory, "List", items.size())
        with cgutils.for_range(builder, items.size()) as loop:
            put(loop.index, _boxed(memory, given.item_type, items.item(loop.index)))
        return made
    if isinstance(given, EitherType):
        result = cgutils.alloca_once_value(builder, word(0))
        for each, (holds, part) in zip(given.alternatives, memory.alternatives(given, value), strict=True):
            with builder.if_then(holds):
                builder.store(_boxed(memory, each, part), result)
        return builder.load(result)
    if isinstance(given, types.SliceType):
        bounds = [_boxed(memory, types.int64, builder.extract_value(value, index)) for index in range(3)]
        made = c_function(memory, "PySlice_New", "OOOO", *bounds)
        _release(memory, *bounds)
        return made
    return builder.ptrtoint(memory.context.get_python_api(builder).make_none(), WORD)


def _release(memory: Memory, *things: Any) -> None:
    for thing in things:
        c_function(memory, "Py_DecRef", "-O", thing)


def _unboxed(memory: Memory, returns: Any, result: Any) -> Any:
    builder, record = memory.builder, memory.builder.inttoptr(result, POINTER)
    data, shape = (builder.inttoptr(builder.load(memory.at(record, at)), POINTER) for at in (_DATA, _SHAPE))
    if not isinstance(returns, types.Array):
        model = memory.context.data_model_manager[returns]
        return model.load_from_data_pointer(
            builder, builder.bitcast(data, model.get_data_type().as_pointer())
        )
    array = memory.new_array(returns, [builder.load(memory.at(shape, axis)) for axis in range(returns.ndim)])
    cgutils.raw_memcpy(builder, array.data, data, array.nitems, array.itemsize)
    return array._getvalue()


def _result_for(name: str, named: list[str], given: tuple[Any, ...]) -> Any:
    """What NumPy gives for samples, or the first error."""
    errors = []
    for size, whole in ((2, 1), (2, 0), (3, 1), (1, 0)):
        samples = [_sample(each, size, whole) for each in given]
        try:
            with warnings.catch_warnings(action="ignore"):
                return numpy_parts.call(numpy_parts.function_named(name), named, samples)
        except Exception as error:
            errors.append(error)
    return errors[0]


def delegated(name: str, *given: Any, found: Effects = NO_EFFECTS) -> Operation | str | None:
    """The operation for a function that returns nothing, a number or a new array."""
    signature = keywords.get(numpy_parts.function_named(name), inspect.Signature())
    named = [key for key, each in signature.parameters.items() if each.default is not each.empty]
    call = f"{name.rpartition('.')[2]}({', '.join(map(describe, given))})"
    if any(isinstance(each, ViewType) for each in given):
        return f"{call} cannot be compiled. Give it a list"
    try:
        result = _result_for(name, named, given)
    except _Unfit:
        return None
    if isinstance(result, Exception):
        is_early = any(getattr(each, "item_type", None) == NEVER for each in given)
        return f"{call} cannot be compiled: {str(result)[:120]}{' (its list is never filled)' * is_early}"
    plain = np.asarray(result)
    if result is not None and (isinstance(result, tuple | list) or plain.dtype not in _DTYPES.values()):
        return f"{call} would not give a number, or one array of float64, int64 or bool"
    if not plain.flags.c_contiguous:
        return f"NumPy would not lay out the result of {call} in C order. Copy what it is given, or take rows"
    kind = kind_of(typeof(result if plain.ndim else plain.item()))
    assert kind is not None
    returns, function = type_of(kind), f"numpy/call/{name}/{plain.dtype.kind}/{plain.ndim}/{','.join(named)}"

    def generate(memory: Memory, *values: Any) -> Any:
        boxes = [_boxed(memory, *each) for each in zip(given, values, strict=True)]
        arguments = on_stack(memory, boxes), word(len(boxes)), word(0)
        made = c_function(memory, "PyObject_Vectorcall", "OOOqO", symbol(memory, function), *arguments)
        _release(memory, *boxes)
        checked(memory, made)
        value = None if result is None else _unboxed(memory, returns, made)
        _release(memory, made)
        return value

    return Operation(returns, generate, found)
