"""Uploads and downloads on streams of their own, so that both overlap the kernels."""

from collections.abc import Sequence

from cupy.cuda import Stream
from cupy.cuda import runtime as cuda

from parallgo.device.protocol import Copy, Wait
from parallgo_cuda.streams import Streams, event_after


class StreamCopyQueue:
    def __init__(self, kernels: Streams) -> None:
        self._kernels = kernels
        with kernels:
            self._up, self._down = Stream(non_blocking=True), Stream(non_blocking=True)

    def is_pinned(self, address: int) -> bool:
        with self._kernels:
            return bool(cuda.pointerGetAttributes(address).type == cuda.memoryTypeHost)

    def follow_kernels(self) -> None:
        with self._kernels as stream:
            self._up.wait_event(event_after(stream))

    def upload(self, copies: Sequence[Copy]) -> None:
        with self._kernels as stream:
            for on_device, on_host, nbytes in copies:
                cuda.memcpyAsync(on_device, on_host, nbytes, cuda.memcpyHostToDevice, self._up.ptr)
            if copies:
                stream.wait_event(event_after(self._up))

    def download(self, copies: Sequence[Copy], kept: object = None) -> Wait:
        with self._kernels as stream:
            self._down.wait_event(event_after(stream))
            for source, target, nbytes in copies:
                cuda.memcpyAsync(target, source, nbytes, cuda.memcpyDeviceToHost, self._down.ptr)
            wait: Wait = event_after(self._down).synchronize
            return wait
