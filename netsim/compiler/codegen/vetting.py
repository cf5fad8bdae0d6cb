"""A compiler pass that refuses, once types are known, what would not give Python's answer."""

from __future__ import annotations

from types import FunctionType
from typing import Any

import numpy as np
from numba.core import ir, types
from numba.core.compiler_machinery import FunctionPass, register_pass

from netsim.compiler.codegen import builtins
from netsim.compiler.codegen.refusal import refuse

_ITEMS = types.float64, types.int64, types.boolean
_HARMLESS = {"__repr__", "__str__", "__getnewargs__", "__replace__", "__annotate__", "__annotate_func__"}


def _own_operator(numba_type: Any) -> str | None:
    members = (
        vars(getattr(numba_type, "instance_class", tuple)) if isinstance(numba_type, types.BaseTuple) else {}
    )
    special = (
        name for name, member in members.items() if name.startswith("__") and isinstance(member, FunctionType)
    )
    return next((name for name in special if name not in _HARMLESS), None)


def _objection(expr: Any, type_of: Any) -> str | None:
    name = expr.fn.__name__ if expr.op in ("binop", "inplace_binop", "unary") else ""
    operands = [types.unliteral(type_of[variable.name]) for variable in expr.list_vars()]
    if name in ("is_", "is_not") and types.none not in operands:
        return "`is` can only test for None in compiled code. Use =="
    if name in ("add", "iadd", "invert") and set(operands) == {types.boolean}:
        return "Python and NumPy do different arithmetic on bools. Convert with int(), or use `or` and `not`"
    if special := next(filter(None, map(_own_operator, operands)), None):
        return f"compiled code cannot call a NamedTuple's own {special}. Use a function"
    function = getattr(type_of[expr.func.name], "typing_key", None) if expr.op == "call" else None
    if isinstance(function, np.ufunc) and len(expr.args) + len(expr.kws) > function.nin:
        return f"`{function.__name__}` cannot take an output array in compiled code. Assign its result"
    if function is np.arange and types.float64 in operands:
        return "`arange` of floats would round differently. Multiply a range of integers"
    if arrays := [operand for operand in operands if isinstance(operand, types.Array)]:
        name = expr.attr if expr.op == "getattr" else name or getattr(function, "__name__", "")
        return _array_objection(expr, name, arrays[0], type_of)
    return None


def _array_objection(expr: Any, name: str, array: Any, type_of: Any) -> str | None:
    if name in ("pow", "ipow") and getattr(type_of[expr.rhs.name], "literal_value", 0) != 2:
        return "** on an array would round differently. Use ** on each number"
    if name in ("matmul", "imatmul") or (expr.op == "getattr" and name not in builtins.ARRAY_ATTRIBUTES):
        mend = builtins.MENDS.get(name, "Write it as a loop")
        return f"`{name}` would round differently on the two engines. {mend}"
    if name in ("T", "ravel") and array.layout == "A":
        return f"`{name}` of a slice would lie differently in memory on the two engines. Take a .copy() first"
    return None


@register_pass(mutates_CFG=False, analysis_only=True)
class RefuseInexact(FunctionPass):
    _name = "netsim_refuse_inexact"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values() if state.flags.boundscheck else ():
            for statement in block.find_insts(ir.Assign):
                made, value = state.typemap[statement.target.name], statement.value
                is_numpy_constant = isinstance(value, ir.Global) and isinstance(value.value, np.generic)
                item = types.unliteral(getattr(made, "dtype", made))
                if (is_numpy_constant or isinstance(made, types.Array)) and item not in _ITEMS:
                    raise refuse(f"{item} would round differently. Use float64 or int64", value.loc)
                if isinstance(value, ir.Expr) and (objection := _objection(value, state.typemap)):
                    raise refuse(objection, value.loc)
        return False
