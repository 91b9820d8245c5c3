"""The calls that look for a first element, and stop soon after it; and those that count."""

import math
from functools import partial
from typing import Any

import numpy as np

from parallgo.algorithms import ordering
from parallgo.algorithms.arguments import Count, Test, predicate, tested
from parallgo.algorithms.early_exit import iteration_limit, search
from parallgo.algorithms.fold import Reduction
from parallgo.algorithms.key_functions import Key, key_signature, keys_of
from parallgo.algorithms.lines import lines_for
from parallgo.base.dtypes import INT64
from parallgo.device.layout import View, windows
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.capture import Signature, direct
from parallgo.frontend.elements import WeakElement, stored
from parallgo.frontend.values import Strong, strong
from parallgo.ir.graph import Node
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Reduce
from parallgo.lowering.expression import Input, Source, input_leaves, weak_element_of
from parallgo.lowering.spec import KernelSpec, copy_spec, fold_spec
from parallgo.planning.algorithm import AsReduction, Streaming, algorithm
from parallgo.planning.call import Call


def find_if(x: Any, pred: Test, *, backend: BackendName = None) -> np.int64 | None:
    """The index in C order of the first element for which `pred` holds, or None.

    Examples:
        >>> pg.find_if(range(10**15), lambda n: n * n > 10**9)
        np.int64(31623)
    """
    return _find(x, pred, True, backend)


def any_of(x: Any, pred: Test, *, backend: BackendName = None) -> bool:
    """Whether `pred` holds for some element.

    Examples:
        >>> pg.any_of([3, 1, 4], lambda v: v > 2)
        True
    """
    return _find(x, pred, True, backend) is not None


def all_of(x: Any, pred: Test, *, backend: BackendName = None) -> bool:
    """Whether `pred` holds for every element.

    Examples:
        >>> pg.all_of([3, 1, 4], lambda v: v > 2)
        False
    """
    return _find(x, pred, False, backend) is None


def none_of(x: Any, pred: Test, *, backend: BackendName = None) -> bool:
    """Whether `pred` holds for no element.

    Examples:
        >>> pg.none_of([3, 1, 4], lambda v: v > 2)
        False
    """
    return _find(x, pred, True, backend) is None


def mismatch(a: Any, b: Any, *, backend: BackendName = None) -> np.int64 | None:
    """The first index in C order at which `a == b` does not hold, or None.

    Of two sequences that differ only in length, it is the length of the shorter. Other shapes
    broadcast.

    Examples:
        >>> pg.mismatch([3, 1, 4], [3, 1, 5])
        np.int64(2)
    """
    index: np.int64 | None = run(_mismatch, (False,), [None, a, b], backend)
    return index


def equal(a: Any, b: Any, *, backend: BackendName = None) -> bool:
    """Whether the shapes are equal, and `a == b` holds everywhere. NaN equals nothing.

    Examples:
        >>> pg.equal([3, 1, 4], [3, 1, 4])
        True
    """
    return run(_mismatch, (True,), [None, a, b], backend) is None


def is_sorted(
    x: Any, *, key: Key = None, reverse: bool = False, backend: BackendName = None
) -> bool:
    """Whether the elements, taken in C order, are in the order of `sort`, with every NaN last.

    Examples:
        >>> pg.is_sorted([1, 3, 3])
        True
        >>> pg.is_sorted([-3, 2, 1], key=abs, reverse=True)
        True
    """
    operands = [None, x]
    return (
        run(_first_fall, (key_signature(key, operands), bool(reverse)), operands, backend) is None
    )


def count_if(x: Any, pred: Test, *, backend: BackendName = None) -> Count:
    """The number of elements for which `pred` holds.

    Examples:
        >>> pg.count_if([3, 1, 4], lambda v: v > 2)
        np.int64(2)
    """
    operands = [None, x]
    return run(_count_if, (predicate(pred, operands),), operands, backend)


def _find(x: Any, pred: Test, wanted: bool, backend: BackendName) -> np.int64 | None:
    operands = [None, x]
    index: np.int64 | None = run(_first, (predicate(pred, operands), wanted), operands, backend)
    return index


def _elements(call: Call, x: Input) -> tuple[int, list[View]]:
    return math.prod(shape := call.shape(x)), call.broadcast(x, shape)


@algorithm(Streaming.ALWAYS)
def _first(call: Call, x: Input, *captured: Source, pred: Signature, wanted: bool) -> None:
    progress = call.builder.variable()
    hit = tested(pred, x, captured, wanted, iteration_limit=iteration_limit(progress))
    search(call, progress, hit, *_elements(call, x))


@algorithm(Streaming.ALWAYS, paired=("a", "b"))
def _mismatch(call: Call, a: Input, b: Input, *, needs_one_shape: bool) -> None:
    differs = ~ordering.equal(weak_element_of(a), weak_element_of(b))
    find = partial(search, call, call.builder.variable(), differs)
    shapes = call.shape(a), call.shape(b)
    if needs_one_shape and shapes[0] != shapes[1]:
        find(0, [], otherwise=0)
    elif len(shapes[0]) == len(shapes[1]) == 1 and shapes[0] != shapes[1]:
        (length,) = min(shapes)
        find(length, _elements(call, a)[1] + _elements(call, b)[1], length)
    else:
        find(*_elements(call, (a, b)))


@algorithm(Streaming.ALWAYS)
def _first_fall(call: Call, x: Input, *captured: Source, key: Signature, reverse: bool) -> None:
    if None in input_leaves(x):
        raise TypeError("x must be an array, not None")
    progress, keys = call.builder.variable(), keys_of(x, key, captured)
    (size, views), following = _elements(call, x), call.again(keys)
    # As one predicate, so that a key that fails past the first fall has no effect.
    falls = tested(
        _FALLS[reverse], (keys, following), (), iteration_limit=iteration_limit(progress)
    )
    later = windows(_elements(call, following)[1], 1, size)
    search(call, progress, falls, size - 1, views + later)


def _falls(reverse: bool, pair: tuple[WeakElement, WeakElement]) -> Strong:
    earlier, later = map(stored, pair)
    return strong(ordering.precedes(later, earlier, reverse))


_FALLS = {reverse: direct(partial(_falls, reverse)) for reverse in (False, True)}


def _counting_if(x: Input, *captured: Source, pred: Signature) -> Reduction:
    return Reduction(counting(tested(pred, x, captured)))


@algorithm(Streaming.ALWAYS, dask=AsReduction(_counting_if))
def _count_if(call: Call, x: Input, *captured: Source, pred: Signature) -> None:
    spec = _counting_if(x, *captured, pred=pred).spec
    lines, count = lines_for(call, spec, x, None), call.results.declare((), INT64, scalar=True)
    call.launch(spec, flat(lines.extent.size), lines.of_elements(call.views(x)), count)
    if not lines.extent.size:
        call.launch(copy_spec(call.number(0)), flat(1), [], count)


def counting(condition: Node) -> KernelSpec:
    return fold_spec(Reduce, condition.cast(INT64), Node.__add__)
