"""The families of kernels, and the numbers that shape each one for a given element."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum

from parallgo.kernel import Kernel, Order
from parallgo.operators.graph import walk

# Unrolling stops at about this many operations, which keeps a compile well under a second.
MOST_UNROLLED_NODES = 1024
WIDEST_ACCESS = 16
# What one thread holds, in bytes.
RUN_BYTES = 64
REDUCE_BYTES = 256
SCAN_BYTES = {Order.PREFIX_SUM: 128, Order.TREE: 128, Order.FREE: 128}
THREADS = 256
SCAN_THREADS = 512
# Half of the least local memory that OpenCL promises.
STAGED_BYTES = 1 << 14
# What a CPU core takes at a time, in bytes.
CORE_RUN_BYTES = {"map": 128, "reduce": 256, "scan": 256}


class Style(Enum):
    WARPS = "NVIDIA's GPUs, which have shuffles and let a running group wait for another"
    PORTABLE = "any GPU; no group ever waits for another"
    CORES = "CPUs, where a work-item is a core's long loop"


@dataclass(frozen=True)
class Family:
    """Kernel files, for groups of `threads` that each hold `runs` runs of `width` elements."""

    files: tuple[str, ...]
    threads: int
    width: int
    runs: int = 1
    fan_in: int = 16

    @property
    def tile(self) -> int:
        return self.threads * self.width * self.runs


def power_below(number: int) -> int:
    """The largest power of two that is not above `number`, and at least 1."""
    return 1 << max(number.bit_length() - 1, 0)


def power_above(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _unrolled(kernel: Kernel, wanted: int) -> int:
    """How many elements a thread can take at once, of the `wanted`, for the size of their code."""
    # A scan's combine is written out several times for each element.
    combines = len(walk(kernel.combine)) * (3 if kernel.primitive == "scan" else 0)
    return power_below(min(wanted, MOST_UNROLLED_NODES // (len(kernel.nodes) + combines)))


def _sizes(kernel: Kernel, slots: Iterable[int]) -> list[int]:
    return [kernel.slots[slot].dtype.itemsize for slot in slots]


def _wide(kernel: Kernel) -> int:
    """The elements in the widest access of the widest stream."""
    written = [] if kernel.primitive == "reduce" else kernel.streamed_writes
    widest = max(_sizes(kernel, kernel.streamed_reads + written), default=4)
    return _unrolled(kernel, min(WIDEST_ACCESS // widest, RUN_BYTES // kernel.element_size))


def gpu_map(kernel: Kernel) -> Family:
    return Family(("wide.h", "map.h"), THREADS, _wide(kernel))


def one_pass(kernel: Kernel) -> Family:
    if kernel.primitive == "reduce":
        threads = THREADS
        held = REDUCE_BYTES // max(sum(_sizes(kernel, kernel.streamed_reads)), 4)
    else:
        # Its stores are staged through shared memory.
        threads = max(min(SCAN_THREADS, power_below(2 * STAGED_BYTES // kernel.element_size)), 32)
        held = SCAN_BYTES[kernel.order] // max(kernel.element_size, 4)
    width = _wide(kernel)
    runs = min(max(_unrolled(kernel, held) // width, 1), 32)
    return Family(
        ("wide.h", "runs.h", "warp.h", f"warp_{kernel.primitive}.h"), threads, width, runs
    )


def _in_passes(kernel: Kernel, file: str, threads: int) -> Family:
    width = _unrolled(kernel, RUN_BYTES // max(kernel.element_size, 4))
    return Family(("runs.h", "nodes.h", "stack.h", file), threads, width)


def staged(kernel: Kernel) -> Family:
    threads = min(THREADS, power_below(STAGED_BYTES // kernel.element_size))
    return _in_passes(kernel, "staged.h", threads)


def serial(kernel: Kernel) -> Family:
    return _in_passes(kernel, "serial.h", THREADS)


def cores(kernel: Kernel) -> Family:
    width = _unrolled(kernel, CORE_RUN_BYTES[kernel.primitive] // max(kernel.element_size, 4))
    if kernel.primitive == "map":
        return Family(("core_map.h",), 1, width)
    return Family(("runs.h", "nodes.h", "stack.h", "core_rows.h"), 1, width, fan_in=1 << 16)
