"""Reading and writing statements of Numba's IR."""

from __future__ import annotations

from typing import Any

from numba.core import ir, ir_utils
from numba.core.analysis import compute_cfg_from_blocks

from netsim.compiler.codegen.calls import FunctionRoutine
from netsim.compiler.codegen.types import NEVER


class _Typed:
    def __init__(self, numba_type: Any) -> None:
        self._numba_type_ = numba_type


def routine(function: Any, loc: Any) -> Any:
    """A global that calls `function`, or what replaces it."""
    return ir.Global("routine", _Typed(FunctionRoutine(function)), loc)


def unusable(loc: Any) -> Any:
    """Stands for a value that has been refused, so that typing can go on."""
    return ir.Global("unusable", _Typed(NEVER), loc)


def calling(function: Any, arguments: list[Any], target: Any, loc: Any) -> list[Any]:
    """The statements of `target = function(*arguments)`."""
    callee = target.scope.redefine("$operator", loc)
    return [
        ir.Assign(routine(function, loc), callee, loc),
        ir.Assign(ir.Expr.call(callee, arguments, (), loc), target, loc),
    ]


def statements(func_ir: Any, kind: Any = ir.Assign) -> list[Any]:
    return [statement for block in func_ir.blocks.values() for statement in block.find_insts(kind)]


def is_expression(value: Any, *operations: str) -> bool:
    return isinstance(value, ir.Expr) and value.op in operations


def definition(func_ir: Any, variable: Any) -> Any:
    """What a variable is, or None if it is assigned more than once."""
    return ir_utils.guard(ir_utils.get_definition, func_ir, variable)


def global_value(func_ir: Any, variable: Any) -> Any:
    """The global that a variable stands for, or None."""
    found = definition(func_ir, variable)
    return found.value if isinstance(found, ir.Global | ir.FreeVar) else None


def _variables_in(part: Any) -> list[Any]:
    if isinstance(part, ir.Var):
        return [part]
    if isinstance(part, ir.Yield):
        return [part.value]
    if isinstance(part, ir.Expr):
        part = list(part._kws.values())
    return [each for inner in part for each in _variables_in(inner)] if type(part) in (list, tuple) else []


def variables_of(statement: Any) -> list[Any]:
    """As `list_vars`, which is slow."""
    is_assign = type(statement) is ir.Assign
    return [statement.target, *_variables_in(statement.value)] if is_assign else statement.list_vars()


def reads(statement: Any) -> list[str]:
    return [each.name for each in variables_of(statement)[type(statement) is ir.Assign :]]


def readers(func_ir: Any, variable: Any) -> list[Any]:
    return [each for each in statements(func_ir, ir.Inst) if variable.name in reads(each)]


def drop_unreachable(func_ir: Any) -> None:
    for label in compute_cfg_from_blocks(func_ir.blocks).dead_nodes():
        del func_ir.blocks[label]


def drop_unread(func_ir: Any) -> None:
    """Remove the assignments that do nothing, and whose targets nothing reads."""
    while True:
        read = {name for each in statements(func_ir, ir.Inst) for name in reads(each)}
        unread = {
            id(each) for each in statements(func_ir) if each.target.name not in read and _is_inert(each)
        }
        if not unread:
            return
        for block in func_ir.blocks.values():
            block.body = [each for each in block.body if id(each) not in unread]


def _is_inert(statement: Any) -> bool:
    value = statement.value
    if isinstance(value, ir.Var | ir.Const | ir.FreeVar | ir.Global):
        return statement.target.is_temp or not isinstance(value, ir.Var)
    return is_expression(value, "make_function", "build_tuple", "build_list")
