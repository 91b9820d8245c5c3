"""`to_device` and `to_host`. A pickled array names `to_device` here, so it must never move."""

from functools import partial
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from parallgo.algorithms.transform import copy
from parallgo.base import dtypes, float_mode, recording, trees
from parallgo.device import inputs, registry
from parallgo.device.array import Array, new_array, usable_runtime
from parallgo.device.array_calls import CALLS
from parallgo.device.layout import View
from parallgo.device.registry import BackendName
from parallgo.memory import host_memory
from parallgo.planning.call import HOST_ARRAY
from parallgo.planning.lazy import Lazy
from parallgo.transfer import staging


@overload
def to_device(x: tuple[Any, ...], backend: BackendName = None) -> Any: ...
@overload
def to_device(x: Any, backend: BackendName = None) -> Array: ...
def to_device(x: Any, backend: BackendName = None) -> Any:
    """A copy of `x` on a device, or `x` if it is there. A tuple of arrays gives a tuple.

    Examples:
        >>> pg.to_device([3, 1, 4], "cpu")
        parallgo.Array([3, 1, 4], dtype=int64, device='cpu:0')
    """
    if float_mode.is_unusual():
        with float_mode.default():
            return to_device(x, backend)
    if inputs.is_zipped(x):
        return trees.like(x, [to_device(member, backend) for member in x])
    if type(x) is Lazy:
        if not x._description.is_on_host or x._description.is_on_dask:
            return to_device(copy(x), backend)
        new = partial(new_array, registry.for_new_arrays(backend), x.shape)
        return copy(x, out=trees.mapped(new, x.dtype))
    value = inputs.adopted(x)
    if type(value) is Array:
        if registry.allows(backend, usable_runtime(value._layout)):
            return value
        runtime = registry.for_new_arrays(backend)
        value = to_host(value)
    else:
        runtime = registry.for_new_arrays(backend)
    if type(value) is range:
        return copy(value, out=new_array(runtime, (len(value),), dtypes.INT64))
    if recording.PENDING and recording.current():
        raise TypeError(HOST_ARRAY)
    array = np.asarray(value)
    result = new_array(runtime, array.shape, dtypes.checked(array.dtype))
    staging.upload_in_c_order(runtime, result._address, array)
    return result


@overload
def to_host(a: tuple[Any, ...]) -> Any: ...
@overload
def to_host(a: Any) -> NDArray[Any]: ...
def to_host(a: Any) -> Any:
    """A NumPy copy of a device array, or of each in a tuple. Host arrays pass through.

    Examples:
        >>> pg.to_host(pg.to_device([3, 1, 4]))
        array([3, 1, 4])
    """
    if float_mode.is_unusual():
        with float_mode.default():
            return to_host(a)
    if inputs.is_zipped(a):
        return trees.like(a, map(to_host, a))
    if type(a) is Lazy:
        return trees.mapped(to_host, copy(a))
    value = inputs.adopted(a)
    if type(value) is not Array:
        return np.asarray(value)
    if recording.PENDING:
        recording.require_values(value._owner)
    runtime = usable_runtime(value._layout)
    result = host_memory.empty(value.shape, value.dtype)
    if result.size:
        source = dense(value)
        staging.download(runtime, result, source._address, list(range(result.ndim)))
    return result


def dense(array: Array) -> Array:
    """The array, or a copy of it if it is not contiguous in C order."""
    layout = array._layout
    is_dense = View(0, layout.dtype, layout.shape, layout.strides).is_dense()
    return array if is_dense else copied(array)


def copied(array: Array) -> Array:
    copy(array, out=(result := new_array(usable_runtime(array._layout), array.shape, array.dtype)))
    return result


CALLS.update(to_device=to_device, to_host=to_host, dense=dense, copied=copied)
