"""The radix sort: a pass for each byte of the rank, to the scratch and back."""

from itertools import cycle
from typing import NamedTuple

from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent
from parallgo_gpu import tuning
from parallgo_gpu.counting import Counting
from parallgo_gpu.passes import ceiling

DIGIT_BITS = 8
DIGITS = 1 << DIGIT_BITS
# A part is this many times the bytes of its counts, which keeps a sort's scratch near its planes'.
PART_PER_COUNTS = 16
# A sweep's counts share their words with two bits of state.
LOG_MOST_SWEPT = 30


class _Schedule(NamedTuple):
    """The launches that come first, on cleared counts, and those of each pass."""

    first: list[Launch]
    each_pass: list[Launch]
    bytes_of_counts: int


class SortProgram(Counting):
    def knobs(self) -> dict[str, int]:
        return super().knobs() | {
            "DIGIT_BITS": DIGIT_BITS,
            "LOG_MOST_SWEPT": LOG_MOST_SWEPT,
            "PLANES": len(self.kernel.columns),
            "WIDEST_PLANE": max(plane.itemsize for plane in self.kernel.columns),
        }

    def bind(self, extent: Extent) -> Launch:
        runtime, shifts = self.runtime, range(0, 8 * self.kernel.element_size, DIGIT_BITS)
        first, each_pass, bytes_of_counts = self._sweeps(extent) or self._in_parts(extent)
        sizes = [extent.length * plane.itemsize for plane in self.kernel.columns]
        allocators = [*map(runtime.allocator, (bytes_of_counts, *sizes))]

        def launch(*addresses: int) -> None:
            allocations = [take() for take in allocators]
            counts, *scratch = (allocation.address for allocation in allocations)
            source, target = addresses[: len(sizes)], addresses[len(sizes) :]
            if first:
                runtime.clear(counts, bytes_of_counts)
            for start in first:
                start(0, counts, *source, *scratch)
            # To the scratch first, so the targets may overlap the planes.
            for shift, to in zip(shifts, cycle((tuple(scratch), target))):
                for start in each_pass:
                    start(shift, counts, *source, *to)
                source = to
            if source is not target:
                for copied in zip(target, source, sizes, strict=True):
                    runtime.copy(*copied)

        return launch

    def _sweeps(self, extent: Extent) -> _Schedule | None:
        family, passes = tuning.radix_sweep(self.kernel), self.kernel.element_size
        is_lean = family.tile * self.kernel.bytes_per_index(True) >= PART_PER_COUNTS * 4 * DIGITS
        # What fills the last tile is counted too.
        fits = extent.length + family.tile < 1 << LOG_MOST_SWEPT
        if not (self.runtime.has_warps and is_lean and fits):
            return None
        tiles, segment = ceiling(extent.length, family.tile), self.part(extent, family.tile)
        count = self.launcher(family, "count", ceiling(extent.length, segment), extent, segment)
        place = self.launcher(family, "place", passes, extent, family.tile)
        move = self.launcher(family, "move", tiles, extent, family.tile)
        return _Schedule([count, place], [move], 4 * DIGITS * (passes + tiles))

    def _in_parts(self, extent: Extent) -> _Schedule:
        family = self.fitted(tuning.radix_parts(self.kernel, self.threads, self.runtime.has_warps))
        least = PART_PER_COUNTS * 8 * DIGITS // self.kernel.bytes_per_index(True)
        segment = self.part(extent, max(least, family.tile))
        parts = ceiling(extent.length, segment)
        each_pass = [
            self.launcher(family, name, groups, extent, segment)
            for name, groups in (("count", parts), ("place", DIGITS), ("move", parts))
        ]
        return _Schedule([], each_pass, 8 * DIGITS * (parts + 1))
