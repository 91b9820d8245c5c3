"""A compiled sort. All threads split a long range by its top digit, and then share the pieces."""

import ctypes
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent, Kernel
from parallgo.memory import host_memory
from parallgo.memory.host_memory import address_of
from parallgo_cpu import entry, native, team
from parallgo_cpu.sorting import driver, loops

# What one side of a range may take of a core's own cache.
CACHED_BYTES = 1 << 19
# Fewer elements are sorted sooner than threads can share them out.
LEAST_SHARED = 1 << 17
LEAST_PART = 1 << 15
PARTS_PER_THREAD = 4
# Shorter pieces spend too much of their time on the counts.
LEAST_PIECE = 1 << 13

_Copy = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 4)


class SortProgram:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel

    @cached_property
    def _source(self) -> str:
        return loops.generate(self.kernel)

    @cached_property
    def _code(self) -> native.Code:
        return native.load_source(self._source)

    def source(self, extent: Extent) -> str:
        return self._source

    def bind(self, extent: Extent) -> Launch:
        length, planes = extent.length, self.kernel.columns
        code, settle, work = self._code, team.entered(driver.settle), team.compiled(driver.work)
        crew = team.shared() if length >= LEAST_SHARED else None
        cached = CACHED_BYTES // self.kernel.bytes_per_index(True)
        functions = [*(code[name] for name in driver.NAMES), team.compiled(driver.settle)]
        table = np.array([*functions, cached], np.int64)
        allocators = [host_memory.allocator(length * plane.itemsize) for plane in planes]
        copy, side = _Copy(code["copy"]), 8 * len(planes)
        # A loop's record has room for a second side, so one more follows the last.
        words = ctypes.c_int64 * (4 * len(planes))

        def launch(*addresses: int) -> None:
            allocations = [take() for take in allocators]
            sides = words(*addresses, *(allocation.address for allocation in allocations))
            source = ctypes.addressof(sides)
            target, scratch = source + side, source + 2 * side
            # The source is read whole before the target is written, so the two may overlap.
            if crew:
                shared = _Shared(crew, work, address_of(table), target, scratch, length)
                shared.split(source, 0, length, driver.RANK_BITS)
                return
            copy(source, 0, length, scratch)
            if settle(address_of(table), scratch, target, target, 0, length, driver.RANK_BITS):
                entry.shared().raise_error()

        code.keep_for(launch)
        return launch


@dataclass
class _Shared:
    crew: team.Team
    work: int
    loops: int
    target: int
    scratch: int
    length: int

    def split(self, here: int, start: int, stop: int, most: int) -> None:
        """`most` is as in `driver.settle`."""
        there, other = self.scratch, self.target
        if here == self.scratch:
            there, other = other, there
        count = min(PARTS_PER_THREAD * team.THREADS, (stop - start) // LEAST_PART)
        parts = _pairs(start + np.arange(count + 1) * (stop - start) // count)
        bounds = self._each(driver.BOUNDS, parts, here, rows=np.empty((count, 2), np.uint64))
        low = bounds[:, 0].min()
        if not (bits := min(int(bounds[:, 1].max() - low).bit_length(), most)):
            self._go_home(parts, here)
            return
        width = min(bits, ((stop - start) // LEAST_PIECE).bit_length(), driver.FAR_BITS)
        head = np.array([low, bits - width, (1 << width) - 1, stop - 1], np.uint64)
        digits = np.zeros((count, len(head) + (1 << width)), np.uint64)
        digits[:, : len(head)] = head
        counts = self._each(driver.COUNT, parts, here, rows=digits)[:, len(head) :].T
        counts[:] = start + counts.cumsum().reshape(counts.shape) - counts
        pieces = _pairs(np.append(counts[:, 0].astype(np.int64), stop))
        self._each(driver.MOVE, parts, here, there, digits)
        if bits == width:
            self._go_home(parts, there)
            return
        # The longest first, so that the threads end together.
        lengths = np.diff(pieces).ravel()
        is_long = lengths > max(self.length // (2 * team.THREADS), LEAST_SHARED)
        order = np.argsort(-lengths)[is_long.sum() :]
        self._each(driver.SETTLE, pieces[order], there, other)
        for first, end in pieces[is_long].tolist():
            self.split(there, first, end, bits - width)

    def _go_home(self, parts: NDArray[np.int64], here: int) -> None:
        if here not in (self.scratch, self.target):
            self._each(driver.COPY, parts, here, self.scratch)
        if here != self.target:
            self._each(driver.COPY, parts, self.scratch, self.target)

    def _each(
        self, phase: int, parts: NDArray[np.int64], here: int, there: int = 0, rows: Any = None
    ) -> Any:
        table = (0, 0) if rows is None else (address_of(rows), rows.strides[0])
        task = (self.loops, phase, here, there, self.target, address_of(parts), *table)
        self.crew.share(self.work, struct.pack("8q", *task), len(parts))
        return rows


def _pairs(edges: NDArray[np.int64]) -> NDArray[np.int64]:
    return np.column_stack((edges[:-1], edges[1:]))
