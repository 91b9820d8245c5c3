"""Loop variables. Each one's form (its type) widens until it holds every iteration's value.

A Python integer's form includes its interval. That is first guessed, then narrowed once if the
guess was loose, and widened in a few steps while it is too tight.
"""

from collections.abc import Callable, Hashable
from dataclasses import replace
from operator import is_
from typing import Any, TypeAlias

import numpy as np

from parallgo.base import dtypes, trees
from parallgo.base.dtypes import BOOL, INT64
from parallgo.frontend import branches, checks, intervals, values
from parallgo.frontend.integer import ESTIMATED
from parallgo.frontend.intervals import Interval
from parallgo.frontend.refusals import UNSET, Unusable
from parallgo.frontend.tracer.paths import are_alike_tuples, mismatch
from parallgo.frontend.values import Computed, Integer, Number, PythonValue, Strong, Weak, cast
from parallgo.ir.graph import FALSE, TRUE, Node, variable
from parallgo.ir.ops import Op

Guess: TypeAlias = Callable[[Interval], Interval]

_EITHER_WAY = variable(BOOL)


def first(value: Any) -> Any:
    if isinstance(value, tuple):
        return trees.like(value, map(first, value))
    return _like(value, intervals.first_guess) if isinstance(value, Number) else value


class Widening:
    def __init__(self) -> None:
        self._narrowed: set[Hashable] = set()

    def next(self, place: Hashable, old: Any, initial: Any, new: Any) -> Any:
        """`old` itself if it is the right form for `initial` and `new`, else a better one."""
        if old is new or new is UNSET or (isinstance(old, Unusable) and old is not UNSET):
            return old
        if old is UNSET:
            return first(new)
        if are_alike_tuples(old, new):
            starts = initial if isinstance(initial, tuple) else [UNSET] * len(old)
            triples = enumerate(zip(old, starts, new, strict=True))
            members = [self.next((place, k), *triple) for k, triple in triples]
            is_same = type(old) is (kind := trees.kind(old, new)) and all(map(is_, old, members))
            return old if is_same else tuple.__new__(kind, members)
        if not isinstance(old, Number) or not isinstance(new, Number):
            return mismatch(old, new)
        with checks.separately():
            both = branches.either(_EITHER_WAY, old, new)
        wider = _like(both, lambda interval: self._interval(place, interval, old, initial, new))
        return old if _form(wider) == _form(old) else wider

    def _interval(self, place: Hashable, both: Interval, old: Any, *held: Any) -> Interval:
        if (before := _integer_interval(old)) is None:
            return intervals.first_guess(both)
        if both != before:
            return intervals.widened(both)
        needed = [interval for value in held if (interval := _integer_interval(value))]
        if place in self._narrowed or not needed:
            return before
        self._narrowed.add(place)
        return intervals.union(needed[0], needed[-1])


def _integer_interval(value: Any) -> Interval | None:
    python = values.python_value(value).number if isinstance(value, Number) else None
    return values.interval_of(python) if python else None


def _like(model: Number, guess: Guess) -> Number:
    if not isinstance(model, Strong):
        return _weak_like(model, guess)
    where, python = model.python
    python = python and _weak_like(python, guess)
    if python and where is TRUE:
        return values.typed(python)
    parts = tuple(map(variable, dtypes.working(model.dtype)))
    where = where if where.op is Op.CONST else variable(BOOL)
    return Strong(model.dtype, parts, python=PythonValue(where, python))


def _weak_like(model: Weak, guess: Guess) -> Weak:
    if model.kind is not int:
        dtype = np.dtype(model.kind)
        return Computed(model.kind, Strong(dtype, tuple(map(variable, dtypes.working(dtype)))))
    number = values.as_integer(model)
    result = Integer(variable(INT64), guess(number.interval), is_unsigned=number.is_unsigned)
    if result.interval.fits_64_bits and number.lost_bits is FALSE:
        return result
    if number.lost_bits is not FALSE:
        result = replace(result, lost_bits=variable(BOOL), sure_bits=0)
    return replace(
        result,
        overflowed=variable(BOOL),
        estimates={dtype: variable(dtype) for dtype in ESTIMATED},
        may_lack_estimate=number.may_lack_estimate,
        origin=number.origin,
    )


def _form(number: Number | None) -> Hashable:
    match number:
        case Strong(python=PythonValue(where=where, number=python)):
            return number.dtype, where if where.op is Op.CONST else None, _form(python)
        case Integer():
            flags = (number.overflowed is FALSE, number.lost_bits is FALSE)
            return number.interval, *flags, number.may_lack_estimate, number.is_unsigned
    return number and number.kind


def flattened(value: Any, state: Any) -> list[Node]:
    """A node of `value` for each of the variables in `state`, whose form holds it."""
    if isinstance(state, tuple):
        pairs = zip([UNSET] * len(state) if value is UNSET else value, state, strict=True)
        return [node for pair in pairs for node in flattened(*pair)]
    if not isinstance(state, Number):
        return []
    own = _machine_numbers(state, state)
    given = [node.like(0) for node in own] if value is UNSET else _machine_numbers(value, state)
    return [node for node, leaf in zip(given, own, strict=True) if leaf.op is Op.VARIABLE]


def _machine_numbers(number: Number, form: Number) -> list[Node]:
    """The IR nodes of a number, as a variable of this form holds it."""
    if isinstance(form, Integer):
        x = values.as_integer(number)
        estimates = (x.estimate(dtype) for dtype in form.estimates)
        return [x.low_bits, x.overflows(form.interval), x.lost_bits, *estimates]
    if not isinstance(form, Strong):
        return [*cast(number, np.dtype(form.kind)).parts]
    (where, python), held = values.python_value(number), form.python.number
    if held and form.python.where is TRUE:
        return _machine_numbers(python or number, held)
    nodes = [*cast(branches.fitting(number, form.dtype), form.dtype, wraps=True).parts, where]
    if held and python:
        return nodes + _machine_numbers(python, held)
    return nodes + [node.like(0) for node in (_machine_numbers(held, held) if held else ())]
