"""Generates a typed function's code. An error in a user's function names its line."""

from __future__ import annotations

import operator
import os
from typing import Any

from numba.core import cgutils, ir, ir_utils, lowering, postproc, typed_passes, types
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.callconv import CPUCallConv, excinfo_ptr_t
from numba.core.cpu import CPUContext

from netsim.compiler.codegen.calls import Routine, perform
from netsim.compiler.codegen.fusion import fuse
from netsim.compiler.codegen.inference import Typed, located, planned
from netsim.compiler.codegen.memory import Memory, keep_loops_plain
from netsim.compiler.codegen.refusal import Problem, Refused, unforeseen
from netsim.compiler.codegen.types import (
    COMPOSITE,
    NEVER,
    NUMBER,
    EitherType,
    Mirrored,
    ObjectType,
    SequenceType,
)
from netsim.compiler.inspection import is_own
from netsim.compiler.kinds import bytes_behind

_WRAPPING = {operator.add: "add", operator.sub: "sub", operator.mul: "mul"}


class _LocatingConvention(CPUCallConv):
    """Adds the file and the line to errors, since compiled code has no traceback."""

    def return_user_exc(
        self, builder: Any, error: Any, exc_args: Any = None, *rest: Any, **options: Any
    ) -> Any:
        lower = self.context.lowering
        is_users = builder is lower.builder and not is_own(lower.func_ir.func_id.func)
        if is_users and exc_args and len(exc_args) == 1 and isinstance(exc_args[0], str):
            exc_args = (f"{exc_args[0]} ({os.path.basename(lower.loc.filename)}, line {lower.loc.line})",)
        return super().return_user_exc(builder, error, exc_args, *rest, **options)

    def call_function(
        self, builder: Any, callee: Any, returns: Any, given: Any, values: Any, **_: Any
    ) -> Any:
        """Numba's own zeroes two slots on the stack, which an inlined function would do at each call."""
        with builder.goto_entry_block():
            result = builder.alloca(self.get_return_type(returns).pointee)
            error = builder.alloca(excinfo_ptr_t)
        arguments = self._get_arg_packer(given).as_arguments(builder, values)
        code = builder.call(callee, [result, error, *arguments])
        status = self._get_return_status(builder, code, builder.load(error))
        return status, self.context.get_returned_value(builder, returns, builder.load(result))


