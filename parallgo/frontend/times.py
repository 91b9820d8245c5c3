"""datetime64 and timedelta64 in different units: checked conversion, and exact comparison.

A time is an int64 node that counts units, with the dtype that names them.
"""

from fractions import Fraction
from functools import cache

import numpy as np

from parallgo.base.dtypes import INT64, DType
from parallgo.base.errors import OperatorError
from parallgo.frontend import arithmetic
from parallgo.ir.failures import Failure, checked
from parallgo.ir.graph import FALSE, Node, const, select
from parallgo.ir.ops import Op

NOT_A_TIME = -(2**63)
LATEST = 2**63 - 1

_DAYS, _MONTHS = np.dtype("M8[D]"), np.dtype("M8[M]")
_IN_MONTHS = {"Y": 12, "M": 1}
_IN_ATTOSECONDS = {
    **{unit: 1000**k for k, unit in enumerate(("as", "fs", "ps", "ns", "us", "ms", "s"))},
    **{unit: n * 10**18 for unit, n in (("m", 60), ("h", 3600), ("D", 86400), ("W", 604800))},
}
# The calendar repeats every 400 years.
_ERA_MONTHS, _ERA_DAYS = 4800, 146097


def converted(time: Node, old: DType, new: DType) -> Node:
    """A time of the type `old` in the finer unit of `new`. NaT stays NaT.

    A time that `new` cannot hold is an OverflowError. For a constant or a passed scalar the host
    raises it, and the kernel has no check. Otherwise the result is a `check` node, unless the
    units are equal.

    Only the host goes to a coarser unit, which rounds down as `astype` does. For any other node
    that is an OperatorError.
    """
    if _ratio(old, new) == 1:
        return time
    if time.op is Op.CONST:
        return const(converted_on_host(int(time.literal), old, new), INT64)
    if time.op is Op.SCALAR:
        read = time.literal
        return Node(
            Op.SCALAR, INT64, literal=lambda given: converted_on_host(read(given), old, new)
        )
    if not is_finer(new, old):
        advice = "convert the array with astype before the call"
        raise OperatorError(f"{old} cannot become {new} here; {advice}")
    count, is_outside = saturated(time, old, new)
    return checked(count, is_outside, overflow(old, new))


def converted_on_host(time: int, old: DType, new: DType) -> np.int64:
    """Like `converted`, for a count that the host knows."""
    count, ratio = int(time), _ratio(old, new)
    if count == NOT_A_TIME:
        return np.int64(count)
    if ratio is None and _needs_calendar(old, new):
        eras, months = divmod(count * _length(old), _ERA_MONTHS)
        count = eras * _ERA_DAYS + int(np.int64(months).view(_MONTHS).astype(_DAYS).view(INT64))
        ratio = _ratio(_DAYS, new)
    if ratio is None:
        return np.int64(np.int64(count).view(old).astype(new).view(INT64))
    count = count * ratio.numerator // ratio.denominator
    if abs(count) > LATEST:
        raise overflow(old, new).exception()
    return np.int64(count)


def compare(op: Op, a: Node, a_type: DType, b: Node, b_type: DType) -> Node:
    """`op` is lt, le, eq or ne, of two datetimes or two timedeltas in any units.

    It is exact, and has no check. As in NumPy, only ne holds if either is NaT.
    """
    is_missing = a.eq(NOT_A_TIME) | b.eq(NOT_A_TIME)
    if _ratio(a_type, b_type) == 1:
        return select(is_missing, op is Op.NE, arithmetic.compare(op, a, b))
    (x, x_rest), (y, y_rest) = _key(a, a_type, b_type), _key(b, b_type, a_type)
    result = select(x.eq(y), arithmetic.compare(op, x_rest, y_rest), arithmetic.compare(op, x, y))
    return select(is_missing, op is Op.NE, result)


def common_type(a: DType, b: DType) -> DType:
    """`np.result_type`, except that months never become weeks, which would round them."""
    if _needs_calendar(a, b):
        return np.result_type(_DAYS, b)
    return np.result_type(a, _DAYS) if _needs_calendar(b, a) else np.result_type(a, b)


