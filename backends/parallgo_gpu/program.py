"""A kernel for a GPU: which family suits an extent, and the groups that cover it."""

from collections.abc import Callable

from parallgo.device.protocol import Launch, Program
from parallgo.ir.kernel import Extent, Kernel
from parallgo.ir.primitives import Bincount, Map, Merge, Reduce, Scan, Sort
from parallgo_gpu import tuning
from parallgo_gpu.counting import BincountProgram
from parallgo_gpu.merging import MergeProgram
from parallgo_gpu.passes import Passes, ceiling
from parallgo_gpu.runtime import CompilingRuntime
from parallgo_gpu.sorting import SortProgram
from parallgo_gpu.tuning import Family, power_above

# Columns are cut into parts until there are about this many, to fill the device.
THREADS_WANTED = 1 << 18
LEAST_PART = 256


class GpuProgram(Passes):
    def bind(self, extent: Extent) -> Launch:
        if isinstance(self.kernel.primitive, Map):
            family = self.fitted(tuning.gpu_map(self.kernel))
            groups = ceiling(extent.length, family.tile)
            return self.single(family, "map", groups, extent, family.tile)
        if extent.columns > 1:
            return self._down_columns(extent)
        if self.runtime.has_warps and isinstance(self.kernel.primitive, Reduce) and extent.rows > 1:
            family = tuning.whole_rows(self.kernel)
            if extent.length in (32 * family.width << k for k in range(family.runs.bit_length())):
                groups = ceiling(extent.size, family.tile)
                return self.single(family, "reduce", groups, extent, extent.length)
        has_short_rows = extent.rows > 1 and extent.length <= tuning.staged(self.kernel).tile
        fits = self.kernel.element_size <= tuning.LARGEST_ONE_PASS_ELEMENT
        if self.runtime.has_warps and fits and not has_short_rows:
            return self._one_pass(extent)
        return self._staged(self.fitted(tuning.staged(self.kernel)), extent)

    def _one_pass(self, extent: Extent) -> Launch:
        family, name = tuning.one_pass(self.kernel), type(self.kernel.primitive).__name__.lower()
        tiles = ceiling(extent.length, family.tile)
        if tiles == 1:
            return self.single(family, name, extent.rows, extent, family.tile)
        # A row's words: all the levels of its tree of totals.
        words = 2 * tiles * ceiling(self.kernel.element_size, 4)
        start = self.launcher(family, name, extent.rows * tiles, extent, family.tile, words)
        return self.runtime.tagged(8 * extent.rows * words, start)

    def _staged(self, family: Family, extent: Extent) -> Launch:
        longest = family.tile // power_above(extent.columns)
        segment = min(max(power_above(extent.length), family.width), longest)
        parts = ceiling(extent.length, segment)
        slabs_per_group = 1 if parts > 1 else family.tile // segment // extent.columns
        groups = ceiling(extent.rows * parts, slabs_per_group)
        totalling = groups if extent.columns == 1 else ceiling(extent.lines * parts, family.threads)
        return self.in_passes(family, totalling, groups, extent, segment)

    def _down_columns(self, extent: Extent) -> Launch:
        if (
            self.runtime.has_warps
            and isinstance(self.kernel.primitive, Scan)
            and extent.columns < 32
        ):
            family = tuning.few_columns(self.kernel)
            least = min(self.segment(extent, extent.length, 1), extent.length)
            if family.tile // power_above(extent.columns) >= max(least, family.width):
                return self._staged(family, extent)
        family = self.fitted(tuning.serial(self.kernel))
        segment = self.segment(extent, ceiling(THREADS_WANTED, extent.lines), LEAST_PART)
        groups = ceiling(extent.lines * ceiling(extent.length, segment), family.threads)
        return self.in_passes(family, groups, groups, extent, segment)


# The primitives that are no map, reduce or scan.
PROGRAMS: dict[type, Callable[[CompilingRuntime, Kernel], Program]] = {
    Bincount: BincountProgram,
    Sort: SortProgram,
    Merge: MergeProgram,
}
