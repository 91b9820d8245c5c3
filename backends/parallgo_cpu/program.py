"""A compiled kernel, and how a launch of it is cut into chunks."""

import ctypes
import struct
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from parallgo import host_memory
from parallgo.backend import INPUT_PER_NODE, Launch
from parallgo.host_memory import address_of
from parallgo.kernel import Extent, Kernel
from parallgo_cpu import columns, driver, kernels, native, team
from parallgo_cpu.routine import HEADER, PACK

# A scan reads its chunk twice, so a chunk must stay in a core's own cache.
CHUNK_BYTES = 1 << 17
# A large reduce gains from fewer jumps in memory.
LONG_CHUNK_BYTES = 1 << 19
# Each thread needs this much work, in bytes moved, to be worth waking.
BYTES_PER_THREAD = 1 << 19
# A node of the graph takes about as long as moving this many bytes.
BYTES_PER_NODE = 0.5
# With this many rows for each thread, none is left waiting long, so no row need be split.
ROWS_PER_THREAD = 4
# Results this large would only push the inputs out of the cache.
STREAMING_BYTES = 1 << 24

_Whole = ctypes.CFUNCTYPE(None, ctypes.c_char_p)


class CpuProgram:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self._record = struct.Struct(f"{len(HEADER) + len(kernel.slots)}q{kernel.scalar_format}")
        self._sources: dict[kernels.Loops, str] = {}

    def source(self, extent: Extent) -> str:
        loops: kernels.Loops
        if self.kernel.primitive == "map":
            loops = kernels.elementwise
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
        kernel, functions = self.kernel, native.load_source(self.source(extent))
        read, written = kernel.bytes_per_index(False), kernel.bytes_per_index(True)
        written *= kernel.primitive != "reduce"
        work = extent.size * (read + written + BYTES_PER_NODE * len(kernel.nodes))
        threads = min(int(work // BYTES_PER_THREAD), team.THREADS)
        cut = _cut(kernel, extent, threads)
        streaming = extent.size * written >= STREAMING_BYTES
        header = (cut.units, extent.length, extent.columns, cut.node_size, streaming)
        whole, pack = _Whole(functions("whole")), partial(self._record.pack, *header)
        if threads < 2:
            return lambda *arguments: whole(pack(*arguments))

        template, workers = self._job(cut, extent.length, functions), team.shared()
        chunks = cut.units * -(-extent.length // cut.grain) if cut.splits_rows else 0
        take_scratch = host_memory.supply(chunks * (8 + cut.node_size))

        def launch(*arguments: Any) -> None:
            record = pack(*arguments)
            pinned_record, job = np.frombuffer(record, np.uint8), template.copy()
            job[driver.RECORD // 8] = address_of(pinned_record)
            if chunks:
                scratch = take_scratch()
                job[driver.READY // 8] = scratch.address
                job[driver.NODES // 8] = scratch.address + 8 * chunks
            if not workers.run(address_of(job), threads):
                whole(record)

        return launch

    def _job(self, cut: "Cut", length: int, functions: Callable[[str], int]) -> Any:
        """The driver's words."""
        words = {driver.MODE: driver.INDEPENDENT, driver.ROWS: 1, driver.LENGTH: cut.units}
        names = {driver.PIECE_OR_TOTAL: "piece"}
        if cut.splits_rows:
            is_scan = self.kernel.primitive == "scan"
            mode, last = (driver.SCAN, "scan") if is_scan else (driver.REDUCE, "finish")
            words = {driver.MODE: mode, driver.ROWS: cut.units, driver.LENGTH: length}
            names = {driver.PIECE_OR_TOTAL: "total", driver.MERGE: "merge"}
            names[driver.FINISH_OR_SCAN] = last
        words |= {driver.GRAIN: cut.grain, driver.NODE_SIZE: cut.node_size}
        words |= {word: functions(name) for word, name in names.items()}
        job = np.zeros(driver.FINISH_OR_SCAN // 8 + 1, np.int64)
        job[[word // 8 for word in words]] = list(words.values())
        return job


class Cut(NamedTuple):
    """`units` are a map's elements, or else rows. A chunk is `grain` of them, or of one row."""

    units: int
    grain: int
    splits_rows: bool = False
    node_size: int = 0


def _cut(kernel: Kernel, extent: Extent, threads: int) -> Cut:
    size = max(kernel.bytes_per_index(False), kernel.element_size)
    rows, node_size, least = extent.rows, kernel.element_size, kernels.block_width(kernel)
    if extent.columns > 1:
        across = min(extent.columns, PACK * columns.panel_packs(kernel))
        rows, size = rows * -(-extent.columns // across), size * across
        node_size = columns.node_bytes(kernel, extent.columns)
        least = INPUT_PER_NODE * node_size // max(across * kernel.bytes_per_index(False), across)
    chunk = CHUNK_BYTES
    if kernel.primitive == "reduce" and extent.size * size > LONG_CHUNK_BYTES * 16 * threads:
        chunk = LONG_CHUNK_BYTES
    grain = 1 << (max(chunk >> (size - 1).bit_length(), least) - 1).bit_length()
    if kernel.primitive == "map":
        return Cut(extent.length, grain)
    if extent.length <= grain or rows >= ROWS_PER_THREAD * threads:
        return Cut(rows, max(grain // extent.length, 1), False, node_size)
    return Cut(rows, grain, True, node_size)
