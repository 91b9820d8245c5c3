"""Plain driver calls for each backend (allocate, copy, fill), which all the peers share."""

import importlib
import math
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numba
import numpy as np
from numpy.typing import DTypeLike, NDArray

import parallgo as pg
from parallgo_bench import processor
from parallgo_bench.timing import Call

CACHE_LINE = 64
# Less than this is copied sooner than another thread wakes.
BYTES_PER_THREAD = 1 << 21
_NVIDIA_FACTS = {
    "driver": "driver_version",
    "ECC": "ecc.mode.current",
    "clock": "clocks.sm",
    "highest clock": "clocks.max.sm",
    "memory clock": "clocks.mem",
}


class Driver(ABC):
    wait: Call

    def __init__(self, device: pg.Device) -> None:
        self.device = device

    @abstractmethod
    def cache_bytes(self) -> int:
        """The size of the last cache before memory."""

    @abstractmethod
    def facts(self) -> dict[str, str]:
        """The hardware and driver details for the report."""

    @abstractmethod
    def allocate(self, nbytes: int) -> Any:
        """Memory straight from the driver, which is freed once it is dropped."""

    @abstractmethod
    def array(self, memory: Any, size: int, dtype: DTypeLike) -> Any: ...

    def empty(self, size: int, dtype: DTypeLike) -> Any:
        return self.array(self.allocate(size * np.dtype(dtype).itemsize), size, dtype)

    def uploaded(self, source: NDArray[Any]) -> Any:
        target = self.empty(len(source), source.dtype)
        self.upload(target, source)
        return target

    def pinned(self, size: int, dtype: DTypeLike) -> NDArray[Any]:
        return pg.empty_pinned(size, dtype, backend=self.device)

    @abstractmethod
    def upload(self, target: Any, source: NDArray[Any]) -> None: ...

    @abstractmethod
    def download(self, target: NDArray[Any], source: Any) -> None:
        """Waits for the bytes."""

    def exchange(self, uploaded: list[NDArray[Any]], downloaded: list[NDArray[Any]]) -> Call:
        """Moves these page-locked arrays in both directions at once, and waits."""
        raise NotImplementedError

    @abstractmethod
    def copy(self, target: Any, source: Any) -> Call: ...

    @abstractmethod
    def fill(self, target: Any, byte: int) -> Call: ...

    @abstractmethod
    def empty_launch(self) -> Call: ...


class CpuDriver(Driver):
    def __init__(self, device: pg.Device) -> None:
        super().__init__(device)
        self.threads: int = importlib.import_module("parallgo_cpu.thread_pool").THREADS
        self.wait = lambda: None
        self._executor = ThreadPoolExecutor(self.threads)
        # Numba's first choice, TBB, takes ten times as long to start a loop.
        numba.config.THREADING_LAYER_PRIORITY = ["omp", "tbb", "workqueue"]

    def cache_bytes(self) -> int:
        return processor.cache_bytes()

    def facts(self) -> dict[str, str]:
        return {"processor": processor.name(), "threads": str(self.threads)}

    def allocate(self, nbytes: int) -> Any:
        return np.empty(nbytes + CACHE_LINE, np.uint8)

    def array(self, memory: Any, size: int, dtype: DTypeLike) -> Any:
        return np.ndarray(size, dtype, memory, -memory.ctypes.data % CACHE_LINE)

    def upload(self, target: Any, source: NDArray[Any]) -> None:
        self.copy(target, source)()

    def download(self, target: NDArray[Any], source: Any) -> None:
        self.copy(target, source)()

    def copy(self, target: Any, source: Any) -> Call:
        return self._on_all_cores(np.copyto, target, source)

    def fill(self, target: Any, byte: int) -> Call:
        return self._on_all_cores(lambda part: part.fill(byte), target.view(np.uint8))

    def _on_all_cores(self, function: Callable[..., object], *arrays: NDArray[Any]) -> Call:
        threads = min(self.threads, math.ceil(arrays[0].nbytes / BYTES_PER_THREAD))
        if threads == 1:
            return partial(function, *arrays)
        parts = [np.array_split(array, threads) for array in arrays]
        return lambda: list(self._executor.map(function, *parts))

    def empty_launch(self) -> Call:
        loops = importlib.import_module("parallgo_bench.libraries.numba")
        return partial(loops.wake_threads, np.empty(self.threads * CACHE_LINE, np.uint8))


