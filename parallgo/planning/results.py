"""Plans where a call's results are written, and what it then returns."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from parallgo.base import trees
from parallgo.base.dtypes import INT64, DType
from parallgo.base.trees import Tree
from parallgo.device.array import Array
from parallgo.device.layout import Shape, View, dense_strides
from parallgo.device.protocol import Layout, Runtime, layout_of
from parallgo.memory import host_memory
from parallgo.memory.pooling import Allocation, size_class
from parallgo.planning import overlap
from parallgo.planning.builder import Builder
from parallgo.planning.input_staging import InputStaging
from parallgo.planning.outs import Outs, prefix_of, require_shape
from parallgo.planning.plan import Address, AllocateOnHost, Apply, Assign, Once, Value
from parallgo.transfer import staging

# A streamed selection starts with at most this much room, and grows its result beyond it.
MOST_RESERVED_BYTES = 1 << 30
# A selection keeps a block this small, since moving to a smaller one takes as long as selecting.
MOST_UNTRIMMED_BYTES = 1 << 13


class Counted(NamedTuple):
    """Results, and a count that depends on the data. The arrays of `out` are given whole."""

    arrays: Any
    number: Any


class Results:
    """Each `declare` method gives the views to write, and sets `returned` and `types`.

    `like` is the position of a CuPy or PyOpenCL input, if the results are to be of its kind.
    """

    types: Tree[DType]

    def __init__(
        self, builder: Builder, inputs: InputStaging, outs: Outs, is_on_host: bool, like: int | None
    ) -> None:
        self._builder, self._runtime, self._inputs = builder, builder.runtime, inputs
        self._outs, self._is_on_host = outs, is_on_host
        self._like = None if like is None else Value(like)
        self.returned: object = None

    def declare(
        self,
        shape: Shape,
        types: Tree[DType],
        axes: Sequence[int] | None = None,
        scalar: bool = False,
    ) -> list[View]:
        """`out`, or else new arrays whose memory order is `axes`, or NumPy scalars."""
        scalar = scalar and not self._builder.is_recorded
        order = list(range(len(shape)) if axes is None else axes)
        planned = [self._into(out, shape, order) for out in self._checked_outs(types)] or [
            self._scalar(dtype) if scalar else self._new(shape, order, dtype)
            for dtype in trees.leaves(types)
        ]
        return self._returning(planned)

    def declare_each(self, shapes: Sequence[Shape], types: Tree[DType]) -> list[View]:
        """For results that each have their own shape."""
        axes = [list(range(len(shape))) for shape in shapes]
        planned = [*map(self._into, self._checked_outs(types), shapes, axes)]
        return self._returning(planned or [*map(self._new, shapes, axes, trees.leaves(types))])

    def declare_counted(
        self, count: Value, longest: int, rows: Sequence[Shape], types: Tree[DType]
    ) -> list[View]:
        """For results of `count` rows, which has been waited for. The views have the `longest`."""
        outs = zip(self._checked_outs(types), rows, strict=False)
        planned = [self._into_prefix(prefix_of(out, longest, row), count) for out, row in outs]
        new = partial(self._new_counted, count, longest)
        views = self._returning(planned or [*map(new, rows, trees.leaves(types))])
        self.returned = Counted(self.returned, count)
        return views

    def declare_prefix(self, longest: int, types: Tree[DType]) -> list[View]:
        """For results whose length depends on the data. The last view takes that length."""
        outs = self._checked_outs(types)
        length = self._builder.readback(INT64, is_cleared=not longest)
        count = self._builder.wait(length, self._builder.ending)
        planned = [self._into_prefix(prefix_of(out, longest), count) for out in outs]
        planned = planned or [self._new_prefix(longest, t, count) for t in trees.leaves(types)]
        views = self._returning(planned)
        self.returned = Counted(self.returned, count)
        return [*views, length]

    def declare_count(self) -> View:
        """Adds a count to the results that have been declared."""
        view, count = self._new((), [], INT64) if self._builder.is_recorded else self._scalar(INT64)
        self.returned = Counted(self.returned, count)
        return view

    def declare_selection(
        self, longest: int, types: Tree[DType], parts: Sequence[tuple[Shape, int]] = ()
    ) -> list[list[View]]:
        """The same, for each `SelectionStream`, whose last view is its list of lengths.

        With rows there is a stream for each of the `parts`: a row's shape, and a number of arrays.
        """
        outs, each_type = iter(self._checked_outs(types)), iter(trees.leaves(types))
        planned, streams = list[tuple[View, object]](), []
        for row, count in parts or [((), len(trees.leaves(types)))]:
            lengths = self._prepared(Apply(list, (0,)))
            for dtype in islice(each_type, count):
                planned.append(self._selected(next(outs, None), longest, row, dtype, lengths))
            own = [view for view, _ in planned[-count:]]
            streams.append([*own, View(lengths.position, INT64, (), ())])
        self._returning(planned)
        self.returned = Counted(self.returned, Apply(_first_count, lengths, math.prod(row)))
        return streams

    def _selected(
        self, out: View | None, longest: int, row: Shape, dtype: DType, lengths: Value
    ) -> tuple[View, object]:
        if out:
            self._outs.stream(out)
            return prefix_of(out, longest, row), Value(out.position)
        # Outside the pool, since its pages take no memory until they are written.
        size = longest * math.prod(row)
        new = self._prepared(
            Apply(np.empty, min(size, MOST_RESERVED_BYTES // dtype.itemsize), dtype)
        )
        self._inputs.streamed[new.position] = dtype
        view = View(new.position, dtype, (size,), (dtype.itemsize,))
        return view, Apply(_shrunk, new, lengths, row)

    def _checked_outs(self, types: Tree[DType]) -> list[View]:
        self.types, outs = types, self._outs.views
        if outs:
            self._outs.require_types(types)
        if len(filled := [out for out in outs if out.size]) > 1:
            addresses = (Address(out.position) for out in filled)
            self._prepared(Apply(overlap.require_apart, Once(overlap.pairs_of, filled), *addresses))
        return outs

    def _prepared(self, source: Apply) -> Value:
        target = Value(self._builder.variable())
        self._builder.preparations.append(Assign(target, source))
        return target

    def _returning(self, planned: Sequence[tuple[View, object]]) -> list[View]:
        self.returned = trees.rebuilt(self.types, [returned for _, returned in planned])
        return [view for view, _ in planned]

    def _scalar(self, dtype: DType) -> tuple[View, object]:
        view = self._builder.readback(dtype)
        return view, self._builder.wait(view, self._builder.ending)

    def _into(self, out: View, shape: Shape, axes: list[int]) -> tuple[View, object]:
        require_shape(out, shape)
        if self._outs.is_streamed(out):
            self._outs.stream(out)
        elif not self._outs.is_direct(out):
            view = self._builder.array(shape, out.dtype, axes)
            source = Address(view.position)
            return view, Apply(staging.deliver, self._runtime, Value(out.position), source, axes)
        return out, Value(out.position)

    def _into_prefix(self, out: View, count: Value) -> tuple[View, object]:
        if self._outs.is_direct(out):
            return out, Value(out.position)
        view = self._builder.array(out.shape, out.dtype)
        axes = list(range(len(out.shape)))
        arguments = (self._runtime, Value(out.position), Address(view.position), axes, count)
        return view, Apply(staging.deliver, *arguments)

    def _new(self, shape: Shape, axes: list[int], dtype: DType) -> tuple[View, object]:
        runtime, strides = self._runtime, dense_strides(shape, dtype, axes)
        nbytes = math.prod(shape) * dtype.itemsize
        if self._is_on_host and (runtime.is_host or self._inputs.is_too_large(nbytes)):
            view = View(self._builder.variable(), dtype, shape, strides)
            self._builder.preparations.append(AllocateOnHost(view))
            if not runtime.is_host:
                self._inputs.streamed[view.position] = dtype
            return view, Value(view.position)
        view = self._builder.array(shape, dtype, axes)
        address, allocation = Address(view.position), Value(view.position)
        if self._is_on_host:
            array = Apply(Once(host_memory.maker, shape, dtype, strides))
            return view, Apply(staging.deliver, runtime, array, address, axes)
        layout = Once(layout_of, runtime, dtype, shape, strides)
        if self._like:
            return view, Apply(Once(runtime.native_result, layout), allocation, self._like)
        return view, Apply(Array, layout, address, allocation)

    def _new_prefix(self, longest: int, dtype: DType, count: Value) -> tuple[View, object]:
        view = self._builder.array((longest,), dtype)
        runtime, length = self._runtime, Apply(int, count)
        if self._is_on_host:
            array = Apply(host_memory.empty, (length,), dtype)
            return view, Apply(staging.deliver, runtime, array, Address(view.position), [0])
        return view, Apply(_trimmed, runtime, Value(view.position), dtype, length, self._like)

    def _new_counted(
        self, count: Value, longest: int, row: Shape, dtype: DType
    ) -> tuple[View, object]:
        builder, runtime, shape = self._builder, self._runtime, (Apply(int, count), *row)
        view = View(
            builder.variable(), dtype, (longest, *row), dense_strides((longest, *row), dtype)
        )
        new, address = Value(view.position), Address(view.position)
        array = Apply(host_memory.empty, shape, dtype)
        if self._is_on_host and runtime.is_host:
            builder.body += [
                Assign(new, array),
                Assign(address, Apply(host_memory.address_of, new)),
            ]
            return view, new
        allocation = Apply(runtime.allocate, Apply(math.prod, (*shape, dtype.itemsize)))
        builder.body += [Assign(new, allocation), Assign(address, Apply(getattr, new, "address"))]
        if self._is_on_host:
            return view, Apply(staging.deliver, runtime, array, address, list(range(len(shape))))
        layout = Apply(layout_of, runtime, dtype, shape, view.strides)
        return view, Apply(_on_device, layout, new, self._like)


def _first_count(lengths: list[int], width: int) -> np.int64:
    return np.int64(lengths[1] // width)


def _shrunk(array: NDArray[Any], lengths: list[int], row: Shape) -> NDArray[Any]:
    array.resize((lengths[-1] // math.prod(row), *row), refcheck=False)
    return array


def _trimmed(runtime: Runtime, whole: Allocation, dtype: DType, count: int, like: Any) -> Any:
    """The first elements as a device array, which holds little more memory than they need."""
    kept, nbytes = whole, count * dtype.itemsize
    if whole.block.size > MOST_UNTRIMMED_BYTES and size_class(nbytes) < whole.block.size:
        kept = runtime.allocate(nbytes)
        if count:
            runtime.copy(kept.address, whole.address, nbytes)
    return _on_device(layout_of(runtime, dtype, (count,), (dtype.itemsize,)), kept, like)


def _on_device(layout: Layout, allocation: Allocation, like: Any) -> Any:
    if like is None:
        return Array(layout, allocation.address, allocation)
    return layout.runtime.native_result(layout)(allocation, like)
