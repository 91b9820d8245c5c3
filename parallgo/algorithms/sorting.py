"""How a planner sorts. Arrays become dense columns, sorted by each word of the key, last first."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from numpy.lib.array_utils import normalize_axis_index

from parallgo.algorithms import ordering
from parallgo.algorithms.lines import Lines, leading_strides
from parallgo.algorithms.rows import per_row
from parallgo.algorithms.select import counter
from parallgo.base import dtypes
from parallgo.base.dtypes import INT64, DType
from parallgo.base.trees import Tree
from parallgo.device.layout import Shape, View, memory_order
from parallgo.frontend.capture import Signature
from parallgo.frontend.elements import Element, from_nodes, members, with_members
from parallgo.frontend.values import Strong
from parallgo.ir.effects import has_effects, only_where
from parallgo.ir.graph import INDEX, Node, const
from parallgo.ir.kernel import Extent, flat
from parallgo.ir.primitives import SegmentedSort, Sort
from parallgo.lowering.expression import (
    Input,
    Mapped,
    Source,
    element_at,
    element_of,
    sources,
    types_of,
)
from parallgo.lowering.spec import KernelSpec, map_spec
from parallgo.planning.call import Call


class Sortable(NamedTuple):
    """An array to be sorted, and where it goes; None if it is needed only as a key."""

    source: Source
    target: View | None


class Offsets(NamedTuple):
    # A dense int64 array, whose entries never decrease or leave the line.
    edges: Source
    # A number that no segment's length exceeds.
    longest: Source


class Segments(NamedTuple):
    """The stretches that are sorted apart: the `lines`, or the parts of one between `offsets`."""

    lines: Lines
    offsets: Offsets | None = None

    @property
    def extent(self) -> Extent:
        return self.lines.extent

    def sort(self, radix_key: Node) -> Sort:
        if self.offsets:
            edges, longest = self.offsets
            offsets = edges.node(INDEX), edges.table.length(), longest.node()
            return SegmentedSort((radix_key,), offsets)
        return Sort((radix_key,)) if self.extent.rows == 1 else SegmentedSort((radix_key,))

    def temporary(self, call: Call, dtype: DType) -> Source:
        """A new array in which each segment is contiguous."""
        return call.readable(call.builder.array(self.lines.shape, dtype, self.lines.order))

    def is_dense(self, view: View) -> bool:
        return self.lines.of_elements([view])[0].is_dense()

    def store(self, call: Call, element: Element, reads: list[View], writes: list[View]) -> None:
        arranged = map(self.lines.of_elements, (reads, writes))
        call.launch(map_spec(element), flat(self.extent.size), *arranged)


class _Columns(NamedTuple):
    """An array as the sort moves it: itself, or the two parts of its complex128 numbers."""

    dtype: DType
    parts: tuple[Source, ...]

    def element(self) -> Strong:
        return Strong(self.dtype, members(element_of(self.parts)))


def along(call: Call, x: Input, shape: Shape, axis: int | None) -> Segments:
    """The lines along an axis, in the order of the memory of `x`. None makes one line of all."""
    axes = list(range(len(shape)))
    own = axes if axis is None else [normalize_axis_index(axis, len(shape))]
    if own == axes:
        return Segments(Lines(shape, [], axes, []))
    strides = leading_strides(shape, call.views(x))
    layout = memory_order(strides) if all(strides) else axes
    return Segments(Lines(shape, [k for k in layout if k not in own], own, [], layout))


def places_along(call: Call, segments: Segments) -> Source:
    """Each element's index in its line, as an input."""
    return _counting(call, segments.lines.shape, segments.lines.along)


def take_along(call: Call, x: Input, order: Source, segments: Segments, writes: list[View]) -> None:
    """Writes the elements or rows of `x` that lie at the places `order` in their lines."""
    lines, shape, place = segments.lines, writes[0].shape, order.integer()
    others = {k: _counting(call, shape, [k]) for k in range(len(shape)) if k not in lines.along}
    indices = {axis: each.node() for axis, each in others.items()}
    for axis in reversed(lines.along[1:]):
        length = call.number(shape[axis]).integer()
        indices[axis], place = place - place / length * length, place / length
    indices[lines.along[0]] = place
    spec = map_spec(element_at(x, tuple(indices[axis] for axis in range(len(shape)))))
    reads = per_row(call.views(order), shape[len(lines.shape) :]) + call.views((*others.values(),))
    call.launch(spec, flat(math.prod(shape)), reads, writes)


def _counting(call: Call, shape: Shape, axes: list[int]) -> Source:
    """An input of this shape that counts through `axes`, and repeats along the others."""
    steps = {k: math.prod(shape[later] for later in axes if later > k) for k in axes}
    strides = tuple(steps.get(axis, 0) for axis in range(len(shape)))
    return call.readable(call.views(call.indices(1))[0]._replace(shape=shape, strides=strides))


