"""A compiled kernel, and how a launch of it is cut into chunks."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from parallgo.device.protocol import INPUT_PER_NODE, Launch
from parallgo.ir.kernel import Extent, Kernel
from parallgo.ir.primitives import Map, Reduce, Scan
from parallgo.memory import host_memory
from parallgo_cpu import columns, driver, entry, kernels, native, team
from parallgo_cpu.routine import HEADER, PACK
from parallgo_cpu.vectors import polls

# A scan reads its chunk twice, so a chunk must stay in a core's own cache.
CHUNK_BYTES = 1 << 17
# A large reduce gains from fewer jumps in memory.
LONG_CHUNK_BYTES = 1 << 19
# Each thread needs this much work, in bytes moved, to be worth waking.
BYTES_PER_THREAD = 1 << 16
# Shares are evened out by whole chunks, so a small job has small ones.
CHUNKS_PER_THREAD = 4
LEAST_CHUNK_BYTES = 1 << 14
# A node of the graph takes about as long as moving this many bytes.
BYTES_PER_NODE = 0.5
# With this many rows for each thread, none is left waiting long, so no row need be split.
ROWS_PER_THREAD = 4
# Results this large would only push the inputs out of the cache.
STREAMING_BYTES = 1 << 24
# A share this large is prefetched as from memory, and not as from a shared cache.
FAR_BYTES = 1 << 23
# A share this small stays in its core's cache, from round to round and from call to call.
OWN_CACHE_BYTES = 1 << 21

_REDUCE, _SCAN = ["total", "merge", "finish"], ["total", "merge", "scan"]
_HEADER = struct.Struct(f"{len(HEADER)}q")


class CpuProgram:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._record = struct.Struct(f"{_HEADER.size}s{len(kernel.slots)}q{kernel.scalar_format}")
        self._sources: dict[kernels.Loops, str] = {}
        self._loaded: dict[str, native.Code] = {}

    def source(self, extent: Extent) -> str:
        loops: kernels.Loops
        if isinstance(self.kernel.primitive, Map):
            loops = kernels.one_at_a_time if self.kernel.primitive.diverges else kernels.elementwise
        elif extent.columns > 1:
            loops = columns.down_columns
        else:
            # One row keeps to the loops that any length can use, and so compiles only those.
            is_short = extent.length <= PACK and extent.rows > 1
            loops = kernels.short_rows if is_short else kernels.long_rows
        if loops not in self._sources:
            self._sources[loops] = kernels.generate(self.kernel, loops)
        return self._sources[loops]

    def bind(self, extent: Extent) -> Launch:
        kernel, source, way_in = self.kernel, self.source(extent), entry.shared()
        code = self._loaded[source] = native.load_source(source)
        read, written = kernel.bytes_per_index(False), kernel.bytes_per_index(True)
        written *= not isinstance(kernel.primitive, Reduce)
        work = extent.size * (read + written + BYTES_PER_NODE * len(kernel.nodes))
        # A scan's threads meet twice, and read everything twice.
        least = BYTES_PER_THREAD * (4 if isinstance(kernel.primitive, Scan) else 2)
        threads = min(int(work // BYTES_PER_THREAD), team.THREADS) if work >= least else 1
        cut = _cut(kernel, extent, threads)
        streaming = extent.size * written >= STREAMING_BYTES
        share = extent.size * (read + written) // max(threads, 1)
        is_far = share >= FAR_BYTES
        header = (cut.units, extent.length, extent.columns, cut.node_size, streaming, is_far)
        pack = partial(self._record.pack, _HEADER.pack(0, code["whole"], *header))
        run = way_in.run

        def alone(*arguments: Any) -> None:
            if run(pack(*arguments)):
                way_in.raise_error()

        code.keep_for(alone)

        if threads < 2:
            return alone

        mode, rows, length, names = driver.PIECES, 1, cut.units, ["piece"] * 3
        if cut.splits_rows:
            mode, rows, length, names = driver.TOTALS, cut.units, extent.length, _REDUCE
        if cut.splits_rows and isinstance(kernel.primitive, Scan):
            mode, names = driver.SCANS if share <= OWN_CACHE_BYTES else driver.CHAINED_SCAN, _SCAN
        crew, chunks = team.shared(), -(-length // cut.grain)
        words = (crew.address, mode, threads, rows * chunks, chunks, length, cut.grain)
        functions = [code[name] for name in ("whole", *names)]
        poll = way_in.poll if polls(kernel) else 0
        job = struct.pack("13q", *words, cut.node_size, *functions, poll)
        scratch = rows * chunks * (8 + cut.node_size) * cut.splits_rows
        return _threaded(crew, job, pack, scratch, alone)


def _threaded(
    crew: team.Team, job: bytes, pack: Callable[..., bytes], scratch: int, alone: Launch
) -> Launch:
    lead, workers, works_alone = crew.lead, crew.workers, team.works_alone
    take = host_memory.allocator(scratch) if scratch > team.SCRATCH_BYTES else None

    def launch(*arguments: Any) -> None:
        if works_alone():
            alone(*arguments)
            return
        if not workers:
            crew.start()
        allocation = take and take()
        if lead(job, pack(*arguments), allocation and allocation.address):
            entry.shared().raise_error()

    return launch


class Cut(NamedTuple):
    """`units` are a map's elements, or else rows. A chunk is `grain` of them, or of one row."""

    units: int
    grain: int
    splits_rows: bool = False
    node_size: int = 0


def _cut(kernel: Kernel, extent: Extent, threads: int) -> Cut:
    size = kernels.element_bytes(kernel)
    rows, node_size, least = extent.rows, kernel.element_size, kernels.block_width(kernel)
    if extent.columns > 1:
        across = min(extent.columns, PACK * columns.panel_packs(kernel))
        rows, size = rows * -(-extent.columns // across), size * across
        node_size = columns.node_bytes(kernel, extent.columns)
        least = INPUT_PER_NODE * node_size // max(across * kernel.bytes_per_index(False), across)
    share = rows * extent.length * size // max(threads, 1)
    chunk = min(max(share // CHUNKS_PER_THREAD, LEAST_CHUNK_BYTES), CHUNK_BYTES)
    if isinstance(kernel.primitive, Reduce):
        chunk = max(chunk, min(share // 16, LONG_CHUNK_BYTES))
    grain = 1 << (max(chunk >> (size - 1).bit_length(), least) - 1).bit_length()
    if isinstance(kernel.primitive, Map):
        return Cut(extent.length, grain)
    if extent.length <= grain or rows >= ROWS_PER_THREAD * threads:
        return Cut(rows, max(grain // extent.length, 1), False, node_size)
    return Cut(rows, grain, True, node_size)
