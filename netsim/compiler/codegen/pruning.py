"""Decides branches before types are inferred, since the side that is not taken may not compile."""

from __future__ import annotations

import operator
from typing import Any

from numba.core import ir, types

from netsim.compiler import kinds
from netsim.compiler.codegen.calls import Session, is_constant
from netsim.compiler.codegen.classes import is_instance
from netsim.compiler.codegen.statements import (
    definition,
    drop_unreachable,
    global_value,
    is_expression,
)
from netsim.compiler.codegen.types import ObjectType, alternatives
from netsim.compiler.primitives import may_be_quiet, uses_calendar


def _is_none(func_ir: Any, variable: Any, arguments: Any) -> bool | None:
    """Whether a value is None, if that can be known now."""
    value = definition(func_ir, variable)
    if isinstance(value, ir.Const | ir.Global | ir.FreeVar):
        return value.value is None if value.value is None or is_constant(value.value) else None
    found: Any = alternatives(arguments[value.index]) if isinstance(value, ir.Arg) else None
    if getattr(value, "op", "") == "getattr" and isinstance(
        owner := definition(func_ir, value.value), ir.Arg
    ):
        holder = arguments[owner.index]
        if isinstance(holder, ObjectType) and (field := holder.kind.fields.get(value.attr)):
            if kinds.is_unusable(field.kind):
                return None
            found = [types.none if each == kinds.NONE else each for each in kinds.alternatives(field.kind)]
    return None if found is None or (types.none in found and len(found) > 1) else types.none in found


def _classes(func_ir: Any, variable: Any) -> Any:
    found = definition(func_ir, variable)
    if is_expression(found, "build_tuple"):
        return tuple(global_value(func_ir, each) for each in found.items)
    return global_value(func_ir, variable)


def _verdict(func_ir: Any, branch: Any, arguments: Any) -> bool | None:
    truth = definition(func_ir, branch.cond)
    test: Any = (
        definition(func_ir, truth.args[0]) if getattr(truth, "op", "") == "call" and truth.args else None
    )
    asked = global_value(func_ir, test.func) if is_expression(test, "call") else None
    if (
        asked is isinstance
        and len(test.args) == 2
        and isinstance(given := definition(func_ir, test.args[0]), ir.Arg)
    ):
        classes = _classes(func_ir, test.args[1])
        verdicts = {is_instance(each, classes) for each in alternatives(arguments[given.index])}
        return verdicts.pop() if len(verdicts) == 1 else None
    if asked is may_be_quiet or asked is uses_calendar:
        return Session.current.facts[asked]
    if isinstance(test, ir.Global | ir.FreeVar) and type(test.value) in (bool, int, type(None)):
        return bool(test.value)
    if test is not None and getattr(test, "op", "") == "binop" and test.fn in (operator.is_, operator.is_not):
        left, right = (_is_none(func_ir, each, arguments) for each in (test.lhs, test.rhs))
        if left is not None and right:
            return left == (test.fn is operator.is_)
    return None


def prune(func_ir: Any, arguments: Any) -> None:
    """Such as `if self.x is None`, `if DEBUG` and `if isinstance(message, Vote)`."""
    for block in func_ir.blocks.values():
        branch = block.terminator
        if isinstance(branch, ir.Branch) and (holds := _verdict(func_ir, branch, arguments)) is not None:
            block.body[-1] = ir.Jump(branch.truebr if holds else branch.falsebr, branch.loc)
    drop_unreachable(func_ir)
