"""Calls in compiled code: plain functions, methods, and operations whose code is generated here."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from types import FunctionType
from typing import Any, NamedTuple

from numba import typeof
from numba.core import types
from numba.core.datamodel import models
from numba.core.typing.templates import fold_arguments, signature
from numba.extending import register_model

from netsim.compiler.codegen.memory import Memory
from netsim.compiler.codegen.refusal import Problem, refuse
from netsim.compiler.codegen.types import PointerModel, Session, describe, kind_of_payload
from netsim.compiler.reach import is_own
from netsim.core.context import Context

SENDS = Context.send, Context.send_by_index, Context.broadcast


class Native(NamedTuple):
    """An operation for given argument types: `generate(memory, *arguments)` returns a new reference."""

    returns: Any
    generate: Callable[..., Any]


Chooser = Callable[..., Native | FunctionType | Callable[..., Any] | None]

replacements: dict[Any, Chooser] = {}
"""For a function that is not compiled as it stands: what takes its place, given the argument types."""


def replaces(*functions: Any) -> Callable[[Chooser], Chooser]:
    def register(chooser: Chooser) -> Chooser:
        replacements.update(dict.fromkeys(functions, chooser))
        return chooser

    return register


def choose(function: Any, arguments: tuple[Any, ...]) -> Any:
    if function not in replacements:
        return function
    try:
        inspect.signature(replacements[function]).bind(*arguments)
    except TypeError:
        chosen = None
    else:
        chosen = replacements[function](*arguments)
    if chosen is None:
        name = getattr(function, "__name__", function)
        raise refuse(f"{name}({', '.join(map(str, arguments))}) cannot be compiled. Write it as a loop")
    return chosen


def result_type(function: Any, arguments: tuple[Any, ...]) -> Any:
    if function in (Context.set_timer, Context.cancel_timer) and not isinstance(arguments[-1], types.Integer):
        raise refuse("a timer's tag must be an int in compiled code. Use a constant such as RETRY = 1")
    if function in SENDS:
        # Types may still widen at this stage, so the payload's is settled when the code is generated.
        return types.none
    chosen = choose(function, arguments)
    if isinstance(chosen, Native):
        return chosen.returns
    return Session.current.compile(chosen, arguments).signature.return_type


def generate_call(memory: Memory, function: Any, arguments: tuple[Any, ...], values: list[Any]) -> Any:
    if function in SENDS:
        _settle_payload(arguments[-2])
    chosen = choose(function, arguments)
    if isinstance(chosen, Native):
        value = chosen.generate(memory, *values)
        return memory.context.get_dummy_value() if chosen.returns == types.none else value
    compiled = Session.current.compile(chosen, arguments)
    return memory.context.call_internal(memory.builder, compiled.fndesc, compiled.signature, values)


def _settle_payload(numba_type: Any) -> None:
    session, kind = Session.current, kind_of_payload(numba_type)
    if session.payload is None:
        session.payload = kind
    if kind != session.payload:
        raise refuse(
            f"this sends {describe(kind)}, but the agent's messages are {describe(session.payload)}. "
            "Send one type throughout: convert with float() or int(), or use one NamedTuple with a kind field"
        )


class Routine(types.Callable):
    """A function or, with the type of its `receiver`, a bound method."""

    def __init__(self, function: Any, receiver: Any = None) -> None:
        self.function, self.receiver = function, receiver
        super().__init__(f"function {getattr(function, '__name__', function)}")

    @property
    def key(self) -> Any:
        return self.function, self.receiver

    def with_receiver(self, arguments: Any) -> tuple[Any, ...]:
        return tuple(arguments) if self.receiver is None else (self.receiver, *arguments)

    def get_call_type(self, context: Any, arguments: Any, keywords: Any) -> Any:
        parameters = None
        if self.function not in replacements:
            parameters = inspect.signature(self.function, follow_wrapped=False)
            listed = list(parameters.parameters.values())[self.receiver is not None :]
            if any(
                parameter.kind not in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD)
                for parameter in listed
            ):
                raise refuse(f"{self.name} takes *args or keyword-only arguments. Give it plain ones")
            parameters = parameters.replace(parameters=listed)
            try:
                parameters.bind(*arguments, **keywords)
            except TypeError as error:
                code = self.function.__code__
                text = f"{self.function.__qualname__} does not fit its call ({error}). Make them agree"
                raise refuse(
                    text if is_own(self.function) else Problem(text, code.co_filename, code.co_firstlineno)
                ) from None
            arguments = fold_arguments(
                parameters, arguments, keywords, lambda _, __, given: given, lambda _, __, x: typeof(x), None
            )
        elif keywords:
            raise refuse(f"{self.name} takes no keyword arguments in compiled code. Write it as a loop")
        arguments = [_general(argument) for argument in arguments]
        returns = result_type(self.function, self.with_receiver(arguments))
        return signature(returns, *arguments).replace(pysig=parameters)

    def get_call_signatures(self) -> Any:
        return (), True

    def get_impl_key(self, call_signature: Any) -> Any:
        return self


def _general(numba_type: Any) -> Any:
    """The type without particular values, so that a function is compiled once for all of them."""
    if isinstance(numba_type, types.BaseTuple):
        parts = [_general(part) for part in numba_type]
        return types.BaseTuple.from_types(parts, getattr(numba_type, "instance_class", None))
    return types.unliteral(numba_type)


class FunctionRoutine(Routine, types.Dummy):
    pass


register_model(Routine)(PointerModel)
register_model(FunctionRoutine)(models.OpaqueModel)
