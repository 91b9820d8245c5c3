"""The base of the runtimes that compile the shared C kernels."""

from abc import abstractmethod
from collections.abc import Sequence
from threading import Lock
from typing import Any, Protocol

from parallgo.base.dtypes import DType
from parallgo.base.locks import once
from parallgo.base.recording import PENDING, current
from parallgo.base.system import MEMORY_BYTES
from parallgo.device.protocol import Device, Launch, Readback, Runtime
from parallgo.ir.kernel import struct_size
from parallgo.memory.pooling import Allocation, Block, Pool
from parallgo_gpu import steps, tuning
from parallgo_gpu.source import KernelParams

SMALL_SCRATCH = 1 << 18
LAST_EPOCH = 2**32 - 1
# All contexts on a device share its pools, of device and of page-locked memory.
_pools: dict[Device, tuple[Pool, Pool]] = {}


def _new_pools(device: Device, capacity: int) -> tuple[Pool, Pool]:
    pinned = Pool(f"the page-locked memory of {device.id}", MEMORY_BYTES)
    return Pool(device.id, capacity, pinned, device.kind), pinned


class Module(Protocol):
    """Compiled source. Its kernels can run in groups of at most `most_threads`."""

    most_threads: int

    def launcher(self, name: str, groups: int, threads: int, params: KernelParams) -> Launch:
        """A launch that takes the fields of `params.tail`."""


class CompilingRuntime(Runtime):
    # Whether it is NVIDIA's, which has shuffles and lets a running group wait for another.
    has_warps: bool
    # How far ahead a single-pass scan prefetches.
    prefetch_bytes = 0
    # Whether it is a CPU that runs groups of one work-item, each on a core.
    has_cores = False

    def __init__(self, device: Device, capacity: int) -> None:
        """A subclass calls this last, since it allocates."""
        self.device = device
        self.pool, self._pinned = once(_pools, device, lambda: _new_pools(device, capacity))
        self._readbacks: list[Readback] = []
        self._epoch_lock = Lock()
        self.has_wide_maximum = self.has_warps
        if self.has_warps:
            # Launches run in order, so they can share one small block and skip the pool.
            self._small_scratch = Block([], SMALL_SCRATCH, *self.new_block(SMALL_SCRATCH))

    @abstractmethod
    def build(self, source: str, registers: int) -> Module:
        """Compiles `source`, after the backend's dialect.h."""

    @abstractmethod
    def new_pinned_block(self, nbytes: int) -> tuple[Any, int]: ...

    @abstractmethod
    def clear(self, address: int, nbytes: int) -> None: ...

    def merge_partition(self, members: Sequence[DType], pairs: bool) -> int:
        if not (self.has_warps and (steps := tuning.merge_steps(struct_size(members)))):
            return 0
        # A partition that ends within a pair needs room for the partner too.
        return tuning.MERGE_THREADS * steps - (1 if pairs else 0)

    def allocate_pinned(self, nbytes: int) -> Allocation:
        return self._pinned.allocator(nbytes, self.new_pinned_block)()

    def with_epoch(self, nbytes: int, start: Launch) -> Launch:
        """Gives each call of `start` scratch, and an epoch that none of its words has yet."""
        small, lock = self._small_scratch, self._epoch_lock
        take = self.pool.allocator(nbytes, self._new_epoch_block) if nbytes > small.size else None

        def launch(*arguments: Any) -> None:
            if PENDING and current():
                start(steps.LookBack(nbytes), 0, *arguments)
                return
            allocation = take and take()
            block = allocation.block if allocation else small
            with lock:
                if not 0 < block.epoch < LAST_EPOCH:
                    self.clear(block.address, block.size)
                    block.epoch = 0
                block.epoch += 1
                start(block.epoch, block.address, *arguments)

        return launch

    def look_back_scratch(self, recorded: Sequence[steps.Step]) -> tuple[object, steps.Clear]:
        """A program's own, which its launches share. Keep the first part while it may run."""
        if not (nbytes := steps.look_back_bytes(recorded)):
            return None, steps.Clear(0, 0)
        allocation = self.allocate(nbytes)
        return allocation, steps.Clear(allocation.address, nbytes)

    def _new_epoch_block(self, nbytes: int) -> tuple[Any, int]:
        # The pool keeps each allocator's blocks apart, so these never hold data.
        return self.new_block(nbytes)
