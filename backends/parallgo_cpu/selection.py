"""Stream compaction: the scan of counts behind `copy_if` and `unique`, without its prefixes.

A block's truths become a bit mask, whose popcount is its total. Empty blocks are skipped. The kept
elements of the others are compressed into a buffer, and copied from there, so that no store passes
the chunk's own part of the result.

The functions are those that `kernels` describes. Counts come from an earlier reading, which another
thread may have made untrue, but no element is ever placed after its own index.
"""

from collections.abc import Iterator
from typing import Any

from parallgo.base.dtypes import BOOL
from parallgo.ir.graph import walk
from parallgo.ir.kernel import Kernel
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Scan
from parallgo_cpu import kernels, trees
from parallgo_cpu.compress import Staged, mask_of
from parallgo_cpu.memory import I64, Lanes, Value, memory_type
from parallgo_cpu.program import BYTES_PER_NODE, CpuProgram
from parallgo_cpu.routine import PACK, Routine, routine

MASK_BITS = 64
# A larger predicate is evaluated on packs, since wider vectors would only slow compiling.
MOST_WIDE_NODES = 40
# The buffer is copied out once it has this many elements.
BATCH = 512
ELEMENTS_AHEAD = 1024


def is_selection(kernel: Kernel) -> bool:
    """Whether it counts one bool for each element, packs those for which it holds, and no more."""
    if not isinstance(kernel.primitive, Scan) or len(kernel.load) != 1:
        return False
    (load,), moved = kernel.load, kernel.writes[:-1]
    is_count = load.op is Op.CAST and load.args[0].dtype == BOOL
    return is_count and bool(moved) and all(write.is_packed for write in moved)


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
        total = r.variable(I64(0))
        for _, mask in _masks(r, start, count, I64(ELEMENTS_AHEAD)):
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


def _masks(r: Routine, start: Value, count: Value, ahead: Value) -> Iterator[tuple[Lanes, Value]]:
    """Loops over the blocks. Data that lies in DRAM is prefetched from `ahead` elements on."""
    nodes = walk(r.kernel.load)
    is_wide = len(nodes) <= MOST_WIDE_NODES and all(node.op is not Op.LOOP for node in nodes)
    stop, width = r.builder.add(start, count), MASK_BITS if is_wide else PACK
    for index, lanes, present, is_inner in r.blocks_and_packs(r.variable(start), stop, width):
        if present is None:
            r.read_ahead(r.builder.add(index, ahead), r.plus(index, ELEMENTS_AHEAD), lanes)
        block = Lanes(lanes, index, present, is_inner)
        (are_kept,) = r.evaluate(r.kernel.load[0].args, block, [])
        yield block, mask_of(r, are_kept, present)


def _compact(
    r: Routine, start: Value, count: Value, nodes: Value, chunk: Value, ahead: Value
) -> None:
    builder, (*moved, counted) = r.builder, r.kernel.writes
    values, place = [write.value for write in moved], r.variable(I64(0))
    with trees.earlier_subtrees(r, chunk) as last:
        place.set(builder.add(place.value, builder.zext(builder.load(_node(r, nodes, last)), I64)))
    staged = Staged(r, [value.dtype for value in values], BATCH + MASK_BITS)

    def flush() -> None:
        for write, buffer in zip(moved, staged.buffers, strict=True):
            target = r.pointer(r.addresses[write.slot], buffer.type.pointee, place.value)
            nbytes = builder.mul(staged.count.value, I64(write.value.dtype.itemsize))
            r.copy_bytes(target, buffer, nbytes)
        place.set(builder.add(place.value, staged.count.value))
        staged.count.set(I64(0))

    for block, mask in _masks(r, start, count, ahead):
        with builder.if_then(r.nonzero(mask)):
            with r.blocks(r.variable(I64(0)), I64(block.width), PACK) as lane:
                pack = block._replace(width=PACK, index=builder.add(block.index, lane))
                bits = builder.and_(builder.lshr(mask, lane), I64((1 << PACK) - 1))
                staged.append(r.evaluate(values, pack, []), bits)
            is_full = builder.icmp_signed(">=", staged.count.value, I64(BATCH))
            with builder.if_then(is_full, likely=False):
                flush()
    flush()
    with builder.if_then(builder.icmp_signed("==", builder.add(start, count), r.header["length"])):
        builder.store(place.value, r.pointer(r.addresses[counted.slot], I64))
