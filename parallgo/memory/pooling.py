"""The pooling memory manager: one design for device, pinned and host memory."""

from __future__ import annotations

import gc
import operator
from collections import deque
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from parallgo.base import recording, system
from parallgo.base.locks import POOLS
from parallgo.base.recording import PENDING

# Gives (handle, address) for a size in bytes, or raises MemoryError. Dropping the handle frees it.
BlockSource: TypeAlias = Callable[[int], tuple[Any, int]]
Allocator: TypeAlias = Callable[[], "Allocation"]

SMALLEST_BLOCK = 512
# A cache this small is never trimmed, however little has been in use at once.
UNTRIMMED_CACHE = 1 << 29
# The part of the memory that may be kept idle. Other libraries cannot reclaim our idle blocks.
CACHE_SHARES = {"cpu": 1 / 4, "gpu": 1 / 8}
# Called when any pool's limit is set.
LIMIT_WATCHERS: list[Callable[[], object]] = []

_needs: ContextVar[list[int] | None] = ContextVar("parallgo.needs", default=None)


@contextmanager
def needs() -> Iterator[list[int]]:
    """Collects the block size of each allocator that is made inside the `with`."""
    token = _needs.set(sizes := list[int]())
    try:
        yield sizes
    finally:
        _needs.reset(token)


def size_class(nbytes: int) -> int:
    """`nbytes` rounded up to five significant bits, which wastes at most a sixteenth."""
    step = SMALLEST_BLOCK if nbytes < 32 * SMALLEST_BLOCK else 1 << (nbytes.bit_length() - 5)
    return (nbytes + step - 1) & -step or SMALLEST_BLOCK


@dataclass(eq=False, slots=True)
class Block:
    # The list that it returns to: the idle blocks of its size and source, oldest first.
    free_list: list[Block]
    size: int
    handle: Any
    address: int
    # Counts the launches that used it as look-back scratch. Each marks what it writes with this.
    epoch: int = 0
    # Each waits for another library's work on the block. A runtime orders its own work itself.
    fences: dict[Hashable, Callable[[], None]] = field(default_factory=dict)


class Allocation:
    """Keeps a block out of its pool. Every view holds it, so the last one to die returns it."""

    __slots__ = ("_pool", "address", "block")

    def __init__(self, block: Block, pool: Pool) -> None:
        self.block = block
        self.address = block.address
        self._pool = pool

    def __del__(self) -> None:
        # No lock: the garbage collector may run this in the middle of any of the pool's methods.
        pool = self._pool
        pool._returned.append(self.block)
        if pool._in_use + pool._cached > pool._cache_limit:
            pool._try_to_trim()


@dataclass(frozen=True)
class PoolStats:
    """Bytes held by live arrays, kept for reuse and at most in use; requests reused and not."""

    in_use: int
    cached: int
    peak: int
    hits: int
    misses: int


