"""Radix select: a group for each line, after passes on many groups if lines are few and long."""

from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent, Kernel
from parallgo_gpu.base_program import BaseProgram, ceiling
from parallgo_gpu.source import headers
from parallgo_gpu.tuning import TuningPolicy, power_above, unrolled

# The counts of a batch of 2^31 elements fit in 32 bits.
LOG_BATCH = 31
# The size of a `Search` in kernels/radix_select.h.
SEARCH_BYTES = 56
# (threads in a group, loads in flight for each, bits in a digit)
SHORT_TILE, MEDIUM_TILE, LONG_TILE = (32, 2, 6), (128, 4, 8), (512, 8, 11)
LONGEST_SHORT, LONGEST_MEDIUM = 1 << 8, 1 << 13
# One group searches a line of this length as soon as many groups could, in their several launches.
LONGEST_UNSPLIT = 1 << 16
GROUPS_WANTED, LEAST_PART = 384, 1 << 12
# The counts of split lines may take this many bytes, or else this share of the keys' bytes.
FREE_SCRATCH, SCRATCH_SHARE = 1 << 17, 16


def short_lines(kernel: Kernel, has_cores: bool) -> TuningPolicy:
    return _policy(kernel, has_cores, *SHORT_TILE)


def medium_lines(kernel: Kernel, has_cores: bool) -> TuningPolicy:
    return _policy(kernel, has_cores, *MEDIUM_TILE)


def long_lines(kernel: Kernel, has_cores: bool) -> TuningPolicy:
    return _policy(kernel, has_cores, *LONG_TILE)


def _policy(kernel: Kernel, has_cores: bool, threads: int, runs: int, bits: int) -> TuningPolicy:
    key_bits = 8 * kernel.members[0].itemsize
    macros = f"#define DIGIT_BITS {bits}\n#define KEY_BITS {key_bits}\n#define KEY u{key_bits}"
    threads, runs = (1, 1) if has_cores else (threads, unrolled(kernel, runs, cost=2))
    return TuningPolicy((macros, *headers("radix_select.h")), threads, 1, runs)


class GpuSelectProgram(BaseProgram):
    def macros(self) -> dict[str, int]:
        return super().macros() | {"LOG_BATCH": LOG_BATCH}

    def bind(self, extent: Extent) -> Launch:
        tune = long_lines
        if extent.length <= LONGEST_MEDIUM:
            tune = short_lines if extent.length <= LONGEST_SHORT else medium_lines
        policy = self.fitted(tune, self.runtime.has_cores)
        return self._split(policy, extent) or self.single(policy, "search", extent.rows, extent, 1)

    def _split(self, policy: TuningPolicy, extent: Extent) -> Launch | None:
        """A pass for each digit of the key, and one that finds the stretch with the right tie."""
        key_bytes, bits = self.kernel.members[0].itemsize, LONG_TILE[2]
        passes, batches = ceiling(8 * key_bytes, bits) + 1, ceiling(extent.length, 1 << LOG_BATCH)
        nbytes = extent.rows * passes * (SEARCH_BYTES + batches * (4 << bits))
        part = power_above(max(ceiling(extent.size, GROUPS_WANTED), LEAST_PART))
        part = min(part, 1 << LOG_BATCH)
        is_lean = nbytes <= max(FREE_SCRATCH, extent.size * key_bytes // SCRATCH_SHARE)
        if extent.length <= max(part, LONGEST_UNSPLIT) or not is_lean:
            return None
        groups = extent.rows * ceiling(extent.length, part)
        count = self.launcher(policy, "count", groups, extent, part, passes)
        search = self.launcher(policy, "search", extent.rows, extent, part, passes)
        runtime, allocate = self.runtime, self.runtime.allocator(nbytes)

        def launch(*arguments: object) -> None:
            scratch = allocate()
            runtime.clear(scratch.address, nbytes)
            for number in range(passes):
                count(number, scratch.address, *arguments)
            search(0, scratch.address, *arguments)

        return launch
