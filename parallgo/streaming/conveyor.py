"""Carries pieces of host arrays to a device and back, while it works on others."""

from collections import deque
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, Self

from numpy.typing import NDArray

from parallgo import host_memory
from parallgo.backend import Copy, Runtime, Wait
from parallgo.dtypes import DType
from parallgo.pooling import Lease, Pool

# One is filled, one is on its way up, one on its way down, and one is emptied.
SLOTS = 4
# Over all of its arrays. Much less, and Python's time for a piece would pass the bus's.
SLOT_BYTES = 1 << 25
LEAST_SLOT_BYTES = 1 << 12
# A short transfer is cut too, so that its steps overlap, but into no less than this.
LEAST_OVERLAPPED_BYTES = 1 << 22


class Elements(Protocol):
    """The host's side of a cargo. `address` is set if a device could take the bytes as they lie."""

    dtype: DType
    address: int | None

    def read(self, start: int, target: NDArray[Any]) -> None:
        raise TypeError("these elements are only written")

    def write(self, start: int, source: NDArray[Any]) -> None: ...


class Cargo(NamedTuple):
    elements: Elements
    is_output: bool
    # Where all of it lies on the device, if not only a piece at a time.
    home: int | None = None


class _Berth(NamedTuple):
    """One cargo's room in one slot."""

    staging: NDArray[Any] | None
    on_device: Lease | None


class _Underway(NamedTuple):
    wait: Wait
    # What is to be written, where, and from what.
    landings: list[tuple[Elements, int, NDArray[Any]]]


def room_in(pool: Pool) -> int:
    """What the slots may take. The rest is for the kernels' scratch."""
    return (pool.limit - pool.stats().in_use) * 7 // 8


def least_slot(runtime: Runtime) -> int:
    """The bytes of a slot in a pool that is half full."""
    return min(SLOT_BYTES, runtime.pool.limit // 2 // SLOTS)


class Conveyor:
    """`capacity` is the most elements of a piece. Leaving it waits for all that was sent."""

    def __init__(self, runtime: Runtime, cargoes: Sequence[Cargo], size: int) -> None:
        self._runtime, self._cargoes = runtime, cargoes
        self._is_direct = [self._goes_direct(cargo.elements) for cargo in cargoes]
        # A device that shares the host's cores has nothing to overlap.
        self.overlaps = bool(cargoes) and not runtime.borrows
        self._slots: deque[list[_Berth]] = deque()
        self._underway: deque[_Underway] = deque()
        self._depth = SLOTS if self.overlaps else 1
        self.capacity = self._capacity(size)
        self._lengths = [self.capacity] * len(cargoes)

    def _goes_direct(self, elements: Elements) -> bool:
        address, runtime = elements.address, self._runtime
        return address is not None and (runtime.borrows or runtime.bus.is_pinned(address))

    def _capacity(self, size: int) -> int:
        runtime, widths = self._runtime, [cargo.elements.dtype.itemsize for cargo in self._cargoes]
        has_homes = any(cargo.home for cargo in self._cargoes)
        is_in_place = runtime.borrows and all(self._is_direct) and not has_homes
        rooms = [] if is_in_place or not widths else [SLOT_BYTES * self._depth]
        if not all(self._is_direct):
            rooms.append(room_in((self.overlaps and runtime.pool.pinned) or host_memory.POOL))
        if self.overlaps:
            rooms.append(SLOTS * max(size * sum(widths) // 8, LEAST_OVERLAPPED_BYTES))
            rooms += [room_in(runtime.pool)] * (not has_homes)
        fitting = [max(room // self._depth, LEAST_SLOT_BYTES) // sum(widths) for room in rooms]
        most = min([*fitting, *(runtime.largest_block // width for width in widths)], default=size)
        # A power of two, so that each piece is a whole subtree.
        return size if size <= most else 1 << most.bit_length() - 1

    def reserve(self, lengths: Sequence[int]) -> None:
        """The most elements that a piece will have of each cargo."""
        self._lengths = list(lengths)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        try:
            while self._underway and not kind:
                self._land()
        finally:
            if kind or self._underway:
                # No memory may go back to its owner while the device could still touch it.
                self._runtime.bus.download([])()

    def send(self, windows: Sequence[range], work: Callable[[list[int]], None]) -> None:
        """Starts `work` on these elements of each cargo, with their addresses on the device."""
        runtime, slot = self._runtime, self._free_slot()
        copies: tuple[list[Copy], list[Copy]] = ([], [])
        addresses, landings, loans = [], [], []
        for (elements, is_output, home), berth, window in zip(
            self._cargoes, slot, windows, strict=True
        ):
            width = elements.dtype.itemsize
            offset, nbytes = window.start * width, len(window) * width
            if berth.staging is None:
                on_host = (elements.address or 0) + offset
            else:
                on_host = host_memory.address_of(staged := berth.staging[: len(window)])
                if is_output:
                    landings.append((elements, window.start, staged))
                else:
                    elements.read(window.start, staged)
            if not nbytes:
                addresses.append(0)
            elif room := berth.on_device.address if berth.on_device else home and home + offset:
                copies[is_output].append(Copy(room, on_host, nbytes))
                addresses.append(room)
            else:
                loans.append(runtime.borrow(on_host, nbytes, is_output))
                addresses.append(loans[-1].address)
        uploading = runtime.bus.upload(copies[False])
        work(addresses)
        for loan in loans:
            loan.end()
        self._underway.append(_Underway(runtime.bus.download(copies[True], uploading), landings))
        if not self.overlaps:
            self._land()

    def _free_slot(self) -> list[_Berth]:
        if len(self._slots) < self._depth:
            each = zip(self._cargoes, self._is_direct, self._lengths, strict=True)
            self._slots.append([self._berth(*arguments) for arguments in each])
            # The pool's blocks may still be in use by work in flight.
            self._runtime.bus.follow_kernels()
        else:
            if len(self._underway) == self._depth:
                self._land()
            self._slots.rotate(-1)
        return self._slots[-1]

    def _berth(self, cargo: Cargo, is_direct: bool, length: int) -> _Berth:
        runtime, dtype, staging = self._runtime, cargo.elements.dtype, None
        if not is_direct:
            lease = runtime.allocate_pinned(length * dtype.itemsize)
            staging = host_memory.view(lease, lease.address, (length,), dtype)
        needs_room = self.overlaps and cargo.home is None
        return _Berth(staging, runtime.allocate(length * dtype.itemsize) if needs_room else None)

    def _land(self) -> None:
        wait, landings = self._underway[0]
        wait()
        for elements, start, staged in landings:
            elements.write(start, staged)
        self._underway.popleft()
