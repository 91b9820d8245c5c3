"""Radix select. Each pass counts one digit of the candidates, and keeps the bin that has the rank.

A thread searches whole lines, unless those are few and long. They are then cut into parts, and
the threads count one digit of all of them at a time. Each part has its own counts, which also tell
the part that holds the wanted one of several equal keys.

If another thread writes the input meanwhile, the passes disagree. The result is then some element
of the line.
"""

import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

from llvmlite import ir

from parallgo.base.shielding import on_first_call
from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent, Kernel
from parallgo.memory import host_memory
from parallgo_cpu import entry, native, thread_pool
from parallgo_cpu.compress import Staged, mask_of
from parallgo_cpu.memory import I1, I8, I32, I64, Lanes, Value, memory_type
from parallgo_cpu.routine import HEADER, PACK, Routine, routine
from parallgo_cpu.strided_copies import module_for
from parallgo_cpu.vectors import polls

# (the least bytes of keys in a part, the bits in a digit). The counts are few beside the keys.
DIGITS = ((1 << 22, 16), (1 << 15, 11), (1 << 9, 8), (0, 5))
LEAST_PART = 1 << 16
# A part's counts are uint32.
LONGEST_PART = 1 << 31
PARTS_PER_THREAD = 2
# The digits are collected for this many elements at a time, and then counted.
BATCH = 1024


class _Header(NamedTuple):
    """What a select keeps in the last words of a record's header."""

    lines: Value
    length: Value
    parts: Value
    bits: Value
    # How many runs of whole lines the threads share out.
    chunks: Value
    scratch: Value


class _Search(NamedTuple):
    """The words of a line's state. Its counts follow them, a row for each part."""

    # The candidates' keys have the bits of `prefix` under `mask`. `shift` bits are left to find.
    prefix: Value
    mask: Value
    shift: Value
    # The wanted rank among the candidates. The part that has it, and the rank within that part.
    rank: Value
    part: Value
    rank_in_part: Value


_STATE_BYTES = 64


