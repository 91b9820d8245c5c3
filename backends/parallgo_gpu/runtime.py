"""What the shared kernels need of a device whose language is C."""

from abc import abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from parallgo.backend import Launch, Runtime
from parallgo.pooling import Supply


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
    # Whether it is NVIDIA's, with shuffles, and lets a running group wait for another.
    has_warps: bool
    has_float64 = True

    @abstractmethod
    def build(self, source: str, registers: int) -> Module:
        """Compiles `source`, after the prelude of the device's dialect."""

    @abstractmethod
    def new_block(self, nbytes: int) -> tuple[Any, int]:
        """The allocator of the device's pool."""

    @abstractmethod
    def clear(self, address: int, nbytes: int) -> None: ...

    def supply(self, nbytes: int) -> Supply:
        return self.pool.supply(nbytes, self.new_block)

    def tagged(self, nbytes: int, start: Launch) -> Launch:
        """`start`, given a tag, and scratch whose words all have lower ones as upper halves."""
        take = self.pool.supply(nbytes, self._new_tagged_block)

        def launch(*arguments: Any) -> None:
            scratch = take()
            block = scratch.block
            if not 1 < block.uses < 2**32:
                # Counted only once it is clear, in case the clearing is interrupted.
                block.uses = 0
                self.clear(block.address, block.size)
                block.uses = 1
            start(block.uses, block.address, *arguments)

        return launch

    def _new_tagged_block(self, nbytes: int) -> tuple[Any, int]:
        # An allocator of its own, so that the pool never hands these blocks out for data.
        return self.new_block(nbytes)
