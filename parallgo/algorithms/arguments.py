"""The arguments that are not arrays, checked and in the form that keys a plan."""

import operator
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from parallgo.dtypes import DType


def require_function(f: Any, inputs: int) -> None:
    if not callable(f):
        raise TypeError(f"f must be a function, not {type(f).__name__}; it comes before the inputs")
    if not inputs:
        raise TypeError("f needs at least one input")


def one_type(dtype: DTypeLike | None) -> DType | None:
    if dtype is None:
        return None
    if isinstance(dtype, tuple):
        raise TypeError("dtype is one type for all members; cast each in the function instead")
    return np.dtype(dtype)


def exact(axis: Any) -> Any:
    """`axis` in integers, so that 1.0 or True never finds the plan of 1."""
    if axis is None:
        return None
    return tuple(map(_index, axis)) if isinstance(axis, tuple) else _index(axis)


def _index(axis: Any) -> int:
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        raise TypeError(f"axis must be an integer, not {type(axis).__name__}")
    return operator.index(axis)
