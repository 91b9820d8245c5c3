"""`transform` and `saxpy`: one result for each element."""

import operator
from collections.abc import Callable
from functools import lru_cache
from itertools import chain, repeat, starmap
from typing import Any

from numpy.typing import DTypeLike

from parallgo.algorithms.arguments import one_type, require_function
from parallgo.base import dtypes, trees
from parallgo.base.dtypes import DType
from parallgo.base.trees import Tree
from parallgo.device.layout import broadcasts_to, memory_order
from parallgo.device.registry import BackendName
from parallgo.dispatch.cache import run
from parallgo.dispatch.request import streaming
from parallgo.frontend import library, values
from parallgo.frontend.capture import Signature, capture, direct
from parallgo.frontend.tracer import trace
from parallgo.frontend.values import Number, Strong
from parallgo.ir.kernel import flat
from parallgo.lowering.spec import KernelSpec, as_captured, map_spec, traced
from parallgo.planning.call import Call
from parallgo.planning.outs import storable


def transform(
    f: Callable[..., Any],
    *inputs: Any,
    dtype: DTypeLike | None = None,
    out: Any = None,
    backend: BackendName = None,
) -> Any:
    """`f` of each element of `inputs`, which broadcast together. `dtype` casts the result.

    Examples:
        >>> pg.transform(lambda a, b: max(a, b), [3, 1, 4], [2, 7, 1])
        array([3, 7, 4])
    """
    if not (inputs and callable(f)):
        require_function(f, len(inputs))
    operands = [out, *inputs]
    options = (capture(f, operands), len(inputs), dtype if dtype is None else one_type(dtype))
    return run(plan_transform, options, operands, backend)


def _multiply_add(a: Any, x: Any, y: Any) -> Any:
    if tuple in (type(a), type(x), type(y)):
        raise TypeError("saxpy takes arrays and numbers, not tuples of arrays")
    return library.call(operator.add, (library.call(operator.mul, (a, x), {}), y), {})


_SAXPY = (direct(_multiply_add), 3, None)
COPY = (direct(lambda x: x), 1, None)


def saxpy(a: Any, x: Any, y: Any, *, out: Any = None, backend: BackendName = None) -> Any:
    """`a * x + y` in one pass, rounded twice as NumPy's is.

    Examples:
        >>> pg.saxpy(2, [3, 1, 4], [10, 20, 30])
        array([16, 22, 38])
    """
    return run(plan_transform, _SAXPY, [out, a, x, y], backend)


def copy_into(out: Any, source: Any) -> Any:
    return run(plan_transform, COPY, [out, source], None)


@streaming
def plan_transform(call: Call, options: tuple[Signature, int, DType | None]) -> None:
    function, count, dtype = options
    inputs, captured = call.operands[:count], call.operands[count:]
    outs = call.outs.views()
    integers = tuple(out.dtype if out.dtype.kind in "iu" else None for out in outs)
    spec = _spec(function, inputs, captured, dtype, integers)
    shape = call.shape(inputs)
    if outs and broadcasts_to(shape, outs[0].shape):
        shape = outs[0].shape
    reads = [view.broadcast(shape) for view in call.views(inputs)]
    # Any order gives the same result, so follow the memory, as NumPy does.
    guides = [view.strides for view in reads if not view.repeats_elements()]
    if outs and outs[0].shape == shape:
        guides = [outs[0].strides]
    axes = memory_order(guides[0]) if guides else list(range(len(shape)))
    results = call.results.declare(shape, spec.dtypes, axes, scalar=not shape and call.is_on_host)
    writes = [view.transposed(axes) for view in results]
    call.launch(spec, flat(writes[0].size), [view.transposed(axes) for view in reads], writes)


@lru_cache(maxsize=1024)
def _spec(
    function: Signature,
    inputs: Tree,
    captured: Tree,
    dtype: DType | None,
    outs: tuple[DType | None, ...] = (),
) -> KernelSpec:
    """`outs` has the types of the integer arrays of `out`, which Python's integers must fit."""

    def converted(number: Number, out: DType | None) -> Strong:
        if dtype is not None:
            return values.cast(number, dtypes.checked(dtype))
        if out is not None and storable(values.dtype_of(number), out):
            return values.cast(number, out)
        return values.stored(number)

    def convert(result: Tree) -> Tree:
        pairs = zip(trees.leaves(result), chain(outs, repeat(None)), strict=False)
        return trees.rebuilt(result, starmap(converted, pairs))

    return map_spec(trace(function, as_captured(captured), traced(inputs), convert))
