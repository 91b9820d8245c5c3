"""Python numbers that the host computes before each launch."""

from __future__ import annotations

import math
import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeAlias, TypeGuard

import numpy as np

from parallgo.base.dtypes import FLOAT16, FLOAT32, DType
from parallgo.base.errors import OperatorError
from parallgo.base.locks import cached_property
from parallgo.frontend.intervals import Interval

Reader: TypeAlias = Callable[[Sequence[Any]], Any]

# Python's integers are unbounded, and a slip such as 10**10**10 would never finish.
MOST_BITS = 1 << 14
# The least magnitudes that round to infinity.
_OVERFLOW = {FLOAT16: 65520.0, FLOAT32: 2.0**128 - 2.0**103}
_HALF = struct.Struct("e")


@dataclass(frozen=True, eq=False)
class Host:
    """`function` of its `args`, or of the call's operands if it has no `args`."""

    # How many numbers it is a choice among, as in `values.Choice`.
    options: ClassVar[int] = 1

    kind: type
    function: Callable[..., Any]
    args: tuple[Host, ...] = ()
    constant: bool = False
    # An integer's range. None means int64, which is checked at the launch.
    interval: Interval | None = None
    # Cached casts, so that a launch passes the number once for each type.
    casts: dict[DType, Any] = field(default_factory=dict)

    @property
    def value(self) -> Any:
        assert self.constant
        return self.function(())

    @cached_property
    def read(self) -> Reader:
        if not self.args:
            return self.function
        function = self.function
        match [arg.function for arg in self.args if not arg.args]:
            case [only] if len(self.args) == 1:
                return lambda operands: function(only(operands))
            case [first, second] if len(self.args) == 2:
                return lambda operands: function(first(operands), second(operands))
        steps = self._steps()

        def read(operands: Sequence[Any]) -> Any:
            known: list[Any] = []
            for step, places in steps:
                known.append(step(*[known[k] for k in places]) if places else step(operands))
            return known[-1]

        return read

    def _steps(self) -> list[tuple[Callable[..., Any], list[int]]]:
        """The subexpressions in topological order, each with the positions of its arguments."""
        places: dict[Host, int] = {}
        pending = [self]
        while pending:
            if waiting := [arg for arg in pending[-1].args if arg not in places]:
                pending += waiting
            else:
                places.setdefault(pending.pop(), len(places))
        return [(number.function, [places[arg] for arg in number.args]) for number in places]


def constant(value: Any) -> Host:
    interval = Interval(int(value), int(value)) if isinstance(value, int) else None
    return Host(type(value), lambda _: value, constant=True, interval=interval)


def is_constant(value: Any) -> TypeGuard[Host]:
    return isinstance(value, Host) and value.constant


def derived(
    kind: type, function: Callable[..., Any], *args: Host, interval: Interval | None = None
) -> Host:
    if all(arg.constant for arg in args):
        return constant(function(*(arg.value for arg in args)))
    return Host(kind, function, args, interval=Interval(0, 1) if kind is bool else interval)


def check_size(bits: float) -> None:
    if bits > MOST_BITS:
        raise OverflowError(f"a Python integer of more than {MOST_BITS} bits fits no type")


def saturated(value: float, dtype: DType) -> int:
    """A float as an integer, by the same rule as on a device."""
    limits = np.iinfo(dtype)
    return 0 if math.isnan(value) else int(min(max(value, limits.min), limits.max))


def converter(kind: type, dtype: DType) -> Callable[[Any], Any]:
    """A function that converts a Python number of this kind for passing as a real `dtype`."""
    if dtype.kind == "b":
        return bool
    if dtype.kind == "f":
        return _float_converter(dtype) if dtype in _OVERFLOW else float
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)

    def as_integer(value: Any) -> int:
        if type(value) is not float:
            if low <= value <= high:
                return int(value)
            shown = value if value.bit_length() < 256 else f"of {value.bit_length()} bits"
            raise OverflowError(f"the Python integer {shown} does not fit in {dtype}")
        if kind is float:
            return saturated(value, dtype)
        raise OperatorError(
            f"a negative power of a captured integer gave the float {value}, where the function "
            f"was compiled for {dtype}; write the base as a float"
        )

    return as_integer


def _float_converter(dtype: DType) -> Callable[[Any], float]:
    overflow = _OVERFLOW[dtype]

    def as_float(value: Any) -> float:
        return float(value) if -overflow < value < overflow else float(value) * math.inf

    if dtype == FLOAT16:
        return lambda value: _HALF.unpack(_HALF.pack(as_float(value)))[0]
    return as_float
