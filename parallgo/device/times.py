"""Converts Python's and pandas' times to NumPy's. A time with a zone becomes UTC."""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

# pandas' Timestamp, Timedelta and NaT are subclasses.
PYTHON_TIMES = (date, timedelta)
TIMES = (*PYTHON_TIMES, np.datetime64, np.timedelta64)

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)


def scalar(time: Any) -> Any:
    if isinstance(time, np.generic):
        return time
    if is_nat(time):
        return np.datetime64("NaT", "D")
    if hasattr(time, "asm8"):
        # pandas' own form, which keeps the nanoseconds.
        return time.asm8
    if isinstance(time, timedelta):
        if abs(microseconds := time // _MICROSECOND) >= 2**63:
            raise OverflowError(f"a timedelta of {time.days} days does not fit in timedelta64[us]")
        return np.timedelta64(microseconds, "us")
    if has_zone(time):
        return np.datetime64((time - _EPOCH) // _MICROSECOND, "us")
    return np.datetime64(time)


def array(times: Sequence[Any]) -> NDArray[Any]:
    """An array of these times, in the finest of their units."""
    known = {at: time for at, time in enumerate(times) if not is_nat(time)}
    if len({has_zone(time) for time in known.values() if isinstance(time, datetime)}) > 1:
        raise TypeError("some of the times have a zone and some have none; give them all one")
    units: dict[np.dtype[Any], dict[int, Any]] = {}
    for at, time in known.items():
        converted = scalar(time)
        units.setdefault(converted.dtype, {})[at] = converted
    parts = in_one_unit([np.array([*part.values()], unit) for unit, part in units.items()])
    result = np.full(len(times), "NaT", parts[0].dtype if parts else "M8[D]")
    for positions, part in zip(units.values(), parts, strict=True):
        result[list(positions)] = part
    return result


def in_one_unit(arrays: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
    """Arrays of times in the finest of their units. Before 2.5, NumPy's own cast would wrap."""
    types = {part.dtype for part in arrays}
    if len({dtype.kind for dtype in types}) > 1:
        names = " and ".join(sorted(map(str, types)))
        raise TypeError(f"one array cannot hold {names}; pass them as a tuple of arrays")
    if len(types) < 2:
        return list(arrays)
    finest = np.result_type(*types)
    results = [part.astype(finest) for part in arrays]
    for part, result in zip(arrays, results, strict=True):
        if (lost := (result.astype(part.dtype) != part) & ~np.isnat(part)).any():
            raise OverflowError(
                f"{part[lost][0]} does not fit in {finest}, the unit of the times beside it; "
                f"give them a coarser one"
            )
    return results


def is_nat(time: Any) -> bool:
    """Whether it is pandas' NaT, which stands for a missing duration too."""
    return isinstance(time, datetime) and time != time


def has_zone(time: Any) -> bool:
    return isinstance(time, datetime) and time.utcoffset() is not None
