"""The numbers that a function handles while it is traced, and their casts.

NumPy scalars are `Strong`. Python numbers are weak: they take the type of whatever they meet. A
weak number stays on the host as long as it can, so `(1 - alpha) * x` is exactly Python's and needs
no double on the device.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from parallgo import dtypes
from parallgo.dtypes import BOOL, FLOAT32, DType
from parallgo.errors import OperatorError
from parallgo.operators import arithmetic
from parallgo.operators.graph import FALSE, Node, const, select

Reader: TypeAlias = Callable[[Sequence[Any]], Any]


@dataclass(frozen=True)
class Strong:
    """A NumPy scalar, as the machine numbers that compute with it."""

    dtype: DType
    parts: tuple[Node, ...]

    @property
    def node(self) -> Node:
        (node,) = self.parts
        return node


@dataclass(frozen=True)
class Host:
    """A Python number that `read` works out from a call's operands, before the launch."""

    kind: type
    read: Reader
    constant: bool = False


@dataclass(frozen=True)
class Choice:
    """One of a few host numbers, picked on the device."""

    kind: type
    condition: Node
    yes: Host | Choice
    no: Host | Choice
    options: int


@dataclass(frozen=True)
class Computed:
    """A Python number that depends on the data, held as bool, int64 or float64."""

    kind: type
    value: Strong


@dataclass(frozen=True)
class Table:
    """A captured array: the call's operand at `position`."""

    position: int
    dtype: DType
    ndim: int

    def extent(self, axis: int) -> Node:
        return Node("extent", dtypes.INT64, literal=(self.position, axis))

    def at(self, indices: Sequence[Node], reached: Node) -> Strong:
        """The element at int64 `indices`. Where `reached` holds, one out of range is an error."""
        offset, outside = const(0, dtypes.INT64), FALSE
        for axis, given in enumerate(indices):
            index = select(given < 0, given + self.extent(axis), given)
            outside |= arithmetic.bits(index) >= arithmetic.bits(self.extent(axis))
            offset += index * Node("stride", dtypes.INT64, literal=(self.position, axis))
        if indices:
            offset = Node("check", offset.dtype, (reached & outside, select(outside, 0, offset)))
        parts = enumerate(dtypes.storage(self.dtype))
        nodes = [Node("lookup", dtype, (offset,), (self.position, part)) for part, dtype in parts]
        return from_storage(self.dtype, nodes)


Weak: TypeAlias = Host | Choice | Computed
Number: TypeAlias = Strong | Weak

WEAK_KINDS = (bool, int, float)
MOST_OPTIONS = 8


def strong(node: Node) -> Strong:
    return Strong(node.dtype, (node,))


def constant(value: Any) -> Host:
    return Host(type(value), lambda _: value, constant=True)


def dtype_of(number: Number) -> DType:
    """The type that a number is stored as."""
    return number.dtype if isinstance(number, Strong) else np.dtype(number.kind)


def widest_kind(*numbers: Weak) -> type:
    return max((number.kind for number in numbers), key=WEAK_KINDS.index)


def common_type(*numbers: Number) -> DType:
    """`np.result_type`, with the weak numbers weak."""
    stand_ins = [n.dtype if isinstance(n, Strong) else n.kind(0) for n in numbers]
    try:
        return np.result_type(*stand_ins)
    except TypeError:
        names = " and ".join(str(dtype_of(number)) for number in numbers)
        raise OperatorError(f"{names} have no common type") from None


def cast(number: Number, dtype: DType) -> Strong:
    if isinstance(number, Computed):
        return cast(number.value, dtype)
    if isinstance(number, Choice):
        return pick(number.condition, cast(number.yes, dtype), cast(number.no, dtype))
    if isinstance(number, Host):
        return _uploaded(number, dtype)
    if number.dtype == dtype:
        return number
    if dtypes.is_time(dtype) and dtypes.is_time(number.dtype):
        return _in_unit(number, dtype)
    return Strong(dtype, (arithmetic.convert(number.node, dtypes.storage(dtype)[0]),))


def truth(number: Number) -> Node:
    return cast(number, BOOL).node


def pick(condition: Node, yes: Strong, no: Strong) -> Strong:
    pairs = zip(yes.parts, no.parts, strict=True)
    return Strong(yes.dtype, tuple(select(condition, *pair) for pair in pairs))


def either(condition: Node, yes: Number, no: Number) -> Number:
    """`yes if condition else no`, in the common type of the two."""
    if condition.op == "const":
        return yes if condition.literal else no
    dtype = common_type(yes, no)
    if isinstance(yes, Strong) or isinstance(no, Strong):
        return pick(condition, cast(yes, dtype), cast(no, dtype))
    if not isinstance(yes, Computed) and not isinstance(no, Computed):
        options = sum(arm.options if isinstance(arm, Choice) else 1 for arm in (yes, no))
        if options <= MOST_OPTIONS:
            return Choice(widest_kind(yes, no), condition, yes, no, options)
    return Computed(widest_kind(yes, no), pick(condition, cast(yes, dtype), cast(no, dtype)))


def from_storage(dtype: DType, parts: Sequence[Node]) -> Strong:
    return Strong(dtype, tuple(parts))


def to_storage(number: Strong) -> tuple[Node, ...]:
    return number.parts


def passed_scalar(dtype: DType, read: Reader) -> Strong:
    """The NumPy scalar that `read` finds among a call's operands."""
    if dtypes.is_time(dtype):
        ticks = Node("scalar", dtypes.INT64, literal=lambda values: read(values).view(np.int64))
        return Strong(dtype, (ticks,))
    return strong(Node("scalar", dtype, literal=read))


def _uploaded(number: Host, dtype: DType) -> Strong:
    (machine_type,) = dtypes.storage(dtype)
    read = _converting(number.read, machine_type)
    if number.constant:
        return Strong(dtype, (const(read(()), machine_type),))
    return Strong(dtype, (Node("scalar", machine_type, literal=read),))


def _converting(read: Reader, dtype: DType) -> Reader:
    """`read`, with its result made fit to be packed as `dtype`."""
    if dtype.kind == "b":
        return lambda values: bool(read(values))
    if dtype.kind == "f":
        # The least magnitude that rounds to infinity.
        overflow = 2.0**128 - 2.0**103 if dtype == FLOAT32 else math.inf

        def as_float(values: Sequence[Any]) -> float:
            value = float(read(values))
            return value if -overflow < value < overflow else value * math.inf

        return as_float
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)

    def as_integer(values: Sequence[Any]) -> int:
        value = read(values)
        if isinstance(value, float):
            return 0 if math.isnan(value) else int(min(max(value, low), high))
        if not low <= value <= high:
            raise OverflowError(f"the Python integer {value} does not fit in {dtype}")
        return int(value)

    return as_integer


NOT_A_TIME = int(np.iinfo(np.int64).min)


def _in_unit(time: Strong, dtype: DType) -> Strong:
    """A time in a finer unit. Months and years are no whole number of any such unit."""
    old, new = np.datetime_data(time.dtype), np.datetime_data(dtype)
    factor = 1
    if old[0] != "generic":
        one_tick = np.timedelta64(1, old)  # type: ignore[call-overload]
        if not np.can_cast(one_tick.dtype, np.timedelta64(1, new).dtype):  # type: ignore[call-overload]
            raise OperatorError(f"{time.dtype} cannot become {dtype} here; convert it with astype")
        factor = int(one_tick // np.timedelta64(1, new))  # type: ignore[call-overload]
    return Strong(dtype, (select(time.node.eq(NOT_A_TIME), time.node, time.node * factor),))
