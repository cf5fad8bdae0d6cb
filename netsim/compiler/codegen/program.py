"""Compiles an entry function, and all that it reaches, into one piece of machine code."""

from __future__ import annotations

import inspect
import warnings
from functools import cache
from types import FunctionType
from typing import Any

from llvmlite import binding
from numba.core import compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaWarning
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack

from netsim.compiler import kinds
from netsim.compiler.codegen import dicts, indexing, interpreter, list_methods, numpy_calls, primitives, sums  # noqa: F401 (they register functions)
from netsim.compiler.codegen.calls import Operation, Session, choose, perform, refused
from netsim.compiler.codegen.effects import NO_EFFECTS, OUTPUT, Effects, labels_written
from netsim.compiler.codegen.inference import Typed, infer
from netsim.compiler.codegen.lanes import VARIANT, call_pure
from netsim.compiler.codegen.lowering import lower
from netsim.compiler.codegen.memory import Memory
from netsim.compiler.codegen.refusal import Problem, Refused, message
from netsim.compiler.codegen.runtime import runtime_module
from netsim.compiler.codegen.types import describe, kind_of, type_of
from netsim.compiler.inspection import is_own
from netsim.compiler.outcome import Layout, Outcome, Program, Refusal, Revision
from netsim.compiler.primitives import may_be_quiet, uses_calendar
from netsim.core.context import Context

_MOST_ROUNDS = 12
_SENDS = Context.send, Context.send_by_index, Context.broadcast


