"""New arrays on a device."""

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from parallgo.algorithms.moves import fill
from parallgo.algorithms.transform import copy, transform
from parallgo.base import dtypes, float_mode, recording
from parallgo.base.dtypes import DType
from parallgo.device import inputs, registry
from parallgo.device.array import Array, new_array, usable_runtime
from parallgo.device.layout import Shape
from parallgo.device.protocol import Runtime
from parallgo.device.registry import BackendName
from parallgo.memory import host_memory
from parallgo.planning.lazy import Lazy
from parallgo.planning.outs import storable


def empty(
    shape: int | Sequence[int], dtype: DTypeLike = float, *, backend: BackendName = None
) -> Array:
    """A device array whose elements are not set.

    Examples:
        >>> pg.empty((2, 3), np.float32).nbytes
        24
    """
    return _unset(registry.for_new_arrays(backend), _checked(shape), dtypes.checked(dtype))


def zeros(
    shape: int | Sequence[int], dtype: DTypeLike = float, *, backend: BackendName = None
) -> Array:
    """A device array of zeros.

    Examples:
        >>> pg.to_host(pg.zeros(3, int))
        array([0, 0, 0])
    """
    return _zeroed(registry.for_new_arrays(backend), _checked(shape), dtypes.checked(dtype))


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
    return _full(registry.for_new_arrays(backend), _checked(shape), fill_value, dtype)


def empty_like(x: Any, dtype: DTypeLike | None = None, *, backend: BackendName = None) -> Array:
    """`empty`, with the shape and type of `x`, and on its device if it is on one.

    Examples:
        >>> pg.empty_like([[3, 1, 4], [1, 5, 9]]).shape
        (2, 3)
    """
    return _unset(*_like(x, dtype, backend))


def zeros_like(x: Any, dtype: DTypeLike | None = None, *, backend: BackendName = None) -> Array:
    """`zeros`, with the shape and type of `x`, and on its device if it is on one.

    Examples:
        >>> pg.to_host(pg.zeros_like([3, 1, 4]))
        array([0, 0, 0])
    """
    return _zeroed(*_like(x, dtype, backend))


def full_like(
    x: Any, fill_value: Any, dtype: DTypeLike | None = None, *, backend: BackendName = None
) -> Array:
    """`full`, with the shape and type of `x`, and on its device if it is on one.

    Examples:
        >>> pg.to_host(pg.full_like([3, 1, 4], 2.5))
        array([2, 2, 2])
    """
    runtime, shape, dtype = _like(x, dtype, backend)
    return _full(runtime, shape, fill_value, dtype)


def _like(x: Any, dtype: DTypeLike | None, backend: BackendName) -> tuple[Runtime, Shape, DType]:
    if inputs.is_zipped(x) or (type(x) is Lazy and isinstance(x.dtype, tuple)):
        raise TypeError("x must be one array, not a tuple of them")
    home = x = x if type(x) is Lazy or inputs.is_dask(x) else inputs.adopted(x)
    if type(x) is Lazy and not (x._description.is_on_host or x._description.is_on_dask):
        # Storing none of its elements shows its device.
        home = inputs.adopted(copy(x[:0] if x.ndim else x))
    if type(home) is Array and registry.allows(backend, home._layout.runtime):
        runtime = usable_runtime(home._layout)
    else:
        runtime = registry.for_new_arrays(backend)
    x = x if hasattr(x, "dtype") else np.asarray(x)
    return runtime, _checked(x.shape), dtypes.checked(x.dtype if dtype is None else dtype)


def _unset(runtime: Runtime, shape: Shape, dtype: DType) -> Array:
    if recording.PENDING and (block := recording.current()):
        with block.arena.for_user():
            return new_array(runtime, shape, dtype)
    return new_array(runtime, shape, dtype)


def _zeroed(runtime: Runtime, shape: Shape, dtype: DType) -> Array:
    array = new_array(runtime, shape, dtype)
    copy(np.zeros((), array.dtype)[()], out=array)
    return array


def _full(runtime: Runtime, shape: Shape, fill_value: Any, dtype: DTypeLike | None) -> Array:
    if float_mode.is_unusual():
        with float_mode.default():
            return _full(runtime, shape, fill_value, dtype)
    given = inputs.adopted(fill_value)
    if type(given) is Array and recording.PENDING and recording.current():
        wanted = dtypes.checked(given.dtype if dtype is None else dtype)
        return fill(new_array(runtime, shape, wanted), fill_value)
    own = np.asarray(given).dtype
    wanted = dtypes.checked(own if dtype is None else dtype)
    # NumPy would make up an integer for NaN, and wrap a time around. `fill` checks those.
    is_time = dtypes.is_time(own) and storable(own, wanted)
    is_checked = is_time or (own.kind == "f" and wanted.kind in "iu")
    # A list's integers are Python's, which must fit.
    given = fill_value if type(fill_value) in (list, range) and own.kind in "iu" else given
    value = np.asarray(given, None if is_checked else dtype)
    np.broadcast_to(value, shape)
    result = new_array(runtime, shape, wanted if is_checked else dtypes.checked(value.dtype))
    fill(result, value if value.ndim else value[()])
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
    if float_mode.is_unusual():
        with float_mode.default():
            return arange(start, stop, step, dtype, backend=backend)
    start, stop = (0, start) if stop is None else (0 if start is None else start, stop)
    bounds = [dtypes.checked(np.asarray(number).dtype) for number in (start, stop, step)]
    dtype = np.result_type(np.intp, *bounds) if dtype is None else dtypes.checked(dtype)
    if any(kind.kind not in "iuf" for kind in (np.result_type(np.intp, *bounds), dtype)):
        raise TypeError("arange takes and gives integers and floats")
    if all(kind.kind in "iu" for kind in bounds):
        # The difference of two narrow integers could wrap around.
        start, stop, step = int(start), int(stop), int(step)
    if step == 0:
        raise ZeroDivisionError("arange needs a step other than zero")
    steps = (stop - start) / step
    if not math.isfinite(steps):
        raise ValueError(f"arange cannot go from {start} to {stop} in steps of {step}")
    # A quotient that underflows to 0.0 still has the first element.
    has_first = stop > start if step > 0 else stop < start
    length = max(math.ceil(steps), 1 if has_first else 0)
    result = new_array(registry.for_new_arrays(backend), (length,), dtypes.checked(dtype))
    if not length:
        return result
    # NumPy stores the first two elements, and goes on by their difference in the same type, or
    # for float16 in float32.
    ends = np.array([start, start + step if length > 1 else start], dtype)
    ends = ends.astype(dtypes.working(dtype)[0])
    first, second, delta, convert = ends[0], ends[1], np.diff(ends)[0], ends.dtype.type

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
    runtime = registry.for_new_arrays(backend)
    with recording.paused():
        allocation = runtime.allocate_pinned(math.prod(shape) * dtype.itemsize)
    return host_memory.view(allocation, allocation.address, shape, dtype)


def _checked(shape: Any) -> Shape:
    if type(shape) is int and shape >= 0:
        return (shape,)
    lengths = tuple(map(operator.index, shape if np.iterable(shape) else (shape,)))
    if any(length < 0 for length in lengths):
        raise ValueError(f"a shape cannot have negative lengths, got {lengths}")
    return lengths
