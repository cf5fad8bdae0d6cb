"""Code that reads and writes mirrored values."""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.np.arrayobj import populate_array

from netsim.compiler import kinds
from netsim.compiler.codegen.types import POINTER, WORD, EitherType, form_of, type_of
from netsim.compiler.kinds import CAPACITY, DATA, OWNED, SIZE, Kind, describe

TAKE_BLOCK = "netsim_take_block"
_ALIGNMENT = 64
_BYTES = ir.IntType(8).as_pointer()


def word(value: int) -> Any:
    return ir.Constant(WORD, value)


class Memory:
    """Accesses carry a `region`. LLVM is told that different regions never overlap; None never changes."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context = context
        self.builder = builder

    def _tag(self, access: Any, region: str | None) -> Any:
        module = self.builder.module
        if region is None:
            access.set_metadata("invariant.load", module.add_metadata([]))
        node = module.add_metadata([region or "constants", module.add_metadata(["netsim"]), word(0)])
        access.set_metadata("tbaa", module.add_metadata([node, node, word(0)]))
        return access

    def at(self, pointer: Any, offset: Any) -> Any:
        return self.builder.gep(pointer, [word(offset) if isinstance(offset, int) else offset], inbounds=True)

    def read(self, pointer: Any, offset: int, region: str | None, llvm_type: Any = WORD) -> Any:
        place = self.builder.bitcast(self.at(pointer, offset), llvm_type.as_pointer())
        return self._tag(self.builder.load(place), region)

    def write(self, pointer: Any, offset: int, region: str | None, value: Any) -> None:
        place = self.builder.bitcast(self.at(pointer, offset), value.type.as_pointer())
        self._tag(self.builder.store(value, place), region or "constants")

    def fail_if(self, condition: Any, error: type[Exception], message: str) -> None:
        with self.builder.if_then(condition, likely=False):
            self.context.call_conv.return_user_exc(self.builder, error, (message,))

    def guard(self, condition: Any, error: type[Exception], message: str) -> None:
        """Raise in users' code. netsim's own is trusted."""
        if self.context.is_guarded:
            self.fail_if(condition, error, message)

    def cast(self, value: Any, given: Any, wanted: Any) -> Any:
        return self.context.cast(self.builder, value, given, wanted)

    def alternatives(self, either: EitherType, value: Any) -> list[tuple[Any, Any]]:
        """For each alternative, whether the value is that one, and the value as that one."""
        part = self.builder.extract_value
        return [(part(value, 2 * n), part(value, 2 * n + 1)) for n in range(len(either.alternatives))]

    def as_either(self, either: EitherType, parts: Any) -> Any:
        """Put together a value from some of its alternatives, each a type, a flag and a value."""
        result, forms = self.context.get_constant_null(either), list(map(form_of, either.alternatives))
        for given, holds, value in parts:
            number = forms.index(form_of(given))
            result = self.builder.insert_value(result, holds, 2 * number)
            result = self.builder.insert_value(
                result, self.cast(value, given, either.alternatives[number]), 2 * number + 1
            )
        return result

    def load(self, kind: Kind, pointer: Any, region: str | None, is_there: bool = True) -> Any:
        """The value at `pointer`, with no new reference. An alternative may not be there, but all zeros."""
        if kind == kinds.BOOL:
            return self.builder.icmp_signed("!=", self.read(pointer, 0, region), word(0))
        if isinstance(kind, kinds.Scalar):
            return self.read(pointer, 0, region, self.context.get_value_type(type_of(kind)))
        if isinstance(kind, kinds.Array):
            return self._load_array(kind, pointer, region)
        if isinstance(kind, kinds.Tuple):
            parts = [self.load(part, place, region, is_there) for part, place in self.parts(kind, pointer)]
            return self.context.make_tuple(self.builder, type_of(kind), parts)
        if isinstance(kind, kinds.Either):
            flags, builder = self.read(pointer, 0, region), self.builder
            parts = [
                (
                    type_of(part),
                    builder.icmp_signed("==", flags, word(1 << n)),
                    self.load(part, place, region, False),
                )
                for n, (part, place) in enumerate(self.parts(kind, pointer))
            ]
            return self.as_either(type_of(kind), parts)
        if isinstance(kind, kinds.Nothing):
            return self.context.get_dummy_value()
        if isinstance(kind, kinds.Sequence) and not kind.grows:
            return pointer
        address = self.read(pointer, 0, region, POINTER)
        if is_there:
            # LLVM may then read through it ahead of a loop that would do so only now and then.
            for name, size in (("dereferenceable", kinds.bytes_behind(kind)), ("align", 8)):
                address.set_metadata(name, self.builder.module.add_metadata([word(size)]))
        return address

    def parts(self, kind: kinds.Tuple | kinds.Either, pointer: Any) -> list[tuple[Kind, Any]]:
        return [(part, self.at(pointer, offset)) for part, offset in kinds.placed_parts(kind)]

    def _load_array(self, kind: kinds.Array, pointer: Any, region: str | None) -> Any:
        array = self.context.make_array(type_of(kind))(self.context, self.builder)
        shape = [self.read(pointer, kind.replaced + 1 + axis, region) for axis in range(kind.ndim)]
        strides = [size := word(1 if kind.item == kinds.BOOL else 8)]
        for extent in reversed(shape[1:]):
            strides.insert(0, self.builder.mul(strides[0], extent))
        data = self.read(pointer, int(kind.replaced), region, array.data.type)
        owner = self.read(pointer, 0, region, array.meminfo.type) if kind.replaced else None
        populate_array(array, data, shape, strides[: kind.ndim], size, owner)
        return array._getvalue()

    def store(self, kind: Kind, pointer: Any, region: str | None, value: Any) -> None:
        """Write a value of the kind's own type, with no regard to references."""
        builder = self.builder
        if isinstance(kind, kinds.Scalar):
            self.write(pointer, 0, region, builder.zext(value, WORD) if kind == kinds.BOOL else value)
        elif isinstance(kind, kinds.Array):
            array = self.context.make_array(type_of(kind))(self.context, builder, value)
            parts = [array.meminfo, array.data, *cgutils.unpack_tuple(builder, array.shape, kind.ndim)]
            for offset, part in enumerate(parts[not kind.replaced :]):
                self.write(pointer, offset, region, part)
        elif isinstance(kind, kinds.Tuple):
            for index, (part, place) in enumerate(self.parts(kind, pointer)):
                self.store(part, place, region, builder.extract_value(value, index))
        elif isinstance(kind, kinds.Either):
            either, flags = type_of(kind), word(0)
            found = dict(zip(either.alternatives, self.alternatives(either, value), strict=True))
            for number, (part, place) in enumerate(self.parts(kind, pointer)):
                holds, as_part = found[type_of(part)]
                flags = builder.select(holds, word(1 << number), flags)
                self.store(part, place, region, as_part)
            self.write(pointer, 0, region, flags)
        elif kind != kinds.NONE:
            self.write(pointer, 0, region, value)

    def put(self, kind: Kind, pointer: Any, region: str | None, value: Any, given: Any) -> None:
        """Store a value where there was none."""
        self.context.nrt.incref(self.builder, given, value)
        self.store(kind, pointer, region, self.cast(value, given, type_of(kind)))

    def replace(self, kind: Kind, pointer: Any, region: str | None, value: Any, given: Any) -> None:
        old = self.load(kind, pointer, region)
        self.put(kind, pointer, region, value, given)
        self.context.nrt.decref(self.builder, type_of(kind), old)

    def allocate(self, size: Any, destructor: Any = None) -> Any:
        """The address of `size` bytes that start with a count of one reference, as Numba's runtime has it."""
        builder = self.builder
        take = cgutils.get_or_insert_function(builder.module, ir.FunctionType(POINTER, [WORD]), TAKE_BLOCK)
        block = builder.call(take, [size])
        self.fail_if(cgutils.is_null(builder, block), MemoryError, "out of memory")
        self.write(block, 0, "counts", word(1))
        builder.store(
            word(0) if destructor is None else builder.ptrtoint(destructor, WORD), self.at(block, 1)
        )
        builder.store(builder.ptrtoint(block, WORD), self.at(block, 3))
        return block

    def new_array(self, array_type: Any, shape: list[Any]) -> Any:
        """A C-ordered array, for a shape whose size is known to be within bounds."""
        builder, size = self.builder, word(1 if array_type.dtype == types.boolean else 8)
        strides = [size]
        for extent in reversed(shape):
            strides.insert(0, builder.mul(strides[0], extent))
        block = self.allocate(builder.add(strides[0], word(8 * kinds.COUNT_WORDS + _ALIGNMENT)))
        start = builder.add(builder.ptrtoint(block, WORD), word(8 * kinds.COUNT_WORDS + _ALIGNMENT))
        start = builder.and_(start, word(-_ALIGNMENT))
        builder.store(start, self.at(block, 3))
        builder.store(strides[0], self.at(block, 4))
        array = self.context.make_array(array_type)(self.context, builder)
        data, owner = builder.inttoptr(start, array.data.type), builder.bitcast(block, _BYTES)
        return populate_array(array, data, shape, strides[1:], size, owner)

    def array(self, array_type: Any, value: Any) -> Any:
        return self.context.make_array(array_type)(self.context, self.builder, value)

    def field(self, kind: kinds.Object, pointer: Any, name: str) -> tuple[Kind, Any, str | None]:
        offset, field_kind, assigned, _ = kind.fields[name]
        return field_kind, self.at(pointer, offset), f"{kind.cls.__name__}.{name}" if assigned else None


