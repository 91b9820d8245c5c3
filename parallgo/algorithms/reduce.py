"""`reduce` and `transform_reduce`: all the elements combined, in the balanced tree."""

import operator
from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from parallgo.algorithms.arguments import Total, exact, one_type
from parallgo.algorithms.fold import (
    Reduction,
    dask_rule,
    fold_lines,
    mapped_input,
    reduction_of,
)
from parallgo.algorithms.operators import Finish, Operator, describe, finishing
from parallgo.algorithms.transposed import reduce_blocks
from parallgo.base.dtypes import DType
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.capture import Signature, capture
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Reduce
from parallgo.lowering.expression import Input, Mapped, Source
from parallgo.planning.algorithm import AsReduction, Streaming, algorithm
from parallgo.planning.call import Call

_EMPTY = "an empty input cannot be reduced by this operator without init"
_MULTIPLY = capture(operator.mul, [])


def reduce(
    x: Any,
    op: Operator = "sum",
    *,
    init: Any = None,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    finish: Finish = None,
    out: Any = None,
    backend: BackendName = None,
) -> Total:
    """Combines the elements of `x` with the associative `op`, and `init` with their total.

    For tuples, `op` may be a tuple with an operator for each member. `finish` maps each total.

    Examples:
        >>> pg.reduce([3, 1, 4])
        np.int64(8)
        >>> pg.reduce([[3, 1, 4], [1, 5, 9]], "max", axis=1)
        array([4, 9])
        >>> pg.reduce(([3, 1, 4], [3, 1, 4]), ("max", "min"), finish=lambda t: t[0] - t[1])
        np.int64(3)
    """
    operands = [out, init, x, finish if finish is None else finishing(finish)]
    options = (describe(op, operands), one_type(dtype), exact(axis), bool(keepdims))
    return run(_reduce, options, operands, backend)


def transform_reduce(
    f: Callable[..., Any],
    *inputs: Any,
    op: Operator = "sum",
    init: Any = None,
    axis: int | tuple[int, ...] | None = None,
    keepdims: bool = False,
    dtype: DTypeLike | None = None,
    finish: Finish = None,
    out: Any = None,
    backend: BackendName = None,
) -> Total:
    """`reduce(transform(f, *inputs), op)` in one pass, with no temporary.

    Examples:
        >>> pg.transform_reduce(lambda v: v * v, [3, 1, 4])
        np.int64(26)
    """
    operands = [out, init, mapped_input(f, inputs), finishing(finish)]
    options = (describe(op, operands), one_type(dtype), exact(axis), bool(keepdims))
    return run(_reduce, options, operands, backend)


def inner_product(
    a: Any, b: Any, *, dtype: DTypeLike | None = None, out: Any = None, backend: BackendName = None
) -> Total:
    """The sum of `a * b`, in one pass. It multiplies in the type in which it sums.

    Examples:
        >>> pg.inner_product([3, 1, 4], [1, 10, 100])
        np.int64(413)
    """
    return run(_inner_product, (one_type(dtype),), [out, a, b], backend)


def plan_reduce(
    call: Call,
    reduction: Reduction,
    x: Input,
    init: Input | None = None,
    axis: Any = None,
    keepdims: bool = False,
    if_empty: str = _EMPTY,
) -> int:
    """Declares the totals and launches the reduce. Gives the length of a line."""
    lines = fold_lines(call, reduction, x, init, axis)
    extent, shape = lines.extent, lines.reduced_shape
    if not extent.length and not reduction.reduces_empty:
        raise ValueError(if_empty)
    shape, order = (lines.kept_shape, lines.order) if keepdims else (shape, lines.reduced_order)
    totals = call.results.declare(shape, reduction.spec.dtypes, order, scalar=not shape)
    if keepdims:
        totals = [view.transposed(sorted(lines.rows + lines.columns)) for view in totals]
    starts, writes = lines.of_lines(call.views(init)), lines.of_lines(totals)
    if extent.length:
        spec, x, lines = reduce_blocks(call, reduction.spec, x, lines)
        call.launch(spec, lines.extent, lines.of_elements(call.views(x)) + starts, writes)
    elif reduction.empty_result:
        call.launch(reduction.empty_result, flat(extent.lines), starts, writes)
    return extent.length


@algorithm(Streaming.ALWAYS, dask=dask_rule(Reduce))
def _reduce(
    call: Call,
    init: Input | None,
    x: Input,
    finish: Mapped | None,
    *captured: Source,
    op: Signature,
    dtype: DType | None,
    axis: Any,
    keepdims: bool,
) -> None:
    reduction = reduction_of(Reduce, x, init, captured, op, dtype, finish, call.outs.views)
    plan_reduce(call, reduction, x, init, axis, keepdims)


def _sum_of_products(a: Input, b: Input, *, dtype: DType | None) -> Reduction:
    return reduction_of(Reduce, Mapped(_MULTIPLY, (a, b)), dtype=dtype, factors=(a, b))


@algorithm(Streaming.ALWAYS, dask=AsReduction(_sum_of_products), paired=("a", "b"))
def _inner_product(call: Call, a: Input, b: Input, *, dtype: DType | None) -> None:
    plan_reduce(call, _sum_of_products(a, b, dtype=dtype), (a, b))
