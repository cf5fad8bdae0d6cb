"""A generator expression becomes a loop that does the work of the function that it is given to."""

from __future__ import annotations

import math
from typing import Any

from numba.core import ir

from netsim.compiler.codegen.statements import (
    calling,
    definition,
    global_value,
    is_expression,
    readers,
)
from netsim.compiler.codegen.sums import running_total

# These look at every item, so they may as well be given a list.
_OF_A_LIST = min, max, list, sorted, math.fsum


def _callee(func_ir: Any, call: Any) -> Any:
    found = definition(func_ir, call.func)
    if is_expression(found, "getattr") and global_value(func_ir, found.value) is math:
        return getattr(math, found.attr, None)
    return global_value(func_ir, call.func)


def consume(func_ir: Any, home: Any, made: Any, blocks: dict[int, Any]) -> tuple[Any, Any] | None:
    """Rewrite the generator's `blocks` to return a result. Gives the block and the statement to replace."""
    users = readers(func_ir, made.target)
    call = users[0].value if len(users) == 1 and isinstance(users[0], ir.Assign) else None
    if not made.target.is_temp or not is_expression(call, "call") or call.args[:1] != [made.target]:  # type: ignore[union-attr]
        return None
    user, loc, callee = users[0], made.loc, _callee(func_ir, users[0].value)
    result = home.scope.redefine("gathered", loc)
    arguments, replaced = user.value.args, user
    if any(callee is each for each in _OF_A_LIST):
        _rewrite(blocks, result, ir.Expr.build_list([], loc), list.append, None)
        replaced = made
    elif user.value.kws or len(arguments) > 1 + (callee is sum):
        return None
    elif callee is sum:
        _rewrite(blocks, result, arguments[1] if arguments[1:] else ir.Const(0, loc), running_total, None)
    elif callee is any or callee is all:
        _rewrite(blocks, result, ir.Const(callee is all, loc), bool, callee is any)
    else:
        return None
    # The loop runs once the call's other arguments have been worked out.
    home.body = [each for each in home.body if each is not made]
    block = next(block for block in func_ir.blocks.values() if any(each is user for each in block.body))
    if replaced is made:
        block.body.insert(next(n for n, each in enumerate(block.body) if each is user), made)
    return block, replaced


def _rewrite(blocks: dict[int, Any], result: Any, start: Any, step: Any, stops_at: bool | None) -> None:
    """Each `yield` becomes a `step` on the `result`, which ends the loop if it then is `stops_at`."""
    loc, scope = result.loc, result.scope
    blocks[min(blocks)].body.insert(0, ir.Assign(start, result, loc))
    blocks[end := max(blocks) + 1] = ir.Block(scope, loc)
    for block in list(blocks.values()):
        if block.body and isinstance(block.terminator, ir.Return):
            block.body[-1] = ir.Jump(end, loc)
        for index, statement in enumerate(block.body):
            if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Yield):
                item, at = statement.value.value, statement.loc
                target = scope.make_temp(at) if step is list.append else result
                steps = calling(step, [item] if step is bool else [result, item], target, at)
                rest = [ir.Assign(ir.Const(None, at), statement.target, at), *block.body[index + 1 :]]
                if stops_at is not None:
                    blocks[going_on := max(blocks) + 1] = ir.Block(scope, at)
                    blocks[going_on].body = rest
                    rest = [ir.Branch(result, *((end, going_on) if stops_at else (going_on, end)), at)]
                block.body = [*block.body[:index], *steps, *rest]
                break
    blocks[end].body = [ir.Return(result, loc)]
