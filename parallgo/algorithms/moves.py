"""The calls that are one map: filling, copying, gathering and differences."""

import operator
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import numpy as np

from parallgo.algorithms.arguments import length_of, require_integers
from parallgo.algorithms.transform import COPY, plan_transform
from parallgo.base import dtypes, trees
from parallgo.base.dtypes import INT64, UINT64, DType
from parallgo.base.trees import Tree
from parallgo.device.layout import broadcasts_to, memory_order, windows
from parallgo.device.registry import BackendName
from parallgo.dispatch.cache import run
from parallgo.dispatch.request import streaming
from parallgo.frontend import arithmetic, library, values
from parallgo.frontend.capture import Signature, capture, direct
from parallgo.frontend.tables import OUT_OF_RANGE
from parallgo.frontend.tracer import trace
from parallgo.frontend.values import Host, Number, Strong, cast, strong
from parallgo.ir.failures import Failure, checked
from parallgo.ir.graph import Node, select
from parallgo.ir.kernel import flat
from parallgo.ir.ops import Op
from parallgo.lowering.spec import KernelSpec, Source, as_captured, integer, map_spec, traced
from parallgo.planning.call import Call
from parallgo.planning.outs import storable

_SUBTRACT = direct(lambda *pair: trees.mapped(lambda *p: library.call(operator.sub, p, {}), *pair))


def fill(x: Any, value: Any, *, backend: BackendName = None) -> Any:
    """Writes `value` to every element of `x`, in the type of `x`, and returns `x`.

    As in NumPy, an integer array drops a float's fraction. It refuses NaN with a `ValueError`, and
    a number outside its range with an `OverflowError`.

    Examples:
        >>> pg.fill(np.empty(3, int), 7)
        array([7, 7, 7])
    """
    states = (1,) if type(x) is tuple else ()
    try:
        return run(_plan_fill, type(value) in (list, range), [x, value], backend, states)
    except (TypeError, ValueError) as error:
        # `x` is checked as every call's `out` is.
        if not str(error).startswith("out "):
            raise
        raise type(error)(f"x{str(error).removeprefix('out')}") from None


def copy(x: Any, *, out: Any = None, backend: BackendName = None) -> Any:
    """A copy of `x`, where it is.

    Examples:
        >>> pg.copy([3, 1, 4])
        array([3, 1, 4])
    """
    return run(plan_transform, COPY, [out, x], backend)


def gather(x: Any, indices: Any, *, out: Any = None, backend: BackendName = None) -> Any:
    """`x[indices]`. A negative index counts from the end; one out of range is an `IndexError`.

    Examples:
        >>> pg.gather([10, 20, 30], [2, 0, -1])
        array([30, 10, 30])
    """
    return run(_plan_gather, None, [out, x, indices], backend)


def adjacent_difference(
    x: Any,
    op: Callable[[Any, Any], Any] | None = None,
    *,
    out: Any = None,
    backend: BackendName = None,
) -> Any:
    """`x[0]`, and then `op(x[i], x[i - 1])`, which by default subtracts.

    The result's type holds both.

    Examples:
        >>> pg.adjacent_difference([3, 1, 4])
        array([ 3, -2,  3])
    """
    if not (op is None or callable(op)):
        raise TypeError(f"op must be a function of two values, not {type(op).__name__}")
    operands = [out, x]
    return run(_plan_difference, capture(op, operands) if op else _SUBTRACT, operands, backend)


@streaming
def _plan_fill(call: Call, is_list: bool) -> None:
    (value,), outs = call.operands, call.outs.views()
    if not outs:
        raise TypeError("x must be an array, not None")
    if call.outs.form != trees.form(value):
        raise ValueError("value must have one member for each array of x")
    shape, axes = outs[0].shape, memory_order(outs[0].strides)
    if any(out.shape != shape for out in outs):
        raise ValueError("the arrays of x must have one shape")
    if not broadcasts_to(call.shape(value), shape):
        raise ValueError(f"value has shape {call.shape(value)}, which does not fit x's {shape}")
    spec = _filling(value, trees.rebuilt(value, [out.dtype for out in outs]), is_list)
    reads = [view.broadcast(shape) for view in call.views(value)]
    writes = call.results.declare(shape, spec.dtypes, axes)
    reads, writes = ([view.transposed(axes) for view in side] for side in (reads, writes))
    call.launch(spec, flat(outs[0].size), reads, writes)