class Sequence:
    """A list's header, while code is generated."""

    def __init__(self, memory: Memory, kind: kinds.Sequence, header: Any) -> None:
        self.memory, self.builder, self.kind = memory, memory.builder, kind
        self.header = memory.at(header, kind.header_start)
        self.region = f"items of {kind.table or describe(kind.item)}" if kind.writable else None
        self.header_region = f"list of {describe(kind.item)}" if kind.grows else None

    def get(self, part: int) -> Any:
        region = self.header_region and f"{self.header_region}.{part}"
        return self.memory.read(self.header, part, region, POINTER if part == DATA else WORD)

    def set(self, part: int, value: Any) -> None:
        self.memory.write(self.header, part, f"{self.header_region}.{part}", value)

    def size(self) -> Any:
        return self.get(SIZE)

    def place(self, index: Any) -> Any:
        return self.memory.at(self.get(DATA), self.builder.mul(index, word(self.kind.item.words)))

    def item(self, index: Any) -> Any:
        return self.memory.load(self.kind.item, self.place(index), self.region)

    def checked(self, index: Any) -> Any:
        """In users' code, `index` as Python reads it."""
        if not self.memory.context.is_guarded:
            return index
        builder, size = self.builder, self.size()
        before = builder.block
        with builder.if_then(builder.icmp_unsigned(">=", index, size), likely=False):
            from_end = builder.add(index, size)
            self.memory.fail_if(builder.icmp_unsigned(">=", from_end, size), IndexError, "index out of range")
            wrapped = builder.block
        result = builder.phi(WORD)
        result.add_incoming(index, before)
        result.add_incoming(from_end, wrapped)
        return result

    def resize(self, size: Any) -> None:
        builder = self.builder
        with builder.if_then(builder.icmp_signed(">", size, self.get(CAPACITY)), likely=False):
            capacity = builder.add(builder.add(size, builder.lshr(size, word(1))), word(8))
            old, stride = builder.bitcast(self.get(DATA), _BYTES), word(8 * self.kind.item.words)
            owned = builder.icmp_signed("!=", self.get(OWNED), word(0))
            signature = ir.FunctionType(_BYTES, [_BYTES, WORD])
            reallocate = cgutils.get_or_insert_function(builder.module, signature, "PyMem_RawRealloc")
            new = builder.call(
                reallocate, [builder.select(owned, old, _BYTES(None)), builder.mul(capacity, stride)]
            )
            self.memory.fail_if(cgutils.is_null(builder, new), MemoryError, "out of memory")
            with builder.if_then(builder.not_(owned)):
                cgutils.raw_memcpy(builder, new, old, self.size(), stride)
            self.set(DATA, builder.bitcast(new, POINTER))
            self.set(CAPACITY, capacity)
            self.set(OWNED, word(1))
        self.set(SIZE, size)


