"""The tally and the sort, in which each group counts a part of the input in local memory."""

from collections.abc import Callable

from parallgo.backend import Launch, Program
from parallgo.kernel import Extent, Kernel
from parallgo_gpu import tuning
from parallgo_gpu.passes import Passes, ceiling
from parallgo_gpu.runtime import CompilingRuntime
from parallgo_gpu.tuning import Family, power_above

DIGIT_BITS = 8
# Enough that the last few groups do not leave a GPU, or a CPU's cores, idle for long.
GROUPS_WANTED, CORE_GROUPS_WANTED = 4096, 128
# A part is this many times the bytes of its counts, which keeps a sort's scratch near its planes'.
PART_PER_COUNTS = 32
# The counts of so many elements fit 32 bits.
LOG_BAND = 31


class _Counting(Passes):
    shape: Callable[[Kernel, int], Family]

    def knobs(self) -> dict[str, int]:
        return super().knobs() | {
            "LOG_BAND": LOG_BAND,
            "DIGIT_BITS": DIGIT_BITS,
            "STAGED_BYTES": tuning.STAGED_BYTES,
            "HAS_WARPS": self.runtime.has_warps,
        }

    def family(self) -> Family:
        return self.shape(self.kernel, 1 if self.runtime.has_cores else tuning.THREADS)

    def part(self, extent: Extent, least: int) -> int:
        wanted = CORE_GROUPS_WANTED if self.runtime.has_cores else GROUPS_WANTED
        return min(power_above(max(ceiling(extent.length, wanted), least)), 1 << LOG_BAND)


class TallyProgram(_Counting):
    shape = staticmethod(tuning.tally)

    def bind(self, extent: Extent) -> Launch:
        family, bins, runtime = self.fitted(self.family()), extent.bins, self.runtime
        segment = self.part(extent, max(family.tile, min(8 * bins, 1 << 15), 1 << 12))
        count = self.launcher(
            family, "count", ceiling(extent.length, segment), extent, segment, bins
        )
        finish = self.launcher(
            family, "finish", ceiling(bins, family.threads), extent, segment, bins
        )
        nbytes = 4 * bins * ceiling(extent.length, 1 << LOG_BAND)
        take = runtime.supply(nbytes)

        def launch(*arguments: object) -> None:
            scratch = take()
            runtime.clear(scratch.address, nbytes)
            count(0, scratch.address, *arguments)
            finish(0, scratch.address, *arguments)

        return launch


class SortProgram(_Counting):
    shape = staticmethod(tuning.radix)

    def bind(self, extent: Extent) -> Launch:
        family, planes, digits = self.fitted(self.family()), self.kernel.planes, 1 << DIGIT_BITS
        least = PART_PER_COUNTS * 8 * digits // self.kernel.bytes_per_index(True)
        segment = self.part(extent, max(least, family.tile))
        parts = ceiling(extent.length, segment)
        kernels = [
            self.launcher(family, name, groups, extent, segment)
            for name, groups in (("count", parts), ("place", digits), ("move", parts))
        ]
        take_counts = self.runtime.supply(8 * digits * (parts + 1))
        supplies = [self.runtime.supply(extent.length * plane.itemsize) for plane in planes]
        # In pairs, to the scratch and back, so the targets may overlap the planes.
        shifts = range(0, 8 * self.kernel.element_size, 2 * DIGIT_BITS)

        def launch(*addresses: int) -> None:
            counts, leases = take_counts(), [take() for take in supplies]
            scratch = [lease.address for lease in leases]
            source, target = addresses[: len(planes)], addresses[len(planes) :]
            for shift in shifts:
                for start in kernels:
                    start(shift, counts.address, *source, *scratch)
                for start in kernels:
                    start(shift + DIGIT_BITS, counts.address, *scratch, *target)
                source = target

        return launch


PROGRAMS: dict[str, Callable[[CompilingRuntime, Kernel], Program]] = {
    "tally": TallyProgram,
    "sort": SortProgram,
}
