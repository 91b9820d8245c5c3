"""Lists that are compared with another input. They take its type, if that holds their values."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallgo.base import dtypes, float_mode, trees
from parallgo.base.dtypes import FLOAT64, INT64, UINT64, DType
from parallgo.device import inputs
from parallgo.dispatch import labels
from parallgo.frontend import times

TYPES = (list, tuple)
_PYTHON_NUMBERS = {bool, int, float, complex}


def typed(a: Any, b: Any) -> tuple[Any, Any]:
    """The two inputs, with an array of exactly the same values in place of each list."""
    if float_mode.is_unusual():
        with float_mode.default():
            return typed(a, b)
    labels.require_same_zoning(a, b)
    if inputs.is_zipped(a) or inputs.is_zipped(b):
        if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
            left, right = zip(*map(typed, a, b), strict=True)
            return trees.like(a, left), trees.like(b, right)
        return _alone(a), _alone(b)
    if isinstance(a, TYPES) and isinstance(b, TYPES):
        return _both(a, b)
    if isinstance(a, TYPES):
        return _array(a, _type_of(b)), b
    return a, _array(b, _type_of(a)) if isinstance(b, TYPES) else b


def numbers_like(x: Any, values: Any) -> Any:
    """`values`, with each Python number in the type of its member of `x`, if that holds it."""
    if isinstance(x, tuple) and isinstance(values, tuple) and len(x) == len(values):
        return trees.like(values, map(numbers_like, x, values))
    if type(values) not in _PYTHON_NUMBERS or isinstance(x, tuple):
        return values
    dtype = _type_of(x)
    if dtype is None or dtype.kind not in "biufc":
        return values
    with float_mode.default():
        array = _converted([values], dtype)
        return array[0] if array is not None and _has_values(array, [values]) else values


def _alone(given: Any) -> Any:
    if inputs.is_zipped(given):
        return trees.like(given, map(_alone, given))
    return _array(given, None) if isinstance(given, list) else given


def _both(a: Any, b: Any) -> tuple[NDArray[Any], NDArray[Any]]:
    """Two lists of numbers take one type, if some type holds them all."""
    x, y = _array(a, None), _array(b, None)
    if x.dtype != y.dtype and all(z.ndim == 1 and z.dtype.kind in "biufc" for z in (x, y)):
        with suppress(ValueError):
            both = _array([*a, *b], None)
            return both[: len(a)], both[len(a) :]
    return x, y


def _type_of(given: Any) -> DType | None:
    dtype = getattr(given, "dtype", None)
    if not isinstance(dtype, np.dtype) or dtype.kind == "O":
        dtype = INT64 if type(given) is range else getattr(inputs.adopted(given), "dtype", None)
    return None if dtype is None else dtypes.checked(dtype)


def _array(items: Any, wanted: DType | None) -> NDArray[Any]:
    own: NDArray[Any] = inputs.adopted(items)
    if not len(items):
        return own if wanted is None else own.astype(wanted)
    if dtypes.is_time(own.dtype):
        return _times(own, wanted)
    kinds = set(map(type, items))
    if not all(kind in _PYTHON_NUMBERS or issubclass(kind, np.number | np.bool_) for kind in kinds):
        return own
    if not kinds <= _PYTHON_NUMBERS:
        dtypes.checked(own.dtype)
        items = [item.item() if isinstance(item, np.generic) else item for item in items]
    for dtype in (wanted, own.dtype, INT64, UINT64, FLOAT64, np.dtype(complex)):
        if dtype is not None and dtype.kind in "biufc":
            array = own if dtype == own.dtype else _converted(items, dtype)
            if array is not None and _has_values(array, items):
                return array
    raise ValueError(inputs.NO_ONE_TYPE)


def _converted(items: Any, dtype: DType) -> NDArray[Any] | None:
    try:
        with np.errstate(all="ignore"):
            return np.array(items, dtype)
    except (OverflowError, TypeError, ValueError):
        return None


def _has_values(array: NDArray[Any], items: Any) -> bool:
    """Whether it holds exactly these numbers. Python's own comparison is exact."""
    values = array.tolist()
    return values == items or all(map(_is_same, values, items))


def _is_same(a: Any, b: Any) -> bool:
    return all(x == y or (x != x and y != y) for x, y in ((a.real, b.real), (a.imag, b.imag)))


def _times(own: NDArray[Any], wanted: DType | None) -> NDArray[Any]:
    if wanted is None or wanted.kind != own.dtype.kind:
        return own
    if not (times.is_finer(wanted, own.dtype) or times.is_finer(own.dtype, wanted)):
        return own
    try:
        array = own.astype(wanted)
        return array if array.astype(own.dtype).tobytes() == own.tobytes() else own
    except OverflowError:
        return own
