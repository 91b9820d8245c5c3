"""Reads and writes of strided and broadcast arrays.

The offset is computed once for a vector, in scalar registers. If its lanes are adjacent in memory,
it moves as a dense array's does. Otherwise it passes through a buffer on the stack, which one of
the functions in `strided_copies` fills or drains.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from llvmlite import ir

from parallgo.ir.graph import toposort
from parallgo.ir.kernel import Slot
from parallgo.ir.ops import Op
from parallgo_cpu.memory import CACHE_LINE, I1, I8, I64, Lanes, Value
from parallgo_cpu.operations import Operations

_I128 = ir.IntType(128)
_REGISTER_BYTES = 32
_ENDLESS = I64(1 << 62)


class Cursor(NamedTuple):
    """Where an index lies along one axis: `left` elements remain, its own included."""

    left: Value
    length: Value
    stride: Value


class _Placement(NamedTuple):
    address: Value
    cursor: Cursor
    # Whether the lanes lie within one run of the innermost axis; and side by side too.
    are_in_one_run: Value
    are_adjacent: Value


def copier_name(slot: Slot) -> str:
    assert slot.strides
    return f"{'drain' if slot.written else 'fill'}_{slot.dtype.itemsize}_{len(slot.strides.inner)}"


class Strided(Operations):
    def locate(self, index: Value, numbers: Sequence[Value]) -> tuple[Value, list[Cursor]]:
        """`Strides.offset` of one index, from their `numbers`; and each axis, innermost first."""
        builder, (skipped, *inner, outermost) = self.builder, numbers
        index, offset, cursors = builder.add(index, skipped), I64(0), []
        for multiplier, shift, length, stride in zip(*[iter(inner)] * 4, strict=True):
            factors = (builder.zext(n, _I128) for n in (builder.shl(index, I64(1)), multiplier))
            outer = builder.trunc(builder.lshr(builder.mul(*factors), _I128(64)), I64)
            outer = builder.lshr(outer, shift)
            within = builder.sub(index, builder.mul(outer, length))
            offset = builder.add(offset, builder.mul(within, stride))
            cursors.append(Cursor(builder.sub(length, within), length, stride))
            index = outer
        offset = builder.add(offset, builder.mul(index, outermost))
        return offset, [*cursors, Cursor(_ENDLESS, _ENDLESS, outermost)]

    def strided_source(self, slot: int, lanes: Lanes) -> Value:
        """An address at which the lanes' elements lie side by side; or None, to read a `column`."""
        builder, at, known = (
            self.builder,
            self._placement(slot, lanes),
            self.kernel.slots[slot].step,
        )
        if lanes.width == 1:
            return at.address
        if known and lanes.count_present is None:
            return None
        buffer, width, step = self.buffer(slot, lanes.width), lanes.width, known or 2
        first = self.pointer(at.address, self.slot_type(slot))
        # Stride 0 (a broadcast) and stride 2 (complex parts) skip the copy function.
        if has_rows := self._has_rows(slot):
            is_inline = builder.and_(at.are_in_one_run, self.is_broadcast(slot))
        else:
            is_inline = builder.icmp_signed("==", at.cursor.stride, I64(step))
            is_inline = builder.and_(
                is_inline, builder.icmp_signed("==", _count(lanes), I64(width))
            )
        with (
            builder.if_then(builder.not_(at.are_adjacent)),
            builder.if_else(is_inline) as (inline, copied),
        ):
            with inline:
                read = self.repeated(first, width) if has_rows else self.every(step, first, width)
                builder.store(read, self.pointer(buffer, read.type), 1)
            with copied:
                self._copy(slot, lanes, buffer)
        return builder.select(at.are_adjacent, at.address, buffer)

    def write_strided(self, slot: int, lanes: Lanes, value: Value) -> None:
        builder, at = self.builder, self._placement(slot, lanes)
        if lanes.width == 1:
            builder.store(value, self.pointer(at.address, value.type), 1)
            return
        is_direct = at.are_adjacent
        if lanes.count_present is not None:
            is_direct = builder.and_(is_direct, self.is_whole(lanes))
        buffer = self.buffer(slot, lanes.width)
        target = builder.select(is_direct, at.address, buffer)
        builder.store(value, self.pointer(target, value.type), 1)
        with builder.if_then(builder.not_(is_direct)):
            self._copy(slot, lanes, buffer)

    def prefetch(self, index: Value, width: int, level: int) -> None:
        """Strided inputs too, if they step by one, by two on their one axis, or by a known step."""
        super().prefetch(index, width, level)
        for slot in self._strided_inputs():
            at = self._placement(slot, Lanes(1, index))
            step = self.kernel.slots[slot].step or (1 if self._has_rows(slot) else 2)
            nbytes = step * width * self.kernel.slots[slot].dtype.itemsize
            with self.builder.if_then(self.builder.icmp_signed("==", at.cursor.stride, I64(step))):
                self.prefetch_from(at.address, nbytes, level)

    def is_broadcast(self, slot: int) -> Value:
        """Whether the array repeats one element along its innermost axis."""
        if not (strides := self.kernel.slots[slot].strides) or not strides.inner:
            return I1(0)
        return self.builder.icmp_signed("==", self.scalars[strides.inner[0].stride], I64(0))

    def repeated(self, first: Value, width: int) -> Value:
        return self.splat(self.builder.load(first, align=1), width)

    def column(self, slot: int, lanes: Lanes) -> Value:
        """Whole lanes of an array with a known step."""
        step, kind = self.kernel.slots[slot].step or 1, self.slot_type(slot)
        first = self.pointer(self.addresses[slot], kind, self.builder.mul(lanes.index, I64(step)))
        return self.every(step, first, lanes.width)

    def every(self, step: int, first: Value, width: int) -> Value:
        """Elements `step` apart, from whole vectors that overlap by a lane.

        With a step of 3 and 8 lanes, the vectors at 0, 7 and 14 have the elements in the lanes
        0, 3, 6; 2, 5; and 1, 4, 7. Those differ, so two blends and one permutation will do.
        """
        builder, element = self.builder, first.type.pointee
        if width * _size(element) > _REGISTER_BYTES:
            half, later = width // 2, builder.gep(first, [I64(width // 2 * step)])
            low, high = self.every(step, first, half), self.every(step, later, half)
            return self.shuffle(low, range(width), high)
        # For each element, its vector and its lane there. The last ends the last vector.
        places = [*(divmod(k * step, width - 1) for k in range(width - 1)), (step - 1, width - 1)]
        lanes = [lane for _, lane in places]
        blended = lanes if len(set(lanes)) == width and step > 2 else list(range(width))
        kind, result = ir.VectorType(element, width).as_pointer(), None
        for number in sorted({number for number, _ in places}):
            start = builder.gep(first, [I64(number * (width - 1))])
            read = builder.load(builder.bitcast(start, kind), align=1)
            taken = {
                at: lane for at, (own, lane) in zip(blended, places, strict=True) if own == number
            }
            picks = (width + taken[k] if k in taken else k for k in range(width))
            result = self.shuffle(read if result is None else result, picks, read)
        return self.shuffle(result, blended)

    def left_in_runs(self, index: Value) -> list[Value]:
        """For each strided input, how many elements its innermost axis has from this index on."""
        return [self._placement(k, Lanes(1, index)).cursor.left for k in self._strided_inputs()]

    def _strided_inputs(self) -> list[int]:
        reads = filter(self.kernel.is_strided_read, toposort(self.kernel.load))
        return sorted({node.literal for node in reads})

    def _has_rows(self, slot: int) -> bool:
        strides = self.kernel.slots[slot].strides
        return bool(strides and strides.inner)

    def _placement(self, slot: int, lanes: Lanes) -> _Placement:
        builder = self.builder
        offset, (cursor, *_) = self.locate(lanes.index, self._numbers(slot))
        distance = builder.mul(offset, I64(self.kernel.slots[slot].dtype.itemsize))
        in_one_run = builder.icmp_signed(">=", cursor.left, _count(lanes))
        are_adjacent = builder.and_(in_one_run, builder.icmp_signed("==", cursor.stride, I64(1)))
        address = builder.add(self.addresses[slot], distance)
        return _Placement(address, cursor, in_one_run, are_adjacent)

    def _numbers(self, slot: int) -> list[Value]:
        strides = self.kernel.slots[slot].strides
        assert strides
        return [I64(0) if node.op is Op.CONST else self.scalars[node] for node in strides.numbers]

    def buffer(self, slot: int, width: int) -> Value:
        """With room past the lanes, since it is filled by whole vectors."""
        buffer = self.reserve(I8, width * self.kernel.slots[slot].dtype.itemsize + CACHE_LINE)
        buffer.align = CACHE_LINE
        return self.builder.ptrtoint(buffer, I64)

    def _copy(self, slot: int, lanes: Lanes, buffer: Value) -> None:
        copier = self.builder.module.globals[copier_name(self.kernel.slots[slot])]
        arguments = (self.addresses[slot], buffer, lanes.index, _count(lanes), *self._numbers(slot))
        self.builder.call(copier, [self.builder.function.args[0], *arguments])


def _size(kind: Any) -> int:
    return {ir.FloatType: 4, ir.DoubleType: 8}.get(type(kind)) or int(kind.width) // 8


def _count(lanes: Lanes) -> Value:
    return I64(lanes.width) if lanes.count_present is None else lanes.count_present
