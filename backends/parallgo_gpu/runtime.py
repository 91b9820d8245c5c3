"""What the shared kernels need of a device whose language is C."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from parallgo.backend import Launch, Runtime
from parallgo.kernel import Kernel
from parallgo.pooling import Lease
from parallgo_gpu.tuning import Style


class Record(NamedTuple):
    """The argument that a kernel takes by value: a tag, `pointers` addresses, then scalars."""

    pack: Callable[..., bytes]
    size: int
    pointers: int


class Module(Protocol):
    """Compiled source. Its kernels can run in groups of at most `most_threads`."""

    most_threads: int

    def launcher(self, name: str, groups: int, threads: int, record: Record) -> Launch:
        """A launch that takes what the record packs."""


class CompilingRuntime(Runtime):
    style: Style
    has_float64 = True

    @abstractmethod
    def build(self, source: str) -> Module:
        """Compiles `source`, after the prelude of the device's dialect."""

    @abstractmethod
    def new_block(self, nbytes: int) -> tuple[Any, int]:
        """The allocator of the device's pool."""

    @abstractmethod
    def clear(self, address: int, nbytes: int) -> None: ...

    def compile(self, kernel: Kernel) -> Any:
        from parallgo_gpu.program import GpuProgram

        if not self.has_float64 and any(node.dtype.char == "d" for node in kernel.nodes):
            raise TypeError(
                f"{self.device.id} ({self.device.name}) has no float64, which this call needs; "
                f"use float32 data, or another device"
            )
        return GpuProgram(self, kernel)

    def allocate(self, nbytes: int) -> Lease:
        return self.pool.lease(nbytes, self.new_block)

    def allocate_tagged(self, nbytes: int) -> Lease:
        """Scratch in which no word has yet the block's `uses`, or more, as its upper half."""
        lease = self.pool.lease(nbytes, self._new_tagged_block)
        block = lease.block
        if block.uses == 1 or block.uses >> 32:
            block.uses = 0
            self.clear(block.address, block.size)
            block.uses = 1
        return lease

    def _new_tagged_block(self, nbytes: int) -> tuple[Any, int]:
        # An allocator of its own, so that the pool never hands these blocks out for data.
        return self.new_block(nbytes)
