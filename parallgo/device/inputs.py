"""Converts the arrays that users pass into the few kinds that plans handle."""

import array
from collections import UserList, deque
from collections.abc import Mapping, ValuesView
from dataclasses import dataclass
from numbers import Integral, Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallgo.base import dtypes
from parallgo.device import columns, ownership, tensors, times
from parallgo.device.array import Array

_PYTHON_NUMBERS: tuple[type, ...] = (bool, int, float, complex)
CONTAINERS = (list, tuple, deque, UserList)
_BUFFERS = (bytes, bytearray, memoryview, array.array)
_SEQUENCES = (list, range, *_BUFFERS)
_PROTOCOLS = ("__array__", "__array_interface__", "__cuda_array_interface__", "__dlpack__")
_INT64_VALUES = range(-(2**63), 2**63)
NO_ONE_TYPE = (
    "no one type holds all the numbers of the list exactly; make it an array of the type that "
    "you mean, with np.array(list, dtype)"
)


class DaskInputError(TypeError):
    """A Dask collection was passed where a computed array is needed."""


@dataclass(frozen=True, eq=False)
class Sliced:
    """Another library's array, to be sliced each time that it is adopted."""

    whole: Any
    # An integer or a slice for each axis, with None for each new one.
    items: tuple[Any, ...]


def unsliced(value: Any) -> Any:
    return unsliced(value.whole) if type(value) is Sliced else value


