"""A scatter in which the owner computes, so that no two writes race.

The places are dealt out in stripes, each to one owner. Every owner reads all the elements in order,
and stores those of its own stripes.
"""

import struct
from typing import Any

from parallgo.base.shielding import on_first_call
from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent, Kernel
from parallgo_cpu import native, thread_pool
from parallgo_cpu.compress import Staged, mask_of
from parallgo_cpu.memory import I8, I32, I64, Lanes, Value
from parallgo_cpu.routine import HEADER, PACK, Routine, routine
from parallgo_cpu.strided_copies import module_for

# A stripe has 2**STRIPE_BITS places, so that owners seldom share a cache line or a page.
STRIPE_BITS = 12
# Another owner saves only stores, and reads everything once more.
MOST_OWNERS = 8
ELEMENTS_PER_OWNER = 1 << 14
# An owner collects this many elements before it stores them.
BATCH = 1024
STORES_AHEAD = 32
ELEMENTS_AHEAD = 256
# 2**32 over the golden ratio. As a hash, it spreads any evenly spaced stripes over the owners.
_GOLDEN = 0x9E3779B9


class CpuScatter:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._record = struct.Struct(f"{len(HEADER) + len(kernel.slots)}q{kernel.scalar_format}")
        self._code = on_first_call(lambda: native.load_source(_generate(kernel)))

    def source(self, extent: Extent) -> str:
        return _generate(self.kernel)

    def bind(self, extent: Extent) -> Launch:
        pool, code, pack = thread_pool.shared(), self._code(), self._record.pack
        owners = min(extent.length // ELEMENTS_PER_OWNER or 1, thread_pool.THREADS, MOST_OWNERS)
        fields = {"units": owners, "length": extent.length}
        header, run_owners = [fields.get(name, 0) for name in HEADER], code["run_owners"]

        def launch(*arguments: Any) -> None:
            pool.parallel_for(run_owners, pack(*header, *arguments), owners)

        code.keep_for(launch)
        return launch


def _generate(kernel: Kernel) -> str:
    """`run_owners(first, count)` stores the elements of so many owners, in one pass."""
    module = module_for(kernel)
    with routine(module, kernel, "run_owners", 2) as r:
        builder, length, position = r.builder, r.header["length"], r.variable(I64(0))
        staged = Staged(r, kernel.members, BATCH + PACK)

        def has_room() -> Value:
            has_more = builder.icmp_signed("<", position.value, length)
            return builder.and_(has_more, builder.icmp_signed("<", staged.count.value, I64(BATCH)))

        with r.while_below(position, length):
            with r.loop(has_room):
                index = position.value
                present = r.least(builder.sub(length, index), I64(PACK))
                r.prefetch(r.plus(index, ELEMENTS_AHEAD), PACK, level=1)
                pack = r.load(index, PACK, present)
                staged.append(pack, mask_of(r, _are_owned(r, pack[0], *r.args), present))
                position.set(r.plus(index, PACK))
            _store_all(r, staged)
            staged.count.set(I64(0))
    return str(module)


def _are_owned(r: Routine, places: Value, first: Value, count: Value) -> Value:
    builder = r.builder

    def lanes(number: Value) -> Value:
        return r.splat(builder.trunc(number, I32), PACK)

    words = builder.trunc(places, lanes(first).type)
    hashes = builder.mul(builder.lshr(words, lanes(I64(STRIPE_BITS))), lanes(I64(_GOLDEN)))
    # Each owner has an equal range of the hashes.
    low, high = (
        builder.udiv(builder.shl(owner, I64(32)), r.header["units"])
        for owner in (first, builder.add(first, count))
    )
    last = r.plus(builder.sub(high, low), -1)
    return builder.icmp_unsigned("<=", builder.sub(hashes, lanes(low)), lanes(last))


def _store_all(r: Routine, staged: Staged) -> None:
    builder, count, writes = r.builder, staged.count.value, r.kernel.writes
    offsets = [write.offset for write in writes if write.offset]
    with r.each(I64(0), count) as k:
        later = staged.at(r.least(r.plus(k, STORES_AHEAD), r.plus(count, -1)))
        for write, offset in zip(writes, r.evaluate(offsets, Lanes(1), later), strict=True):
            first = r.pointer(r.addresses[write.slot], r.slot_type(write.slot))
            target = builder.gep(first, [builder.extract_element(offset, I32(0))])
            r.prefetch_line(builder.bitcast(target, I8.as_pointer()), level=1)
        r.store(k, staged.at(k))
