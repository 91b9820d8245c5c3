"""A data-dependent Python integer: unbounded in Python, but 64 bits on a device.

It is held as its low 64 bits, an overflow flag and a float estimate. Overflow is an error only for
a use that needs the exact value: a mask needs just the low bits, and a float just the estimate.
Dead-code elimination removes the unused parts.
"""

from __future__ import annotations

import operator
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import ClassVar

import numpy as np

from parallgo.base.dtypes import FLOAT32, FLOAT64, INT64, UINT64, DType
from parallgo.frontend import checks, intervals
from parallgo.frontend.arithmetic import absolute, bits, is_nan
from parallgo.frontend.intervals import Interval
from parallgo.ir.failures import Failure
from parallgo.ir.graph import FALSE, Node, rarely, select
from parallgo.ir.ops import Op

ESTIMATED = (FLOAT32, FLOAT64)
NAN = Failure(ValueError, "cannot convert float NaN to integer")
INFINITY = Failure(OverflowError, "cannot convert float infinity to integer")


@dataclass(frozen=True, eq=False)
class Integer:
    """`low_bits` is int64. It is read as uint64 if the `interval` needs that."""

    kind: ClassVar[type] = int

    low_bits: Node
    interval: Interval
    overflowed: Node = FALSE
    # The next six fields matter only where it has overflowed. Its approximate value in each of
    # ESTIMATED, which can be NaN if it `may_lack_estimate`.
    estimates: dict[DType, Node] = field(default_factory=dict)
    may_lack_estimate: bool = False
    # Where `lost_bits` holds, only the low `sure_bits` bits are right.
    lost_bits: Node = FALSE
    sure_bits: int = 64
    # The sign of a value outside int64, if known. Not valid where `is_unsure` holds.
    is_negative: Node | None = None
    is_unsure: Node = FALSE
    # The source location of the last operation that could overflow, for messages.
    origin: str = ""
    # Whether it comes from a 64-bit mask, and is so stored as uint64.
    is_unsigned: bool = False

    @property
    def dtype(self) -> DType:
        return UINT64 if self.is_unsigned and self.interval.needs_uint64 else INT64

    @property
    def node(self) -> Node:
        """Its value, where it has not overflowed."""
        return self.low_bits.bitcast(UINT64 if self.interval.needs_uint64 else INT64)

    def overflows(self, interval: Interval = intervals.INT64) -> Node:
        """Where its low bits would be misread in an integer with this wider interval."""
        if self.interval.needs_uint64 and not interval.needs_uint64:
            return self.overflowed | (self.low_bits < 0)
        return self.overflowed

    def estimate(self, dtype: DType) -> Node:
        return self.estimates.get(dtype) or self.node.cast(dtype)

    def with_nodes(self, swap: Callable[[Node], Node]) -> Integer:
        return replace(
            self,
            low_bits=swap(self.low_bits),
            overflowed=swap(self.overflowed),
            estimates={dtype: swap(node) for dtype, node in self.estimates.items()},
            lost_bits=swap(self.lost_bits),
            is_negative=self.is_negative and swap(self.is_negative),
            is_unsure=swap(self.is_unsure),
        )

    def refuse_where(self, condition: Node) -> None:
        if condition is FALSE:
            return
        origin = "" if self.origin in ("", checks.current().location()) else self.origin
        fraction = "" if self.sure_bits else ", or is the fraction of a negative power"
        checks.raise_if(
            condition,
            OverflowError,
            f"a Python integer{origin.replace('(in', '(computed in', 1)} outgrew 64 bits"
            f"{fraction}; use a float, a mask, or NumPy's integers",
        )

    def whole(self) -> Integer:
        """Drops estimates that may be fractions (from a negative power), for a use that rounds."""
        if self.lost_bits is FALSE:
            return self
        estimates = {
            dtype: select(self.lost_bits & (absolute(size) < 2.0**53), np.nan, size)
            for dtype, size in self.estimates.items()
        }
        return replace(self, estimates=estimates, may_lack_estimate=True)

    def exact(self) -> Integer:
        """Raises on overflow."""
        self.refuse_where(self.overflowed)
        limits = intervals.UINT64 if self.interval.needs_uint64 else intervals.INT64
        interval = intervals.clipped(self.interval, limits)
        return Integer(self.low_bits, interval, is_unsigned=self.is_unsigned)

    def is_nonzero(self) -> Node:
        if self.is_negative:
            self.refuse_where(self.is_unsure)
            return self.overflowed | self.low_bits.ne(0)
        return self.exact().low_bits.ne(0)

    def as_float(self, dtype: DType) -> Node:
        estimate = self.estimate(dtype)
        if self.may_lack_estimate:
            self.refuse_where(is_nan(estimate))
        return estimate

    def as_type(self, dtype: DType) -> Node:
        """Casts to an integer type, and raises if the value does not fit, as NumPy does."""
        if dtype == UINT64 and self.estimates:
            # The low bits are the whole value if the estimate is near them.
            gap = absolute(self.estimate(FLOAT32) - bits(self.low_bits).cast(FLOAT32))
            is_inside = (gap < 2.0**62) & ~self.lost_bits
            self.refuse_where(self.overflowed & ~is_inside)
            checks.raise_if(~is_inside, *_too_large_for(dtype))
            return bits(self.low_bits)
        whole, limits = self.exact(), intervals.held_by(dtype)
        outside = FALSE
        if whole.interval.low < limits.low:
            outside |= whole.node < limits.low
        if whole.interval.high > limits.high:
            outside |= whole.node > limits.high
        checks.raise_if(outside, *_too_large_for(dtype))
        return self.low_bits.cast(dtype)


