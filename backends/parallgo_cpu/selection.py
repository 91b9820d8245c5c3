"""Stream compaction: the scan behind `copy_if`, `unique` and `partition`, without its prefixes.

A block's truths become a bit mask, whose popcount is its total. Empty blocks are skipped. The kept
elements of the others are compressed into a buffer, and copied from there, so that no store passes
the chunk's own part of the result.

The functions are those that `kernels` describes. Counts come from an earlier reading, which another
thread may have made untrue, so places are clamped to the result.
"""

from collections.abc import Iterator
from typing import Any

from parallgo.base.dtypes import BOOL
from parallgo.ir.graph import walk
from parallgo.ir.kernel import Kernel, Write
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Scan
from parallgo_cpu import kernels, trees
from parallgo_cpu.compress import Staged, mask_of
from parallgo_cpu.memory import I1, I32, I64, Lanes, Value, Variable, memory_type
from parallgo_cpu.program import BYTES_PER_NODE, CpuProgram
from parallgo_cpu.routine import PACK, Routine, routine

MASK_BITS = 64
# A larger predicate is evaluated on packs, since wider vectors would only slow compiling.
MOST_WIDE_NODES = 40
# The buffers are copied out after this many elements of the input.
BATCH = 1024
ELEMENTS_AHEAD = 1024


def is_selection(kernel: Kernel) -> bool:
    """Whether it counts one bool for each element, and packs those for which it holds."""
    if not isinstance(kernel.primitive, Scan) or len(kernel.load) != 1:
        return False
    (load,), (of_kept, _) = kernel.load, _writes_by_side(kernel)
    is_count = load.op is Op.CAST and load.args[0].dtype == BOOL
    return is_count and bool(of_kept) and all(write.is_packed for write in of_kept)


def _writes_by_side(kernel: Kernel) -> tuple[list[Write], list[Write]]:
    """The writes of the kept elements, and a partition's of the rest. The last is the count's."""
    moved = kernel.writes[:-1]
    of_kept = [write for write in moved if write.when is moved[0].when]
    return of_kept, list(moved[len(of_kept) :])


class CpuSelection(CpuProgram):
    def __init__(self, kernel: Kernel) -> None:
        super().__init__(kernel)
        # The last slot is the count, and no place is computed.
        self._moved -= kernel.slots[-1].dtype.itemsize
        self._work = self._moved + BYTES_PER_NODE * len(walk(kernel.load))

    def _loops(self, rows: int, length: int, columns: int) -> kernels.Loops:
        return _compaction


def _compaction(module: Any, kernel: Kernel) -> None:
    with routine(module, kernel, "total", 3) as r:
        start, count, result = r.args
        total, stop = r.variable(I64(0)), r.builder.add(start, count)
        for _, mask in _masks(r, r.variable(start), stop, I64(ELEMENTS_AHEAD)):
            total.set(r.builder.add(total.value, r.builder.ctpop(mask)))
        node = _node(r, result)
        r.builder.store(r.builder.trunc(total.value, node.type.pointee), node)
    with routine(module, kernel, "merge", 2) as r:
        left, right = map(r.element_at, r.args)
        r.write(right, r.combine(r.read(left), r.read(right)))
    with routine(module, kernel, "scan", 5) as r:
        _compact(r, *r.args)
    with kernels.each_row(module, kernel) as (r, _, start):
        r.call("scan", start, r.header["length"], I64(0), I64(0), I64(ELEMENTS_AHEAD))


def _node(r: Routine, nodes: Value, number: Value = None) -> Value:
    return r.pointer(nodes, memory_type(r.kernel.members[0]), number)


def _masks(
    r: Routine, position: Variable, stop: Value, ahead: Value
) -> Iterator[tuple[Lanes, Value]]:
    """Loops over the blocks. Data that lies in DRAM is prefetched from `ahead` elements on."""
    nodes = walk(r.kernel.load)
    is_wide = len(nodes) <= MOST_WIDE_NODES and all(node.op is not Op.LOOP for node in nodes)
    width = MASK_BITS if is_wide else PACK
    for index, lanes, present, is_inner in r.blocks_and_packs(position, stop, width):
        if present is None:
            r.read_ahead(r.builder.add(index, ahead), r.plus(index, ELEMENTS_AHEAD), lanes)
        block = Lanes(lanes, index, present, is_inner)
        (are_kept,) = r.evaluate(r.kernel.load[0].args, block, [])
        yield block, mask_of(r, are_kept, present)


def _compact(
    r: Routine, start: Value, count: Value, nodes: Value, chunk: Value, ahead: Value
) -> None:
    builder, before, length = r.builder, r.variable(I64(0)), r.header["length"]
    with trees.earlier_subtrees(r, chunk) as last:
        subtree = builder.zext(builder.load(_node(r, nodes, last)), I64)
        before.set(builder.add(before.value, subtree))
    of_kept, of_rest = _writes_by_side(r.kernel)
    writers = [kept := _PackedWriter(r, of_kept, before.value)]
    if of_rest and (offset := of_rest[0].offset):
        so_far = r.splat(builder.trunc(before.value, memory_type(r.kernel.members[0])), 1)
        (first,) = r.evaluate([offset], Lanes(1, start), [so_far])
        writers.append(_PackedWriter(r, of_rest, builder.extract_element(first, I32(0))))
    position, stop = r.variable(start), builder.add(start, count)
    with r.while_below(position, stop):
        batch_end = r.least(r.plus(position.value, BATCH), stop)
        for block, mask in _masks(r, position, batch_end, ahead):
            present = mask_of(r, r.splat(I1(1), block.width), block.count_present)
            for writer, chosen in zip(writers, (mask, builder.xor(mask, present)), strict=False):
                writer.append(block, chosen)
        for writer in writers:
            writer.flush()
    with builder.if_then(builder.icmp_signed("==", stop, length)):
        builder.store(kept.place.value, r.pointer(r.addresses[r.kernel.writes[-1].slot], I64))


class _PackedWriter:
    """Writes elements side by side, from the offset `first` on."""

    def __init__(self, r: Routine, writes: list[Write], first: Value) -> None:
        self._r, self._writes, self.place = r, writes, r.variable(first)
        self._staged = Staged(r, [write.value.dtype for write in writes], BATCH)

    def append(self, block: Lanes, mask: Value) -> None:
        r, builder, values = self._r, self._r.builder, [write.value for write in self._writes]
        packs = r.blocks(r.variable(I64(0)), I64(block.width), PACK)
        with builder.if_then(r.nonzero(mask)), packs as lane:
            pack = block._replace(width=PACK, index=builder.add(block.index, lane))
            bits = builder.and_(builder.lshr(mask, lane), I64((1 << PACK) - 1))
            self._staged.append(r.evaluate(values, pack, []), bits)

    def flush(self) -> None:
        r, builder, count = self._r, self._r.builder, self._staged.count.value
        with builder.if_then(r.nonzero(count)):
            place = r.least(self.place.value, builder.sub(r.header["length"], count))
            for write, buffer in zip(self._writes, self._staged.buffers, strict=True):
                target = r.pointer(r.addresses[write.slot], buffer.type.pointee, place)
                r.copy_bytes(target, buffer, builder.mul(count, I64(write.value.dtype.itemsize)))
            self.place.set(builder.add(place, count))
            self._staged.count.set(I64(0))
