"""What a function's bytecode says, wherever and however it was compiled."""

from __future__ import annotations

import dis
import inspect
from bisect import bisect_left
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from netsim.core.errors import InputError
from netsim.scenario.module_search import find_beside

_FLAGS = inspect.CO_VARARGS | inspect.CO_VARKEYWORDS | inspect.CO_GENERATOR | inspect.CO_COROUTINE
_PADDING = {"NOP", "EXTENDED_ARG", "PUSH_NULL"}


def meaning_of(code: CodeType) -> tuple[Any, ...]:
    """Python compiles `np.zeros()` in another way if it sees the import, as it does under `%%time`."""
    bytecode: Any = dis.Bytecode(code)
    steps = [step for step in bytecode if step.opname not in _PADDING]
    offsets = [step.offset for step in steps]

    def operand(step: dis.Instruction) -> Any:
        if step.opcode in dis.hasjrel:
            return bisect_left(offsets, step.argval)
        return step.argval if step.opcode in dis.hasname else step.arg

    handlers = tuple(
        (*(bisect_left(offsets, offset) for offset in (entry.start, entry.end, entry.target)), entry.lasti)
        for entry in bytecode.exception_entries
    )
    program = tuple((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), operand(step)) for step in steps)
    counts = code.co_argcount, code.co_posonlyargcount, code.co_kwonlyargcount, code.co_flags & _FLAGS
    return program, handlers, code.co_consts, counts, code.co_varnames, code.co_freevars, code.co_cellvars


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def globals_read_by(function: FunctionType) -> Iterator[str]:
    before: deque[Any] = deque([0, 0], maxlen=2)
    for step in _instructions(function.__code__):
        if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
            yield step.argval
        # An import comes after its level and its names.
        elif step.opname == "IMPORT_NAME" and (before[0] or find_beside(step.argval.split(".")[0], Path())):
            raise InputError(
                f"{function.__qualname__} imports {step.argval or 'a module of yours'} as it runs, where a "
                "study can neither hash it nor send it. Import it at the top of your file or cell"
            )
        if step.opname != "EXTENDED_ARG":
            before.append(step.argval)
