"""The families of kernels, and the numbers that shape each one for a given element."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

from parallgo.ir.graph import AT_AN_END, walk
from parallgo.ir.kernel import Kernel
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Order, Reduce, Scan
from parallgo_gpu import notes
from parallgo_gpu.source import kernel_files

# Unrolling stops at about this many operations, which keeps a compile well under a second.
MOST_UNROLLED_OPERATIONS = 768
_FREE = (Op.BITCAST, Op.CONST, Op.ELEMENT, Op.NEG, Op.PARAM, Op.SCALAR)
WIDEST_ACCESS = 16
# What one thread holds, in bytes.
RUN_BYTES = 64
THREADS, SEARCHING_THREADS = 256, 64
# Threads in a group, then the bytes and registers of each, as measured on an H200.
REDUCE_TILE = (512, 128, 64)
NARROW_SCAN_TILE = (256, 256, 128)
WIDE_SCAN_TILE = (512, 128, 64)
# The most bytes of an element, and the steps of a thread.
MERGE_STEPS = ((4, 31), (8, 15), (16, 7), (32, 3))
MERGE_THREADS, MERGE_REGISTERS = 256, 64
# Larger elements leave a one-pass scan too little shared memory.
LARGEST_ONE_PASS_ELEMENT = 256
# Half of the least local memory that OpenCL promises.
STAGED_BYTES = 1 << 14

_files = partial(kernel_files, "parallgo_gpu.kernels")
_ONE_PASS = ("wide.h", "runs.h", "warp.h", "warp_tile.h")
_LOOKING_BACK = ("warp_look_back.h", "warp_prefix.h", "read_ahead.h")


@dataclass(frozen=True)
class Family:
    """Kernel files, for groups of `threads` that each hold `runs` runs of `width` elements."""

    sources: tuple[str, ...]
    threads: int
    width: int
    runs: int = 1
    # The most that a thread may take on NVIDIA's GPUs, or 0 to leave it to the compiler.
    registers: int = 0

    @property
    def tile(self) -> int:
        return self.threads * self.width * self.runs


def power_below(number: int) -> int:
    """The largest power of two that is not above `number`, and at least 1."""
    return 1 << max(number.bit_length() - 1, 0)


def power_above(number: int) -> int:
    return 1 << (number - 1).bit_length()


def read_ahead(capability: int, multiprocessors: int) -> int:
    """A tile for each multiprocessor, on the NVIDIA GPUs whose cache holds that many times over."""
    return multiprocessors << 16 if capability == 80 or capability >= 89 else 0


def unrolled(kernel: Kernel, wanted: int, cost: float = 1) -> int:
    """How many elements a thread can take at once, of the `wanted`, for the size of their code."""
    # A scan's combine is written out several times for each element.
    combines = 3 * walk(kernel.fold.combine) if isinstance(kernel.primitive, Scan) else []
    operations = 1 + sum(node.op not in _FREE for node in kernel.nodes + combines)
    return power_below(min(wanted, int(MOST_UNROLLED_OPERATIONS / cost) // operations))


def fan_in(kernel: Kernel) -> int:
    """How many subtrees a thread joins in one pass over the parts' totals."""
    return max(unrolled(kernel, min(16, 2 * RUN_BYTES // kernel.element_size)), 2)


def _sizes(kernel: Kernel, slots: Iterable[int]) -> list[int]:
    return [kernel.slots[slot].dtype.itemsize for slot in slots]


def _wide(kernel: Kernel) -> int:
    """The elements in the widest access of the widest stream."""
    written = [] if isinstance(kernel.primitive, Reduce) else kernel.contiguous_writes
    widest = max(_sizes(kernel, kernel.contiguous_reads + written), default=4)
    return unrolled(kernel, min(WIDEST_ACCESS // widest, RUN_BYTES // kernel.element_size))


def gpu_map(kernel: Kernel) -> Family:
    bodies = (walk(node.literal.updates) for node in kernel.nodes if node.op is Op.LOOP)
    if any(node.op is Op.GATHER for body in bodies for node in body):
        # Its threads wait on one read after another, so they are spread over all multiprocessors.
        return Family(_files("wide.h", "map.h"), SEARCHING_THREADS, 1)
    return Family(_files("wide.h", "map.h"), THREADS, _wide(kernel))


def one_pass(kernel: Kernel) -> Family:
    size, width = kernel.element_size, _wide(kernel)
    if _is_irregular(kernel):
        return _staged_scan(kernel)
    if isinstance(kernel.primitive, Reduce):
        threads, held, registers = REDUCE_TILE
        size = sum(_sizes(kernel, kernel.contiguous_reads))
    else:
        threads, held, registers = NARROW_SCAN_TILE if width >= 4 else WIDE_SCAN_TILE
        # Its stores are staged through shared memory.
        threads = max(min(threads, power_below(2 * STAGED_BYTES // max(size, RUN_BYTES))), 32)
    runs = min(max(unrolled(kernel, held // max(size, 4)) // width, 1), 32)
    reducing = ("warp_stretches.h", "warp_reduce.h")
    own = reducing if isinstance(kernel.primitive, Reduce) else (*_LOOKING_BACK, "warp_scan.h")
    files = _files(*_ONE_PASS, *own)
    if kernel.element_size > WIDEST_ACCESS:
        return Family(files, threads, width, runs)
    return Family(files, threads, width, runs, registers=registers)


def whole_rows(kernel: Kernel) -> Family:
    return replace(one_pass(kernel), sources=_files(*_ONE_PASS, "warp_stretches.h", "warp_rows.h"))


def _is_irregular(kernel: Kernel) -> bool:
    """Whether it is a scan that reads its neighbours, or chooses where to write."""
    has_ends = any(node.literal is AT_AN_END for node in kernel.nodes)
    return (
        isinstance(kernel.primitive, Scan)
        and kernel.fold.order is not Order.PREFIX_SUM
        and has_ends
    )


def _staged_scan(kernel: Kernel) -> Family:
    sources = (*_files(*_ONE_PASS, *_LOOKING_BACK), notes.generate(kernel))
    inputs = sum(_sizes(kernel, kernel.contiguous_reads))
    size = max(4, kernel.element_size + -kernel.element_size % 4, inputs, notes.size(kernel))
    width = unrolled(kernel, 2 * RUN_BYTES // size, cost=0.5)
    threads = max(min(THREADS, power_below(2 * STAGED_BYTES // kernel.element_size)), 32)
    registers = 0 if size > WIDEST_ACCESS else 64 if notes.noted(kernel) else 40
    return Family(sources + _files("warp_staged_scan.h"), threads, width, registers=registers)


def _in_passes(kernel: Kernel, sources: tuple[str, ...], is_staged: bool, scale: int = 1) -> Family:
    width = unrolled(kernel, scale * RUN_BYTES // max(kernel.element_size, 4))
    # Beside its run, each thread stages one total.
    room = min(scale * STAGED_BYTES // width, (scale + 1) * STAGED_BYTES * 15 // 16 // (width + 1))
    fitting = power_below(room // kernel.element_size)
    threads = min(THREADS, fitting) if is_staged else THREADS
    return Family(_files("runs.h", "nodes.h", "stack.h") + sources, threads, width)


def staged(kernel: Kernel) -> Family:
    return _in_passes(kernel, ("#define ONE_COLUMN 1", *_files("staged.h")), is_staged=True)


def serial(kernel: Kernel) -> Family:
    return _in_passes(kernel, _files("serial_totals.h", "serial_scan.h"), is_staged=False)


def few_columns(kernel: Kernel) -> Family:
    """For a scan whose threads' own stores would be scraps. It takes 34 KB of local memory."""
    sources = ("#define ONE_COLUMN 0", *_files("serial_totals.h", "staged.h"))
    return _in_passes(kernel, sources, is_staged=True, scale=2)


def tally(kernel: Kernel, threads: int) -> Family:
    return Family(
        _files("wide.h", "counting.h", "tally.h"),
        threads,
        _wide(kernel),
        runs=4 if threads == 1 else 8,
    )


def _radix_runs(kernel: Kernel) -> int:
    keys = sum(_sizes(kernel, kernel.contiguous_reads))
    return RUN_BYTES // max(4, keys, *(plane.itemsize for plane in kernel.columns))


def radix_parts(kernel: Kernel, threads: int, has_warps: bool) -> Family:
    teams = ("warp.h", "warp_teams.h") if has_warps else ("teams.h",)
    files = _files("wide.h", "counting.h", "radix.h", *teams, "radix_tile.h", "radix_parts.h")
    return Family(files, threads, 1, _radix_runs(kernel))


def radix_sweep(kernel: Kernel) -> Family:
    files = ("radix.h", "warp.h", "warp_teams.h", "read_ahead.h", "radix_tile.h", "warp_radix.h")
    return Family(_files(*files), 2 * THREADS, 1, _radix_runs(kernel), registers=64)


def merge_steps(element_size: int) -> int:
    """For each thread; or 0, if the elements are too large."""
    return next((steps for size, steps in MERGE_STEPS if element_size <= size), 0)


def merge(kernel: Kernel) -> Family:
    files = _files("warp.h", "warp_look_back.h", "warp_merge.h")
    return Family(files, MERGE_THREADS, 1, registers=MERGE_REGISTERS)
