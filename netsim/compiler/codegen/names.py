"""Settles what a function's globals stand for."""

from __future__ import annotations

import operator
from array import array
from enum import Enum, IntEnum
from types import FunctionType
from typing import Any

import numpy as np
from numba.core import ir, ir_utils

from netsim.compiler.codegen.calls import Session, choosers, is_constant
from netsim.compiler.codegen.extremes import with_default
from netsim.compiler.codegen.objects import inheritance
from netsim.compiler.codegen.pruning import prune
from netsim.compiler.codegen.refusal import Problem
from netsim.compiler.codegen.statements import (
    calling,
    definition,
    global_value,
    is_expression,
    readers,
    routine,
    statements,
    unusable,
)
from netsim.compiler.inspection import (
    COMPUTED,
    MISSING,
    is_namespace,
    is_own,
    is_own_class,
    is_plain_tuple,
    look_up,
)

_FUNCTION_AS_VALUE = (
    "a lambda or a generator cannot be compiled here. Give a generator to sum, min, max, any, all, "
    "list, sorted or math.fsum, and in place of key= compare tuples"
)
_DTYPES = np.dtype(float), np.dtype(np.int64), np.dtype(bool)


class _Unusable(Exception):
    """`substitute` takes the place of the value, if later passes need one of its sort."""

    def __init__(self, text: str, substitute: Any = None) -> None:
        super().__init__(text)
        self.substitute = substitute


def _frozen(name: str, value: Any) -> Any:
    """A constant as the program keeps it."""
    if is_constant(value):
        return value
    if isinstance(value, Enum):
        raise _Unusable(
            f"`{name}` is an Enum, which can only be compared, or be an index or a tag. Use .value"
        )
    if is_plain_tuple(type(value)):
        return tuple.__new__(type(value), [_frozen(name, part) for part in value])
    if type(value) in (np.ndarray, array):
        table = np.asarray(value)
        if table.dtype in _DTYPES and table.ndim and table.flags.c_contiguous:
            # A large one is referred to by its address, so the program needs a copy that lasts.
            Session.current.constants.append(copy := table.copy())
            copy.flags.writeable = False
            return copy
        raise _Unusable(
            f"the global `{name}` is not a C-ordered array of float64, int64 or bool. Make it one"
        )
    what = "an integer of more than 64 bits" if type(value) is int else f"a {type(value).__name__}"
    raise _Unusable(
        f"the global `{name}` is or holds {what}. Use float64, int64 or bool, in a tuple or an array"
    )


def _stand_in(found: Any, is_guarded: bool) -> Any:
    """What a global stands for in compiled code."""
    name, value, loc = found.name, found.value, found.loc
    if hasattr(value, "_numba_type_") and name == "routine":
        return found
    if value is ir.UNDEFINED or value is MISSING:
        raise _Unusable(f"`{name}` is not defined. Define it")
    if value is COMPUTED:
        raise _Unusable(f"`{name}` is worked out each time that it is read. Pass it to the agent in __init__")
    if not callable(value):
        return ir.Global(name, _frozen(name, value) if is_guarded or type(value) is array else value, loc)
    if isinstance(value, FunctionType) and (value in Session.current.reach.functions or is_own(value)):
        return routine(value, loc)
    if not is_guarded and value not in (min, max):
        return ir.Global(name, value, loc)
    if any(value is each for each in choosers):
        return routine(value, loc)
    is_error = isinstance(value, type) and issubclass(value, BaseException)
    if value is print or (is_error and (value.__module__ == "builtins" or is_own_class(value))):
        return ir.Global(name, value, loc)
    if is_error:
        text = f"`{name}` cannot be raised in compiled code. Raise one of Python's own exceptions"
        raise _Unusable(text, ir.Global(name, Exception, loc))
    if isinstance(value, type) and value is not super:
        return routine(value, loc)
    raise _Unusable(_why_not(name, value))


def _why_not(name: str, value: Any) -> str:
    module = getattr(value, "__module__", None) or type(value).__module__
    if name in ("exception_match", "exception_check", "end_try_block", "mark_try_block"):
        return "try and except cannot be compiled. Test for the case with an if"
    if "random" in module or "Random" in type(getattr(value, "__self__", None)).__name__:
        return f"`{name}` draws from Python's stream. Use net.random() or net.normal()"
    if value is super:
        return "`super` can be compiled as super().name(...) only, with no arguments of its own"
    if hasattr(value, "py_func"):
        return f"`{name}` is compiled by Numba's own rules. Remove its decorator"
    if getattr(np, name, None) in choosers:
        return f"`{name}` cannot be compiled. Use np.{name}"
    return f"`{name}` cannot be compiled. Write it with plain loops, or do it in __init__"


def _follow_namespaces(func_ir: Any) -> list[Problem]:
    """Turn `module.name` and `Class.name` into globals, as the fingerprint assumes."""
    constants: dict[str, Any] = {}
    for statement in statements(func_ir):
        value = statement.value
        if isinstance(value, ir.Expr) and value.op == "getattr" and value.value.name in constants:
            holder = constants[value.value.name]
            if isinstance(holder.value, ir.Global | ir.FreeVar) and is_namespace(held := holder.value.value):
                found = held if held is MISSING or held is COMPUTED else look_up(held, value.attr)
                statement.value = ir.Global(value.attr, found, value.loc)
                holder.value = ir.Const(None, holder.loc)
        name = statement.target.name
        is_global = isinstance(statement.value, ir.Global | ir.FreeVar)
        if is_global and "$" in name and len(func_ir._definitions[name]) == 1:
            constants[name] = statement
    text = "compiled code cannot change a class or a module. Use the agent's own attributes"
    return [_at(each, text) for each in statements(func_ir, ir.SetAttr) if each.target.name in constants]


