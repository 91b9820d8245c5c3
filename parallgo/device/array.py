"""`pg.Array`: a view of memory on one device."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from parallgo.base import dtypes, recording
from parallgo.base.dtypes import DType
from parallgo.device import dlpack, registry
from parallgo.device.array_calls import CALLS
from parallgo.device.array_operators import PLAIN_OPERANDS, Operators
from parallgo.device.layout import Shape, dense_strides
from parallgo.device.protocol import Device, Layout, Runtime, layout_of
from parallgo.memory import host_memory
from parallgo.memory.pooling import Allocator

# Any address will do for a NumPy array that is sliced and reshaped but never read.
_NOWHERE = 1 << 40


class Array(Operators):
    """An array on a device. `to_device`, the creation calls and the algorithms make them.

    It has `shape`, `dtype`, `size`, `ndim`, `nbytes`, `backend`, `device` and `len`. NumPy's
    operators, element-wise ufuncs and indexing run on its device.

    Examples:
        >>> a = pg.to_device([3, 1, 4], "cpu")
        >>> a[a > 1] * 10
        parallgo.Array([30, 40], dtype=int64, device='cpu:0')
    """

    __slots__ = ("__weakref__", "_address", "_layout", "_owner")

    def __init__(self, layout: Layout, address: int, owner: Any) -> None:
        self._layout = layout
        self._address = address
        self._owner = owner

    @property
    def shape(self) -> Shape:
        return self._layout.shape

    @property
    def dtype(self) -> DType:
        return self._layout.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def device(self) -> Device:
        return self._layout.runtime.device

    @property
    def backend(self) -> str:
        return self.device.backend

    @property
    def T(self) -> Array:
        return self.transpose()

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("an array of no dimensions has no len()")
        return self.shape[0]

    def __iter__(self) -> Iterator[Array]:
        return map(self.__getitem__, range(len(self)))

    def __contains__(self, value: Any) -> bool:
        return bool(np.any(self == value))

    def __bool__(self) -> bool:
        if self.size != 1:
            raise ValueError(
                f"the truth value of {self.size} elements is ambiguous; use np.any or np.all"
            )
        return bool(np.asarray(self))

    def __float__(self) -> float:
        return float(np.asarray(self))

    def __int__(self) -> int:
        return int(np.asarray(self))

    def __repr__(self) -> str:
        return str(CALLS["repr"](self))

    def __str__(self) -> str:
        return str(CALLS["str"](self))

    def __format__(self, spec: str) -> str:
        return super().__format__(spec) if self.shape else format(np.asarray(self), spec)

    def __reduce__(self) -> tuple[Any, ...]:
        return CALLS["to_device"], (CALLS["to_host"](self), self.device.id)

    def __getitem__(self, index: Any) -> Array:
        """A view, by basic slicing. One element, or what an index array selects, is a copy."""
        own = self._layout
        if type(index) is slice and len(own.shape) == 1:
            # A fast path, since every selection into `out` ends with such a slice.
            kept, (stride,) = range(own.shape[0])[index], own.strides
            if kept and kept.step == 1:
                layout = layout_of(own.runtime, own.dtype, (len(kept),), own.strides, own.writable)
                return Array(layout, self._address + kept.start * stride, self._owner)
        items = index if isinstance(index, tuple) else (index,)
        result: Array
        if all(map(is_basic, items)):
            result = self._view(items)
            if result.shape or ... in items:
                return result
            result = result.copy()
        else:
            result = CALLS["select"](self, items)
        return result._as_element()

    def __setitem__(self, index: Any, value: Any) -> None:
        items = index if isinstance(index, tuple) else (index,)
        if not all(map(is_basic, items)):
            raise TypeError(
                "a pg.Array is assigned only through integers, slices, None and ...; for an index "
                "array use scatter(values, indices, out=a), and for a mask use "
                "transform(lambda m, v: value if m else v, mask, a, out=a)"
            )
        CALLS["assign"](self._view(items), value)

    def transpose(self, *axes: int | Sequence[int] | None) -> Array:
        """A view with the axes in this order, or reversed.

        Examples:
            >>> pg.empty((2, 3, 4)).transpose(1, 0, 2).shape
            (3, 2, 4)
        """
        order: Any = axes
        return self._like(self._phantom().transpose(*order))

    def astype(self, dtype: DTypeLike, *, copy: bool = True) -> Array:
        """A copy in this type. With `copy=False`, the array itself if it has that type.

        Examples:
            >>> print(pg.to_device([3, 1, 4]).astype(float))
            [3. 1. 4.]
        """
        wanted = dtypes.checked(dtype)
        result: Array = CALLS["astype"](self, wanted) if copy or wanted != self.dtype else self
        return result

    def copy(self) -> Array:
        """A copy on the same device, contiguous in C order."""
        result: Array = CALLS["copied"](self)
        return result

    def item(self) -> Any:
        """The only element, as a Python number."""
        if self.size != 1:
            raise ValueError(f"item needs one element, not {self.size}; write a[i].item()")
        return np.asarray(self).item()

    def tolist(self) -> Any:
        """The elements as nested lists of Python numbers, in one download."""
        return np.asarray(self).tolist()

    def reshape(self, *shape: int | Sequence[int]) -> Array:
        """A view in the new shape, or a copy where the strides allow none.

        Examples:
            >>> pg.empty(6).reshape(2, -1).shape
            (2, 3)
        """
        wanted: Any = shape[0] if len(shape) == 1 else shape
        try:
            return self._like(self._phantom().reshape(wanted, copy=False))
        except ValueError:
            copy: Array = CALLS["dense"](self)
            return copy._like(copy._phantom().reshape(wanted, copy=False))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if self._layout.runtime.is_host:
            return np.asarray(self._exported(), dtype, copy=copy)
        if copy is False:
            raise ValueError(f"an array on {self.device.id} reaches the host only as a copy")
        return np.asarray(CALLS["to_host"](self), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        if self._layout.writable:
            return self._exported().__dlpack__(**options)
        if dlpack.has_flags(options.get("max_version")) and not options.get("copy"):
            dlpack.mark_read_only(capsule := self._exported().__dlpack__(**options))
            return capsule
        if options.pop("copy", None) is False:
            raise BufferError("before DLPack 1.0, a read-only array is exported only as a copy")
        return CALLS["copied"](self).__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self._layout.runtime.dlpack_device

    @property
    def __cuda_array_interface__(self) -> Any:
        try:
            interface = self._exported().__cuda_array_interface__
        except BufferError as error:
            raise AttributeError(str(error)) from None
        return interface | {"data": (interface["data"][0], not self._layout.writable)}

    def _exported(self) -> Any:
        if recording.PENDING:
            recording.require_values(self._owner)
        native = usable_runtime(self._layout).export(self._layout, self._address, self._owner)
        if type(native) is np.ndarray and not self._layout.writable:
            native.flags.writeable = False
        return native

    def _phantom(self) -> NDArray[Any]:
        return host_memory.view(None, _NOWHERE, self.shape, self.dtype, self._layout.strides)

    def _view(self, items: tuple[Any, ...]) -> Array:
        # The ellipsis makes NumPy give a view where it would read an element.
        return self._like(self._phantom()[items if ... in items else (*items, ...)])

    def _as_element(self) -> Array:
        """This new array, made read-only if it has no dimensions."""
        own = self._layout
        if own.shape:
            return self
        return Array(layout_of(own.runtime, own.dtype, (), (), False), self._address, self._owner)

    def _like(self, phantom: NDArray[Any]) -> Array:
        own = self._layout
        layout = layout_of(own.runtime, own.dtype, phantom.shape, phantom.strides, own.writable)
        offset = host_memory.address_of(phantom) - _NOWHERE if phantom.size else 0
        return Array(layout, self._address + offset, self._owner)


PLAIN_OPERANDS.add(Array)


def is_basic(item: Any) -> bool:
    """Whether this part of an index is one of NumPy's basic slicing."""
    if item is None or item is ... or isinstance(item, slice):
        return True
    return isinstance(item, int | np.integer) and not isinstance(item, bool)


