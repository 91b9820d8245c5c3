"""The loops of map, reduce and scan. Each is a few functions that the driver calls on chunks.

piece(first, count)              elements of a map, or whole rows of a reduce or a scan
singles(start, stop)             the ends of a map's piece, one element at a time
whole()                          all the pieces
total(start, count, result)      the tree over part of a row
merge(left, right)               right = combine(left, right)
finish(row, total)               a reduce's store
scan(start, count, nodes, chunk) part of a row, after the subtrees of the chunks before it
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from parallgo.kernel import Kernel, Step
from parallgo_cpu.routine import Routine
from parallgo_cpu.trees import Stack, block_total
from parallgo_cpu.vectors import I1, I64, STREAM_ALIGNMENT, Value

# The bytes of elements in one block: what the vector registers hold, or stream through.
BLOCK_BYTES = {"map": 256, "reduce": 512, "scan": 256}
# A graph with more nodes than this is bound by arithmetic, and a wide block only slows compiling.
LIGHT_NODES = 24
HEAVY_LANES = 16


def block_width(kernel: Kernel) -> int:
    lanes = BLOCK_BYTES[kernel.primitive] >> (kernel.element_size - 1).bit_length()
    gathers = any(slot.step is Step.COMPUTED for slot in kernel.slots)
    heavy = len(kernel.nodes) > LIGHT_NODES or gathers
    return max(min(lanes, HEAVY_LANES if heavy else 128), 4)


def generate(kernel: Kernel) -> str:
    module = ir.Module()
    if kernel.primitive == "map":
        _map(module, kernel)
    else:
        _total(module, kernel)
        _merge(module, kernel)
        (_reduce if kernel.primitive == "reduce" else _scan)(module, kernel)
    with _routine(module, kernel, "whole", 0) as r:
        r.call("piece", I64(0), r.header["units"])
    return str(module)


@contextmanager
def _routine(module: Any, kernel: Kernel, name: str, arguments: int) -> Iterator[Routine]:
    routine = Routine(module, kernel, name, 1 + arguments)
    yield routine
    routine.builder.ret_void()


@contextmanager
def _streaming(r: Routine, start: Value, width: int) -> Iterator[Value | None]:
    """Whether the blocks from `start` on are stored past the cache; None if they never can be."""
    streams = [k for k, s in enumerate(r.kernel.slots) if s.written and s.step is not Step.COMPUTED]
    if any(r.kernel.slots[k].dtype.itemsize * width < STREAM_ALIGNMENT for k in streams):
        yield None
        return
    wanted = r.nonzero(r.header["streaming"])
    for slot in streams:
        skew = r.builder.and_(r.stream_address(slot, start, width), I64(STREAM_ALIGNMENT - 1))
        wanted = r.builder.select(r.nonzero(skew), I1(0), wanted)
    yield wanted
    with r.builder.if_then(wanted):
        r.builder.fence("seq_cst")


def _map(module: Any, kernel: Kernel) -> None:
    with _routine(module, kernel, "singles", 2) as r:
        start, stop = r.args
        with r.blocks(r.variable(start), stop, 1) as index:
            r.store(index, r.load(index, 1))
    with _routine(module, kernel, "piece", 2) as r:
        start, count = r.args
        stop, width = r.builder.add(start, count), block_width(kernel)
        aligned = r.builder.add(start, _head(r, start))
        r.call("singles", start, aligned)
        position = r.variable(aligned)
        with _streaming(r, aligned, width) as streaming, r.blocks(position, stop, width) as index:
            r.store(index, r.load(index, width), streaming)
        r.call("singles", position.value, stop)


def _head(r: Routine, start: Value) -> Value:
    """How many elements a streaming piece stores before its first result is on a cache line."""
    builder, slot = r.builder, r.kernel.writes[0].slot
    gap = builder.and_(builder.neg(r.stream_address(slot, start, 1)), I64(STREAM_ALIGNMENT - 1))
    head = builder.udiv(gap, I64(r.kernel.slots[slot].dtype.itemsize))
    wanted = builder.and_(
        r.nonzero(r.header["streaming"]), builder.icmp_signed("<", head, r.args[1])
    )
    return builder.select(wanted, head, I64(0))


def _blocks_before(r: Routine, index: Value, start: Value, width: int) -> Value:
    return r.builder.udiv(r.builder.sub(index, start), I64(width))


def _total(module: Any, kernel: Kernel) -> None:
    with _routine(module, kernel, "total", 3) as r:
        start, count, result = r.args
        position, stop, stack = r.variable(start), r.builder.add(start, count), Stack(r)
        widest = block_width(kernel)
        for width in (widest, 8, 1) if widest > HEAVY_LANES else (widest, 1):
            with r.blocks(position, stop, width) as index:
                total = block_total(r, r.load(index, width))
                stack.push(total, _blocks_before(r, index, start, width))
        r.write(r.element_at(result), stack.pop_total())


def _merge(module: Any, kernel: Kernel) -> None:
    with _routine(module, kernel, "merge", 2) as r:
        left, right = map(r.element_at, r.args)
        r.write(right, r.combine(r.read(left), r.read(right)))


@contextmanager
def _each_row(module: Any, kernel: Kernel) -> Iterator[tuple[Routine, Value, Value]]:
    with _routine(module, kernel, "piece", 2) as r:
        first, count = r.args
        with r.blocks(r.variable(first), r.builder.add(first, count), 1) as row:
            yield r, row, r.builder.mul(row, r.header["length"])


def _reduce(module: Any, kernel: Kernel) -> None:
    with _routine(module, kernel, "finish", 2) as r:
        row, total = r.args
        r.store(row, r.read(r.element_at(total)))
    with _each_row(module, kernel) as (r, row, start):
        total = r.builder.ptrtoint(r.reserve(r.element_type), I64)
        r.call("total", start, r.header["length"], total)
        r.call("finish", row, total)


def _scan(module: Any, kernel: Kernel) -> None:
    with _routine(module, kernel, "scan", 4) as r:
        start, count, nodes, chunk = r.args
        builder, stack, width = r.builder, Stack(r), block_width(kernel)
        # Each set bit of the chunk's number is a subtree, whose total is at its last chunk.
        covered = r.variable(I64(0))
        with r.loop(lambda: builder.icmp_signed("<", covered.value, chunk)):
            zeros = builder.ctlz(builder.sub(chunk, covered.value), I1(0))
            covered.set(builder.add(covered.value, builder.lshr(I64(-(2**63)), zeros)))
            node = builder.gep(r.element_at(nodes), [builder.sub(covered.value, I64(1))])
            stack.push(r.read(node), I64(0))
        position, stop = r.variable(start), builder.add(start, count)

        def scan_blocks(width: int, streaming: Value | None) -> None:
            with r.blocks(position, stop, width) as index:
                scanned = stack.scan(r.load(index, width), _blocks_before(r, index, start, width))
                r.store(index, scanned, streaming)

        with _streaming(r, start, width) as streaming:
            scan_blocks(width, streaming)
        scan_blocks(1, None)
    with _each_row(module, kernel) as (r, _, start):
        r.call("scan", start, r.header["length"], I64(0), I64(0))
