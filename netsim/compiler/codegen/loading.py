"""Turns a compiled program into data and back. Loading needs only a small part of Numba."""

from typing import Any

from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import _nrt_python, rtsys

MemInfo = _nrt_python._MemInfo


@global_compiler_lock
def reduce(program: Any) -> Any:
    """None if the code holds addresses that are only good in this process."""
    if program.library.has_dynamic_globals:
        return None
    return program._replace(type_annotation="")._reduce()


@global_compiler_lock
def rebuild(parts: Any) -> Any:
    rtsys.initialize(cpu_target.target_context)
    return CompileResult._rebuild(cpu_target.target_context, *parts)
