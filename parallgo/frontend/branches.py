"""If-conversion of numbers: selects between the values that two branches give."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from parallgo.base.dtypes import UINT64, DType
from parallgo.frontend import checks, host, integer, intervals, values
from parallgo.frontend.values import Choice, Computed, Host, Number, PythonValue, Strong, Weak
from parallgo.ir.graph import FALSE, TRUE, Node, select
from parallgo.ir.ops import Op


def either(condition: Node, yes: Number, no: Number) -> Number:
    """`yes if condition else no`, in the common type of the two."""
    if condition.op is Op.CONST:
        return yes if condition.literal else no
    if not isinstance(yes, Strong) and not isinstance(no, Strong):
        return either_weak(condition, yes, no)
    dtype = values.common_type(yes, no)
    return either_as(dtype, condition, fitting(yes, dtype), fitting(no, dtype))


def either_as(dtype: DType, condition: Node, yes: Number, no: Number) -> Strong:
    """Selects in `dtype`. A Python integer keeps its true value, even if `dtype` cannot hold it."""
    python = _either_python(condition, values.python_value(yes), values.python_value(no))
    if python.where is TRUE and python.number and values.dtype_of(python.number) == UINT64:
        return values.typed(python.number)
    result = _picked(condition, yes, no, dtype)
    if dtype.kind in "iu":
        interval = intervals.union(*map(values.interval_of, (yes, no)))
        if interval.within(intervals.held_by(dtype)):
            result = replace(result, interval=interval)
    return replace(result, python=python) if dtype.kind in "biuf" else result


def _picked(condition: Node, yes: Number, no: Number, dtype: DType) -> Strong:
    with checks.only_where(condition):
        first = values.cast(yes, dtype, wraps=True)
    with checks.only_where(~condition):
        second = values.cast(no, dtype, wraps=True)
    return values.pick(condition, first, second)


def either_weak(condition: Node, yes: Weak, no: Weak) -> Weak:
    if condition.op is Op.CONST:
        return yes if condition.literal else no
    kind = values.widest_kind(yes, no)
    if isinstance(yes, Host | Choice) and isinstance(no, Host | Choice):
        count = yes.options + no.options
        if count <= values.MOST_OPTIONS:
            return Choice(kind, condition, yes, no, count)
    if kind is int:
        return integer.either(condition, values.as_integer(yes), values.as_integer(no))
    return Computed(kind, _picked(condition, yes, no, values.common_type(yes, no)))


def _either_python(condition: Node, yes: PythonValue, no: PythonValue) -> PythonValue:
    where = select(condition, yes.where, no.where)
    if FALSE in (yes.where, no.where):
        return PythonValue(where, no.number if yes.where is FALSE else yes.number)
    if not (yes.number and no.number):
        return PythonValue(where)
    return PythonValue(where, either_weak(condition, yes.number, no.number))


def fitting(number: Number, dtype: DType) -> Number:
    """Checks on the host that a captured integer fits `dtype`, so that the call need not wait."""
    if not isinstance(number, Host | Choice) or dtype.kind not in "iu":
        return number

    def checked(given: Host) -> Host:
        if given.constant or values.is_held(given, dtype):
            return given
        interval = intervals.clipped(values.interval_of(given), intervals.held_by(dtype))
        return host.derived(int, host.converter(int, dtype), given, interval=interval)

    return values.for_each(number, checked)


def with_nodes(number: Number | None, swap: Callable[[Node], Node]) -> Any:
    """The number with `swap(node)` in place of each of its nodes."""
    match number:
        case Strong(python=PythonValue(where, python)):
            own = PythonValue(swap(where), with_nodes(python, swap))
            return replace(number, parts=tuple(map(swap, number.parts)), python=own)
        case integer.Integer():
            return number.with_nodes(swap)
        case Computed(kind, value):
            return Computed(kind, Strong(value.dtype, tuple(map(swap, value.parts))))
        case Choice():
            yes, no = with_nodes(number.yes, swap), with_nodes(number.no, swap)
            return replace(number, condition=swap(number.condition), yes=yes, no=no)
    return number


def nodes_of(number: Number) -> list[Node]:
    nodes: list[Node] = []

    def noted(node: Node) -> Node:
        nodes.append(node)
        return node

    with_nodes(number, noted)
    return nodes
