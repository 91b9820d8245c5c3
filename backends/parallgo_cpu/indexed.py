"""Reads and writes at computed offsets. Lanes that lie together move as one vector."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, nullcontext
from functools import cache
from typing import NamedTuple

from llvmlite import ir

from parallgo_cpu import native
from parallgo_cpu.memory import I1, I8, I32, I64, Memory, Value, Variable, numbered, suffix

# LLVM's portable ways to permute and compress lanes are slower than moving them one by one.
HAS_AVX512 = "+avx512f" in native.FEATURES.split(",")
_REGISTER_BYTES = 64
_BYTES_AHEAD = 1 << 14
# More are made in a loop over the lanes. Unrolled, they would fill one basic block, which LLVM
# takes quadratic time to schedule.
MOST_UNROLLED_STORES = 4


class Scattered(NamedTuple):
    slot: int
    offsets: Value
    values: Value


class Indexed(Memory):
    def gather(self, slot: int, offsets: Value, is_in_loop: bool) -> Value:
        """Tests for fast paths first. In a loop, where they seldom apply, only for the first."""
        builder, width = self.builder, offsets.type.count
        vector = ir.VectorType(self.slot_type(slot), width)
        result = self.reserve(vector)
        with ExitStack() as otherwise:
            for fits, read in self._patterns(slot, offsets) if width > 1 else ():
                yes, no = otherwise.enter_context(builder.if_else(self.all(fits)))
                with yes:
                    builder.store(read(), result)
                otherwise.enter_context(no)
                if is_in_loop:
                    break
            lanes = vector(ir.Undefined)
            for k, offset in enumerate(self._lanes(offsets)):
                lane = builder.load(self._place(slot, offset, vector.element), align=1)
                lanes = builder.insert_element(lanes, lane, I32(k))
            builder.store(lanes, result)
        return builder.load(result)

    def gather_either(self, choice: Value, slots: Sequence[int], offsets: Sequence[Value]) -> Value:
        """From the first of two arrays of one type where `choice` holds, and else the second."""
        builder, kind = self.builder, self.slot_type(slots[0])
        addresses = builder.select(choice, *map(self._addresses, slots, offsets))
        lanes = ir.VectorType(kind, choice.type.count)(ir.Undefined)
        for k, address in enumerate(self._lanes(addresses)):
            lane = builder.load(self.pointer(address, kind), align=1)
            lanes = builder.insert_element(lanes, lane, I32(k))
            # Such arrays are being merged, at more places than the core can prefetch.
            self.prefetch_line(self.pointer(self.plus(address, _BYTES_AHEAD), I8), level=2)
        return lanes

    def read_from(self, slot: int, offset: Value, width: int) -> Value:
        vector = ir.VectorType(self.slot_type(slot), width)
        return self.builder.load(self._place(slot, offset, vector), align=1)

    def _patterns(self, slot: int, offsets: Value) -> Iterator[tuple[Value, Callable[[], Value]]]:
        """Each fast path: a condition that all lanes must meet, and a function that reads them."""
        builder, width, dtype = self.builder, offsets.type.count, self.kernel.slots[slot].dtype
        vector, first = ir.VectorType(self.slot_type(slot), width), self._first(offsets)
        steps = builder.sub(offsets, self.splat(first, width))

        is_adjacent = builder.icmp_signed("==", steps, numbered(I64, width))
        yield is_adjacent, lambda: self.read_from(slot, first, width)
        is_same = builder.icmp_signed("==", steps, steps.type(None))
        yield is_same, lambda: self.shuffle(self.read_from(slot, first, 1), [0] * width)
        if not (HAS_AVX512 and dtype.itemsize == 4 and width == 16):
            return
        last, words = self.shuffle(steps, [width - 1] * width), ir.VectorType(I32, width)

        def permuted() -> Value:
            needed = builder.icmp_signed("<=", numbered(I32, width), builder.trunc(last, words))
            arguments = (self._place(slot, first, words), I32(1), needed, words(None))
            near = self.intrinsic(f"llvm.masked.load.{suffix(words)}.p0", words, *arguments)
            picks = builder.trunc(steps, words)
            picked = self.intrinsic("llvm.x86.avx512.permvar.si.512", words, near, picks)
            return builder.bitcast(picked, vector)

        is_near = builder.icmp_unsigned("<", last, self.splat(I64(width), width))
        yield builder.and_(builder.icmp_unsigned("<=", steps, last), is_near), permuted

    def scatter(self, stores: Sequence[Scattered], when: Value | None) -> None:
        """Makes these stores in the lanes where `when` holds, or else in all."""
        width = stores[0].values.type.count
        if len(stores) > MOST_UNROLLED_STORES and width > 1:
            self._scatter_in_loop(stores, when or ir.VectorType(I1, width)([1] * width))
            return
        for store in stores:
            self._scatter_unrolled(*store, when)

    def _scatter_in_loop(self, stores: Sequence[Scattered], when: Value) -> None:
        """Each iteration makes all the stores of one lane, which it reads from the stack."""
        builder, bits = self.builder, ir.IntType(when.type.count)

        @cache
        def spilled(vector: Value) -> Value:
            builder.store(vector, place := self.reserve(vector.type))
            return builder.bitcast(place, vector.type.element.as_pointer())

        with builder.if_then(self.any(when)):
            sources = [
                (slot, spilled(offsets), spilled(values)) for slot, offsets, values in stores
            ]
            left = Variable(self, [builder.bitcast(when, bits)])
            iteration, end = builder.append_basic_block(), builder.append_basic_block()
            builder.branch(iteration)
            builder.position_at_end(iteration)
            lane = builder.cttz(left.value, I1(1))
            read = cache(lambda source: builder.load(builder.gep(source, [lane])))
            for slot, offsets, values in sources:
                builder.store(
                    read(values), self._place(slot, read(offsets), values.type.pointee), 1
                )
            left.set(builder.and_(left.value, builder.sub(left.value, bits(1))))
            builder.cbranch(builder.icmp_unsigned("!=", left.value, bits(0)), iteration, end)
            builder.position_at_end(end)

    def _scatter_unrolled(
        self, slot: int, offsets: Value, values: Value, when: Value | None
    ) -> None:
        """A lane that is not to be written goes to a spare word, since a branch is often wrong."""
        builder, element, width = self.builder, values.type.element, values.type.count
        with builder.if_then(self.any(when)) if when else nullcontext():
            targets = self._addresses(slot, offsets)
            if when:
                spare = builder.ptrtoint(self.reserve(element), I64)
                targets = builder.select(when, targets, self.splat(spare, width))
            for k, target in enumerate(self._lanes(targets)):
                value = builder.extract_element(values, I32(k))
                builder.store(value, self.pointer(target, element), 1)

    def can_compress(self, slot: int, width: int) -> bool:
        count = _REGISTER_BYTES // self.kernel.slots[slot].dtype.itemsize
        return HAS_AVX512 and count <= min(width, 16)

    def compress_store(self, slot: int, offsets: Value, values: Value, when: Value) -> None:
        """`scatter`, where the lanes that are written follow each other from the first offset."""
        builder, width = self.builder, values.type.count
        count = _REGISTER_BYTES // self.kernel.slots[slot].dtype.itemsize
        offset = self._first(offsets)
        with builder.if_then(self.any(when)):
            for start in range(0, width, count):
                part, kept = (self.shuffle(v, range(start, start + count)) for v in (values, when))
                kind, mask = part.type, builder.bitcast(kept, ir.IntType(count))
                # Compressed in a register, since Zen 4 is very slow to compress to memory.
                name = f"llvm.x86.avx512.mask.compress.{suffix(kind)}"
                packed, total = self.intrinsic(name, kind, part, part, kept), builder.ctpop(mask)
                filled = self.below(numbered(I32, count), total := builder.zext(total, I64))
                arguments = (packed, self._place(slot, offset, kind), I32(1), filled)
                self.intrinsic(f"llvm.masked.store.{suffix(kind)}.p0", ir.VoidType(), *arguments)
                offset = builder.add(offset, total)

    def copy_bytes(self, target: Value, source: Value, nbytes: Value) -> None:
        ends = (self.builder.bitcast(end, I8.as_pointer()) for end in (target, source))
        self.intrinsic("llvm.memcpy.p0.p0.i64", ir.VoidType(), *ends, nbytes, I1(0))

    def all(self, lanes: Value) -> Value:
        return self.builder.not_(self.any(self.builder.not_(lanes)))

    def _addresses(self, slot: int, offsets: Value) -> Value:
        width, size = offsets.type.count, I64(self.kernel.slots[slot].dtype.itemsize)
        distances = self.builder.mul(offsets, self.splat(size, width))
        return self.builder.add(self.splat(self.addresses[slot], width), distances)

    def _place(self, slot: int, offset: Value, kind: Value) -> Value:
        first = self.pointer(self.addresses[slot], self.slot_type(slot), offset)
        return self.builder.bitcast(first, kind.as_pointer())

    def _first(self, vector: Value) -> Value:
        return self.builder.extract_element(vector, I32(0))

    def _lanes(self, vector: Value) -> list[Value]:
        return [self.builder.extract_element(vector, I32(k)) for k in range(vector.type.count)]
