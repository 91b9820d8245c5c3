"""A started OpenCL device, in the library's own context or as a guest in a caller's."""

import os
from collections.abc import Callable, Sequence
from functools import partial
from itertools import count
from typing import Any, Self

import numpy as np
import pyopencl as cl
from numpy.typing import NDArray

from parallgo.base.dtypes import DType
from parallgo.base.recording import PENDING, recorded
from parallgo.base.shielding import repeat_whole
from parallgo.device.protocol import Device, Layout, Loan, Program, Readback, Replay
from parallgo.ir.kernel import Kernel
from parallgo.memory import host_memory
from parallgo.memory.host_memory import HostReadback, address_of
from parallgo.memory.pooling import Allocation, Allocator
from parallgo_gpu.program import PROGRAMS, GpuProgram
from parallgo_gpu.runtime import CompilingRuntime
from parallgo_gpu.steps import Clear, Move, Start, Step, with_epochs
from parallgo_gpu.tuning import prefetch_bytes
from parallgo_opencl import addresses, drivers
from parallgo_opencl.compiler import OpenclModule
from parallgo_opencl.copy_queue import OpenclCopyQueue, host_bytes
from parallgo_opencl.cores.program import CoreProgram
from parallgo_opencl.queues import Queues

_DLPACK_OPENCL = 4
QUEUED_LAUNCHES = 1024


def _kernels_for(native: Any) -> str:
    if chosen := os.environ.get("PARALLGO_OPENCL_KERNELS"):
        if chosen != "portable":
            raise ValueError(f"PARALLGO_OPENCL_KERNELS is {chosen!r}; unset it, or use portable")
        return chosen
    if drivers.takes_vectors(native):
        return "cores"
    return "warps" if "cl_nv_compiler_options" in native.extensions else "portable"


class DeviceReadback:
    def __init__(self, runtime: "OpenclRuntime", idle: list[Readback]) -> None:
        self._runtime = runtime
        self._idle = idle
        self._buffer, self.address = runtime.new_block(HostReadback.SIZE)
        # A read into page-locked memory is a third quicker.
        self._on_host, _ = runtime.new_pinned_block(HostReadback.SIZE)

    def cleared(self) -> Self:
        self._runtime.clear(self.address, HostReadback.SIZE)
        return self

    def collect(self, dtype: DType) -> Any:
        self._runtime.download(self._on_host, self.address)
        value = self._on_host.view(dtype)[0]
        self._idle.append(self)
        return value


