"""Code generation that behaves as Python does, or else stops with an error that names the line."""

from __future__ import annotations

import math
import operator
import os
from typing import Any

import numpy as np
from numba.core import ir, lowering, types
from numba.core.callconv import CPUCallConv
from numba.core.compiler_machinery import register_pass
from numba.core.cpu import CPUContext
from numba.core.errors import NumbaError
from numba.core.typed_passes import NativeLowering

from netsim.compiler.codegen import builtins
from netsim.compiler.codegen.calls import Routine, generate_call
from netsim.compiler.codegen.memory import Memory, word
from netsim.compiler.codegen.objects import set_attribute
from netsim.compiler.codegen.refusal import refuse
from netsim.compiler.codegen.types import DOUBLE, NUMBER, ObjectType

_ARITHMETIC = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}
_ARRAY_METHODS = {"sum": np.sum, "mean": np.mean}
_TOO_LARGE = "an integer grew past 64 bits; use floats"


class _LocatingConvention(CPUCallConv):
    """Adds the file and the line to errors, since compiled code has no traceback."""

    def return_user_exc(
        self, builder: Any, error: Any, exc_args: Any = None, *rest: Any, **options: Any
    ) -> Any:
        lower = self.context.lowering
        if builder is lower.builder and exc_args and len(exc_args) == 1 and isinstance(exc_args[0], str):
            exc_args = (f"{exc_args[0]} ({os.path.basename(lower.loc.filename)}, line {lower.loc.line})",)
        return super().return_user_exc(builder, error, exc_args, *rest, **options)


class _LocatingContext(CPUContext):
    call_conv = property(_LocatingConvention)


