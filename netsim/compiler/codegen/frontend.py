"""Bytecode to Numba's IR, with comprehensions, generators and inner functions written out in place."""

from __future__ import annotations

import dis
from collections import Counter
from types import CellType, FunctionType
from typing import Any

from numba.core import bytecode, ir, ir_utils
from numba.core.interpreter import Interpreter

from netsim.compiler.codegen import generators
from netsim.compiler.codegen.refusal import Problem, Refused
from netsim.compiler.codegen.statements import (
    definition,
    drop_unreachable,
    drop_unread,
    is_expression,
    reads,
    statements,
)

_UNSUPPORTED = {
    **dict.fromkeys(("STORE_GLOBAL", "DELETE_GLOBAL"), "a global cannot be assigned. Keep it in the world"),
    **dict.fromkeys(
        ("MATCH_CLASS", "MATCH_SEQUENCE", "MATCH_MAPPING"), "`match` cannot be compiled. Use isinstance"
    ),
    **dict.fromkeys(
        ("BUILD_SET", "SET_ADD"), "a set cannot be compiled. Use a dict, with None as each value"
    ),
    **dict.fromkeys(("BEFORE_WITH", "LOAD_SPECIAL"), "`with` cannot be compiled. Leave it out"),
    "UNPACK_EX": "a starred target cannot be compiled. Use indexes",
    "IMPORT_NAME": "an import cannot be compiled. Move it to the top of the file",
    "DELETE_FAST": "`del` of a variable cannot be compiled. Leave it out",
    "DELETE_ATTR": "`del` of an attribute cannot be compiled. Set it to None",
    "DICT_UPDATE": "** in a dict cannot be compiled. Use update()",
}


class _Interpreter(Interpreter):
    def _remove_unused_temporaries(self) -> None:
        """Numba's own goes on to rename temporaries, and loses those that `:=` uses twice."""
        unused, block = self.assigner.unused_dests, self.current_block
        block.body = [
            each
            for each in block.body
            if not (isinstance(each, ir.Assign) and each.target.is_temp and each.target.name in unused)
        ]

    def op_LIST_EXTEND(self, inst: Any, target: Any, value: Any, extendvar: Any, res: Any) -> None:
        self.store(ir.Expr.getattr(self.get(target), "extend", self.loc), extendvar)
        self.store(ir.Expr.call(self.get(extendvar), (self.get(value),), (), self.loc), res)


def _without_super_instructions(code: Any) -> None:
    """Since Python 3.12 `super().name` is an instruction that Numba lacks. It is read as `super.name`."""
    listed = [each for each in code.table.values() if each.opname not in ("CACHE", "EXTENDED_ARG", "NOP")]
    for index, each in enumerate(listed):
        if each.opname == "LOAD_SUPER_ATTR" and not each.arg & 2:
            for changed, name in (
                (listed[index - 2], "NOP"),
                (listed[index - 1], "NOP"),
                (each, "LOAD_ATTR"),
            ):
                changed.opname, changed.opcode = name, dis.opmap[name]
            each.arg = each.arg >> 2 << 1 | each.arg & 1


def _obstacles(function: FunctionType) -> list[Problem]:
    code, found = function.__code__, []
    for each in dis.get_instructions(code):
        text = _UNSUPPORTED.get(each.opname)
        if each.opname in ("STORE_DEREF", "DELETE_DEREF") and each.argval in code.co_freevars:
            text = f"`{each.argval}` belongs to an outer function, and cannot be assigned. Use an attribute"
        if text:
            line = each.positions and each.positions.lineno
            found.append(Problem(text, code.co_filename, line or code.co_firstlineno))
    return found


def _skip_temporaries(func_ir: Any) -> None:
    """Turn `$t = f(); x = $t` into `x = f()`, which is less to compile."""
    uses = Counter(name for each in statements(func_ir, ir.Inst) for name in reads(each))
    for block in func_ir.blocks.values():
        body: list[Any] = []
        for each in block.body:
            source = each.value if isinstance(each, ir.Assign) and isinstance(each.value, ir.Var) else None
            is_single = source is not None and source.is_temp and uses[source.name] == 1
            if is_single and body and isinstance(body[-1], ir.Assign) and body[-1].target == source:
                body[-1].target = each.target
            else:
                body.append(each)
        block.body = body


