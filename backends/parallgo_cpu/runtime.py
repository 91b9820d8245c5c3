"""The host as a device. Every call has finished when it returns."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallgo import host_memory
from parallgo.array import Array
from parallgo.backend import Copy, Device, Loan, Program, Runtime, Wait
from parallgo.host_memory import HostMailbox, address_of
from parallgo.kernel import Kernel
from parallgo.pooling import Lease, Supply
from parallgo_cpu.program import CpuProgram
from parallgo_cpu.sorting.program import SortProgram
from parallgo_cpu.tally import TallyProgram

_PROGRAMS: dict[str, Callable[[Kernel], Program]] = {"sort": SortProgram, "tally": TallyProgram}


class _HostBus:
    def is_pinned(self, address: int) -> bool:
        return True

    def follow_kernels(self) -> None:
        pass

    def upload(self, copies: Sequence[Copy]) -> None:
        for on_device, on_host, nbytes in copies:
            ctypes.memmove(on_device, on_host, nbytes)

    def download(self, copies: Sequence[Copy], kept: object = None) -> Wait:
        for on_device, on_host, nbytes in copies:
            ctypes.memmove(on_host, on_device, nbytes)
        return lambda: None


class CpuRuntime(Runtime):
    is_host = borrows = True
    bus = _HostBus()
    pool = host_memory.POOL
    dlpack_device = (1, 0)

    def __init__(self, device: Device) -> None:
        self.device = device
        self._mailboxes: list[HostMailbox] = []

    def compile(self, kernel: Kernel) -> Program:
        return _PROGRAMS.get(kernel.primitive, CpuProgram)(kernel)

    def new_block(self, nbytes: int) -> tuple[Any, int]:
        return host_memory.new_block(nbytes)

    def supply(self, nbytes: int) -> Supply:
        return host_memory.supply(nbytes)

    def allocate_pinned(self, nbytes: int) -> Lease:
        # Nothing is transferred to the host's own cores, so there is nothing to lock pages for.
        return self.allocate(nbytes)

    def borrow(self, address: int, nbytes: int, is_written: bool) -> Loan:
        return Loan(address, lambda: None)

    def mailbox(self) -> HostMailbox:
        try:
            return self._mailboxes.pop()
        except IndexError:
            memory = np.empty(HostMailbox.SIZE, np.uint8)
            return HostMailbox(self._mailboxes, memory, address_of(memory))

    def upload(self, target: int, source: NDArray[Any]) -> None:
        self.copy(target, address_of(source), source.nbytes)

    def download(self, target: NDArray[Any], source: int) -> None:
        self.copy(address_of(target), source, target.nbytes)

    def copy(self, target: int, source: int, nbytes: int) -> None:
        ctypes.memmove(target, source, nbytes)

    def synchronize(self) -> None:
        pass

    def export(self, array: Array) -> NDArray[Any]:
        layout = array._layout
        return host_memory.view(array, array._address, layout.shape, layout.dtype, layout.strides)
