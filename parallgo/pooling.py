"""The pooling memory manager: one design for device, pinned and host memory."""

from __future__ import annotations

import gc
import operator
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from parallgo.locks import POOLS

# Gives (handle, address) for a size in bytes, or raises MemoryError. Dropping the handle frees it.
Allocator: TypeAlias = Callable[[int], tuple[Any, int]]
Supply: TypeAlias = Callable[[], "Lease"]

SMALLEST_BLOCK = 512
# A cache this small is never trimmed, however little has been in use at once.
SPARED_CACHE = 1 << 29


def size_class(nbytes: int) -> int:
    """`nbytes` rounded up to five significant bits, which wastes at most a sixteenth."""
    step = max(1 << nbytes.bit_length() >> 5, SMALLEST_BLOCK)
    return max(-(-nbytes // step) * step, SMALLEST_BLOCK)


@dataclass(eq=False, slots=True)
class Block:
    # The idle blocks of its size and allocator, oldest first.
    peers: list[Block]
    size: int
    handle: Any
    address: int
    # For scratch whose words are marked with the launch that wrote them: the latest mark.
    tag: int = 0
    # A runtime orders its own work, so only other libraries' use of a block needs waiting for.
    fences: dict[Hashable, Callable[[], None]] = field(default_factory=dict)


class Lease:
    """Keeps a block out of its pool. Every view holds it, so the last one to die returns it."""

    __slots__ = ("_returned", "address", "block")

    def __init__(self, block: Block, returned: deque[Block]) -> None:
        self.block = block
        self.address = block.address
        self._returned = returned

    def __del__(self) -> None:
        # No lock: the collector may run this in the middle of the pool's own bookkeeping.
        self._returned.append(self.block)


@dataclass(frozen=True)
class PoolStats:
    """Bytes held by live arrays, kept for reuse and at most in use; requests reused and not."""

    in_use: int
    cached: int
    peak: int
    hits: int
    misses: int


class Pool:
    """Keeps freed blocks for reuse. `pinned` is the pool of the device's page-locked memory."""

    def __init__(self, name: str, capacity: int, pinned: Pool | None = None) -> None:
        self.pinned = pinned
        self._name = name
        self._capacity = self._limit = capacity
        self._idle: dict[tuple[Allocator, int], list[Block]] = {}
        self._by_age: dict[Block, None] = {}
        self._returned: deque[Block] = deque()
        self._in_use = self._cached = self._peak = self._hits = self._misses = 0

    @property
    def limit(self) -> int:
        """The most bytes held, in use and cached together. None resets it to all of the memory."""
        return self._limit

    @limit.setter
    def limit(self, nbytes: int | None) -> None:
        nbytes = self._capacity if nbytes is None else operator.index(nbytes)
        if nbytes < 0:
            raise ValueError(f"a pool's limit cannot be negative, got {nbytes}")
        with POOLS:
            self._limit = nbytes
            self._take_back()
            self._trim(nbytes - self._in_use)

    def release(self) -> None:
        """Gives every cached block back to the driver. Live arrays keep theirs."""
        with POOLS:
            self._take_back()
            self._trim(0)
        if self.pinned:
            self.pinned.release()

    def stats(self) -> PoolStats:
        with POOLS:
            self._take_back()
            return PoolStats(self._in_use, self._cached, self._peak, self._hits, self._misses)

    def supply(self, nbytes: int, allocator: Allocator) -> Supply:
        """Gives a lease of at least `nbytes` each time that it is called."""
        size, returned = size_class(nbytes), self._returned
        idle = self._idle.setdefault((allocator, size), [])

        def take() -> Lease:
            with POOLS:
                # A loop mostly asks for what it has just given up, which leaves the books alone.
                if returned and returned[0].peers is idle and self._in_use <= self._limit:
                    block: Block | None = returned.popleft()
                    self._hits += 1
                else:
                    block = self._reused(idle)
            if block is None:
                block = self._new(nbytes, idle, allocator)
            lease = Lease(block, returned)
            while block.fences:
                block.fences.popitem()[1]()
            return lease

        return take

    def _reused(self, idle: list[Block]) -> Block | None:
        self._take_back()
        if not idle:
            return None
        block = idle.pop()
        del self._by_age[block]
        self._cached -= block.size
        self._hits += 1
        return self._count_in(block)

    def _new(self, nbytes: int, peers: list[Block], allocator: Allocator) -> Block:
        try:
            return self._allocated(size_class(nbytes), peers, allocator)
        except MemoryError:
            # Arrays caught in reference cycles may hold the memory that is missing.
            gc.collect()
            self.release()
        try:
            return self._allocated(size_class(nbytes), peers, allocator)
        except MemoryError as error:
            raise MemoryError(
                f"cannot allocate {nbytes} bytes on {self._name}: {error}; "
                f"{self._in_use} bytes are in use, and the limit is {self._limit}"
            ) from None

    def _allocated(self, size: int, peers: list[Block], allocator: Allocator) -> Block:
        with POOLS:
            room = self._limit - self._in_use - size
            if room < 0:
                raise MemoryError("the pool's limit would be passed")
            # Ever-changing sizes must not fill memory that other programs need.
            self._trim(min(room, self._capacity // 2, max(4 * self._peak, SPARED_CACHE)))
            block = Block(peers, size, *allocator(size))
            self._misses += 1
            return self._count_in(block)

    def _count_in(self, block: Block) -> Block:
        self._in_use += block.size
        self._peak = max(self._peak, self._in_use)
        return block

    def _take_back(self) -> None:
        while self._returned:
            block = self._returned.popleft()
            block.peers.append(block)
            self._by_age[block] = None
            self._in_use -= block.size
            self._cached += block.size
        if self._in_use + self._cached > self._limit:
            self._trim(self._limit - self._in_use)

    def _trim(self, most_cached: int) -> None:
        while self._cached > max(most_cached, 0):
            oldest = next(iter(self._by_age))
            del self._by_age[oldest]
            oldest.peers.remove(oldest)
            self._cached -= oldest.size

    def __repr__(self) -> str:
        return f"<pool of {self._name}: {self.stats()}>"
