"""A compiler pass that settles what names stand for, before types are inferred."""

from __future__ import annotations

from array import array
from enum import Enum
from types import FunctionType
from typing import Any

import numpy as np
from numba.core import ir, ir_utils, types
from numba.core.analysis import compute_cfg_from_blocks, compute_use_defs
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.dispatcher import Dispatcher

from netsim.compiler import kinds
from netsim.compiler.codegen.builtins import AS_THEY_ARE, MENDS
from netsim.compiler.codegen.calls import FunctionRoutine, Native, replacements, replaces
from netsim.compiler.codegen.refusal import refuse
from netsim.compiler.codegen.types import ObjectType
from netsim.compiler.reach import is_namespace

_UNSUPPORTED = {
    "build_set": "a set cannot be compiled. Use a boolean array",
    "build_map": "a dict cannot be compiled. Use an array indexed by net.sender_index",
    "make_function": "a generator or a function passed as a value cannot be compiled. Write a for loop",
}


class _Typed:
    def __init__(self, numba_type: Any) -> None:
        self._numba_type_ = numba_type


def _usable(name: str, value: Any, loc: Any) -> Any:
    """What a global stands for in compiled code."""
    if isinstance(value, array):
        return np.array(value)
    if value is ir.UNDEFINED:
        raise refuse(f"`{name}` is not defined. Define it", loc)
    if isinstance(value, Enum) and isinstance(value, int):
        return int(value)
    if value is None or not is_namespace(value) or isinstance(value, Dispatcher):
        return value
    if isinstance(value, type) and issubclass(value, BaseException | tuple) and value is not tuple:
        return value
    if not callable(value):
        raise refuse(
            f"the global `{name}` is a {type(value).__name__}. Use a number, a tuple or an array", loc
        )
    module = (getattr(value, "__module__", None) or type(value).__module__).split(".")[0]
    if value in replacements or (
        isinstance(value, FunctionType) and module not in ("numpy", "scipy", "random")
    ):
        return _Typed(FunctionRoutine(value))
    if value in AS_THEY_ARE or module in ("numba", "_operator"):
        return value
    if "random" in module or "Random" in type(getattr(value, "__self__", None)).__name__:
        raise refuse(f"`{name}` would not repeat with the seed. Use net.random() or net.normal()", loc)
    if name in MENDS:
        reason = "cannot be compiled" if name == "super" else "would round differently on the two engines"
        raise refuse(f"`{name}` {reason}. {MENDS[name]}", loc)
    raise refuse(f"`{name}` cannot be compiled. Write it with plain loops, or do it in __init__", loc)


def _assignments(func_ir: Any) -> list[Any]:
    return [statement for block in func_ir.blocks.values() for statement in block.find_insts(ir.Assign)]


def _resolve_globals(func_ir: Any) -> None:
    """Turn `module.name` and `Class.name` into constants, as the fingerprint assumes, and vet each one."""
    definitions = ir_utils.build_definitions(func_ir.blocks)
    constants: dict[str, Any] = {}
    for statement in _assignments(func_ir):
        value = statement.value
        if isinstance(value, ir.Global) and value.name == "exception_match":
            raise refuse("try and except cannot be compiled. Test for the case with an if", value.loc)
        if isinstance(value, ir.Expr) and value.op in _UNSUPPORTED:
            raise refuse(_UNSUPPORTED[value.op], value.loc)
        if isinstance(value, ir.Expr) and value.op == "getattr" and value.value.name in constants:
            holder = constants[value.value.name]
            if isinstance(holder.value, ir.Global | ir.FreeVar) and is_namespace(holder.value.value):
                found = getattr(holder.value.value, value.attr, ir.UNDEFINED)
                statement.value = ir.Global(value.attr, found, value.loc)
                holder.value = ir.Const(None, holder.loc)
        name = statement.target.name
        if (
            isinstance(statement.value, ir.Global | ir.FreeVar)
            and "$" in name
            and len(definitions[name]) == 1
        ):
            constants[name] = statement
    for statement in (each for block in func_ir.blocks.values() for each in block.find_insts(ir.SetAttr)):
        if statement.target.name in constants:
            raise refuse(
                "compiled code cannot change a class or a module. Use the agent's own attributes",
                statement.loc,
            )
    for statement in _assignments(func_ir):
        if isinstance(value := statement.value, ir.Global | ir.FreeVar):
            statement.value = ir.Global(value.name, _usable(value.name, value.value, value.loc), value.loc)


def _check_assigned(is_assigned: bool) -> None:
    """Raise UnboundLocalError unless the variable has been set."""


@replaces(_check_assigned)
def _check_assigned_here(given: Any) -> Native:
    """Generated in place, so that the error names the user's line."""

    def generate(memory: Any, is_assigned: Any) -> None:
        memory.fail_if(
            memory.builder.not_(is_assigned), UnboundLocalError, "a variable is read before it is set"
        )

    return Native(types.none, generate)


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


def _guard_unassigned(func_ir: Any) -> None:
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
            names = [variable.name for variable in statement.list_vars()]
            if is_assign:
                names.remove(statement.target.name)
            for flag in (flags[name] for name in names if name in flags):
                check, done = scope.redefine("$check", loc), scope.redefine("$checked", loc)
                body.append(ir.Assign(ir.Global("check", _check_assigned, loc), check, loc))
                body.append(ir.Assign(ir.Expr.call(check, [flag], (), loc), done, loc))
            body.append(statement)
            if is_assign and statement.target.name in flags:
                body.append(ir.Assign(ir.Const(True, loc), flags[statement.target.name], loc))
        block.body = body


def _prune_absent(func_ir: Any, arguments: Any) -> None:
    """Decide `self.x is None` now: an attribute keeps its type, and the other branch may not compile."""

    def source(variable: Any) -> Any:
        return ir_utils.guard(ir_utils.get_definition, func_ir, variable)

    def is_none(value: Any) -> bool | None:
        if isinstance(value, ir.Const) and value.value is None:
            return True
        if getattr(value, "op", "") == "getattr" and isinstance(owner := source(value.value), ir.Arg):
            owner_type = arguments[owner.index]
            if isinstance(owner_type, ObjectType) and value.attr in owner_type.kind.fields:
                return owner_type.kind.fields[value.attr].kind == kinds.Nothing()
        return None

    for block in func_ir.blocks.values():
        branch = block.terminator
        truth = source(branch.cond) if isinstance(branch, ir.Branch) else None
        test = source(truth.args[0]) if getattr(truth, "op", "") == "call" and truth.args else None  # type: ignore[union-attr]
        if test is not None and getattr(test, "op", "") == "binop" and test.fn.__name__ in ("is_", "is_not"):
            left, right = is_none(source(test.lhs)), is_none(source(test.rhs))
            if left is not None and right:
                holds = left == (test.fn.__name__ == "is_")
                block.body[-1] = ir.Jump(branch.truebr if holds else branch.falsebr, branch.loc)
    for label in compute_cfg_from_blocks(func_ir.blocks).dead_nodes():
        del func_ir.blocks[label]


@register_pass(mutates_CFG=True, analysis_only=False)
class SettleNames(FunctionPass):
    _name = "netsim_settle_names"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        _prune_absent(state.func_ir, state.args)
        if state.flags.boundscheck:
            _guard_unassigned(state.func_ir)
        _resolve_globals(state.func_ir)
        state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
        state.func_ir._reset_analysis_variables()
        return True
