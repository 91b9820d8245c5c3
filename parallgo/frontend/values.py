"""The numbers that a function handles while it is traced, and their casts.

As in NEP 50, NumPy scalars are `Strong`, and Python numbers are weak: they take the type of the
other operand. A weak number stays on the host as long as it can, so `(1 - alpha) * x` is exactly
Python's and needs no double on the device.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from operator import attrgetter
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from parallgo.base import dtypes
from parallgo.base.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, UINT64, DType
from parallgo.base.errors import OperatorError
from parallgo.frontend import arithmetic, checks, host, integer, intervals, times
from parallgo.frontend.host import Host as Host
from parallgo.frontend.host import Reader as Reader
from parallgo.frontend.host import constant as constant
from parallgo.frontend.integer import Integer as Integer
from parallgo.frontend.intervals import Interval, held_by
from parallgo.frontend.numerics import halves
from parallgo.ir.graph import FALSE, TRUE, Node, const, either
from parallgo.ir.ops import Op


class PythonValue(NamedTuple):
    """`where` a typed value is really a Python number, and that `number`, if an int or a bool.

    The result of `int(v)` is Python's everywhere, and `v if v > 0 else 1` is for some elements.
    """

    where: Node
    number: Weak | None = None


NOWHERE = PythonValue(FALSE)


@dataclass(frozen=True, eq=False)
class Strong:
    """A number of a NumPy type, held as IR nodes of the types in `dtypes.working`.

    Read it through `cast`: `parts` is wrapped or rounded where it stands for a `python` integer
    that the type cannot hold.
    """

    dtype: DType
    parts: tuple[Node, ...]
    # The range of `parts`, for an integer that is known not to span its type.
    interval: Interval | None = None
    python: PythonValue = NOWHERE

    @property
    def node(self) -> Node:
        (node,) = self.parts
        return node

    @property
    def is_exact(self) -> bool:
        """Whether `parts` is its value everywhere."""
        return self.python.number is None or is_held(self.python.number, self.dtype)

    def as_numpys(self) -> Strong:
        return self if self.python is NOWHERE else Strong(self.dtype, self.parts, self.interval)


@dataclass(frozen=True, eq=False)
class Choice:
    """One of several host numbers, picked on the device."""

    kind: type
    condition: Node
    yes: Host | Choice
    no: Host | Choice
    options: int


@dataclass(frozen=True, eq=False)
class Computed:
    """A Python bool, float or complex that depends on the data, in NumPy's type of that name."""

    kind: type
    value: Strong


Weak: TypeAlias = Host | Choice | Computed | Integer
Number: TypeAlias = Strong | Weak

WEAK_KINDS = (bool, int, float, complex)
MOST_OPTIONS = 256


def strong(node: Node) -> Strong:
    return Strong(node.dtype, (node,))


def weak(number: Strong) -> Weak:
    """The Python number of the same value, as `item` gives it."""
    if number.dtype == BOOL and number.is_exact:
        return weak_bool(number.node)
    if number.dtype.kind not in "fc":
        return as_integer(number)
    kind = float if number.dtype.kind == "f" else complex
    return Computed(kind, cast(number, np.dtype(kind)))


def weak_bool(condition: Node) -> Weak:
    if condition.op is Op.CONST:
        return constant(bool(condition.literal))
    return Choice(bool, condition, constant(True), constant(False), 2)


def typed(number: Weak) -> Strong:
    """A Python number with a fixed type, as `int(v)` of a NumPy number is."""
    result = cast(number, dtype_of(number), wraps=True)
    return replace(result, python=python_value(number))


def as_pythons(number: Strong) -> Strong:
    """Marks an int64 or a float as a Python number that keeps its type."""
    if number.dtype.kind == "f":
        return replace(number, python=PythonValue(TRUE))
    return typed(weak(number))


def python_value(number: Number) -> PythonValue:
    if isinstance(number, Strong):
        return number.python
    return PythonValue(TRUE, number if number.kind in (bool, int) else None)


def for_each(number: Host | Choice, change: Callable[[Host], Host]) -> Host | Choice:
    if isinstance(number, Host):
        return change(number)
    yes, no = for_each(number.yes, change), for_each(number.no, change)
    return Choice(widest_kind(yes, no), number.condition, yes, no, number.options)


def where_on_host(test: Callable[[Any], bool], number: Host | Choice) -> Node:
    return truth(for_each(number, partial(host.derived, bool, test)))


def interval_of(number: Number) -> Interval:
    match number:
        case Strong(python=PythonValue(where=where, number=python)):
            own = number.interval or held_by(dtypes.working(number.dtype)[0])
            if python is None:
                return own
            theirs = interval_of(python)
            return theirs if where is TRUE else intervals.union(own, theirs)
        case Choice():
            return intervals.union(interval_of(number.yes), interval_of(number.no))
        case Integer():
            return number.interval
    known = number.interval if isinstance(number, Host) else None
    return known or held_by(np.dtype(number.kind))


