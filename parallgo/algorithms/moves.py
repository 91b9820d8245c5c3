"""The calls that are one map: filling, gathering and differences."""

import math
import operator
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from parallgo.algorithms.arguments import Out, Result, length_of, require_integers
from parallgo.algorithms.rows import gathering, is_flat, row_shapes, rows_of, with_writes
from parallgo.base import dtypes, trees
from parallgo.base.dtypes import INT64, UINT64, DType
from parallgo.base.trees import Tree
from parallgo.device.layout import broadcasts_to, memory_order, windows
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend import arithmetic, library, values
from parallgo.frontend.capture import Signature, capture, direct
from parallgo.frontend.elements import Element, WeakElement
from parallgo.frontend.tables import from_start
from parallgo.frontend.values import Host, Number, Strong, cast, strong
from parallgo.ir.effects import only_where
from parallgo.ir.failures import Failure, checked
from parallgo.ir.graph import Node, select
from parallgo.ir.kernel import flat
from parallgo.ir.ops import Op
from parallgo.lowering import expression
from parallgo.lowering.expression import Input, Mapped, Source, element_of, types_of
from parallgo.lowering.spec import KernelSpec, map_spec
from parallgo.planning.algorithm import Streaming, algorithm
from parallgo.planning.call import Call
from parallgo.planning.outs import storable
from parallgo.planning.plan import Apply

_OUTSIDE = Failure(IndexError, "indices has an index outside x")
_SUBTRACT = direct(lambda *pair: trees.mapped(lambda *p: library.call(operator.sub, p, {}), *pair))


def fill(x: Out, value: Any, *, backend: BackendName = None) -> Out:
    """Writes `value` to every element of `x`, in the type of `x`, and returns `x`.

    As in NumPy, an integer array drops a float's fraction. It refuses NaN with a `ValueError`, and
    a number outside its range with an `OverflowError`.

    Examples:
        >>> pg.fill(np.empty(3, int), 7)
        array([7, 7, 7])
    """
    filling = _fill_tuple if isinstance(x, tuple) else _fill
    try:
        run(filling, (type(value) in (list, range),), [x, value], backend)
    except (TypeError, ValueError) as error:
        # `x` is checked as every call's `out` is.
        if not str(error).startswith("out "):
            raise
        raise type(error)(f"x{str(error).removeprefix('out')}") from None
    return x


def gather(x: Any, indices: Any, *, out: Any = None, backend: BackendName = None) -> Result:
    """`x[indices]`. A negative index counts from the end; one out of range is an `IndexError`.

    `indices` may have any shape, and `x` may have rows.

    Examples:
        >>> pg.gather([10, 20, 30], [2, 0, -1])
        array([30, 10, 30])
        >>> pg.gather([[1, 2], [3, 4]], [1])
        array([[3, 4]])
    """
    return run(_gather, (), [out, x, indices], backend)


