"""The columns and tables of pandas, Polars and Arrow, as NumPy arrays with the same meaning."""

import sys
from datetime import datetime
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallgo.base import dtypes
from parallgo.device import ownership, times

_CODES = {"pandas": ".cat.codes", "polars": ".to_physical()", "pyarrow": ".indices"}


@ownership.per_type
def library(kind: type) -> str | None:
    """The library of a column or table type. Those that imitate pandas count as pandas."""
    if hasattr(kind, "isna"):
        return "pandas"
    return next((name for name in ownership.packages(kind) if name in ("polars", "pyarrow")), None)


def is_plain_series(value: Any) -> bool:
    """Whether it is pandas' own Series of NumPy's numbers, which needs none of the checks here."""
    if type(value) is not getattr(sys.modules.get("pandas"), "Series", None):
        return False
    return isinstance(dtype := value.dtype, np.dtype) and dtype.kind in "biufc"


def as_array(value: Any) -> NDArray[Any]:
    if _has_missing_values(value):
        raise ValueError(
            "the nullable column has missing values; drop or fill them first, "
            "for example with .dropna() or .fillna(value)"
        )
    columns = _columns(value)
    for column in columns:
        _check_categories(column)
    if library(type(value)) != "pandas":
        return np.asarray(value)
    if value.ndim == 1:
        return _from_pandas(value)
    if all(isinstance(c.dtype, np.dtype) and c.dtype.kind in "biufc" for c in columns):
        return np.asarray(value)
    # As a whole, such a frame might give objects.
    arrays = [_from_pandas(column) for column in columns]
    has_times = any(dtypes.is_time(array.dtype) for array in arrays)
    return np.column_stack(times.in_one_unit(arrays) if has_times else arrays)


def has_zone(value: Any) -> bool | None:
    """Whether a datetime, or a list or column of them, has a zone. None for anything else."""
    if isinstance(value, list | tuple):
        known = (item for item in value if not times.is_nat(item))
        return has_zone(next(known, None))
    if isinstance(value, datetime):
        return None if times.is_nat(value) else times.has_zone(value)
    if not (owner := library(type(value))):
        return None
    dtype: Any = getattr(value, "type" if owner == "pyarrow" else "dtype", None)
    dtype = getattr(dtype, "pyarrow_dtype", dtype)
    for name in ("tz", "time_zone"):
        if hasattr(dtype, name):
            return getattr(dtype, name) is not None
    return False if isinstance(dtype, np.dtype) and dtype.kind == "M" else None


def _from_pandas(column: Any) -> NDArray[Any]:
    if getattr(column.dtype, "tz", None) is not None:
        return np.asarray(column, column.dtype.base)
    if hasattr(column.dtype, "pyarrow_dtype") and column.dtype.kind in "mM":
        return np.asarray(_in_arrow(column))
    if ownership.has_own_ufuncs(column.dtype.type):
        raise TypeError(
            f"a column of {column.dtype} has arithmetic of its own, such as units, which would be "
            f"lost; pass its bare numbers"
        )
    array = np.asarray(column)
    if array.dtype == object and array.size and all(isinstance(t, times.TIMES) for t in array):
        return times.array(array.tolist())
    return array


def _in_arrow(column: Any) -> Any:
    return getattr(column, "array", column).__arrow_array__()


def _columns(table: Any) -> list[Any]:
    """A table's columns, or a list of the one column."""
    match library(type(table)), type(table).__name__:
        case "pandas", _ if table.ndim == 2:
            return [column for _, column in table.items()]
        case "pyarrow", "Table" | "RecordBatch":
            return list(table.columns)
        case "polars", "DataFrame":
            return list(table.get_columns())
    return [table]


def _check_categories(column: Any) -> None:
    """A categorical stands for its values, so they must be numbers or times, in its own order."""
    owner = library(type(column))
    dtype: Any = getattr(column, "type" if owner == "pyarrow" else "dtype", None)
    if hasattr(dtype, "pyarrow_dtype"):
        _check_categories(_in_arrow(column))
    elif owner == "pandas" and hasattr(dtype, "categories"):
        _require_order(owner, _from_pandas(dtype.categories), dtype.ordered)
    elif owner == "polars" and type(dtype).__name__ in ("Categorical", "Enum"):
        _require_order(owner, np.empty(0, str), type(dtype).__name__ == "Enum")
    elif owner == "pyarrow" and hasattr(dtype, "ordered"):
        for chunk in getattr(column, "chunks", [column]):
            categories = chunk.dictionary.drop_null().to_numpy(zero_copy_only=False)
            _require_order(owner, categories, dtype.ordered)


def _require_order(owner: str, categories: NDArray[Any], is_ordered: bool) -> None:
    name = "an ordered categorical" if is_ordered else "a categorical"
    if categories.dtype.kind in "OSTU":
        raise TypeError(
            f"{name} of strings or other objects is not supported; pass its codes, "
            f"with {_CODES[owner]}"
        )
    if is_ordered and not (categories[:-1] < categories[1:]).all():
        raise TypeError(
            f"{name} whose order is not that of its values is not supported; pass its codes, "
            f"with {_CODES[owner]}, or convert it to plain numbers"
        )


def _is_nullable(column: Any) -> bool:
    """In a plain float column of pandas, NaN is a value, and so is NaT among times with a zone."""
    dtype = column.dtype
    has_nan = dtype.kind == "f" and type(getattr(dtype, "na_value", None)) is float
    return not (isinstance(dtype, np.dtype) or has_nan or hasattr(dtype, "tz"))


def _has_missing_values(value: Any) -> bool:
    match library(type(value)), type(value).__name__:
        case "pandas", _:
            return any(_is_nullable(column) and column.isna().any() for column in _columns(value))
        case ("pyarrow", "Table" | "RecordBatch") | ("polars", "DataFrame"):
            return any(map(_has_missing_values, _columns(value)))
        case "pyarrow", _ if hasattr(getattr(value, "type", None), "value_type"):
            # Its `null_count` leaves out those within a dictionary.
            return bool(np.any(value.is_null().to_numpy(zero_copy_only=False)))
        case "polars", "Series" if hasattr(value.dtype, "fields"):
            return _has_missing_values(value.struct.unnest())
        case "polars", "Series" if hasattr(value.dtype, "shape"):
            return _has_missing_values(value.explode())
    nulls = getattr(value, "null_count", 0)  # a number, or a method
    return bool(np.any(np.asarray(nulls() if callable(nulls) else nulls)))
