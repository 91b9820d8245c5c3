"""A map that moves rows. Each row's place is found once, prefetched, and then copied whole."""

from typing import Any

from llvmlite import ir

from parallgo.ir.kernel import Kernel
from parallgo.ir.primitives import RowMove
from parallgo_cpu.memory import CACHE_LINE, I1, I8, I32, I64, Lanes, Value
from parallgo_cpu.routine import Routine, routine

# So many rows are on their way from memory before the first is copied.
BATCH = 32
# The processor's own prefetcher takes over after this much of a row.
PREFETCHED_BYTES = 8 * CACHE_LINE


def by_rows(module: Any, kernel: Kernel) -> None:
    move = kernel.primitive
    assert isinstance(move, RowMove)
    with routine(module, kernel, "run_chunk", 2) as r:
        builder, (first, count) = r.builder, r.args
        position, stop, found = r.variable(first), builder.add(first, count), r.variable(I64(0))
        lengths, *sources = (r.reserve(I64, BATCH) for _ in range(1 + len(move.sources)))

        def has_room() -> Value:
            has_more = builder.icmp_signed("<", position.value, stop)
            return builder.and_(has_more, builder.icmp_signed("<", found.value, I64(BATCH)))

        with r.while_below(position, stop):
            copied = r.variable(position.value)
            found.set(I64(0))
            with r.loop(has_room):
                # Of the load only its checks are left, since its values are not used.
                nodes = (*move.left, *(source.args[0] for source in move.sources), *kernel.load)
                lanes = r.evaluate(nodes, Lanes(1, position.value), [])
                left, *offsets = (builder.extract_element(each, I32(0)) for each in lanes)
                length = r.least(left, builder.sub(stop, position.value))
                builder.store(length, builder.gep(lengths, [found.value]))
                for source, offset, batch in zip(move.sources, offsets, sources, strict=False):
                    size = I64(source.dtype.itemsize)
                    address = builder.add(r.addresses[source.literal], builder.mul(offset, size))
                    builder.store(address, builder.gep(batch, [found.value]))
                    _prefetch(r, address, builder.mul(length, size))
                position.set(builder.add(position.value, length))
                found.set(r.plus(found.value, 1))
            with r.each(I64(0), found.value) as k:
                length = builder.load(builder.gep(lengths, [k]))
                for write, batch in zip(kernel.writes, sources, strict=True):
                    target = r.element_address(write.slot, copied.value, 1)
                    nbytes = builder.mul(length, I64(write.value.dtype.itemsize))
                    _copy(r, target, builder.load(builder.gep(batch, [k])), nbytes)
                copied.set(builder.add(copied.value, length))


def _prefetch(r: Routine, address: Value, nbytes: Value) -> None:
    """The number of prefetches depends on the length alone, so that their loop is predicted."""
    last = r.builder.add(address, r.plus(r.least(nbytes, I64(PREFETCHED_BYTES)), -1))
    with r.blocks(r.variable(address), r.plus(last, CACHE_LINE), CACHE_LINE) as place:
        r.prefetch_from(place, 1, level=1)
    r.prefetch_from(last, 1, level=1)


def _copy(r: Routine, target: Value, source: Value, nbytes: Value) -> None:
    """A short row is two moves that overlap, which is quicker than a call."""

    def move(size: Value, skipped: Value) -> None:
        ends = (r.pointer(r.builder.add(end, skipped), I8) for end in (target, source))
        r.intrinsic("llvm.memcpy.p0.p0.i64", ir.VoidType(), *ends, size, I1(0))

    def both_ends(size: int) -> tuple[Value, Any]:
        def emit() -> None:
            move(I64(size), I64(0))
            move(I64(size), r.plus(nbytes, -size))

        return r.builder.icmp_unsigned("<=", r.plus(nbytes, -size), I64(size)), emit

    with r.unless(map(both_ends, (8, 16, 32))):
        move(nbytes, I64(0))