def _too_large_for(dtype: DType) -> Failure:
    advice = "convert what it meets to a wider type first"
    return Failure(OverflowError, f"a Python integer does not fit in {dtype}; {advice}")


def computed(
    low_bits: Node,
    interval: Interval,
    overflowed: Node,
    estimate: Callable[[DType], Node],
    *operands: Integer,
    may_lack_estimate: bool = False,
) -> Integer:
    """The result of an operation whose low bits follow from the low bits of its `operands`."""
    lost_bits = reduce(operator.or_, (each.lost_bits for each in operands), FALSE)
    overflowed = lost_bits if interval.fits_64_bits else overflowed | lost_bits
    is_unsigned = any(each.is_unsigned for each in operands)
    result = Integer(low_bits, interval, is_unsigned=is_unsigned)
    if overflowed is FALSE:
        return result
    return replace(
        result,
        overflowed=overflowed,
        estimates={t: select(overflowed, estimate(t), result.estimate(t)) for t in ESTIMATED},
        may_lack_estimate=may_lack_estimate or any(each.may_lack_estimate for each in operands),
        lost_bits=lost_bits,
        sure_bits=min((each.sure_bits for each in operands), default=64),
        origin=checks.current().location(),
    )


def with_sign(x: Integer, is_negative: Node, is_unsure: Node) -> Integer:
    """`x` with its sign recorded, so that it can be compared even after an overflow."""
    if x.interval.fits_64_bits:
        return x
    is_negative = FALSE if x.interval.low >= 0 else is_negative
    return replace(x, is_negative=is_negative, is_unsure=is_unsure)


def losing_bits(x: Integer, where: Node, sure_bits: int = 0) -> Integer:
    """`x`, with only its low `sure_bits` bits valid where `where` holds."""
    if where is FALSE:
        return x
    return replace(
        x,
        overflowed=x.overflowed | where,
        lost_bits=x.lost_bits | where,
        sure_bits=max(min(sure_bits, x.sure_bits), 0),
    )


def from_estimate(
    low_bits: Node, interval: Interval, estimate: Callable[[DType], Node], *operands: Integer
) -> Integer:
    """A result whose overflow is detected from its estimate, which is good to a few percent."""
    guesses = {dtype: estimate(dtype) for dtype in ESTIMATED}
    inherited = reduce(operator.or_, (each.overflows() for each in operands), FALSE)

    def is_beyond(guess: Node) -> Node:
        # Near the end of int64, the low bits have the wrong sign once it is passed.
        size, has_flipped = absolute(guess), (guess < 0) ^ (low_bits < 0)
        return inherited | ~(size < 1.5 * 2.0**63) | (size >= 2.0**62) & has_flipped

    overflowed = is_beyond(guesses[FLOAT32])
    result = computed(low_bits, interval, overflowed, guesses.__getitem__, *operands)
    if interval.fits_64_bits:
        return result
    # Test each estimate separately, so that a float32 result needs no float64 arithmetic.
    estimates = {t: select(is_beyond(g), g, low_bits.cast(t)) for t, g in guesses.items()}
    return replace(result, estimates=estimates)


def from_float(x: Node, interval: Interval) -> Integer:
    """`x` rounded towards zero, as by `int`."""
    checks.raise_if(is_nan(x), *NAN)
    checks.raise_if(absolute(x).eq(np.inf), *INFINITY)
    is_outside = ~((x >= -(2.0**63)) & (x < 2.0**63))

    def wrapped(x: Node) -> Node:
        turns = x * 2.0**-64
        part = select(absolute(x) < np.inf, turns - turns.apply(Op.FLOOR), 0)
        return select(part < 0.5, part, part - 1) * 2.0**64

    low_bits = rarely(is_outside, x, wrapped, x).cast(INT64)
    result = computed(low_bits, interval, is_outside, x.cast)
    return replace(result, is_negative=x < 0)


def from_magnitude(size: Node, is_negative: Node, interval: Interval) -> Integer:
    """`size` is uint64."""
    low_bits = select(is_negative, -size, size).bitcast(INT64)
    overflowed = select(is_negative, size > 2**63, size >= 2**63)

    def estimate(dtype: DType) -> Node:
        return select(is_negative, -size.cast(dtype), size.cast(dtype))

    return computed(low_bits, interval, overflowed, estimate)


def sign_and_magnitude(x: Integer) -> tuple[Node, Node]:
    """Whether an exact integer is negative, and its absolute value as uint64."""
    if x.interval.low >= 0:
        return FALSE, bits(x.low_bits)
    return x.low_bits < 0, bits(absolute(x.low_bits))


def either(condition: Node, yes: Integer, no: Integer) -> Integer:
    interval = intervals.union(yes.interval, no.interval)
    low_bits = select(condition, yes.low_bits, no.low_bits)
    result = Integer(low_bits, interval, is_unsigned=yes.is_unsigned or no.is_unsigned)
    overflowed = select(condition, yes.overflows(interval), no.overflows(interval))
    if overflowed is FALSE:
        return result
    signs = [FALSE if x.overflowed is FALSE else x.is_negative for x in (yes, no)]
    return replace(
        result,
        overflowed=overflowed,
        estimates={t: select(condition, yes.estimate(t), no.estimate(t)) for t in ESTIMATED},
        may_lack_estimate=yes.may_lack_estimate or no.may_lack_estimate,
        lost_bits=select(condition, yes.lost_bits, no.lost_bits),
        sure_bits=min(yes.sure_bits, no.sure_bits),
        is_negative=signs[0] and signs[1] and select(condition, signs[0], signs[1]),
        is_unsure=select(condition, yes.is_unsure, no.is_unsure),
        origin=no.origin or yes.origin,
    )
