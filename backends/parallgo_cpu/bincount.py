"""A bincount with privatized bins: each chunk has counts of its own, which are then added up."""

import struct
from typing import Any

from llvmlite import ir

from parallgo.base.shielding import on_first_call
from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent, Kernel
from parallgo.memory import host_memory
from parallgo_cpu import entry, native, thread_pool
from parallgo_cpu.memory import I1, I8, I32, I64, Value, numbered
from parallgo_cpu.routine import BINCOUNT_HEADER, PACK, routine
from parallgo_cpu.strided_copies import module_for
from parallgo_cpu.vectors import polls

CHUNKS_PER_THREAD = 4
LEAST_CHUNK = 1 << 14
# Neighbouring elements count in different copies of the bins, since increments of one word stall.
COPIES = 8
MOST_COPIED_BINS = 1 << 9
# Each count must be cleared and added up, so there are at least this many elements for each.
ELEMENTS_PER_COUNT = 16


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
        chunks = min(most, rows // copies, -(-length // LEAST_CHUNK))
        header, pack = (0, code["finish"], chunks, length, bins, copies), self._record.pack
        allocate = host_memory.allocator(8 * chunks * copies * row)
        run_chunk, poll = code["run_chunk"], trampoline.poll if self._polls else 0

        def launch(*arguments: Any) -> None:
            allocation = allocate()
            record = pack(*header, allocation.address, *arguments)
            pool.parallel_for(run_chunk, record, chunks, poll)
            if trampoline.run(record):
                trampoline.raise_error()

        code.keep_for(launch)
        return launch


def _generate(kernel: Kernel) -> str:
    """`run_chunk` counts chunks of the input, and `finish` adds up their counts."""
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
            counts = r.pointer(scratch, I64, builder.mul(chunk, words))
            clearing = (builder.bitcast(counts, I8.as_pointer()), I8(0), builder.shl(words, I64(3)))
            r.intrinsic("llvm.memset.p0.i64", ir.VoidType(), *clearing, I1(0))
            start = builder.udiv(builder.mul(length, chunk), chunks)
            stop = builder.udiv(builder.mul(length, r.plus(chunk, 1)), chunks)
            for _, place in r.one_by_one(start, stop, places):
                r.increment(builder.gep(counts, [place]))
    with routine(module, kernel, "finish", 0) as r:
        builder, (*_, chunks, _, bins, copies, scratch) = r.builder, r.header.values()
        with r.each(I64(0), bins) as bin_:
            total = r.variable(I64(0))
            with r.each(I64(0), builder.mul(chunks, copies)) as row:
                place = builder.add(builder.mul(row, r.plus(bins, 1)), bin_)
                total.set(builder.add(total.value, builder.load(r.pointer(scratch, I64, place))))
            r.store(bin_, [r.splat(total.value, 1)])
    return str(module)
