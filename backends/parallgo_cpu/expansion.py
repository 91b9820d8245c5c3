"""Run-length decoding. A chunk finds its first run by a binary search, and then fills each in turn.

A run is written to a buffer in whole vectors, and the next run overwrites what spills past its end.
"""

from typing import Any

from parallgo.ir.effects import has_effects
from parallgo.ir.graph import Node
from parallgo.ir.kernel import Kernel
from parallgo.ir.primitives import Expand
from parallgo_cpu.memory import I1, I32, I64, Lanes, Value
from parallgo_cpu.routine import PACK, Routine, routine
from parallgo_cpu.short_rows import TILE_BYTES, Buffer


def by_runs(module: Any, kernel: Kernel) -> None:
    expand, tile = kernel.primitive, max(TILE_BYTES // kernel.element_size & -PACK, PACK)
    assert isinstance(expand, Expand)
    with routine(module, kernel, "run_chunk", 2) as r:
        builder, (first, count), buffer = r.builder, r.args, Buffer(r, tile + PACK)
        last, stop = _number(r, expand.last, first), builder.add(first, count)
        run, position = r.variable(_run_at(r, expand, first, last)), r.variable(first)

        def fill(end: Value) -> None:
            """Extends the tile to `end` with the run's element."""
            is_read = builder.icmp_signed("<", position.value, end)
            with builder.if_then(is_read if has_effects(kernel.load) else I1(1)):
                x = [r.shuffle(member, [0] * PACK) for member in r.load(run.value, 1)]
                buffer.write(at := builder.sub(position.value, start), x)
                rest = r.variable(r.plus(at, PACK))
                with r.while_below(rest, builder.sub(end, start)):
                    buffer.write(rest.value, x)
                    rest.set(r.plus(rest.value, PACK))
            position.set(builder.select(is_read, end, position.value))

        def ends_in_tile() -> Value:
            end.set(_number(r, expand.end, run.value))
            is_inside = builder.icmp_unsigned("<", end.value, limit)
            return builder.and_(is_inside, builder.icmp_signed("<", run.value, last))

        with r.nontemporal(first, PACK) as nontemporal, r.while_below(position, stop):
            start, end = position.value, r.variable(first)
            limit = r.least(r.plus(start, tile), stop)
            with r.loop(ends_in_tile):
                fill(end.value)
                run.set(r.plus(run.value, 1))
            fill(limit)
            with r.packs(r.variable(start), limit) as (index, lanes):
                x = buffer.read(builder.sub(index, start), PACK)
                if has_effects(kernel.store):
                    x = [r.padded(member, Lanes(PACK, None, lanes)) for member in x]
                r.store(index, x, nontemporal, lanes)


def _number(r: Routine, graph: tuple[Node], run: Value) -> Value:
    return r.builder.extract_element(r.evaluate(graph, Lanes(1, run), [])[0], I32(0))


def _run_at(r: Routine, expand: Expand, index: Value, last: Value) -> Value:
    builder, low, high = r.builder, r.variable(I64(0)), r.variable(last)
    with r.loop(lambda: builder.icmp_signed("<", low.value, high.value)):
        middle = builder.lshr(builder.add(low.value, high.value), I64(1))
        is_before = builder.icmp_signed("<=", _number(r, expand.end, middle), index)
        low.set(builder.select(is_before, r.plus(middle, 1), low.value))
        high.set(builder.select(is_before, high.value, middle))
    return low.value
