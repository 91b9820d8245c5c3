"""The result types of the public calls, kept apart so that the calls themselves pay nothing.

A call's first overloads are for the inputs whose result is known. Its last takes all others, and
gives the type of `out`, or else Any. A function may capture a device array, which moves the result
to that device, so a call that is given one adds `| Any`. The docstrings are the implementations'.
"""

from collections.abc import Callable
from typing import Any, TypeAlias, overload, type_check_only

import numpy as np
from numpy.typing import DTypeLike, NDArray
from typing_extensions import TypeVar

# Jedi exports only the names that are imported with `as`.
from parallgo.algorithms.arguments import Test
from parallgo.algorithms.creation import arange as arange
from parallgo.algorithms.creation import empty as empty
from parallgo.algorithms.creation import empty_pinned as empty_pinned
from parallgo.algorithms.creation import full as full
from parallgo.algorithms.creation import zeros as zeros
from parallgo.algorithms.explain import explain as explain
from parallgo.algorithms.fold import Operator
from parallgo.algorithms.search import all_of as all_of
from parallgo.algorithms.search import any_of as any_of
from parallgo.algorithms.search import equal as equal
from parallgo.algorithms.search import find_if as find_if
from parallgo.algorithms.search import is_sorted as is_sorted
from parallgo.algorithms.search import mismatch as mismatch
from parallgo.algorithms.search import none_of as none_of
from parallgo.algorithms.sort import Key
from parallgo.base.errors import BackendUnavailableError as BackendUnavailableError
from parallgo.base.errors import OperatorError as OperatorError
from parallgo.device.array import Array as Array
from parallgo.device.protocol import Device as Device
from parallgo.device.registry import BackendName
from parallgo.device.registry import backends as backends
from parallgo.device.registry import devices as devices
from parallgo.device.registry import pool as pool
from parallgo.device.registry import synchronize as synchronize
from parallgo.device.registry import use as use
from parallgo.transfer.pace import progress as progress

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

@type_check_only
class _Scalar(np.generic, Any):  # type: ignore[misc]
    """A NumPy scalar. Its dtype is not known here, so it may be used as any number."""

# The kind of array that a call is given, and gives back. Lists and ranges leave it at its default.
_Kind = TypeVar("_Kind", NDArray[Any], Array, default=NDArray[Any])
_Out = TypeVar("_Out", default=Any)
_Pair = TypeVar("_Pair", default=tuple[Any, Any])

_Input: TypeAlias = _Kind | list[Any] | range
_AnyInput: TypeAlias = NDArray[Any] | Array | list[Any] | range
_Number: TypeAlias = complex | np.generic

