"""`argmin`, `argmax` and `minmax`, each in one pass."""

import math
from functools import partial
from typing import Any

import numpy as np

from parallgo.algorithms import ordering
from parallgo.algorithms.arguments import Count, TotalPair, exact
from parallgo.algorithms.fold import Reduction
from parallgo.algorithms.reduce import plan_reduce
from parallgo.base import dtypes, trees
from parallgo.base.dtypes import FLOAT32, FLOAT64, INT64, UINT32
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend import builtin, ufuncs
from parallgo.frontend.elements import as_params, members
from parallgo.frontend.values import Strong, cast, strong
from parallgo.ir import graph
from parallgo.ir.graph import INDEX, Node, Nodes, greatest, least, params, select
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Reduce
from parallgo.lowering.expression import Input, Source, element_of
from parallgo.lowering.spec import KernelSpec
from parallgo.planning.algorithm import AsReduction, Streaming, algorithm
from parallgo.planning.call import Call
from parallgo.planning.outs import require_range

INT32 = np.dtype(np.int32)
_EMPTY = "x is empty, so it has no least or greatest element"


def argmin(
    x: Any,
    *,
    axis: int | None = None,
    keepdims: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> Count:
    """The index of the first NaN, or else of the first least element. The zeros are equal.

    Examples:
        >>> pg.argmin([3, 1, 4, 1])
        np.int64(1)
    """
    return run(_position, (np.less, exact(axis), bool(keepdims)), [out, x], backend)


def argmax(
    x: Any,
    *,
    axis: int | None = None,
    keepdims: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> Count:
    """The index of the first NaN, or else of the first greatest element. The zeros are equal.

    Examples:
        >>> pg.argmax([3, 1, 4, 1])
        np.int64(2)
    """
    return run(_position, (np.greater, exact(axis), bool(keepdims)), [out, x], backend)


def minmax(
    x: Any,
    *,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> TotalPair:
    """The pair of `reduce(x, "min")` and `reduce(x, "max")`, in one pass.

    Examples:
        >>> pg.minmax([3, 1, 4])
        (np.int64(1), np.int64(4))
    """
    return run(_minmax, (exact(axis), bool(keepdims)), [out, x], backend)


def _locating(
    x: Input, indices: Source | None = None, *, better: np.ufunc, is_short: bool, **_: Any
) -> Reduction:
    """The result is a position in its line, or one of the `indices`. Short ones fit 32 bits."""
    element, at = element_of(x), indices.integer() if indices else INDEX
    if is_short and type(element) is Strong and element.dtype.itemsize <= 4:
        # One word with the key above the index, so that a plain minimum finds both.
        low = at.cast(UINT32).cast(INT64)
        load: Nodes = (_signed_key(element, better).cast(INT64) << 32 | low,)
        left, right = params([INT64] * 2)
        combine: Nodes = (least(left, right),)
        index = left.cast(UINT32).cast(INT64)
        key: Nodes = ((left >> 32).cast(INT32),)
        if element.dtype.kind != "f" and element.dtype.itemsize < 4:
            key = (key[0].cast(dtypes.unsigned(element.dtype)),)
    else:
        load = (*members(element), at)
        a, b = (as_params(element, first) for first in (0, len(load)))
        lefts, rights = (params((node.dtype for node in load), first) for first in (0, len(load)))
        wins, is_earlier = partial(ordering.beats, better), rights[-1] < lefts[-1]
        combine = graph.either(wins(b, a) | ~wins(a, b) & is_earlier, rights, lefts)
        index, key = lefts[-1], ()
        if type(a) is Strong and a.dtype.kind in "iuf":
            key = (_signed_key(a, better),)
    index = index if indices else (index / graph.COLUMNS).apply(Op.REM, graph.LENGTH)
    return Reduction(KernelSpec(Reduce(load, combine, key=key), strong(index)))


@algorithm(Streaming.ALWAYS, dask=AsReduction(_locating, is_indexed=True))
def _position(call: Call, x: Input, *, better: np.ufunc, axis: Any, keepdims: bool) -> None:
    if isinstance(axis, tuple):
        raise TypeError("an index is found along one axis; give axis as an integer")
    folded = _locating(x, better=better, is_short=math.prod(call.shape(x)) <= 2**32)
    length = plan_reduce(call, folded, x, axis=axis, keepdims=keepdims, if_empty=_EMPTY)
    for out in call.outs.views:
        require_range(out, length - 1, "an index")


def _signed_key(element: Strong, better: np.ufunc) -> Node:
    """An int32, or for a wider element an int64, that is least for the element that is wanted."""
    signed, real = (INT32, FLOAT32) if element.dtype.itemsize <= 4 else (INT64, FLOAT64)
    lowest = np.iinfo(signed).min
    if element.dtype.kind != "f":
        (key,) = ordering.radix_keys(element, reverse=better is np.greater)
        return key.cast(dtypes.unsigned(signed)).bitcast(signed) ^ lowest
    # Either sum turns -0.0 into 0.0.
    x = cast(element, real).node
    return select(x.ne(x), lowest, ordered_bits(x + 0 if better is np.less else x.like(0) - x))


def ordered_bits(x: Node) -> Node:
    """A float as a signed integer of the same order, or such an integer as the float's bits."""
    word = x.bitcast(np.dtype(f"i{x.dtype.itemsize}"))
    return word ^ (word >> 8 * x.dtype.itemsize - 1) & np.iinfo(word.dtype).max


def _both_ends(x: Input, **_: Any) -> Reduction:
    element = element_of(x)
    if type(element) is Strong and element.dtype in (FLOAT32, FLOAT64):
        return Reduction(_float_ends(element.node))
    count = len(members(element))
    low, high, other_low, other_high = (as_params(element, k * count) for k in range(4))
    lows = trees.mapped(partial(ufuncs.apply, np.minimum), low, other_low)
    highs = trees.mapped(partial(ufuncs.apply, np.maximum), high, other_high)
    order = builtin.order(np.minimum, [number.dtype for number in trees.leaves(element)])
    both = Reduce(members(element) * 2, members((lows, highs)), order)
    return Reduction(KernelSpec(both, (low, high)))


@algorithm(Streaming.ALWAYS, dask=AsReduction(_both_ends))
def _minmax(call: Call, x: Input, *, axis: Any, keepdims: bool) -> None:
    plan_reduce(call, _both_ends(x), x, axis=axis, keepdims=keepdims, if_empty=_EMPTY)


def _float_ends(x: Node) -> KernelSpec:
    """Compares the floats as integers, in one operation. A NaN then lies beyond one of the ends."""
    load = (ordered_bits(x),) * 2
    low, high, other_low, other_high = params([load[0].dtype] * 4)
    first, last = (ordered_bits(end).bitcast(x.dtype) for end in (low, high))
    ends = (select(last.ne(last), last, first), select(first.ne(first), first, last))
    combine = (least(low, other_low), greatest(high, other_high))
    return KernelSpec(Reduce(load, combine), tuple(map(strong, ends)))
