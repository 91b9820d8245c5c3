"""Turns arrays as users hold them into the few kinds that plans know."""

import array
from collections import UserList, deque
from numbers import Number
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallgo import dtypes, ownership
from parallgo.array import Array

_PYTHON_NUMBERS: tuple[type, ...] = (bool, int, float, complex)
_CONTAINERS = (list, tuple, deque, UserList)
_SEQUENCES = (list, range, array.array)
_PROTOCOLS = ("__array__", "__array_interface__", "__cuda_array_interface__", "__dlpack__")
_INT64_VALUES = range(-(2**63), 2**63)


class DaskInputError(TypeError):
    """A Dask collection stands where an array is needed now."""


def is_lazy(value: Any) -> bool:
    return hasattr(value, "__dask_graph__") and value.__dask_graph__() is not None


def holds_lazy(value: Any) -> bool:
    return any(map(is_lazy, value)) if isinstance(value, _CONTAINERS) else is_lazy(value)


def is_zipped(value: Any) -> bool:
    """Whether this is a tuple of sequences, which is one input whose elements are tuples."""
    return isinstance(value, tuple) and any(map(_is_sequence, value))


def _is_sequence(item: Any) -> bool:
    if hasattr(item, "ndim"):
        return bool(item.ndim)
    exports = any(hasattr(item, protocol) for protocol in _PROTOCOLS)
    return exports or isinstance(item, _SEQUENCES) or is_zipped(item)


def adopted(value: Any) -> Any:
    """None, a number, a range, a NumPy array or a `pg.Array`."""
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
    if backend := ownership.owner_of(value):
        return backend.adopt(value)
    return host_array(value)


def adopted_output(value: Any) -> Any:
    """Like `adopted`, for what must be written in place."""
    if value is None or type(value) in (np.ndarray, Array):
        return value
    if isinstance(value, np.ndarray) or hasattr(value, "__dlpack__") or ownership.owner_of(value):
        return adopted(value)
    if is_lazy(value):
        raise TypeError("out cannot be a Dask array, which is never written in place")
    raise TypeError(f"out must be an array, not {type(value).__name__}")


def host_array(value: Any) -> NDArray[Any]:
    _refuse_hidden_state(value)
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    if hasattr(value, "isna") and value.ndim == 2 and any(map(_is_nullable, _columns(value))):
        # As a whole, such a frame would give objects.
        return np.column_stack([np.asarray(column) for column in _columns(value)])
    return np.asarray(value)


def _refuse_hidden_state(value: Any) -> None:
    """Refuses what `np.asarray` would compute, or change, without a word."""
    if isinstance(value, _CONTAINERS):
        if not all(issubclass(kind, Number | np.generic) for kind in set(map(type, value))):
            for item in value:
                _refuse_hidden_state(item)
    elif isinstance(value, np.ma.MaskedArray):
        raise TypeError("masked arrays are not supported; use .filled(value) or .compressed()")
    elif is_lazy(value):
        raise DaskInputError(
            "this Dask collection is not computed silently; call .compute(). Calls such as reduce "
            "also take a Dask array as it is: a Series has .to_dask_array(), and a DataArray .data"
        )
    elif _has_missing_values(value):
        raise ValueError(
            "the nullable column has missing values; drop or fill them first, "
            "for example with .dropna() or .fillna(value)"
        )


def _columns(table: Any) -> list[Any]:
    return [column for _, column in table.items()] if table.ndim == 2 else [table]


def _is_nullable(column: Any) -> bool:
    """In a plain float column of pandas, NaN is a value."""
    gap = getattr(column.dtype, "na_value", None)
    return not (
        isinstance(column.dtype, np.dtype) or (column.dtype.kind == "f" and type(gap) is float)
    )


def _has_missing_values(value: Any) -> bool:
    if hasattr(value, "isna"):
        return any(_is_nullable(column) and column.isna().any() for column in _columns(value))
    match type(value).__module__.partition(".")[0], type(value).__name__:
        case "pyarrow", "Table" | "RecordBatch":
            return any(map(_has_missing_values, value.columns))
        case "pyarrow", _ if hasattr(getattr(value, "type", None), "value_type"):
            # Its `null_count` leaves out those within a dictionary.
            return bool(np.any(value.is_null().to_numpy(zero_copy_only=False)))
        case "polars", "DataFrame":
            return any(map(_has_missing_values, value.get_columns()))
        case "polars", "Series" if hasattr(value.dtype, "fields"):
            return _has_missing_values(value.struct.unnest())
        case "polars", "Series" if hasattr(value.dtype, "shape"):
            return _has_missing_values(value.explode())
    nulls = getattr(value, "null_count", 0)  # a number, or a method
    return bool(np.any(np.asarray(nulls() if callable(nulls) else nulls)))