class OpenclRuntime(CompilingRuntime):
    def __init__(self, device: Device, native: Any, context: Any, is_guest: bool = False) -> None:
        self.is_guest = is_guest
        self.dlpack_device = (_DLPACK_OPENCL, int(device.id.partition(":")[2]))
        kernels = _kernels_for(native)
        self.has_warps, self.has_cores = kernels == "warps", kernels == "cores"
        if self.has_warps:
            major, minor = native.compute_capability_major_nv, native.compute_capability_minor_nv
            self.prefetch_bytes = prefetch_bytes(10 * major + minor, native.max_compute_units)
        self.has_float64 = "cl_khr_fp64" in native.extensions
        exact = cl.device_fp_config.DENORM | cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
        self.is_exact = native.single_fp_config & exact == exact
        self.queues = Queues(context, native)
        self.copy_queue: OpenclCopyQueue = OpenclCopyQueue(context, native, self.queues)
        self._enqueue_copy = partial(self.queues.submit, cl.enqueue_copy)
        self.borrows = self.has_cores
        self._native = native
        self._context = context
        self.largest_block = native.max_mem_alloc_size
        # Drivers allocate at a buffer's first use. This queue forces that, behind no other work.
        self._allocating = cl.CommandQueue(context, native)
        super().__init__(device, native.global_mem_size)

    def compile(self, kernel: Kernel) -> Program:
        usual = CoreProgram if self.has_cores else GpuProgram
        return PROGRAMS.get(type(kernel.primitive), usual)(self, kernel)

    def build(self, source: str, registers: int) -> OpenclModule:
        options = [f"-cl-nv-maxrregcount={registers}"] if registers else []
        return OpenclModule(self._context, self._native, self.queues, source, options)

    def allocator(self, nbytes: int) -> Allocator:
        if nbytes > self.largest_block:
            raise MemoryError(
                f"cannot allocate {nbytes} bytes on {self.device.id}: "
                f"its largest buffer is {self.largest_block} bytes"
            )
        return super().allocator(nbytes)

    def new_block(self, nbytes: int) -> tuple[Any, int]:
        try:
            # Rounding up to a size class must not push a valid request over the limit.
            size = min(nbytes, self.largest_block)
            buffer = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, size)
            cl.enqueue_copy(self._allocating, buffer, np.zeros(1, np.uint8))
        except cl.Error as error:
            raise MemoryError(f"the driver refused ({error})") from None
        return buffer, addresses.of(buffer)

    def allocate_pinned(self, nbytes: int) -> Allocation:
        if self.borrows:
            return host_memory.allocator(nbytes)()
        return super().allocate_pinned(nbytes)

    def new_pinned_block(self, nbytes: int) -> tuple[Any, int]:
        try:
            buffer = cl.Buffer(self._context, cl.mem_flags.ALLOC_HOST_PTR, nbytes)
            access = cl.map_flags.READ | cl.map_flags.WRITE
            mapped, _ = cl.enqueue_map_buffer(self._allocating, buffer, access, 0, nbytes, np.uint8)
        except cl.Error as error:
            raise MemoryError(f"the driver refused ({error})") from None
        self.copy_queue.pinned[address_of(mapped)] = mapped
        return mapped, address_of(mapped)

    def borrow(self, address: int, nbytes: int, is_written: bool) -> Loan:
        access = cl.mem_flags.READ_WRITE if is_written else cl.mem_flags.READ_ONLY
        flags = cl.mem_flags.USE_HOST_PTR | access
        buffer = cl.Buffer(self._context, flags, hostbuf=host_bytes(address, nbytes))

        def end() -> None:
            # A driver may work on a copy, which only mapping the buffer writes back.
            if is_written:
                self.queues.submit(_map_briefly, buffer)

        return Loan(addresses.of(buffer), end)

    def readback(self) -> Readback:
        try:
            return self._readbacks.pop()
        except IndexError:
            return DeviceReadback(self, self._readbacks)

    def upload(self, target: int, source: NDArray[Any]) -> None:
        buffer, offset = addresses.split(target)
        self._enqueue_copy(buffer, _bytes_of(source), dst_offset=offset, is_blocking=False).wait()

    def download(self, target: NDArray[Any], source: int) -> None:
        buffer, offset = addresses.split(source)
        self._enqueue_copy(_bytes_of(target), buffer, src_offset=offset, is_blocking=False).wait()

    def copy(self, target: int, source: int, nbytes: int) -> None:
        if PENDING and recorded(Move(target, source, nbytes)):
            return
        (to, dst_offset), (of, src_offset) = addresses.split(target), addresses.split(source)
        self._enqueue_copy(to, of, byte_count=nbytes, dst_offset=dst_offset, src_offset=src_offset)

    def clear(self, address: int, nbytes: int) -> None:
        if PENDING and recorded(Clear(address, nbytes)):
            return
        buffer, offset = addresses.split(address)
        self.queues.submit(cl.enqueue_fill_buffer, buffer, np.uint8(0), offset, nbytes)

    def synchronize(self) -> None:
        self.queues.finish()

    def replayer(self, steps: Sequence[Any]) -> Replay:
        kept, scratch = self.look_back_scratch(steps)
        return partial(self._replay, [*map(self._bound, with_epochs(steps, scratch))], kept)

    def _bound(self, step: Step) -> Any:
        if isinstance(step, Start):
            return step.bind(*step.arguments)
        enqueue = partial(self.clear if isinstance(step, Clear) else self.copy, *step)
        return lambda queue: enqueue()

    def _replay(self, commands: list[Callable[[Any], None]], kept: object, times: int) -> None:
        """A driver may queue without limit, so many runs wait for all but their last batches."""
        batch, runs, marks = max(QUEUED_LAUNCHES // max(len(commands), 1), 1), count(), []

        def enqueue_run() -> None:
            if (run := next(runs)) and run % batch == 0:
                marks.append(self.queues.mark())
                if len(marks) > 1:
                    marks.pop(0).wait()
            self.queues.submit_plainly(commands, needs_event=self.is_guest)

        repeat_whole(enqueue_run, times)

    def native_result(self, layout: Layout) -> Callable[[Allocation, Any], Any]:
        from pyopencl.array import Array as NativeArray

        # PyOpenCL's constructor takes longer than a small kernel, so results are cloned from this.
        stand_in = cl.Buffer(self._context, cl.mem_flags.READ_WRITE, 1)
        model = NativeArray(
            self._context, layout.shape, layout.dtype, data=stand_in, strides=layout.strides
        )

        def native(allocation: Allocation, like: Any) -> Any:
            result = model.with_queue(like.queue)
            result.base_data, _ = addresses.split(allocation.address)
            result.allocator, result.events = like.allocator, []
            # Every PyOpenCL view holds this buffer object, and so keeps the block out of the pool.
            result.base_data.allocation = allocation
            if like.queue is not None:
                allocation.block.fences["queue"] = partial(self.queues.follow, like.queue)
            self.queues.hand_back(result, written=True)
            return result

        return native

    def hand_back(self, native: Any, written: bool) -> None:
        self.queues.hand_back(native, written)


def _map_briefly(queue: Any, buffer: Any, wait_for: list[Any]) -> Any:
    region = (cl.map_flags.READ, 0, buffer.size, np.uint8)
    mapped, _ = cl.enqueue_map_buffer(queue, buffer, *region, wait_for=wait_for, is_blocking=False)
    return mapped.base.release(queue)


def _bytes_of(array: NDArray[Any]) -> NDArray[Any]:
    # Times have no buffer protocol.
    return array.reshape(-1).view(np.uint8)
