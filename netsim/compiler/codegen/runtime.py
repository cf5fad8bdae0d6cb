"""Reference counts and small allocations. Numba's own are atomic, cannot be inlined, and go to malloc."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from netsim.compiler.codegen.memory import TAKE_BLOCK, Memory, word
from netsim.compiler.codegen.types import POINTER, WORD

_BYTES = cgutils.voidptr_t
# Blocks of each multiple of 64 bytes, up to 2 KB, are kept for reuse in a chain of limited length.
_STEP_BITS, _SIZES, _LONGEST_CHAIN = 6, 33, 512
# The words of Numba's record of an allocation. Ours keep their size where a destructor's details would be.
_DESTRUCTOR, _SIZE_CLASS, _NEXT, _DEPTH, _ALLOCATOR = 1, 2, 3, 4, 5


def _defined(module: Any, name: str, returns: Any, given: Any) -> tuple[Memory, Any]:
    function = ir.Function(module, ir.FunctionType(returns, [given]), name)
    return Memory(None, ir.IRBuilder(function.append_basic_block())), function.args[0]


def _take_block(module: Any, chains: Any) -> None:
    memory, size = _defined(module, TAKE_BLOCK, POINTER, WORD)
    builder = memory.builder
    builder.function.attributes.add("noinline")
    number = builder.add(builder.lshr(size, word(_STEP_BITS)), word(1))
    is_small = builder.icmp_unsigned("<", number, word(_SIZES))
    size_class = builder.select(is_small, number, word(0))
    first = builder.load(chain := builder.gep(chains, [word(0), size_class]))
    with builder.if_then(cgutils.is_not_null(builder, first)):
        builder.store(builder.inttoptr(builder.load(memory.at(first, _NEXT)), POINTER), chain)
        builder.ret(first)
    allocate = ir.Function(module, ir.FunctionType(_BYTES, [WORD]), "NRT_Allocate")
    block = builder.bitcast(builder.call(allocate, [builder.shl(number, word(_STEP_BITS))]), POINTER)
    with builder.if_then(cgutils.is_not_null(builder, block)):
        builder.store(size_class, memory.at(block, _SIZE_CLASS))
        builder.store(word(0), memory.at(block, _ALLOCATOR))
    builder.ret(block)


def _give_back(module: Any, chains: Any) -> Any:
    memory, block = _defined(module, "netsim_give_back", ir.VoidType(), POINTER)
    builder = memory.builder
    builder.function.attributes.add("noinline")
    destructor, size_class = (builder.load(memory.at(block, each)) for each in (_DESTRUCTOR, _SIZE_CLASS))
    is_small = builder.icmp_unsigned("<", builder.sub(size_class, word(1)), word(_SIZES - 1))
    with builder.if_then(builder.and_(cgutils.is_null(builder, destructor), is_small)):
        first = builder.load(chain := builder.gep(chains, [word(0), size_class]))
        is_first = cgutils.is_null(builder, first)
        builder.store(word(0), memory.at(block, _DEPTH))
        depth = builder.load(memory.at(builder.select(is_first, block, first), _DEPTH))
        with builder.if_then(builder.icmp_signed("<", depth, word(_LONGEST_CHAIN))):
            builder.store(builder.add(depth, word(1)), memory.at(block, _DEPTH))
            builder.store(builder.ptrtoint(first, WORD), memory.at(block, _NEXT))
            builder.store(block, chain)
            builder.ret_void()
    free = ir.Function(module, ir.FunctionType(ir.VoidType(), [_BYTES]), "NRT_MemInfo_call_dtor")
    builder.call(free, [builder.bitcast(block, _BYTES)])
    builder.ret_void()
    return builder.function


def runtime_module(library: Any) -> Any:
    """Its functions take the place of Numba's. The interpreter's lock is held whenever they run."""
    module = library.create_ir_module("runtime")
    chains = cgutils.add_global_variable(module, ir.ArrayType(POINTER, _SIZES), "spare_blocks")
    chains.linkage, chains.initializer = "internal", chains.value_type(None)
    _take_block(module, chains)
    give_back = _give_back(module, chains)
    nobodys = cgutils.add_global_variable(module, WORD, "count_of_nothing")
    nobodys.linkage, nobodys.initializer = "internal", word(0)

    # With a branch here, LLVM copies the code before a handler's loop, and then fails to vectorise it.
    memory, given = _defined(module, "NRT_incref", ir.VoidType(), _BYTES)
    builder = memory.builder
    _count(
        memory, builder.select(cgutils.is_null(builder, given), nobodys, builder.bitcast(given, POINTER)), 1
    )
    builder.ret_void()

    memory, given = _defined(module, "NRT_decref", ir.VoidType(), _BYTES)
    builder = memory.builder
    with builder.if_then(cgutils.is_not_null(builder, given)):
        left = _count(memory, block := builder.bitcast(given, POINTER), -1)
        with builder.if_then(cgutils.is_null(builder, left)):
            builder.call(give_back, [block])
    builder.ret_void()
    return module


def _count(memory: Memory, block: Any, step: int) -> Any:
    count = memory.builder.add(memory.read(block, 0, "counts"), word(step))
    memory.write(block, 0, "counts", count)
    return count
