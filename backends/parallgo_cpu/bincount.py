"""A compiled tally. Each part of the input has counts of its own, which are then added up."""

import struct
from functools import cached_property
from typing import Any

from llvmlite import ir

from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent, Kernel
from parallgo.memory import host_memory
from parallgo_cpu import entry, native, team
from parallgo_cpu.memory import I1, I8, I32, I64, Value, numbered
from parallgo_cpu.routine import PACK, routine
from parallgo_cpu.vectors import polls

PARTS_PER_THREAD = 4
LEAST_PART = 1 << 14
# Neighbours count in different copies of the bins, or equal ones would wait for each other.
COPIES = 8
MOST_COPIED_BINS = 1 << 9
# Each count must be cleared and added up, so there are this many elements for each.
ELEMENTS_PER_COUNT = 16


class BincountProgram:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    @cached_property
    def _source(self) -> str:
        module = ir.Module()
        _counting(module, self.kernel)
        _adding_up(module, self.kernel)
        return str(module)

    @cached_property
    def _code(self) -> native.Code:
        return native.load_source(self._source)

    def source(self, extent: Extent) -> str:
        return self._source

    def bind(self, extent: Extent) -> Launch:
        kernel, way_in, crew, code = self.kernel, entry.shared(), team.shared(), self._code
        # The last is for the elements in no bin.
        row = extent.bins + 1
        rows = max(extent.length // (ELEMENTS_PER_COUNT * row), 1)
        copies = COPIES if row <= MOST_COPIED_BINS and rows >= COPIES else 1
        most = min(rows // copies, -(-extent.length // LEAST_PART))
        parts = min(PARTS_PER_THREAD * team.THREADS, most)
        header = (0, code["finish"], parts, extent.length, extent.bins, copies)
        pack = struct.Struct(f"{len(header) + 1 + len(kernel.slots)}q{kernel.scalar_format}").pack
        take = host_memory.allocator(8 * parts * copies * row)
        piece, poll = code["piece"], way_in.poll if polls(kernel) else 0

        def launch(*arguments: Any) -> None:
            allocation = take()
            record = pack(*header, allocation.address, *arguments)
            crew.share(piece, record, parts, poll)
            if way_in.run(record):
                way_in.raise_error()

        code.keep_for(launch)
        return launch


def _counting(module: Any, kernel: Kernel) -> None:
    with routine(module, kernel, "piece", 2) as r:
        builder, (first, count) = r.builder, r.args
        *_, parts, length, bins, copies, scratch = r.header.values()
        row = builder.add(bins, I64(1))
        words = builder.mul(row, copies)
        last_copy = r.splat(builder.trunc(builder.sub(copies, I64(1)), I32), PACK)
        copy = builder.and_(numbered(I32, PACK), last_copy)
        rows = builder.mul(copy, r.splat(builder.trunc(row, I32), PACK))

        def places(index: Value, count: Value) -> Value:
            r.prefetch(builder.add(index, I64(32 * PACK)), PACK, level=1)
            return builder.add(rows, builder.trunc(r.load(index, PACK, count)[0], rows.type))

        with r.blocks(r.variable(first), builder.add(first, count), 1) as part:
            counts = r.pointer(scratch, I64, builder.mul(part, words))
            clearing = (builder.bitcast(counts, I8.as_pointer()), I8(0), builder.shl(words, I64(3)))
            r.intrinsic("llvm.memset.p0.i64", ir.VoidType(), *clearing, I1(0))
            start = builder.udiv(builder.mul(length, part), parts)
            stop = builder.udiv(builder.mul(length, builder.add(part, I64(1))), parts)
            for _, place in r.one_by_one(start, stop, places):
                r.increment(builder.gep(counts, [place]))


def _adding_up(module: Any, kernel: Kernel) -> None:
    with routine(module, kernel, "finish", 0) as r:
        builder, (*_, parts, _, bins, copies, scratch) = r.builder, r.header.values()
        with r.blocks(r.variable(I64(0)), bins, 1) as bin_:
            total = r.variable(I64(0))
            with r.blocks(r.variable(I64(0)), builder.mul(parts, copies), 1) as row:
                place = builder.add(builder.mul(row, builder.add(bins, I64(1))), bin_)
                total.set(builder.add(total.value, builder.load(r.pointer(scratch, I64, place))))
            r.store(bin_, [r.splat(total.value, 1)])