class _Context(CPUContext):
    is_guarded: bool
    call_conv = property(_LocatingConvention)

    @property
    def enable_boundscheck(self) -> bool:
        """Numba's own would give way to NUMBA_BOUNDSCHECK."""
        return self.is_guarded

    def cast(self, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
        if given == wanted or (isinstance(given, SequenceType) and isinstance(wanted, SequenceType)):
            return value
        if given == NEVER or given == types._undef_var:
            return self.get_constant_null(wanted)
        memory = Memory(self, builder)
        if isinstance(wanted, EitherType):
            if not isinstance(given, EitherType):
                return memory.as_either(wanted, [(given, cgutils.true_bit, value)])
            parts = zip(given.alternatives, memory.alternatives(given, value), strict=True)
            return memory.as_either(wanted, [(each, *part) for each, part in parts])
        if isinstance(given, COMPOSITE) and isinstance(wanted, COMPOSITE):
            values = cgutils.unpack_tuple(builder, value, len(given.types))
            items = zip(values, given.types, wanted.types, strict=True)
            return self.make_tuple(builder, wanted, [memory.cast(*item) for item in items])
        return super().cast(builder, value, given, wanted)


class _Lower(lowering.Lower):
    def lower_function_body(self) -> Any:
        if not self.flags.forceinline:
            self.function.attributes.add("noinline")
        arguments = self.call_conv.get_arguments(self.function)
        places = self.context.get_arg_packer(self.fndesc.argtypes)
        for given, value in zip(self.fndesc.argtypes, places._unflattener.unflatten(arguments), strict=True):
            if isinstance(given, ObjectType):
                value.attributes.dereferenceable, value.attributes.align = bytes_behind(given.kind), 8
        entry = super().lower_function_body()
        function = self.func_ir.func_id.func
        is_plumbing = is_own(function) and not function.__module__.startswith("netsim.compiler.")
        if is_plumbing and "long_loops" not in vars(function):
            self._keep_loops_plain()
        return entry

    def _keep_loops_plain(self) -> None:
        for loop in compute_cfg_from_blocks(self.func_ir.blocks).loops().values():
            header = self.blkmap[loop.header]
            ends = [
                block for block in self.function.blocks if header in getattr(block.terminator, "operands", ())
            ]
            keep_loops_plain(self.builder.module, ends)

    def init(self) -> None:
        super().init()
        self.context.lowering = self

    def lower_block(self, block: Any) -> None:
        """Numba's own prepares, for each statement, an account of errors that nobody reads."""
        self.pre_block(block)
        for statement in block.body:
            self.loc = statement.loc
            self.lower_inst(statement)
        self.post_block(block)

    def lower_inst(self, statement: Any) -> None:
        try:
            self._lower_statement(statement)
        except Exception as error:
            problems = error.args if isinstance(error, Refused) else [Problem(unforeseen(error))]
            raise Refused(
                *(located(each, statement.loc, self.func_ir.func_id.func) for each in problems)
            ) from error

    def _lower_statement(self, statement: Any) -> None:
        if (found := planned(statement, self.fndesc.typemap, self.context.is_guarded)) is None:
            if type(statement) is not ir.Assign:
                return super().lower_inst(statement)
            value = self.lower_assign(self.typeof(statement.target.name), statement)
            return self.storevar(value, statement.target.name)
        operation, operands = found
        call = statement.value if isinstance(statement, ir.Assign) else None
        if getattr(call, "op", "") == "call" and isinstance(callee := self.typeof(call.func.name), Routine):  # type: ignore[union-attr]
            signature = self.fndesc.calltypes[call]
            values = [self.loadvar(call.func.name)] * (callee.receiver is not None)  # type: ignore[union-attr]
            values += self.fold_call_args(callee, signature, call.args, None, call.kws)  # type: ignore[union-attr]
        else:
            values = [self.loadvar(each.name) for each in operands]
        memory = Memory(self.context, self.builder)
        value = perform(memory, operation, values)
        if call is not None:
            self.storevar(
                memory.cast(value, operation.returns, self.typeof(statement.target.name)),
                statement.target.name,
            )

    def lower_binop(self, result_type: Any, expr: Any, function: Any) -> Any:
        signature = self.fndesc.calltypes[expr]
        if not all(isinstance(each, NUMBER) for each in signature.args):
            return super().lower_binop(result_type, expr, function)
        values = [self._cast_var(*each) for each in zip((expr.lhs, expr.rhs), signature.args, strict=True)]
        if isinstance(signature.return_type, types.Integer) and function in _WRAPPING:
            # Unlike Numba's own arithmetic this may wrap around, which the random function relies on.
            value = getattr(self.builder, _WRAPPING[function])(*values)
        else:
            value = self.context.get_function(function, signature)(self.builder, values)
        return self.context.cast(self.builder, value, signature.return_type, result_type)

    def lower_getitem(self, result_type: Any, expr: Any, owner: Any, index: Any, signature: Any) -> Any:
        if not isinstance(self.typeof(owner.name), Mirrored):
            return super().lower_getitem(result_type, expr, owner, index, signature)
        values = self.loadvar(owner.name), self._cast_var(index, types.int64)
        value = self.context.get_function(operator.getitem, signature)(self.builder, values)
        return self.context.cast(self.builder, value, signature.return_type, result_type)


class _Lowering(typed_passes.NativeLowering):
    lowering_class = _Lower


def lower(typed: Typed) -> Any:
    """Add the function to the program's library, and return Numba's CompileResult."""
    state = typed.state
    if typed.is_guarded:
        fuse(state)
    # This context is already the function's own copy.
    state.targetctx.__class__, state.targetctx.is_guarded = _Context, typed.is_guarded
    typed_passes.PreLowerStripPhis()._strip_phi_nodes(state.func_ir)
    state.func_ir._definitions = ir_utils.build_definitions(state.func_ir.blocks)
    state.func_ir._reset_analysis_variables()
    if any(
        state.targetctx.data_model_manager[each].contains_nrt_meminfo() for each in {*state.typemap.values()}
    ):
        postproc.PostProcessor(state.func_ir).run(emit_dels=True)
    _Lowering().run_pass(state)
    typed_passes.NoPythonBackend().run_pass(state)
    return state.cr
