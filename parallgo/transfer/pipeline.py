"""Carries chunks of host arrays to a device and back, while it works on others."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from threading import RLock
from typing import Any, NamedTuple, Protocol

from numpy.typing import NDArray

from parallgo.base import system
from parallgo.base.dtypes import DType
from parallgo.device.protocol import Copy, Runtime, Wait
from parallgo.memory import host_memory
from parallgo.memory.pooling import Allocation, Pool
from parallgo.transfer.host_elements import Pair, copy_all

# How many chunks are under way, and the bytes of each over all of its arrays. Staged ones are
# large, since each costs the host's threads a start. Direct ones are smaller, since the first and
# the last use the bus in only one direction.
STAGED, DIRECT = (3, 3 << 24), (4, 1 << 24)
LEAST_SLOT_BYTES = 1 << 12
# A short transfer is cut too, so that its steps overlap, but into no less than this.
LEAST_OVERLAPPED_BYTES = 1 << 23
AMPLE_ROOM = 1 << 30

_TURNS = [RLock()]
system.after_fork(lambda: _TURNS.insert(0, RLock()))


class Elements(Protocol):
    """The host's side of a transfer. `address` is set if a device could take the bytes as they lie."""

    dtype: DType
    address: int | None

    def paired(self, start: int, run: NDArray[Any]) -> Iterable[Pair]:
        """Its own elements from `start` on, each slice beside its place in `run`."""


class Transfer(NamedTuple):
    elements: Elements
    is_output: bool
    # Where all of it lies on the device, if not only a chunk at a time.
    home: int | None = None


class _StagingSlot(NamedTuple):
    """One transfer's room in one slot."""

    staging: NDArray[Any] | None
    on_device: Allocation | None


class _Underway(NamedTuple):
    wait: Wait
    # What is to be written, where, and from what.
    landings: list[tuple[Elements, int, NDArray[Any]]]


def room_in(pool: Pool) -> int:
    """What the slots may take. The rest is for the kernels' scratch."""
    return (pool.limit - pool.stats().in_use) * 7 // 8


def turn(runtime: Runtime) -> AbstractContextManager[object]:
    """To be held while a pipeline is sized and run. Threads take turns if room is short."""
    pools = (runtime.pool, runtime.pool.pinned or host_memory.POOL)
    return _TURNS[0] if min(map(room_in, pools)) < AMPLE_ROOM else nullcontext()


