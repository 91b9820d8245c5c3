"""Sorts segments: by enumeration if all are short, long rows by Onesweep, and others by merging."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeAlias

from parallgo.base.dtypes import INT64
from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent, Indexing, Kernel, Slot
from parallgo_gpu import segment_tuning
from parallgo_gpu.base_program import BaseProgram, ceiling
from parallgo_gpu.runtime import CompilingRuntime
from parallgo_gpu.sort import GpuSortProgram
from parallgo_gpu.tuning import TuningPolicy

# An enumeration sort's work grows with the length, and passes a merge sort's here.
MOST_ENUMERATED = 48
SLOT_BYTES = 24

# Takes the address of the offsets, their number, the longest length, and the columns and targets.
_Method: TypeAlias = Callable[[int, int, int, Sequence[int]], object]


class GpuSegmentedSort(BaseProgram):
    """Its kernels take the columns, their targets, as many spare columns, and then the offsets."""

    def __init__(self, runtime: CompilingRuntime, kernel: Kernel) -> None:
        self._has_offsets, sort = kernel.has_offsets, kernel.plain_sort
        self._radix = GpuSortProgram(runtime, sort)
        more = (Slot(dtype, Indexing.COMPUTED) for dtype in (*sort.columns, INT64))
        super().__init__(runtime, replace(sort, slots=(*sort.slots, *more)))

    def macros(self) -> dict[str, int]:
        return super().macros() | {
            "HAS_OFFSETS": self._has_offsets,
            "KEY_BYTES": self.kernel.element_size,
        }

    def bind(self, extent: Extent) -> Launch:
        if not self._has_offsets:
            return self._bind_rows(extent)
        merging, most = self._merging(extent), self._most_enumerated()
        enumerating = self._enumerating(extent) if most else merging

        def launch(offsets: int, *arguments: int) -> None:
            count, longest = map(int, arguments[-2:])
            (enumerating if longest <= most else merging)(offsets, count, longest, arguments[:-2])

        return launch

    def _bind_rows(self, extent: Extent) -> Launch:
        runtime, length = self.runtime, extent.length
        merging = self.policy(segment_tuning.segmented_sort, runtime.has_warps, runtime.has_cores)
        # With the sort of its tiles, a merge pass costs about as much as two bytes of the key.
        is_long = 2 * _passes(merging, length) > self.kernel.element_size
        if is_long and (launch := self._radix.bind_rows(extent)):
            return launch
        is_short = length <= MOST_ENUMERATED and length <= self._most_enumerated()
        method = self._enumerating(extent) if is_short else self._merging(extent)
        return lambda *addresses: method(0, 0, length, addresses)

    def _most_enumerated(self) -> int:
        if self.runtime.has_cores:
            return 0
        tile = self.fitted(segment_tuning.short_segments).tile
        return min(MOST_ENUMERATED, tile - tile * segment_tuning.SHORT_STRIDE // 32)

    def _enumerating(self, extent: Extent) -> _Method:
        policy, columns = self.fitted(segment_tuning.short_segments), len(self.kernel.columns)
        slots = self._slots(policy, extent, segment_tuning.SHORT_STRIDE)
        sort_tiles = self.launcher(policy, "sort_tiles", slots, extent, 0, slots)

        def sort(count: int, longest: int, table: int, *addresses: int) -> None:
            sort_tiles(count, table, *addresses[:-1], *addresses[columns:])

        return self._with_slots(policy, extent, slots, sort)

    def _merging(self, extent: Extent) -> _Method:
        runtime, columns = self.runtime, len(self.kernel.columns)
        policy = self.fitted(segment_tuning.segmented_sort, runtime.has_warps, runtime.has_cores)
        groups = slots = self._slots(policy, extent, segment_tuning.PAIRED_STRIDE)
        if self._has_offsets:
            groups = 2 * (slots := slots + slots % 2)
        sort_tiles = self.launcher(policy, "sort_tiles", groups, extent, 0, slots)
        merge = self.launcher(policy, "merge", slots, extent, 0, slots)
        allocators = [runtime.allocator(extent.size * c.itemsize) for c in self.kernel.columns]

        def sort(count: int, longest: int, table: int, *addresses: int) -> None:
            passes, target, offsets = _passes(policy, longest), addresses[columns:-1], addresses[-1]
            allocations = [allocate() for allocate in allocators if passes]
            spare = tuple(allocation.address for allocation in allocations) or target
            sort_tiles(count, table, *addresses[:-1], *spare, offsets)
            for later in reversed(range(passes)):
                source, to = (target, spare) if later % 2 else (spare, target)
                merge(later, table, *source, *to, *to, offsets)

        return self._with_slots(policy, extent, slots, sort)

    def _with_slots(
        self, policy: TuningPolicy, extent: Extent, slots: int, sort: Launch
    ) -> _Method:
        """Finds each slot's segment, if there are offsets, and gives `sort` that table."""
        if not self._has_offsets:
            return lambda _, count, longest, addresses: sort(count, longest, 0, *addresses, 0)
        locate = self.launcher(policy, "locate", slots // policy.threads + 1, extent, 0, slots)
        allocate = self.runtime.allocator(SLOT_BYTES * (slots + 1))
        columns = len(self.kernel.columns)

        def method(offsets: int, count: int, longest: int, addresses: Sequence[int]) -> None:
            table = allocate()
            locate(count, table.address, *addresses, *addresses[columns:], offsets)
            sort(count, longest, table.address, *addresses, offsets)

        return method

    def _slots(self, policy: TuningPolicy, extent: Extent, stride: int) -> int:
        if self._has_offsets:
            return ceiling(extent.length, policy.tile * stride // 32)
        if extent.length > policy.tile:
            return extent.rows * ceiling(extent.length, policy.tile)
        return ceiling(extent.rows, policy.tile // extent.length)


def _passes(policy: TuningPolicy, length: int) -> int:
    return (max(length - 1, 0) // policy.tile).bit_length()
