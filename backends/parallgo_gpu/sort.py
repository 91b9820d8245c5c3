"""LSD radix sort: a pass for each byte of the radix key, to the scratch and back by turns.

A short input takes an enumeration sort instead, since launching the passes would take far longer.
"""

from itertools import cycle
from typing import NamedTuple

from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent, flat
from parallgo_gpu import tuning
from parallgo_gpu.base_program import BaseProgram, ceiling
from parallgo_gpu.tuning import TuningPolicy

DIGIT_BITS = 8
DIGITS = 1 << DIGIT_BITS
# A part has at least this many times the bytes of its counts, so that they add little scratch.
PART_PER_COUNTS = 16
# Onesweep packs a 2-bit status and a 30-bit count into each word, so n < 2^30.
COUNT_BITS = 30
# An enumeration sort's work is quadratic, so each thread of a group reads at most this many keys.
MOST_KEYS_PER_THREAD = 32
# Enough that the last few groups do not leave a GPU, or a CPU's cores, idle for long.
GROUPS_WANTED, CORE_GROUPS_WANTED = 4096, 128
# A part's counts fit in 32 bits.
LONGEST_PART = 1 << 31


class _SortLaunches(NamedTuple):
    # These run once, on cleared counts.
    first: list[Launch]
    each_pass: list[Launch]
    counts_size: int


class GpuSortProgram(BaseProgram):
    def macros(self) -> dict[str, int]:
        return super().macros() | {
            "HAS_WARPS": self.runtime.has_warps,
            "DIGIT_BITS": DIGIT_BITS,
            "COUNT_BITS": COUNT_BITS,
            "SORTED_COLUMNS": len(self.kernel.columns),
            "WIDEST_COLUMN": max(column.itemsize for column in self.kernel.columns),
        }

    def bind(self, extent: Extent) -> Launch:
        return self._enumeration_sort(extent) or self._radix_sort(
            extent, self._onesweep(extent) or self._reduce_then_scan(extent)
        )

    def bind_rows(self, extent: Extent) -> Launch | None:
        """A radix sort of each row, if the device can run Onesweep on them."""
        launches = self._onesweep(extent)
        return self._radix_sort(extent, launches) if launches else None

    def _counted_part(self, extent: Extent, least: int) -> int:
        """How many elements each group counts."""
        wanted = CORE_GROUPS_WANTED if self.runtime.has_cores else GROUPS_WANTED
        return min(tuning.power_above(max(ceiling(extent.length, wanted), least)), LONGEST_PART)

    def _enumeration_sort(self, extent: Extent) -> Launch | None:
        def suits(policy: TuningPolicy) -> bool:
            return extent.length <= MOST_KEYS_PER_THREAD * policy.threads

        # Fitting compiles the kernels, so a long input is turned away first.
        if self.runtime.has_cores or not suits(self.policy(tuning.enumeration_sort)):
            return None
        if not suits(policy := self.fitted(tuning.enumeration_sort)):
            return None
        scatter = self.single(policy, "scatter", ceiling(extent.length, policy.runs), extent, 1)
        copy = self.single(policy, "copy", ceiling(extent.length, policy.threads), extent, 1)
        sizes = [extent.length * column.itemsize for column in self.kernel.columns]
        allocators = [*map(self.runtime.allocator, sizes)]

        def launch(*addresses: int) -> None:
            allocations = [allocate() for allocate in allocators]
            scratch = [allocation.address for allocation in allocations]
            # Through the scratch, so the targets may overlap the columns.
            scatter(*addresses[: len(scratch)], *scratch)
            copy(*scratch, *addresses[len(scratch) :])

        return launch

    def _radix_sort(self, extent: Extent, launches: _SortLaunches) -> Launch:
        runtime, shifts = self.runtime, range(0, 8 * self.kernel.element_size, DIGIT_BITS)
        first, each_pass, counts_size = launches
        sizes = [extent.size * column.itemsize for column in self.kernel.columns]
        allocators = [*map(runtime.allocator, (counts_size, *sizes))]

        def launch(*addresses: int) -> None:
            allocations = [allocate() for allocate in allocators]
            counts, *scratch = (allocation.address for allocation in allocations)
            source, target = addresses[: len(sizes)], addresses[len(sizes) :]
            if first:
                runtime.clear(counts, counts_size)
            for start in first:
                start(0, counts, *source, *scratch)
            # To the scratch first, so the targets may overlap the columns.
            for shift, to in zip(shifts, cycle((tuple(scratch), target))):
                for start in each_pass:
                    start(shift, counts, *source, *to)
                source = to
            if source is not target:
                for copied in zip(target, source, sizes, strict=True):
                    runtime.copy(*copied)

        return launch

    def _onesweep(self, extent: Extent) -> _SortLaunches | None:
        policy, passes = self.policy(tuning.onesweep), self.kernel.element_size
        is_lean = policy.tile * self.kernel.bytes_per_index(True) >= PART_PER_COUNTS * 4 * DIGITS
        # The last tile's padding is counted too.
        fits = extent.size + policy.tile < 1 << COUNT_BITS
        if not (self.runtime.has_warps and is_lean and fits):
            return None
        rows, part = extent.rows, self._counted_part(flat(extent.size), policy.tile)
        parts, tiles = (rows * ceiling(extent.length, each) for each in (part, policy.tile))
        count = self.launcher(policy, "count", parts, extent, part)
        scan_counts = self.launcher(policy, "scan_counts", rows * passes, extent, policy.tile)
        scatter = self.launcher(policy, "scatter", tiles, extent, policy.tile)
        return _SortLaunches([count, scan_counts], [scatter], 4 * DIGITS * (rows * passes + tiles))

    def _reduce_then_scan(self, extent: Extent) -> _SortLaunches:
        threads = 1 if self.runtime.has_cores else tuning.THREADS
        policy = self.fitted(tuning.radix_sort, threads, self.runtime.has_warps)
        least = PART_PER_COUNTS * 8 * DIGITS // self.kernel.bytes_per_index(True)
        part = self._counted_part(extent, max(least, policy.tile))
        parts = ceiling(extent.length, part)
        each_pass = [
            self.launcher(policy, name, groups, extent, part)
            for name, groups in (("count", parts), ("scan_counts", DIGITS), ("scatter", parts))
        ]
        return _SortLaunches([], each_pass, 8 * DIGITS * (parts + 1))