def least_slot(runtime: Runtime) -> int:
    return min(DIRECT[1], room_in(runtime.pool) // DIRECT[0])


class Pipeline:
    """For `size` elements of each transfer. `capacity` is the most that a chunk can have."""

    def __init__(self, runtime: Runtime, transfers: Sequence[Transfer], size: int) -> None:
        self._runtime, self._transfers = runtime, transfers
        self._is_direct = [self._goes_direct(transfer.elements) for transfer in transfers]
        # A device that shares the host's cores has nothing to overlap.
        self.overlaps = bool(transfers) and not runtime.borrows
        self._slots: deque[list[_StagingSlot]] = deque()
        self._underway: deque[_Underway] = deque()
        depth, slot_bytes = self._slots_that_fit(size)
        widths = [transfer.elements.dtype.itemsize for transfer in transfers] or [1]
        most = min(slot_bytes // sum(widths), runtime.largest_block // max(widths))
        # A power of two, so that each chunk is a whole subtree.
        self.capacity = size if size <= most else 1 << most.bit_length() - 1
        self._depth = min(depth, -(-size // self.capacity))

    def _goes_direct(self, elements: Elements) -> bool:
        address, runtime = elements.address, self._runtime
        return address is not None and (runtime.borrows or runtime.copy_queue.is_pinned(address))

    def _slots_that_fit(self, size: int) -> tuple[int, int]:
        runtime, is_staged = self._runtime, not all(self._is_direct)
        has_homes = any(transfer.home for transfer in self._transfers)
        if not (self.overlaps or is_staged or has_homes):
            return 1, 1 << 63
        depth, wanted = STAGED if is_staged else DIRECT
        pools = [(self.overlaps and runtime.pool.pinned) or host_memory.POOL] * is_staged
        pools += [runtime.pool] * (self.overlaps and not has_homes)
        room = min(map(room_in, pools), default=depth * wanted)
        if not self.overlaps:
            return 1, max(min(wanted, room), LEAST_SLOT_BYTES)
        nbytes = size * sum(transfer.elements.dtype.itemsize for transfer in self._transfers)
        wanted = min(wanted, max(nbytes // 4, LEAST_OVERLAPPED_BYTES))
        # The host's copies take the longest, so fewer chunks cost less than smaller ones.
        depth -= is_staged and depth * wanted > room
        return depth, max(min(wanted, room // depth), LEAST_SLOT_BYTES)

    @contextmanager
    def running(self, lengths: Sequence[int]) -> Iterator[None]:
        """With room for so many elements of each transfer in a chunk. Waits for all that is sent."""
        slots = [*zip(self._transfers, self._is_direct, lengths, strict=True)]
        self._slots += ([self._slot(*each) for each in slots] for _ in range(self._depth))
        # The pool's blocks may still be in use by work in flight.
        self._runtime.copy_queue.follow_kernels()
        try:
            yield
            while self._underway:
                copy_all(self._landed())
        except BaseException:
            # No memory may go back to its owner while the device could still touch it.
            self._runtime.copy_queue.download([])()
            raise
        finally:
            self._underway.clear()
            self._slots.clear()

    def send(self, windows: Sequence[range], work: Callable[[list[int]], None]) -> None:
        """Starts `work` on these elements of each transfer, with their addresses on the device."""
        self._slots.rotate(-1)
        each = [*zip(self._transfers, self._slots[-1], windows, strict=True)]
        pairs, landings = self._landed() if len(self._underway) == self._depth else [], []
        for (elements, is_output, _), (staging, _), window in each:
            if staging is not None and is_output:
                landings.append((elements, window.start, staging[: len(window)]))
            elif staging is not None:
                paired = elements.paired(window.start, staging[: len(window)])
                pairs += ((staged, own) for own, staged in paired)
        copy_all(pairs)
        self._underway.append(_Underway(self._started(each, work), landings))
        if not self.overlaps:
            copy_all(self._landed())

    def _started(
        self, each: list[tuple[Transfer, _StagingSlot, range]], work: Callable[[list[int]], None]
    ) -> Wait:
        runtime, addresses, loans = self._runtime, [], []
        copies: tuple[list[Copy], list[Copy]] = ([], [])
        for (elements, is_output, home), (staging, allocation), window in each:
            offset, nbytes = (n * elements.dtype.itemsize for n in (window.start, len(window)))
            direct = (elements.address or 0) + offset
            on_host = direct if staging is None else host_memory.address_of(staging)
            if not nbytes:
                addresses.append(0)
            elif room := allocation.address if allocation else home and home + offset:
                copies[is_output].append(Copy(room, on_host, nbytes))
                addresses.append(room)
            else:
                loans.append(runtime.borrow(on_host, nbytes, is_output))
                addresses.append(loans[-1].address)
        uploading = runtime.copy_queue.upload(copies[False])
        work(addresses)
        for loan in loans:
            loan.end()
        return runtime.copy_queue.download(copies[True], uploading)

    def _slot(self, transfer: Transfer, is_direct: bool, length: int) -> _StagingSlot:
        runtime, dtype, staging = self._runtime, transfer.elements.dtype, None
        if not is_direct:
            allocation = runtime.allocate_pinned(length * dtype.itemsize)
            staging = host_memory.view(allocation, allocation.address, (length,), dtype)
        needs_room = self.overlaps and transfer.home is None
        return _StagingSlot(
            staging, runtime.allocate(length * dtype.itemsize) if needs_room else None
        )

    def _landed(self) -> list[Pair]:
        """Waits for the oldest chunk, and gives what is still to be copied of it."""
        wait, landings = self._underway.popleft()
        wait()
        return [pair for elements, start, run in landings for pair in elements.paired(start, run)]
