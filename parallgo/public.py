"""The public API: every name that is imported here is a name of the package."""

# ruff: noqa: F401

import parallgo.algorithms.array_methods as _array_methods
import parallgo.random as random
from parallgo.algorithms.bounds import lower_bound, upper_bound
from parallgo.algorithms.creation import (
    arange,
    empty,
    empty_like,
    empty_pinned,
    full,
    full_like,
    zeros,
    zeros_like,
)
from parallgo.algorithms.explain import explain
from parallgo.algorithms.extremes import argmax, argmin, minmax
from parallgo.algorithms.groups import group_reduce
from parallgo.algorithms.histogram import histogram
from parallgo.algorithms.lazy import lazy
from parallgo.algorithms.merge import (
    merge,
    set_difference,
    set_intersection,
    set_symmetric_difference,
    set_union,
)
from parallgo.algorithms.moves import adjacent_difference, fill, gather
from parallgo.algorithms.order_statistics import kth_value, top_k
from parallgo.algorithms.reduce import inner_product, reduce, transform_reduce
from parallgo.algorithms.repeat import repeat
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
from parallgo.algorithms.segmented_sort import segmented_sort
from parallgo.algorithms.segments import segmented_reduce, segmented_scan
from parallgo.algorithms.select import copy_if, partition, remove_if, unique
from parallgo.algorithms.shuffle import shuffle
from parallgo.algorithms.sort import argsort, sort, sort_by_key
from parallgo.algorithms.transfer import to_device, to_host
from parallgo.algorithms.transform import copy, saxpy, transform
from parallgo.algorithms.windows import window_reduce
from parallgo.base.errors import BackendUnavailableError, OperatorError
from parallgo.device.array import Array
from parallgo.device.protocol import Device
from parallgo.device.registry import backends, devices, pool, synchronize, use
from parallgo.dispatch.record import record
from parallgo.planning.lazy import Lazy
from parallgo.transfer.pace import progress