class _LoopIdentity(ir.MDValue):
    """LLVM wants a loop's metadata to refer to itself."""

    def __init__(self, module: Any, hints: list[Any]) -> None:
        super().__init__(module, [self, *hints], name=str(len(module.metadata)))

    __hash__, __eq__ = object.__hash__, object.__eq__


def _hint(module: Any, ends: list[Any], hints: dict[str, Any]) -> None:
    nodes = [module.add_metadata([f"llvm.loop.{name}", *values]) for name, values in hints.items()]
    identity = _LoopIdentity(module, nodes)
    for block in ends:
        if block.terminator is not None:
            block.terminator.set_metadata("llvm.loop", identity)


def keep_loops_plain(module: Any, ends: list[Any]) -> None:
    """Unrolling the short or rare loops that end in these blocks would gain nothing, and slow the compile."""
    _hint(module, ends, {"unroll.disable": (), "isvectorized": (cgutils.int32_t(1),)})


def vectorise_simply(module: Any, ends: list[Any]) -> None:
    """One vector at a time, and the last with a mask. LLVM's own way suits thousands of numbers only."""
    hints = {"interleave.count": (cgutils.int32_t(1),), "vectorize.predicate.enable": (cgutils.true_bit,)}
    _hint(module, ends, hints | {"unroll.disable": ()})
