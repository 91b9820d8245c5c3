"""The public API, which the package takes over when one of its names is first used."""

from parallgo.algorithms.bounds import lower_bound, upper_bound
from parallgo.algorithms.creation import arange, empty, empty_pinned, full, zeros
from parallgo.algorithms.explain import explain
from parallgo.algorithms.extremes import argmax, argmin, minmax
from parallgo.algorithms.histogram import histogram
from parallgo.algorithms.merge import (
    merge,
    set_difference,
    set_intersection,
    set_symmetric_difference,
    set_union,
)
from parallgo.algorithms.moves import adjacent_difference, copy, fill, gather
from parallgo.algorithms.reduce import inner_product, reduce, transform_reduce
from parallgo.algorithms.runs import reduce_by_key, run_length_encode, scan_by_key
from parallgo.algorithms.scan import scan, transform_scan
from parallgo.algorithms.scatter import scatter
from parallgo.algorithms.search import (
    all_of,
    any_of,
    count_if,
    equal,
    find_if,
    is_sorted,
    mismatch,
    none_of,
)
from parallgo.algorithms.segments import segmented_reduce, segmented_scan
from parallgo.algorithms.select import copy_if, partition, remove_if, unique
from parallgo.algorithms.sort import argsort, sort, sort_by_key
from parallgo.algorithms.transfer import to_device, to_host
from parallgo.algorithms.transform import saxpy, transform
from parallgo.base.errors import BackendUnavailableError, OperatorError
from parallgo.device.array import Array
from parallgo.device.protocol import Device
from parallgo.device.registry import backends, devices, pool, synchronize, use
from parallgo.transfer.pace import progress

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
    "argsort",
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
    "histogram",
    "inner_product",
    "is_sorted",
    "lower_bound",
    "merge",
    "minmax",
    "mismatch",
    "none_of",
    "partition",
    "pool",
    "progress",
    "reduce",
    "reduce_by_key",
    "remove_if",
    "run_length_encode",
    "saxpy",
    "scan",
    "scan_by_key",
    "scatter",
    "segmented_reduce",
    "segmented_scan",
    "set_difference",
    "set_intersection",
    "set_symmetric_difference",
    "set_union",
    "sort",
    "sort_by_key",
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