def is_held(number: Weak, dtype: DType) -> bool:
    """Whether the type is sure to hold this integer exactly."""
    may_overflow = isinstance(number, Integer) and number.overflowed is not FALSE
    return not may_overflow and interval_of(number).within(held_by(dtype))


def as_integer(number: Number) -> Integer:
    """An integer or a bool of any kind, as a Python integer on the device."""
    if isinstance(number, Integer):
        return number
    if isinstance(number, Strong) and (python := number.python.number):
        if number.python.where is TRUE:
            return as_integer(python)
        if not number.is_exact:
            sides = as_integer(python), as_integer(number.as_numpys())
            return integer.either(number.python.where, *sides)
    if (interval := interval_of(number)).fits_64_bits:
        low_bits = cast(number, UINT64 if interval.needs_uint64 else INT64).node
        is_mask = isinstance(number, Host) and interval.needs_uint64
        return Integer(low_bits.bitcast(INT64), interval, is_unsigned=is_mask)
    if isinstance(number, Choice):
        return integer.either(number.condition, as_integer(number.yes), as_integer(number.no))
    assert isinstance(number, Host)
    low_bits = cast(host.derived(int, lambda n: (n + 2**63) % 2**64 - 2**63, number), INT64).node
    size = host.derived(float, _size, number)
    return Integer(
        low_bits,
        interval,
        where_on_host(lambda n: n not in intervals.INT64, number),
        {dtype: cast(size, dtype).node for dtype in integer.ESTIMATED},
        is_negative=where_on_host(lambda n: n < 0, number),
    )


def _size(number: int) -> float:
    """As a float, even if it is too large for one."""
    return float(number) if abs(number) < 2**1023 else math.inf if number > 0 else -math.inf


def narrowed(dtype: DType, *parts: Node) -> Strong:
    """The result of an operation in `dtype`'s working type, rounded to `dtype`."""
    return Strong(dtype, (halves.rounded(*parts),) if dtype == FLOAT16 else parts)


def dtype_of(number: Number) -> DType:
    """The type that a number is stored as."""
    return number.dtype if isinstance(number, Strong | Integer) else np.dtype(number.kind)


def stored(number: Number) -> Strong:
    return cast(number, dtype_of(number))


def widest_kind(*numbers: Weak) -> type:
    return max((number.kind for number in numbers), key=WEAK_KINDS.index)


def promoting(*numbers: Number) -> tuple[Number, ...]:
    """The numbers as type promotion sees them.

    A typed Python integer counts as weak where uint64 and a signed type would promote to float64.
    """
    types = {number.dtype for number in numbers if isinstance(number, Strong)}
    if not types >= {UINT64} or not any(dtype.kind == "i" for dtype in types):
        return numbers
    pairs = zip(numbers, map(python_value, numbers), strict=True)
    return tuple((python if where is TRUE else None) or number for number, (where, python) in pairs)


def common_type(*numbers: Number) -> DType:
    """`np.result_type`, with the weak numbers weak."""
    stand_ins = [n.dtype if isinstance(n, Strong) else n.kind(0) for n in promoting(*numbers)]
    try:
        if all(dtypes.is_time(dtype_of(number)) for number in numbers):
            return reduce(times.common_type, map(dtype_of, numbers))
        return np.result_type(*stand_ins)
    except TypeError:
        names = " and ".join(str(dtype_of(number)) for number in numbers)
        raise OperatorError(f"{names} have no common type; cast one of them") from None


def cast(number: Number, dtype: DType, wraps: bool = False) -> Strong:
    """As `astype`, but a Python integer must fit, unless it `wraps`."""
    if isinstance(number, Strong):
        return _cast_with_python_value(number, dtype, wraps)
    if isinstance(number, Computed):
        return cast(number.value, dtype)
    if isinstance(number, Integer) or _is_decided_on_device(number, dtype, wraps):
        return _cast_integer(as_integer(number), dtype, wraps)
    if isinstance(number, Choice):
        return pick(number.condition, cast(number.yes, dtype), cast(number.no, dtype))
    if dtype not in number.casts:
        number.casts[dtype] = _uploaded(number, dtype)
    return number.casts[dtype]  # type: ignore[no-any-return]


def _is_decided_on_device(number: Host | Choice, dtype: DType, wraps: bool) -> bool:
    """Whether the device, not the host, checks that this integer fits `dtype`.

    A literal is an error only for the elements that reach it. The host checks a captured integer,
    so that the call need not wait.
    """
    if number.kind is not int or dtype.kind not in "iu" or is_held(number, dtype):
        return False
    if wraps or not checks.are_recorded():
        return wraps
    here = checks.current()
    is_certain = isinstance(number, Host) and here.reached is TRUE and here.outcome.failed is FALSE
    return _is_literal(number) and not is_certain


def _is_literal(number: Host | Choice) -> bool:
    if isinstance(number, Host):
        return number.constant
    return _is_literal(number.yes) and _is_literal(number.no)


