"""A sort of segments. Threads take whole segments, and then sort each very long one together."""

import math
import struct
from collections.abc import Sequence
from functools import partial
from itertools import cycle

from parallgo.base.dtypes import INT64
from parallgo.base.shielding import on_first_call
from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent, Kernel
from parallgo.memory import host_memory
from parallgo.memory.host_memory import address_of
from parallgo_cpu import entry, native, thread_pool
from parallgo_cpu.sorting import bitonic, driver, loops, segment_driver
from parallgo_cpu.sorting.program import LEAST_THREADED, CpuSort, sort_buffers

LEAST_CHUNK = 1 << 13
# Many, since segments may differ in length.
CHUNKS_PER_THREAD = 16


class CpuSegmentedSort:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel, self._whole = kernel, CpuSort(kernel.plain_sort)
        self._code = on_first_call(partial(_LoadedSegments, self._whole))

    def source(self, extent: Extent) -> str:
        return self._whole.source(extent) + loops.generate_enumeration(self._whole.kernel)

    def bind(self, extent: Extent) -> Launch:
        code, pool, size = self._code(), thread_pool.shared(), extent.size
        itemsizes = [column.itemsize for column in self.kernel.columns]
        grain = max(size // (CHUNKS_PER_THREAD * thread_pool.THREADS), LEAST_CHUNK)
        longest = max(size // (2 * thread_pool.THREADS), LEAST_THREADED)
        # Segments that are enumerated need no scratch.
        room = size if extent.length > segment_driver.MOST_ENUMERATED else 1
        allocators = [host_memory.allocator(room * itemsize) for itemsize in itemsizes]
        shape = -(-size // grain), segment_driver.SPARE // 8 + 2 * len(itemsizes)
        allocators.append(host_memory.allocator(8 * math.prod(shape)))
        task = struct.Struct(f"{segment_driver.BUFFERS // 8 + 4 * len(itemsizes)}q")

        def sort_longest(rows: int, *buffers: int) -> None:
            for start, stop in host_memory.view(None, rows, shape, INT64)[:, :2].tolist():
                if sizes := [(stop - start) * step for step in itemsizes if stop]:
                    moved = (at + start * step for at, step in zip(buffers, cycle(itemsizes)))
                    sort_buffers(code.whole, stop - start, sizes, *moved)

        def sort(offsets: int, count: int, addresses: Sequence[int]) -> None:
            allocations = [allocate() for allocate in allocators]
            *scratch, rows = (allocation.address for allocation in allocations)
            words = (code.loops, code.enumerate, rows, offsets, count, extent.length, size, grain)
            record = task.pack(*words, longest, len(scratch), *addresses, *scratch, *itemsizes)
            pool.parallel_for(code.sort_segments, record, shape[0])
            if extent.length > longest:
                entry.on_host(sort_longest, rows, *addresses, *scratch)

        if self.kernel.has_offsets:
            return lambda offsets, *others: sort(offsets, others[-2], others[:-2])
        return lambda *addresses: sort(0, extent.rows + 1, addresses)


class _LoadedSegments:
    """The machine code: that of the whole sort, and the methods for short segments."""

    def __init__(self, whole: CpuSort) -> None:
        sources = loops.generate_enumeration(whole.kernel), bitonic.generate()
        self._code = enumeration, network = [*map(native.load_source, sources)]
        self.whole = whole.code()
        self._table = self.whole.table.copy()
        self._table[driver.BITONIC // 8] = network["bitonic"]
        self.loops, self.enumerate = address_of(self._table), enumeration["enumerate"]
        self.sort_segments = thread_pool.compiled(segment_driver.sort_segments)
