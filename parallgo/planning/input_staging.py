"""How each operand reaches the device: in place, uploaded whole, or streamed in chunks."""

from functools import cached_property
from typing import Any

import numpy as np

from parallgo.base import dtypes
from parallgo.base.dtypes import INT64, DType
from parallgo.device.array import Array
from parallgo.device.layout import View
from parallgo.device.protocol import Runtime
from parallgo.lowering.spec import Source
from parallgo.memory.pooling import SMALLEST_BLOCK
from parallgo.planning.plan import Addresses, Prepare, Values
from parallgo.transfer import staging
from parallgo.transfer.pipeline import room_in


class InputStaging:
    """By position: every array's view, and the stored type of those that are `streamed`."""

    def __init__(self, runtime: Runtime, preparations: list[Prepare], streams: bool) -> None:
        self._runtime = runtime
        self._preparations = preparations
        self.streams = streams
        self.views: dict[int, View] = {}
        self.streamed: dict[int, DType] = {}
        # The positions of the call's own copies, which no result can overlap.
        self.private: set[int] = set()
        # How many values its preparations append.
        self.appended = 0

    def carries(self, nbytes: int) -> bool:
        """Whether a host array of this size goes in chunks, if it cannot be used in place."""
        return self.streams and nbytes > self._most_uncut

    @cached_property
    def _most_uncut(self) -> int:
        pool = self._runtime.pool
        return min(staging.MOST_UNCUT_BYTES, max(room_in(pool) // 16, SMALLEST_BLOCK))

    def take(self, position: int, value: Any) -> Source | None:
        if value is None:
            return None
        if isinstance(value, np.generic):
            return Source(position, dtypes.checked(value.dtype))
        if type(value) is range:
            self.views[position] = View(position, INT64, (len(value),), (1,), counted=True)
        elif type(value) is Array:
            self._take_resident(position, value)
        elif type(value) is np.ndarray:
            self._take_from_host(position, value)
        else:
            return Source(position, type(value))
        return Source(position, self.views[position].dtype, len(self.views[position].shape))

    def upload_whole(self, position: int) -> None:
        runtime, view = self._runtime, self.views[position]
        nbytes = view.stored * view.dtype.itemsize
        take = runtime.allocator(nbytes)

        def upload(values: Values, addresses: Addresses) -> None:
            staging.upload(runtime, (allocation := take()).address, values[position])
            values[position], addresses[position] = allocation, allocation.address

        self._stage(position, upload)
        self.streamed.pop(position, None)
        strides = staging.uploaded_strides(view.shape, view.strides, view.dtype)
        self.views[position] = View(position, view.dtype, view.shape, strides)

    def _take_from_host(self, position: int, array: Any) -> None:
        view = View(position, dtypes.checked(array.dtype), array.shape, array.strides)
        self.views[position] = view
        if staging.is_usable_in_place(self._runtime, array) or self._reads_unaligned(array):
            return
        if self.carries(view.stored * array.itemsize):
            self.streamed[position] = array.dtype
        else:
            self.upload_whole(position)

    def _reads_unaligned(self, array: Any) -> bool:
        """The host's streaming loops need no alignment, which blocks off a network often lack."""
        has_words = array.dtype.isnative and dtypes.are_whole_words(array.dtype, *array.strides)
        return self.streams and self._runtime.is_host and has_words

    def _take_resident(self, position: int, array: Array) -> None:
        runtime, home = self._runtime, array._layout.runtime
        view = self.views[position] = View(
            position, array.dtype, array.shape, array._layout.strides
        )

        def bring_over(values: Values, addresses: Addresses) -> None:
            allocation, addresses[position] = staging.duplicate(
                view, runtime, home, addresses[position]
            )
            values.append(allocation)
            addresses.append(0)

        if home is not runtime and view.size:
            self._stage(position, bring_over)
            self.appended += 1

    def _stage(self, position: int, prepare: Prepare) -> None:
        self._preparations.append(prepare)
        self.private.add(position)
