"""The calls that look for a first element, and stop soon after it; and those that count."""

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np

from parallgo.algorithms import ordering
from parallgo.algorithms.arguments import Predicate, Test, predicate
from parallgo.algorithms.early_exit import Events, events, new_progress, search, turn_limit
from parallgo.base.dtypes import INT64
from parallgo.base.trees import Tree
from parallgo.device.layout import View, windows
from parallgo.device.registry import BackendName
from parallgo.dispatch.cache import run
from parallgo.dispatch.request import streaming
from parallgo.ir.graph import Node
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Reduce
from parallgo.lowering.spec import KernelSpec, folding, traced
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
    index: np.int64 | None = run(_plan_mismatch, False, [None, a, b], backend)
    return index


def equal(a: Any, b: Any, *, backend: BackendName = None) -> bool:
    """Whether the shapes are equal, and `a == b` holds everywhere. NaN equals nothing.

    Examples:
        >>> pg.equal([3, 1, 4], [3, 1, 4])
        True
    """
    return run(_plan_mismatch, True, [None, a, b], backend) is None


def is_sorted(x: Any, *, backend: BackendName = None) -> bool:
    """Whether the elements never fall in C order, with NaN after every number.

    Examples:
        >>> pg.is_sorted([1, 3, 3])
        True
    """
    return run(_plan_is_sorted, None, [None, x], backend) is None


def count_if(x: Any, pred: Test, *, backend: BackendName = None) -> np.int64:
    """The number of elements for which `pred` holds.

    Examples:
        >>> pg.count_if([3, 1, 4], lambda v: v > 2)
        np.int64(2)
    """
    operands = [None, x]
    count: np.int64 = run(plan_count, predicate(pred, operands), operands, backend)
    return count


def _find(x: Any, pred: Test, wanted: bool, backend: BackendName) -> np.int64 | None:
    operands = [None, x]
    index: np.int64 | None = run(_plan_find, predicate(pred, operands, wanted), operands, backend)
    return index


def _elements(call: Call, sources: Tree) -> tuple[int, list[View]]:
    shape = call.shape(sources)
    return math.prod(shape), [view.broadcast(shape) for view in call.views(sources)]


@streaming
def _plan_find(call: Call, pred: Predicate) -> None:
    x, *captured = call.operands
    progress = new_progress(call)
    search(call, progress, _finding(pred, x, tuple(captured), progress), *_elements(call, x))


@streaming
def _plan_mismatch(call: Call, needs_one_shape: bool) -> None:
    a, b = call.operands
    find = partial(search, call, new_progress(call), _differing(a, b))
    shapes = call.shape(a), call.shape(b)
    if needs_one_shape and shapes[0] != shapes[1]:
        find(0, [], otherwise=0)
    elif len(shapes[0]) == len(shapes[1]) == 1 and shapes[0] != shapes[1]:
        (length,) = min(shapes)
        find(length, _elements(call, a)[1] + _elements(call, b)[1], length)
    else:
        find(*_elements(call, (a, b)))


@streaming
def _plan_is_sorted(call: Call, _: None) -> None:
    (x,) = call.operands
    (size, views), following = _elements(call, x), call.again(x)
    later = windows(_elements(call, following)[1], 1, size)
    search(call, new_progress(call), _falling(x, following), size - 1, views + later)


@streaming
def plan_count(call: Call, pred: Predicate) -> None:
    x, *captured = call.operands
    (size, views), spec = _elements(call, x), counting_if(pred, x, tuple(captured))
    total, call.results.finish = call.workspace.count(size)
    call.launch(spec, flat(size), views, [total])


@lru_cache(maxsize=1024)
def _finding(pred: Predicate, x: Tree, captured: Tree, progress: int) -> Events:
    return events(pred.of(traced(x), captured, turn_limit(progress)), progress)


@lru_cache(maxsize=1024)
def _differing(a: Tree, b: Tree) -> Events:
    return events(~ordering.equal(traced(a), traced(b)))


@lru_cache(maxsize=1024)
def _falling(x: Tree, following: Tree) -> Events:
    return events(ordering.precedes(traced(following), traced(x)))


@lru_cache(maxsize=1024)
def counting_if(pred: Predicate, x: Tree, captured: Tree) -> KernelSpec:
    return counting(pred.of(traced(x), captured))


def counting(condition: Node) -> KernelSpec:
    return folding(Reduce, condition.cast(INT64), Node.__add__)