class CudaDriver(Driver):
    """Makes its device the current one, so devices must be measured one after another."""

    def __init__(self, device: pg.Device) -> None:
        super().__init__(device)
        self.cupy = importlib.import_module("cupy")
        self.gpu = self.cupy.cuda.Device(int(device.id.partition(":")[2]))
        self.gpu.use()
        self.wait = self.cupy.cuda.Stream.null.synchronize

    def cache_bytes(self) -> int:
        return int(self.gpu.attributes["L2CacheSize"])

    def facts(self) -> dict[str, str]:
        query = f"--query-gpu={','.join(_NVIDIA_FACTS.values())}"
        command = ["nvidia-smi", "--id", self.gpu.pci_bus_id, query, "--format=csv,noheader"]
        try:
            answers = subprocess.check_output(command, text=True).strip().split(", ")
        except (OSError, subprocess.CalledProcessError) as error:
            return {"driver": f"unknown ({error})"}
        return dict(zip(_NVIDIA_FACTS, answers, strict=True))

    def allocate(self, nbytes: int) -> Any:
        try:
            return self.cupy.cuda.Memory(nbytes)
        except self.cupy.cuda.runtime.CUDARuntimeError as error:
            raise MemoryError(str(error)) from None

    def array(self, memory: Any, size: int, dtype: DTypeLike) -> Any:
        return self.cupy.ndarray(size, dtype, self.cupy.cuda.MemoryPointer(memory, 0))

    def upload(self, target: Any, source: NDArray[Any]) -> None:
        target.set(source)

    def download(self, target: NDArray[Any], source: Any) -> None:
        source.get(out=target)

    def exchange(self, uploaded: list[NDArray[Any]], downloaded: list[NDArray[Any]]) -> Call:
        up, down = (self.cupy.cuda.Stream(non_blocking=True) for _ in "12")
        ins = [(self.empty(len(array), array.dtype), array) for array in uploaded]
        outs = [(self.empty(len(array), array.dtype), array) for array in downloaded]

        def exchange() -> None:
            for buffer, array in ins:
                buffer.data.copy_from_host_async(array.ctypes.data, array.nbytes, up)
            for buffer, array in outs:
                buffer.data.copy_to_host_async(array.ctypes.data, array.nbytes, down)
            up.synchronize(), down.synchronize()

        return exchange

    def copy(self, target: Any, source: Any) -> Call:
        return partial(target.data.copy_from_device_async, source.data, source.nbytes)

    def fill(self, target: Any, byte: int) -> Call:
        return partial(target.data.memset_async, byte, target.nbytes)

    def empty_launch(self) -> Call:
        kernel = self.cupy.RawKernel('extern "C" __global__ void nothing() {}', "nothing")
        return partial(kernel, (1,), (1,), ())


class OpenclDriver(Driver):
    def __init__(self, device: pg.Device) -> None:
        super().__init__(device)
        self.cl, self._arrays = map(importlib.import_module, ("pyopencl", "pyopencl.array"))
        self._native = importlib.import_module("parallgo_opencl").native_device(device)
        # On Intel's CPU driver, a queue does not keep its context valid.
        self._context = self.cl.Context([self._native])
        self.queue = self.cl.CommandQueue(self._context)
        self.wait = self.queue.finish

    def cache_bytes(self) -> int:
        if self.device.kind == "cpu":
            return processor.cache_bytes()
        # NVIDIA's OpenCL reports its first-level caches, and CUDA the last.
        twins = (d for d in pg.devices() if d.backend == "cuda" and d.name == self.device.name)
        sizes = [CudaDriver(twin).cache_bytes() for twin in twins]
        return int(max(sizes, default=self._native.global_mem_cache_size))

    def facts(self) -> dict[str, str]:
        return {
            "platform": " ".join(self._native.platform.version.split()[:5]).rstrip(","),
            "driver": self._native.driver_version,
            "compute units": str(self._native.max_compute_units),
            "ECC": "Enabled" if self._native.error_correction_support else "not reported",
        }

    def allocate(self, nbytes: int) -> Any:
        if nbytes > self._native.max_mem_alloc_size:
            raise MemoryError(f"the largest buffer is {self._native.max_mem_alloc_size} bytes")
        return self.cl.Buffer(self.queue.context, self.cl.mem_flags.READ_WRITE, nbytes)

    def array(self, memory: Any, size: int, dtype: DTypeLike) -> Any:
        return self._arrays.Array(self.queue, (size,), dtype, data=memory)

    def pinned(self, size: int, dtype: DTypeLike) -> Any:
        """OpenCL page-locks memory for one context, so the peers need their own."""
        cl, nbytes = self.cl, size * np.dtype(dtype).itemsize
        buffer = cl.Buffer(self.queue.context, cl.mem_flags.ALLOC_HOST_PTR, nbytes)
        access = cl.map_flags.READ | cl.map_flags.WRITE
        return cl.enqueue_map_buffer(self.queue, buffer, access, 0, size, dtype)[0]

    def upload(self, target: Any, source: NDArray[Any]) -> None:
        self.cl.enqueue_copy(self.queue, target.data, source)

    def download(self, target: NDArray[Any], source: Any) -> None:
        self.cl.enqueue_copy(self.queue, target, source.data)

    def exchange(self, uploaded: list[NDArray[Any]], downloaded: list[NDArray[Any]]) -> Call:
        down = self.cl.CommandQueue(self.queue.context)
        copies = [(self.queue, self.allocate(array.nbytes), array) for array in uploaded]
        copies += [(down, array, self.allocate(array.nbytes)) for array in downloaded]

        def exchange() -> None:
            events = [self.cl.enqueue_copy(*copy, is_blocking=False) for copy in copies]
            self.queue.flush(), down.flush()
            self.cl.wait_for_events(events)

        return exchange

    def copy(self, target: Any, source: Any) -> Call:
        return partial(self.cl.enqueue_copy, self.queue, target.data, source.data)

    def fill(self, target: Any, byte: int) -> Call:
        pattern = np.full(math.gcd(target.nbytes, CACHE_LINE), byte, np.uint8)
        fill = self.cl.enqueue_fill_buffer
        return partial(fill, self.queue, target.data, pattern, 0, target.nbytes)

    def empty_launch(self) -> Call:
        program = self.cl.Program(self.queue.context, "kernel void nothing() {}").build()
        return partial(self.cl.enqueue_nd_range_kernel, self.queue, program.nothing, (1,), (1,))


DRIVERS: dict[str, Callable[[pg.Device], Driver]] = {
    "cpu": CpuDriver,
    "cuda": CudaDriver,
    "opencl": OpenclDriver,
}
