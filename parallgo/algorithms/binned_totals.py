"""Totals by bin with no sort, for the built-in operators that atomics can apply in any order.

Each number becomes unsigned words, of which zero stands for the operator's identity.
"""

from collections.abc import Callable

import numpy as np

from parallgo.algorithms.accumulation import Tables
from parallgo.algorithms.fixed_point import fixed_point_sum
from parallgo.algorithms.fold import Reduction
from parallgo.base import dtypes
from parallgo.base.dtypes import BOOL, UINT32, UINT64
from parallgo.frontend.arithmetic import bits, convert
from parallgo.ir.graph import Node, Nodes, greatest, select
from parallgo.ir.primitives import Atomic


def can_accumulate(reduction: Reduction) -> bool:
    return all(number.dtype.kind in _KINDS.get(ufunc, "") for ufunc, number in reduction.terms)


def accumulated(tables: Tables, reduction: Reduction) -> Nodes:
    """Adds the tables for a reduction's load, and gives the members of a bin's total."""
    return tuple(
        _total(tables, ufunc, node, dtypes.is_time(number.dtype))
        for ufunc, number in reduction.terms
        for node in number.parts
    )


def _total(tables: Tables, ufunc: np.ufunc | None, x: Node, is_time: bool) -> Node:
    if ufunc is np.add and x.dtype.kind == "f":
        return fixed_point_sum(tables, x)
    if ufunc in _EXTREMES and x.dtype != BOOL:
        return _extreme(tables, x, is_time, *_EXTREMES[ufunc])
    if ufunc in _CONJUNCTIONS:
        return ~_of_integers(tables, Atomic.OR, ~x)
    if ufunc in (np.bitwise_xor, np.logical_xor):
        return _of_integers(tables, Atomic.XOR, x)
    return _of_integers(tables, Atomic.ADD if ufunc is np.add and x.dtype != BOOL else Atomic.OR, x)


def _of_integers(tables: Tables, operator: Atomic, x: Node) -> Node:
    if operator is Atomic.ADD or x.dtype.itemsize < 8:
        return convert(tables.add(operator, x.cast(dtypes.unsigned(x.dtype))).node(), x.dtype)
    high, low = (tables.add(operator, half).node() for half in _halves(bits(x)))
    return _joined(high, low).cast(x.dtype)


def _extreme(tables: Tables, x: Node, is_time: bool, is_max: bool, keeps_nan: bool) -> Node:
    """The winner has the greatest word. NaN has the greatest of all, or else zero."""
    word, last = bits(x), 8 * x.dtype.itemsize - 1
    sign = 1 << last if x.dtype.kind != "u" else 0
    flipped: Callable[[Node], Node] = (lambda key: key) if is_max else Node.__invert__
    if x.dtype.kind != "f":
        # NaT is the least int64. One step down, it wraps around to the other end.
        step = int(is_time and is_max == keeps_nan)
        best = _greatest(tables, flipped((word ^ sign) - step))
        return (flipped(best) + step ^ sign).cast(x.dtype)
    key = flipped(word ^ (-(word >> last) | sign))
    best = _greatest(tables, select(x.ne(x), ~key.like(0) if keeps_nan else key.like(0), key))
    if keeps_nan:
        # The word of the losing infinity.
        best = greatest(best, (1 << np.finfo(x.dtype).nmant) - 1)
    key = flipped(best)
    return (key ^ ((key >> last) - 1 | sign)).bitcast(x.dtype)


def _greatest(tables: Tables, word: Node) -> Node:
    if word.dtype != UINT64 or tables.call.runtime.has_wide_maximum:
        return tables.add(Atomic.MAX, word).node().cast(word.dtype)
    high, low = _halves(word)
    highs = tables.add(Atomic.MAX, high)
    ties = select(high.eq(highs.node(tables.binning.bin)), low, 0)
    return _joined(highs.node(), tables.add(Atomic.MAX, ties, is_late=True).node())


def _halves(word: Node) -> tuple[Node, Node]:
    return (word >> 32).cast(UINT32), word.cast(UINT32)


def _joined(high: Node, low: Node) -> Node:
    return high.cast(UINT64) << 32 | low.cast(UINT64)


# Whether each takes the greatest, and whether NaN wins.
_EXTREMES: dict[np.ufunc | None, tuple[bool, bool]] = {
    np.maximum: (True, True),
    np.minimum: (False, True),
    np.fmax: (True, False),
    np.fmin: (False, False),
}
_CONJUNCTIONS = (np.bitwise_and, np.logical_and, np.minimum, np.fmin)
# The kinds of number for which each operator has words.
_KINDS: dict[np.ufunc | None, str] = {
    np.add: "biufc",
    **dict.fromkeys(_EXTREMES, "biufmM"),
    **dict.fromkeys((np.bitwise_and, np.bitwise_or, np.bitwise_xor), "biu"),
    **dict.fromkeys((np.logical_and, np.logical_or, np.logical_xor), "b"),
}
