"""The transfer pipeline: copies chunks to a device and back, while it works on others."""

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

# The staging slots, and the bytes of each over all its arrays. Chunks that the host must first copy
# to page-locked memory are large, since each copy wakes its threads. Those that go direct are
# smaller, since the first and the last keep only one direction of the bus busy.
STAGED, DIRECT = (3, 3 << 24), (4, 1 << 24)
LEAST_SLOT_BYTES = 1 << 12
# A short transfer is cut too, so that its stages overlap, but not into less than this.
LEAST_OVERLAPPED_BYTES = 1 << 23
AMPLE_ROOM = 1 << 30

# A forked child takes a new one.
_locks = [RLock()]
system.after_fork(lambda: _locks.insert(0, RLock()))


class Elements(Protocol):
    """A transfer's host side. `address` is set if a device could take the bytes as they lie."""

    dtype: DType
    address: int | None

    def paired(self, start: int, run: NDArray[Any]) -> Iterable[Pair]:
        """Its own elements from `start` on, each slice beside its place in `run`."""


class Transfer(NamedTuple):
    elements: Elements
    is_output: bool
    # Its address on the device, if it lies there whole and not a chunk at a time.
    home: int | None = None


class _StagingSlot(NamedTuple):
    """The buffers for one chunk of one transfer."""

    staging: NDArray[Any] | None
    on_device: Allocation | None


class _InFlight(NamedTuple):
    wait: Wait
    # The downloads to unpack once it ends: into which elements, at which index, from which buffer.
    unpacking: list[tuple[Elements, int, NDArray[Any]]]


def room_in(pool: Pool) -> int:
    """The free bytes that staging slots may take. The rest is left for the kernels' scratch."""
    return (pool.limit - pool.stats().in_use) * 7 // 8


def exclusive_if_short(runtime: Runtime) -> AbstractContextManager[object]:
    """To be held while a pipeline is sized and run. Threads take turns if room is short."""
    pools = (runtime.pool, runtime.pool.pinned or host_memory.POOL)
    return _locks[0] if min(map(room_in, pools)) < AMPLE_ROOM else nullcontext()


def least_slot(room: int) -> int:
    return min(DIRECT[1], room // DIRECT[0])


class Pipeline:
    """Moves `size` elements of each transfer, in chunks of at most `capacity`."""

    def __init__(self, runtime: Runtime, transfers: Sequence[Transfer], size: int) -> None:
        self._runtime, self._transfers = runtime, transfers
        self._is_direct = [self._goes_direct(transfer.elements) for transfer in transfers]
        # A device that shares the host's cores has nothing to overlap.
        self.overlaps = bool(transfers) and not runtime.borrows
        self._slots: deque[list[_StagingSlot]] = deque()
        self._in_flight: deque[_InFlight] = deque()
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
        pools = [runtime.pool] if self.overlaps and not has_homes else []
        if is_staged:
            pools.append((self.overlaps and runtime.pool.pinned) or host_memory.POOL)
        room = min(map(room_in, pools), default=depth * wanted)
        if not self.overlaps:
            return 1, max(min(wanted, room), LEAST_SLOT_BYTES)
        nbytes = size * sum(transfer.elements.dtype.itemsize for transfer in self._transfers)
        wanted = min(wanted, max(nbytes // 4, LEAST_OVERLAPPED_BYTES))
        # The host's copies take the longest, so fewer chunks cost less than smaller ones.
        if is_staged and depth * wanted > room:
            depth -= 1
        return depth, max(min(wanted, room // depth), LEAST_SLOT_BYTES)

    @contextmanager
    def running(self, lengths: Sequence[int]) -> Iterator[None]:
        """Allocates slots with these lengths for the transfers. Ends by waiting for all chunks."""
        slots = [*zip(self._transfers, self._is_direct, lengths, strict=True)]
        self._slots += ([self._slot(*each) for each in slots] for _ in range(self._depth))
        # The pool's blocks may still be in use by work in flight.
        self._runtime.copy_queue.follow_kernels()
        try:
            yield
            while self._in_flight:
                copy_all(self._retire())
        except BaseException:
            # No memory may go back to its owner while the device could still touch it.
            self._runtime.copy_queue.download([])()
            raise
        finally:
            self._in_flight.clear()
            self._slots.clear()

    def send(self, windows: Sequence[range], work: Callable[[list[int]], None]) -> None:
        """Starts `work` on these elements of each transfer, with their addresses on the device."""
        self._slots.rotate(-1)
        each = [*zip(self._transfers, self._slots[-1], windows, strict=True)]
        pairs, unpacking = self._retire() if len(self._in_flight) == self._depth else [], []
        for (elements, is_output, _), (staging, _), window in each:
            if staging is not None and is_output:
                unpacking.append((elements, window.start, staging[: len(window)]))
            elif staging is not None:
                paired = elements.paired(window.start, staging[: len(window)])
                pairs += ((staged, own) for own, staged in paired)
        copy_all(pairs)
        self._in_flight.append(_InFlight(self._started(each, work), unpacking))
        if not self.overlaps:
            copy_all(self._retire())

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
        on_device = runtime.allocate(length * dtype.itemsize) if needs_room else None
        return _StagingSlot(staging, on_device)

    def _retire(self) -> list[Pair]:
        """Waits for the oldest chunk, and gives the host copies that its outputs still need."""
        wait, unpacking = self._in_flight.popleft()
        wait()
        return [pair for elements, start, run in unpacking for pair in elements.paired(start, run)]
