"""Uploads and downloads on queues of their own, so that both overlap the kernels."""

from collections.abc import Sequence
from typing import Any
from weakref import WeakValueDictionary

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from parallgo.device.protocol import Copy, Wait
from parallgo.memory import host_memory
from parallgo.memory.host_memory import address_of
from parallgo_opencl import addresses
from parallgo_opencl.queues import Queues


def host_bytes(address: int, nbytes: int) -> NDArray[Any]:
    return host_memory.view(None, address, (nbytes,), np.dtype(np.uint8))


class OpenclCopyQueue:
    def __init__(self, context: Any, device: Any, kernels: Queues) -> None:
        self._kernels = kernels
        self._up, self._down = cl.CommandQueue(context, device), cl.CommandQueue(context, device)
        # The context's mapped blocks, by address.
        self.pinned: WeakValueDictionary[int, NDArray[Any]] = WeakValueDictionary()

    def is_pinned(self, address: int) -> bool:
        blocks = (reference() for reference in self.pinned.valuerefs())
        return any(b is not None and 0 <= address - address_of(b) < len(b) for b in blocks)

    def follow_kernels(self) -> None:
        cl.enqueue_barrier(self._up, wait_for=[self._kernels.mark()])

    def upload(self, copies: Sequence[Copy]) -> object:
        """Returns the events, since PyOpenCL waits for a copy when its event is dropped."""
        events = []
        for on_device, on_host, nbytes in copies:
            (buffer, at), source = addresses.split(on_device), host_bytes(on_host, nbytes)
            copy = cl.enqueue_copy(self._up, buffer, source, dst_offset=at, is_blocking=False)
            events.append(copy)
        if events:
            self._up.flush()
            self._kernels.submit(cl.enqueue_barrier, also=events)
        return events

    def download(self, copies: Sequence[Copy], kept: object = None) -> Wait:
        events = [self._kernels.mark()]
        for on_device, on_host, nbytes in copies:
            (buffer, at), target = addresses.split(on_device), host_bytes(on_host, nbytes)
            options = {"src_offset": at, "wait_for": events[:1], "is_blocking": False}
            events.append(cl.enqueue_copy(self._down, target, buffer, **options))
        last = cl.enqueue_marker(self._down, wait_for=events)
        self._down.flush()
        return lambda _=(kept, events): last.wait()  # type: ignore[misc]
