"""Calls from compiled code into the interpreter, whose lock it holds. An object is its address, as an int."""

from __future__ import annotations

from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types

from netsim.compiler import primitives
from netsim.compiler.codegen.calls import Operation, replaces
from netsim.compiler.codegen.effects import OUTPUT
from netsim.compiler.codegen.memory import Memory, word
from netsim.compiler.codegen.types import DOUBLE, WORD

_POINTER = cgutils.voidptr_t
_LLVM_TYPES = {"O": _POINTER, "q": WORD, "i": cgutils.int32_t, "d": DOUBLE, "-": ir.VoidType()}
_NUMBA_TYPES = {"d": types.float64, "-": types.none}


def c_function(memory: Memory, name: Any, form: str, *values: Any) -> Any:
    """Call a C function, by its name or address.

    `form` has a letter for the result and for each argument. O is a pointer, which is handled as an int.
    """
    builder, (returns, *given) = memory.builder, [_LLVM_TYPES[letter] for letter in form]
    signature = ir.FunctionType(returns, given)
    if isinstance(name, str):
        name = cgutils.get_or_insert_function(builder.module, signature, name)
    # Numba may have declared the function, with pointers of other types.
    declared = (builder.inttoptr if name.type == WORD else builder.bitcast)(name, signature.as_pointer())
    arguments = [
        builder.inttoptr(value, wanted) if value.type != wanted else value
        for value, wanted in zip(values, given, strict=True)
    ]
    result = builder.call(declared, arguments)
    if form[0] == "i":
        return builder.sext(result, WORD)
    return builder.ptrtoint(result, WORD) if form[0] == "O" else result


def checked(memory: Memory, result: Any, failure: int = 0) -> Any:
    """Pass on the exception that Python has raised, if it has."""
    with memory.builder.if_then(memory.builder.icmp_signed("==", result, word(failure)), likely=False):
        memory.context.call_conv.return_exc(memory.builder)
    return result


def on_stack(memory: Memory, words: list[Any]) -> Any:
    """The address of a row of words."""
    with memory.builder.goto_entry_block():
        row = memory.builder.alloca(ir.ArrayType(WORD, len(words) or 1))
    for index, value in enumerate(words):
        memory.builder.store(value, cgutils.gep_inbounds(memory.builder, row, 0, index))
    return memory.builder.ptrtoint(row, WORD)


@replaces(primitives.call_method)
def _call_method(*given: Any) -> Operation:
    def generate(memory: Memory, name: Any, *values: Any) -> Any:
        row, count = on_stack(memory, list(values)), word(len(values))
        return checked(
            memory, c_function(memory, "PyObject_VectorcallMethod", "OOOqO", name, row, count, word(0))
        )

    return Operation(types.int64, generate, OUTPUT)


@replaces(primitives.are_equal)
def _are_equal(first: Any, second: Any) -> Operation:
    def generate(memory: Memory, *values: Any) -> Any:
        equality = cgutils.int32_t(2)
        return checked(memory, c_function(memory, "PyObject_RichCompareBool", "iOOi", *values, equality), -1)

    return Operation(types.int64, generate, OUTPUT)


def _plain(name: str, form: str, given: Any, *rest: Any) -> Operation:
    def generate(memory: Memory, *values: Any) -> Any:
        result = c_function(memory, name, form, *values)
        return checked(memory, result) if form[0] == "O" else result

    return Operation(_NUMBA_TYPES.get(form[0], types.int64), generate, OUTPUT)


for _primitive, _name, _form in (
    (primitives.new_int, "PyLong_FromLongLong", "Oq"),
    (primitives.as_int, "PyLong_AsLongLong", "qO"),
    (primitives.as_float, "PyFloat_AsDouble", "dO"),
    (primitives.item_of, "PyList_GetItem", "OOq"),
    (primitives.retain, "Py_IncRef", "-O"),
    (primitives.release, "Py_DecRef", "-O"),
):
    replaces(_primitive)(partial(_plain, _name, _form))
