"""A radix sort. All threads split a long range by its top digit (MSD), then sort the buckets."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallgo.base.shielding import on_first_call
from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent, Kernel
from parallgo.memory import host_memory
from parallgo.memory.host_memory import address_of
from parallgo.memory.pooling import Allocator
from parallgo_cpu import entry, native, thread_pool
from parallgo_cpu.memory import CACHE_LINE
from parallgo_cpu.sorting import driver, loops

# One thread sorts fewer elements than this sooner than several could.
LEAST_THREADED = 1 << 17
LEAST_CHUNK = 1 << 15
CHUNKS_PER_THREAD = 4
# Shorter buckets spend too much of their time on the counts.
LEAST_BUCKET = 1 << 13


class CpuSort:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.code = on_first_call(partial(LoadedSort, kernel))

    def source(self, extent: Extent) -> str:
        return loops.generate(self.kernel)

    def bind(self, extent: Extent) -> Launch:
        code, length = self.code(), extent.length
        sizes = [length * column.itemsize for column in self.kernel.columns]
        if length >= LEAST_THREADED:
            allocators = [*map(host_memory.allocator, sizes)]
            return partial(_sort_on_all_threads, code, length, sizes, allocators)
        # The scratch memory has the addresses of its columns, and then each column.
        lines = (-(-size // CACHE_LINE) * CACHE_LINE for size in [8 * len(sizes), *sizes])
        *offsets, nbytes = accumulate(lines)
        allocate = host_memory.allocator(nbytes) if nbytes > driver.STACK_BYTES else None
        trampoline = entry.trampoline()

        def launch(*addresses: int) -> None:
            allocation = allocate and allocate()
            memory = allocation.address if allocation else 0
            header = (0, code.sort_all, code.loops, length, len(sizes), memory)
            if trampoline.run(code.record.pack(*header, *addresses, *offsets)):
                trampoline.raise_error()

        return launch


class LoadedSort:
    """A sort's machine code, and all else that does not depend on the length."""

    def __init__(self, kernel: Kernel) -> None:
        self._code = code = native.load_source(loops.generate(kernel))
        drivers = (driver.sort_all, driver.run_phase, driver.sort_range)
        entries = (thread_pool.compiled(function, drivers) for function in drivers)
        self.sort_all, self.run_phase, sort_range = entries
        self.table = np.array([*(code[name] for name in driver.NAMES), sort_range, 0], np.int64)
        self.loops = address_of(self.table)
        self.record = struct.Struct(f"{driver.BUFFERS // 8 + 3 * len(kernel.columns)}q")


def _sort_on_all_threads(
    code: LoadedSort, length: int, sizes: list[int], allocators: list[Allocator], *addresses: int
) -> None:
    allocations = [allocate() for allocate in allocators]
    entry.on_host(sort_buffers, code, length, sizes, *addresses, *(a.address for a in allocations))


def sort_buffers(code: LoadedSort, length: int, sizes: list[int], *addresses: int) -> None:
    """`addresses` are those of the columns, of their targets, and of their scratch."""
    # A loop may read two buffers from its record, hence the fourth.
    count = len(sizes)
    buffers = np.array([*addresses, *[0] * count], np.int64)
    source, target, scratch = (address_of(buffers) + 8 * count * k for k in range(3))
    overlaps = _overlaps(addresses[:count], addresses[count:], sizes)
    _ThreadedSort(thread_pool.shared(), code, target, scratch, length, overlaps).sort(source)


def _overlaps(sources: Sequence[int], targets: Sequence[int], sizes: list[int]) -> bool:
    """Whether a target overlaps any source, other than by being its own."""
    return any(
        -sizes[j] < targets[j] - sources[k] < sizes[k] and (j, targets[j]) != (k, sources[k])
        for j, k in product(range(len(sizes)), repeat=2)
    )


@dataclass
class _ThreadedSort:
    pool: thread_pool.ThreadPool
    code: LoadedSort
    target: int
    scratch: int
    length: int
    # If so, the source must be read whole before the target is written.
    overlaps: bool

    def sort(self, source: int) -> None:
        chunks = _chunks(0, self.length)
        if self._is_monotonic(chunks, source, descends=False):
            self._copy_to_target(chunks, source)
        elif self._is_monotonic(chunks, source, descends=True):
            self._copy_to_target(chunks, source)
            self._run_phase(driver.SWAP, chunks // 2, self.target, self.length - 1)
        else:
            self.split(source, 0, self.length, driver.KEY_BITS)

    def split(self, source: int, start: int, stop: int, most_bits: int) -> None:
        """One MSD pass on all threads, then each bucket. The keys span at most `most_bits`."""
        spare, other = self.scratch, self.target
        if source == self.scratch:
            spare, other = other, spare
        count = len(chunks := _chunks(start, stop))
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

    def _is_monotonic(self, chunks: NDArray[np.int64], source: int, descends: bool) -> bool:
        """Whether the keys never fall; or else always do, so that reversing them is stable."""
        joined = np.minimum(np.add(chunks, (0, 1)), self.length)
        turns = np.empty(len(chunks), np.int64)
        self._run_phase(driver.TURN, joined, source, descends, turns)
        return bool((turns == joined[:, 1]).all())

    def _copy_to_target(self, chunks: NDArray[np.int64], source: int) -> None:
        if self.overlaps and source not in (self.scratch, self.target):
            self._run_phase(driver.COPY, chunks, source, self.scratch)
            source = self.scratch
        if source != self.target:
            self._run_phase(driver.COPY, chunks, source, self.target)

    def _run_phase(
        self, phase: int, chunks: NDArray[np.int64], source: int, spare: int = 0, rows: Any = None
    ) -> None:
        """Runs one loop on each chunk, in parallel. Each chunk may fill its row of `rows`."""
        table = (0, 0) if rows is None else (address_of(rows), rows.strides[0])
        task = (self.code.loops, phase, source, spare, self.target, address_of(chunks), *table)
        self.pool.parallel_for(self.code.run_phase, struct.pack("8q", *task), len(chunks))


def _chunks(start: int, stop: int) -> NDArray[np.int64]:
    count = min(CHUNKS_PER_THREAD * thread_pool.THREADS, (stop - start) // LEAST_CHUNK)
    return _pairs(start + np.arange(count + 1) * (stop - start) // count)


def _pairs(edges: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.column_stack((edges[:-1], edges[1:]))
