"""Lets LLVM vectorise a loop that now and then calls a pure function, as a random draw does for its tail.

The function gets a *vector variant*, which calls it for each lane that a mask selects.
"""

from __future__ import annotations

import uuid
from typing import Any

from llvmlite import ir
from numba.core import cgutils

VARIANT = "in_lanes"
_WIDTHS = 4, 8


class _Attributes(ir.FunctionAttributes):
    """llvmlite knows only some attributes by name."""

    def add(self, name: str) -> None:
        set.add(self, name)


def _pure(module: Any, signature: Any, name: str, inlining: str) -> tuple[Any, Any]:
    function = ir.Function(module, signature, name)
    function.attributes = _Attributes()
    for attribute in (inlining, "nounwind", "willreturn", "memory(none)"):
        function.attributes.add(attribute)
    return function, ir.IRBuilder(function.append_basic_block())


def _variant(scalar: Any, width: int) -> str:
    signature = scalar.function_type
    returns, given = ir.VectorType(signature.return_type, width), (*signature.args, cgutils.bool_t)
    vector = ir.FunctionType(returns, [ir.VectorType(each, width) for each in given])
    function, builder = _pure(scalar.module, vector, f"{scalar.name}_{VARIANT}{width}", "alwaysinline")
    *arguments, mask = function.args
    result = cgutils.alloca_once_value(builder, returns(None))
    left = cgutils.alloca_once_value(builder, builder.bitcast(mask, bits := ir.IntType(width)))
    test, body, end = (function.append_basic_block() for _ in range(3))
    builder.branch(test)
    with builder.goto_block(test):
        is_done = cgutils.is_null(builder, lanes := builder.load(left))
        builder.cbranch(is_done, end, body).set_weights([99, 1])
    with builder.goto_block(body):
        lane = builder.cttz(lanes, cgutils.true_bit)
        value = builder.call(scalar, [builder.extract_element(each, lane) for each in arguments])
        builder.store(builder.insert_element(builder.load(result), value, lane), result)
        builder.store(builder.and_(lanes, builder.sub(lanes, bits(1))), left)
        builder.branch(test)
    builder.position_at_end(end)
    builder.ret(builder.load(result))
    return f"_ZGV_LLVM_M{width}{'v' * len(arguments)}_{scalar.name}({function.name})"


def call_pure(context: Any, builder: Any, code: Any, values: Any) -> Any:
    """Call a compiled function of numbers that reads only constants and never raises."""
    module, signature = builder.module, code.signature
    returns = context.get_value_type(signature.return_type)
    plain = ir.FunctionType(returns, [each.type for each in values])
    scalar, inner = _pure(module, plain, f"pure_{uuid.uuid4().hex}", "noinline")
    inner.ret(context.call_internal_no_propagate(inner, code.fndesc, signature, scalar.args)[1])
    call = builder.call(scalar, values)
    call.attributes = _Attributes()
    variants = ",".join(_variant(scalar, width) for width in _WIDTHS)
    call.attributes.add(f'"vector-function-abi-variant"="{variants}"')
    return call
