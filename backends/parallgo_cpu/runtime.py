"""The host as a device. Every call has finished when it returns."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallgo.base.recording import PENDING, recorded
from parallgo.device.protocol import Copy, Device, Layout, Loan, Program, Runtime, Wait
from parallgo.ir.kernel import Kernel
from parallgo.ir.primitives import Accumulate, Scatter, SegmentedSort, Select, Sort
from parallgo.memory import host_memory
from parallgo.memory.host_memory import HostReadback, address_of
from parallgo.memory.pooling import Allocation
from parallgo_cpu import replay
from parallgo_cpu.accumulate import CpuAccumulate
from parallgo_cpu.entry import NativeCall
from parallgo_cpu.program import CpuProgram
from parallgo_cpu.radix_select import CpuSelect
from parallgo_cpu.scatter import CpuScatter
from parallgo_cpu.selection import CpuSelection, is_selection
from parallgo_cpu.sorting.program import CpuSort
from parallgo_cpu.sorting.segments import CpuSegmentedSort

_MEMMOVE = ctypes.cast(ctypes.memmove, ctypes.c_void_p).value or 0
_PROGRAMS: dict[type, Callable[[Kernel], Program]] = {
    Select: CpuSelect,
    Sort: CpuSort,
    SegmentedSort: CpuSegmentedSort,
    Accumulate: CpuAccumulate,
    Scatter: CpuScatter,
}


class _HostCopyQueue:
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
    copy_queue = _HostCopyQueue()
    pool = host_memory.POOL
    new_block = staticmethod(host_memory.new_block)
    replayer, skipping = staticmethod(replay.replayer), staticmethod(replay.skipping)
    dlpack_device = (1, 0)

    def __init__(self, device: Device) -> None:
        self.device = device
        self._readbacks: list[HostReadback] = []

    def compile(self, kernel: Kernel) -> Program:
        usual = CpuSelection if is_selection(kernel) else CpuProgram
        return _PROGRAMS.get(type(kernel.primitive), usual)(kernel)

    def allocate_pinned(self, nbytes: int) -> Allocation:
        # Nothing is transferred to the host's own cores, so there is nothing to lock pages for.
        return self.allocate(nbytes)

    def borrow(self, address: int, nbytes: int, is_written: bool) -> Loan:
        return Loan(address, lambda: None)

    def readback(self) -> HostReadback:
        try:
            return self._readbacks.pop()
        except IndexError:
            memory = np.empty(HostReadback.SIZE, np.uint8)
            return HostReadback(self._readbacks, memory, address_of(memory))

    def copy(self, target: int, source: int, nbytes: int) -> None:
        if not (PENDING and recorded(NativeCall(_MEMMOVE, (target, source, nbytes)))):
            ctypes.memmove(target, source, nbytes)

    def synchronize(self) -> None:
        pass

    def export(self, layout: Layout, address: int, owner: Any) -> NDArray[Any]:
        return host_memory.view(owner, address, layout.shape, layout.dtype, layout.strides)