class _Library(JITCodeLibrary):
    """All of a program's functions share one library, so that LLVM optimises and emits them once."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def add_ir_module(self, module: Any) -> None:
        # Each function that raises with a value defines one of these, under a name that its types decide.
        for function in module.functions:
            if function.name.startswith("__excinfo_unwrap_args") and not function.is_declaration:
                function.linkage = "linkonce_odr"
        super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        # Names are unique in this process only; a shared one could bind to another cached program's code.
        for function in self._final_module.functions:
            if (
                not function.is_declaration
                and self.name not in function.name
                and VARIANT not in function.name
            ):
                function.linkage = binding.Linkage.internal
        super()._optimize_final_module()
        # Calls of vector variants appear only after LLVM has done its inlining.
        for function in self._final_module.functions:
            if VARIANT in function.name:
                function.linkage = binding.Linkage.internal
        passes = binding.ModulePassManager()
        passes.add_always_inliner_pass()
        passes.run(self._final_module, self._codegen._pass_builder())


class _Session(Session):
    def __init__(self, layout: Layout, name: str) -> None:
        super().__init__(layout)
        self.library = _Library(cpu_target.target_context.codegen(), name)
        self.library.enable_object_caching()
        self.library.add_ir_module(runtime_module(self.library))
        self.effects: list[Effects] = []

    def widen_sites(self) -> bool:
        """Give the lists and dicts that the code makes the room that they were found to need, if any."""
        wanted = {
            key: self.revisions.pop(label)
            for key, (label, _) in self.sites.items()
            if label in self.revisions
        }
        for key, more in wanted.items():
            self.sites[key] = self.sites[key][0], kinds.join(self.sites[key][1], more)
        return bool(wanted)

    def typed(self, function: Any, arguments: tuple[Any, ...], *, is_entry: bool = False) -> Typed:
        is_guarded = not is_own(function) or "guarded" in vars(function)
        flags = compiler.Flags()
        flags.nrt = flags.no_cfunc_wrapper = True
        flags.no_compile = flags.no_cpython_wrapper = not is_entry
        flags.forceinline = not (is_entry or "out_of_line" in vars(function))
        flags.error_model = "python" if is_guarded else "numpy"
        with ConfigStack().enter(flags.copy()):
            typed = infer(function, arguments, flags, self.library, is_guarded)
        self.effects.append(typed.effects)
        return typed

    def compiled(self, function: Any, arguments: tuple[Any, ...]) -> Operation:
        if not isinstance(function, FunctionType) or not (
            is_own(function) or function in self.reach.functions
        ):
            return refused(
                f"`{getattr(function, '__name__', function)}` cannot be compiled. Call it by its name"
            )
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            return refused("a generator or a coroutine cannot be compiled. Use plain functions")
        if function in (Context.set_timer, Context.cancel_timer) and kind_of(arguments[-1]) is None:
            return refused(
                "a timer's tag must be a number in compiled code. Use a constant such as RETRY = 1"
            )
        if function is Context.set_timer:
            return self._later(function, arguments)
        if function in _SENDS:
            return self._send(function, arguments)
        operation = self._call(function, arguments)
        # Each agent has a counter of its own in the one table.
        return operation._replace(effects=NO_EFFECTS) if function is Context._next_draw else operation

    def _call(self, function: Any, arguments: tuple[Any, ...]) -> Operation:
        """The function is typed now, and generated only if its call still stands when all types are known."""
        typed = self.typed(function, arguments)
        if typed.problems:
            return refused(*typed.problems)
        result = cache(lambda: _lowered(typed))

        def generate(memory: Memory, *values: Any) -> Any:
            if "rare_and_pure" in vars(function):
                return call_pure(memory.context, memory.builder, result(), values)
            return memory.context.call_internal(memory.builder, result().fndesc, result().signature, values)

        return Operation(typed.state.return_type, generate, typed.effects)

    def _send(self, function: Any, arguments: tuple[Any, ...]) -> Operation:
        if (kind := kind_of(arguments[-2])) is None:
            return refused(
                f"a {describe(arguments[-2])} cannot be sent. Send numbers, arrays, tuples or dataclasses"
            )
        if not kinds.is_value(wider := kinds.join(self.payload, kind)):
            return refused("too many types of message are sent. Use one NamedTuple with a kind field")
        self.payload = wider
        return self._later(function, arguments)

    def _later(self, function: Any, arguments: tuple[Any, ...]) -> Operation:
        """What reaches the queue is typed once all the handlers have been, since they shape it."""
        call = cache(lambda: self._call(function, arguments))
        return Operation(types.none, lambda memory, *values: perform(memory, call(), values), OUTPUT)


def _lowered(typed: Typed) -> Any:
    with ConfigStack().enter(typed.state.flags.copy()):
        return lower(typed)


def _type_handlers(session: _Session) -> tuple[list[Problem], Operation]:
    """Type them again and again, until it is known what is sent and what the lists that they make hold."""
    _, initiate, respond = session.reach.entries
    for _ in range(_MOST_ROUNDS):
        problems, payload = choose(initiate, (types.int64,)).problems, None
        while payload != session.payload:
            payload = session.payload
            response = choose(respond, (types.int64, type_of(payload)))
        if not session.widen_sites():
            return [*problems, *response.problems], response
        while session.provisional:
            del session.chosen[session.provisional.pop()]
    raise Refused(Problem("a list or a dict keeps changing the type of its items. Keep them to one"))


def _compile(session: _Session, name: str) -> Program:
    entry = session.reach.entries.call
    problems, response = _type_handlers(session)
    if problems or session.revisions:
        raise Refused(*problems)
    payload = session.payload
    answers = OUTPUT.writes <= response.effects.writes
    session.facts[may_be_quiet] = payload != kinds.NEVER and not answers
    session.facts[uses_calendar] = answers or any(key[0] is Context.set_timer for key in session.chosen)
    session.is_lent = not any(1 in places for places in (response.effects.writes, *response.effects.groups))
    # Before the queue is typed: each receiver has a copy of its own of what it changes or keeps.
    written_on_message = labels_written(response.effects, session.effects)
    named = FunctionType(entry.__code__, entry.__globals__, name)
    named.__qualname__ = name
    if (typed := session.typed(named, (types.int64,) * entry.__code__.co_argcount, is_entry=True)).problems:
        raise Refused(*typed.problems)
    code = _lowered(typed)
    # `print`, and errors that carry values, need the environment of the function that they are in.
    for environment in code._find_referenced_environments():
        code.codegen.set_env(environment.env_name, environment)
    written = frozenset(place for each in session.effects for place in each.writes if isinstance(place, str))
    return Program(
        code,
        session.payload,
        session.is_lent,
        session.facts[uses_calendar],
        written_on_message,
        labels_written(Effects(written), session.effects),
        session.constants,
        sorted(session.symbols),
    )


@global_compiler_lock
def compile_program(layout: Layout, key: str) -> Outcome:
    cpu_target.typing_context.refresh()
    Session.current = session = _Session(layout, name := f"program_{key}")
    try:
        with warnings.catch_warnings(action="ignore", category=NumbaWarning):
            outcome: Outcome = _compile(session, name)
    except Refused as refusal:
        outcome = Refusal(message(refusal.args))
    finally:
        del Session.current
    return Revision(session.revisions) if session.revisions else outcome
