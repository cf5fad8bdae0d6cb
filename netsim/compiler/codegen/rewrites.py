"""Changes to a function's IR, made before types are inferred, that keep it to Python's meaning."""

from __future__ import annotations

import itertools
import operator
from typing import Any

from numba.core import ir, types
from numba.core.analysis import compute_use_defs

from netsim.compiler.codegen.borrowed import numbas
from netsim.compiler.codegen.calls import Operation, choose, replaces
from netsim.compiler.codegen.containers import iterable
from netsim.compiler.codegen.effects import effects
from netsim.compiler.codegen.lists import maker
from netsim.compiler.codegen.statements import (
    calling,
    drop_unreachable,
    drop_unread,
    is_expression,
    reads,
    routine,
)
from netsim.compiler.codegen.types import SequenceType, general


def plain_assertions(func_ir: Any) -> None:
    """Undo pytest's rewriting of `assert`: its names start with @, and explain a failure."""
    is_changed = False
    for block in func_ir.blocks.values():
        values = (each.value for each in block.find_insts(ir.Assign))
        if found := [each for each in values if isinstance(each, ir.Global) and each.name.startswith("@")]:
            block.body, is_changed = (
                [ir.StaticRaise(AssertionError, ("assertion failed",), found[0].loc)],
                True,
            )
    if is_changed:
        drop_unreachable(func_ir)
        drop_unread(func_ir)


def _store(target: Any, index: Any, value: Any) -> None:
    """`target[index] = value` in netsim's own code."""


@replaces(_store)
def _choose_store(*given: Any) -> Operation | None:
    if isinstance(given[0], SequenceType):
        return choose(operator.setitem, given)
    return numbas(operator.setitem, tuple(map(general, given)), effects([0], [0, 2]))


def _as_call(statement: Any, is_guarded: bool) -> tuple[Any, list[Any]] | None:
    if isinstance(statement, ir.SetItem):
        return operator.setitem if is_guarded else _store, [
            statement.target,
            statement.index,
            statement.value,
        ]
    if isinstance(statement, ir.DelItem):
        return operator.delitem, [statement.target, statement.index]
    value = statement.value if is_guarded and isinstance(statement, ir.Assign) else None
    operation = value.op if isinstance(value, ir.Expr) else ""
    if value and operation in ("binop", "inplace_binop"):
        return value.fn, [value.lhs, value.rhs]
    if value and operation == "unary":
        return value.fn, [value.value]
    return (operator.getitem, [value.value, value.index]) if value and operation == "getitem" else None


def displays_to_calls(func_ir: Any, site: Any) -> None:
    """`[a, b]` makes an empty list and appends to it. `site` tells this copy of the function from others."""
    count = itertools.count()
    for block in func_ir.blocks.values():
        body = []
        for statement in block.body:
            display, loc = getattr(statement, "value", None), statement.loc
            if not is_expression(display, "build_list", "build_map"):
                body.append(statement)
                continue
            made, is_list = block.scope.make_temp(loc), display.op == "build_list"  # type: ignore[union-attr]
            body += calling(maker(list if is_list else dict, (site, next(count))), [], made, loc)
            for item in display.items:  # type: ignore[union-attr]
                step: tuple[Any, Any] = (
                    (list.append, [made, item]) if is_list else (operator.setitem, [made, *item])
                )
                body += calling(*step, block.scope.make_temp(loc), loc)
            body.append(ir.Assign(made, statement.target, loc))
        block.body = body


def operators_to_calls(func_ir: Any, is_guarded: bool) -> None:
    for block in func_ir.blocks.values():
        body = []
        for statement in block.body:
            loc = statement.loc
            if (
                is_guarded
                and isinstance(statement, ir.Assign)
                and getattr(statement.value, "op", "") == "getiter"
            ):
                given, statement.value.value = statement.value.value, block.scope.make_temp(loc)
                body += calling(iterable, [given], statement.value.value, loc)
            if (found := _as_call(statement, is_guarded)) is None:
                body.append(statement)
            else:
                is_assigned = isinstance(statement, ir.Assign)
                body += calling(*found, statement.target if is_assigned else block.scope.make_temp(loc), loc)
        block.body = body


def _check_assigned(is_assigned: bool) -> None:
    """Raise UnboundLocalError unless the variable has been set."""


@replaces(_check_assigned)
def _check_assigned_here(given: Any) -> Operation:
    """Generated in place, so that the error names the user's line."""

    def generate(memory: Any, is_assigned: Any) -> None:
        memory.fail_if(
            memory.builder.not_(is_assigned), UnboundLocalError, "a variable is read before it is set"
        )

    return Operation(types.none, generate)


def _maybe_unassigned(blocks: Any) -> list[str]:
    """The variables that some path from the entry reads before it assigns them."""
    uses = compute_use_defs(blocks)
    needed = {label: set(names) for label, names in uses.usemap.items()}
    total = -1
    while total < (total := sum(map(len, needed.values()))):
        for label, block in blocks.items():
            for successor in block.terminator.get_targets():
                needed[label] |= needed[successor] - uses.defmap[label]
    return sorted(name for name in needed[min(blocks)] if "$" not in name)


def guard_unassigned(func_ir: Any) -> None:
    """Numba reads a variable that was never set as 0. Give each that might be one a flag, and test it."""
    blocks = func_ir.blocks
    entry = blocks[min(blocks)]
    scope = entry.scope
    flags = {name: scope.redefine("is_set", entry.loc) for name in _maybe_unassigned(blocks)}
    for block in blocks.values() if flags else ():
        body = [
            ir.Assign(ir.Const(False, entry.loc), flag, entry.loc)
            for flag in flags.values()
            if block is entry
        ]
        for statement in block.body:
            loc, is_assign = statement.loc, isinstance(statement, ir.Assign)
            for flag in (flags[name] for name in reads(statement) if name in flags):
                check, done = scope.redefine("$check", loc), scope.redefine("$checked", loc)
                body.append(ir.Assign(routine(_check_assigned, loc), check, loc))
                body.append(ir.Assign(ir.Expr.call(check, [flag], (), loc), done, loc))
            body.append(statement)
            if is_assign and statement.target.name in flags:
                body.append(ir.Assign(ir.Const(True, loc), flags[statement.target.name], loc))
        block.body = body