class Pool:
    """Keeps freed blocks for reuse. `pinned` is the pool of the device's page-locked memory.

    Examples:
        >>> pg.pool("cpu").pinned is None
        True
    """

    def __init__(
        self, name: str, capacity: int, pinned: Pool | None = None, kind: str = "cpu"
    ) -> None:
        self.pinned = pinned
        self._name = name
        self._capacity = self._limit = capacity
        self._usual_cache_limit = self._cache_limit = int(capacity * CACHE_SHARES[kind])
        self._idle: dict[tuple[BlockSource, int], list[Block]] = {}
        self._by_age: dict[Block, None] = {}
        self._alive: set[Block] = set()
        self._returned: deque[Block] = deque()
        self._in_use = self._cached = self._peak = self._hits = self._misses = 0

    @property
    def limit(self) -> int:
        """The most bytes held, in use and cached together. None resets it to all of the memory.

        Examples:
            >>> pool = pg.pool("cpu")
            >>> pool.limit = 2**30
            >>> pool.limit = None
        """
        return self._limit

    @limit.setter
    def limit(self, nbytes: int | None) -> None:
        with POOLS:
            self._limit = _bytes(nbytes, self._capacity)
            self._take_back()
        for watcher in LIMIT_WATCHERS:
            watcher()

    @property
    def cache_limit(self) -> int:
        """The most bytes kept idle. None resets it.

        Examples:
            >>> pool = pg.pool("cpu")
            >>> pool.cache_limit = 2**28
            >>> pool.cache_limit = None
        """
        return self._cache_limit

    @cache_limit.setter
    def cache_limit(self, nbytes: int | None) -> None:
        with POOLS:
            self._cache_limit = _bytes(nbytes, self._usual_cache_limit)
            self._take_back()

    def release(self) -> None:
        """Gives every cached block back to the driver. Live arrays keep theirs.

        Examples:
            >>> pg.pool("cpu").release()
        """
        with POOLS:
            self._take_back()
            self._trim(0)
        if self.pinned:
            self.pinned.release()

    def stats(self) -> PoolStats:
        """The bytes `in_use`, `cached` and at the `peak` in use, and the `hits` and `misses`.

        Examples:
            >>> x = pg.empty(1000, backend="cpu")
            >>> pg.pool("cpu").stats().in_use >= x.nbytes
            True
        """
        with POOLS:
            self._take_back()
            return PoolStats(self._in_use, self._cached, self._peak, self._hits, self._misses)

    def allocator(self, nbytes: int, source: BlockSource) -> Allocator:
        """A function that gives a new allocation of at least `nbytes` at each call."""
        size, returned = size_class(nbytes), self._returned
        idle = self._idle.setdefault((source, size), [])
        if (sizes := _needs.get()) is not None:
            sizes.append(size)

        def allocate() -> Allocation:
            if PENDING and (recorded := recording.current()):
                lease: Allocation = recorded.arena.take(self, nbytes, source)
                return lease
            with POOLS:
                # A loop mostly asks for the block that it has just freed. No byte count changes.
                if returned and returned[0].free_list is idle and self._in_use <= self._limit:
                    block: Block | None = returned.popleft()
                    self._hits += 1
                else:
                    block = self._reused(idle)
            if block is None:
                block = self._new(nbytes, idle, source)
            allocation = Allocation(block, self)
            if block.fences:
                # A fence that raises stays, for the block's next user.
                for fence in block.fences.values():
                    fence()
                block.fences.clear()
            return allocation

        return allocate

    def _reused(self, idle: list[Block]) -> Block | None:
        self._take_back()
        if not idle:
            return None
        try:
            block = idle.pop()
            del self._by_age[block]
            self._cached -= block.size
            self._hits += 1
            return self._mark_in_use(block)
        except BaseException:
            self._recount()
            raise

    def _new(self, nbytes: int, free_list: list[Block], source: BlockSource) -> Block:
        try:
            return self._allocated(size_class(nbytes), free_list, source)
        except MemoryError:
            # Arrays caught in reference cycles may hold the memory that is missing.
            gc.collect()
            self.release()
        try:
            return self._allocated(size_class(nbytes), free_list, source)
        except MemoryError as error:
            raise MemoryError(
                f"cannot allocate {nbytes} bytes on {self._name}: {error}; "
                f"{self._in_use} bytes are in use, and the limit is {self._limit}"
            ) from None

    def _allocated(self, size: int, free_list: list[Block], source: BlockSource) -> Block:
        with POOLS:
            room = self._limit - self._in_use - size
            if room < 0:
                raise MemoryError("the pool's limit would be passed")
            # Ever-changing sizes must not fill memory that other programs need.
            self._trim(min(room, max(4 * self._peak, UNTRIMMED_CACHE)))
            block = Block(free_list, size, *source(size))
            self._alive.add(block)
            self._misses += 1
            return self._mark_in_use(block)

    def _mark_in_use(self, block: Block) -> Block:
        self._in_use += block.size
        self._peak = max(self._peak, self._in_use)
        return block

    def _recount(self) -> None:
        """Rebuilds the counts from the lists, after Ctrl-C has come between two updates."""
        self._by_age = {block: None for idle in [*self._idle.values()] for block in idle}
        self._alive.update(self._by_age)
        self._cached = sum(block.size for block in self._by_age)
        self._in_use = sum(block.size for block in self._alive) - self._cached

    def _take_back(self) -> None:
        try:
            while self._returned:
                block = self._returned.popleft()
                block.free_list.append(block)
                self._by_age[block] = None
                self._in_use -= block.size
                self._cached += block.size
        except BaseException:
            self._recount()
            raise
        self._trim(min(self._limit - self._in_use, self._cache_limit))

    def _try_to_trim(self) -> None:
        """Trims the cache, unless the pools are locked. Then the next request does it."""
        if not system.holds(POOLS) and POOLS.acquire(blocking=False):
            try:
                self._take_back()
            finally:
                POOLS.release()

    def _trim(self, most_cached: int) -> None:
        try:
            while self._cached > max(most_cached, 0):
                oldest = next(iter(self._by_age))
                del self._by_age[oldest]
                self._alive.discard(oldest)
                oldest.free_list.remove(oldest)
                self._cached -= oldest.size
        except BaseException:
            self._recount()
            raise

    def __repr__(self) -> str:
        return f"<pool of {self._name}: {self.stats()}>"


def _bytes(limit: int | None, default: int) -> int:
    nbytes = default if limit is None else operator.index(limit)
    if nbytes < 0:
        raise ValueError(f"a pool's limit cannot be negative, got {nbytes}")
    return nbytes
