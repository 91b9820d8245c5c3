"""LLVM vectors of any width, and their way to and from a kernel's arrays."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

from llvmlite import ir

from parallgo.base.dtypes import BOOL, DType
from parallgo.ir.kernel import Indexing, Kernel

Value: TypeAlias = Any
# One vector for each member; lane k of all of them is one element.
Elements: TypeAlias = list[Value]

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
# Non-temporal stores are slower than ordinary ones unless each fills a whole cache line.
CACHE_LINE = 64


class Lanes(NamedTuple):
    """`width` positions from `index` on, of which the first `count_present` exist, or else all."""

    width: int
    index: Value = None
    count_present: Value = None
    # Whether they are known to hold neither the first index of the launch nor its last.
    are_inner: bool = False


def register_type(dtype: DType) -> Any:
    if dtype.kind == "f":
        return ir.FloatType() if dtype.itemsize == 4 else ir.DoubleType()
    return I1 if dtype == BOOL else ir.IntType(8 * dtype.itemsize)


def memory_type(dtype: DType) -> Any:
    return I8 if dtype == BOOL else register_type(dtype)


def suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def numbered(kind: Any, width: int) -> Value:
    return ir.Constant(ir.VectorType(kind, width), list(range(width)))


class Memory:
    def __init__(self, builder: Any, kernel: Kernel, addresses: Sequence[Value]) -> None:
        self.builder = builder
        self.kernel = kernel
        self.addresses = addresses

    def shuffle(self, first: Value, lanes: Iterable[int], second: Value | None = None) -> Value:
        picks = list(lanes)
        mask = ir.Constant(ir.VectorType(I32, len(picks)), picks if any(picks) else None)
        return self.builder.shuffle_vector(first, first if second is None else second, mask)

    def splat(self, scalar: Value, width: int) -> Value:
        single = ir.Constant(ir.VectorType(scalar.type, 1), ir.Undefined)
        single = self.builder.insert_element(single, scalar, I32(0))
        return single if width == 1 else self.shuffle(single, [0] * width)

    def intrinsic(self, name: str, returns: Any, *args: Value) -> Value:
        module = self.builder.module
        if name not in module.globals:
            ir.Function(module, ir.FunctionType(returns, [arg.type for arg in args]), name)
        return self.builder.call(module.globals[name], args)

    def pointer(self, address: Value, kind: Any, index: Value = None) -> Value:
        first = self.builder.inttoptr(address, kind.as_pointer())
        return first if index is None else self.builder.gep(first, [index])

    def plus(self, value: Value, number: int) -> Value:
        return self.builder.add(value, I64(number))

    def below(self, numbers: Value, count: Value) -> Value:
        limit = self.splat(self.builder.trunc(count, I32), numbers.type.count)
        return self.builder.icmp_signed("<", numbers, limit)

    def padded(self, vector: Value, lanes: Lanes) -> Value:
        """The vector with its first lane in place of those that do not exist."""
        if lanes.count_present is None:
            return vector
        first = self.shuffle(vector, [0] * lanes.width)
        return self.builder.select(self.present(lanes), vector, first)

    def slot_type(self, slot: int) -> Any:
        return memory_type(self.kernel.slots[slot].dtype)

    def element_address(self, slot: int, index: Value, width: int) -> Value:
        """The lowest address of `width` elements from `index` on."""
        spec = self.kernel.slots[slot]
        last = index if spec.indexing is Indexing.FORWARD else self.plus(index, width - 1)
        offset = self.builder.mul(last, I64(spec.indexing * spec.dtype.itemsize))
        return self.builder.add(self.addresses[slot], offset)

    def read_contiguous(self, slot: int, lanes: Lanes, address: Value = None) -> Value:
        """From the slot's own array, or else from `address`."""
        builder, pointer = self.builder, self._vector_pointer(slot, lanes, address)
        if lanes.count_present is None:
            return self._oriented(builder.load(pointer, align=1), slot)
        vector, results = pointer.type.pointee, []
        with builder.if_else(self.is_whole(lanes)) as (whole, partial):
            with whole:
                read = builder.load(pointer, align=1)
                results.append((self._oriented(read, slot), builder.block))
            with partial:
                mask = self._oriented(self.present(lanes), slot)
                read = self.masked_load(pointer, mask)
                results.append((self.padded(self._oriented(read, slot), lanes), builder.block))
        result = builder.phi(vector)
        for incoming in results:
            result.add_incoming(*incoming)
        return result

    def masked_load(self, pointer: Value, mask: Value) -> Value:
        vector = pointer.type.pointee
        name = f"llvm.masked.load.{suffix(vector)}.p0"
        return self.intrinsic(name, vector, pointer, I32(1), mask, vector(None))

    def write_contiguous(
        self, slot: int, lanes: Lanes, value: Value, nontemporal: Value | None
    ) -> None:
        value, pointer = self._oriented(value, slot), self._vector_pointer(slot, lanes)
        if lanes.count_present is None:
            self._write_whole(value, pointer, nontemporal)
            return
        with self.builder.if_else(self.is_whole(lanes)) as (whole, partial):
            with whole:
                self._write_whole(value, pointer, nontemporal)
            with partial:
                mask = self._oriented(self.present(lanes), slot)
                name = f"llvm.masked.store.{suffix(value.type)}.p0"
                self.intrinsic(name, ir.VoidType(), value, pointer, I32(1), mask)

    def prefetch(self, index: Value, width: int, level: int) -> None:
        """Prefetches these elements' inputs into that level of cache. They need not exist."""
        for slot in self.kernel.contiguous_reads:
            lowest = self.element_address(slot, index, width)
            self.prefetch_from(lowest, width * self.kernel.slots[slot].dtype.itemsize, level)

    def prefetch_from(self, address: Value, nbytes: int, level: int) -> None:
        for line in range(0, nbytes, CACHE_LINE):
            self.prefetch_line(self.pointer(self.plus(address, line), I8), level)

    def prefetch_line(self, place: Value, level: int) -> None:
        self.intrinsic("llvm.prefetch.p0", ir.VoidType(), place, I32(0), I32(4 - level), I32(1))

    def any(self, lanes: Value) -> Value:
        mask = ir.IntType(lanes.type.count)
        return self.builder.icmp_unsigned("!=", self.builder.bitcast(lanes, mask), mask(0))

    def reserve(self, kind: Any, count: int = 1) -> Value:
        """Stack memory, in the entry block so that LLVM can keep it in registers."""
        block = self.builder.block
        self.builder.position_at_start(self.builder.function.entry_basic_block)
        pointer = self.builder.alloca(kind, None if count == 1 else count)
        self.builder.position_at_end(block)
        return pointer

    def _write_whole(self, value: Value, pointer: Value, nontemporal: Value | None) -> None:
        builder = self.builder
        if nontemporal is None:
            builder.store(value, pointer, 1)
            return
        with builder.if_else(nontemporal) as (uncached, cached):
            with uncached:
                # The empty statements keep LLVM from merging the two branches' stores.
                self._opaque()
                store = builder.store(value, pointer, CACHE_LINE)
                store.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))
                self._opaque()
            with cached:
                builder.store(value, pointer, 1)

    def present(self, lanes: Lanes) -> Value:
        return self.below(numbered(I32, lanes.width), lanes.count_present)

    def is_whole(self, lanes: Lanes) -> Value:
        return self.builder.icmp_signed("==", lanes.count_present, I64(lanes.width))

    def _oriented(self, vector: Value, slot: int) -> Value:
        if self.kernel.slots[slot].indexing is not Indexing.BACKWARD:
            return vector
        return self.shuffle(vector, reversed(range(vector.type.count)))

    def _vector_pointer(self, slot: int, lanes: Lanes, address: Value = None) -> Value:
        address = address or self.element_address(slot, lanes.index, lanes.width)
        return self.pointer(address, ir.VectorType(self.slot_type(slot), lanes.width))

    def _opaque(self) -> None:
        self.builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)


class Variable:
    """Values that change in a loop.

    A vector of one lane is held as its element. Otherwise LLVM 20 makes that change itself, and
    swaps the operands of the loop's operation as it does.
    """

    def __init__(self, memory: Memory, initial: list[Value]) -> None:
        self._memory = memory
        self._are_single = [getattr(value.type, "count", None) == 1 for value in initial]
        self._cells = [memory.reserve(value.type) for value in self._as_held(initial)]
        self.set(*initial)

    def _as_held(self, values: Sequence[Value]) -> list[Value]:
        extract = self._memory.builder.extract_element
        pairs = zip(values, self._are_single, strict=True)
        return [extract(value, I32(0)) if is_single else value for value, is_single in pairs]

    @property
    def values(self) -> list[Value]:
        pairs = zip(map(self._memory.builder.load, self._cells), self._are_single, strict=True)
        return [self._memory.splat(held, 1) if is_single else held for held, is_single in pairs]

    @property
    def value(self) -> Value:
        (only,) = self.values
        return only

    def set(self, *values: Value) -> None:
        for cell, value in zip(self._cells, self._as_held(values), strict=True):
            self._memory.builder.store(value, cell)
