"""A started CUDA device."""

from collections.abc import Callable
from functools import partial
from typing import Any

import cupy
from cupy import ndarray
from cupy.cuda import MemoryPointer, UnownedMemory, get_current_stream
from cupy.cuda import runtime as cuda
from numpy.typing import NDArray

from parallgo import dtypes, host_memory
from parallgo.array import Array
from parallgo.backend import Device, Program
from parallgo.host_memory import HostMailbox, address_of
from parallgo.kernel import Kernel
from parallgo.layout import Layout, View
from parallgo.pooling import Lease, Pool
from parallgo_cuda import compiler
from parallgo_cuda.bus import StreamBus
from parallgo_cuda.mailbox import WatchedMailbox
from parallgo_cuda.module import CudaModule
from parallgo_cuda.streams import Streams
from parallgo_gpu.program import PROGRAMS, GpuProgram
from parallgo_gpu.runtime import CompilingRuntime
from parallgo_gpu.tuning import read_ahead

_DLPACK_CUDA = 2
# cudaErrorMemoryAllocation, which CuPy does not export.
_OUT_OF_MEMORY = 2
_PINNED_FOR_KERNELS = cuda.hostAllocPortable | cuda.hostAllocMapped


class CudaRuntime(CompilingRuntime):
    has_warps = True

    def __init__(self, device: Device) -> None:
        self.device = device
        self._number = int(device.id.partition(":")[2])
        self.dlpack_device = (_DLPACK_CUDA, self._number)
        self._streams = Streams(self._number)
        self.bus = StreamBus(self._streams)
        self._gpu = cupy.cuda.Device(self._number)
        self._capability = int(self._gpu.compute_capability)
        self.read_ahead = read_ahead(self._capability, self._gpu.attributes["MultiProcessorCount"])
        self._pinned = Pool(f"the page-locked memory of {device.id}", host_memory.CAPACITY)
        self.pool = Pool(device.id, self._gpu.mem_info[1], self._pinned, device.kind)
        self._mailboxes: list[HostMailbox] = []
        super().__init__()

    def compile(self, kernel: Kernel) -> Program:
        return PROGRAMS.get(kernel.primitive, GpuProgram)(self, kernel)

    def build(self, source: str, registers: int) -> CudaModule:
        return CudaModule(self._streams, compiler.compiled(source, self._capability))

    def new_block(self, nbytes: int) -> tuple[Any, int]:
        return self._allocated(cupy.cuda.Memory, nbytes)

    def allocate_pinned(self, nbytes: int) -> Lease:
        return self._pinned.supply(nbytes, self._new_pinned_block)()

    def _new_pinned_block(self, nbytes: int) -> tuple[Any, int]:
        return self._allocated(cupy.cuda.PinnedMemory, nbytes, _PINNED_FOR_KERNELS)

    def _allocated(self, kind: Any, *arguments: int) -> tuple[Any, int]:
        self._streams.refuse_capture()
        try:
            with cupy.cuda.Device(self._number):
                memory = kind(*arguments)
        except cuda.CUDARuntimeError as error:
            if error.status == _OUT_OF_MEMORY:
                raise MemoryError("the driver is out of memory") from None
            raise
        return memory, memory.ptr

    def mailbox(self) -> HostMailbox:
        # A refusal after this would free the mailbox, and so spoil the capture.
        self._streams.refuse_capture()
        try:
            return self._mailboxes.pop()
        except IndexError:
            # Kernels write straight to page-locked memory, so no copy follows them.
            memory, address = self._new_pinned_block(HostMailbox.SIZE)
            return WatchedMailbox(self._mailboxes, memory, address, self.synchronize)

    def upload(self, target: int, source: NDArray[Any]) -> None:
        self.copy(target, address_of(source), source.nbytes)
        self.synchronize()

    def download(self, target: NDArray[Any], source: int) -> None:
        self.copy(address_of(target), source, target.nbytes)
        self.synchronize()

    def copy(self, target: int, source: int, nbytes: int) -> None:
        with self._streams as stream:
            cuda.memcpyAsync(target, source, nbytes, cuda.memcpyDefault, stream.ptr)

    def clear(self, address: int, nbytes: int) -> None:
        with self._streams as stream:
            cuda.memsetAsync(address, 0, nbytes, stream.ptr)

    def synchronize(self) -> None:
        self._streams.wait()

    def lead(self, handle: int) -> None:
        """Orders later work on another library's stream after the work so far."""
        with self._streams as stream:
            if handle != stream.ptr:
                event = stream.record(cupy.cuda.Event(disable_timing=True))
                cuda.streamWaitEvent(handle, event.ptr, 0)

    def export(self, array: Array) -> Any:
        layout = _exportable(array._layout)
        low, high = View(0, layout.dtype, layout.shape, layout.strides).span()
        memory = UnownedMemory(array._address + low, high - low, array, self._number)
        if type(array._owner) is Lease:
            # Whoever takes it may work on any stream.
            array._owner.block.fences[None] = self._streams.wait_for_all_streams
        # CuPy's export orders the consumer after the current stream, and this that after ours.
        with self._streams:
            return ndarray(layout.shape, layout.dtype, MemoryPointer(memory, -low), layout.strides)

    def native_result(self, layout: Layout) -> Callable[[Lease, Any], Any]:
        dtype, shape, strides = _exportable(layout).dtype, layout.shape, layout.strides
        number, streams = self._number, self._streams

        def native(lease: Lease, like: Any) -> Any:
            block = lease.block
            # As with CuPy's own pool, the block is reused in order with the stream that made it.
            block.fences["stream"] = partial(streams.follow, get_current_stream(number))
            memory = UnownedMemory(block.address, block.size, lease, number)
            return ndarray(shape, dtype, MemoryPointer(memory, 0), strides)

        return native


def _exportable(layout: Layout) -> Layout:
    if dtypes.is_time(layout.dtype):
        raise BufferError(f"CuPy and DLPack have no {layout.dtype}; use to_host")
    return layout
