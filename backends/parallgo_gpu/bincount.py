"""Bincount: each group counts a part of the input in local memory."""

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