def translate(function: FunctionType, is_users: bool) -> Any:
    if is_users and (problems := _obstacles(function)):
        raise Refused(*problems)
    if hasattr(function, "__wrapped__"):
        # Numba would take the names of the parameters from the function that is wrapped.
        function = FunctionType(function.__code__, function.__globals__, None, None, function.__closure__)
    identity = bytecode.FunctionIdentity.from_function(function)
    code = bytecode.ByteCode(identity)
    _without_super_instructions(code)
    if all(each.opname != "PUSH_EXC_INFO" for each in code.table.values()):
        # There is no `try`. Since Python 3.12 Numba takes a comprehension with an `if` for one.
        code.exception_entries = ()
    func_ir = _Interpreter(identity).interpret(code)
    _skip_temporaries(func_ir)
    func_ir._definitions = ir_utils.build_definitions(func_ir.blocks)
    if any(is_expression(each.value, "make_function") for each in statements(func_ir)):
        while _inline_one(func_ir):
            func_ir._definitions = ir_utils.build_definitions(func_ir.blocks)
        drop_unreachable(func_ir)
        drop_unread(func_ir)
        func_ir.blocks = ir_utils.rename_labels(func_ir.blocks)
    return func_ir


def _inline_one(func_ir: Any) -> bool:
    for block in func_ir.blocks.values():
        for statement in block.find_insts(ir.Assign):
            call = statement.value
            if not is_expression(call, "call") or call.kws or call.vararg or call.varkwarg:
                continue
            made = definition(func_ir, call.func)
            if not is_expression(made, "make_function") or len(call.args) != made.code.co_argcount:
                continue
            blocks = _blocks_of(func_ir, made, call.args, block.scope)
            if any(
                isinstance(each.value, ir.Yield) for b in blocks.values() for each in b.find_insts(ir.Assign)
            ):
                if (place := generators.consume(func_ir, block, statement, blocks)) is None:
                    continue
                block, statement = place
            _splice(func_ir, block, statement, blocks)
            return True
    return False


def _blocks_of(func_ir: Any, made: Any, arguments: list[Any], scope: Any) -> dict[int, Any]:
    """The blocks of an inner function, with labels and variables of their own in the outer one."""
    cells = tuple(CellType(None) for _ in made.code.co_freevars)
    inner = translate(FunctionType(made.code, func_ir.func_id.func.__globals__, None, None, cells), True)
    blocks = ir_utils.add_offset_to_labels(inner.blocks, max(func_ir.blocks) + 1)
    names = {each.name for statement in statements(inner, ir.Inst) for each in statement.list_vars()}
    prefix = f"inner{max(func_ir.blocks)}_"
    renamed = {name: "$" * name.startswith("$") + prefix + name.lstrip("$") for name in sorted(names)}
    ir_utils.replace_vars(blocks, {old: scope.redefine(new, made.loc) for old, new in renamed.items()})
    closure = definition(func_ir, made.closure).items if made.closure else []
    for block in blocks.values():
        block.scope = scope
        for statement in block.find_insts(ir.Assign):
            if isinstance(statement.value, ir.Arg):
                statement.value = arguments[statement.value.index]
            elif isinstance(statement.value, ir.FreeVar):
                outer = definition(func_ir, cell := closure[statement.value.index])
                statement.value = outer if isinstance(outer, ir.FreeVar) and cell.is_temp else cell
    return blocks


def _splice(func_ir: Any, block: Any, call: Any, blocks: dict[int, Any]) -> None:
    """Put these blocks in the place of a statement, whose target is given what they return."""
    index, after = next(n for n, each in enumerate(block.body) if each is call), max(blocks) + 1
    func_ir.blocks[after] = rest = ir.Block(block.scope, block.loc)
    block.body, rest.body = [*block.body[:index], ir.Jump(min(blocks), call.loc)], block.body[index + 1 :]
    for inner in blocks.values():
        for statement in inner.find_insts(ir.Assign):
            if is_expression(statement.value, "cast"):
                statement.value = statement.value.value
        if isinstance(last := inner.terminator, ir.Return):
            inner.body[-1:] = [ir.Assign(last.value, call.target, last.loc), ir.Jump(after, last.loc)]
    func_ir.blocks.update(blocks)
