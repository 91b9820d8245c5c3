"""A ufunc's `reduce` and `accumulate` of a `pg.Array`: ours, with NumPy's defaults and types."""

from functools import lru_cache
from typing import Any

import numpy as np

from parallgo.algorithms.reduce import reduce
from parallgo.algorithms.scan import scan
from parallgo.base.dtypes import DType

# These change a lone element, since NumPy starts from the identity.
_FROM_IDENTITY = (np.hypot, np.gcd)


def ufunc_reduce(
    ufunc: np.ufunc,
    x: Any,
    out: Any,
    axis: Any = 0,
    dtype: DType | None = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Any:
    dtype = _loop_type(ufunc, x.dtype, dtype, None if out is None else out.dtype)
    if initial is None and ufunc in _FROM_IDENTITY:
        initial = ufunc.identity
    if not x.ndim and axis in (0, -1):
        axis = None
    if initial is not None and np.ndim(initial):
        raise ValueError("initial must be one number")
    if isinstance(initial, float | np.floating):
        # An integer type refuses NaN and infinity here, where a kernel's cast would saturate.
        initial = np.array(float(initial), dtype)[()]
    return reduce(x, ufunc, init=initial, axis=axis, dtype=dtype, keepdims=bool(keepdims), out=out)


def ufunc_accumulate(
    ufunc: np.ufunc, x: Any, out: Any, axis: Any = 0, dtype: DType | None = None
) -> Any:
    if not x.ndim:
        raise TypeError("cannot accumulate an array of no dimensions")
    axes = range(x.ndim) if axis is None else axis if isinstance(axis, tuple) else (axis,)
    if len(axes) != 1:
        raise ValueError("accumulate runs along one axis; give axis as an integer")
    dtype = _loop_type(ufunc, x.dtype, dtype, None if out is None else out.dtype)
    return scan(x, ufunc, axis=axes[0], dtype=dtype, out=out)


@lru_cache(maxsize=1024, typed=True)
def _loop_type(ufunc: np.ufunc, given: DType, asked: DType | None, out: DType | None) -> DType:
    """The type in which NumPy would combine, which `out` can widen."""
    options: dict[str, Any] = {"reduction": True, "casting": "unsafe"}
    if asked is not None:
        options["signature"] = (asked, None, None)
    return ufunc.resolve_dtypes((out, given, None), **options)[0]
