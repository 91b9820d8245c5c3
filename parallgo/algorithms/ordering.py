"""How elements compare. Tuples are lexicographic, the zeros are equal, and NaT counts as NaN."""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from parallgo.algorithms import promotion
from parallgo.base import dtypes, trees
from parallgo.frontend import arithmetic, times, ufuncs
from parallgo.frontend.elements import Element, WeakElement
from parallgo.frontend.values import Number, Strong, cast, common_type, dtype_of, strong, to_storage
from parallgo.ir.graph import FALSE, Node, select
from parallgo.ir.ops import Op

Relation = Callable[[Number, Number], Node]


def holds(ufunc: np.ufunc, *numbers: Number) -> Node:
    result: Strong = ufuncs.apply(ufunc, *numbers)
    return result.node


def is_nan(number: Number) -> Node:
    return holds(np.isnan, number) if dtype_of(number).kind in "fcmM" else FALSE


def _pairs(a: WeakElement, b: WeakElement) -> list[tuple[Number, Number]]:
    if trees.form(a) != trees.form(b):
        raise ValueError("the elements that are compared must be tuples of one form, or neither")
    return list(zip(trees.leaves(a), trees.leaves(b), strict=True))


def equal(a: WeakElement, b: WeakElement) -> Node:
    """By `==`, so NaN equals nothing."""
    return reduce(Node.__and__, (holds(np.equal, *pair) for pair in _pairs(a, b)))


def same_key(a: WeakElement, b: WeakElement) -> Node:
    """Here NaNs equal each other."""
    alike = (holds(np.equal, x, y) | is_nan(x) & is_nan(y) for x, y in _pairs(a, b))
    return reduce(Node.__and__, alike)


def lexicographic(before: Relation, a: WeakElement, b: WeakElement) -> Node:
    *earlier, last = _pairs(a, b)
    result = before(*last)
    for x, y in reversed(earlier):
        result = before(x, y) | ~before(y, x) & result
    return result


def beats(better: np.ufunc, a: WeakElement, b: WeakElement) -> Node:
    """Whether `a` is `better` than `b`, lexicographically. A NaN beats every number."""

    def on_numbers(x: Number, y: Number) -> Node:
        return ~is_nan(y) & (is_nan(x) | holds(better, x, y))

    return lexicographic(on_numbers, a, b)


def precedes(a: WeakElement, b: WeakElement, reverse: bool = False) -> Node:
    """The order of sorting, with NaN last in either direction. It is exact between types."""
    return lexicographic(partial(_precedes, reverse), a, b)


def _precedes(reverse: bool, x: Number, y: Number) -> Node:
    if keys := promotion.keys(x, y, reverse):
        return precedes(*keys, reverse)
    kinds = {dtype_of(x).kind, dtype_of(y).kind}
    if "c" in kinds and kinds.isdisjoint("mM"):
        common = common_type(x, y)
        left, right = (_complex_key(cast(z, common), reverse) for z in (x, y))
        return precedes(left, right, reverse)
    low, high = (y, x) if reverse else (x, y)
    if kinds in ({"m"}, {"M"}) and dtype_of(x) != dtype_of(y):
        assert isinstance(low, Strong) and isinstance(high, Strong)
        is_less = times.compare(Op.LT, low.node, low.dtype, high.node, high.dtype)
    else:
        is_less = holds(np.less, low, high)
    return ~is_nan(x) & (is_nan(y) | is_less)


def _complex_key(z: Strong, reverse: bool) -> Element:
    """NumPy's order: no NaN part, then the imaginary one, then the real one, and then both."""
    ranks = (part.eq(part) if reverse else part.ne(part) for part in z.parts)
    return tuple(map(strong, (*ranks, *z.parts)))


def radix_keys(number: Strong, reverse: bool = False) -> list[Node]:
    """Unsigned integers whose lexicographic order is that of sorting. NaN has the last key."""
    if number.dtype.kind == "c":
        real, imag = (radix_keys(strong(part), reverse)[0] for part in number.parts)
        # No number has the last three keys. They tell which parts are NaN, as in `_complex_key`.
        last = ~real.like(0)
        in_real, in_imag = real.eq(last), imag.eq(last)
        first = select(in_real, select(in_imag, last, last - 1), select(in_imag, last - 2, real))
        return [first, select(in_imag, real, imag)]
    (stored,) = to_storage(number)
    if number.dtype.kind in "bu":
        word = stored.cast(dtypes.unsigned(stored.dtype))
        return [~word if reverse else word]
    word, middle = arithmetic.bits(stored), 1 << 8 * stored.dtype.itemsize - 1
    if number.dtype.kind != "f":
        # NaT is the least int64, and wraps around to the end.
        key = word ^ middle
        return [~key if reverse else key - int(dtypes.is_time(number.dtype))]
    size, infinity = word & middle - 1, int(number.dtype.type(np.inf).view(word.dtype))
    is_low = word < middle if reverse else word >= middle
    return [select(size > infinity, ~word.like(0), select(is_low, -size, size) + middle)]
