"""Reduce and scan of many short rows.

A tile of whole rows is loaded into a buffer as one dense stretch, so no lane of the load is wasted
on the gaps at the rows' ends. Each row is then read from the buffer in pieces of a fixed width.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import ir

from parallgo.ir.effects import has_effects
from parallgo.ir.kernel import Kernel
from parallgo.ir.primitives import Reduce
from parallgo_cpu import trees
from parallgo_cpu.kernels import Loops, block_width
from parallgo_cpu.memory import I64, Elements, Lanes, Value, memory_type
from parallgo_cpu.routine import PACK, Routine, routine

# A reduce reads rows of up to this many elements as one narrow piece, and longer ones in packs.
# A scan reads each row as one piece, which is at most a block.
NARROW = 4
LONGEST_REDUCED = 256
TILE_BYTES = 1 << 12
# The bytes of the pieces that a reduce combines at once, one from each of several rows.
GROUP_BYTES = 512


def loops_for(kernel: Kernel, length: int) -> Loops | None:
    """None if the rows are too long."""
    if isinstance(kernel.primitive, Reduce):
        return (
            _IN_PIECES[NARROW if length <= NARROW else PACK] if length <= LONGEST_REDUCED else None
        )
    widths = (width for width in _IN_PIECES if length <= width <= block_width(kernel))
    return _IN_PIECES.get(next(widths, 0))


class Buffer:
    """Stack memory for elements, with an array for each member."""

    def __init__(self, r: Routine, length: int) -> None:
        self._r = r
        self._arrays = [r.reserve(memory_type(member), length) for member in r.kernel.members]
        for array in self._arrays:
            array.align = 64

    def read(self, at: Value, width: int) -> Elements:
        pairs = zip(self._vectors(at, width), self._r.kernel.members, strict=True)
        return [self._r.from_memory(self._r.builder.load(p, align=1), dtype) for p, dtype in pairs]

    def write(self, at: Value, x: Elements) -> None:
        for pointer, member in zip(self._vectors(at, x[0].type.count), x, strict=True):
            self._r.builder.store(self._r.builder.zext(member, pointer.type.pointee), pointer, 1)

    def _vectors(self, at: Value, width: int) -> list[Value]:
        builder = self._r.builder
        kinds = [ir.VectorType(array.type.pointee, width).as_pointer() for array in self._arrays]
        return [*map(builder.bitcast, (builder.gep(a, [at]) for a in self._arrays), kinds)]


class _Stacks(trees.Stack):
    """A stack of subtrees for each of several rows, which lie in the lanes."""

    def __init__(self, r: Routine, rows: int) -> None:
        super().__init__(r)
        self._rows, self._buffer = rows, Buffer(r, rows * LONGEST_REDUCED.bit_length())

    def at(self, level: Value, width: int = 1) -> Elements:
        return self._buffer.read(self.r.builder.mul(level, I64(self._rows)), self._rows)

    def put(self, level: Value, total: Elements) -> None:
        self._buffer.write(self.r.builder.mul(level, I64(self._rows)), total)


class _Tiles:
    """A chunk's rows, in tiles of a multiple of `group` rows."""

    def __init__(self, r: Routine, group: int, longest: int) -> None:
        self._r, self._group, self.length = r, group, r.header["length"]
        self.capacity = max(TILE_BYTES // r.kernel.element_size, group * longest)
        # A row's last piece may reach past the tile.
        self._buffer = Buffer(r, self.capacity + max(longest, PACK))

    @contextmanager
    def each(self) -> Iterator[tuple[Value, Value]]:
        """Loads each tile, and gives its first row and its number of rows."""
        r, builder, (first, count) = self._r, self._r.builder, self._r.args
        most = builder.and_(builder.udiv(I64(self.capacity), self.length), I64(-self._group))
        position, stop = r.variable(first), builder.add(first, count)
        with r.while_below(position, stop):
            row = position.value
            rows = r.least(builder.sub(stop, row), most)
            with self.packs(row, rows) as (index, at, lanes):
                r.prefetch(r.plus(index, self.capacity), PACK, level=1)
                self._buffer.write(at, r.load(index, PACK, lanes))
            yield row, rows
            position.set(builder.add(row, rows))

    @contextmanager
    def packs(self, row: Value, rows: Value) -> Iterator[tuple[Value, Value, Value]]:
        """Each pack of a tile: its index, its place in the buffer, and how many lanes exist."""
        r, builder = self._r, self._r.builder
        with r.packs(r.variable(I64(0)), builder.mul(rows, self.length)) as (at, lanes):
            yield builder.add(builder.mul(row, self.length), at), at, lanes

    def piece(self, at: Value, width: int, count: Value = None) -> Elements:
        """Lanes past `count` are garbage. They repeat lane 0 if the operator can fail or loop."""
        r, x = self._r, self._buffer.read(at, width)
        if has_effects(r.kernel.fold.combine):
            return [r.padded(member, Lanes(width, None, count)) for member in x]
        return x


def _short_rows(module: Any, kernel: Kernel, width: int) -> None:
    with routine(module, kernel, "run_chunk", 2) as r:
        (_reduce if isinstance(kernel.primitive, Reduce) else _scan)(r, width)


_IN_PIECES = {
    width: partial(_short_rows, width=width) for width in (NARROW, PACK, 2 * PACK, 4 * PACK)
}


def _reduce(r: Routine, width: int) -> None:
    """A piece from each row of a group goes through one tree, which leaves a lane for each row."""
    builder, size = r.builder, 1 << (r.kernel.element_size - 1).bit_length()
    group = min(max(GROUP_BYTES // (width * size), 2), PACK)
    tiles = _Tiles(r, group, LONGEST_REDUCED if width == PACK else width)
    stacks, length = _Stacks(r, group), tiles.length
    with (
        tiles.each() as (first, rows),
        r.blocks(r.variable(I64(0)), r.plus(rows, group - 1), group) as row,
    ):
        last = r.plus(rows, -1)
        starts = [builder.mul(r.least(r.plus(row, k), last), length) for k in range(group)]

        def totals(at: Value, count: Value = None) -> Elements:
            pieces = [tiles.piece(builder.add(start, at), width, count) for start in starts]
            return trees.block_totals(r, trees.concatenated(r, pieces), group, count)

        if width == PACK:
            stacks.depth.set(I64(0))
            with r.blocks(position := r.variable(I64(0)), length, width) as at:
                stacks.push(totals(at), r.blocks_between(I64(0), at, width))
            with builder.if_then(r.nonzero(rest := builder.sub(length, position.value))):
                stacks.push(totals(position.value, rest), I64(0))
        total = stacks.pop_total() if width == PACK else totals(I64(0), length)
        count = r.least(builder.sub(rows, row), I64(group))
        total = [r.padded(m, Lanes(group, None, count)) for m in total]
        r.store(builder.add(first, row), total, None, count)


def _scan(r: Routine, width: int) -> None:
    """Each row's piece is written whole to a second buffer, where the next overwrites its end."""
    builder, tiles = r.builder, _Tiles(r, PACK, width)
    scanned, length = Buffer(r, tiles.capacity + max(width, PACK)), tiles.length
    with (
        r.nontemporal(builder.mul(r.args[0], length), PACK) as nontemporal,
        tiles.each() as (first, rows),
    ):
        with r.each(I64(0), rows) as row:
            at = builder.mul(row, length)
            scanned.write(at, trees.scan_alone(r, tiles.piece(at, width, length)))
        with tiles.packs(first, rows) as (index, at, lanes):
            x = [r.padded(member, Lanes(PACK, None, lanes)) for member in scanned.read(at, PACK)]
            r.store(index, x, nontemporal, lanes)
