"""The tally, in which each group counts a part of the input in local memory."""

from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent
from parallgo_gpu import tuning
from parallgo_gpu.passes import Passes, ceiling
from parallgo_gpu.tuning import power_above

# Enough that the last few groups do not leave a GPU, or a CPU's cores, idle for long.
GROUPS_WANTED, CORE_GROUPS_WANTED = 4096, 128
# The counts of so many elements fit 32 bits.
LOG_BAND = 31


class Counting(Passes):
    def knobs(self) -> dict[str, int]:
        return super().knobs() | {"LOG_BAND": LOG_BAND, "HAS_WARPS": self.runtime.has_warps}

    @property
    def threads(self) -> int:
        return 1 if self.runtime.has_cores else tuning.THREADS

    def part(self, extent: Extent, least: int) -> int:
        wanted = CORE_GROUPS_WANTED if self.runtime.has_cores else GROUPS_WANTED
        return min(power_above(max(ceiling(extent.length, wanted), least)), 1 << LOG_BAND)


class BincountProgram(Counting):
    def bind(self, extent: Extent) -> Launch:
        family = self.fitted(tuning.tally(self.kernel, self.threads))
        bins, runtime = extent.bins, self.runtime
        segment = self.part(extent, max(family.tile, min(8 * bins, 1 << 15), 1 << 12))
        count = self.launcher(
            family, "count", ceiling(extent.length, segment), extent, segment, bins
        )
        finish = self.launcher(
            family, "finish", ceiling(bins, family.threads), extent, segment, bins
        )
        nbytes = 4 * bins * ceiling(extent.length, 1 << LOG_BAND)
        take = runtime.allocator(nbytes)

        def launch(*arguments: object) -> None:
            scratch = take()
            runtime.clear(scratch.address, nbytes)
            count(0, scratch.address, *arguments)
            finish(0, scratch.address, *arguments)

        return launch