@overload
def reduce(
    x: _AnyInput,
    op: Operator = "sum",
    *,
    init: _Number | None = None,
    axis: None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    backend: BackendName = None,
) -> _Scalar: ...
@overload
def reduce(
    x: Any,
    op: Operator = "sum",
    *,
    init: Any = None,
    axis: int | tuple[int, ...] | None = None,
    dtype: DTypeLike | None = None,
    out: _Out | None = None,
    backend: BackendName = None,
) -> _Out: ...
@overload
def transform_reduce(
    f: Callable[..., _Number],
    *inputs: _AnyInput,
    op: Operator = "sum",
    init: _Number | None = None,
    axis: None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    backend: BackendName = None,
) -> _Scalar: ...
@overload
def transform_reduce(
    f: Callable[..., Any],
    *inputs: Any,
    op: Operator = "sum",
    init: Any = None,
    axis: int | tuple[int, ...] | None = None,
    dtype: DTypeLike | None = None,
    out: _Out | None = None,
    backend: BackendName = None,
) -> _Out: ...
@overload
def scan(
    x: _Input[_Kind],
    op: str = "sum",
    *,
    exclusive: bool = False,
    reverse: bool = False,
    init: _Number | None = None,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    backend: BackendName = None,
) -> _Kind: ...
@overload
def scan(
    x: _Input[_Kind],
    op: Operator = "sum",
    *,
    exclusive: bool = False,
    reverse: bool = False,
    init: _Number | None = None,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    backend: BackendName = None,
) -> _Kind | Any: ...
@overload
def scan(
    x: Any,
    op: Operator = "sum",
    *,
    exclusive: bool = False,
    reverse: bool = False,
    init: Any = None,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: _Out | None = None,
    backend: BackendName = None,
) -> _Out: ...
@overload
def transform_scan(
    f: Callable[..., _Number],
    *inputs: _Input[_Kind],
    op: Operator = "sum",
    exclusive: bool = False,
    reverse: bool = False,
    init: _Number | None = None,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    backend: BackendName = None,
) -> _Kind | Any: ...
@overload
def transform_scan(
    f: Callable[..., Any],
    *inputs: Any,
    op: Operator = "sum",
    exclusive: bool = False,
    reverse: bool = False,
    init: Any = None,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: _Out | None = None,
    backend: BackendName = None,
) -> _Out: ...
@overload
def transform(
    f: Callable[..., _Number],
    *inputs: _Input[_Kind],
    dtype: DTypeLike | None = None,
    out: None = None,
    backend: BackendName = None,
) -> _Kind | Any: ...
@overload
def transform(
    f: Callable[..., Any],
    *inputs: Any,
    dtype: DTypeLike | None = None,
    out: _Out | None = None,
    backend: BackendName = None,
) -> _Out: ...
@overload
def saxpy(  # type: ignore[overload-overlap]
    a: _Number, x: _Input[_Kind], y: _Input[_Kind], *, out: None = None, backend: BackendName = None
) -> _Kind: ...
@overload
def saxpy(
    a: _Number | _Input[_Kind],
    x: _Input[_Kind],
    y: _Number | _Input[_Kind],
    *,
    out: None = None,
    backend: BackendName = None,
) -> _Kind: ...
@overload
def saxpy(
    a: Any, x: Any, y: Any, *, out: _Out | None = None, backend: BackendName = None
) -> _Out: ...
@overload
def argmin(
    x: _AnyInput, *, axis: None = None, out: None = None, backend: BackendName = None
) -> np.int64: ...
@overload
def argmin(
    x: Any, *, axis: int | None = None, out: _Out | None = None, backend: BackendName = None
) -> _Out: ...
@overload
def argmax(
    x: _AnyInput, *, axis: None = None, out: None = None, backend: BackendName = None
) -> np.int64: ...
@overload
def argmax(
    x: Any, *, axis: int | None = None, out: _Out | None = None, backend: BackendName = None
) -> _Out: ...
@overload
def minmax(
    x: _AnyInput, *, axis: None = None, out: None = None, backend: BackendName = None
) -> tuple[_Scalar, _Scalar]: ...
@overload
def minmax(
    x: Any,
    *,
    axis: int | tuple[int, ...] | None = None,
    out: _Pair | None = None,
    backend: BackendName = None,
) -> _Pair: ...
@overload
def count_if(x: _AnyInput, pred: Test, *, backend: BackendName = None) -> np.int64: ...
@overload
def count_if(x: Any, pred: Test, *, backend: BackendName = None) -> Any: ...
@overload
def inner_product(
    a: _AnyInput,
    b: _AnyInput,
    *,
    dtype: DTypeLike | None = None,
    out: None = None,
    backend: BackendName = None,
) -> _Scalar: ...
@overload
def inner_product(
    a: Any,
    b: Any,
    *,
    dtype: DTypeLike | None = None,
    out: _Out | None = None,
    backend: BackendName = None,
) -> _Out: ...
@overload
def copy_if(
    x: _Input[_Kind],
    pred: Test,
    *,
    stencil: _Input[_Kind] | None = None,
    out: None = None,
    backend: BackendName = None,
) -> _Kind | Any: ...
@overload
def copy_if(
    x: Any, pred: Test, *, stencil: Any = None, out: _Out | None = None, backend: BackendName = None
) -> _Out: ...
@overload
def remove_if(
    x: _Input[_Kind],
    pred: Test,
    *,
    stencil: _Input[_Kind] | None = None,
    out: None = None,
    backend: BackendName = None,
) -> _Kind | Any: ...
@overload
def remove_if(
    x: Any, pred: Test, *, stencil: Any = None, out: _Out | None = None, backend: BackendName = None
) -> _Out: ...
@overload
def partition(
    x: _Input[_Kind], pred: Test, *, out: None = None, backend: BackendName = None
) -> tuple[_Kind | Any, np.int64]: ...
@overload
def partition(
    x: Any, pred: Test, *, out: _Out | None = None, backend: BackendName = None
) -> tuple[_Out, np.int64]: ...
@overload
def unique(x: _Input[_Kind], *, out: None = None, backend: BackendName = None) -> _Kind: ...
@overload
def unique(x: Any, *, out: _Out | None = None, backend: BackendName = None) -> _Out: ...
@overload
def adjacent_difference(
    x: _Input[_Kind],
    op: Callable[[Any, Any], Any] | None = None,
    *,
    out: None = None,
    backend: BackendName = None,
) -> _Kind | Any: ...
@overload
def adjacent_difference(
    x: Any,
    op: Callable[[Any, Any], Any] | None = None,
    *,
    out: _Out | None = None,
    backend: BackendName = None,
) -> _Out: ...
@overload
def reduce_by_key(
    keys: _Input[_Kind],
    values: _Input[_Kind],
    op: Operator = "sum",
    *,
    init: _Number | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    backend: BackendName = None,
) -> tuple[_Kind | Any, _Kind | Any]: ...
@overload
def reduce_by_key(
    keys: Any,
    values: Any,
    op: Operator = "sum",
    *,
    init: Any = None,
    dtype: DTypeLike | None = None,
    out: _Pair | None = None,
    backend: BackendName = None,
) -> _Pair: ...
@overload
def scan_by_key(
    keys: _Input[_Kind],
    values: _Input[_Kind],
    op: Operator = "sum",
    *,
    exclusive: bool = False,
    init: _Number | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    backend: BackendName = None,
) -> _Kind | Any: ...
@overload
def scan_by_key(
    keys: Any,
    values: Any,
    op: Operator = "sum",
    *,
    exclusive: bool = False,
    init: Any = None,
    dtype: DTypeLike | None = None,
    out: _Out | None = None,
    backend: BackendName = None,
) -> _Out: ...
@overload
def run_length_encode(
    x: _Input[_Kind], *, out: None = None, backend: BackendName = None
) -> tuple[_Kind, _Kind]: ...
@overload
def run_length_encode(
    x: Any, *, out: _Pair | None = None, backend: BackendName = None
) -> _Pair: ...
@overload
def segmented_reduce(
    x: _Input[_Kind],
    offsets: _Input[_Kind],
    op: Operator = "sum",
    *,
    init: _Number | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    backend: BackendName = None,
) -> _Kind | Any: ...
@overload
def segmented_reduce(
    x: Any,
    offsets: Any,
    op: Operator = "sum",
    *,
    init: Any = None,
    dtype: DTypeLike | None = None,
    out: _Out | None = None,
    backend: BackendName = None,
) -> _Out: ...
@overload
def segmented_scan(
    x: _Input[_Kind],
    offsets: _Input[_Kind],
    op: Operator = "sum",
    *,
    exclusive: bool = False,
    init: _Number | None = None,
    dtype: DTypeLike | None = None,
    out: None = None,
    backend: BackendName = None,
) -> _Kind | Any: ...
@overload
def segmented_scan(
    x: Any,
    offsets: Any,
    op: Operator = "sum",
    *,
    exclusive: bool = False,
    init: Any = None,
    dtype: DTypeLike | None = None,
    out: _Out | None = None,
    backend: BackendName = None,
) -> _Out: ...
@overload
def sort(
    x: _Input[_Kind],
    *,
    key: None = None,
    reverse: bool = False,
    out: None = None,
    backend: BackendName = None,
) -> _Kind: ...
@overload
def sort(
    x: _Input[_Kind],
    *,
    key: Key = None,
    reverse: bool = False,
    out: None = None,
    backend: BackendName = None,
) -> _Kind | Any: ...
@overload
def sort(
    x: Any,
    *,
    key: Key = None,
    reverse: bool = False,
    out: _Out | None = None,
    backend: BackendName = None,
) -> _Out: ...
@overload
def argsort(
    x: _Input[_Kind],
    *,
    key: Key = None,
    reverse: bool = False,
    out: None = None,
    backend: BackendName = None,
) -> _Kind | Any: ...
@overload
def argsort(
    x: Any,
    *,
    key: Key = None,
    reverse: bool = False,
    out: _Out | None = None,
    backend: BackendName = None,
) -> _Out: ...
@overload
def sort_by_key(
    keys: _Input[_Kind],
    values: _Input[_Kind],
    *,
    key: Key = None,
    reverse: bool = False,
    out: None = None,
    backend: BackendName = None,
) -> tuple[_Kind | Any, _Kind | Any]: ...
@overload
def sort_by_key(
    keys: Any,
    values: Any,
    *,
    key: Key = None,
    reverse: bool = False,
    out: _Pair | None = None,
    backend: BackendName = None,
) -> _Pair: ...
@overload
def merge(
    a: _Input[_Kind], b: _Input[_Kind], *, out: None = None, backend: BackendName = None
) -> _Kind: ...
@overload
def merge(a: Any, b: Any, *, out: _Out | None = None, backend: BackendName = None) -> _Out: ...
@overload
def set_union(
    a: _Input[_Kind], b: _Input[_Kind], *, out: None = None, backend: BackendName = None
) -> _Kind: ...
@overload
def set_union(a: Any, b: Any, *, out: _Out | None = None, backend: BackendName = None) -> _Out: ...
@overload
def set_intersection(
    a: _Input[_Kind], b: _Input[_Kind], *, out: None = None, backend: BackendName = None
) -> _Kind: ...
@overload
def set_intersection(
    a: Any, b: Any, *, out: _Out | None = None, backend: BackendName = None
) -> _Out: ...
@overload
def set_difference(
    a: _Input[_Kind], b: _Input[_Kind], *, out: None = None, backend: BackendName = None
) -> _Kind: ...
@overload
def set_difference(
    a: Any, b: Any, *, out: _Out | None = None, backend: BackendName = None
) -> _Out: ...
@overload
def set_symmetric_difference(
    a: _Input[_Kind], b: _Input[_Kind], *, out: None = None, backend: BackendName = None
) -> _Kind: ...
@overload
def set_symmetric_difference(
    a: Any, b: Any, *, out: _Out | None = None, backend: BackendName = None
) -> _Out: ...
@overload
def lower_bound(
    sorted: _AnyInput, values: _Number, *, out: None = None, backend: BackendName = None
) -> np.int64: ...
@overload
def lower_bound(
    sorted: _Input[_Kind], values: _Input[_Kind], *, out: None = None, backend: BackendName = None
) -> _Kind: ...
@overload
def lower_bound(
    sorted: Any, values: Any, *, out: _Out | None = None, backend: BackendName = None
) -> _Out: ...
@overload
def upper_bound(
    sorted: _AnyInput, values: _Number, *, out: None = None, backend: BackendName = None
) -> np.int64: ...
@overload
def upper_bound(
    sorted: _Input[_Kind], values: _Input[_Kind], *, out: None = None, backend: BackendName = None
) -> _Kind: ...
@overload
def upper_bound(
    sorted: Any, values: Any, *, out: _Out | None = None, backend: BackendName = None
) -> _Out: ...
@overload
def copy(x: _Input[_Kind], *, out: None = None, backend: BackendName = None) -> _Kind: ...
@overload
def copy(x: Any, *, out: _Out | None = None, backend: BackendName = None) -> _Out: ...
@overload
def gather(
    x: _Input[_Kind], indices: _Input[_Kind], *, out: None = None, backend: BackendName = None
) -> _Kind: ...
@overload
def gather(
    x: Any, indices: Any, *, out: _Out | None = None, backend: BackendName = None
) -> _Out: ...
@overload
def histogram(
    x: _Input[_Kind],
    bins: int | _Input[_Kind] = 10,
    *,
    range: Any = None,
    out: None = None,
    backend: BackendName = None,
) -> tuple[_Kind, _Kind]: ...
@overload
def histogram(
    x: Any,
    bins: Any = 10,
    *,
    range: Any = None,
    out: _Pair | None = None,
    backend: BackendName = None,
) -> _Pair: ...
def fill(x: _Out, value: Any, *, backend: BackendName = None) -> _Out: ...
def scatter(values: Any, indices: Any, out: _Out, *, backend: BackendName = None) -> _Out: ...
@overload
def to_device(x: tuple[Any, ...], backend: BackendName = None) -> Any: ...
@overload
def to_device(x: Any, backend: BackendName = None) -> Array: ...
@overload
def to_host(a: tuple[Any, ...]) -> Any: ...
@overload
def to_host(a: Any) -> NDArray[Any]: ...