def usable_runtime(layout: Layout) -> Runtime:
    """The array's runtime, unless a fork has cut this process off from it."""
    registry.refuse_if_forked(layout.runtime.device.backend)
    return layout.runtime


def new_array(runtime: Runtime, shape: Shape, dtype: DType) -> Array:
    layout, take = _dense(runtime, shape, dtype)
    return Array(layout, (allocation := take()).address, allocation)


@lru_cache(maxsize=1024)
def _dense(runtime: Runtime, shape: Shape, dtype: DType) -> tuple[Layout, Allocator]:
    layout = layout_of(runtime, dtype, shape, dense_strides(shape, dtype))
    return layout, runtime.allocator(math.prod(shape) * dtype.itemsize)


@lru_cache(maxsize=1024)
def foreign_layout(
    runtime: Runtime, dtype: DType, shape: Shape, strides: Shape, skew: int, writable: bool = True
) -> Layout:
    """The layout of another library's device array, whose address is `skew` modulo 8."""
    native = dtypes.checked(dtype)
    if not (dtype.isnative and dtypes.are_whole_words(native, skew, *strides)):
        raise ValueError(
            f"the device array's {dtype} elements are byte-swapped or not aligned to their size, "
            f"so no kernel can read them; make a plain copy first"
        )
    return layout_of(runtime, native, shape, strides, writable)
