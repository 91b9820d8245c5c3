"""The loops of map, reduce and scan. Each is a few functions that the driver calls on chunks.

run_chunk(first, count)          elements of a map, or whole rows of a reduce or a scan
run_all()                        the whole launch, on one thread
total(start, count, result)      the tree over part of a row
merge(left, right)               right = combine(left, right)
finish(row, total)               a reduce's store
scan(start, count, nodes, chunk, ahead)
                                 part of a row, after the subtrees of the chunks before it; it
                                 prefetches the thread's next chunk, which is `ahead` of this one

A block is the widest vector that a kernel computes with, and a pack is a vector of PACK lanes.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeAlias

from llvmlite import ir

from parallgo.ir.effects import has_effects
from parallgo.ir.graph import walk
from parallgo.ir.kernel import Indexing, Kernel
from parallgo.ir.primitives import Expand, Map, Order, Reduce, RowMove, Scan
from parallgo_cpu import native, shortcuts, trees
from parallgo_cpu.memory import (
    CACHE_LINE,
    I64,
    Elements,
    Lanes,
    Value,
    memory_type,
)
from parallgo_cpu.routine import PACK, Routine, routine
from parallgo_cpu.strided_copies import module_for
from parallgo_cpu.trees import Stack

# Adds a kernel's functions to a module.
Loops: TypeAlias = Callable[[Any, Kernel], None]

# The bytes of elements in one block, about what the vector registers hold.
BLOCK_BYTES = {Map: 256, Expand: 256, RowMove: 256, Reduce: 512, Scan: 512}
# A graph with more nodes than this is bound by arithmetic, and a wide block only slows compiling.
LIGHT_NODES = 24
# A scan with at most this many mostly waits for its own shuffles, which a wide block overlaps.
LATENCY_BOUND_NODES = 80
# A reduce with a costly operator takes wide blocks, if it has at most this many.
MOST_WIDE_NODES = 160
# Blocks are prefetched, since the stack's mispredicted branches would stall the loads behind them.
BLOCKS_AHEAD = 8
IS_AMD = native.CPU.startswith("znver")
# The pages that a reduce reads at once, and how many blocks ahead it prefetches in each. Intel's
# cores read a quarter faster from several, since each has its own prefetcher; AMD's a third slower.
PAGES_AT_ONCE, PAGE_BLOCKS_AHEAD = (1, 16) if IS_AMD else (8, 2)
# A reduce totals a tile of many blocks before it touches the stack.
BLOCKS_PER_TILE = 256
# On AMD's cores a tile of this many elements is as quick from DRAM, and quicker from a cache.
SHORT_TILE = 1024
TILE_BYTES = 1 << 17


def is_heavy(kernel: Kernel) -> bool:
    gathers = any(slot.indexing is Indexing.COMPUTED and not slot.strides for slot in kernel.slots)
    return kernel.operations > LIGHT_NODES or gathers


def block_width(kernel: Kernel) -> int:
    if isinstance(kernel.primitive, Reduce) and kernel.element_size <= 16:
        is_costly = len(walk(kernel.fold.combine)) > LIGHT_NODES
        if is_costly and kernel.operations <= MOST_WIDE_NODES:
            # The last levels of a block's tree fill few lanes, and wait for each other.
            return 128
    lanes = BLOCK_BYTES[type(kernel.primitive)] >> (kernel.element_size - 1).bit_length()
    is_scan = isinstance(kernel.primitive, Scan)
    is_latency_bound = is_scan and kernel.operations <= LATENCY_BOUND_NODES
    is_narrow = is_heavy(kernel) and not (is_latency_bound and kernel.element_size <= 16)
    return PACK if is_narrow else max(min(lanes, 64 if is_heavy(kernel) else 128), PACK)


def generate(kernel: Kernel, loops: Loops) -> str:
    module = module_for(kernel)
    loops(module, kernel)
    with routine(module, kernel, "run_all", 0) as r:
        r.call("run_chunk", I64(0), r.header["units"])
    return str(module)


def in_packs(module: Any, kernel: Kernel) -> None:
    with routine(module, kernel, "in_packs", 2) as r:
        start, stop = r.args
        with (
            r.nontemporal(start, PACK) as nontemporal,
            r.packs(r.variable(start), stop) as (at, count),
        ):
            r.store(at, r.load(at, PACK, count), nontemporal, count)


def elementwise(module: Any, kernel: Kernel) -> None:
    in_packs(module, kernel)
    with routine(module, kernel, "run_chunk", 2) as r:
        start, count = r.args
        stop, width = r.builder.add(start, count), block_width(kernel)
        aligned = r.builder.add(start, r.least(_unaligned_head(r, start), count))
        r.call("in_packs", start, aligned)
        position = r.variable(aligned)
        if width > PACK:
            blocks = r.blocks(position, stop, width)
            with r.nontemporal(aligned, width) as nontemporal, blocks as index:
                r.store(index, r.load(index, width), nontemporal)
        r.call("in_packs", position.value, stop)


def one_at_a_time(module: Any, kernel: Kernel) -> None:
    """For a map that diverges, in which most lanes would wait for the slowest."""
    with routine(module, kernel, "run_chunk", 2) as r:
        start, count = r.args
        with r.each(start, r.builder.add(start, count)) as index:
            r.store(index, r.load(index, 1))


def _unaligned_head(r: Routine, start: Value) -> Value:
    """How many results precede the first cache line boundary, or 0 with ordinary stores."""
    builder, slot = r.builder, r.kernel.writes[0].slot
    gap = builder.and_(builder.neg(r.element_address(slot, start, 1)), I64(CACHE_LINE - 1))
    head = builder.udiv(gap, I64(r.kernel.slots[slot].dtype.itemsize))
    return builder.select(r.nonzero(r.header["nontemporal"]), head, I64(0))


@contextmanager
def each_row(module: Any, kernel: Kernel) -> Iterator[tuple[Routine, Value, Value]]:
    with routine(module, kernel, "run_chunk", 2) as r:
        first, count = r.args
        with r.each(first, r.builder.add(first, count)) as row:
            yield r, row, r.builder.mul(row, r.header["length"])


def long_rows(module: Any, kernel: Kernel) -> None:
    _total(module, kernel)
    with routine(module, kernel, "merge", 2) as r:
        left, right = map(r.element_at, r.args)
        r.write(right, r.combine(r.read(left), r.read(right)))
    (_reduce if isinstance(kernel.primitive, Reduce) else _scan)(module, kernel)


def _total(module: Any, kernel: Kernel) -> None:
    with routine(module, kernel, "total", 3) as r:
        start, count, result = r.args
        if kernel.fold.key:
            start, count = shortcuts.stretch_with_least_key(r, start, count)
        position, stop, stack = r.variable(start), r.builder.add(start, count), Stack(r)
        width = block_width(kernel)
        has_tiles = isinstance(kernel.primitive, Reduce) and not kernel.fold.key
        if shortcuts.is_count(kernel):
            shortcuts.count_hits(r, position, stop, stack)
        elif has_tiles and kernel.fold.order is Order.FREE:
            tile = TILE_BYTES >> (element_bytes(kernel) - 1).bit_length()
            with r.blocks(position, stop, tile) as index:
                stack.push(_unordered_total(r, index, tile, width), I64(0))
        elif has_tiles and not is_heavy(kernel) and IS_AMD:
            # These cores read a sixth faster in blocks of half the width, from a cache or not.
            with r.blocks(position, stop, tile := SHORT_TILE) as index:
                total = _tile_total(r, index, tile, tile // (width // 2), kept=width // 16 or 1)
                stack.push(total, r.blocks_between(start, index, tile))
        elif has_tiles and not is_heavy(kernel):
            tile = width * BLOCKS_PER_TILE
            with r.builder.if_else(r.nonzero(r.header["in_dram"])) as branches:
                ways = (BLOCKS_PER_TILE, PAGES_AT_ONCE), (BLOCKS_PER_TILE // 2, 1)
                for branch, way in zip(branches, ways, strict=True):
                    with branch, r.blocks(position, stop, tile) as index:
                        total = _tile_total(r, index, tile, *way)
                        stack.push(total, r.blocks_between(start, index, tile))
        for index, lanes, count, is_inner in r.blocks_and_packs(position, stop, width):
            if count is None:
                ahead = r.plus(index, BLOCKS_AHEAD * lanes)
                r.read_ahead(ahead, ahead, lanes)
            x = r.load(index, lanes, count, is_inner)
            total = trees.block_total(r, x) if count is None else trees.partial_total(r, x, count)
            stack.push(total, r.blocks_between(start, index, lanes))
        r.write(r.element_at(result), stack.pop_total())


def element_bytes(kernel: Kernel) -> int:
    return max(kernel.bytes_per_index(False), kernel.element_size)


def _interleaved(r: Routine, step: Value, blocks: int, pages: int) -> Value:
    """The block to read at a step, when `blocks` are cut into `pages` that are read in turn."""
    page = r.builder.mul(r.builder.urem(step, I64(pages)), I64(blocks // pages))
    return r.builder.add(page, r.builder.udiv(step, I64(pages)))


def _unordered_total(r: Routine, first: Value, length: int, width: int) -> Elements:
    """Any order will do, so each lane keeps a total, and the lanes meet only at the end."""
    builder, blocks = r.builder, length // width
    totals = r.variable(*r.load(first, width))
    with r.each(I64(1), I64(blocks)) as step:
        block = _interleaved(r, step, blocks, PAGES_AT_ONCE)
        index = builder.add(first, builder.mul(block, I64(width)))
        ahead = r.plus(index, PAGE_BLOCKS_AHEAD * max(width, 128))
        r.read_ahead(ahead, ahead, width)
        totals.set(*r.combine(totals.values, r.load(index, width)))
    return trees.block_total(r, totals.values)


def _tile_total(
    r: Routine, first: Value, length: int, blocks: int, pages: int = 1, kept: int = 1
) -> Elements:
    """The tree over many blocks.

    Memory is read from several pages in turn. In a cache the shuffles are the limit, and wider
    blocks need fewer. A block that stops at `kept` subtrees saves the levels that fill few lanes.
    """
    builder = r.builder
    width = length // blocks
    totals = [r.reserve(memory_type(member), blocks * kept) for member in r.kernel.members]
    with r.each(I64(0), I64(blocks)) as step:
        block = _interleaved(r, step, blocks, pages)
        index = builder.add(first, builder.mul(block, I64(width)))
        ahead = r.plus(index, PAGE_BLOCKS_AHEAD * width)
        r.prefetch(ahead, width, level=2 if pages > 1 else 1)
        subtrees = trees.block_totals(r, r.load(index, width), kept)
        for place, member in zip(totals, subtrees, strict=True):
            vector = ir.VectorType(place.type.pointee, kept)
            target = builder.gep(builder.bitcast(place, vector.as_pointer()), [block])
            builder.store(builder.zext(member, vector), target, align=1)
    vectors = (ir.VectorType(place.type.pointee, blocks * kept) for place in totals)
    places = (builder.bitcast(p, v.as_pointer()) for p, v in zip(totals, vectors, strict=True))
    stored = zip(places, r.kernel.members, strict=True)
    return trees.block_total(r, [r.from_memory(builder.load(p, align=1), m) for p, m in stored])


def _reduce(module: Any, kernel: Kernel) -> None:
    with routine(module, kernel, "finish", 2) as r:
        row, total = r.args
        r.store(row, r.read(r.element_at(total)))
    with each_row(module, kernel) as (r, row, start):
        total = r.builder.ptrtoint(r.reserve(r.element_type), I64)
        r.call("total", start, r.header["length"], total)
        r.call("finish", row, total)


def _scan(module: Any, kernel: Kernel) -> None:
    with routine(module, kernel, "scan", 5) as r:
        start, count, nodes, chunk, ahead = r.args
        stack, width = Stack(r, kernel.fold.order is Order.TREE), block_width(kernel)
        if isinstance(kernel.primitive, Scan) and kernel.primitive.carry:
            stack.push(r.evaluate(kernel.primitive.carry, Lanes(1), []), I64(0))
        with trees.earlier_subtrees(r, chunk) as last:
            stack.push(r.read(r.builder.gep(r.element_at(nodes), [last])), I64(0))
        position, stop = r.variable(start), r.builder.add(start, count)
        # The fence after non-temporal stores costs more than a short row gains from them.
        is_long = r.builder.icmp_signed(">=", count, I64(64 * PACK))
        with r.nontemporal(start, width, is_long) as nontemporal:
            for index, lanes, present, is_inner in r.blocks_and_packs(position, stop, width, False):
                near = r.plus(index, 2 * lanes)
                r.read_ahead(r.builder.add(index, ahead), near, lanes)
                x = r.load(index, lanes, present, is_inner)
                x = stack.scan(x, r.blocks_between(start, index, lanes))
                if has_effects(kernel.store):
                    # The lanes past the row's end hold totals that the row does not have.
                    x = [r.padded(member, Lanes(lanes, None, present)) for member in x]
                r.store(index, x, nontemporal if lanes == width else None, present, is_inner)
    with each_row(module, kernel) as (r, _, start):
        r.call("scan", start, r.header["length"], I64(0), I64(0), I64(BLOCKS_AHEAD * width))