@lru_cache(maxsize=1024)
def _filling(value: Tree, types: Tree, is_list: bool) -> KernelSpec:
    def converted(source: Source, number: Number, dtype: DType) -> Strong:
        given = values.dtype_of(number)
        loses_a_part = given.kind == "c" and dtype.kind not in "cb"
        if (
            loses_a_part
            or (given.kind in "mM") != (dtype.kind in "mM")
            or (dtypes.is_time(given) and not storable(given, dtype))
        ):
            raise TypeError(f"value is {given}, which x's {dtype} cannot hold")
        if dtype.kind not in "iu" or source.type is int or np.can_cast(given, dtype):
            return cast(number, dtype)
        # NumPy lets its own integers wrap, but for a scalar that goes into a signed array.
        if source.ndim is None and (given.kind == "f" or dtype.kind == "i"):
            return cast(Host(int, lambda operands: int(operands[source.position])), dtype)
        if isinstance(number, Strong) and (given.kind == "f" or is_list):
            return strong(_fitted(number.node, dtype))
        return cast(number, dtype)

    return map_spec(trees.mapped(converted, value, traced(value), types))


def _fitted(x: Node, dtype: DType) -> Node:
    """An array's element as an integer, which fails where Python's number would."""
    limits = np.iinfo(dtype)
    if x.dtype.kind == "f":
        whole = select(x < 0, -(-x).apply(Op.FLOOR), x.apply(Op.FLOOR))
        is_outside = (whole < float(limits.min)) | (whole >= float(limits.max + 1))
    else:
        own = np.iinfo(x.dtype)
        is_outside = (x < max(limits.min, own.min)) | (x > min(limits.max, own.max))
    too_large = Failure(OverflowError, f"value has a number that does not fit in x's {dtype}")
    result = checked(arithmetic.convert(x, dtype), is_outside, too_large)
    no_number = Failure(ValueError, f"value has NaN, which x's {dtype} cannot hold")
    return checked(result, x.ne(x), no_number) if x.dtype.kind == "f" else result


@streaming
def _plan_gather(call: Call, _: None) -> None:
    x, indices = call.operands
    available, count = length_of(call, x=x), length_of(call, indices=indices)
    require_integers(call, "indices", indices)
    outside = f"indices has an index outside the {available} elements of x"
    call.results.messages[OUT_OF_RANGE] = outside
    spec = _gathering(x, indices)
    writes = call.results.declare((count,), spec.dtypes)
    call.launch(spec, flat(count), call.views(indices), writes)


def signed_index(indices: Source) -> Node:
    """A uint64 that int64 cannot hold stays out of range."""
    index = integer(indices)
    return select(index < 0, np.iinfo(INT64).max, index) if indices.type == UINT64 else index


@lru_cache(maxsize=1024)
def _gathering(x: Tree, indices: Source) -> KernelSpec:
    index = signed_index(indices)
    return map_spec(trees.mapped(lambda table: table.at([index]), as_captured(x)))


@streaming
def _plan_difference(call: Call, op: Signature) -> None:
    x, *captured = call.operands
    length, before = length_of(call, x=x), call.again(x)
    first, rest = _differencing(op, x, before, tuple(captured))
    writes = call.results.declare((length,), rest.dtypes)
    if length:
        reads = windows(call.views(x), 1, length) + call.views(before)
        call.launch(rest, flat(length - 1), reads, windows(writes, 1, length))
        call.launch(first, flat(1), windows(call.views(x), 0, 1), windows(writes, 0, 1))


@lru_cache(maxsize=1024)
def _differencing(
    op: Signature, x: Tree, before: Tree, captured: Tree
) -> tuple[KernelSpec, KernelSpec]:
    """The result's type holds both the first element and what `op` gives."""
    element = traced(x)

    def convert(change: Tree) -> Tree:
        return trees.mapped(cast, change, trees.mapped(values.common_type, element, change))

    change = trace(op, as_captured(captured), (element, traced(before)), convert, is_operator=True)
    first = trees.mapped(cast, element, trees.mapped(values.dtype_of, change))
    return map_spec(first), map_spec(change)
