"""Buffers on the stack that collect the chosen lanes of packs, side by side."""

from collections.abc import Sequence
from typing import Any

from llvmlite import ir

from parallgo.base.dtypes import DType
from parallgo_cpu import native
from parallgo_cpu.memory import CACHE_LINE, I8, I32, I64, Elements, Value, memory_type
from parallgo_cpu.routine import PACK, Routine

# LLVM has no portable shuffle whose lanes are picked at run time.
HAS_AVX2 = "+avx2" in native.FEATURES.split(",")
_REGISTER_BYTES = 32


class Staged:
    """One buffer for each member, with room for `capacity` elements. `count` are filled."""

    def __init__(self, r: Routine, members: Sequence[DType], capacity: int) -> None:
        self._r, self._members = r, members
        # Lanes that are not chosen are written too, past those that are.
        self.buffers = [r.reserve(memory_type(member), capacity + PACK) for member in members]
        for buffer in self.buffers:
            buffer.align = CACHE_LINE
        self.count = r.variable(I64(0))

    def append(self, pack: Elements, mask: Value) -> None:
        """Adds the lanes whose bits are set in `mask`, an int64 below `2**PACK`."""
        r, builder, count = self._r, self._r.builder, self.count.value
        for buffer, member, lanes in zip(self.buffers, self._members, pack, strict=True):
            lanes = builder.zext(lanes, ir.VectorType(I8, PACK)) if member.kind == "b" else lanes
            width = min(8, _REGISTER_BYTES // member.itemsize) if HAS_AVX2 else 1
            place = count
            for first in range(0, PACK, width):
                bits = builder.and_(builder.lshr(mask, I64(first)), I64((1 << width) - 1))
                part = r.shuffle(lanes, range(first, first + width))
                part = _compressed(r, part, member.itemsize, bits) if HAS_AVX2 else part
                target = builder.bitcast(builder.gep(buffer, [place]), part.type.as_pointer())
                builder.store(part, target, 1)
                place = builder.add(place, builder.ctpop(bits))
        self.count.set(builder.add(count, builder.ctpop(mask)))

    def at(self, index: Value) -> Elements:
        """One element, as vectors of one lane."""
        r, builder = self._r, self._r.builder
        return [
            r.from_memory(r.splat(builder.load(builder.gep(buffer, [index])), 1), member)
            for buffer, member in zip(self.buffers, self._members, strict=True)
        ]


def mask_of(r: Routine, truths: Value, count: Value | None) -> Value:
    """An int64 with a bit for each true lane, among the first `count` or else all."""
    builder = r.builder
    mask = builder.zext(builder.bitcast(truths, ir.IntType(truths.type.count)), I64)
    return mask if count is None else builder.and_(mask, r.plus(builder.shl(I64(1), count), -1))


def _compressed(r: Routine, lanes: Value, size: int, bits: Value) -> Value:
    """The chosen lanes first. Small ones are shuffled as bytes, and the others as 32-bit words."""
    builder, width = r.builder, lanes.type.count
    unit = I8 if size < 4 else I32
    units = ir.VectorType(unit, 8 * size * width // unit.width)
    table = _permutations(builder.module, width, units.count // width)
    row = builder.gep(table, [I64(0), builder.mul(bits, I64(units.count))])
    picks = builder.load(builder.bitcast(row, ir.VectorType(I8, units.count).as_pointer()), align=1)
    words, picks = builder.bitcast(lanes, units), builder.zext(picks, units)
    if unit is I32:
        return r.intrinsic("llvm.x86.avx2.permd", units, words, picks)
    words, picks = (r.shuffle(vector, range(16)) for vector in (words, picks))
    shuffled = r.intrinsic("llvm.x86.ssse3.pshuf.b.128", words.type, words, picks)
    return r.shuffle(shuffled, range(units.count))


def _permutations(module: Any, width: int, units: int) -> Value:
    """For each mask of `width` bits, the numbers of the units of its set lanes, then zeros."""
    if (name := f"permutations_{width}_{units}") not in module.globals:
        rows = (
            bytes(k for k in range(width * units) if mask >> k // units & 1)
            for mask in range(1 << width)
        )
        data = bytearray().join(row.ljust(width * units, b"\0") for row in rows)
        table = ir.GlobalVariable(module, ir.ArrayType(I8, len(data)), name)
        table.initializer, table.global_constant = table.value_type(data), True
    return module.globals[name]