def is_finer(new: DType, old: DType) -> bool:
    """Whether every time of the type `old` is a whole number of the units of `new`."""
    ratio = _ratio(_DAYS if _needs_calendar(old, new) else old, new)
    return ratio is not None and ratio.denominator == 1


def saturated(time: Node, old: DType, new: DType) -> tuple[Node, Node]:
    """The nearest time in a unit that `is_finer`, and whether the true one is outside its range."""
    ratio = _ratio(old, new)
    if ratio is None:
        months, too_many_months = saturated(time, old, _MONTHS)
        days, too_many_days = _first_day(months)
        count, is_outside = saturated(days, _DAYS, new)
        return count, too_many_months | too_many_days | is_outside
    if ratio == 1:
        return time, FALSE
    most = LATEST // ratio.numerator
    is_outside = (time > most) | (time < -most)
    count = select(is_outside, _end_towards(time), time * min(ratio.numerator, LATEST))
    return select(time.eq(NOT_A_TIME), time, count), is_outside & time.ne(NOT_A_TIME)


def overflow(old: DType, new: DType) -> Failure:
    message = f"a {old} time is outside the range of {new}; convert to a coarser unit with astype"
    return Failure(OverflowError, message)


def _key(time: Node, own: DType, other: DType) -> tuple[Node, Node]:
    """A pair whose lexicographic order, with the other time's pair, is that of the times."""
    if is_finer(other, own):
        count, is_outside = saturated(time, own, other)
        return count, select(is_outside, time, 0)
    if is_finer(own, other):
        return time, time.like(0)
    if _needs_calendar(own, other):
        return _key(saturated(time, own, _DAYS)[0], _DAYS, other)
    if _needs_calendar(other, own):
        return _key(time, own, _DAYS)
    ratio = _ratio(own, other)
    if ratio is None or ratio.numerator * ratio.denominator > LATEST:
        raise OperatorError(f"{own} and {other} have no common unit; convert one with astype")
    # Whole periods of the two units' least common multiple, and the remainder.
    periods, rest = arithmetic.divide_with_remainder(time, time.like(ratio.denominator))
    return periods, rest * ratio.numerator


def _first_day(months: Node) -> tuple[Node, Node]:
    """Like `saturated`, from months to the first day of each."""
    eras, month = arithmetic.divide_with_remainder(months, months.like(_ERA_MONTHS))
    # Counted from March 1600, so that each leap day ends a year.
    month += (1970 - 1600) * 12 - 2
    year = month / 12
    day = year * 365 + year / 4 - year / 100 + year / 400 + ((month - year * 12) * 153 + 2) / 5
    days = eras * _ERA_DAYS + day + int(np.datetime64("1600-03-01").view(INT64))
    most = LATEST // _ERA_DAYS * _ERA_MONTHS
    is_outside, is_missing = (months > most) | (months < -most), months.eq(NOT_A_TIME)
    days = select(is_outside, _end_towards(months), days)
    return select(is_missing, months, days), is_outside & ~is_missing


def _end_towards(time: Node) -> Node:
    return select(time < 0, time.like(-LATEST), LATEST)


def _needs_calendar(old: DType, new: DType) -> bool:
    """Whether this is from dates in months or years to a unit of a fixed length."""
    units = np.datetime_data(old)[0], np.datetime_data(new)[0]
    return old.kind == "M" and units[0] in _IN_MONTHS and units[1] in _IN_ATTOSECONDS


def _length(dtype: DType) -> int:
    unit, count = np.datetime_data(dtype)
    return count * (_IN_MONTHS.get(unit) or _IN_ATTOSECONDS[unit])


@cache
def _ratio(old: DType, new: DType) -> Fraction | None:
    """How many units of `new` make one of `old`; None if that varies, as the days of a month do."""
    units = np.datetime_data(old)[0], np.datetime_data(new)[0]
    if "generic" in units:
        return Fraction(1)
    if (units[0] in _IN_MONTHS) != (units[1] in _IN_MONTHS):
        return None
    return Fraction(_length(old), _length(new))
