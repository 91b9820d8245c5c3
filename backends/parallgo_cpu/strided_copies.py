"""The functions that copy a strided array's elements to a dense buffer, or back from one."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from typing import Any

from llvmlite import ir

from parallgo.ir.kernel import Kernel, Slot
from parallgo_cpu.memory import I32, I64, Value
from parallgo_cpu.routine import Routine, routine
from parallgo_cpu.strided import Cursor, copier_name

_VECTOR_BYTES = 32


def module_for(kernel: Kernel) -> Any:
    """A new module, with those that the kernel's slots need."""
    module = ir.Module()
    for slot in kernel.slots:
        if slot.strides and (name := copier_name(slot)) not in module.globals:
            with routine(module, kernel, name, 4 + len(slot.strides.numbers)) as r:
                r.function.linkage = "internal"
                r.function.attributes.add("noinline")
                _copy_runs(r, slot)
    return module


def _copy_runs(r: Routine, slot: Slot) -> None:
    """Copies `count` elements from `index` on. It divides only where the second axis ends."""
    builder, (address, buffer, index, count, *numbers) = r.builder, r.args
    kind, done = ir.IntType(8 * slot.dtype.itemsize), r.variable(I64(0))
    with r.while_below(done, count):
        offset, cursors = r.locate(builder.add(index, done.value), numbers)
        inner, outer, *_ = *cursors, Cursor(I64(1), I64(1), I64(0))
        skipped = builder.mul(builder.sub(inner.length, inner.left), inner.stride)
        run = r.variable(offset, inner.left, builder.sub(offset, skipped), outer.left)
        has_more = builder.icmp_signed
        with r.loop(
            lambda: builder.and_(has_more("<", done.value, count), r.nonzero(run.values[3]))
        ):
            first, length, run_start, runs_left = run.values
            length = r.least(length, builder.sub(count, done.value))
            strided, dense = r.pointer(address, kind, first), r.pointer(buffer, kind, done.value)
            _copy_run(r, slot.written, strided, dense, inner.stride, length)
            done.set(builder.add(done.value, length))
            following = builder.add(run_start, outer.stride)
            run.set(following, inner.length, following, r.plus(runs_left, -1))


def _copy_run(
    r: Routine, is_written: bool, strided: Value, dense: Value, stride: Value, length: Value
) -> None:
    builder, kind = r.builder, dense.type.pointee
    vector = ir.VectorType(kind, 8 * _VECTOR_BYTES // kind.width)

    def whole(pointer: Value, at: Value) -> Value:
        return builder.bitcast(builder.gep(pointer, [at]), vector.as_pointer())

    def element(at: Value) -> Value:
        return builder.gep(strided, [builder.mul(at, stride)])

    def adjacent(at: Value) -> Value:
        return builder.load(whole(strided, at), align=1)

    def alternate(at: Value) -> Value:
        # The second load starts a lane early, so that it ends with the last element.
        start, width = builder.shl(at, I64(1)), vector.count
        picks = (k + k // width for k in range(0, 2 * width, 2))
        return r.shuffle(adjacent(start), picks, adjacent(r.plus(start, width - 1)))

    def lane_by_lane(at: Value) -> Value:
        lanes = vector(ir.Undefined)
        for k in range(vector.count):
            lanes = builder.insert_element(
                lanes, builder.load(element(r.plus(at, k)), align=1), I32(k)
            )
        return lanes

    def by_vectors(read: Callable[[Value], Value], target: Value = dense) -> None:
        # The last vector overlaps the one before it.
        position, last = r.variable(I64(0)), r.plus(length, -vector.count)
        with r.while_below(position, length):
            at = r.least(position.value, last)
            builder.store(read(at), whole(target, at), 1)
            position.set(r.plus(position.value, vector.count))

    def repeated() -> None:
        same = r.splat(builder.load(strided, align=1), vector.count)
        with r.blocks(r.variable(I64(0)), r.plus(length, vector.count - 1), vector.count) as at:
            builder.store(same, whole(dense, at), 1)

    def has_stride(number: int) -> Value:
        return builder.icmp_signed("==", stride, I64(number))

    def cases() -> Iterator[tuple[Value, Callable[[], None]]]:
        is_long = builder.icmp_signed(">=", length, I64(vector.count))
        if is_written:
            drain = lambda: by_vectors(lambda at: builder.load(whole(dense, at), align=1), strided)  # noqa: E731
            yield builder.and_(is_long, has_stride(1)), drain
            return
        yield has_stride(0), repeated
        yield builder.and_(is_long, has_stride(1)), lambda: by_vectors(adjacent)
        yield builder.and_(is_long, has_stride(2)), lambda: by_vectors(alternate)
        yield is_long, lambda: by_vectors(lane_by_lane)

    with ExitStack() as otherwise:
        for condition, copy in cases():
            yes, no = otherwise.enter_context(builder.if_else(condition))
            with yes:
                copy()
            otherwise.enter_context(no)
        with r.each(I64(0), length) as at:
            places = element(at), builder.gep(dense, [at])
            source, target = places[::-1] if is_written else places
            builder.store(builder.load(source, align=1), target, 1)
