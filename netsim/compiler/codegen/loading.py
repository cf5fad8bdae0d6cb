"""Turns a compiled program into data and back. Loading needs only a small part of Numba."""

from typing import Any

import llvmlite.binding
import numba
from numba.core import config
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import _nrt_python, rtsys

from netsim.compiler import numpy_parts
from netsim.core.errors import CompileError

MemInfo = _nrt_python._MemInfo


def toolchain() -> str:
    """All about Numba and the processor that shapes machine code."""
    if config.DISABLE_JIT:
        raise CompileError("NUMBA_DISABLE_JIT is set, so nothing can be compiled. Unset it.")
    if config.USING_SVML:
        raise CompileError("Intel's SVML rounds differently from Python. Set NUMBA_DISABLE_INTEL_SVML=1.")
    settings = [
        (name, value)
        for name, value in sorted(vars(config).items())
        if name.isupper() and isinstance(value, int | str) and "THREAD" not in name and "CACHE" not in name
    ]
    processor = cpu_target.target_context.codegen().magic_tuple()
    return repr((numba.__version__, llvmlite.__version__, settings, processor))


def provide(symbol: str) -> None:
    """Let machine code refer to a part of NumPy by this name."""
    llvmlite.binding.add_symbol(symbol, numpy_parts.address_of(symbol))


@global_compiler_lock
def reduce(code: Any) -> Any:
    """None if the code holds addresses that are only good in this process."""
    if code.library.has_dynamic_globals:
        return None
    return code._replace(type_annotation="")._reduce()


@global_compiler_lock
def rebuild(parts: Any, symbols: list[str]) -> Any:
    for name in symbols:
        provide(name)
    rtsys.initialize(cpu_target.target_context)
    return CompileResult._rebuild(cpu_target.target_context, *parts)
