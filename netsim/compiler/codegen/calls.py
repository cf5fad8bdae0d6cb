"""Calls in compiled code. In users' code every operator and library function is one, chosen by the types."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import lru_cache
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np
from numba import typeof
from numba.core import cgutils, types
from numba.core.datamodel import models, register_default
from numba.core.typing.templates import signature

from netsim.compiler.codegen.effects import MAY_RETURN_ARGUMENTS, NO_EFFECTS, Effects
from netsim.compiler.codegen.memory import Memory
from netsim.compiler.codegen.refusal import MEND, Problem, Refused
from netsim.compiler.codegen.types import (
    NEVER,
    NUMBER,
    EitherType,
    Named,
    alternatives,
    describe,
    general,
    unify,
)
from netsim.compiler.inspection import is_own, is_plain_tuple
from netsim.compiler.kinds import Kind
from netsim.compiler.outcome import Layout
from netsim.core.payload import field_names


class Operation(NamedTuple):
    """For given argument types: `generate(memory, *arguments)` returns a new reference."""

    returns: Any
    generate: Callable[..., Any]
    effects: Effects = MAY_RETURN_ARGUMENTS
    problems: tuple[Problem, ...] = ()


class Session:
    """The program being compiled. Numba's compiler lock allows one at a time."""

    current: Session

    def __init__(self, layout: Layout) -> None:
        self.root, self.reach, self.payload = layout.root, layout.reach, layout.payload
        self.revisions: dict[str, Kind] = {}
        """The attributes that are given more than their layout has room for."""
        self.sites: dict[Any, tuple[str, Kind]] = {}
        """For each place in the code that makes a list or a dict, its label and what its items have been."""
        self.constants: list[Any] = []
        self.symbols: set[str] = set()
        self.facts: dict[Any, bool] = {}
        """The answers of the primitives that ask about the program."""
        self.is_lent = False
        """Whether `on_message` neither changes nor keeps its payload."""
        self.chosen: dict[Any, Operation] = {}
        self.provisional: set[Any] = set()
        """What was chosen by way of a site or a revision, and must be chosen anew when a site is widened."""
        self.doubts = 0
        self.signatures: dict[Any, Any] = {}

    def compiled(self, function: Any, arguments: tuple[Any, ...]) -> Operation:
        raise NotImplementedError


Chooser = Callable[..., Operation | Callable[..., Any] | str | None]
"""Given argument types: the operation, a function to compile in its place, why it is refused, or None.
Those of one function are asked in turn, until one gives more than None."""

choosers: dict[Any, list[Chooser]] = {}
keywords: dict[Any, inspect.Signature] = {}
"""The parameters of library functions that may be called with keywords."""
takes_any_type: set[Any] = set()
"""Functions whose choosers are given an EitherType whole."""


def replaces(*functions: Any) -> Callable[[Chooser], Chooser]:
    def register(chooser: Chooser) -> Chooser:
        for function in functions:
            choosers.setdefault(function, []).append(chooser)
        return chooser

    return register


def refused(*problems: str | Problem) -> Operation:
    """It has no result, so that typing goes on and finds the other obstacles too."""
    listed = tuple(Problem(each) if isinstance(each, str) else each for each in problems)
    return Operation(NEVER, raising(TypeError, "").generate, NO_EFFECTS, listed)


def raising(error: type[Exception], text: str) -> Operation:
    def generate(memory: Memory, *values: Any) -> Any:
        memory.fail_if(cgutils.true_bit, error, text)
        return memory.context.get_constant_null(NEVER)

    return Operation(NEVER, generate, NO_EFFECTS)


@lru_cache(maxsize=4096)
def _remembered(function: Any) -> inspect.Signature:
    return inspect.signature(function, follow_wrapped=False)


def name_of(function: Any) -> str:
    return getattr(function, "__name__", str(function))


