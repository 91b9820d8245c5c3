"""Radix select: how a launch is cut up. `radix_select_steps` has the search itself.

A thread searches whole lines, unless those are few and long. They are then cut into parts, and the
threads take each pass over all the parts together. A short line takes a quickselect instead.
"""

import struct
from typing import Any

from parallgo.base.shielding import on_first_call
from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent, Kernel
from parallgo.memory import host_memory
from parallgo_cpu import entry, native, thread_pool
from parallgo_cpu import radix_select_steps as steps
from parallgo_cpu.compress import mask_of
from parallgo_cpu.memory import I1, I64, Lanes, Value, memory_type
from parallgo_cpu.radix_select_steps import STATE_BYTES, header_of, part_bytes
from parallgo_cpu.routine import HEADER, PACK, Routine, routine
from parallgo_cpu.strided_copies import module_for
from parallgo_cpu.vectors import polls

# (the least length of a line, the bits in a digit)
DIGITS = ((1 << 13, 11), (0, 8))
# A short line has a bit for each element in one word.
SHORT = 64
# A part's keys take 16 times the bytes of its counts, which are uint32.
LEAST_PART_BYTES, LONGEST_PART = 1 << 17, 1 << 31
PARTS_PER_THREAD = 8


class CpuSelect:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._record = struct.Struct(f"{len(HEADER) + len(kernel.slots)}q{kernel.scalar_format}")
        self._polls = polls(kernel)
        self._code = on_first_call(lambda: native.load_source(_generate(kernel)))

    def source(self, extent: Extent) -> str:
        return _generate(self.kernel)

    def bind(self, extent: Extent) -> Launch:
        lines, length, key_bytes = extent.rows, extent.length, self.kernel.members[0].itemsize
        trampoline, pool, code = entry.trampoline(), thread_pool.shared(), self._code()
        wanted, least = PARTS_PER_THREAD * thread_pool.THREADS, LEAST_PART_BYTES // key_bytes
        parts = max(min(wanted // lines, length // least), -(-length // LONGEST_PART))
        bits = min(next(bits for shortest, bits in DIGITS if length >= shortest), 8 * key_bytes)
        if parts == 1:
            chunks = min(lines, -(-extent.size // least))
            rounds, allocate = (
                [(code["short_lines" if length <= SHORT else "whole_lines"], chunks)],
                None,
            )
        else:
            each_pass = [(code["count_parts"], lines * parts), (code["narrow_lines"], lines)]
            # One pass more than there are digits, in case the first guess misses.
            rounds = [(code["begin_lines"], lines), *each_pass * (1 - -8 * key_bytes // bits)]
            rounds.append((code["finish_lines"], chunks := lines))
            allocate = host_memory.allocator(lines * (STATE_BYTES + parts * part_bytes(bits)))
        header, pack = (0, 0, lines, length, parts, bits, chunks), self._record.pack
        poll = trampoline.poll if self._polls else 0

        def launch(*arguments: Any) -> None:
            allocation = allocate and allocate()
            record = pack(*header, allocation.address if allocation else 0, *arguments)
            for function, count in rounds:
                pool.parallel_for(function, record, count, poll)

        code.keep_for(launch)
        return launch


def _generate(kernel: Kernel) -> str:
    """Each step, a loop that runs it on parts or on lines, and one that runs all on whole lines."""
    module = module_for(kernel)
    for step in (steps.begin, steps.count, steps.narrow, steps.finish):
        name, is_on_parts = step.__name__, step is steps.count
        with routine(module, kernel, name, 3) as r:
            step(r, *r.args)
        with routine(module, kernel, f"{name}_{'parts' if is_on_parts else 'lines'}", 2) as r:
            builder, (first, count), header = r.builder, r.args, header_of(r)
            size = steps.row_address(r, I64(0), header.parts)
            with r.each(first, builder.add(first, count)) as unit:
                line = builder.udiv(unit, header.parts) if is_on_parts else unit
                state = builder.add(header.scratch, builder.mul(line, size))
                r.call(name, state, line, builder.urem(unit, header.parts))
    for name, search in (("whole_lines", _whole_line), ("short_lines", _short_line)):
        with routine(module, kernel, name, 2) as r:
            builder, (first, count), header = r.builder, r.args, header_of(r)
            chunks = (first, builder.add(first, count))
            ends = (builder.udiv(builder.mul(header.lines, k), header.chunks) for k in chunks)
            with r.each(*ends) as line:
                search(r, line)
    return str(module)


def _whole_line(r: Routine, line: Value) -> None:
    state = r.builder.ptrtoint(r.reserve(I64, (STATE_BYTES + part_bytes(DIGITS[0][1])) // 8), I64)
    r.call("begin", state, line, I64(0))
    with r.loop(lambda: r.nonzero(steps.search_at(r, state).passes)):
        r.call("count", state, line, I64(0))
        if polls(r.kernel):
            r.return_if_stopped()
        r.call("narrow", state, line, I64(0))
    r.call("finish", state, line, I64(0))


def _short_line(r: Routine, line: Value) -> None:
    """A quickselect that moves nothing: the elements that are left are the bits of a mask."""
    builder, length, kind = r.builder, header_of(r).length, memory_type(r.kernel.members[0])
    first, buffer, given = builder.mul(line, length), r.reserve(kind, SHORT), r.variable(I64(0))
    whole = steps.as_vector(r, buffer, SHORT)
    builder.store(whole.type.pointee(None), whole, 1)
    with r.packs(r.variable(I64(0)), length) as (at, present):
        lanes = Lanes(PACK, builder.add(first, at), present)
        pack, take_part = r.evaluate(r.kernel.load[:2], lanes, [])
        builder.store(pack, steps.as_vector(r, builder.gep(buffer, [at]), PACK), 1)
        given.set(builder.or_(given.value, builder.shl(mask_of(r, take_part, present), at)))
    keys, rank = builder.load(whole, align=1), steps.rank_at(r, first)
    left, pivot, equal = map(r.variable, (given.value, I64(0), I64(0)))
    with r.loop(lambda: r.nonzero(left.value)):
        pivot.set(builder.cttz(left.value, I1(1)))
        bit, key = (
            builder.shl(I64(1), pivot.value),
            builder.load(builder.gep(buffer, [pivot.value])),
        )
        tests = (builder.icmp_unsigned(op, keys, r.splat(key, SHORT)) for op in ("<", "=="))
        less, same = (builder.and_(mask_of(r, test, None), given.value) for test in tests)
        equal.set(builder.and_(same, r.plus(bit, -1)))
        before = builder.or_(less, equal.value)
        own = builder.ctpop(before)
        after = builder.not_(builder.or_(before, bit))
        side = builder.select(builder.icmp_signed("<", own, rank), after, I64(0))
        side = builder.select(builder.icmp_signed(">", own, rank), before, side)
        left.set(builder.and_(left.value, side))
    steps.store_found(r, line, builder.add(first, pivot.value), builder.ctpop(equal.value))