def sort_by(
    call: Call,
    arrays: list[Sortable],
    x: Input,
    captured: tuple[Source, ...],
    key: Signature,
    reverse: bool,
    segments: Segments,
) -> None:
    """Sorts by `key` of `x`. Without a `key`, the members of `x` are the first of the arrays."""
    keys, computed = sources(x), []
    if key is not None:
        keys = sources(temporaries := _stored_keys(call, Mapped(key, (x,), captured), segments))
        computed = [
            Sortable(source, view if segments.is_dense(view) else None)
            for source, view in zip(keys, call.views(temporaries), strict=True)
        ]
    # Each key moves every array; or else it is gathered, and moves itself and a permutation.
    columns, indirect_moves = len(computed) + len(arrays), 3
    if len(keys) * columns > len(keys) * indirect_moves + columns:
        _sort_indirectly(call, arrays, keys, reverse, segments)
    else:
        sort_arrays(call, computed + arrays, len(keys), reverse, segments)


def _stored_keys(call: Call, keys: Mapped, segments: Segments) -> Tree[Source]:
    """The key of an element outside every segment is not needed, and so cannot fail."""
    element = element_of(keys)
    if not (segments.offsets and has_effects(members(element))):
        return call.stored(keys)
    edges, stored = segments.offsets.edges, call.temporaries(call.shape(keys), types_of(keys))
    first, end = edges.integer(const(0, INT64)), edges.integer(edges.table.length() - 1)
    guarded = with_members(element, only_where((first <= INDEX) & (end > INDEX), members(element)))
    call.launch(map_spec(guarded), flat(segments.extent.size), call.views(keys), call.views(stored))
    call.schedule.raise_failures(call.builder.body)
    return stored


def _sort_indirectly(
    call: Call, arrays: Sequence[Sortable], keys: list[Source], reverse: bool, segments: Segments
) -> None:
    """Sorts a permutation by each key, and then gathers the arrays. Equal types share kernels."""
    order = segments.temporary(call, counter(segments.extent.length))
    places = places_along(call, segments)
    segments.store(call, element_of(places), call.views(places), call.views(order))
    types = dict.fromkeys(key.dtype for key in keys)
    gathered = {dtype: segments.temporary(call, dtype) for dtype in types}
    for key in reversed(keys):
        pair = gathered[key.dtype], order
        take_along(call, key, order, segments, call.views(pair)[:1])
        sort_arrays(call, [*map(Sortable, pair, call.views(pair))], 1, reverse, segments)
    for source, target in arrays:
        if target:
            take_along(call, source, order, segments, [target])


def sort_arrays(
    call: Call,
    arrays: Sequence[Sortable],
    keys: int,
    reverse: bool = False,
    segments: Segments | None = None,
) -> None:
    """Sorts them all by the first `keys` of them, by default along their last axis.

    All have the first one's shape. A source may also broadcast to that.
    """
    first = arrays[0].source
    segments = segments or along(call, first, call.shape(first), -1)
    buffers = [_buffer(call, array, segments) for array in arrays]
    columns = [*map(partial(_as_columns, call, segments), arrays, buffers)]
    for key in reversed(range(keys)):
        for word in (1, 0) if buffers[key].dtype.kind == "c" else (0,):
            radix_key = ordering.radix_keys(columns[key].element(), reverse)[word]
            spec = KernelSpec(segments.sort(radix_key), element_of(_parts(columns)))
            reads, writes = (call.views(_parts(each)) for each in (columns, buffers))
            call.launch(spec, segments.extent, *map(segments.lines.of_elements, (reads, writes)))
            columns = buffers
    for (_, target), buffer in zip(arrays, buffers, strict=True):
        if target and target not in (views := call.views(buffer.parts)):
            segments.store(call, buffer.element(), views, [target])


def _parts(arrays: Sequence[_Columns]) -> tuple[Source, ...]:
    return tuple(part for array in arrays for part in array.parts)


def _buffer(call: Call, array: Sortable, segments: Segments) -> _Columns:
    """Where an array is sorted: in its target if that is one dense column, else in temporaries."""
    dtype, target = array.source.dtype, array.target
    if len(parts := dtypes.storage(dtype)) > 1:
        return _Columns(dtype, tuple(segments.temporary(call, part) for part in parts))
    if target and target.dtype == dtype and segments.is_dense(target):
        return _Columns(dtype, (call.readable(target),))
    return _Columns(dtype, (segments.temporary(call, dtype),))


def _as_columns(call: Call, segments: Segments, array: Sortable, buffer: _Columns) -> _Columns:
    """An array that is not one dense column already is copied to its buffer."""
    (view,), element = call.views(array.source), element_of(array.source)
    is_split = len(buffer.parts) > 1
    if segments.is_dense(view) and not is_split:
        return _Columns(buffer.dtype, (array.source,))
    parts = from_nodes(members(element)) if is_split else element
    segments.store(call, parts, [view], call.views(buffer.parts))
    return buffer
