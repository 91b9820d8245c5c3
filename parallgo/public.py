"""The public API, which the package takes over when one of its names is first used."""

from parallgo.algorithms.creation import arange, empty, empty_pinned, full, zeros
from parallgo.algorithms.explain import explain
from parallgo.algorithms.reduce import reduce, transform_reduce
from parallgo.algorithms.scan import scan, transform_scan
from parallgo.algorithms.transfer import to_device, to_host
from parallgo.algorithms.transform import saxpy, transform
from parallgo.array import Array
from parallgo.backend import Device
from parallgo.errors import BackendUnavailableError, OperatorError
from parallgo.registry import backends, devices, pool, synchronize, use

__all__ = [
    "Array",
    "BackendUnavailableError",
    "Device",
    "OperatorError",
    "arange",
    "backends",
    "devices",
    "empty",
    "empty_pinned",
    "explain",
    "full",
    "pool",
    "reduce",
    "saxpy",
    "scan",
    "synchronize",
    "to_device",
    "to_host",
    "transform",
    "transform_reduce",
    "transform_scan",
    "use",
    "zeros",
]