class CpuSelect:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        words = len(HEADER) + len(kernel.slots)
        self._record = struct.Struct(f"{words}q{kernel.scalar_format}")
        self._polls = polls(kernel)
        self._code = on_first_call(lambda: native.load_source(_generate(kernel)))

    def source(self, extent: Extent) -> str:
        return _generate(self.kernel)

    def bind(self, extent: Extent) -> Launch:
        lines, length, key_bytes = extent.rows, extent.length, self.kernel.members[0].itemsize
        trampoline, pool, code = entry.trampoline(), thread_pool.shared(), self._code()
        wanted = thread_pool.THREADS * (1 if lines == 1 else PARTS_PER_THREAD)
        parts = max(min(-(-wanted // lines), length // LEAST_PART), -(-length // LONGEST_PART))
        bits = next(bits for least, bits in DIGITS if length // parts * key_bytes >= least)
        bits, pack = min(bits, 8 * key_bytes), self._record.pack
        header, poll = (0, 0, lines, length, parts, bits), trampoline.poll if self._polls else 0
        if parts == 1:
            chunks = min(lines, -(-extent.size // LEAST_PART))
            steps, allocate = [(code["whole_lines"], chunks)], None
        else:
            each_pass = [(code["count_parts"], lines * parts), (code["narrow_lines"], lines)]
            steps = [(code["begin_lines"], lines), *each_pass * -(-8 * key_bytes // bits)]
            steps.append((code["finish_lines"], chunks := lines))
            allocate = host_memory.allocator(lines * (_STATE_BYTES + parts * (4 << bits)))

        def launch(*arguments: Any) -> None:
            allocation = allocate and allocate()
            record = pack(*header, chunks, allocation.address if allocation else 0, *arguments)
            for function, count in steps:
                pool.parallel_for(function, record, count, poll)

        code.keep_for(launch)
        return launch


def _generate(kernel: Kernel) -> str:
    """Each step takes a line's state, the line, and one of its parts."""
    module = module_for(kernel)
    for name, step in dict(begin=_begin, count=_count, narrow=_narrow, finish=_finish).items():
        with routine(module, kernel, name, 3) as r:
            step(r, *r.args)
        with routine(module, kernel, "count_parts" if step is _count else f"{name}_lines", 2) as r:
            builder, (first, count), parts = r.builder, r.args, _header(r).parts
            size = r.plus(builder.mul(parts, builder.shl(I64(4), _header(r).bits)), _STATE_BYTES)
            with r.each(first, builder.add(first, count)) as unit:
                line = builder.udiv(unit, parts) if step is _count else unit
                state = builder.add(_header(r).scratch, builder.mul(line, size))
                r.call(name, state, line, builder.urem(unit, parts))
    with routine(module, kernel, "whole_lines", 2) as r:
        builder, (first, count), header = r.builder, r.args, _header(r)
        state = builder.ptrtoint(r.reserve(I64, (_STATE_BYTES + (4 << DIGITS[0][1])) // 8), I64)
        chunks = (first, builder.add(first, count))
        ends = (builder.udiv(builder.mul(header.lines, chunk), header.chunks) for chunk in chunks)
        with r.each(*ends) as line:
            r.call("begin", state, line, I64(0))
            with r.loop(lambda: r.nonzero(_read(r, state).shift)):
                r.call("count", state, line, I64(0))
                r.call("narrow", state, line, I64(0))
                if polls(kernel):
                    r.return_if_stopped()
            r.call("finish", state, line, I64(0))
    return str(module)


def _header(r: Routine) -> _Header:
    return _Header(*[*r.header.values()][-len(_Header._fields) :])


def _read(r: Routine, state: Value) -> _Search:
    words = range(len(_Search._fields))
    return _Search(*(r.builder.load(r.pointer(state, I64, I64(k))) for k in words))


def _write(r: Routine, state: Value, search: _Search) -> None:
    for k, word in enumerate(search):
        r.builder.store(word, r.pointer(state, I64, I64(k)))


def _counts(r: Routine, state: Value, part: Value) -> Value:
    return r.pointer(r.plus(state, _STATE_BYTES), I32, r.builder.shl(part, _header(r).bits))


def _ends(r: Routine, line: Value, part: Value) -> tuple[Value, Value]:
    builder, length, parts = r.builder, _header(r).length, _header(r).parts
    first, size = builder.mul(line, length), builder.udiv(r.plus(length, -1), parts)
    start = builder.add(first, builder.mul(part, size := r.plus(size, 1)))
    return start, r.least(builder.add(start, size), builder.add(first, length))


def _digit_shift(r: Routine, search: _Search) -> Value:
    return r.builder.sub(search.shift, r.least(search.shift, _header(r).bits))


def _candidates(r: Routine, search: _Search, lanes: Lanes) -> tuple[Value, Value]:
    """A pack's keys, and a bit for each of its candidates."""
    builder, (keys, are_given) = r.builder, r.evaluate(r.kernel.load[:2], lanes, [])
    prefix, mask = (r.splat(builder.trunc(w, keys.type.element), PACK) for w in search[:2])
    match = builder.icmp_unsigned("==", builder.and_(keys, mask), prefix)
    return keys, mask_of(r, builder.and_(match, are_given), lanes.count_present)


def _packs(r: Routine, position: Any, stop: Value) -> Iterator[Lanes]:
    for index, _, present, _ in r.blocks_and_packs(position, stop, PACK):
        r.prefetch(r.plus(index, 64 * PACK), PACK, level=1)
        yield Lanes(PACK, index, present)


def _begin(r: Routine, state: Value, line: Value, _: Value) -> None:
    lanes = Lanes(1, r.builder.mul(line, _header(r).length))
    rank = r.builder.extract_element(r.evaluate(r.kernel.load[3:], lanes, [])[0], I32(0))
    bits = I64(8 * r.kernel.members[0].itemsize)
    _write(r, state, _Search(I64(0), I64(0), bits, rank, I64(0), rank))


def _count(r: Routine, state: Value, line: Value, part: Value) -> None:
    builder, search, dtype = r.builder, _read(r, state), r.kernel.members[0]
    with builder.if_then(builder.not_(r.nonzero(search.shift))):
        builder.ret_void()
    counts, bins = _counts(r, state, part), builder.shl(I64(1), _header(r).bits)
    clearing = (builder.bitcast(counts, I8.as_pointer()), I8(0), builder.shl(bins, I64(2)))
    r.intrinsic("llvm.memset.p0.i64", ir.VoidType(), *clearing, I1(0))
    words = (_digit_shift(r, search), r.plus(bins, -1))
    shift, last = (r.splat(builder.trunc(word, memory_type(dtype)), PACK) for word in words)
    (start, stop), staged = _ends(r, line, part), Staged(r, [dtype], BATCH)
    position, (digits,) = r.variable(start), staged.buffers
    with r.while_below(position, stop):
        for lanes in _packs(r, position, r.least(r.plus(position.value, BATCH), stop)):
            keys, chosen = _candidates(r, search, lanes)
            with builder.if_then(r.nonzero(chosen)):
                pack, filled = builder.and_(builder.lshr(keys, shift), last), staged.count.value
                are_all = builder.icmp_unsigned("==", chosen, I64((1 << PACK) - 1))
                with builder.if_else(are_all) as (whole, some):
                    with whole:
                        end = builder.gep(digits, [filled])
                        builder.store(pack, builder.bitcast(end, pack.type.as_pointer()), 1)
                        staged.count.set(r.plus(filled, PACK))
                    with some:
                        staged.append([pack], chosen)
        done = r.variable(I64(0))
        for unrolled in (8, 1):
            with r.blocks(done, staged.count.value, unrolled) as at:
                for k in range(unrolled):
                    digit = builder.load(builder.gep(digits, [r.plus(at, k)]))
                    counter = builder.gep(counts, [builder.zext(digit, I64)])
                    builder.store(builder.add(builder.load(counter), I32(1)), counter)
        staged.count.set(I64(0))


def _narrow(r: Routine, state: Value, *_: Value) -> None:
    builder, search, parts = r.builder, _read(r, state), _header(r).parts
    with builder.if_then(builder.not_(r.nonzero(search.shift))):
        builder.ret_void()

    def in_part(part: Value, first: Value, width: int) -> Value:
        place = builder.gep(_counts(r, state, part), [first])
        counts = builder.load(
            builder.bitcast(place, ir.VectorType(I32, width).as_pointer()), align=4
        )
        return builder.zext(r.intrinsic(f"llvm.vector.reduce.add.v{width}i32", I32, counts), I64)

    def in_all(first: Value, width: int) -> Value:
        total = r.variable(I64(0))
        with r.each(I64(0), parts) as part:
            total.set(builder.add(total.value, in_part(part, first, width)))
        return total.value

    def passing(count_at: Any, start: Value, last: Value, step: int) -> Value:
        """The first place at which the counts pass the rank, which loses those before it."""
        at, count = r.variable(start), r.variable(I64(0))

        def goes_on() -> Value:
            count.set(count_at(at.value))
            is_short = builder.icmp_signed("<=", count.value, rank.value)
            return builder.and_(is_short, builder.icmp_signed("<", at.value, last))

        with r.loop(goes_on):
            rank.set(builder.sub(rank.value, count.value))
            at.set(r.plus(at.value, step))
        return at.value

    rank, bins = r.variable(search.rank), builder.shl(I64(1), _header(r).bits)
    pack = passing(lambda first: in_all(first, PACK), I64(0), r.plus(bins, -PACK), PACK)
    digit = passing(lambda first: in_all(first, 1), pack, r.plus(pack, PACK - 1), 1)
    in_bin = rank.value
    part = passing(lambda part: in_part(part, digit, 1), I64(0), r.plus(parts, -1), 1)
    shift = _digit_shift(r, search)
    prefix, mask = (
        builder.or_(search.prefix, builder.shl(digit, shift)),
        builder.shl(I64(-1), shift),
    )
    # One candidate needs no more digits.
    left = builder.select(builder.icmp_signed(">", in_all(digit, 1), I64(1)), shift, I64(0))
    _write(r, state, _Search(prefix, mask, left, in_bin, part, rank.value))


def _finish(r: Routine, state: Value, line: Value, _: Value) -> None:
    """Looks through one part for the candidate of the right rank, and stores it."""
    builder, search = r.builder, _read(r, state)
    (start, stop), rank = _ends(r, line, search.part), r.variable(search.rank_in_part)
    position, found = r.variable(start), r.variable(start)
    for lanes in _packs(r, position, stop):
        chosen = r.variable(_candidates(r, search, lanes)[1])
        count = builder.ctpop(chosen.value)
        with builder.if_then(builder.icmp_unsigned("<", rank.value, count)):
            with r.each(I64(0), rank.value):
                chosen.set(builder.and_(chosen.value, r.plus(chosen.value, -1)))
            found.set(builder.add(lanes.index, builder.cttz(chosen.value, I1(0))))
            position.set(stop)
        rank.set(builder.sub(rank.value, count))
    r.store(line, [*r.load(found.value, 1)[:3], r.splat(search.rank, 1)])
