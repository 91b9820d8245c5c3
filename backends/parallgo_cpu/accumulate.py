"""Keyed accumulate, with privatized bins. Each chunk has rows of its own, which are then combined.

With many bins, the first chunk works in the tables themselves, which saves a row.
"""

import struct
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from llvmlite import ir

from parallgo.base.shielding import on_first_call
from parallgo.device.protocol import Launch
from parallgo.ir.graph import Node, is_zero_or_one, toposort
from parallgo.ir.kernel import Extent, Kernel
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Accumulate, Atomic
from parallgo.memory import host_memory
from parallgo_cpu import entry, native, thread_pool
from parallgo_cpu.compress import mask_of
from parallgo_cpu.memory import I1, I8, I32, I64, Lanes, Value, numbered, register_type
from parallgo_cpu.routine import ACCUMULATE_HEADER, BATCH, PACK, Routine, routine
from parallgo_cpu.strided_copies import module_for
from parallgo_cpu.vectors import polls

CHUNKS_PER_THREAD = 4
LEAST_CHUNK = 1 << 14
# Neighbouring elements go to different copies of the bins, since updates of one word stall.
COPIES = 8
MOST_COPIED_BYTES = 1 << 11
# Each bin of a row must be cleared and combined. That is worth it for another thread if each has
# an element, and for another copy or a smaller chunk if each has this many.
ELEMENTS_PER_BIN = 16
# The bins that a thread combines at a time.
SLICE = 1 << 13
MOST_SPARSE_LANES = 4
ELEMENTS_AHEAD = 32 * PACK