def adjacent_difference(
    x: Any,
    op: Callable[[Any, Any], Any] | None = None,
    *,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """`x[0]`, and then `op(x[i], x[i - 1])`, which by default subtracts.

    The result's type holds both.

    Examples:
        >>> pg.adjacent_difference([3, 1, 4])
        array([ 3, -2,  3])
    """
    if not (op is None or callable(op)):
        raise TypeError(f"op must be a function of two values, not {type(op).__name__}")
    operands = [out, x]
    return run(_difference, (capture(op, operands) if op else _SUBTRACT,), operands, backend)


@algorithm(Streaming.ALWAYS)
def _fill(call: Call, value: Input, *, is_list: bool) -> None:
    if not (outs := call.outs.views):
        raise TypeError("x must be an array, not None")
    if call.outs.form != trees.form(types_of(value)):
        raise ValueError("value must have one member for each array of x")
    shape, axes = outs[0].shape, memory_order(outs[0].strides)
    if any(out.shape != shape for out in outs):
        raise ValueError("the arrays of x must have one shape")
    if not broadcasts_to(call.shape(value), shape):
        raise ValueError(f"value has shape {call.shape(value)}, which does not fit x's {shape}")
    spec = _filling(value, trees.rebuilt(call.outs.form, [out.dtype for out in outs]), is_list)
    reads = call.broadcast(value, shape)
    writes = call.results.declare(shape, spec.dtypes, axes)
    reads, writes = ([view.transposed(axes) for view in side] for side in (reads, writes))
    call.launch(spec, flat(outs[0].size), reads, writes)


_fill_tuple = replace(_fill, elements=("value",))


def _filling(value: Input, types: Tree[DType], is_list: bool) -> KernelSpec:
    def converted(source: Any, number: Any, dtype: Any) -> Any:
        if isinstance(source, Mapped):
            # Its results are converted as an array's elements are.
            return trees.mapped(lambda n, t: converted(Source(0, n.dtype, 1), n, t), number, dtype)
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

    return map_spec(trees.mapped(converted, value, expression.weak_element_of(value), types))


def _fitted(x: Node, dtype: DType) -> Node:
    """Converts to an integer type, and fails where a Python number would."""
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


@algorithm(Streaming.ALWAYS)
def _gather(call: Call, x: Input, indices: Input) -> None:
    parts, shape = rows_of(call, "x", x), call.shape(indices)
    require_integers(call, "indices", indices)
    length, unit = parts[0].length, "elements" if is_flat(parts) else "rows"
    outside = Apply("indices has an index outside the {} {} of x".format, length, unit)
    call.schedule.messages.append((_OUTSIDE, outside))
    if shape or not is_flat(parts):
        writes = call.results.declare_each([shape + row for row in row_shapes(parts)], types_of(x))
    else:
        writes = call.results.declare((), types_of(x), scalar=call.is_on_host)
    index, is_outside = from_start(signed_index(indices), call.number(length).integer())
    if not any(part.width for part in parts):
        # Nothing moves, but the indices must still be in range.
        spec, unread = (
            map_spec(strong(checked(index, is_outside, _OUTSIDE))),
            call.temporary(shape, INT64),
        )
        call.launch(spec, flat(math.prod(shape)), call.views(indices), call.views(unread))
    for part, own in with_writes(parts, writes):
        inside = select(is_outside, 0, index)
        spec, reads = gathering(call, part, inside, call.views(indices), own)
        first, *others = only_where(~is_outside, spec.load)
        checking = replace(spec.primitive, load=(checked(first, is_outside, _OUTSIDE), *others))
        call.launch(replace(spec, primitive=checking), flat(own[0].size), reads, own)


def signed_index(indices: Input) -> Node:
    """A uint64 that int64 cannot hold stays out of range."""
    index = expression.integer_of(indices)
    is_unsigned = UINT64 in trees.leaves(types_of(indices))
    return select(index < 0, np.iinfo(INT64).max, index) if is_unsigned else index


@algorithm(Streaming.ALWAYS)
def _difference(call: Call, x: Input, *captured: Source, op: Signature) -> None:
    length, before, element = length_of(call, x=x), call.again(x), element_of(x)
    pairs = Mapped(op, (x, before), captured)
    change = expression.applied(pairs, _Holding(types_of(x)), is_operator=True)
    rest = map_spec(change)
    writes = call.results.declare((length,), rest.dtypes)
    if length:
        reads = windows(call.views(x), 1, length) + call.views(before)
        call.launch(rest, flat(length - 1), reads, windows(writes, 1, length))
        first = map_spec(trees.mapped(cast, element, rest.dtypes))
        call.launch(first, flat(1), windows(call.views(x), 0, 1), windows(writes, 0, 1))


@dataclass(frozen=True)
class _Holding:
    """Gives a function's result a type that also holds an element of these types."""

    types: Tree[DType]

    def __call__(self, result: WeakElement) -> Element:
        def widened(dtype: DType, number: Number) -> Strong:
            return cast(number, values.common_type(Strong(dtype, ()), number))

        return trees.mapped(widened, self.types, result)
