"""Types a function, and finds what it may change and all that keeps it from compiling."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from numba.core import compiler, ir, ir_utils, types, typing, untyped_passes
from numba.core.registry import cpu_target
from numba.core.typed_passes import type_inference_stage

from netsim.compiler.codegen import rewrites
from netsim.compiler.codegen.calls import Operation, Routine, Session, choose, refused
from netsim.compiler.codegen.effects import NO_EFFECTS, OUTPUT, RESULT, Effects, Tracker
from netsim.compiler.codegen.frontend import translate
from netsim.compiler.codegen.names import settle_names
from netsim.compiler.codegen.objects import assignment, attribute
from netsim.compiler.codegen.refusal import Problem, Refused, unforeseen
from netsim.compiler.codegen.statements import statements, variables_of
from netsim.compiler.codegen.types import (
    NEVER,
    NUMBER,
    SCALARS,
    EitherType,
    Mirrored,
    ObjectType,
    describe,
    leaves,
    unify,
)
from netsim.compiler.inspection import is_own, is_own_file
from netsim.core import random

_on_numbers: dict[Any, Any] = {}
_LOCAL_TYPES: dict[Any, Any] = {random.bits: {"z": types.uint64, "word": types.int64}}


def reads_by_choice(owner: Any, is_guarded: bool) -> bool:
    """Whether an attribute is ours to find."""
    return is_guarded or isinstance(owner, Mirrored | EitherType)


class _Typing(typing.Context):
    is_guarded: bool

    def unify_pairs(self, first: Any, second: Any) -> Any:
        kinds = [types.unliteral(each) for each in (first, second)]
        is_unusual = any(isinstance(each, NUMBER) and each not in SCALARS.values() for each in kinds)
        if first == second or is_unusual or types._undef_var in kinds:
            return super().unify_pairs(first, second)
        return unify(first, second)

    def resolve_getattr(self, owner: Any, name: str) -> Any:
        if name == "__call__" or not reads_by_choice(owner, self.is_guarded):
            return super().resolve_getattr(owner, name)
        return choose(attribute(name), (owner,)).returns

    def resolve_setattr(self, owner: Any, name: str, given: Any) -> Any:
        choose(assignment(name), (owner, given))
        return typing.signature(types.none, owner, given)

    def resolve_function_type(self, callee: Any, arguments: Any, named: Any) -> Any:
        if isinstance(callee, EitherType | Mirrored):
            return typing.signature(NEVER, *arguments)
        if isinstance(callee, Routine):
            return callee.get_call_type(self, arguments, named)
        if named or not all(isinstance(each, (*NUMBER, Mirrored)) for each in arguments):
            return super().resolve_function_type(callee, arguments, named)
        # Numba tries every form of an operator, NumPy's included, each time that it is asked.
        known = (
            Session.current.signatures
            if any(isinstance(each, Mirrored) for each in arguments)
            else _on_numbers
        )
        if (key := (callee, tuple(arguments))) not in known:
            known[key] = super().resolve_function_type(callee, arguments, named)
        return known[key]


@dataclass
class Typed:
    state: Any
    is_guarded: bool
    effects: Effects = NO_EFFECTS
    problems: tuple[Problem, ...] = ()


def _prepared(function: Any, arguments: Any, flags: Any, library: Any, is_guarded: bool) -> tuple[Any, Any]:
    """The compiler's state with the function's IR in it, and the problems that need no types."""
    context = copy.copy(cpu_target.typing_context)
    context.__class__, context.is_guarded = _Typing, is_guarded
    contexts, known = (context, cpu_target.target_context), dict(_LOCAL_TYPES.get(function, {}))
    state = compiler.CompilerBase(*contexts, library, arguments, None, flags, known).state
    state.func_ir = func_ir = translate(function, not is_own(function))
    state.func_id, state.lifted, state.nargs = func_ir.func_id, (), len(arguments)
    if is_guarded:
        rewrites.plain_assertions(func_ir)
    problems = settle_names(func_ir, arguments, is_guarded)
    if is_guarded:
        rewrites.guard_unassigned(func_ir)
        rewrites.displays_to_calls(func_ir, (function, arguments))
    rewrites.operators_to_calls(func_ir, is_guarded)
    func_ir._definitions = ir_utils.build_definitions(func_ir.blocks)
    func_ir._reset_analysis_variables()
    if is_guarded or statements(func_ir, ir.Raise):
        untyped_passes.GenericRewrites().run_pass(state)
        untyped_passes.RewriteDynamicRaises().run_pass(state)
    untyped_passes.ReconstructSSA().run_pass(state)
    return state, problems


def planned(statement: Any, typemap: Any, is_guarded: bool) -> tuple[Operation, list[Any]] | None:
    """The operation that a statement stands for, with its operands; None if Numba's own serves."""
    if isinstance(statement, ir.SetAttr):
        operands = [statement.target, statement.value]
        return choose(assignment(statement.attr), tuple(typemap[each.name] for each in operands)), operands
    value = statement.value if isinstance(statement, ir.Assign) else None
    if not isinstance(value, ir.Expr):
        return None
    if value.op == "getattr" and reads_by_choice(owner := typemap[value.value.name], is_guarded):
        return choose(attribute(value.attr), (owner,)), [value.value]
    if value.op != "call":
        return None
    callee, given = typemap[value.func.name], [typemap[each.name] for each in value.args]
    if isinstance(callee, Routine) and not value.vararg and not value.varkwarg:
        operation, _ = callee.plan(given, {name: typemap[each.name] for name, each in value.kws})
        operands = [] if operation.problems else callee.folded(value.args, value.kws, lambda default: None)
        return operation, [value.func] * (callee.receiver is not None) + operands
    if isinstance(callee, Routine):
        return refused("a call with * or ** cannot be compiled. Give each argument"), []
    if isinstance(callee, EitherType | Mirrored):
        return (
            choose(bool, (NEVER,)) if callee == NEVER else refused(f"{describe(callee)} cannot be called")
        ), []
    return None