def is_dask(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None


def holds_dask(value: Any) -> bool:
    return any(map(is_dask, value)) if isinstance(value, CONTAINERS) else is_dask(value)


def is_zipped(value: Any) -> bool:
    """Whether this is a tuple of sequences, which is one input whose elements are tuples."""
    return isinstance(value, tuple) and any(map(_is_sequence, value))


def _is_sequence(item: Any) -> bool:
    if hasattr(item, "ndim"):
        return bool(item.ndim)
    exports = any(hasattr(item, protocol) for protocol in _PROTOCOLS)
    return exports or isinstance(item, _SEQUENCES) or is_zipped(item)


def is_array_or_time(value: Any) -> bool:
    """Whether `adopted` gives an array or a NumPy time for it, or else refuses it by name.

    Lists, tuples, dicts and Dask collections do not count.
    """
    if _is_array_or_time_type(type(value)):
        return not is_dask(value)
    # Avoid `hasattr`: a dict that exposes its keys as attributes has them all, or raises.
    has_attributes = type(value).__dictoffset__ != 0 and not isinstance(value, type)
    return has_attributes and not vars(value).keys().isdisjoint(_PROTOCOLS)


@ownership.per_type
def _is_array_or_time_type(kind: type) -> bool:
    if issubclass(kind, np.generic | Mapping):
        return issubclass(kind, times.TIMES)
    exports = any(hasattr(kind, protocol) for protocol in _PROTOCOLS)
    is_pyopencl = kind.__module__ == "pyopencl.array"
    return exports or is_pyopencl or issubclass(kind, (*_BUFFERS, *times.TIMES))


def adopted(value: Any) -> Any:
    """`value` as None, a number, a NumPy time, a range, a NumPy array or a `pg.Array`."""
    if value is None or type(value) in (np.ndarray, Array):
        return value
    if isinstance(value, np.generic):
        dtypes.checked(value.dtype)
        return value
    if isinstance(value, int | float | complex):
        return next(kind(value) for kind in _PYTHON_NUMBERS if isinstance(value, kind))
    if isinstance(value, range):
        if value and (value[0] not in _INT64_VALUES or value[-1] not in _INT64_VALUES):
            raise OverflowError(f"{value} does not fit in int64")
        return value
    if isinstance(value, CONTAINERS):
        return _list_array(_nested(value))
    if isinstance(value, times.PYTHON_TIMES):
        return times.scalar(value)
    if type(value) is Sliced:
        return adopted(value.whole)[(*value.items, ...)]
    if columns.is_plain_series(value):
        return value.to_numpy()
    # A wrapper may pass on the protocols of the device array inside it.
    refuse_own_arithmetic(value)
    if backend := ownership.owner_of(value):
        return Array(*backend.adopt(value))
    return _host_array(value)


def adopted_output(value: Any) -> Any:
    """Like `adopted`, for an array that is written in place."""
    if value is None or type(value) in (np.ndarray, Array):
        return value
    if tensors.is_tensor(value):
        tensors.require_writable(value)
    if isinstance(value, np.ndarray) or hasattr(value, "__dlpack__") or ownership.owner_of(value):
        return adopted(value)
    if is_dask(value):
        raise TypeError("out cannot be a Dask array, which is never written in place")
    raise TypeError(f"out must be an array, not {type(value).__name__}")


def refuse_own_arithmetic(value: Any) -> None:
    """Refuses masked arrays and arrays with units, whose meaning would be lost."""
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError("masked arrays are not supported; use .filled(value) or .compressed()")
    if _has_own_arithmetic(type(value)) and not is_dask(value):
        raise TypeError(
            f"a {type(value).__name__} has ufuncs of its own, as for units, and its meaning would "
            f"be lost; pass its bare numbers, such as .magnitude, .value or np.asarray(x)"
        )


@ownership.per_type
def _has_own_arithmetic(kind: type) -> bool:
    """Whether it overrides ufuncs, other than to keep labels or to stay on a device."""
    if not (ownership.has_own_ufuncs(kind) and hasattr(kind, "__array__")):
        return False
    exports = hasattr(kind, "__dlpack__") or hasattr(kind, "__cuda_array_interface__")
    is_plain = exports or columns.library(kind) or "xarray" in ownership.packages(kind)
    return issubclass(kind, np.ndarray) or not is_plain


def _host_array(value: Any) -> NDArray[Any]:
    """`np.asarray`, except where that would compute something, or change its meaning."""
    if isinstance(value, bytes) or (isinstance(value, memoryview) and value.format == "c"):
        return np.asarray(memoryview(value)).view(np.uint8)
    if isinstance(value, Mapping | ValuesView):
        raise TypeError(
            f"a {type(value).__name__} of columns is not an array; pass one column, or a tuple of "
            f"them, as in tuple(columns.values())"
        )
    if is_dask(value):
        raise DaskInputError(
            "this Dask collection is not computed silently; call .compute(). Calls such as reduce "
            "also take a Dask array as it is: a Series has .to_dask_array(), and a DataArray .data"
        )
    if columns.library(type(value)) or hasattr(value, "null_count"):
        return columns.as_array(value)
    if "xarray" in ownership.packages(type(value)) and hasattr(value, "dims"):
        refuse_own_arithmetic(data := value.data)
        return _host_array(data)
    if tensors.is_tensor(value):
        return np.asarray(tensors.resolved(value))
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return np.asarray(value)


def _list_array(items: Any) -> NDArray[Any]:
    """`np.asarray` of a list, but keeps large integers exact where NumPy would make them floats."""
    array = np.asarray(items)
    if array.dtype != dtypes.FLOAT64 or not abs(array).max(initial=0) >= 2**53:
        return array
    given = np.array(items, object)
    if not all(isinstance(number, Integral | np.bool_) for number in given.flat):
        return array
    exact = [*map(int, given.flat)]
    for dtype in (dtypes.INT64, dtypes.UINT64):
        if np.iinfo(dtype).min <= min(exact) and max(exact) <= np.iinfo(dtype).max:
            return np.array(exact, dtype).reshape(array.shape)
    if array.ravel().tolist() != exact:
        raise ValueError(NO_ONE_TYPE)
    return array


def _nested(items: Any) -> Any:
    """Converts the arrays and times in a nested list to NumPy's."""
    kinds = set(map(type, items))
    if kinds and all(issubclass(kind, times.TIMES) for kind in kinds):
        return times.array(items)
    if all(issubclass(kind, Number | np.generic) for kind in kinds):
        return items
    rows = [_row(item) for item in items]
    if all(type(row) is np.ndarray and dtypes.is_time(row.dtype) for row in rows):
        return np.asarray(times.in_one_unit(rows))
    return rows


def _row(item: Any) -> Any:
    if isinstance(item, CONTAINERS):
        return _nested(item)
    # Among other items, bytes are a string, and a time is no number.
    if type(item) is np.ndarray or isinstance(item, (Number, bytes, *times.TIMES)):
        return item
    refuse_own_arithmetic(item)
    return _host_array(item)
