"""`transform`, `saxpy` and `copy`, which each store an input expression."""

import operator
from collections.abc import Callable
from typing import Any

from numpy.typing import DTypeLike

from parallgo.algorithms.arguments import IDENTITY, Cast, Result, mapped, one_type
from parallgo.base.dtypes import DType
from parallgo.device.layout import broadcasts_to, memory_order
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend import library
from parallgo.frontend.capture import direct
from parallgo.ir.kernel import flat
from parallgo.lowering.expression import Input, Mapped, applied
from parallgo.lowering.spec import map_spec
from parallgo.planning.algorithm import Blockwise, Streaming, algorithm
from parallgo.planning.call import Call


def transform(
    f: Callable[..., Any],
    *inputs: Any,
    dtype: DTypeLike | None = None,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """`f` of each element of `inputs`, which broadcast together. `dtype` casts the result.

    Examples:
        >>> pg.transform(lambda a, b: max(a, b), [3, 1, 4], [2, 7, 1])
        array([3, 7, 4])
    """
    return run(
        _transform,
        (dtype if dtype is None else one_type(dtype),),
        [out, mapped(f, inputs)],
        backend,
    )


def _multiply_add(a: Any, x: Any, y: Any) -> Any:
    if any(isinstance(each, tuple) for each in (a, x, y)):
        raise TypeError("saxpy takes arrays and numbers, not tuples of arrays")
    return library.call(operator.add, (library.call(operator.mul, (a, x), {}), y), {})


_MULTIPLY_ADD = direct(_multiply_add)


def saxpy(a: Any, x: Any, y: Any, *, out: Any = None, backend: BackendName = None) -> Result:
    """`a * x + y` in one pass, rounded twice as NumPy's is.

    Examples:
        >>> pg.saxpy(2, [3, 1, 4], [10, 20, 30])
        array([16, 22, 38])
    """
    return run(_saxpy, (), [out, a, x, y], backend)


def copy(x: Any, *, out: Any = None, backend: BackendName = None) -> Result:
    """A copy of `x`, where it is.

    Examples:
        >>> pg.copy([3, 1, 4])
        array([3, 1, 4])
    """
    return run(_transform, (None,), [out, x], backend)


@algorithm(Streaming.ALWAYS, dask=Blockwise(), paired=("a", "x", "y"))
def _saxpy(call: Call, a: Input, x: Input, y: Input) -> None:
    _transform.planner(call, Mapped(_MULTIPLY_ADD, (a, x, y)), dtype=None)


@algorithm(Streaming.ALWAYS, dask=Blockwise())
def _transform(call: Call, x: Input, *, dtype: DType | None) -> None:
    outs, shape = call.outs.views, call.shape(x)
    cast = Cast.into(outs, dtype)
    spec = map_spec(applied(x if isinstance(x, Mapped) else Mapped(IDENTITY, (x,)), cast))
    reads = call.broadcast(x, shape)
    # Any order gives the same result, so follow the memory, as NumPy does.
    guides = [view for view in reads if not view.repeats_elements()]
    if outs and broadcasts_to(shape, outs[0].shape):
        shape, reads, guides = outs[0].shape, call.broadcast(x, outs[0].shape), outs
    axes = memory_order(guides[0].strides) if guides else list(range(len(shape)))
    writes = call.results.declare(shape, spec.dtypes, axes, scalar=not shape and call.is_on_host)
    reads, writes = ([view.transposed(axes) for view in side] for side in (reads, writes))
    call.launch(spec, flat(writes[0].size), reads, writes)