def _at(statement: Any, text: str) -> Problem:
    return Problem(text, statement.loc.filename, statement.loc.line)


def _lists_to_tuples(func_ir: Any, variable: Any) -> None:
    """`np.array([0, x])` is an array of floats, though a list of an int and a float has no one type."""
    found = func_ir._definitions[variable.name]
    if (
        "$" in variable.name
        and len(found) == 1
        and getattr(found[0], "op", "") == "build_list"
        and found[0].items
    ):
        uses = [each for each in statements(func_ir, ir.Inst) if variable in each.list_vars()]
        if len(uses) == 2:
            found[0].op = "build_tuple"
            for item in found[0].items:
                _lists_to_tuples(func_ir, item)


def _follow_super(func_ir: Any) -> None:
    method = func_ir.func_id.func
    if "__class__" not in method.__code__.co_freevars:
        return
    receiver = next(each.target for each in statements(func_ir) if isinstance(each.value, ir.Arg))
    for block in func_ir.blocks.values() if len(func_ir._definitions[receiver.name]) == 1 else ():
        for statement in list(block.find_insts(ir.Assign)):
            read = statement.value
            if not is_expression(read, "getattr"):
                continue
            holder = definition(func_ir, read.value)
            named = holder.func if is_expression(holder, "call") and not holder.args else read.value
            if global_value(func_ir, named) is super:
                index = next(n for n, each in enumerate(block.body) if each is statement)
                block.body[index : index + 1] = calling(
                    inheritance(method, read.attr), [receiver], statement.target, read.loc
                )
                for each in statements(func_ir):
                    if each.target in (named, read.value):
                        each.value = ir.Const(None, each.loc)


def _enums_to_numbers(func_ir: Any) -> None:
    """Where only its value counts, an IntEnum is that value."""
    for statement in statements(func_ir):
        found = statement.value
        if isinstance(found, ir.Global | ir.FreeVar) and isinstance(found.value, IntEnum):
            users = readers(func_ir, statement.target)
            if all(_takes_a_number(func_ir, each, statement.target) for each in users):
                statement.value = ir.Global(found.name, int(found.value), found.loc)


def _takes_a_number(func_ir: Any, user: Any, variable: Any) -> bool:
    use = user.value if isinstance(user, ir.Assign) else user
    if is_expression(use, "call"):
        callee = definition(func_ir, use.func)
        name = callee.attr if is_expression(callee, "getattr") else ""
        return name in ("set_timer", "cancel_timer") or global_value(func_ir, use.func) is int
    if isinstance(use, ir.SetItem):
        return bool(use.value != variable)
    return is_expression(use, "getitem") or (is_expression(use, "binop") and use.fn is not operator.is_)


def _take_defaults(func_ir: Any, call: Any) -> None:
    """`min` and `max` take a keyword, and any number of other arguments."""
    if len(call.args) == 1 and [name for name, _ in call.kws] == ["default"]:
        source = next(each for each in statements(func_ir) if each.target == call.func)
        if (function := global_value(func_ir, call.func)) is min or function is max:
            source.value = routine(with_default(function), source.loc)
            call.args, call.kws = [*call.args, call.kws[0][1]], ()


def _drop_lambda_key(func_ir: Any, call: Any) -> None:
    """The lambda is refused, so its keyword need not be."""
    call.kws = [
        (name, value)
        for name, value in call.kws
        if name != "key" or not is_expression(definition(func_ir, value), "make_function")
    ]


def settle_names(func_ir: Any, arguments: Any, is_guarded: bool) -> list[Problem]:
    func_ir._definitions = ir_utils.build_definitions(func_ir.blocks)
    _follow_super(func_ir)
    problems = _follow_namespaces(func_ir)
    func_ir._definitions = ir_utils.build_definitions(func_ir.blocks)
    prune(func_ir, arguments)
    if is_guarded:
        _enums_to_numbers(func_ir)
        func_ir._definitions = ir_utils.build_definitions(func_ir.blocks)
        for statement in statements(func_ir):
            if is_expression(statement.value, "call"):
                _drop_lambda_key(func_ir, statement.value)
                _take_defaults(func_ir, statement.value)
    for statement in statements(func_ir):
        value = statement.value
        try:
            if isinstance(value, ir.Global | ir.FreeVar):
                statement.value = _stand_in(value, is_guarded)
            elif isinstance(value, ir.Const) and is_guarded and not is_constant(value.value):
                raise _Unusable(f"the constant {value.value!r:.30} cannot be compiled. Use float64 or int64")
            elif is_expression(value, "make_function"):
                raise _Unusable(_FUNCTION_AS_VALUE)
        except _Unusable as reason:
            problems.append(_at(statement, str(reason)))
            statement.value = reason.substitute or unusable(statement.loc)
        is_call = isinstance(value, ir.Expr) and value.op == "call" and value.args
        if is_call and global_value(func_ir, value.func) is np.array:
            _lists_to_tuples(func_ir, value.args[0])
    return problems
