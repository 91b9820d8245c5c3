"""Stable sorts. Arrays become dense planes, and are sorted by each word of the key, last first."""

import operator
from collections.abc import Callable, Sequence
from functools import cmp_to_key, lru_cache
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from parallgo.algorithms import ordering
from parallgo.algorithms.arguments import length_of
from parallgo.base import dtypes, trees
from parallgo.base.dtypes import INT64, DType
from parallgo.base.errors import OperatorError
from parallgo.base.trees import Tree
from parallgo.device.layout import View
from parallgo.device.registry import BackendName
from parallgo.dispatch.cache import run
from parallgo.frontend.capture import Signature, capture
from parallgo.frontend.elements import members
from parallgo.frontend.tracer import trace
from parallgo.frontend.values import Strong, strong
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Sort
from parallgo.lowering.spec import KernelSpec, Source, as_captured, map_spec, traced, types_of
from parallgo.planning.call import Call
from parallgo.planning.outs import require_range

Key: TypeAlias = Callable[[Any], Any] | None

_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, np.less, np.greater)
_WRAPPED_COMPARISON = type(cmp_to_key(operator.sub))


class _Order(NamedTuple):
    key: Signature
    reverse: bool


class Column(NamedTuple):
    """An array to be sorted, and where it goes; None if it is needed only as a key."""

    source: Source
    target: View | None


class _Columns(NamedTuple):
    """An array as the sort moves it: itself, or the two parts of its complex128 numbers."""

    dtype: DType
    parts: tuple[Source, ...]

    def traced(self) -> Strong:
        return Strong(self.dtype, members(traced(self.parts)))


def sort(
    x: Any, *, key: Key = None, reverse: bool = False, out: Any = None, backend: BackendName = None
) -> Any:
    """`x` in the order of its elements, or of `key` of each. Stable, and with every NaN last.

    Examples:
        >>> pg.sort([3, 1, 4])
        array([1, 3, 4])
        >>> pg.sort([3, -1, 2, 1], key=abs, reverse=True)
        array([ 3,  2, -1,  1])
    """
    operands = [out, x]
    return run(_plan_sort, _order(key, reverse, operands), operands, backend)


def argsort(
    x: Any, *, key: Key = None, reverse: bool = False, out: Any = None, backend: BackendName = None
) -> Any:
    """The indices of the elements of `x`, in the order that `sort` gives those.

    Examples:
        >>> pg.argsort([3, 1, 4, 1])
        array([1, 3, 0, 2])
    """
    operands = [out, x]
    return run(_plan_argsort, _order(key, reverse, operands), operands, backend)


def sort_by_key(
    keys: Any,
    values: Any,
    *,
    key: Key = None,
    reverse: bool = False,
    out: Any = None,
    backend: BackendName = None,
) -> Any:
    """The sorted `keys`, and `values` in the same order.

    Examples:
        >>> pg.sort_by_key([2026, 1999, 2026], [7, 8, 9])
        (array([1999, 2026, 2026]), array([8, 7, 9]))
    """
    operands = [out, keys, values]
    return run(_plan_by_key, _order(key, reverse, operands), operands, backend)


def _order(key: Key, reverse: bool, operands: list[Any]) -> _Order:
    if not (key is None or callable(key)):
        raise TypeError(f"key must be a function of one element, not {type(key).__name__}")
    if key is not None and _is_comparison(key):
        raise OperatorError(
            "key is a comparison of two elements, but must be a function of one that gives what "
            "to sort by, such as lambda v: (v[1], -v[0]); for a descending order, pass reverse=True"
        )
    return _Order(None if key is None else capture(key, operands), bool(reverse))


def _is_comparison(key: Any) -> bool:
    if type(key) is FunctionType:
        return key.__code__.co_argcount - len(key.__defaults__ or ()) == 2
    return type(key) is _WRAPPED_COMPARISON or any(key is each for each in _COMPARISONS)


def _plan_sort(call: Call, order: _Order) -> None:
    x, *captured = call.operands
    _plan(call, order, captured, _declared(call, length_of(call, x=x), x), x)


