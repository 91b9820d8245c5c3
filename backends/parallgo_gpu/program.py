"""Map, reduce, scan and merge on a GPU: chooses the tuning policy and groups for an extent."""

from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent
from parallgo.ir.primitives import Accumulate, Map, Merge, Reduce, Scan, SegmentedSort, Select, Sort
from parallgo_gpu import tuning
from parallgo_gpu.accumulate import GpuAccumulateProgram
from parallgo_gpu.base_program import BaseProgram, ceiling
from parallgo_gpu.radix_select import GpuSelectProgram
from parallgo_gpu.segmented_sort import GpuSegmentedSort
from parallgo_gpu.sort import GpuSortProgram
from parallgo_gpu.tuning import TuningPolicy, power_above

# Columns are cut into parts until there are about this many, to fill the device.
THREADS_WANTED = 1 << 18
LEAST_PART = 128
# A warp reduces a whole row of up to this many pieces. With longer rows, too few warps would run.
MOST_PIECES = 16
# With more tiles in a row, the idle warps of the last one hardly matter.
FEW_TILES = 16
# Past these, the usual tiles are as quick on an H100.
MOST_SMALL_SCAN_TILES, MOST_SMALL_REDUCE_TILES = 256, 64


class GpuProgram(BaseProgram):
    def bind(self, extent: Extent) -> Launch:
        primitive, has_warps = self.kernel.primitive, self.runtime.has_warps
        if isinstance(primitive, Map):
            policy = self.fitted(tuning.gpu_map)
            groups = ceiling(extent.length, policy.tile)
            return self.single(policy, "map", groups, extent, policy.tile)
        if isinstance(primitive, Merge):
            return self._merge(extent, primitive)
        if has_warps and 1 < extent.columns < 32:
            return self._down_few_columns(extent) or self._down_columns(extent)
        if extent.columns > 1:
            return self._down_columns(extent)
        if not has_warps or self.kernel.element_size > tuning.LARGEST_SINGLE_PASS_ELEMENT:
            return self._staged_rows(extent)
        if extent.rows == 1:
            return self._single_pass(self._for_one_row(extent.length), extent)
        if isinstance(primitive, Reduce) and (launch := self._rows_by_warps(extent)):
            return launch
        if isinstance(primitive, Scan) and extent.length <= self.policy(tuning.staged).tile:
            return self._staged_rows(extent)
        has_few_tiles = extent.length <= FEW_TILES * self.policy(tuning.single_pass).tile
        tune = tuning.long_rows if has_few_tiles else tuning.single_pass
        return self._single_pass(self.policy(tune), extent)

    def _for_one_row(self, length: int) -> TuningPolicy:
        usual, small = self.policy(tuning.single_pass), self.policy(tuning.small_tiles)
        if isinstance(self.kernel.primitive, Scan):
            return small if length <= MOST_SMALL_SCAN_TILES * small.tile else usual
        # One tile of a reduce is quicker than several that wait for each other.
        return small if usual.tile < length <= MOST_SMALL_REDUCE_TILES * small.tile else usual

    def _rows_by_warps(self, extent: Extent) -> Launch | None:
        """A reduce in which each warp takes whole rows, if they are short enough."""
        policy = self.policy(tuning.short_rows)
        stripe, span = 32 * policy.width, max(power_above(extent.length), policy.width)
        piece = stripe * policy.runs
        if extent.length <= max(piece // 2, stripe):
            groups = ceiling(extent.rows * span, policy.tile)
        elif extent.length <= MOST_PIECES * piece:
            policy = self.policy(tuning.warp_per_row)
            groups = ceiling(32 * extent.rows, policy.threads)
        else:
            return None
        return self.single(policy, "reduce", groups, extent, span)

    def _single_pass(self, policy: TuningPolicy, extent: Extent) -> Launch:
        name = type(self.kernel.primitive).__name__.lower()
        tiles = ceiling(extent.length, policy.tile)
        if tiles == 1:
            return self.single(policy, name, extent.rows, extent, policy.tile)
        # A row's tree of totals has at most two nodes for each tile.
        words = 2 * tiles * ceiling(self.kernel.element_size, 4)
        start = self.launcher(policy, name, extent.rows * tiles, extent, policy.tile, words)
        return self.runtime.with_epoch(8 * extent.rows * words, start)

    def _merge(self, extent: Extent, merge: Merge) -> Launch:
        """Each partition is a tile. A set operation looks back over counts, of two words each."""
        policy, tiles = self.policy(tuning.merge), extent.length
        if tiles == 1 or not merge.kept:
            return self.single(policy, "merge", tiles, extent, 1)
        words = 2 * tiles * 2
        start = self.launcher(policy, "merge", tiles, extent, 1, words)
        return self.runtime.with_epoch(8 * words, start)

    def _staged_rows(self, extent: Extent) -> Launch:
        is_tiny = extent.rows > 1 and extent.length <= tuning.TINY_LINE
        return self._staged(self.fitted(tuning.tiny_rows if is_tiny else tuning.staged), extent)

    def _staged(self, policy: TuningPolicy, extent: Extent) -> Launch:
        longest = policy.tile // power_above(extent.columns)
        part = min(max(power_above(extent.length), policy.width), longest)
        parts = ceiling(extent.length, part)
        runs = ceiling(extent.length, policy.width) * extent.columns
        slabs_per_group = 1 if parts > 1 else policy.threads // runs
        groups = ceiling(extent.rows * parts, slabs_per_group)
        return self.reduce_then_scan(policy, groups, groups, extent, part)

    def _down_few_columns(self, extent: Extent) -> Launch | None:
        """A group takes a part of every column, unless so short a part would need much scratch."""
        least = self.part_length(extent, extent.length, 1)
        if isinstance(self.kernel.primitive, Scan):
            policy = self.policy(tuning.staged_columns)
            part = policy.tile // power_above(extent.columns)
            fits = part >= max(min(least, extent.length), policy.width)
            return self._staged(policy, extent) if fits else None
        policy = self.policy(tuning.column_teams)
        part = policy.tile // power_above(extent.columns)
        if self.kernel.element_size > tuning.RUN_BYTES or not least <= part <= extent.length:
            return None
        groups = extent.rows * ceiling(extent.length, part)
        return self.reduce_then_scan(policy, groups, groups, extent, part)

    def _down_columns(self, extent: Extent) -> Launch:
        is_tiny = extent.length <= tuning.TINY_LINE
        policy = self.fitted(tuning.tiny_columns if is_tiny else tuning.columns)
        part = self.part_length(extent, ceiling(THREADS_WANTED, extent.lines), LEAST_PART)
        groups = ceiling(extent.lines * ceiling(extent.length, part), policy.threads)
        return self.reduce_then_scan(policy, groups, groups, extent, part)


# The primitives that have programs of their own.
PROGRAMS: dict[type, type[BaseProgram]] = {
    Accumulate: GpuAccumulateProgram,
    Select: GpuSelectProgram,
    Sort: GpuSortProgram,
    SegmentedSort: GpuSegmentedSort,
}
