"""Tuning policies: the kernel files of each method, and its tile shape for a given kernel."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from parallgo.ir.effects import has_effects
from parallgo.ir.graph import AT_AN_END, walk
from parallgo.ir.kernel import Kernel
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Order, Reduce, Scan
from parallgo.ir.weights import total_weight
from parallgo_gpu import cached_loads
from parallgo_gpu.source import headers, strided_reads

# Unrolling stops at about this many operations, which keeps a compile well under a second.
MOST_UNROLLED_OPERATIONS = 768
_FREE = (Op.BITCAST, Op.CONST, Op.ELEMENT, Op.NEG, Op.PARAM, Op.SCALAR)
# A function with this many operations for each element is no longer bound by memory alone.
COSTLY_WEIGHT = 20
WIDEST_ACCESS = 16
# What one thread holds, in bytes.
RUN_BYTES = 64
THREADS, SEARCHING_THREADS = 256, 64
# (threads in a group, bytes for each, registers for each), tuned on an H200.
REDUCE_TILE = (512, 128, 64)
NARROW_SCAN_TILE = (256, 256, 128)
WIDE_SCAN_TILE = (512, 128, 64)
# A scan whose store reads memory waits for that too, so it needs more threads to be resident.
READING_SCAN_TILE = (256, 128, 64)
COLUMN_TEAMS_TILE = (256, 128, 64)
ROW_THREADS, WARP_PER_ROW_REGISTERS = 128, 96
# With shorter tiles, their totals would take over 1% as much scratch as the input.
LEAST_ROW_TILE = 512
# The loads that a thread keeps in flight down a column.
COLUMN_RUN = 16
# A line of at most this length takes a run no longer, since a usual one would be mostly padding.
TINY_LINE = 4
# (largest element in bytes, elements that each thread merges)
MERGE_STEPS = ((4, 31), (8, 15), (16, 7), (32, 3))
MERGE_THREADS, MERGE_REGISTERS = 256, 64
# Larger elements leave a single-pass scan too little shared memory.
LARGEST_SINGLE_PASS_ELEMENT = 256
# Half of the least local memory that OpenCL promises.
STAGED_BYTES = 1 << 14

_SINGLE_PASS = ("vector_access.h", "runs.h", "warp.h", "warp_tile.h")
_STRIPES = (*_SINGLE_PASS, "warp_stripes.h")
_COUNTING = ("vector_access.h", "radix.h", "count_digits.h")
_WARP_SUBGROUPS = ("warp.h", "warp_subgroups.h")
REDUCE_THEN_SCAN = ("runs.h", "reduce_then_scan.h", "subtree_stack.h")
_LOOK_BACK = ("warp_look_back.h", "prefetch.h")


@dataclass(frozen=True)
class TuningPolicy:
    """Kernel files, for groups of `threads` that each hold `runs` runs of `width` elements."""

    sources: tuple[str, ...]
    threads: int
    width: int
    runs: int = 1
    # The limit for each thread on NVIDIA's GPUs, or 0 for none.
    registers: int = 0

    @property
    def tile(self) -> int:
        return self.threads * self.width * self.runs


def power_below(number: int) -> int:
    """The largest power of two that is not above `number`, and at least 1."""
    return 1 << max(number.bit_length() - 1, 0)


def power_above(number: int) -> int:
    return 1 << (number - 1).bit_length()


def prefetch_bytes(capability: int, multiprocessors: int) -> int:
    """64 KiB for each multiprocessor, on the NVIDIA GPUs whose L2 is far larger than that."""
    return multiprocessors << 16 if capability == 80 or capability >= 89 else 0


def unrolled(kernel: Kernel, wanted: int, cost: float = 1) -> int:
    """The elements that a thread takes at once: `wanted`, or fewer if the code would be long."""
    # A scan's combine is written out several times for each element.
    combines = 3 * walk(kernel.fold.combine) if isinstance(kernel.primitive, Scan) else []
    operations = 1 + sum(node.op not in _FREE for node in kernel.nodes + combines)
    return power_below(min(wanted, int(MOST_UNROLLED_OPERATIONS / cost) // operations))


def fan_in(kernel: Kernel) -> int:
    """How many subtrees a thread combines in one `upsweep` launch."""
    return max(unrolled(kernel, min(16, 2 * RUN_BYTES // kernel.element_size)), 2)


def _sizes(kernel: Kernel, slots: Iterable[int]) -> list[int]:
    return [kernel.slots[slot].dtype.itemsize for slot in slots]


def _fetched(kernel: Kernel) -> list[int]:
    return kernel.contiguous_reads + strided_reads(kernel)


def _vector_width(kernel: Kernel) -> int:
    """How many elements one vector access covers in the widest array."""
    written = [] if isinstance(kernel.primitive, Reduce) else kernel.contiguous_writes
    widest = max(_sizes(kernel, _fetched(kernel) + written), default=4)
    return unrolled(kernel, min(WIDEST_ACCESS // widest, RUN_BYTES // kernel.element_size))


def gpu_map(kernel: Kernel) -> TuningPolicy:
    bodies = (walk(node.literal.updates) for node in kernel.nodes if node.op is Op.LOOP)
    if any(node.op is Op.GATHER for body in bodies for node in body):
        # A search is bound by latency, so small groups spread it over all multiprocessors.
        return TuningPolicy(headers("vector_access.h", "map.h"), SEARCHING_THREADS, 1)
    width = _vector_width(kernel)
    # A second run keeps loads in flight while others compute, and halves the work on addresses.
    computes = total_weight(kernel.load) >= COSTLY_WEIGHT and not has_effects(kernel.load)
    runs = unrolled(kernel, 2 * width, cost=0.5) // width if computes else 1
    return TuningPolicy(headers("vector_access.h", "map.h"), THREADS, width, runs)


def single_pass(kernel: Kernel) -> TuningPolicy:
    size, width, store_reads = kernel.element_size, _vector_width(kernel), _store_reads(kernel)
    if _is_irregular(kernel):
        return _staged_scan(kernel)
    if isinstance(kernel.primitive, Reduce):
        own: tuple[str, ...] = ("warp_stripes.h", "warp_reduce.h")
        threads, held, registers = REDUCE_TILE
        size = sum(_sizes(kernel, _fetched(kernel)))
    else:
        own = (*_LOOK_BACK, "warp_scan.h")
        if total_weight(kernel.fold.combine) >= 2 * COSTLY_WEIGHT:
            # Each run costs ten more combines across the warp, so one long run does the least work.
            width = max(width, unrolled(kernel, RUN_BYTES // max(size, 4), cost=0.125))
        narrow = READING_SCAN_TILE if store_reads else NARROW_SCAN_TILE
        threads, held, registers = narrow if width >= 4 else WIDE_SCAN_TILE
        # Its stores are staged through shared memory.
        threads = max(min(threads, power_below(2 * STAGED_BYTES // max(size, RUN_BYTES))), 32)
    runs = min(max(unrolled(kernel, held // max(size, 4)) // width, 1), 32)
    if kernel.element_size > WIDEST_ACCESS:
        registers = 0
    sources = (f"#define STORE_READS {store_reads:d}", *headers(*_SINGLE_PASS, *own))
    return TuningPolicy(sources, threads, width, runs, registers)


def _store_reads(kernel: Kernel) -> bool:
    """Whether the store reads memory at a place that changes from element to element."""
    reads = (node for node in walk(kernel.store) if node.op in (Op.ELEMENT, Op.GATHER))
    return any(not node.args or node.args[0].op is not Op.CONST for node in reads)


def long_rows(kernel: Kernel) -> TuningPolicy:
    """Small groups, since the last tile of each row leaves some of its warps idle."""
    policy = single_pass(kernel)
    threads = max(ROW_THREADS, LEAST_ROW_TILE // (policy.width * policy.runs))
    return replace(policy, threads=min(policy.threads, threads))


def small_tiles(kernel: Kernel) -> TuningPolicy:
    """For an input that cannot fill the device, and so takes as long as one tile does."""
    policy = single_pass(kernel)
    if _is_irregular(kernel):
        return policy
    runs = min(policy.runs, 4 if isinstance(kernel.primitive, Reduce) else 2)
    return replace(policy, threads=min(policy.threads, THREADS), runs=runs)


def short_rows(kernel: Kernel) -> TuningPolicy:
    return replace(long_rows(kernel), sources=headers(*_STRIPES, "warp_short_rows.h"))


def warp_per_row(kernel: Kernel) -> TuningPolicy:
    policy = replace(long_rows(kernel), sources=headers(*_STRIPES, "warp_per_row.h"))
    return replace(policy, registers=policy.registers and WARP_PER_ROW_REGISTERS)


def _is_irregular(kernel: Kernel) -> bool:
    """Whether it is a scan that reads its neighbours, or chooses where to write."""
    has_ends = any(node.literal is AT_AN_END for node in kernel.nodes)
    is_scan = isinstance(kernel.primitive, Scan)
    return is_scan and has_ends and kernel.fold.order is not Order.PREFIX_SUM


def _staged_scan(kernel: Kernel) -> TuningPolicy:
    shared = headers(*_SINGLE_PASS, *_LOOK_BACK)
    sources = (*shared, cached_loads.generate(kernel), *headers("warp_staged_scan.h"))
    inputs = sum(_sizes(kernel, kernel.contiguous_reads))
    size = max(4, kernel.element_size + -kernel.element_size % 4, inputs, cached_loads.size(kernel))
    width = unrolled(kernel, 2 * RUN_BYTES // size, cost=0.5)
    threads = max(min(THREADS, power_below(2 * STAGED_BYTES // kernel.element_size)), 32)
    registers = 0 if size > WIDEST_ACCESS else 64 if cached_loads.cached_nodes(kernel) else 40
    return TuningPolicy(sources, threads, width, registers=registers)


def _staged(kernel: Kernel, is_one_column: bool, scale: int) -> TuningPolicy:
    width = unrolled(kernel, scale * RUN_BYTES // max(kernel.element_size, 4))
    # Beside its run, each thread stages one total.
    room = min(scale * STAGED_BYTES // width, (scale + 1) * STAGED_BYTES * 15 // 16 // (width + 1))
    threads = min(THREADS, power_below(room // kernel.element_size))
    sources = (f"#define ONE_COLUMN {is_one_column:d}", *headers(*REDUCE_THEN_SCAN, "staged.h"))
    return TuningPolicy(sources, threads, width)


def staged(kernel: Kernel) -> TuningPolicy:
    return _staged(kernel, is_one_column=True, scale=1)


def staged_columns(kernel: Kernel) -> TuningPolicy:
    """A scan down few columns, staged in 34 KB of local memory so that its accesses coalesce."""
    return _staged(kernel, is_one_column=False, scale=2)


def columns(kernel: Kernel) -> TuningPolicy:
    held = RUN_BYTES if isinstance(kernel.primitive, Scan) else 2 * RUN_BYTES
    width = unrolled(kernel, min(held // kernel.element_size, COLUMN_RUN))
    return TuningPolicy(headers(*REDUCE_THEN_SCAN, "columns.h"), THREADS, width)


def column_teams(kernel: Kernel) -> TuningPolicy:
    """A reduce down few columns. Runs are short, so that a warp's load spans few cache lines."""
    threads, held, registers = COLUMN_TEAMS_TILE
    elements = unrolled(kernel, held // max(sum(_sizes(kernel, _fetched(kernel))), 4))
    width = min(elements, 4)
    files = headers("runs.h", "warp.h", "reduce_then_scan.h", "warp_few_columns.h")
    registers = registers if kernel.element_size <= WIDEST_ACCESS else 0
    return TuningPolicy(files, threads, width, elements // width, registers)


def tiny_rows(kernel: Kernel) -> TuningPolicy:
    return replace(policy := staged(kernel), width=min(policy.width, TINY_LINE))


def tiny_columns(kernel: Kernel) -> TuningPolicy:
    return replace(policy := columns(kernel), width=min(policy.width, TINY_LINE))


def _radix_runs(kernel: Kernel) -> int:
    keys = sum(_sizes(kernel, kernel.contiguous_reads))
    return RUN_BYTES // max(4, keys, *(column.itemsize for column in kernel.columns))


def radix_sort(kernel: Kernel, threads: int, has_warps: bool) -> TuningPolicy:
    subgroups = _WARP_SUBGROUPS if has_warps else ("subgroups.h",)
    files = headers(*_COUNTING, *subgroups, "radix_tile.h", "radix_reduce_then_scan.h")
    return TuningPolicy(files, threads, 1, _radix_runs(kernel))


def enumeration_sort(kernel: Kernel) -> TuningPolicy:
    return TuningPolicy(headers("enumeration_sort.h"), THREADS // 2, 1, runs=8)


def onesweep(kernel: Kernel) -> TuningPolicy:
    files = headers("radix.h", *_WARP_SUBGROUPS, "prefetch.h", "radix_tile.h", "warp_onesweep.h")
    return TuningPolicy(files, 2 * THREADS, 1, _radix_runs(kernel), registers=64)


def merge_steps(element_size: int) -> int:
    """The elements that each thread merges, or 0 if they are too large for the kernel."""
    return next((steps for size, steps in MERGE_STEPS if element_size <= size), 0)


def merge(kernel: Kernel) -> TuningPolicy:
    steps = f"#define STEPS {merge_steps(kernel.element_size)}"
    files = headers("warp.h", "warp_look_back.h", "warp_merge_path.h")
    return TuningPolicy((steps, *files), MERGE_THREADS, 1, registers=MERGE_REGISTERS)
