"""A bincount with privatized bins: each chunk has counts of its own, which are then added up."""

import struct
from typing import Any

from llvmlite import ir

from parallgo.base.shielding import on_first_call
from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent, Kernel
from parallgo.memory import host_memory
from parallgo_cpu import entry, native, thread_pool
from parallgo_cpu.memory import I1, I8, I32, I64, Lanes, Value, numbered
from parallgo_cpu.routine import BINCOUNT_HEADER, PACK, Routine, routine
from parallgo_cpu.strided_copies import module_for
from parallgo_cpu.vectors import polls

CHUNKS_PER_THREAD = 4
LEAST_CHUNK = 1 << 14
# Neighbouring elements count in different copies of the bins, since increments of one word stall.
COPIES = 8
MOST_COPIED_BINS = 1 << 9
# Each count must be cleared and added up. That is worth it for another thread if each count has
# an element, and for another copy or a smaller chunk if each has this many.
ELEMENTS_PER_COUNT = 16
# A chunk's counts are uint32.
LONGEST_CHUNK = 2**32 - 1
# The bins that a thread adds up at a time.
SLICE = 1 << 13


class CpuBincount:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        words = len(BINCOUNT_HEADER) + len(kernel.slots)
        self._record = struct.Struct(f"{words}q{kernel.scalar_format}")
        self._polls = polls(kernel)
        self._code = on_first_call(lambda: native.load_source(_generate(kernel)))

    def source(self, extent: Extent) -> str:
        return _generate(self.kernel)

    def bind(self, extent: Extent) -> Launch:
        _, length, _, bins = extent
        trampoline, pool, code = entry.trampoline(), thread_pool.shared(), self._code()
        # A row is one copy of the counts. Its last count is for the elements in no bin.
        row = bins + 1
        rows = length // (ELEMENTS_PER_COUNT * row) or 1
        copies = COPIES if row <= MOST_COPIED_BINS and rows >= COPIES else 1
        most = CHUNKS_PER_THREAD * thread_pool.THREADS
        chunks = max(rows // copies, min(length // row, thread_pool.THREADS))
        chunks = max(min(chunks, most, -(-length // LEAST_CHUNK)), -(-length // LONGEST_CHUNK))
        header, pack = (0, 0, chunks, length, bins, copies), self._record.pack
        # The last pack of bins is read whole.
        allocate = host_memory.allocator(4 * (chunks * copies * row + PACK))
        run_chunk, poll = code["run_chunk"], trampoline.poll if self._polls else 0
        add_up, slices = code["add_up"], -(-bins // SLICE)

        def launch(*arguments: Any) -> None:
            allocation = allocate()
            record = pack(*header, allocation.address, *arguments)
            pool.parallel_for(run_chunk, record, chunks, poll)
            pool.parallel_for(add_up, record, slices)

        code.keep_for(launch)
        return launch


def _generate(kernel: Kernel) -> str:
    """`run_chunk` counts chunks of the input, and `add_up` totals slices of their counts."""
    module = module_for(kernel)
    with routine(module, kernel, "run_chunk", 2) as r:
        builder, (first, count) = r.builder, r.args
        *_, chunks, length, bins, copies, scratch = r.header.values()
        row = r.plus(bins, 1)
        words = builder.mul(row, copies)
        last_copy = r.splat(builder.trunc(builder.sub(copies, I64(1)), I32), PACK)
        copy = builder.and_(numbered(I32, PACK), last_copy)
        rows = builder.mul(copy, r.splat(builder.trunc(row, I32), PACK))

        def places(index: Value, count: Value) -> Value:
            return builder.add(rows, builder.trunc(r.next_keys(index, count), rows.type))

        with r.each(first, builder.add(first, count)) as chunk:
            counts = r.pointer(scratch, I32, builder.mul(chunk, words))
            clearing = (builder.bitcast(counts, I8.as_pointer()), I8(0), builder.shl(words, I64(2)))
            r.intrinsic("llvm.memset.p0.i64", ir.VoidType(), *clearing, I1(0))
            start = builder.udiv(builder.mul(length, chunk), chunks)
            stop = builder.udiv(builder.mul(length, r.plus(chunk, 1)), chunks)
            for _, place in r.one_by_one(start, stop, places):
                counter = builder.gep(counts, [place])
                builder.store(builder.add(builder.load(counter), I32(1)), counter)
    with routine(module, kernel, "add_up", 2) as r:
        _add_up(r, *r.args)
    return str(module)


def _add_up(r: Routine, first: Value, slices: Value) -> None:
    builder, (*_, chunks, _, bins, copies, scratch) = r.builder, r.header.values()
    start, stop = (builder.mul(k, I64(SLICE)) for k in (first, builder.add(first, slices)))
    narrow, wide = ir.VectorType(I32, PACK), ir.VectorType(I64, PACK)
    with r.packs(r.variable(start), r.least(stop, bins)) as (bin_, present):
        totals = r.variable(wide(None))
        with r.each(I64(0), builder.mul(chunks, copies)) as row:
            place = r.pointer(scratch, I32, builder.add(builder.mul(row, r.plus(bins, 1)), bin_))
            counts = builder.load(builder.bitcast(place, narrow.as_pointer()), align=1)
            totals.set(builder.add(totals.value, builder.zext(counts, wide)))
        r.store(bin_, [r.padded(totals.value, Lanes(PACK, bin_, present))], None, present)
