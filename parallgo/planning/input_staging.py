"""How each input reaches the device: it is used in place, uploaded whole, or streamed in chunks."""

from functools import partial
from typing import Any

from parallgo.base import dtypes
from parallgo.base.dtypes import DType
from parallgo.base.locks import cached_property
from parallgo.device.array import Array
from parallgo.device.layout import View
from parallgo.memory.pooling import SMALLEST_BLOCK
from parallgo.planning.builder import Builder
from parallgo.planning.plan import Duplicate, Upload
from parallgo.planning.symbolic import Trace
from parallgo.transfer import staging
from parallgo.transfer.pipeline import room_in


class InputStaging:
    def __init__(self, builder: Builder, trace: Trace, can_stream: bool) -> None:
        self._builder, self._runtime, self._trace = builder, builder.runtime, trace
        self.can_stream = can_stream
        # By position: each array as a launch sees it.
        self.views: dict[int, View] = {}
        # By position: the host arrays that go in chunks, each with its type as it lies in memory.
        self.streamed: dict[int, DType] = {}
        # The positions of the call's own copies, which `out` cannot overlap.
        self.private: set[int] = set()

    @cached_property
    def room(self) -> int:
        """The bytes that are free in the device's pool."""
        room: int = self._trace.measured(partial(room_in, self._runtime.pool))
        return room

    def is_too_large(self, nbytes: int) -> bool:
        """Whether a host array of this size is streamed, if it cannot be used in place."""
        if not self.can_stream or nbytes <= SMALLEST_BLOCK:
            return False
        return nbytes > staging.MOST_UNCUT_BYTES or nbytes > self.room // 16

    def add(self, view: View, array: Any) -> None:
        self.views[at := view.position] = view
        if type(array) is Array:
            if (home := array._layout.runtime) is not self._runtime and view.size:
                self._builder.preparations.append(Duplicate(view, home, self._runtime))
                self.private.add(at)
        elif not (view.is_range or self._is_read_in_place(view, array)):
            if self.is_too_large(view.stored * array.itemsize):
                self.streamed[at] = array.dtype
            else:
                self.upload_whole(at)

    def upload_whole(self, at: int) -> None:
        view = self.views[at]
        self._builder.preparations.append(Upload(at, view.stored * view.dtype.itemsize))
        self.private.add(at)
        self.streamed.pop(at, None)
        strides = staging.uploaded_strides(view.shape, view.strides, view.dtype)
        self.views[at] = View(at, view.dtype, view.shape, strides)

    def is_usable_in_place(self, view: View, array: Any) -> bool:
        """For a host array, whether kernels can read and write it where it lies."""
        return array.flags.aligned and self._has_whole_words(view, array)

    def _is_read_in_place(self, view: View, array: Any) -> bool:
        # The loops of a call that can stream need no alignment, which Dask's blocks often lack.
        return (self.can_stream or array.flags.aligned) and self._has_whole_words(view, array)

    def _has_whole_words(self, view: View, array: Any) -> bool:
        # The view's strides are symbolic. No guard would record a test of the array's own.
        is_native = self._runtime.is_host and array.dtype.isnative
        return is_native and dtypes.are_whole_words(view.dtype, *view.strides)
