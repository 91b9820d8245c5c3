"""`reduce` and `transform_reduce`: all the elements combined, in the balanced tree."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from parallgo.algorithms.arguments import exact, one_type
from parallgo.algorithms.fold import INIT, PRODUCTS, UNMAPPED, Operator, describe, mapping, unpacked
from parallgo.device.registry import BackendName
from parallgo.dispatch.cache import run
from parallgo.dispatch.request import streaming
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Reduce
from parallgo.planning.call import Call


def reduce(
    x: Any,
    op: Operator = "sum",
    *,
    init: Any = None,
    axis: int | tuple[int, ...] | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    backend: BackendName = None,
) -> Any:
    """Combines the elements of `x` with the associative `op`, and `init` with their total.

    Examples:
        >>> pg.reduce([3, 1, 4])
        np.int64(8)
        >>> pg.reduce([[3, 1, 4], [1, 5, 9]], "max", axis=1)
        array([4, 9])
    """
    operands = [out, init, x]
    options = (UNMAPPED, describe(op, operands), one_type(dtype), exact(axis))
    return run(plan_reduce, options, operands, backend, INIT)


def transform_reduce(
    f: Callable[..., Any],
    *inputs: Any,
    op: Operator = "sum",
    init: Any = None,
    axis: int | tuple[int, ...] | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    backend: BackendName = None,
) -> Any:
    """`reduce(transform(f, *inputs), op)` in one pass, with no temporary.

    Examples:
        >>> pg.transform_reduce(lambda v: v * v, [3, 1, 4])
        np.int64(26)
    """
    operands = [out, init, *inputs]
    options = (mapping(f, operands), describe(op, operands), one_type(dtype), exact(axis))
    return run(plan_reduce, options, operands, backend, INIT)


def inner_product(
    a: Any,
    b: Any,
    *,
    dtype: DTypeLike | None = None,
    out: Any = None,
    backend: BackendName = None,
) -> Any:
    """The sum of `a * b`, in one pass. It multiplies in the type in which it sums.

    Examples:
        >>> pg.inner_product([3, 1, 4], [1, 10, 100])
        np.int64(413)
    """
    options = (PRODUCTS, np.add, one_type(dtype), None)
    return run(plan_reduce, options, [out, None, a, b], backend, INIT)


@streaming
def plan_reduce(call: Call, options: tuple[Any, ...]) -> None:
    folded, lines, reads, starts = unpacked(call, Reduce, *options)
    extent, shape = lines.extent, lines.reduced_shape
    if not extent.length and not folded.reduces_empty:
        raise ValueError("an empty input cannot be reduced by this operator without init")
    results = call.results.declare(shape, folded.spec.dtypes, lines.reduced_order, scalar=not shape)
    starts, writes = lines.of_lines(starts), lines.of_lines(results)
    if extent.length:
        call.launch(folded.spec, extent, lines.of_elements(reads) + starts, writes)
    elif folded.nothing:
        call.launch(folded.nothing, flat(extent.lines), starts, writes)
