"""How quickly each device works on host arrays: measured once, and kept beside the kernels."""

import struct
import timeit
from contextvars import Context
from typing import Any, NamedTuple

import numpy as np

from parallgo.base import kernel_cache
from parallgo.device import registry
from parallgo.device.protocol import Device
from parallgo.frontend.capture import capture
from parallgo.frontend.elements import members
from parallgo.ir.graph import Node
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Reduce
from parallgo.lowering.expression import Mapped, Source, element_of
from parallgo.lowering.spec import copy_spec, fold_spec
from parallgo.memory.host_memory import address_of
from parallgo.planning.algorithm import Algorithm, Streaming, algorithm
from parallgo.planning.call import Call
from parallgo.planning.codegen import function_lines
from parallgo.planning.operands import outline
from parallgo.planning.symbolic import Trace

_STORED = struct.Struct("3d")
_COPIED_BYTES = 1 << 26
_ELEMENTS = {"cpu": 1 << 23, "gpu": 1 << 28}
_BUSY_OPERATIONS = 4 * 4 * 6 + 12


class Rates(NamedTuple):
    """The seconds of the smallest call; then bytes and operations a second, with transfers."""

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
    x, out = np.ones((2, _COPIED_BYTES // 4), np.uint32)
    busy = range(_ELEMENTS[device.kind])
    _known[device] = rates = Rates(
        _seconds(device, _copy, out[:4], x[:4]),
        2 * x.nbytes / _seconds(device, _copy, out, x),
        _BUSY_OPERATIONS * len(busy) / _seconds(device, _busy_sum, None, busy),
    )
    kernel_cache.store(_key(device), _STORED.pack(*rates[:3]))
    return rates


@algorithm(Streaming.ALWAYS)
def _copy(call: Call, x: Source) -> None:
    writes = call.results.declare(call.shape(x), x.dtype)
    call.launch(copy_spec(x), flat(*call.shape(x)), call.views(x), writes)


@algorithm(Streaming.ALWAYS)
def _busy_sum(call: Call, x: Source) -> None:
    (term,) = members(element_of(Mapped(capture(_busy, []), (x,))))
    call.reduced(fold_spec(Reduce, term, Node.__add__), call.shape(x)[0], call.views(x))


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


def _seconds(device: Device, work: Algorithm, *values: Any) -> float:
    """The best of four calls. They are planned here, since the plan cache lies above this layer."""
    trace, runtime = Trace(outline([*values])[1]), registry.runtime(device)
    lines = function_lines(trace, Call(work, (), [*values], lambda _: runtime, trace).plan)
    sizes = [*trace.sizes]
    plan = trace.template([*lines, "return plan"])(*sizes)
    assert plan
    addresses = [address_of(value) if type(value) is np.ndarray else 0 for value in values]
    return min(timeit.repeat(lambda: plan([*values], [*addresses]), number=1, repeat=4))
