"""Changes to a function's IR, made before types are inferred, that keep it to Python's meaning."""

from __future__ import annotations

import operator
from typing import Any

from numba.core import ir, ir_utils, types
from numba.core.analysis import compute_cfg_from_blocks, compute_use_defs
from numba.core.inline_closurecall import callee_ir_validator, inline_closure_call

from netsim.compiler.codegen.borrowed import numbas
from netsim.compiler.codegen.calls import FunctionRoutine, Operation, choose, replaces
from netsim.compiler.codegen.containers import iterable
from netsim.compiler.codegen.effects import effects
from netsim.compiler.codegen.types import NEVER, SequenceType, general


class _Typed:
    def __init__(self, numba_type: Any) -> None:
        self._numba_type_ = numba_type


def routine(function: Any, loc: Any) -> Any:
    """A global that calls `function`, or what replaces it."""
    return ir.Global("routine", _Typed(FunctionRoutine(function)), loc)


def unusable(loc: Any) -> Any:
    """Stands for a value that has been refused, so that typing can go on."""
    return ir.Global("unusable", _Typed(NEVER), loc)


def statements(func_ir: Any, kind: Any = ir.Assign) -> list[Any]:
    return [statement for block in func_ir.blocks.values() for statement in block.find_insts(kind)]


def drop_unreachable(func_ir: Any) -> None:
    for label in compute_cfg_from_blocks(func_ir.blocks).dead_nodes():
        del func_ir.blocks[label]


def _drop_unread(func_ir: Any, may_go: Any) -> None:
    """Remove the assignments that `may_go` and whose targets nothing reads."""
    while True:
        read = {name for block in func_ir.blocks.values() for each in block.body for name in _reads(each)}
        unread = {id(each) for each in statements(func_ir) if each.target.name not in read and may_go(each)}
        if not unread:
            return
        for block in func_ir.blocks.values():
            block.body = [each for each in block.body if id(each) not in unread]


def _reads(statement: Any) -> list[str]:
    names = [variable.name for variable in statement.list_vars()]
    if isinstance(statement, ir.Assign):
        names.remove(statement.target.name)
    return names


def _is_inert(statement: Any) -> bool:
    value = statement.value
    return isinstance(value, ir.Var | ir.Const) or getattr(value, "op", "") in (
        "make_function",
        "build_tuple",
        "build_list",
    )


def inline_closures(func_ir: Any) -> None:
    """Numba's own pass goes on to drop stores that it takes for dead, and to turn lists into arrays."""
    waiting, is_changed = list(func_ir.blocks.items()), False
    while waiting:
        _, block = waiting.pop()
        for index, statement in enumerate(block.body):
            call = getattr(statement, "value", None)
            is_call = isinstance(statement, ir.Assign) and getattr(call, "op", "") == "call"
            callee = ir_utils.guard(ir_utils.get_definition, func_ir, call.func) if is_call else None  # type: ignore[union-attr]
            if getattr(callee, "op", "") == "make_function":
                names = func_ir.func_id.func.__globals__
                inline_closure_call(
                    func_ir,
                    names,
                    block,
                    index,
                    callee,
                    work_list=waiting,
                    callee_validator=callee_ir_validator,
                )
                is_changed = True
                break
    if is_changed:
        drop_unreachable(func_ir)
        _drop_unread(func_ir, _is_inert)
        func_ir.blocks = ir_utils.rename_labels(func_ir.blocks)
        ir_utils.fixup_var_define_in_scope(func_ir.blocks)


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
        _drop_unread(func_ir, _is_inert)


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
    value = statement.value if is_guarded and isinstance(statement, ir.Assign) else None
    operation = value.op if isinstance(value, ir.Expr) else ""
    if value and operation in ("binop", "inplace_binop"):
        return value.fn, [value.lhs, value.rhs]
    if value and operation == "unary":
        return value.fn, [value.value]
    return (operator.getitem, [value.value, value.index]) if value and operation == "getitem" else None


def _call(function: Any, arguments: list[Any], target: Any, loc: Any) -> list[Any]:
    callee = target.scope.redefine("$operator", loc)
    return [
        ir.Assign(routine(function, loc), callee, loc),
        ir.Assign(ir.Expr.call(callee, arguments, (), loc), target, loc),
    ]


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
                body += _call(iterable, [given], statement.value.value, loc)
            if (found := _as_call(statement, is_guarded)) is None:
                body.append(statement)
            else:
                is_assigned = isinstance(statement, ir.Assign)
                body += _call(*found, statement.target if is_assigned else block.scope.make_temp(loc), loc)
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
            for flag in (flags[name] for name in _reads(statement) if name in flags):
                check, done = scope.redefine("$check", loc), scope.redefine("$checked", loc)
                body.append(ir.Assign(routine(_check_assigned, loc), check, loc))
                body.append(ir.Assign(ir.Expr.call(check, [flag], (), loc), done, loc))
            body.append(statement)
            if is_assign and statement.target.name in flags:
                body.append(ir.Assign(ir.Const(True, loc), flags[statement.target.name], loc))
        block.body = body
