"""A radix sort. All threads split a long range by its top digit (MSD), then sort the buckets."""

import ctypes
import struct
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallgo.base.shielding import on_first_call
from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent, Kernel
from parallgo.memory import host_memory
from parallgo.memory.host_memory import address_of
from parallgo_cpu import entry, native, thread_pool
from parallgo_cpu.sorting import driver, loops

# How much of a core's own cache a range may take, in each of its two buffers.
CACHED_BYTES = 1 << 19
# One thread sorts fewer elements than this sooner than several could.
LEAST_THREADED = 1 << 17
LEAST_CHUNK = 1 << 15
CHUNKS_PER_THREAD = 4
# Shorter buckets spend too much of their time on the counts.
LEAST_BUCKET = 1 << 13

_Copy = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)


class CpuSort:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._code = on_first_call(partial(_LoadedSort, kernel))

    def source(self, extent: Extent) -> str:
        return loops.generate(self.kernel)

    def bind(self, extent: Extent) -> Launch:
        code, length = self._code(), extent.length
        pool = thread_pool.shared() if length >= LEAST_THREADED else None
        allocators = [host_memory.allocator(length * c.itemsize) for c in self.kernel.columns]
        buffer_size = 8 * len(allocators)

        def launch(*addresses: int) -> None:
            allocations = [allocate() for allocate in allocators]
            buffers = code.buffers(*addresses, *(allocation.address for allocation in allocations))
            source = ctypes.addressof(buffers)
            target, scratch = source + buffer_size, source + 2 * buffer_size
            # The source is read whole before the target is written, so the two may overlap.
            if pool:
                sort = _ThreadedSort(pool, code, target, scratch, length)
                sort.split(source, 0, length, driver.KEY_BITS)
                return
            code.copy(source, 0, length, scratch)
            if code.sort_range(code.loops, scratch, target, target, 0, length, driver.KEY_BITS):
                entry.trampoline().raise_error()

        return launch


class _LoadedSort:
    """A sort's machine code, and all else that does not depend on the length."""

    def __init__(self, kernel: Kernel) -> None:
        self._code = code = native.load_source(loops.generate(kernel))
        self.copy = _Copy(code["copy"])
        self.sort_range = thread_pool.entered(driver.sort_range)
        self.run_phase = thread_pool.compiled(driver.run_phase)
        functions = [code[name] for name in driver.NAMES]
        functions.append(thread_pool.compiled(driver.sort_range))
        self._table = np.array([*functions, CACHED_BYTES // kernel.bytes_per_index(True)], np.int64)
        self.loops = address_of(self._table)
        # Source, target and scratch. A loop reads two buffers from its record, hence a fourth.
        self.buffers = ctypes.c_int64 * (4 * len(kernel.columns))


@dataclass
class _ThreadedSort:
    pool: thread_pool.ThreadPool
    code: _LoadedSort
    target: int
    scratch: int
    length: int

    def split(self, source: int, start: int, stop: int, most_bits: int) -> None:
        """One MSD pass on all threads, then each bucket. The keys span at most `most_bits`."""
        spare, other = self.scratch, self.target
        if source == self.scratch:
            spare, other = other, spare
        count = min(CHUNKS_PER_THREAD * thread_pool.THREADS, (stop - start) // LEAST_CHUNK)
        chunks = _pairs(start + np.arange(count + 1) * (stop - start) // count)
        bounds = np.empty((count, 2), np.uint64)
        self._run_phase(driver.BOUNDS, chunks, source, rows=bounds)
        low = bounds[:, 0].min()
        if not (bits := min(int(bounds[:, 1].max() - low).bit_length(), most_bits)):
            self._copy_to_target(chunks, source)
            return
        width = min(bits, ((stop - start) // LEAST_BUCKET).bit_length(), driver.MSD_BITS)
        head = np.array([low, bits - width, (1 << width) - 1, stop - 1], np.uint64)
        digits = np.zeros((count, len(head) + (1 << width)), np.uint64)
        digits[:, : len(head)] = head
        self._run_phase(driver.COUNT, chunks, source, rows=digits)
        counts = digits[:, len(head) :].T
        counts[:] = start + counts.cumsum().reshape(counts.shape) - counts
        buckets = _pairs(np.append(counts[:, 0].astype(np.int64), stop))
        self._run_phase(driver.SCATTER, chunks, source, spare, digits)
        if bits == width:
            self._copy_to_target(chunks, spare)
            return
        # A long bucket is split again. The rest go longest first, so that the threads end together.
        lengths = np.diff(buckets).ravel()
        is_long = lengths > max(self.length // (2 * thread_pool.THREADS), LEAST_THREADED)
        order = np.argsort(-lengths)[is_long.sum() :]
        self._run_phase(driver.SORT_RANGE, buckets[order], spare, other)
        for first, end in buckets[is_long].tolist():
            self.split(spare, first, end, bits - width)

    def _copy_to_target(self, chunks: NDArray[np.int64], source: int) -> None:
        if source not in (self.scratch, self.target):
            self._run_phase(driver.COPY, chunks, source, self.scratch)
        if source != self.target:
            self._run_phase(driver.COPY, chunks, self.scratch, self.target)

    def _run_phase(
        self, phase: int, chunks: NDArray[np.int64], source: int, spare: int = 0, rows: Any = None
    ) -> None:
        """Runs one loop on each chunk, in parallel. Each chunk may fill its row of `rows`."""
        table = (0, 0) if rows is None else (address_of(rows), rows.strides[0])
        task = (self.code.loops, phase, source, spare, self.target, address_of(chunks), *table)
        self.pool.parallel_for(self.code.run_phase, struct.pack("8q", *task), len(chunks))


def _pairs(edges: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.column_stack((edges[:-1], edges[1:]))