def choose(function: Any, arguments: tuple[Any, ...]) -> Operation:
    session = Session.current
    key, before = (function, arguments), session.doubts
    if key not in session.chosen:
        if NEVER in arguments:
            session.chosen[key] = raising(RuntimeError, "this line was thought to be out of reach")
        elif isinstance(function, type) and function not in choosers:
            session.chosen[key] = _replacement(construct, (FunctionRoutine(function), *arguments))
        elif (
            function not in choosers
            and not is_own_code(function)
            and any(map(_is_of_several_shapes, arguments))
        ):
            # So that `isinstance` is settled in each copy, and the other branches need not compile.
            session.chosen[key] = for_each_alternative(function, arguments)
        elif function not in choosers:
            # Marked first, so that a function that calls itself is refused.
            session.chosen[key] = refused(f"{name_of(function)} calls itself. Write it as a loop")
            session.chosen[key] = session.compiled(function, arguments)
        elif function not in takes_any_type and any(isinstance(each, EitherType) for each in arguments):
            session.chosen[key] = for_each_alternative(function, arguments)
        else:
            session.chosen[key] = _replacement(function, arguments)
    if key in session.provisional or session.doubts > before:
        session.provisional.add(key)
        session.doubts += 1
    return session.chosen[key]


def construct(cls: type, *parts: Any) -> Any:
    """Its choosers are given a class before the arguments, and their operations the arguments alone."""


def is_own_code(function: Any) -> bool:
    return not isinstance(function, FunctionType) or is_own(function)


def _is_of_several_shapes(given: Any) -> bool:
    found = [each for each in alternatives(given) if each != types.none]
    return len(found) > 1 and not all(isinstance(each, NUMBER) for each in found)


def _replacement(function: Any, arguments: tuple[Any, ...]) -> Operation:
    for chooser in choosers[function]:
        try:
            _remembered(chooser).bind(*arguments)
        except TypeError:
            continue
        if isinstance(chosen := chooser(*arguments), str):
            return refused(chosen)
        if chosen is not None:
            return chosen if isinstance(chosen, Operation) else choose(chosen, tuple(map(general, arguments)))
    return refused(f"{name_of(function)}({', '.join(map(describe, arguments))}) cannot be compiled. {MEND}")


def for_each_alternative(function: Any, arguments: tuple[Any, ...]) -> Operation:
    """Test which type the first EitherType argument has, and do what goes with that type."""
    is_split = (
        _is_of_several_shapes if function not in choosers else lambda each: isinstance(each, EitherType)
    )
    position = next(index for index, each in enumerate(arguments) if is_split(each))
    either, cases, absences = arguments[position], [], {types.none: "None"}
    if any(isinstance(each, types.Array) for each in either.alternatives):
        absences[types.int64] = "an int, such as a sum of no arrays,"
    for alternative in either.alternatives:
        case = choose(function, (*arguments[:position], alternative, *arguments[position + 1 :]))
        is_absent = function in choosers and case.problems and alternative in absences
        cases.append(
            raising(TypeError, f"{absences[alternative]} is used where a value is needed")
            if is_absent
            else case
        )
    returns = unify(*(case.returns for case in cases))
    if problems := [problem for case in cases for problem in case.problems]:
        known = f"this value may be {describe(either)}, and "
        return refused(*(each if each.file else each._replace(text=known + each.text) for each in problems))
    if returns is None:
        return refused(f"{name_of(function)} would give too many types here. Keep to one")

    def generate(memory: Memory, *values: Any) -> Any:
        context, builder = memory.context, memory.builder
        result = cgutils.alloca_once_value(builder, context.get_constant_null(returns))
        for case, (holds, value) in zip(cases, memory.alternatives(either, values[position]), strict=True):
            with builder.if_then(holds):
                made = perform(memory, case, [*values[:position], value, *values[position + 1 :]])
                builder.store(context.cast(builder, made, case.returns, returns), result)
        return builder.load(result)

    found = NO_EFFECTS
    for case in cases:
        found |= case.effects
    return Operation(returns, generate, found)


