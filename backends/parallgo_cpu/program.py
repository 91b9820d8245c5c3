"""A compiled kernel, and how a launch of it is cut into chunks."""

import ctypes
import struct
from typing import Any

import numpy as np

from parallgo import host_memory
from parallgo.backend import Launch
from parallgo.host_memory import address_of
from parallgo.kernel import Extent, Kernel
from parallgo_cpu import driver, kernels, native, team
from parallgo_cpu.routine import HEADER

# A scan reads its chunk twice, so a chunk must stay in a core's own cache.
CHUNK_BYTES = 1 << 17
# Each thread needs this much work, in bytes moved, to be worth waking.
BYTES_PER_THREAD = 1 << 19
# A node of the graph takes about as long as moving this many bytes.
BYTES_PER_NODE = 0.5
# Results this large would only push the inputs out of the cache.
STREAMING_BYTES = 1 << 24

_Whole = ctypes.CFUNCTYPE(None, ctypes.c_char_p)


class CpuProgram:
    def __init__(self, kernel: Kernel) -> None:
        self.kernel = kernel
        self.source = kernels.generate(kernel)
        self._address_of = native.load_source(self.source)
        self._record = struct.Struct(f"{len(HEADER) + len(kernel.slots)}q{kernel.scalar_format}")

    def bind(self, extent: Extent) -> Launch:
        rows, length, _ = extent
        kernel, pack = self.kernel, self._record.pack
        whole = _Whole(self._address_of("whole"))
        read, written = kernel.bytes_per_index(False), kernel.bytes_per_index(True)
        written *= kernel.primitive != "reduce"
        units = rows * length if kernel.primitive == "map" else rows
        streaming = rows * length * written >= STREAMING_BYTES
        work = rows * length * (read + written + BYTES_PER_NODE * len(kernel.nodes))
        threads = min(int(work // BYTES_PER_THREAD), team.THREADS)
        if threads < 2:
            return lambda *arguments: whole(pack(units, length, streaming, *arguments))

        grain = CHUNK_BYTES >> (max(read, kernel.element_size) - 1).bit_length()
        template, chunks = self._job(rows, length, max(grain, kernels.block_width(kernel)))
        workers = team.shared()
        take_scratch = host_memory.supply(chunks * (8 + kernel.element_size))

        def launch(*arguments: Any) -> None:
            record = pack(units, length, streaming, *arguments)
            pinned_record, job = np.frombuffer(record, np.uint8), template.copy()
            job[driver.RECORD // 8] = address_of(pinned_record)
            if chunks:
                scratch = take_scratch()
                job[driver.READY // 8] = scratch.address
                job[driver.NODES // 8] = scratch.address + 8 * chunks
            if not workers.run(address_of(job), threads):
                whole(record)

        return launch

    def _job(self, rows: int, length: int, grain: int) -> tuple[Any, int]:
        """The driver's words for this extent, and how many chunks need a node of scratch."""
        primitive, chunks = self.kernel.primitive, 0
        words = {driver.MODE: driver.INDEPENDENT, driver.ROWS: 1}
        functions = {driver.PIECE_OR_TOTAL: "piece"}
        if primitive == "map":
            words |= {driver.LENGTH: rows * length, driver.GRAIN: grain}
        elif length <= grain:
            words |= {driver.LENGTH: rows, driver.GRAIN: grain // length}
        else:
            mode, last = (driver.SCAN, "scan") if primitive == "scan" else (driver.REDUCE, "finish")
            words = {driver.MODE: mode, driver.ROWS: rows, driver.LENGTH: length}
            words |= {driver.GRAIN: grain, driver.NODE_SIZE: self.kernel.element_size}
            functions = {driver.PIECE_OR_TOTAL: "total", driver.MERGE: "merge"}
            functions[driver.FINISH_OR_SCAN] = last
            chunks = rows * -(-length // grain)
        words |= {word: self._address_of(name) for word, name in functions.items()}
        job = np.zeros(driver.FINISH_OR_SCAN // 8 + 1, np.int64)
        job[[word // 8 for word in words]] = list(words.values())
        return job, chunks
