"""Keyed accumulate: chooses whether all the bins are in local memory, or a cache of them."""

from functools import partial

from parallgo.device.protocol import Launch
from parallgo.ir.graph import is_zero_or_one
from parallgo.ir.kernel import Extent, Kernel
from parallgo.ir.primitives import Accumulate, Atomic
from parallgo_gpu import tuning
from parallgo_gpu.base_program import BaseProgram, ceiling
from parallgo_gpu.expressions import memory_type
from parallgo_gpu.source import headers
from parallgo_gpu.tuning import TuningPolicy, power_above, power_below

# The local memory for a group's bins: on any device, and at most on NVIDIA's GPUs.
LOCAL_BYTES, MOST_LOCAL_BYTES = 1 << 14, 47 << 10
TAG_BYTES = 4
# Enough that the last few groups do not leave a GPU, or a CPU's cores, idle for long.
GROUPS_WANTED, CORE_GROUPS_WANTED = 512, 128
# A group clears and flushes each of its slots, so it takes this many elements for each.
ELEMENTS_PER_SLOT = 8
LEAST_PART, LONG_PART = 1 << 12, 1 << 15
# What a thread holds, in bytes of elements.
HELD_BYTES = 64


class GpuAccumulateProgram(BaseProgram):
    def macros(self) -> dict[str, int]:
        return super().macros() | {"HAS_WARPS": self.runtime.has_warps}

    def bind(self, extent: Extent) -> Launch:
        runtime, bin_size = self.runtime, self.kernel.bytes_per_index(True)
        threads, slots = 1 if runtime.has_cores else tuning.THREADS, extent.bins
        if extent.bins * bin_size <= LOCAL_BYTES:
            policy = self.fitted(all_bins, threads)
        elif extent.bins * bin_size <= MOST_LOCAL_BYTES and runtime.has_warps:
            policy = self.policy(more_bins)
        else:
            policy, slots = self.fitted(cached_bins, threads), LONG_PART
        wanted = CORE_GROUPS_WANTED if runtime.has_cores else GROUPS_WANTED
        least = max(policy.tile, min(ELEMENTS_PER_SLOT * slots, LONG_PART), LEAST_PART)
        part = power_above(max(ceiling(extent.length, wanted), least))
        groups = ceiling(extent.length, part)
        return partial(self.launcher(policy, "accumulate", groups, extent, part, extent.bins), 0, 0)


def all_bins(kernel: Kernel, threads: int) -> TuningPolicy:
    return _policy(kernel, threads, LOCAL_BYTES // kernel.bytes_per_index(True), False)


def more_bins(kernel: Kernel) -> TuningPolicy:
    """Fewer such groups fit in a multiprocessor, so they are larger."""
    slots = MOST_LOCAL_BYTES // kernel.bytes_per_index(True)
    return _policy(kernel, 2 * tuning.THREADS, slots, False)


def cached_bins(kernel: Kernel, threads: int) -> TuningPolicy:
    slots = power_below(LOCAL_BYTES // (kernel.bytes_per_index(True) + TAG_BYTES))
    return _policy(kernel, threads, slots, True)


def _policy(kernel: Kernel, threads: int, slots: int, is_cache: bool) -> TuningPolicy:
    primitive = kernel.primitive
    assert isinstance(primitive, Accumulate)
    tables = (
        f"DO(s{write.slot}, m{k}, {memory_type(word.dtype)}, {is_zero_or_one(word):d})"
        for k, (word, write) in enumerate(zip(kernel.load[1:], kernel.writes, strict=True), 1)
    )
    macros = {
        "EACH_TABLE(DO)": " ".join(tables),
        "OPERATOR": primitive.operator.name,
        "IS_MAX": int(primitive.operator is Atomic.MAX),
        "IS_CACHE": int(is_cache),
        "SLOTS": slots,
    }
    lines = (f"#define {name} {value}" for name, value in macros.items())
    read = [kernel.slots[slot].dtype.itemsize for slot in kernel.contiguous_reads]
    held = tuning.unrolled(kernel, HELD_BYTES // kernel.element_size)
    width = min(tuning.WIDEST_ACCESS // max(read, default=4), held)
    sources = (*lines, *headers("vector_access.h", "accumulate.h"))
    return TuningPolicy(sources, threads, width, 1 if threads == 1 else held // width)
