"""What the shared kernels need of a device whose language is C."""

from abc import abstractmethod
from collections.abc import Sequence
from threading import Lock
from typing import Any, Protocol

from parallgo.base.dtypes import DType
from parallgo.device.protocol import Launch, Runtime
from parallgo.ir.kernel import struct_size
from parallgo.memory.pooling import Allocator, Block
from parallgo_gpu import tuning
from parallgo_gpu.source import Record

STANDING_BYTES = 1 << 18
MOST_TAGS = 2**32 - 1


class Module(Protocol):
    """Compiled source. Its kernels can run in groups of at most `most_threads`."""

    most_threads: int

    def launcher(self, name: str, groups: int, threads: int, record: Record) -> Launch:
        """A launch that takes the fields of the record's tail."""


class CompilingRuntime(Runtime):
    # Whether it is NVIDIA's, with shuffles, and lets a running group wait for another.
    has_warps: bool
    has_float64 = True
    # How far ahead a one-pass scan prefetches, in bytes.
    read_ahead = 0
    # Whether a work-item is a CPU's core, which has a group to itself.
    has_cores = False

    def __init__(self) -> None:
        """Runs last, once the device can allocate."""
        self._tagging = Lock()
        if self.has_warps:
            # Launches run in order, so they can share a small block, and spare the pool's time.
            self._standing = Block([], STANDING_BYTES, *self.new_block(STANDING_BYTES))

    @abstractmethod
    def build(self, source: str, registers: int) -> Module:
        """Compiles `source`, after the prelude of the device's dialect."""

    @abstractmethod
    def clear(self, address: int, nbytes: int) -> None: ...

    def merge_stretch(self, members: Sequence[DType], pairs: bool) -> int:
        steps = tuning.merge_steps(struct_size(members)) if self.has_warps else 0
        # A stretch that ends within a pair takes its partner too.
        return steps and tuning.MERGE_THREADS * steps - pairs

    def allocator(self, nbytes: int) -> Allocator:
        return self.pool.allocator(nbytes, self.new_block)

    def tagged(self, nbytes: int, start: Launch) -> Launch:
        """`start`, given a tag, and scratch in which no word has that tag as its upper half."""
        standing, lock = self._standing, self._tagging
        take = (
            self.pool.allocator(nbytes, self._new_tagged_block) if nbytes > standing.size else None
        )

        def launch(*arguments: Any) -> None:
            allocation = take and take()
            block = allocation.block if allocation else standing
            with lock:
                if not 0 < block.tag < MOST_TAGS:
                    self.clear(block.address, block.size)
                    block.tag = 0
                block.tag += 1
                start(block.tag, block.address, *arguments)

        return launch

    def _new_tagged_block(self, nbytes: int) -> tuple[Any, int]:
        # An allocator of its own, so that the pool never hands these blocks out for data.
        return self.new_block(nbytes)
