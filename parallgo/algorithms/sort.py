"""Stable radix sorts. Arrays become dense columns, sorted by each word of the key, last first."""

import operator
from collections.abc import Callable, Sequence
from functools import cmp_to_key, partial
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from parallgo.algorithms import ordering
from parallgo.algorithms.arguments import Result, ResultPair, length_of
from parallgo.algorithms.rows import Rows, gathering, is_flat, row_shapes, rows_of, with_writes
from parallgo.algorithms.select import counter
from parallgo.base import dtypes
from parallgo.base.dtypes import INT64, DType
from parallgo.base.errors import OperatorError
from parallgo.device.layout import View
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.capture import Signature, capture
from parallgo.frontend.elements import from_nodes, members
from parallgo.frontend.values import Strong
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Sort
from parallgo.lowering.expression import Input, Mapped, Source, element_of, sources, types_of
from parallgo.lowering.spec import KernelSpec, copy_spec, map_spec
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call
from parallgo.planning.outs import require_range

Key: TypeAlias = Callable[[Any], Any] | None

_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, np.less, np.greater)
_WRAPPED_COMPARISON = type(cmp_to_key(operator.sub))


class Sortable(NamedTuple):
    """An array to be sorted, and where it goes; None if it is needed only as a key."""

    source: Source
    target: View | None


class _Columns(NamedTuple):
    """An array as the sort moves it: itself, or the two parts of its complex128 numbers."""

    dtype: DType
    parts: tuple[Source, ...]

    def element(self) -> Strong:
        return Strong(self.dtype, members(element_of(self.parts)))


def sort(
    x: Any, *, key: Key = None, reverse: bool = False, out: Any = None, backend: BackendName = None
) -> Result:
    """`x` in the order of its elements, or of `key` of each. Stable, and with every NaN last.

    Examples:
        >>> pg.sort([3, 1, 4])
        array([1, 3, 4])
        >>> pg.sort([3, -1, 2, 1], key=abs, reverse=True)
        array([ 3,  2, -1,  1])
    """
    operands = [out, x]
    return run(_sort, _order(key, reverse, operands), operands, backend)


def argsort(
    x: Any, *, key: Key = None, reverse: bool = False, out: Any = None, backend: BackendName = None
) -> Result:
    """The indices of the elements of `x`, in the order that `sort` gives those.

    Examples:
        >>> pg.argsort([3, 1, 4, 1])
        array([1, 3, 0, 2])
    """
    operands = [out, x]
    return run(_argsort, _order(key, reverse, operands), operands, backend)