class CpuAccumulate:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        words = len(ACCUMULATE_HEADER) + len(kernel.slots)
        self._record = struct.Struct(f"{words}q{kernel.scalar_format}")
        self._polls, self._bin_size = polls(kernel), kernel.bytes_per_index(True)
        self._code = on_first_call(lambda: native.load_source(_generate(kernel)))

    def source(self, extent: Extent) -> str:
        return _generate(self.kernel)

    def bind(self, extent: Extent) -> Launch:
        _, length, _, bins = extent
        trampoline, pool, code = entry.trampoline(), thread_pool.shared(), self._code()
        affordable = length // (ELEMENTS_PER_BIN * bins)
        is_few = bins * self.kernel.members[1].itemsize <= MOST_COPIED_BYTES
        copies = COPIES if is_few and affordable >= COPIES and length >= LEAST_CHUNK else 1
        chunks = max(affordable // copies, min(length // bins, thread_pool.THREADS), 1)
        chunks = min(chunks, CHUNKS_PER_THREAD * thread_pool.THREADS, -(-length // LEAST_CHUNK))
        # Whole packs keep each row in cache lines of its own.
        rows, stride = chunks * copies if copies > 1 else chunks - 1, bins + -bins % PACK
        header, pack = (0, 0, chunks, length, bins, copies, rows, stride), self._record.pack
        allocate = host_memory.allocator(rows * stride * self._bin_size) if rows else None
        run_chunk, poll = code["run_chunk"], trampoline.poll if self._polls else 0
        combine_rows, slices = code["combine_rows"], -(-bins // SLICE)

        def launch(*arguments: Any) -> None:
            try:
                allocation = allocate and allocate()
            except MemoryError:
                allocation = None
            if allocation:
                record = pack(*header, allocation.address, *arguments)
                pool.parallel_for(run_chunk, record, chunks, poll)
                pool.parallel_for(combine_rows, record, slices)
            else:
                # One chunk needs no scratch.
                record = pack(0, 0, 1, length, bins, 1, 0, stride, 0, *arguments)
                pool.parallel_for(run_chunk, record, 1, poll)

        code.keep_for(launch)
        return launch


def _generate(kernel: Kernel) -> str:
    module = module_for(kernel)
    with routine(module, kernel, "run_chunk", 2) as r:
        first, count = r.args
        with r.each(first, r.builder.add(first, count)) as chunk:
            _run_chunk(r, chunk)
    with routine(module, kernel, "combine_rows", 2) as r:
        _combine_rows(r, *r.args)
    return str(module)


def _combined(r: Routine, left: Value, right: Value) -> Value:
    builder, primitive = r.builder, r.kernel.primitive
    assert isinstance(primitive, Accumulate)
    if primitive.operator is Atomic.MAX:
        return builder.select(builder.icmp_unsigned(">", left, right), left, right)
    operations = {Atomic.ADD: builder.add, Atomic.OR: builder.or_, Atomic.XOR: builder.xor}
    return operations[primitive.operator](left, right)


def _private_rows(r: Routine) -> list[Value]:
    """For each table, a pointer to the first of its rows in the scratch."""
    words, address, pointers = r.builder.mul(r.header["rows"], r.header["stride"]), 0, []
    for write in r.kernel.writes:
        start = r.builder.add(r.header["scratch"], r.builder.mul(words, I64(address)))
        pointers.append(r.pointer(start, r.slot_type(write.slot)))
        address += write.value.dtype.itemsize
    return pointers


def _own_rows(r: Routine, chunk: Value) -> list[Value]:
    """For each table, a pointer to the chunk's cleared rows, or else to the table."""
    builder, header, pointers = r.builder, r.header, []
    words = builder.mul(header["copies"], header["stride"])
    is_shared = builder.icmp_signed("==", header["copies"], I64(1))
    number = builder.sub(chunk, builder.zext(is_shared, I64))
    in_tables = builder.icmp_signed("<", number, I64(0))
    for write, first in zip(r.kernel.writes, _private_rows(r), strict=True):
        own = builder.gep(first, [builder.mul(number, words)])
        with builder.if_then(builder.not_(in_tables)):
            nbytes = builder.mul(words, I64(write.value.dtype.itemsize))
            clearing = (builder.bitcast(own, I8.as_pointer()), I8(0), nbytes, I1(0))
            r.intrinsic("llvm.memset.p0.i64", ir.VoidType(), *clearing)
        table = r.pointer(r.addresses[write.slot], r.slot_type(write.slot))
        pointers.append(builder.select(in_tables, table, own))
    return pointers


def _run_chunk(r: Routine, chunk: Value) -> None:
    """A batch is computed as vectors, and then passes through memory to scalar updates."""
    builder, header, rows = r.builder, r.header, _own_rows(r, chunk)
    start, stop = (
        builder.udiv(builder.mul(header["length"], k), header["chunks"])
        for k in (chunk, r.plus(chunk, 1))
    )
    last_copy, stride = (
        r.splat(builder.trunc(number, I32), PACK)
        for number in (r.plus(header["copies"], -1), header["stride"])
    )
    row_starts = builder.mul(builder.and_(numbered(I32, PACK), last_copy), stride)
    places, batches = r.reserve(I32, BATCH), [r.reserve(p.type.pointee, BATCH + PACK) for p in rows]
    position = r.variable(start)
    with r.while_below(position, stop):
        first = position.value
        end = r.least(r.plus(first, BATCH), stop)
        known = _looked_up(r, first, end)
        with r.packs(position, end) as (index, count):
            r.prefetch(r.plus(index, ELEMENTS_AHEAD), PACK, level=1)
            lanes, offset = Lanes(PACK, index, count), builder.sub(index, first)
            given = {node: _read_pack(r, batch, offset, node) for node, batch in known.items()}
            bins, *words = r.evaluate(r.kernel.load, lanes, [], given=given)
            pack = (builder.add(builder.trunc(bins, row_starts.type), row_starts), *words)
            for batch, vector in zip((places, *batches), pack, strict=True):
                builder.store(vector, _pack_at(r, batch, offset), 1)
        for row, batch, word in zip(rows, batches, r.kernel.load[1:], strict=True):
            # The lanes past the end get the identity.
            past_end = _pack_at(r, batch, builder.sub(end, first))
            builder.store(past_end.type.pointee(None), past_end, 1)
            _update(r, row, places, batch, builder.sub(end, first), is_zero_or_one(word))


def _looked_up(r: Routine, first: Value, end: Value) -> dict[Node, Value]:
    """A batch of the bin, and of each lookup by the bin, if the words have any.

    In a loop of their own, many more of those reads are in flight than among the arithmetic.
    """
    builder, bin_ = r.builder, r.kernel.load[0]
    lookups = [n for n in toposort(r.kernel.load) if n.op is Op.GATHER and bin_ in toposort(n.args)]
    if not lookups:
        return {}
    # Such a lookup reads a table, whose offsets fit 32 bits.
    indices = {node: r.reserve(I32, BATCH) for node in (bin_, *(each.args[0] for each in lookups))}
    with r.packs(r.variable(first), end) as (index, count):
        vectors = r.evaluate([*indices], Lanes(PACK, index, count), [])
        for batch, vector in zip(indices.values(), vectors, strict=True):
            place = _pack_at(r, batch, builder.sub(index, first))
            builder.store(builder.trunc(vector, place.type.pointee), place, 1)
    batches = {node: r.reserve(r.slot_type(node.literal), BATCH) for node in lookups}
    for node, batch in batches.items():
        table = r.pointer(r.addresses[node.literal], batch.type.pointee)
        with _each_pack(r, builder.sub(end, first)) as start:
            for k in (r.plus(start, lane) for lane in range(PACK)):
                word = builder.load(_at_place(r, table, indices[node.args[0]], k), align=1)
                builder.store(word, builder.gep(batch, [k]))
    return {bin_: indices[bin_], **batches}


def _read_pack(r: Routine, batch: Value, offset: Value, node: Node) -> Value:
    vector = r.builder.load(_pack_at(r, batch, offset), align=1)
    return r.builder.zext(vector, ir.VectorType(register_type(node.dtype), PACK))


def _each_pack(r: Routine, count: Value) -> AbstractContextManager[Value]:
    """Over a batch. The last pack is taken whole."""
    return r.blocks(r.variable(I64(0)), r.plus(count, PACK - 1), PACK)


def _at_place(r: Routine, table: Value, places: Value, k: Value) -> Value:
    return r.builder.gep(table, [r.builder.zext(r.builder.load(r.builder.gep(places, [k])), I64)])


def _update(
    r: Routine, row: Value, places: Value, batch: Value, count: Value, is_bit: bool
) -> None:
    """Combines a batch of words with a row. In a pack that is mostly zeros, it skips those."""
    builder = r.builder

    def update(k: Value, word: Value = None) -> None:
        total, word = _at_place(r, row, places, k), word or builder.load(builder.gep(batch, [k]))
        builder.store(_combined(r, builder.load(total), word), total)

    def update_all(word: Value = None) -> None:
        for lane in range(PACK):
            update(r.plus(first, lane), word)

    with _each_pack(r, count) as first:
        words = builder.load(_pack_at(r, batch, first), align=1)
        left = r.variable(mask_of(r, builder.icmp_unsigned("!=", words, words.type(None)), None))
        cases = [
            (
                builder.icmp_signed(">", builder.ctpop(left.value), I64(MOST_SPARSE_LANES)),
                update_all,
            )
        ]
        if is_bit:
            are_ones = builder.icmp_signed("==", left.value, I64((1 << PACK) - 1))
            cases.insert(0, (are_ones, partial(update_all, words.type.element(1))))
        with r.unless(cases), r.loop(lambda: r.nonzero(left.value)):
            update(builder.add(first, builder.cttz(left.value, I1(1))))
            left.set(builder.and_(left.value, r.plus(left.value, -1)))


def _combine_rows(r: Routine, first: Value, slices: Value) -> None:
    builder, header = r.builder, r.header
    start, stop = (builder.mul(k, I64(SLICE)) for k in (first, builder.add(first, slices)))
    for write, rows in zip(r.kernel.writes, _private_rows(r), strict=True):
        with r.packs(r.variable(start), r.least(stop, header["bins"])) as (bin_, present):
            lanes = Lanes(PACK, bin_, present)
            totals = r.variable(r.read_contiguous(write.slot, lanes))
            with r.each(I64(0), header["rows"]) as row:
                place = _pack_at(r, rows, builder.add(builder.mul(row, header["stride"]), bin_))
                totals.set(_combined(r, totals.value, builder.load(place, align=1)))
            r.write_contiguous(write.slot, lanes, totals.value, None)


def _pack_at(r: Routine, first: Value, index: Value) -> Value:
    vector = ir.VectorType(first.type.pointee, PACK)
    return r.builder.bitcast(r.builder.gep(first, [index]), vector.as_pointer())