def _holds_memory(numba_type: Any) -> bool:
    held = getattr(numba_type, "receiver", None) or numba_type
    return not all(isinstance(leaf, (*NUMBER, types.Dummy, ObjectType)) for leaf in leaves(held))


def _survey(state: Any, is_guarded: bool, tracker: Tracker) -> Iterator[Problem]:
    typemap = state.typemap

    def place(variable: Any) -> Any:
        return ("variable", variable.name) if variable and _holds_memory(typemap[variable.name]) else None

    for statement in statements(state.func_ir, ir.Inst):
        variables = variables_of(statement)
        target, value = getattr(statement, "target", None), getattr(statement, "value", None)
        if any(typemap.get(each.name, types.unknown) == types.unknown for each in variables):
            continue
        if found := planned(statement, typemap, is_guarded):
            result = place(target) if isinstance(statement, ir.Assign) else None
            tracker.apply(found[0].effects, list(map(place, found[1])), result)
            yield from (located(each, statement.loc, state.func_id.func) for each in found[0].problems)
        elif isinstance(statement, ir.Print):
            tracker.apply(OUTPUT)
        elif isinstance(statement, ir.Return):
            tracker.link([place(value), RESULT] if place(value) else [])
        elif isinstance(value, ir.Arg):
            tracker.link([place(target), value.index] if place(target) else [])
        elif isinstance(statement, ir.Assign) and (place(target) or getattr(value, "op", "") == "call"):
            tracker.link(map(place, variables))


def located(problem: Problem, loc: Any, function: Any) -> Problem:
    """Put down to the user's line a problem that has no place yet."""
    if problem.file or is_own(function):
        return problem
    code = function.__code__
    is_here = loc is not None and loc.filename == code.co_filename
    return problem._replace(file=code.co_filename, line=loc.line if is_here else code.co_firstlineno)


def infer(function: Any, arguments: Any, flags: Any, library: Any, is_guarded: bool) -> Typed:
    problems: list[Problem] = []
    state, tracker, failure = None, Tracker(), None
    try:
        state, problems = _prepared(function, arguments, flags, library, is_guarded)
        given = state.typingctx, state.targetctx, state.func_ir, arguments, None, state.locals
        state.typemap, state.return_type, state.calltypes, errors = type_inference_stage(*given, False)
        problems += _survey(state, is_guarded, tracker)
        is_whole = state.calltypes is not None and types.unknown not in state.typemap.values()
        if not problems and (errors or not is_whole or state.return_type is None):
            type_inference_stage(*given)
    except Refused as refusal:
        problems = list(refusal.args)
    except Exception as error:
        # Numba's passes fail in many ways on what they do not expect.
        failure = error
    if failure and not is_guarded:
        # netsim's own code has been handed a value of several types, which only guarded operators take.
        return infer(function, arguments, flags, library, True)
    if failure:
        problems = problems or [
            located(Problem(unforeseen(failure)), getattr(failure, "loc", None), function)
        ]
    own_places = [each._replace(file="", line=0) if is_own_file(each.file) else each for each in problems]
    return Typed(state, is_guarded, tracker.seen_from_outside(), tuple(own_places))