def _cast_with_python_value(number: Strong, dtype: DType, wraps: bool) -> Strong:
    (where, python), plain = number.python, _cast_parts(number.as_numpys(), dtype)
    if python is None:
        return plain
    needs_check = dtype.kind in "iu" and not wraps and not is_held(python, dtype)
    is_in_parts = number.is_exact or (dtype == number.dtype and (wraps or dtype.kind == "f"))
    if is_in_parts and not needs_check:
        return plain
    with checks.only_where(where):
        return pick(where, _cast_integer(as_integer(python), dtype, wraps), plain)


def _cast_integer(number: Integer, dtype: DType, wraps: bool) -> Strong:
    if dtype == BOOL:
        return strong(number.is_nonzero())
    (machine_type, *_), interval = dtypes.working(dtype), number.interval
    if dtype.kind in "fc":
        return _cast_parts(strong(number.as_float(machine_type)), dtype)
    node = number.low_bits.cast(machine_type) if wraps else number.as_type(machine_type)
    return Strong(dtype, (node,), interval if interval.within(held_by(machine_type)) else None)


def _cast_parts(number: Strong, dtype: DType) -> Strong:
    """A real type takes the real part of a complex number."""
    if number.dtype == dtype:
        return number
    if dtypes.is_time(dtype) and dtypes.is_time(number.dtype):
        return _in_unit(number, dtype)
    real, *imag = number.parts
    if dtype.kind == "c":
        parts = [_converted(part, dtypes.real_part(dtype)) for part in number.parts]
        return Strong(dtype, (*parts, parts[0].like(0))[:2])
    if dtype == BOOL and imag:
        return strong(real.ne(0) | imag[0].ne(0))
    interval = None
    if number.dtype.kind in "biu" and dtype.kind in "iu":
        interval = interval_of(number) if interval_of(number).within(held_by(dtype)) else None
    return Strong(dtype, (_converted(real, INT64 if dtypes.is_time(dtype) else dtype),), interval)


def _converted(x: Node, dtype: DType) -> Node:
    if x.op in (Op.CONST, Op.SCALAR) and x.dtype == FLOAT64 and dtype in (FLOAT16, FLOAT32):
        # Narrowed on the host, a double that is only passed in is never seen by the device.
        given = constant(float(x.literal)) if x.op is Op.CONST else Host(float, x.literal)
        return _uploaded(given, dtype).node
    if dtype == FLOAT16:
        return halves.rounded(x if x.dtype.kind == "f" else x.cast(FLOAT32))
    return arithmetic.convert(halves.without_nan_payload(x), dtype)


def truth(number: Number) -> Node:
    return cast(number, BOOL).node


def pick(condition: Node, yes: Strong, no: Strong) -> Strong:
    return Strong(yes.dtype, either(condition, yes.parts, no.parts))


def from_storage(dtype: DType, parts: Sequence[Node]) -> Strong:
    if dtype == np.complex64:
        words = (parts[0], parts[0] >> 32)
        return Strong(dtype, tuple(word.cast(dtypes.UINT32).bitcast(FLOAT32) for word in words))
    return Strong(dtype, (halves.unpacked(*parts),) if dtype == FLOAT16 else tuple(parts))


def to_storage(number: Strong) -> tuple[Node, ...]:
    if number.dtype == np.complex64:
        real, imag = (part.bitcast(dtypes.UINT32).cast(UINT64) for part in number.parts)
        return (real | imag << 32,)
    return (halves.packed(number.node),) if number.dtype == FLOAT16 else number.parts


def passed_scalar(dtype: DType, read: Reader) -> Strong:
    """The NumPy scalar that `read` finds among a call's operands."""
    readers = [read]
    if dtypes.is_time(dtype):
        readers = [lambda operands: read(operands).view(np.int64)]
    elif dtype.kind == "c":
        readers = [lambda operands: read(operands).real, lambda operands: read(operands).imag]
    pairs = zip(dtypes.working(dtype), readers, strict=True)
    return Strong(dtype, tuple(Node(Op.SCALAR, part, literal=reader) for part, reader in pairs))


def _uploaded(number: Host, dtype: DType) -> Strong:
    if number.kind is complex and dtype != BOOL:
        real, imag = (host.derived(float, attrgetter(name), number) for name in ("real", "imag"))
        if dtype.kind != "c":
            return _uploaded(real, dtype)
        return Strong(dtype, tuple(cast(p, dtypes.real_part(dtype)).node for p in (real, imag)))
    if dtype.kind == "c":
        return cast(cast(number, dtypes.real_part(dtype)), dtype)
    (part,) = dtypes.working(dtype)
    convert = host.converter(number.kind, INT64 if dtypes.is_time(dtype) else dtype)
    if number.constant:
        return Strong(dtype, (const(convert(number.value), part),))
    read = Host(number.kind, convert, (number,)).read
    return Strong(dtype, (Node(Op.SCALAR, part, literal=read),))


def _in_unit(time: Strong, dtype: DType) -> Strong:
    node = times.converted(time.node, time.dtype, dtype)
    if node is not time.node and node.op is Op.CHECK and checks.are_recorded():
        # In a traced function, the check applies only to the elements that reach it.
        is_outside, node = node.args[:2]
        checks.raise_if(is_outside, *times.overflow(time.dtype, dtype))
    return Strong(dtype, (node,))
