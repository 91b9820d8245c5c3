"""`window_reduce`: the total of each window that slides along an axis.

A narrow window is reduced by itself. Wider ones share their work, as in the algorithm of van Herk,
and of Gil and Werman. A line is cut into blocks of `width - 1`, so that each window is a suffix of
one block and a prefix of the next. With a width of 5:

    x        | 0  1  2  3 | 4  5  6  7 | 8  9
    window 2         <---   ------>
                   suffix   prefix

One scan totals the suffixes. A second totals the prefixes, and its store joins the two.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import DTypeLike

from parallgo.algorithms.arguments import Result, exact, integer, one_type
from parallgo.algorithms.extremes import ordered_bits
from parallgo.algorithms.fold import fold_lines, reduction_of
from parallgo.algorithms.lines import Lines
from parallgo.algorithms.operators import Finish, Operator, describe, finishing
from parallgo.algorithms.scan import has_two_orders, scanned_apart
from parallgo.algorithms.transform import copy, transform
from parallgo.base import dtypes
from parallgo.base.dtypes import INT64, DType
from parallgo.device.layout import View
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.capture import Signature
from parallgo.frontend.elements import from_nodes, members
from parallgo.ir.effects import has_effects, only_where
from parallgo.ir.graph import Node, Nodes, const, either, greatest, least, select, substitute
from parallgo.ir.kernel import flat
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Scan
from parallgo.ir.weights import total_weight
from parallgo.lowering.expression import Input, Mapped, Source, element_of
from parallgo.lowering.partials import largest_subtree
from parallgo.lowering.spec import KernelSpec, fold_spec, map_spec
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call

# A narrow window is padded to the first of these that holds it, so that few kernels are compiled.
NARROW_WIDTHS = (1, 4, 8, 12)
# A costlier element is stored, since narrow windows would each compute it again.
MOST_REPEATED_WEIGHT = 4


def window_reduce(
    x: Any,
    width: int,
    op: Operator = "sum",
    *,
    dtype: DTypeLike | None = None,
    finish: Finish = None,
    axis: int = -1,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """The total of each `x[i : i + width]` that is whole, under the associative `op`.

    Nothing is subtracted, so an element affects only the windows that hold it.

    Examples:
        >>> pg.window_reduce([3, 1, 4, 1, 5], 3)
        array([ 8,  6, 10])
        >>> pg.window_reduce([3, 1, 4, 1, 5], 2, finish=lambda total: total / 2)
        array([2. , 2.5, 2.5, 3. ])
    """
    if not 1 <= (width := integer("width", width)) < 2**63:
        raise ValueError(f"width must be from 1 to the length of x, not {width}")
    if axis is None or isinstance(axis, tuple):
        raise TypeError("a window slides along one axis; give axis as an integer")
    # As the length of a range, the width is symbolic.
    operands = [out, x, range(width), finishing(finish)]
    options = (describe(op, operands), one_type(dtype), exact(axis))
    if width > NARROW_WIDTHS[-1] and has_two_orders(op):

        def of_member(member: Any, own: Operator, init: None) -> Any:
            return window_reduce(member, width, own, dtype=dtype, axis=axis, backend=backend)

        totals = scanned_apart(of_member, x, op, None)
        return (partial(transform, finish) if finish else copy)(totals, out=out, backend=backend)
    return run(_window_reduce, options, operands, backend)


@algorithm()
def _window_reduce(
    call: Call,
    x: Input,
    window: Source,
    finish: Mapped | None,
    *captured: Source,
    op: Signature,
    dtype: DType | None,
    axis: int,
) -> None:
    reduction = reduction_of(Scan, x, None, captured, op, dtype, finish, call.outs.views)
    if not call.shape(x):
        raise ValueError("x must have at least one dimension")
    (width,) = call.shape(window)
    lines = fold_lines(call, reduction, x, None, axis)
    if width > (length := lines.extent.length):
        raise ValueError(f"width must be from 1 to the length of x, which is {length}, not {width}")
    totals = _resized(lines, length - width + 1)
    writes = call.results.declare(totals.shape, reduction.spec.dtypes, lines.layout or lines.order)
    call.spread(x, lines.shape)
    if width <= NARROW_WIDTHS[-1]:
        _each_alone(call, reduction.spec, x, width, totals, totals.of_elements(writes))
    else:
        spec = _with_integer_keys(reduction.spec, op)
        _by_blocks(call, spec, x, width, totals, totals.of_elements(writes))


def _resized(lines: Lines, length: int) -> Lines:
    shape = (length if axis in lines.along else n for axis, n in enumerate(lines.shape))
    return replace(lines, shape=tuple(shape))


class _Sliding(NamedTuple):
    """Where each window starts in one array, and its stride there, both in machine numbers."""

    start: Source
    stride: Node

    @classmethod
    def over(cls, call: Call, view: View, totals: Lines) -> Self:
        # One range with the array's strides, so that adjacent axes merge as they do in the array.
        unit = 1 if view.is_range else dtypes.storage(view.dtype)[0].itemsize
        strides, (indices,) = tuple(n // unit for n in view.strides), call.views(call.indices(1))
        start = call.readable(indices._replace(shape=totals.shape, strides=strides))
        stride = strides[totals.along[0]]
        return cls(start, const(1, INT64) if stride == 1 else call.number(stride).integer())

    def offset(self, step: Node) -> Node:
        return self.start.node() + step * self.stride


def _each_alone(
    call: Call, spec: KernelSpec, x: Input, width: int, totals: Lines, writes: list[View]
) -> None:
    """A map that reduces each window in the balanced tree."""
    fold, load = spec.fold, spec.load
    if has_effects(load) or total_weight(load) > MOST_REPEATED_WEIGHT:
        lines = replace(totals, shape=call.shape(x))
        reads, x = lines.of_elements(call.views(x)), _temporaries(call, lines, load)
        stored = lines.of_elements(call.views(x))
        call.launch(map_spec(from_nodes(load)), flat(lines.extent.size), reads, stored)
        load = members(element_of(x))
    arrays = {view.position: _Sliding.over(call, view, totals) for view in call.views(x)}
    last = call.number(width - 1).integer()

    def looked_up(step: Node, node: Node) -> Node:
        if node.op is not Op.INPUT:
            return node
        return replace(node, op=Op.LOOKUP, args=(arrays[node.literal[0]].offset(step),))

    # Only the terms past the next narrower class can be padding.
    fewest, most = next(pair for pair in pairwise((0, *NARROW_WIDTHS)) if width <= pair[1])

    def tree(start: int, stop: int) -> Nodes:
        if stop == start + 1:
            step = const(start, INT64) if start <= fewest else least(last, start)
            return substitute(load, partial(looked_up, step))
        middle = start + largest_subtree(0, stop - start - 1)
        left, right = tree(start, middle), tree(middle, stop)
        if middle <= fewest:
            return fold.combined(left, right)
        has_right = last >= middle
        both = only_where(has_right, fold.combined(left, right), since=has_right)
        return either(has_right, both, left)

    reducing = map_spec(spec.results_for(tree(0, most)))
    reads = call.views(tuple(array.start for array in arrays.values()))
    call.launch(reducing, flat(totals.extent.size), totals.of_elements(reads), writes)


def _by_blocks(
    call: Call, spec: KernelSpec, x: Input, width: int, totals: Lines, writes: list[View]
) -> None:
    """A backward scan of each block, and then a forward scan of the blocks that follow them."""
    fold, along, (rows, count, *_) = spec.fold, len(totals.rows), totals.extent
    block, reads = width - 1, [view.transposed(totals.order) for view in call.views(x)]
    left, right = fold.params(), fold.params(len(fold.load))

    def cut(views: list[View], start: int, blocks: int, size: int) -> list[View]:
        return [_in_blocks(view, along, start, blocks, size) for view in views]

    blocks = (count + block - 1) // block
    suffixes = _temporaries(call, _resized(totals, blocks * block), fold.load)
    stored = [view.transposed(totals.order) for view in call.views(suffixes)]
    backwards = KernelSpec(replace(fold, combine=fold.combined(right, left)), from_nodes(left))
    # Flipping the other axes too changes no block, and keeps a dense array contiguous.
    sides = ([view.flipped() for view in cut(side, 0, blocks, block)] for side in (reads, stored))
    call.launch(backwards, totals.extent._replace(rows=rows * blocks, length=block), *sides)

    total = fold.combined(members(element_of(suffixes)), left)
    joining, whole = replace(spec, results=spec.results_for(total)), count // block
    for start, blocks, size in ((0, whole, block), (whole * block, 1, count % block)):
        inputs = cut(reads, start + block, blocks, size) + cut(stored, start, blocks, size)
        extent = totals.extent._replace(rows=rows * blocks, length=size)
        call.launch(joining, extent, inputs, cut(writes, start, blocks, size))


def _with_integer_keys(spec: KernelSpec, op: Signature) -> KernelSpec:
    """Compares the floats of "min" or "max" as integers, in one operation and not seven."""
    x, *others = spec.load
    if op not in (np.minimum, np.maximum) or others or x.dtype.kind != "f":
        return spec
    key, limits = ordered_bits(x), np.iinfo(f"i{x.dtype.itemsize}")
    # Either end of the integers is a NaN's key.
    better, of_nan = (least, limits.min) if op is np.minimum else (greatest, limits.max)
    scan = fold_spec(Scan, select(x.ne(x), of_nan, key), better)
    (total,) = scan.fold.params()
    return replace(scan, results=spec.results_for([ordered_bits(total).bitcast(x.dtype)]))


def _temporaries(call: Call, lines: Lines, element: Sequence[Node]) -> tuple[Source, ...]:
    """An array for each member, laid out as the lines are taken."""
    arrays = (call.builder.array(lines.shape, node.dtype, lines.order) for node in element)
    return tuple(map(call.readable, arrays))


def _in_blocks(view: View, axis: int, start: int, blocks: int, size: int) -> View:
    """Splits an axis in two, from `start` on."""
    shape, strides = view.shape, view.strides
    return view._replace(
        shape=(*shape[:axis], blocks, size, *shape[axis + 1 :]),
        strides=(*strides[:axis], strides[axis] * size, *strides[axis:]),
        offset=view.offset + start * strides[axis],
    )
