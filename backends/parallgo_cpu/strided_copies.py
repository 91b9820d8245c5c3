"""The functions that copy a strided array's elements to a dense buffer, or back from one."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

from llvmlite import ir

from parallgo.ir.kernel import Kernel, Slot
from parallgo_cpu.memory import I32, I64, Lanes, Value, Variable
from parallgo_cpu.routine import Routine
from parallgo_cpu.strided import Cursor, copier_name

_VECTOR_BYTES = 32


def module_for(kernel: Kernel) -> Any:
    """A new module, with those that the kernel's slots need."""
    module = ir.Module()
    for slot in kernel.slots:
        if slot.strides and (name := copier_name(slot)) not in module.globals:
            # Unlike a `routine` it never stops early, since its caller goes on to use the buffer.
            r = Routine(module, kernel, name, 5 + len(slot.strides.numbers))
            r.function.linkage = "internal"
            r.function.attributes.add("noinline")
            _copy_runs(r, slot)
            r.builder.ret_void()
    return module


def _copy_runs(r: Routine, slot: Slot) -> None:
    """Copies `count` elements from `index` on. It divides only where the second axis ends."""
    builder, (address, buffer, index, count, *numbers) = r.builder, r.args
    kind, done = ir.IntType(8 * slot.dtype.itemsize), r.variable(I64(0))
    with r.while_below(done, count):
        offset, cursors = r.locate(builder.add(index, done.value), numbers)
        inner, outer, *_ = *cursors, Cursor(I64(1), I64(1), I64(0))
        skipped = builder.mul(builder.sub(inner.length, inner.left), inner.stride)
        # Each run's first offset and length, where its axis starts, and how many runs follow.
        run = r.variable(offset, inner.left, builder.sub(offset, skipped), outer.left)
        with r.loop(partial(_has_more, r, done, count, run)):
            first, length, run_start, runs_left = run.values
            length = r.least(length, builder.sub(count, done.value))
            strided, dense = r.pointer(address, kind, first), r.pointer(buffer, kind, done.value)
            (_Run.drain if slot.written else _Run.fill)(
                _Run(r, strided, dense, inner.stride, length)
            )
            done.set(builder.add(done.value, length))
            following = builder.add(run_start, outer.stride)
            run.set(following, inner.length, following, r.plus(runs_left, -1))


def _has_more(r: Routine, done: Variable, count: Value, run: Variable) -> Value:
    return r.builder.and_(r.builder.icmp_signed("<", done.value, count), r.nonzero(run.values[-1]))


class _Run:
    """`length` elements, which lie `stride` apart at one pointer, and side by side at another."""

    def __init__(
        self, r: Routine, strided: Value, dense: Value, stride: Value, length: Value
    ) -> None:
        self._r, self._strided, self._dense = r, strided, dense
        self._stride, self._length = stride, length
        self._width = 8 * _VECTOR_BYTES // dense.type.pointee.width
        self._vector = ir.VectorType(dense.type.pointee, self._width)
        self._is_long = r.builder.icmp_signed(">=", length, I64(self._width))

    def fill(self) -> None:
        r, steps_by = self._r, self._steps_by

        def long_and(condition: Value) -> Value:
            return r.builder.and_(self._is_long, condition)

        def by_vectors(read: Callable[[Value], Value]) -> Callable[[], None]:
            return partial(self._by_vectors, read, self._dense)

        cases = [
            (steps_by(0), self._repeat),
            (long_and(steps_by(1)), by_vectors(partial(self._read, self._strided))),
            (long_and(steps_by(-1)), by_vectors(self._backwards)),
            (long_and(steps_by(2)), by_vectors(lambda k: r.every(2, self._at(k), self._width))),
            (self._is_long, by_vectors(self._lane_by_lane)),
        ]
        # AVX2 has no masked load of narrower elements.
        if self._vector.element.width >= 32:
            cases.append((steps_by(1), self._masked))
        with r.unless(cases), r.each(I64(0), self._length) as k:
            r.builder.store(
                r.builder.load(self._at(k), align=1), r.builder.gep(self._dense, [k]), 1
            )

    def drain(self) -> None:
        r, is_adjacent = self._r, self._r.builder.and_(self._is_long, self._steps_by(1))
        by_vectors = partial(self._by_vectors, partial(self._read, self._dense), self._strided)
        with r.unless([(is_adjacent, by_vectors)]), r.each(I64(0), self._length) as k:
            r.builder.store(
                r.builder.load(r.builder.gep(self._dense, [k]), align=1), self._at(k), 1
            )

    def _steps_by(self, number: int) -> Value:
        return self._r.builder.icmp_signed("==", self._stride, I64(number))

    def _at(self, k: Value) -> Value:
        return self._r.builder.gep(self._strided, [self._r.builder.mul(k, self._stride)])

    def _whole(self, first: Value, k: Value) -> Value:
        return self._r.builder.bitcast(self._r.builder.gep(first, [k]), self._vector.as_pointer())

    def _read(self, first: Value, k: Value) -> Value:
        return self._r.builder.load(self._whole(first, k), align=1)

    def _backwards(self, k: Value) -> Value:
        lowest = self._r.builder.sub(I64(1 - self._width), k)
        return self._r.shuffle(self._read(self._strided, lowest), reversed(range(self._width)))

    def _lane_by_lane(self, k: Value) -> Value:
        r, lanes = self._r, self._vector(ir.Undefined)
        for lane in range(self._width):
            element = r.builder.load(self._at(r.plus(k, lane)), align=1)
            lanes = r.builder.insert_element(lanes, element, I32(lane))
        return lanes

    def _by_vectors(self, read: Callable[[Value], Value], target: Value) -> None:
        """The last vector overlaps the one before it."""
        r, last = self._r, self._r.plus(self._length, -self._width)
        with self._vectors() as position:
            k = r.least(position, last)
            r.builder.store(read(k), self._whole(target, k), 1)

    def _repeat(self) -> None:
        same = self._r.repeated(self._strided, self._width)
        with self._vectors() as k:
            self._r.builder.store(same, self._whole(self._dense, k), 1)

    def _masked(self) -> None:
        present = self._r.present(Lanes(self._width, None, self._length))
        read = self._r.masked_load(self._whole(self._strided, I64(0)), present)
        self._r.builder.store(read, self._whole(self._dense, I64(0)), 1)

    def _vectors(self) -> AbstractContextManager[Value]:
        r = self._r
        return r.blocks(r.variable(I64(0)), r.plus(self._length, self._width - 1), self._width)
