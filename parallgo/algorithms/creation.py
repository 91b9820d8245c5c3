"""New arrays on a device."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from parallgo import dtypes, host_memory, inputs, registry
from parallgo.algorithms.transform import copy_into, transform
from parallgo.array import Array, new_array
from parallgo.layout import Shape
from parallgo.registry import BackendName


def empty(
    shape: int | Sequence[int], dtype: DTypeLike = float, *, backend: BackendName = None
) -> Array:
    """A device array whose elements are not set.

    Examples:
        >>> pg.empty((2, 3), np.float32, backend="cpu")
        parallgo.Array(shape=(2, 3), dtype=float32, device='cpu:0')
    """
    return new_array(registry.for_new_arrays(backend), _checked(shape), dtypes.checked(dtype))


def zeros(
    shape: int | Sequence[int], dtype: DTypeLike = float, *, backend: BackendName = None
) -> Array:
    """A device array of zeros.

    Examples:
        >>> pg.to_host(pg.zeros(3, int))
        array([0, 0, 0])
    """
    result = empty(shape, dtype, backend=backend)
    copy_into(result, np.zeros((), result.dtype)[()])
    return result


def full(
    shape: int | Sequence[int],
    fill_value: Any,
    dtype: DTypeLike | None = None,
    *,
    backend: BackendName = None,
) -> Array:
    """A device array of `fill_value`, a number or an array that broadcasts to `shape`.

    Examples:
        >>> pg.to_host(pg.full(3, 7))
        array([7, 7, 7])
    """
    given = inputs.adopted(fill_value)
    dtypes.checked(np.asarray(given).dtype if dtype is None else dtype)
    value = np.asarray(given, dtype)
    np.broadcast_to(value, _checked(shape))
    result = empty(shape, value.dtype, backend=backend)
    copy_into(result, value if value.ndim else value[()])
    return result


def arange(
    start: Any = None,
    stop: Any = None,
    step: Any = 1,
    dtype: DTypeLike | None = None,
    *,
    backend: BackendName = None,
) -> Array:
    """`np.arange` of real numbers, computed on the device.

    Examples:
        >>> pg.to_host(pg.arange(1, 10, 3))
        array([1, 4, 7])
    """
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    bounds = [dtypes.checked(np.asarray(number).dtype) for number in (start, stop, step)]
    dtype = np.result_type(np.intp, *bounds) if dtype is None else dtypes.checked(dtype)
    if any(kind.kind not in "iuf" for kind in (np.result_type(np.intp, *bounds), dtype)):
        raise TypeError("arange takes and gives integers and floats")
    if step == 0:
        raise ZeroDivisionError("arange needs a step other than zero")
    steps = (stop - start) / step
    if not math.isfinite(steps):
        raise ValueError(f"arange cannot go from {start} to {stop} in steps of {step}")
    length = max(math.ceil(steps), 0)
    result = empty(length, dtype, backend=backend)
    if not length:
        return result
    # NumPy stores the first two elements, and goes on by their difference in the same type.
    ends = np.array([start, start + step if length > 1 else start], dtype)
    first, second, delta, convert = ends[0], ends[1], np.diff(ends)[0], dtype.type

    def element(i: Any) -> Any:
        return first if i == 0 else second if i == 1 else first + convert(i) * delta

    transform(element, range(length), out=result)
    return result


def empty_pinned(
    shape: int | Sequence[int], dtype: DTypeLike = float, *, backend: BackendName = None
) -> NDArray[Any]:
    """A NumPy array in page-locked memory, which a device reads and writes at full speed.

    Examples:
        >>> pg.fill(pg.empty_pinned(3, int), 7)
        array([7, 7, 7])
    """
    shape, dtype = _checked(shape), dtypes.checked(dtype)
    lease = registry.for_new_arrays(backend).allocate_pinned(math.prod(shape) * dtype.itemsize)
    return host_memory.view(lease, lease.address, shape, dtype)


def _checked(shape: Any) -> Shape:
    if type(shape) is int and shape >= 0:
        return (shape,)
    lengths = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    if any(length < 0 for length in lengths):
        raise ValueError(f"a shape cannot have negative lengths, got {lengths}")
    return lengths
