"""A recorded program's memory, which it keeps out of the pool for as long as it lives."""

import weakref
from collections import defaultdict
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from parallgo.base.recording import PENDING, paused
from parallgo.memory.pooling import Allocation, BlockSource, Pool, size_class


class Arena:
    """Launches run in their recorded order, so what dies in the block can serve its later calls."""

    def __init__(self) -> None:
        self._kept: list[Allocation] = []
        self._idle: dict[Hashable, list[Allocation]] = defaultdict(list)
        # The ids of its living leases, until a run has filled them.
        self._unfilled: set[int] = set()
        self._is_for_user = False

    def take(self, pool: Pool, nbytes: int, source: BlockSource) -> Allocation:
        if (idle := self._idle[kind := (source, size_class(nbytes))]) and not self._is_for_user:
            return _Lease(self, kind, idle.pop())
        with paused():
            self._kept.append(allocation := pool.allocator(nbytes, source)())
        return _Lease(self, kind, allocation)

    @contextmanager
    def for_user(self) -> Iterator[None]:
        """For `empty`. Its user may fill it at any time, so no earlier call may have its block."""
        self._is_for_user = True
        try:
            yield
        finally:
            self._is_for_user = False

    def has_leased(self, owner: object) -> bool:
        return type(owner) is _Lease and owner._arena() is self

    def mark_filled(self) -> None:
        PENDING.difference_update(self._unfilled)
        self._unfilled.clear()


class _Lease(Allocation):
    """A result that outlives its program keeps only its own block."""

    __slots__ = ("_allocation", "_arena", "_kind")

    def __init__(self, arena: Arena, kind: Hashable, allocation: Allocation) -> None:
        self._arena, self._kind, self._allocation = weakref.ref(arena), kind, allocation
        self.block, self.address = allocation.block, allocation.address
        if not arena._is_for_user:
            arena._unfilled.add(id(self))
            PENDING.add(id(self))

    def __del__(self, forget=PENDING.discard) -> None:  # type: ignore[no-untyped-def]
        forget(id(self))
        if arena := self._arena():
            arena._unfilled.discard(id(self))
            arena._idle[self._kind].append(self._allocation)
