"""`argmin`, `argmax` and `minmax`, each in one pass."""

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np

from parallgo.algorithms import ordering
from parallgo.algorithms.arguments import exact
from parallgo.algorithms.lines import lines_for
from parallgo.base import trees
from parallgo.base.dtypes import FLOAT32, FLOAT64, INT64, UINT32
from parallgo.base.trees import Tree
from parallgo.device.registry import BackendName
from parallgo.dispatch.cache import run
from parallgo.dispatch.request import streaming
from parallgo.frontend import builtin, ufuncs
from parallgo.frontend.elements import as_params, members, stored
from parallgo.frontend.values import Number, Strong, cast, strong
from parallgo.ir.graph import COLUMNS, INDEX, LENGTH, Node, greatest, least, select
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Reduce
from parallgo.lowering.spec import KernelSpec, Source, integer, traced
from parallgo.planning.call import Call
from parallgo.planning.outs import require_range

INT32 = np.dtype(np.int32)


def argmin(x: Any, *, axis: int | None = None, out: Any = None, backend: BackendName = None) -> Any:
    """The index of the first NaN, or else of the first least element. The zeros are equal.

    Examples:
        >>> pg.argmin([3, 1, 4, 1])
        np.int64(1)
    """
    return run(plan_position, (np.less, exact(axis)), [out, x], backend)


def argmax(x: Any, *, axis: int | None = None, out: Any = None, backend: BackendName = None) -> Any:
    """The index of the first NaN, or else of the first greatest element. The zeros are equal.

    Examples:
        >>> pg.argmax([3, 1, 4, 1])
        np.int64(2)
    """
    return run(plan_position, (np.greater, exact(axis)), [out, x], backend)


def minmax(
    x: Any,
    *,
    axis: int | tuple[int, ...] | None = None,
    out: Any = None,
    backend: BackendName = None,
) -> Any:
    """The pair of `reduce(x, "min")` and `reduce(x, "max")`, in one pass.

    Examples:
        >>> pg.minmax([3, 1, 4])
        (np.int64(1), np.int64(4))
    """
    return run(plan_minmax, exact(axis), [out, x], backend)


@streaming
def plan_position(call: Call, options: tuple[np.ufunc, Any]) -> None:
    (better, axis), (x,) = options, call.operands
    if isinstance(axis, tuple):
        raise TypeError("an index is found along one axis; give axis as an integer")
    length = _reduce(call, locating(better, x, math.prod(call.shape(x)) <= 2**32), axis)
    for out in call.outs.views():
        require_range(out, length - 1, "an index")


@streaming
def plan_minmax(call: Call, axis: Any) -> None:
    (x,) = call.operands
    _reduce(call, both_ends(x), axis)


def _reduce(call: Call, spec: KernelSpec, axis: Any) -> int:
    """Gives the length of a line."""
    lines = lines_for(call, spec, call.operands[0], axis)
    if not lines.extent.length:
        raise ValueError("x is empty, so it has no least or greatest element")
    shape, reads = lines.reduced_shape, lines.of_elements(call.views(call.operands[0]))
    results = call.results.declare(shape, spec.dtypes, lines.reduced_order, scalar=not shape)
    call.launch(spec, lines.extent, reads, lines.of_lines(results))
    return lines.extent.length


@lru_cache(maxsize=1024)
def locating(
    better: np.ufunc, x: Tree, has_short_indices: bool, indices: Source | None = None
) -> KernelSpec:
    """With `indices`, the result is one of their elements, and not a position in its line."""
    element, at = stored(traced(x)), integer(indices) if indices else INDEX
    if has_short_indices and type(element) is Strong and element.dtype.itemsize <= 4:
        # The rank above the index, in one word whose least is the answer.
        low = at.cast(UINT32).cast(INT64)
        load: tuple[Node, ...] = (_rank(element, better).cast(INT64) << 32 | low,)
        left, right = (Node(Op.PARAM, INT64, literal=k) for k in (0, 1))
        combine, index = [least(left, right)], left.cast(UINT32).cast(INT64)
    else:
        load = (*members(element), at)
        first, second = (as_params((element, strong(INDEX)), k) for k in (0, len(load)))
        wins = partial(beats, better)
        is_earlier = second[1].node < first[1].node
        swaps = wins(second[0], first[0]) | ~wins(first[0], second[0]) & is_earlier
        combine = [
            select(swaps, *pair) for pair in zip(members(second), members(first), strict=True)
        ]
        index = first[1].node
    index = index if indices else (index / COLUMNS).apply(Op.REM, LENGTH)
    return KernelSpec(Reduce(load, tuple(combine)), strong(index))


def _rank(element: Strong, better: np.ufunc) -> Node:
    """Signed, and least for the element that is wanted."""
    if element.dtype.kind != "f":
        (rank,) = ordering.ranks(element, reverse=better is np.greater)
        return (rank.cast(UINT32) ^ 1 << 31).bitcast(INT32)
    # Either sum turns -0.0 into 0.0.
    x = cast(element, FLOAT32).node
    return select(x.ne(x), -(2**31), _in_order(x + 0 if better is np.less else x.like(0) - x))


def _in_order(x: Node) -> Node:
    """A float as a signed integer of the same order, or such an integer as the float's bits."""
    word = x.bitcast(np.dtype(f"i{x.dtype.itemsize}"))
    return word ^ (word >> 8 * x.dtype.itemsize - 1) & np.iinfo(word.dtype).max


def beats(better: np.ufunc, a: Tree, b: Tree) -> Node:
    """In lexicographic order, where a NaN beats every number."""

    def on_numbers(x: Number, y: Number) -> Node:
        return ~ordering.is_nan(y) & (ordering.is_nan(x) | ordering.holds(better, x, y))

    return ordering.lexicographic(on_numbers, a, b)


@lru_cache(maxsize=1024)
def both_ends(x: Tree) -> KernelSpec:
    element = stored(traced(x))
    if type(element) is Strong and element.dtype in (FLOAT32, FLOAT64):
        return _float_ends(element.node)
    pair = (element, element)
    left, right = as_params(pair), as_params(pair, len(members(pair)))
    ends_of = (np.minimum, np.maximum)
    ends = [trees.mapped(partial(ufuncs.apply, ends_of[k]), left[k], right[k]) for k in (0, 1)]
    order = builtin.order(np.minimum, [number.dtype for number in trees.leaves(element)])
    return KernelSpec(Reduce(members(pair), members(tuple(ends)), order), left)


def _float_ends(x: Node) -> KernelSpec:
    """As integers, which compare in one operation. A NaN then lies beyond one of the ends."""
    load = (_in_order(x),) * 2
    low, high, other_low, other_high = (Node(Op.PARAM, load[0].dtype, literal=k) for k in range(4))
    first, last = (_in_order(end).bitcast(x.dtype) for end in (low, high))
    ends = (select(last.ne(last), last, first), select(first.ne(first), first, last))
    combine = (least(low, other_low), greatest(high, other_high))
    return KernelSpec(Reduce(load, combine), tuple(map(strong, ends)))
