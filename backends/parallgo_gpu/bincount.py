"""Bincount: each group counts a part of the input in local memory."""

from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent
from parallgo_gpu import tuning
from parallgo_gpu.base_program import BaseProgram, ceiling

# Enough that the last few groups do not leave a GPU, or a CPU's cores, idle for long.
GROUPS_WANTED, CORE_GROUPS_WANTED = 4096, 128
# The counts of a batch of 2^31 elements fit in 32 bits.
LOG_BATCH = 31


class CountingProgram(BaseProgram):
    def macros(self) -> dict[str, int]:
        return super().macros() | {"LOG_BATCH": LOG_BATCH, "HAS_WARPS": self.runtime.has_warps}

    @property
    def threads(self) -> int:
        return 1 if self.runtime.has_cores else tuning.THREADS

    def counted_part(self, extent: Extent, least: int) -> int:
        """How many elements each group counts."""
        wanted = CORE_GROUPS_WANTED if self.runtime.has_cores else GROUPS_WANTED
        return min(tuning.power_above(max(ceiling(extent.length, wanted), least)), 1 << LOG_BATCH)


class GpuBincountProgram(CountingProgram):
    def bind(self, extent: Extent) -> Launch:
        bins, runtime = extent.bins, self.runtime
        if runtime.has_warps and tuning.LOCAL_BINS < bins <= tuning.MOST_LOCAL_BINS:
            policy = self.policy(tuning.wide_bincount)
        else:
            policy = self.fitted(tuning.bincount, self.threads)
        part = self.counted_part(extent, max(policy.tile, min(8 * bins, 1 << 15), 1 << 12))
        count = self.launcher(policy, "count", ceiling(extent.length, part), extent, part, bins)
        finish = self.launcher(policy, "finish", ceiling(bins, policy.threads), extent, part, bins)
        nbytes = 4 * bins * ceiling(extent.length, 1 << LOG_BATCH)
        allocate = runtime.allocator(nbytes)

        def launch(*arguments: object) -> None:
            scratch = allocate()
            runtime.clear(scratch.address, nbytes)
            count(0, scratch.address, *arguments)
            finish(0, scratch.address, *arguments)

        return launch