def _plan_by_key(call: Call, order: _Order) -> None:
    keys, values, *captured = call.operands
    length = length_of(call, keys=keys, values=values)
    _plan(call, order, captured, _declared(call, length, (keys, values)), keys)


def _plan_argsort(call: Call, order: _Order) -> None:
    x, *captured = call.operands
    length = length_of(call, x=x)
    columns = [Column(source, None) for source in trees.leaves(x) if order.key is None]
    (indices,) = call.results.declare((length,), INT64)
    require_range(indices, length - 1, "an index")
    columns.append(Column(call.indices(length), indices))
    _plan(call, order, captured, columns, x)


def _declared(call: Call, length: int, moved: Tree) -> list[Column]:
    targets = call.results.declare((length,), types_of(moved))
    return [*map(Column, trees.leaves(moved), targets)]


def _plan(call: Call, order: _Order, captured: list[Any], columns: list[Column], x: Tree) -> None:
    """Without a function, the members of `x` are the first columns."""
    keys = trees.leaves(x)
    if order.key is not None:
        spec, (length,) = _keying(order.key, x, tuple(captured)), call.shape(x)
        keys = trees.leaves(call.temporary((length,), spec.dtypes))
        call.launch(spec, flat(length), call.views(x), call.views(tuple(keys)))
        columns = [*map(Column, keys, call.views(tuple(keys))), *columns]
    sort_columns(call, columns, len(keys), order.reverse)


def sort_columns(call: Call, columns: Sequence[Column], keys: int, reverse: bool = False) -> None:
    """Sorts by the first so many."""
    extent = flat(*call.shape(columns[0].source))
    rooms = tuple(_room(call, column, extent.length) for column in columns)
    writes = call.views(_parts(rooms))
    planes = tuple(_entered(call, c.source, room) for c, room in zip(columns, rooms, strict=True))
    for key in reversed(range(keys)):
        for word in reversed(range(1 + (rooms[key].dtype.kind == "c"))):
            spec = _sorting(planes, key, word, reverse)
            call.launch(spec, extent, call.views(_parts(planes)), writes)
            planes = rooms
    for (_, target), room in zip(columns, rooms, strict=True):
        if target and target not in writes:
            call.launch(_joining(room), extent, call.views(room.parts), [target])


def _parts(arrays: Sequence[_Columns]) -> tuple[Source, ...]:
    return tuple(part for array in arrays for part in array.parts)


def _room(call: Call, column: Column, length: int) -> _Columns:
    """Where a column is sorted: in its target, if that will do as a column."""
    dtype, target = np.dtype(column.source.type), column.target
    if len(parts := dtypes.storage(dtype)) > 1:
        return _Columns(dtype, call.temporary((length,), parts))
    if target and target.dtype == dtype and target.is_dense():
        return _Columns(dtype, (call.readable(target),))
    return _Columns(dtype, call.temporary((length,), (dtype,)))


def _entered(call: Call, source: Source, room: _Columns) -> _Columns:
    """A column as planes. One that is not such already is copied to its room."""
    (view,) = call.views(source)
    if view.is_dense() and len(room.parts) == 1:
        return _Columns(room.dtype, (source,))
    call.launch(_splitting(source), flat(view.size), [view], call.views(room.parts))
    return room


@lru_cache(maxsize=1024)
def _keying(key: Signature, x: Tree, captured: Tree) -> KernelSpec:
    return map_spec(trace(key, as_captured(captured), (traced(x),)))


@lru_cache(maxsize=1024)
def _sorting(planes: tuple[_Columns, ...], key: int, word: int, reverse: bool) -> KernelSpec:
    rank = ordering.ranks(planes[key].traced(), reverse)[word]
    return KernelSpec(Sort((rank,)), traced(_parts(planes)))


@lru_cache(maxsize=1024)
def _splitting(source: Source) -> KernelSpec:
    number = traced(source)
    is_whole = len(dtypes.storage(number.dtype)) == 1
    return map_spec(number if is_whole else tuple(map(strong, number.parts)))


@lru_cache(maxsize=1024)
def _joining(planes: _Columns) -> KernelSpec:
    return map_spec(planes.traced())
