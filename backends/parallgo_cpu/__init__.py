"""The cpu backend: explicit vector loops through Numba's LLVM, on a team of its own threads."""

import llvmlite.binding as llvm

from parallgo.backend import Device, Runtime
from parallgo_cpu import team
from parallgo_cpu.runtime import CpuRuntime


def devices() -> list[Device]:
    return [Device("cpu:0", "cpu", f"{llvm.get_host_cpu_name()}, {team.THREADS} threads", "cpu")]


def start(device: Device) -> Runtime:
    return CpuRuntime(device)