def perform(memory: Memory, operation: Operation, values: Any) -> Any:
    if operation.problems:
        raise Refused(*operation.problems)
    value = operation.generate(memory, *values)
    return memory.context.get_dummy_value() if operation.returns == types.none else value


def generate_call(memory: Memory, function: Any, arguments: Any, values: Any) -> Any:
    return perform(memory, choose(function, tuple(arguments)), values)


def is_constant(value: Any) -> bool:
    if isinstance(value, tuple):
        return is_plain_tuple(type(value)) and all(map(is_constant, value))
    if type(value) in (int, np.int64):
        return -(2**63) <= value < 2**63
    return value is None or type(value) in (bool, float, str, np.bool_, np.float64)


def _type_of_default(value: Any) -> Any:
    return types.literal(value) if type(value) in (bool, int, str) else typeof(value)


class Routine(Named, types.Callable):
    """A function or, with the type of its `receiver`, a bound method."""

    def __init__(self, function: Any, receiver: Any = None) -> None:
        self.function, self.receiver = function, receiver
        super().__init__((function, receiver), f"function {name_of(function)}")

    def parameters(self) -> inspect.Signature | None:
        is_other_class = isinstance(self.function, type) and not field_names(self.function)
        if self.function in keywords or self.function in choosers or is_other_class:
            found = keywords.get(self.function)
        else:
            found = (
                _remembered
                if isinstance(self.function, FunctionType) and is_own(self.function)
                else _remembered.__wrapped__
            )(self.function)
        listed = list(found.parameters.values())[self.receiver is not None :] if found else []
        return found and found.replace(parameters=listed)

    def folded(self, arguments: Any, named: Any, default: Callable[[Any], Any]) -> list[Any]:
        """The arguments by position. Raises TypeError, with the reason, if they do not fit."""
        if (parameters := self.parameters()) is None:
            if named:
                raise TypeError(f"{name_of(self.function)} takes no keywords in compiled code")
            return list(arguments)
        for each in parameters.parameters.values():
            if each.kind not in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
                raise TypeError("it takes *args or keyword-only arguments")
            if each.default is not each.empty and not is_constant(each.default):
                raise TypeError(f"the default of `{each.name}` is not a number or None")
        bound = parameters.bind(*arguments, **dict(named)).arguments
        return [
            bound[p.name] if p.name in bound else default(p.default) for p in parameters.parameters.values()
        ]

    def plan(self, arguments: Any, named: Any) -> tuple[Operation, list[Any]]:
        """What a call does, and the types that its arguments are passed as."""
        try:
            given = self.folded(arguments, named, _type_of_default)
        except TypeError as error:
            text, function = f"{name_of(self.function)} does not fit its call: {error}", self.function
            if isinstance(function, FunctionType) and function in Session.current.reach.functions:
                code = function.__code__
                return refused(
                    text if is_own(function) else Problem(text, code.co_filename, code.co_firstlineno)
                ), []
            return refused(text), []
        given = given if self.function in choosers else list(map(general, given))
        return choose(self.function, self.with_receiver(given)), given

    def with_receiver(self, arguments: Any) -> tuple[Any, ...]:
        return tuple(arguments) if self.receiver is None else (self.receiver, *arguments)

    def get_call_type(self, context: Any, arguments: Any, named: Any) -> Any:
        operation, given = self.plan(arguments, named)
        return signature(operation.returns, *given).replace(
            pysig=None if operation.problems else self.parameters()
        )

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, call_signature: Any) -> Any:
        return self


class FunctionRoutine(Routine, types.Dummy):
    pass


@register_default(Routine)
def _model_of_routine(manager: Any, routine: Routine) -> Any:
    return manager[routine.receiver]


register_default(FunctionRoutine)(models.OpaqueModel)