class _Lower(lowering.Lower):
    @property
    def memory(self) -> Memory:
        return Memory(self.context, self.builder)

    @property
    def guarded(self) -> bool:
        return self.context.enable_boundscheck

    def lower_function_body(self) -> Any:
        if not self.flags.forceinline:
            self.function.attributes.add("noinline")
        if self.guarded:
            # This context is already the function's own copy.
            self.context.__class__, self.context.lowering = _LocatingContext, self
        return super().lower_function_body()

    def lower_inst(self, statement: Any) -> None:
        try:
            self._lower_statement(statement)
        except NumbaError as error:
            error.loc = statement.loc
            raise

    def _lower_statement(self, statement: Any) -> None:
        if isinstance(statement, ir.SetAttr | ir.SetItem | ir.StaticSetItem):
            owner, given = self.typeof(statement.target.name), self.typeof(statement.value.name)
            if isinstance(owner, ObjectType):
                pointer, value = self.loadvar(statement.target.name), self.loadvar(statement.value.name)
                return set_attribute(self.memory, owner, pointer, statement.attr, value, given)
            if isinstance(getattr(owner, "dtype", None), types.Integer) and isinstance(given, types.Float):
                raise refuse("a float is stored among integers. Start them as floats, or call int()")
        return super().lower_inst(statement)

    def lower_assign(self, wanted: Any, statement: Any) -> Any:
        if isinstance(value := statement.value, ir.Var) and isinstance(wanted, types.Float):
            return self.memory.widen(self.loadvar(value.name), self.typeof(value.name), wanted)
        return super().lower_assign(wanted, statement)

    def lower_binop(self, result_type: Any, expr: Any, function: Any) -> Any:
        given = tuple(types.unliteral(self.typeof(operand.name)) for operand in (expr.lhs, expr.rhs))
        if (
            self.guarded
            and expr.op == "inplace_binop"
            and all(isinstance(each, types.Array) for each in given)
        ):
            arrays = [self.loadvar(expr.lhs.name), self.loadvar(expr.rhs.name)]
            return generate_call(self.memory, builtins.in_place(function), given, arrays)
        if not all(isinstance(each, NUMBER) for each in given):
            return super().lower_binop(result_type, expr, function)
        builder = self.builder
        values = [self._as(operand, each) for operand, each in zip((expr.lhs, expr.rhs), given, strict=True)]
        returns = self.fndesc.calltypes[expr].return_type
        if function is operator.pow:
            value = generate_call(self.memory, pow, given, values)
        elif isinstance(returns, types.Integer) and function in _ARITHMETIC:
            left, right = self._as(expr.lhs, types.int64), self._as(expr.rhs, types.int64)
            if self.guarded:
                pair = getattr(builder, f"s{_ARITHMETIC[function]}_with_overflow")(left, right)
                self.memory.fail_if(builder.extract_value(pair, 1), OverflowError, _TOO_LARGE)
            # Unlike Numba's own arithmetic this may wrap around, which the random function relies on.
            value = getattr(builder, _ARITHMETIC[function])(left, right)
        elif self.guarded and function in (operator.lshift, operator.rshift):
            value = self._shift(function, self._as(expr.lhs, types.int64), self._as(expr.rhs, types.int64))
        else:
            return super().lower_binop(result_type, expr, function)
        return self.context.cast(builder, value, returns, result_type)

    def _as(self, variable: Any, numba_type: Any) -> Any:
        return self.context.cast(
            self.builder, self.loadvar(variable.name), self.typeof(variable.name), numba_type
        )

    def _shift(self, function: Any, value: Any, count: Any) -> Any:
        builder = self.builder
        self.memory.fail_if(builder.icmp_signed("<", count, word(0)), ValueError, "negative shift count")
        count = builder.select(builder.icmp_signed(">", count, word(63)), word(63), count)
        if function is operator.rshift:
            return builder.ashr(value, count)
        shifted = builder.shl(value, count)
        self.memory.fail_if(
            builder.icmp_signed("!=", builder.ashr(shifted, count), value), OverflowError, _TOO_LARGE
        )
        return shifted

    def lower_call(self, result_type: Any, expr: Any) -> Any:
        callee, signature = self.typeof(expr.func.name), self.fndesc.calltypes[expr]
        if isinstance(callee, Routine):
            values = list(self.fold_call_args(callee, signature, expr.args, expr.vararg, expr.kws))
            if callee.receiver is not None:
                values.insert(0, self.loadvar(expr.func.name))
            value = generate_call(self.memory, callee.function, callee.with_receiver(signature.args), values)
            return self.context.cast(self.builder, value, signature.return_type, result_type)
        if not self.guarded:
            return super().lower_call(result_type, expr)
        if isinstance(callee, types.BoundFunction) and isinstance(callee.this, types.Array):
            name = self.func_ir.get_definition(expr.func).attr
            if name in _ARRAY_METHODS:
                if expr.args or expr.kws:
                    raise refuse(f"`{name}` along an axis would round differently. Write it as a loop")
                value = generate_call(
                    self.memory, _ARRAY_METHODS[name], (callee.this,), [self.loadvar(expr.func.name)]
                )
                return self.context.cast(self.builder, value, signature.return_type, result_type)
        return self._checked_call(result_type, expr, getattr(callee, "typing_key", None))

    def _checked_call(self, result_type: Any, expr: Any, function: Any) -> Any:
        builder = self.builder
        if function is round and len(expr.args) + len(expr.kws) > 1:
            raise refuse("round(x, digits) would round differently. Write round(x * 100) / 100")
        if function in builtins.TO_INTEGER and isinstance(self.typeof(expr.args[0].name), types.Float):
            number = self._as(expr.args[0], types.float64)
            self.memory.fail_if(builder.fcmp_unordered("!=", number, number), ValueError, "NaN is no integer")
            huge = builder.fcmp_ordered(">=", builder.fmul(number, number), DOUBLE(2.0**126))
            self.memory.fail_if(huge, OverflowError, "a float is too large for an integer")
        value = super().lower_call(result_type, expr)
        if function in builtins.LIBM:
            overflows = function in (math.exp, math.expm1, math.sinh, math.cosh)
            arguments = [self._as(argument, types.float64) for argument in expr.args]
            result = self.context.cast(builder, value, result_type, types.float64)
            builtins.check_like_python(
                self.memory, result, arguments, OverflowError if overflows else ValueError
            )
        return value


@register_pass(mutates_CFG=True, analysis_only=False)
class GuardedLowering(NativeLowering):
    _name = "netsim_lowering"

    @property
    def lowering_class(self) -> type:
        return _Lower
