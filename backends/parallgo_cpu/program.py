"""A compiled kernel, and how a launch of it is cut into chunks."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from parallgo.base.recording import PENDING, current, recorded
from parallgo.base.shielding import shielded_once
from parallgo.device.protocol import INPUT_PER_NODE, Launch
from parallgo.ir.kernel import Extent, Kernel
from parallgo.ir.primitives import Expand, Map, Reduce, RowMove, Scan
from parallgo.memory import host_memory
from parallgo_cpu import driver, entry, kernels, lookups, native, row_moves, short_rows, thread_pool
from parallgo_cpu.columns import down_columns, node_bytes, panel_packs
from parallgo_cpu.expansion import by_runs
from parallgo_cpu.routine import HEADER, PACK
from parallgo_cpu.vectors import polls

# A scan reads its chunk twice, so a chunk must stay in a core's own cache.
CHUNK_BYTES = 1 << 17
# A large reduce gains from fewer jumps in memory.
LONG_CHUNK_BYTES = 1 << 19
# Each thread needs this much work, in bytes moved, to be worth waking.
BYTES_PER_THREAD = 1 << 16
# Threads steal whole chunks, so a small job needs small chunks to balance.
CHUNKS_PER_THREAD = 4
LEAST_CHUNK_BYTES = 1 << 14
# A node of the graph takes about as long as moving this many bytes.
BYTES_PER_NODE = 0.5
# With this many rows for each thread, none is left waiting long, so no row need be split.
ROWS_PER_THREAD = 4
# Results this large get non-temporal stores, since they would only evict the inputs.
NONTEMPORAL_BYTES = 1 << 24
# A thread's share of the data that is this large is taken to lie in DRAM, and not in a cache.
DRAM_BYTES = 1 << 23
# A share this small stays in its core's cache, from round to round and from call to call.
OWN_CACHE_BYTES = 1 << 21

_HEADER = struct.Struct(f"{len(HEADER)}q")


class CpuProgram:
    """A map, a reduce or a scan. Each kind of loop is compiled when an extent first needs it."""

    def __init__(self, kernel: Kernel) -> None:
        self.kernel, primitive = kernel, kernel.primitive
        self._record = struct.Struct(f"{_HEADER.size}s{len(kernel.slots)}q{kernel.scalar_format}")
        self._loaded: dict[kernels.Loops, native.Code] = {}
        self._polls = polls(kernel)
        self._map_loops: kernels.Loops | None = None
        if isinstance(primitive, Map):
            self._map_loops = kernels.one_at_a_time if primitive.diverges else kernels.elementwise
            if isinstance(primitive, RowMove):
                self._map_loops = row_moves.by_rows
            elif isinstance(primitive, Expand):
                self._map_loops = by_runs
            elif not primitive.diverges and lookups.linear_lookups(kernel):
                self._map_loops = lookups.along_lookups
        # These three are in bytes for each index.
        self._written = 0 if isinstance(primitive, Reduce) else kernel.bytes_per_index(True)
        self._moved = kernel.bytes_per_index(False) + self._written
        self._work = self._moved + BYTES_PER_NODE * kernel.operations
        # A scan's threads synchronize twice, and read everything twice.
        self._least_threaded_work = BYTES_PER_THREAD * (4 if isinstance(primitive, Scan) else 3)

    def source(self, extent: Extent) -> str:
        return kernels.generate(self.kernel, self._loops(*extent[:3]))

    def bind(self, extent: Extent) -> Launch:
        rows, length, columns, _ = extent
        loops = self._map_loops or self._loops(rows, length, columns)
        loaded = self._loaded
        code = loaded.get(loops) or shielded_once(loaded, loops, partial(self._load, loops))
        size = rows * length * columns
        work = size * self._work
        is_small = work < self._least_threaded_work
        if is_small and columns == 1:
            # A shortcut for what follows, since each new length of a small call pays for this.
            return self._serial(code, length if self._map_loops else rows, length, 1, 0, 0, 0)[0]
        threads = 1 if is_small else min(int(work // BYTES_PER_THREAD), thread_pool.THREADS)
        chunking, share = _chunking(self.kernel, extent, threads), size * self._moved // threads
        hints = (size * self._written >= NONTEMPORAL_BYTES, share >= DRAM_BYTES)
        header = (chunking.units, length, columns, chunking.node_size, *hints)
        serial, pack = self._serial(code, *header)
        if threads < 2:
            return serial

        mode, rows, length, names = driver.INDEPENDENT, 1, chunking.units, ["run_chunk"] * 3
        if chunking.splits_rows:
            rows, length = chunking.units, extent.length
            mode, names = driver.TOTALS, ["total", "merge", "finish"]
            if isinstance(self.kernel.primitive, Scan):
                mode = driver.SCANS if share <= OWN_CACHE_BYTES else driver.LOOK_BACK
                names = ["total", "merge", "scan"]
        pool, chunks = thread_pool.shared(), -(-length // chunking.grain)
        words = (pool.address, mode, threads, rows * chunks, chunks, length, chunking.grain)
        functions = [code[name] for name in ("run_all", *names)]
        poll = entry.trampoline().poll if self._polls else 0
        job = thread_pool.JOB.pack(*words, chunking.node_size, *functions, poll)
        # Each chunk of a split row has a ready flag and a node.
        scratch = rows * chunks * (8 + chunking.node_size) if chunking.splits_rows else 0
        return _threaded(job, pack, scratch, serial)

    def _loops(self, rows: int, length: int, columns: int) -> kernels.Loops:
        if self._map_loops:
            return self._map_loops
        if columns > 1:
            return down_columns
        # A single row always takes the loops that suit any length, so that only those are compiled.
        return (rows > 1 and short_rows.loops_for(self.kernel, length)) or kernels.long_rows

    def _load(self, loops: kernels.Loops) -> native.Code:
        # This defines the function that a kernel calls to poll.
        entry.trampoline()
        return native.load_source(kernels.generate(self.kernel, loops))

    def _serial(self, code: native.Code, *header: int) -> tuple[Launch, Callable[..., bytes]]:
        """A launch on the calling thread, and the function that packs its record."""
        pack = partial(self._record.pack, _HEADER.pack(0, code["run_all"], *header))
        run = entry.trampoline().run_now

        def launch(*arguments: Any) -> None:
            # This is `Trampoline.run`, without the cost of a call.
            if PENDING and recorded(pack(*arguments)):
                return
            if run(pack(*arguments)):
                entry.trampoline().raise_error()

        code.keep_for(launch)
        return launch, pack


def _threaded(job: bytes, pack: Callable[..., bytes], scratch: int, serial: Launch) -> Launch:
    pool = thread_pool.shared()
    run_job, workers, works_alone = pool.run_job, pool.workers, thread_pool.works_alone
    allocate = host_memory.allocator(scratch) if scratch > thread_pool.SCRATCH_BYTES else None

    def launch(*arguments: Any) -> None:
        if PENDING and current():
            allocation = allocate and allocate()
            pool.record(job, pack(*arguments), allocation.address if allocation else 0)
            return
        if works_alone():
            serial(*arguments)
            return
        if not workers:
            pool.start()
        allocation = allocate and allocate()
        if run_job(job, pack(*arguments), allocation and allocation.address):
            entry.trampoline().raise_error()

    return launch


class _Chunking(NamedTuple):
    # How many elements a map has, or how many rows a reduce or a scan has.
    units: int
    # The units in a chunk; or if it `splits_rows`, the elements of one row in a chunk.
    grain: int
    splits_rows: bool = False
    # The bytes of a chunk's total.
    node_size: int = 0


def _chunking(kernel: Kernel, extent: Extent, threads: int) -> _Chunking:
    size = kernels.element_bytes(kernel)
    rows, node_size, least = extent.rows, kernel.element_size, kernels.block_width(kernel)
    if extent.columns > 1:
        across = min(extent.columns, PACK * panel_packs(kernel))
        rows, size = rows * -(-extent.columns // across), size * across
        node_size = node_bytes(kernel, extent.columns)
        least = INPUT_PER_NODE * node_size // max(across * kernel.bytes_per_index(False), across)
    share = rows * extent.length * size // threads
    chunk = min(max(share // CHUNKS_PER_THREAD, LEAST_CHUNK_BYTES), CHUNK_BYTES)
    if isinstance(kernel.primitive, Reduce):
        chunk = max(chunk, min(share // 16, LONG_CHUNK_BYTES))
    grain = 1 << (max(chunk >> (size - 1).bit_length(), least) - 1).bit_length()
    if isinstance(kernel.primitive, Map):
        return _Chunking(extent.length, grain)
    if extent.length <= grain or rows >= ROWS_PER_THREAD * threads:
        # Whole packs of rows keep each chunk's results as aligned as the first's.
        count = max(grain // extent.length, 1)
        return _Chunking(rows, count & -PACK or count, False, node_size)
    return _Chunking(rows, grain, True, node_size)
