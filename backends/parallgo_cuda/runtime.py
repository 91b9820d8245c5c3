"""A started CUDA device."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import cupy
from cupy import ndarray
from cupy.cuda import MemoryPointer, UnownedMemory, get_current_stream
from cupy.cuda import runtime as cuda

from parallgo.base import dtypes
from parallgo.base.recording import PENDING, recorded
from parallgo.device.layout import View
from parallgo.device.protocol import Device, Layout, Program, Readback, Replay
from parallgo.ir.kernel import Kernel
from parallgo.memory.host_memory import HostReadback
from parallgo.memory.pooling import Allocation
from parallgo_cuda import compiler
from parallgo_cuda.capture import pytorch_stream
from parallgo_cuda.copy_queue import StreamCopyQueue
from parallgo_cuda.graph import GraphReplay
from parallgo_cuda.module import CudaModule
from parallgo_cuda.readback import PolledReadback
from parallgo_cuda.streams import Streams, event_after
from parallgo_gpu.program import PROGRAMS, GpuProgram
from parallgo_gpu.runtime import CompilingRuntime
from parallgo_gpu.steps import Clear, Move, Start
from parallgo_gpu.tuning import prefetch_bytes

_DLPACK_CUDA = 2
# cudaErrorMemoryAllocation, which CuPy does not export.
_OUT_OF_MEMORY = 2
_PINNED_FOR_KERNELS = cuda.hostAllocPortable | cuda.hostAllocMapped


class CudaRuntime(CompilingRuntime):
    has_warps = True

    def __init__(self, device: Device) -> None:
        self._number = int(device.id.partition(":")[2])
        self.dlpack_device = (_DLPACK_CUDA, self._number)
        self._streams = Streams(self._number)
        self.copy_queue = StreamCopyQueue(self._streams)
        gpu = cupy.cuda.Device(self._number)
        self._capability = int(gpu.compute_capability)
        multiprocessors = gpu.attributes["MultiProcessorCount"]
        self.prefetch_bytes = prefetch_bytes(self._capability, multiprocessors)
        super().__init__(device, gpu.mem_info[1])

    def compile(self, kernel: Kernel) -> Program:
        return PROGRAMS.get(type(kernel.primitive), GpuProgram)(self, kernel)

    def build(self, source: str, registers: int) -> CudaModule:
        return CudaModule(self._streams, compiler.compiled(source, self._capability))

    def new_block(self, nbytes: int) -> tuple[Any, int]:
        return self._allocated(cupy.cuda.Memory, nbytes)

    def new_pinned_block(self, nbytes: int) -> tuple[Any, int]:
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

    def readback(self) -> Readback:
        # Refuse now: a later refusal would free the readback, which breaks the capture.
        self._streams.refuse_capture()
        try:
            return self._readbacks.pop()
        except IndexError:
            # Kernels write straight to page-locked memory, so no copy follows them.
            memory, address = self.new_pinned_block(HostReadback.SIZE)
            return PolledReadback(self._readbacks, memory, address, self.synchronize)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        if PENDING and recorded(Move(target, source, nbytes)):
            return
        with self._streams as stream:
            cuda.memcpyAsync(target, source, nbytes, cuda.memcpyDefault, stream.ptr)

    def clear(self, address: int, nbytes: int) -> None:
        if PENDING and recorded(Clear(address, nbytes)):
            return
        with self._streams as stream:
            cuda.memsetAsync(address, 0, nbytes, stream.ptr)

    def synchronize(self) -> None:
        self._streams.wait()

    def replayer(self, steps: Sequence[Any]) -> Replay:
        return GraphReplay(self._streams, steps, *self.look_back_scratch(steps))

    def skipping(self, address: int, steps: list[Any]) -> list[Any]:
        return [step._replace(guard=address) if type(step) is Start else step for step in steps]

    def follow_pytorch(self) -> int:
        handle = pytorch_stream(self._number)
        if handle != get_current_stream(self._number).ptr:
            with self._streams as stream:
                event = cupy.cuda.Event(disable_timing=True)
                cuda.eventRecord(event.ptr, handle)
                stream.wait_event(event)
        return handle

    def lead(self, handle: int) -> None:
        current = get_current_stream(self._number)
        if current is self._streams.unchanged and handle == current.ptr:
            # The latest work is on that very stream.
            return
        with self._streams as stream:
            if handle != stream.ptr:
                event = event_after(stream)
                cuda.streamWaitEvent(handle, event.ptr, 0)

    def export(self, layout: Layout, address: int, owner: Any) -> Any:
        layout = _exportable(layout)
        low, high = View(0, layout.dtype, layout.shape, layout.strides).span()
        memory = UnownedMemory(address + low, high - low, owner, self._number)
        if isinstance(owner, Allocation):
            # The consumer may use any stream.
            owner.block.fences[None] = self._streams.wait_for_all_streams
        # This orders the current stream after our work. CuPy orders the consumer after that.
        with self._streams:
            return ndarray(layout.shape, layout.dtype, MemoryPointer(memory, -low), layout.strides)

    def native_result(self, layout: Layout) -> Callable[[Allocation, Any], Any]:
        dtype, shape, strides = _exportable(layout).dtype, layout.shape, layout.strides
        number, streams = self._number, self._streams

        def native(allocation: Allocation, like: Any) -> Any:
            block = allocation.block
            # As with CuPy's own pool, the block is reused in order with the stream that made it.
            block.fences["stream"] = partial(streams.follow, get_current_stream(number))
            memory = UnownedMemory(block.address, block.size, allocation, number)
            return ndarray(shape, dtype, MemoryPointer(memory, 0), strides)

        return native


def _exportable(layout: Layout) -> Layout:
    if dtypes.is_time(layout.dtype):
        raise BufferError(f"CuPy and DLPack have no {layout.dtype}; use to_host")
    return layout
