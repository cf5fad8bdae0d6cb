"""Compiles the queue's entry function, and all that it reaches, into one piece of machine code."""

from __future__ import annotations

import inspect
import typing
import warnings
from types import FunctionType
from typing import Any

import numpy as np
from llvmlite import binding
from numba.core import compiler, types
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.errors import NumbaWarning
from numba.core.registry import cpu_target
from numba.core.typed_passes import NativeLowering, NopythonRewrites, NopythonTypeInference
from numba.core.untyped_passes import InlineClosureLikes

from netsim.compiler import kinds
from netsim.compiler.codegen import primitives, renewal, sums  # noqa: F401 (they register functions)
from netsim.compiler.codegen.guards import GuardedLowering
from netsim.compiler.codegen.names import SettleNames
from netsim.compiler.codegen.refusal import problem_in, problems, refuse
from netsim.compiler.codegen.types import Session, describe, type_of
from netsim.compiler.codegen.vetting import RefuseInexact
from netsim.compiler.reach import is_own
from netsim.core import random
from netsim.core.errors import CompileError

_LOCAL_TYPES: dict[Any, Any] = {random.bits: {"z": types.uint64, "word": types.int64}}
_SCALARS = {kind.type: kind for kind in (kinds.INT, kinds.FLOAT, kinds.BOOL)}


class _Pipeline(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        passes = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        passes.add_pass_after(SettleNames, InlineClosureLikes)
        passes.add_pass_after(RefuseInexact, NopythonTypeInference)
        # Fusing array expressions would evaluate their parts in another order than Python does.
        steps = [(step, text) for step, text in passes.passes if step is not NopythonRewrites]
        passes.passes = [(GuardedLowering if step is NativeLowering else step, text) for step, text in steps]
        passes.finalize()
        return [passes]


class _Library(JITCodeLibrary):
    """All of a program's functions share one library, so that LLVM optimises and emits them once."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        # Names are unique in this process only; a shared one could bind to another cached program's code.
        for function in self._final_module.functions:
            if not function.is_declaration and self.name not in function.name:
                function.linkage = binding.Linkage.internal
        super()._optimize_final_module()


class _Session(Session):
    def __init__(self, root: kinds.Object, name: str) -> None:
        self.root = root
        self.payload = None
        self.library = _Library(cpu_target.target_context.codegen(), name)
        self.library.enable_object_caching()
        self._compiled: dict[Any, Any] = {}

    def compile(self, function: Any, arguments: tuple[Any, ...], *, is_entry: bool = False) -> Any:
        key = function, arguments
        if key not in self._compiled:
            self._compiled[key] = None
            try:
                self._compiled[key] = self._compile(function, arguments, is_entry)
            except Exception as error:
                self._compiled[key] = problem = problem_in(error)
                loc, code = getattr(error, "loc", None), function.__code__
                if not problem.file and not is_own(function):
                    problem.file = code.co_filename
                    problem.line = (
                        loc.line if loc and loc.filename == code.co_filename else code.co_firstlineno
                    )
                raise refuse(problem) from error
        result = self._compiled[key]
        if not isinstance(result, compiler.CompileResult):
            raise refuse(result or f"{function.__name__} calls itself. Write it as a loop")
        return result

    def _compile(self, function: Any, arguments: tuple[Any, ...], is_entry: bool) -> Any:
        if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
            raise refuse("a generator or a coroutine cannot be compiled. Use plain handlers")
        guarded = not is_own(function) or "guarded" in vars(function)
        flags = compiler.Flags()
        flags.nrt = flags.no_cfunc_wrapper = True
        flags.no_compile = flags.no_cpython_wrapper = not is_entry
        flags.forceinline = not (is_entry or "out_of_line" in vars(function))
        flags.boundscheck = guarded
        flags.error_model = "python" if guarded else "numpy"
        contexts = cpu_target.typing_context, cpu_target.target_context
        local_types = _LOCAL_TYPES.get(function, {})
        return compiler.compile_extra(
            *contexts, function, arguments, None, flags, local_types, self.library, _Pipeline
        )

    def settle_payload(self) -> None:
        """The first send fixes the type of messages; `on_message`'s annotation must agree with it."""
        agent = type_of(typing.cast(kinds.Sequence, self.root.fields["agents"].kind).item)
        cls, net = agent.kind.cls, type_of(self.root.fields["net"].kind)
        declared = _annotation(cls.on_message)
        self.payload = _SCALARS.get(declared)
        for handler in ("on_slot_start", "on_start", "on_slot_end", "on_restart"):
            self.compile(getattr(cls, handler), (agent, net))
        self.compile(cls.on_timer, (agent, net, types.int64))
        self.payload = self.payload or _guess(declared)
        sent = np.ndarray if isinstance(self.payload, kinds.Array) else getattr(self.payload, "cls", None)
        if (declared is np.ndarray or hasattr(declared, "_fields")) and sent is not declared:
            code = cls.on_message.__code__
            error = refuse(
                f"on_message takes {declared.__name__}, but {describe(self.payload)} is sent. Make them agree"
            )
            problems[-1].file, problems[-1].line = code.co_filename, code.co_firstlineno
            raise error


def _annotation(handler: Any) -> Any:
    try:
        name = list(inspect.signature(handler).parameters)[3]
        hint = inspect.get_annotations(handler)[name]
        hint = eval(hint, handler.__globals__) if isinstance(hint, str) else hint
    except (IndexError, KeyError, NameError, AttributeError):
        return None
    return typing.get_origin(hint) or hint


def _guess(declared: Any) -> kinds.Kind:
    """The payload of an agent that never starts an exchange."""
    if hasattr(declared, "_fields"):
        hints = typing.get_type_hints(declared)
        parts = (hints.get(name) for name in declared._fields)
        return kinds.Tuple(declared, tuple(_guess(typing.get_origin(part) or part) for part in parts))
    return (
        kinds.Array(kinds.FLOAT, 1, True, True)
        if declared is np.ndarray
        else _SCALARS.get(declared, kinds.FLOAT)
    )


@global_compiler_lock
def compile_program(entry: Any, root: kinds.Object, key: str) -> Any:
    name = f"program_{key}"
    named = FunctionType(entry.__code__, entry.__globals__, name)
    named.__qualname__ = name
    Session.current = session = _Session(root, name)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", NumbaWarning)
            session.settle_payload()
            program = session.compile(named, (types.int64,) * 4, is_entry=True)
        # `print`, and errors that carry values, need the environment of the function that they are in.
        for environment in program._find_referenced_environments():
            program.codegen.set_env(environment.env_name, environment)
        return program
    except Exception as error:
        failure = CompileError(str(problem_in(error)))
        # Numba's own account stays within reach for debugging, but out of the traceback.
        failure.__dict__["numba_error"] = error
        raise failure from None
    finally:
        problems.clear()
