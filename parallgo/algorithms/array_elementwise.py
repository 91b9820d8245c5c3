"""An element-wise ufunc or `astype` of a `pg.Array`, as one `transform`."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from parallgo.algorithms.transform import _transform
from parallgo.base import dtypes
from parallgo.base.dtypes import DType
from parallgo.base.errors import OperatorError
from parallgo.device.array import Array
from parallgo.dispatch.run import run
from parallgo.frontend import times, ufuncs
from parallgo.frontend.capture import Signature, direct
from parallgo.frontend.values import Number, cast
from parallgo.lowering.expression import Input, Mapped, Source, types_of
from parallgo.planning.algorithm import Streaming, algorithm
from parallgo.planning.call import Call

ON_HOST = "to compute on the host, convert it with np.asarray"
# `np.clip` calls this ufunc, which has no public name.
_CLIP = np._core.umath.clip  # type: ignore[attr-defined]


def apply(
    ufunc: np.ufunc, operands: list[Any], dtype: DType | None = None, casting: str = "same_kind"
) -> Any:
    """The first of the `operands` is `out`."""
    return run(_apply, (ufunc, dtype, casting), operands, None)


def astype(array: Array, dtype: DType) -> Any:
    if dtypes.is_time(array.dtype) and dtypes.is_time(dtype):
        dtype = array.dtype if dtype == np.dtype(array.dtype.kind) else dtype
        if dtype.kind != array.dtype.kind or not times.is_finer(dtype, array.dtype):
            raise TypeError(
                f"a pg.Array of {array.dtype} converts only to a finer unit, not to {dtype}; "
                f"{ON_HOST}"
            )
    return run(_transform, (dtype,), [None, array], None)


@algorithm(Streaming.ALWAYS)
def _apply(call: Call, *inputs: Input, ufunc: np.ufunc, dtype: DType | None, casting: Any) -> None:
    outs = tuple(out.dtype for out in call.outs.views)
    options: dict[str, Any] = {"casting": casting}
    if dtype is not None:
        options["signature"] = (None,) * ufunc.nin + (dtype,) * ufunc.nout
    # This raises as NumPy would, for types that have no loop or that `out` cannot take.
    loop = ufunc.resolve_dtypes((*map(_type, inputs), *(outs or [None] * ufunc.nout)), **options)
    entering = loop[: ufunc.nin] if dtype is not None or ufunc is _CLIP else ()
    function = _function(ufunc, entering, outs if casting == "unsafe" else ())
    try:
        _transform.planner(call, Mapped(function, inputs), dtype=None)
    except OperatorError:
        of_times = any(map(dtypes.is_time, loop))
        advice = "compute with their counts, from astype(np.int64); or " if of_times else ""
        raise TypeError(
            f"{ufunc.__name__} is not supported on a pg.Array{' of times' if of_times else ''}; "
            f"{advice}{ON_HOST}"
        ) from None


def _type(x: Input) -> Any:
    """A Python number keeps its own type, which NumPy takes for a weak one."""
    return x.type if type(x) is Source and x.type is not bool else types_of(x)


@lru_cache(maxsize=1024)
def _function(ufunc: np.ufunc, entering: tuple[DType, ...], outs: tuple[DType, ...]) -> Signature:
    return direct(partial(_element, ufunc, entering, outs))


def _element(
    ufunc: np.ufunc, entering: tuple[DType, ...], outs: tuple[DType, ...], *numbers: Number
) -> Any:
    """Casts the operands to `entering` and the results to `outs`, if those are given."""
    if entering:
        numbers = tuple(map(cast, numbers, map(dtypes.checked, entering)))
    if ufunc is _CLIP:
        ufunc, numbers = np.minimum, (ufuncs.apply(np.maximum, *numbers[:2]), numbers[2])
    result = ufuncs.apply(ufunc, *numbers)
    if not outs:
        return result
    return tuple(map(cast, result, outs)) if ufunc.nout > 1 else cast(result, outs[0])
