"""`range`, `reversed`, `enumerate` and `zip` on traced values."""

import operator
from dataclasses import replace
from functools import partial
from typing import Any

from parallgo.errors import OperatorError
from parallgo.operators import host, values
from parallgo.operators.graph import Node
from parallgo.operators.host import Host, constant
from parallgo.operators.library.sequences import Series, as_series, python_integer, stepped
from parallgo.operators.operations import operate
from parallgo.operators.refusals import usable
from parallgo.operators.values import Number

_subtract = partial(operate, operator.sub)


def counting(first: Any, second: Any = None, third: Any = None, /) -> Series:
    """`range`. With a step of 0, which Python refuses, it is empty."""
    ends = (constant(0), first) if second is None else (first, second)
    bounds = (*ends, constant(1) if third is None else third)
    start, stop, step = (python_integer(bound, "given to range") for bound in bounds)
    span = _subtract(start, stop)
    # Rounding the negated quotient down rounds the quotient up.
    steps = operate(operator.neg, span if third is None else operate(operator.floordiv, span, step))
    length = values.either(values.truth(operate(operator.gt, steps, 0)), steps, constant(0))
    if isinstance(steps, Host):
        length = host.derived(int, partial(max, 0), steps)

    def includes(x: Number) -> Number:
        offset = _subtract(python_integer(x, "looked for in a range"), start)
        position = operate(operator.floordiv, offset, step)
        between = values.truth(operate(operator.mod, offset, step))
        below, within = (values.truth(operate(operator.lt, position, end)) for end in (0, length))
        return values.weak_bool(within & ~below & ~between)

    return Series(length, lambda position, _: stepped(start, step, position), includes=includes)


def backwards(sequence: Any, /) -> Series:
    series = as_series(sequence, "reversed")
    last = _subtract(series.length, 1)
    return replace(series, item=lambda at, reached: series.item(_subtract(last, at), reached))


def numbered(iterable: Any, start: Any = None) -> Series:
    series = as_series(iterable, "enumerated")
    first = constant(0) if start is None else python_integer(start, "the start of enumerate")

    def item(position: Number, reached: Node) -> tuple[Any, Any]:
        return stepped(first, constant(1), position), series.item(position, reached)

    return Series(series.length, item, series.from_tuple)


def zipped(first: Any, /, *others: Any, strict: Any = None) -> Series:
    parts = [as_series(usable(iterable), "zipped") for iterable in (first, *others)]
    lengths = [part.length for part in parts if isinstance(part.length, Host)]
    if strict is not None and not (len(lengths) == len(parts) and isinstance(strict, Host)):
        raise OperatorError("zip cannot check lengths that depend on the data; drop strict")

    def shortest(checks: bool, *numbers: int) -> int:
        if checks and len(set(numbers)) > 1:
            raise ValueError(f"zip with strict=True was given the lengths {numbers}")
        return min(numbers)

    length = parts[0].length
    if len(lengths) == len(parts):
        length = host.derived(int, shortest, strict or constant(False), *lengths)
    else:
        for part in parts[1:]:
            is_shorter = values.truth(operate(operator.lt, part.length, length))
            length = values.either(is_shorter, part.length, length)

    def item(position: Number, reached: Node) -> tuple[Any, ...]:
        return tuple(part.item(position, reached) for part in parts)

    return Series(length, item, any(part.from_tuple for part in parts))
