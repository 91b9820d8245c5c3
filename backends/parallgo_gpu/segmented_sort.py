"""A merge sort of segments. Its launches depend on the extent alone, and never on the offsets."""

from dataclasses import replace

from parallgo.base.dtypes import INT64
from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent, Indexing, Kernel, Slot
from parallgo_gpu import tuning
from parallgo_gpu.base_program import BaseProgram, ceiling
from parallgo_gpu.runtime import CompilingRuntime
from parallgo_gpu.tuning import TuningPolicy

# Most passes between offsets find nothing to do, which few groups find out sooner.
MOST_MERGING_GROUPS = 1024
# The scratch has a word, and then three for each slot.
WORD, SLOT_BYTES = 8, 24


class GpuSegmentedSort(BaseProgram):
    """Its kernels take the columns, their targets, as many spare columns, and then the offsets."""

    def __init__(self, runtime: CompilingRuntime, kernel: Kernel) -> None:
        self._has_offsets, sort = kernel.has_offsets, kernel.plain_sort
        more = (Slot(dtype, Indexing.COMPUTED) for dtype in (*sort.columns, INT64))
        super().__init__(runtime, replace(sort, slots=(*sort.slots, *more)))

    def macros(self) -> dict[str, int]:
        return super().macros() | {
            "HAS_OFFSETS": self._has_offsets,
            "KEY_BYTES": self.kernel.element_size,
        }

    def bind(self, extent: Extent) -> Launch:
        runtime, count = self.runtime, len(self.kernel.columns)
        policy = self.fitted(tuning.segmented_sort, runtime.has_warps, runtime.has_cores)
        slots = self._slots(policy, extent)
        sort_tiles = self.launcher(
            policy, "sort_tiles", slots << self._has_offsets, extent, 0, slots
        )
        groups = min(slots, MOST_MERGING_GROUPS) if self._has_offsets else slots
        merge = self.launcher(policy, "merge", groups, extent, groups, slots)
        passes = (ceiling(extent.length, policy.tile) - 1).bit_length()
        sizes = [extent.size * column.itemsize for column in self.kernel.columns if passes]
        allocators = [*map(runtime.allocator, sizes)]

        def sort(table: int, offsets: int, offset_count: int, *addresses: int) -> None:
            allocations, target = [allocate() for allocate in allocators], addresses[count:]
            spare = [allocation.address for allocation in allocations] or target
            sort_tiles(offset_count, table, *addresses, *spare, offsets)
            for later in reversed(range(passes)):
                source, to = (target, spare) if later % 2 else (spare, target)
                merge(later, table, *source, *to, *to, offsets)

        if not self._has_offsets:
            return lambda *addresses: sort(0, 0, 0, *addresses)
        locate = self.launcher(policy, "locate", slots // policy.threads + 1, extent, 0, slots)
        allocate_table = runtime.allocator(WORD + SLOT_BYTES * (slots + 1))

        def launch(offsets: int, *arguments: int) -> None:
            *addresses, offset_count = arguments
            table = allocate_table()
            runtime.clear(table.address, WORD)
            locate(offset_count, table.address, *addresses, *addresses[count:], offsets)
            sort(table.address, offsets, offset_count, *addresses)

        return launch

    def _slots(self, policy: TuningPolicy, extent: Extent) -> int:
        if self._has_offsets:
            return ceiling(extent.length, policy.tile // 2)
        if extent.length > policy.tile:
            return extent.rows * ceiling(extent.length, policy.tile)
        return ceiling(extent.rows, policy.tile // extent.length)
