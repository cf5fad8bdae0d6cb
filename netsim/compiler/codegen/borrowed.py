"""Numba's own form of a library function, taken only where its result has the type that Python's has."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numba import typeof
from numba.core import types
from numba.core.errors import NumbaError
from numba.core.registry import cpu_target

from netsim.compiler import kinds
from netsim.compiler.codegen.calls import FunctionRoutine, Operation, name_of
from netsim.compiler.codegen.effects import MAY_RETURN_ARGUMENTS, Effects
from netsim.compiler.codegen.memory import Memory
from netsim.compiler.codegen.types import NUMBER, SCALARS, describe, general, kind_of, tuple_class

DTYPES = {
    **dict.fromkeys((float, np.float64), types.float64),
    **dict.fromkeys((int, np.int64), types.int64),
    **dict.fromkeys((bool, np.bool_), types.boolean),
}
_PYTHON_TYPES = {numba_type: kind.type for kind, numba_type in SCALARS.items()}


def _sample(numba_type: Any, as_numpy: bool) -> Any:
    if isinstance(numba_type, types.StringLiteral):
        return numba_type.literal_value
    numba_type = types.unliteral(numba_type)
    if isinstance(numba_type, NUMBER):
        plain = _PYTHON_TYPES[numba_type](1)
        return np.array(plain)[()] if as_numpy else plain
    if isinstance(numba_type, types.Array):
        array = np.ones((1,) * numba_type.ndim, _PYTHON_TYPES[numba_type.dtype])
        array.flags.writeable = numba_type.mutable
        return array
    if isinstance(numba_type, types.BaseTuple):
        return tuple.__new__(tuple_class(numba_type), [_sample(part, as_numpy) for part in numba_type])
    if isinstance(numba_type, types.DType):
        return np.dtype(_PYTHON_TYPES[numba_type.dtype])
    return (
        {types.none: None}[numba_type] if not isinstance(numba_type, FunctionRoutine) else numba_type.function
    )


def python_type(function: Any, given: tuple[Any, ...]) -> Any:
    """The type of Python's result or, as text, why there is no such one type.

    Compiled code cannot tell Python's numbers from NumPy's, so both are tried.
    """
    call, found = f"{name_of(function)}({', '.join(map(describe, given))})", []
    for as_numpy in (False, True):
        try:
            with warnings.catch_warnings(action="ignore"):
                samples = [_sample(each, as_numpy) for each in given]
                found.append(kind_of(typeof(function(*samples))))
        except KeyError:
            return f"{call} cannot be compiled. Convert what it is given with float() or int()"
        except Exception as error:
            if not as_numpy:
                return f"{call} cannot be compiled: {str(error)[:120]}"
            found.append(kinds.NEVER)
    if found[0] != found[1]:
        return f"Python and NumPy differ on {call}. Convert bools with int(), or use `or` and `not`"
    return found[0]


def numbas(function: Any, given: tuple[Any, ...], found: Effects = MAY_RETURN_ARGUMENTS) -> Operation | None:
    """Numba's form of a function, or of the first argument's method if `function` is a name."""
    context, receiver = cpu_target.typing_context, isinstance(function, str)
    wanted = [
        types.NumberClass(DTYPES[each.function])
        if isinstance(each, FunctionRoutine) and each.function in DTYPES
        else each
        for each in given
    ]
    try:
        callee = (
            context.resolve_getattr(given[0], function) if receiver else context.resolve_value_type(function)
        )
        signature = context.resolve_function_type(callee, tuple(wanted[receiver:]), {})
    except NumbaError:
        return None
    if signature is None:
        return None

    def generate(memory: Memory, *values: Any) -> Any:
        declared = signature.as_function().args
        arguments = [memory.cast(*each) for each in zip(values, wanted, declared, strict=False)]
        if signature.pysig is not None:
            defaults = [each.default for each in signature.pysig.parameters.values()][
                len(wanted) - receiver :
            ]
            for numba_type, default in zip(declared[len(wanted) :], defaults, strict=False):
                arguments.append(memory.context.get_constant_generic(memory.builder, numba_type, default))
        return memory.context.get_function(callee, signature)(memory.builder, arguments)

    return Operation(signature.return_type, generate, found)


def borrowed(function: Any, given: tuple[Any, ...], found: Effects = MAY_RETURN_ARGUMENTS) -> Any:
    """`numbas`, if the types agree with Python's. Arguments that are None at the end are left out."""
    while given and given[-1] == types.none:
        given = given[:-1]
    original = getattr(np.ndarray, function) if isinstance(function, str) else function
    if isinstance(expected := python_type(original, given), str):
        return expected
    kept = tuple(each if isinstance(each, types.StringLiteral) else general(each) for each in given)
    operation = numbas(function, kept, found)
    if operation is None:
        return None
    is_unusual = expected is None and isinstance(operation.returns, (types.Array, types.Number))
    if is_unusual or kind_of(operation.returns) != expected or getattr(operation.returns, "ndim", 1) == 0:
        call = f"{name_of(original)}({', '.join(map(describe, given))})"
        return f"{call} would give another type than in Python. Use float64, int64 or bool throughout"
    return operation