def sort_by_key(
    keys: Any,
    values: Any,
    *,
    key: Key = None,
    reverse: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> ResultPair:
    """The sorted `keys`, and `values` in the same order. Those may have rows.

    Examples:
        >>> pg.sort_by_key([2026, 1999, 2026], [7, 8, 9])
        (array([1999, 2026, 2026]), array([8, 7, 9]))
    """
    operands = [out, keys, values]
    return run(_sort_by_key, _order(key, reverse, operands), operands, backend)


def _order(key: Key, reverse: bool, operands: list[Any]) -> tuple[Signature, bool]:
    if not (key is None or callable(key)):
        raise TypeError(f"key must be a function of one element, not {type(key).__name__}")
    if key is not None and _is_comparison(key):
        raise OperatorError(
            "key is a comparison of two elements, but must be a function of one that gives what "
            "to sort by, such as lambda v: (v[1], -v[0]); for a descending order, pass reverse=True"
        )
    return None if key is None else capture(key, operands), bool(reverse)


def _is_comparison(key: Any) -> bool:
    if type(key) is FunctionType:
        return key.__code__.co_argcount - len(key.__defaults__ or ()) == 2
    return type(key) is _WRAPPED_COMPARISON or any(key is each for each in _COMPARISONS)


@algorithm()
def _sort(call: Call, x: Input, *captured: Source, key: Signature, reverse: bool) -> None:
    targets = call.results.declare((length_of(call, x=x),), types_of(x))
    x = call.stored(x)
    _plan(call, [*map(Sortable, sources(x), targets)], x, captured, key, reverse)


@algorithm(paired=("keys", "values"), compares=False)
def _sort_by_key(
    call: Call, keys: Input, values: Input, *captured: Source, key: Signature, reverse: bool
) -> None:
    length = length_of(call, keys=keys)
    parts = [Rows(keys, length, ()), *rows_of(call, "values", values, keys=length)]
    shapes = [(length, *row) for row in row_shapes(parts)]
    pairs = [*with_writes(parts, call.results.declare_each(shapes, types_of((keys, values))))]
    stored = [(call.stored(part.x), targets) for part, targets in pairs if not part.row]
    arrays = [each for x, targets in stored for each in map(Sortable, sources(x), targets)]
    if is_flat(parts):
        _plan(call, arrays, stored[0][0], captured, key, reverse)
        return
    # Rows stay where they are while their numbers are sorted, and are then gathered.
    order = call.temporary((length,), INT64)
    numbers = Sortable(call.indices(length), *call.views(order))
    _plan(call, [*arrays, numbers], stored[0][0], captured, key, reverse)
    for part, targets in (pair for pair in pairs if pair[0].row):
        spec, reads = gathering(call, part, order.integer(), call.views(order), targets)
        call.launch(spec, flat(targets[0].size), reads, targets)


@algorithm()
def _argsort(call: Call, x: Input, *captured: Source, key: Signature, reverse: bool) -> None:
    length = length_of(call, x=x)
    (indices,) = call.results.declare((length,), INT64)
    require_range(indices, length - 1, "an index")
    x = x if key else call.stored(x)
    arrays = [Sortable(source, None) for source in sources(x) if key is None]
    _plan(call, [*arrays, Sortable(call.indices(length), indices)], x, captured, key, reverse)


def _plan(
    call: Call,
    arrays: list[Sortable],
    x: Input,
    captured: tuple[Source, ...],
    key: Signature,
    reverse: bool,
) -> None:
    """Without a `key`, the members of `x` are the first of the arrays."""
    keys, computed = sources(x), []
    if key is not None:
        keys = sources(temporaries := call.stored(Mapped(key, (x,), captured)))
        computed = [*map(Sortable, keys, call.views(temporaries))]
    # Each key moves every array; or else it is gathered, and moves itself and a permutation.
    columns = len(computed) + len(arrays)
    if len(keys) * columns > 3 * len(keys) + columns:
        _sort_indirectly(call, arrays, keys, reverse)
    else:
        sort_arrays(call, computed + arrays, len(keys), reverse)


def _sort_indirectly(
    call: Call, arrays: Sequence[Sortable], keys: Sequence[Source], reverse: bool
) -> None:
    """Sorts a permutation by each key, and then gathers the arrays. Equal types share kernels."""
    (length,) = shape = call.shape(keys[0])
    order, indices = call.temporary(shape, counter(length)), call.indices(length)
    call.launch(copy_spec(indices), flat(length), call.views(indices), call.views(order))

    def gather(source: Source, target: View) -> None:
        call.launch(map_spec(source.at(order.integer())), flat(length), call.views(order), [target])

    gathered = {
        dtype: call.temporary(shape, dtype) for dtype in dict.fromkeys(k.dtype for k in keys)
    }
    for key in reversed(keys):
        pair = gathered[key.dtype], order
        gather(key, call.views(pair)[0])
        sort_arrays(call, [*map(Sortable, pair, call.views(pair))], 1, reverse)
    for source, target in arrays:
        if target:
            gather(source, target)


def sort_arrays(call: Call, arrays: Sequence[Sortable], keys: int, reverse: bool = False) -> None:
    """Sorts them all by the first `keys` of them."""
    extent = flat(*call.shape(arrays[0].source))
    buffers = [_buffer(call, array, extent.length) for array in arrays]
    writes = call.views(_parts(buffers))
    columns = [*map(partial(_as_columns, call), arrays, buffers)]
    for key in reversed(range(keys)):
        for word in (1, 0) if buffers[key].dtype.kind == "c" else (0,):
            radix_key = ordering.radix_keys(columns[key].element(), reverse)[word]
            spec = KernelSpec(Sort((radix_key,)), element_of(_parts(columns)))
            call.launch(spec, extent, call.views(_parts(columns)), writes)
            columns = buffers
    for (_, target), buffer in zip(arrays, buffers, strict=True):
        if target and target not in writes:
            call.launch(map_spec(buffer.element()), extent, call.views(buffer.parts), [target])


def _parts(arrays: Sequence[_Columns]) -> tuple[Source, ...]:
    return tuple(part for array in arrays for part in array.parts)


def _buffer(call: Call, array: Sortable, length: int) -> _Columns:
    """Where an array is sorted: in its target if that is one dense column, else in temporaries."""
    dtype, target = array.source.dtype, array.target
    if len(parts := dtypes.storage(dtype)) > 1:
        return _Columns(dtype, tuple(call.temporary((length,), part) for part in parts))
    if target and target.dtype == dtype and target.is_dense():
        return _Columns(dtype, (call.readable(target),))
    return _Columns(dtype, (call.temporary((length,), dtype),))


def _as_columns(call: Call, array: Sortable, buffer: _Columns) -> _Columns:
    """An array that is not one dense column already is copied to its buffer."""
    (view,), element = call.views(array.source), element_of(array.source)
    is_split = len(buffer.parts) > 1
    if view.is_dense() and not is_split:
        return _Columns(buffer.dtype, (array.source,))
    spec = map_spec(from_nodes(members(element)) if is_split else element)
    call.launch(spec, flat(view.size), [view], call.views(buffer.parts))
    return buffer
