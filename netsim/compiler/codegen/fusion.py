"""Turns arithmetic on arrays of floats into one loop. Nothing is reordered, so the bits are NumPy's.

A *formula* is the position of an operand, or a tuple of an operator and its formulas.
"""

from __future__ import annotations

import operator
from collections import Counter
from functools import cache, partial
from typing import Any

from numba.core import ir, types

from netsim.compiler.codegen.calls import FunctionRoutine, replaces
from netsim.compiler.codegen.elementwise import (
    ARITHMETIC,
    can_update,
    evaluated,
    is_float_array,
    is_transposed,
    updated,
)
from netsim.compiler.codegen.inference import planned
from netsim.compiler.codegen.numbers import IN_PLACE
from netsim.compiler.codegen.statements import calling, is_expression, reads, statements
from netsim.compiler.codegen.sums import running_total
from netsim.compiler.codegen.types import NUMBER, alternatives


@cache
def _function_for(formula: Any) -> Any:
    def arithmetic(*operands: Any) -> None: ...

    plain = IN_PLACE.get(formula[0])
    replaces(arithmetic)(partial(updated, (plain, *formula[1:])) if plain else partial(evaluated, formula))
    return arithmetic


def _operator_of(statement: Any, typemap: Any) -> Any:
    """The operator, if this is arithmetic that always gives an array of floats."""
    if not isinstance(statement, ir.Assign) or not is_expression(statement.value, "call"):
        return None
    function = getattr(typemap[statement.value.func.name], "function", None)
    function = operator.add if function is running_total else function
    given = [each for variable in statement.value.args for each in alternatives(typemap[variable.name])]
    is_plain = all(isinstance(each, (*NUMBER, types.Array)) and not is_transposed(each) for each in given)
    is_wanted = (
        IN_PLACE.get(function, function) in ARITHMETIC
        and is_plain
        and len(given) <= len(statement.value.args) + 1
    )
    return function if is_wanted and is_float_array(planned(statement, typemap, True)[0].returns) else None  # type: ignore[index]


def _may_change_operands(statement: Any, typemap: Any) -> bool:
    """Whether arithmetic that comes before this must be done before it. In a loop, `:=` reuses a variable."""
    if isinstance(statement, ir.Assign) and not statement.target.is_temp:
        return True
    found = planned(statement, typemap, True)
    return bool(found and found[0].effects.writes)


def _numbered(tree: Any, operands: list[Any]) -> Any:
    if isinstance(tree, tuple):
        return tree[0], *(_numbered(part, operands) for part in tree[1:])
    if tree.name not in (names := [each.name for each in operands]):
        operands.append(tree)
    return [*names, tree.name].index(tree.name)


def _fuse_block(block: Any, state: Any, uses: Counter[str]) -> None:
    typemap, inner = state.typemap, set()
    trees: dict[int, Any] = {}
    waiting: dict[str, Any] = {}
    for statement in block.body:
        if (function := _operator_of(statement, typemap)) is None:
            if waiting and _may_change_operands(statement, typemap):
                waiting.clear()
            continue
        if function in IN_PLACE:
            target, operand = statement.value.args
            leaves: list[Any] = [target]
            if operand.name in waiting:
                _numbered(trees[id(waiting[operand.name])], leaves)
            fits = can_update(*(typemap[each.name] for each in leaves))
            waiting = {operand.name: waiting[operand.name]} if fits and operand.name in waiting else {}
        parts = [waiting.pop(each.name, None) for each in statement.value.args]
        inner |= {id(part) for part in parts}
        operands = (
            each if part is None else trees[id(part)]
            for each, part in zip(statement.value.args, parts, strict=True)
        )
        trees[id(statement)] = function, *operands
        if function not in IN_PLACE and statement.target.is_temp and uses[statement.target.name] == 1:
            waiting[statement.target.name] = statement
        else:
            waiting.clear()
    body = []
    for statement in (each for each in block.body if id(each) not in inner):
        if not any(isinstance(part, tuple) for part in trees.get(id(statement), ())):
            body.append(statement)
            continue
        leaves = []
        function = _function_for(_numbered(trees[id(statement)], leaves))
        named, call = calling(function, leaves, statement.target, statement.loc)
        typemap[named.target.name] = callee = FunctionRoutine(function)
        state.calltypes[call.value] = callee.get_call_type(None, [typemap[each.name] for each in leaves], {})
        body += [named, call]
    block.body = body


def fuse(state: Any) -> None:
    """Merge a typed function's chains of array arithmetic."""
    if any(map(is_float_array, state.typemap.values())):
        uses = Counter(name for each in statements(state.func_ir, ir.Inst) for name in reads(each))
        for block in state.func_ir.blocks.values():
            _fuse_block(block, state, uses)
