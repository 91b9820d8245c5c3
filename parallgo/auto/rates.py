"""How quickly each device works on host arrays: measured once, and kept beside the kernels."""

import struct
import time
from collections.abc import Callable
from contextvars import Context
from typing import Any, NamedTuple

import numpy as np

from parallgo.base import kernel_cache
from parallgo.device import registry
from parallgo.device.protocol import Device

_STORED = struct.Struct("3d")
_COPIED_BYTES = 1 << 26
_ELEMENTS = {"cpu": 1 << 23, "gpu": 1 << 28}
_BUSY_OPERATIONS = 4 * 4 * 6 + 12


class Rates(NamedTuple):
    """The seconds of the smallest call; and what a second holds, transfers included."""

    latency: float
    bytes: float
    operations: float
    is_measured: bool = True


_GUESSES = {"cpu": Rates(5e-6, 3e10, 1e11, False), "gpu": Rates(1e-4, 1e10, 5e12, False)}
_known: dict[Device, Rates] = {}


def guess(kind: str) -> Rates:
    return _GUESSES[kind]


def of(device: Device) -> Rates:
    if device not in _known:
        stored = kernel_cache.load(_key(device))
        _known[device] = Rates(*_STORED.unpack(stored)) if stored else guess(device.kind)
    return _known[device]


def measure(device: Device) -> Rates:
    """Starts the device, and takes about a second."""
    # In a context of its own, since the rates that are kept are those of all the cores.
    return Context().run(_measure, device)


def _measure(device: Device) -> Rates:
    from parallgo.algorithms.moves import copy
    from parallgo.algorithms.reduce import transform_reduce

    x, out = np.ones((2, _COPIED_BYTES // 4), np.uint32)
    busy = range(_ELEMENTS[device.kind])
    _known[device] = rates = Rates(
        _seconds(lambda: copy(x[:4], out=out[:4], backend=device)),
        2 * x.nbytes / _seconds(lambda: copy(x, out=out, backend=device)),
        _BUSY_OPERATIONS
        * len(busy)
        / _seconds(lambda: transform_reduce(_busy, busy, backend=device)),
    )
    kernel_cache.store(_key(device), _STORED.pack(*rates[:3]))
    return rates


def _key(device: Device) -> tuple[object, ...]:
    """A GPU's transfers depend on the host too."""
    return ("rates", _STORED.format, device, registry.devices_of(registry.HOST))


def _busy(index: Any) -> Any:
    """With no loop, and in several chains, which a core overlaps as it does a real function's."""
    x = np.float32(np.int32(index) & 1)
    return _chain(x) + _chain(x + 1) + _chain(x + 2) + _chain(x + 3)


def _chain(x: Any) -> Any:
    return _cubic(_cubic(_cubic(_cubic(x))))


def _cubic(x: Any) -> Any:
    return ((x * 0.015625 + 0.03125) * x + 0.125) * x + 0.25


def _seconds(call: Callable[[], object]) -> float:
    def once() -> float:
        start = time.perf_counter()
        call()
        return time.perf_counter() - start

    return min(once() for _ in range(4))
