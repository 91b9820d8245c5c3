"""The public API, which the package takes over when one of its names is first used."""

from parallgo.algorithms.creation import arange, empty, empty_pinned, full, zeros
from parallgo.algorithms.explain import explain
from parallgo.algorithms.extremes import argmax, argmin, minmax
from parallgo.algorithms.moves import (
    adjacent_difference,
    copy,
    fill,
    gather,
    lower_bound,
    upper_bound,
)
from parallgo.algorithms.reduce import reduce, transform_reduce
from parallgo.algorithms.runs import reduce_by_key, run_length_encode, scan_by_key
from parallgo.algorithms.scan import scan, transform_scan
from parallgo.algorithms.search import (
    all_of,
    any_of,
    count_if,
    equal,
    find_if,
    inner_product,
    is_sorted,
    mismatch,
    none_of,
)
from parallgo.algorithms.segments import segmented_reduce, segmented_scan
from parallgo.algorithms.select import copy_if, partition, remove_if, unique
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
    "adjacent_difference",
    "all_of",
    "any_of",
    "arange",
    "argmax",
    "argmin",
    "backends",
    "copy",
    "copy_if",
    "count_if",
    "devices",
    "empty",
    "empty_pinned",
    "equal",
    "explain",
    "fill",
    "find_if",
    "full",
    "gather",
    "inner_product",
    "is_sorted",
    "lower_bound",
    "minmax",
    "mismatch",
    "none_of",
    "partition",
    "pool",
    "reduce",
    "reduce_by_key",
    "remove_if",
    "run_length_encode",
    "saxpy",
    "scan",
    "scan_by_key",
    "segmented_reduce",
    "segmented_scan",
    "synchronize",
    "to_device",
    "to_host",
    "transform",
    "transform_reduce",
    "transform_scan",
    "unique",
    "upper_bound",
    "use",
    "zeros",
]
