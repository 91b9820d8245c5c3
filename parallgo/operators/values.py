"""The numbers that a function handles while it is traced, and their casts.

NumPy scalars are `Strong`. Python numbers are weak: they take the type of whatever they meet. A
weak number stays on the host as long as it can, so `(1 - alpha) * x` is exactly Python's and needs
no double on the device.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any, TypeAlias

import numpy as np

from parallgo import dtypes
from parallgo.dtypes import BOOL, FLOAT16, FLOAT32, FLOAT64, INT64, DType
from parallgo.errors import OperatorError
from parallgo.operators import arithmetic, host
from parallgo.operators.graph import Node, const, select
from parallgo.operators.host import Host as Host
from parallgo.operators.host import Reader as Reader
from parallgo.operators.host import constant as constant
from parallgo.operators.numerics import halves


@dataclass(frozen=True, eq=False)
class Strong:
    """A NumPy scalar, as the machine numbers that compute with it: see `dtypes.working`."""

    dtype: DType
    parts: tuple[Node, ...]

    @property
    def node(self) -> Node:
        (node,) = self.parts
        return node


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
    """A Python number that depends on the data, held as bool, int64, float64 or complex128."""

    kind: type
    value: Strong
    # For an integer that may have outgrown int64, its true size in each of `ESTIMATED`.
    estimates: dict[DType, Strong] = field(default_factory=dict)


Weak: TypeAlias = Host | Choice | Computed
Number: TypeAlias = Strong | Weak

WEAK_KINDS = (bool, int, float, complex)
MOST_OPTIONS = 256
ESTIMATED = (FLOAT32, FLOAT64)
NOT_A_TIME = int(np.iinfo(np.int64).min)


def strong(node: Node) -> Strong:
    return Strong(node.dtype, (node,))


def weak(number: Strong) -> Weak:
    """The Python number of the same value, as `item` gives it."""
    if number.dtype == BOOL:
        return weak_bool(number.node)
    kind = {"f": float, "c": complex}.get(number.dtype.kind, int)
    return Computed(kind, cast(number, np.dtype(kind)))


def weak_bool(condition: Node) -> Weak:
    if condition.op == "const":
        return constant(bool(condition.literal))
    return Choice(bool, condition, constant(True), constant(False), 2)


def narrowed(dtype: DType, *parts: Node) -> Strong:
    """The result of an operation in `dtype`'s working type, rounded to `dtype`."""
    return Strong(dtype, (halves.rounded(*parts),) if dtype == FLOAT16 else parts)


def dtype_of(number: Number) -> DType:
    """The type that a number is stored as."""
    return number.dtype if isinstance(number, Strong) else np.dtype(number.kind)


def widest_kind(*numbers: Weak) -> type:
    return max((number.kind for number in numbers), key=WEAK_KINDS.index)


def options(number: Host | Choice) -> int:
    return number.options if isinstance(number, Choice) else 1


def common_type(*numbers: Number) -> DType:
    """`np.result_type`, with the weak numbers weak."""
    stand_ins = [n.dtype if isinstance(n, Strong) else n.kind(0) for n in numbers]
    try:
        return np.result_type(*stand_ins)
    except TypeError:
        names = " and ".join(str(dtype_of(number)) for number in numbers)
        raise OperatorError(f"{names} have no common type; cast one of them") from None


def cast(number: Number, dtype: DType) -> Strong:
    """As `astype`: a real type takes the real part of a complex number."""
    if isinstance(number, Computed):
        is_estimated = number.estimates and dtype.kind in "fc"
        source = number.estimates[dtypes.working(dtype)[0]] if is_estimated else number.value
        return cast(source, dtype)
    if isinstance(number, Choice):
        return pick(number.condition, cast(number.yes, dtype), cast(number.no, dtype))
    if isinstance(number, Host):
        if dtype not in number.casts:
            number.casts[dtype] = _uploaded(number, dtype)
        return number.casts[dtype]  # type: ignore[no-any-return]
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
    return Strong(dtype, (_converted(real, INT64 if dtypes.is_time(dtype) else dtype),))


def _converted(x: Node, dtype: DType) -> Node:
    if x.op in ("const", "scalar") and x.dtype == FLOAT64 and dtype in (FLOAT16, FLOAT32):
        # Narrowed on the host, a double that is only passed in is never seen by the device.
        given = constant(float(x.literal)) if x.op == "const" else Host(float, x.literal)
        return _uploaded(given, dtype).node
    if dtype == FLOAT16:
        return halves.rounded(x if x.dtype.kind == "f" else x.cast(FLOAT32))
    return arithmetic.convert(x, dtype)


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
    kind = widest_kind(yes, no)
    if not isinstance(yes, Computed) and not isinstance(no, Computed):
        count = options(yes) + options(no)
        if count <= MOST_OPTIONS:
            return Choice(kind, condition, yes, no, count)
    others = ESTIMATED if kind is int and (has_estimates(yes) or has_estimates(no)) else ()
    value, *sizes = (pick(condition, cast(yes, t), cast(no, t)) for t in (dtype, *others))
    return Computed(kind, value, dict(zip(others, sizes, strict=True)))


def has_estimates(number: Number) -> bool:
    return isinstance(number, Computed) and bool(number.estimates)


def unbounded(result: Number, estimate: Callable[[DType], Node], *args: Number) -> Number:
    """An integer `result` of `args` that, where it has wrapped, becomes a float as `estimate`.

    Python's integers have no end, and series such as `x**k / math.factorial(k)` rely on that.
    """
    if not isinstance(result, Computed):
        return result

    def as_float(dtype: DType) -> Strong:
        guess = estimate(dtype)
        size = guess.apply("abs")
        # A negative power is a fraction, which int64 does not hold either.
        exact = (size < 2.0**62) & ((size >= 1) | size.eq(0))
        for arg in args:
            if isinstance(arg, Computed) and arg.estimates:
                exact &= arg.value.node.cast(dtype).eq(arg.estimates[dtype].node)
        return strong(select(exact, result.value.node.cast(dtype), guess))

    return Computed(int, result.value, {dtype: as_float(dtype) for dtype in ESTIMATED})


def zero_like(value: Any) -> Any:
    if type(value) is tuple:
        return tuple(map(zero_like, value))
    if isinstance(value, Strong):
        return cast(constant(0), value.dtype)
    return constant(value.kind()) if isinstance(value, Weak) else value


def with_nodes(number: Number, swap: Callable[[Node], Node]) -> Number:
    """The same number, with `swap(node)` for each node that it holds."""
    match number:
        case Strong():
            return Strong(number.dtype, tuple(map(swap, number.parts)))
        case Computed():
            parts = tuple(map(swap, number.value.parts))
            return Computed(number.kind, Strong(number.value.dtype, parts))
        case Choice():
            arms: list[Any] = [with_nodes(arm, swap) for arm in (number.yes, number.no)]
            return Choice(number.kind, swap(number.condition), arms[0], arms[1], number.options)
    return number


def nodes_of(number: Number) -> tuple[Node, ...]:
    if isinstance(number, Choice):
        return (number.condition, *nodes_of(number.yes), *nodes_of(number.no))
    if isinstance(number, Host):
        return ()
    return number.parts if isinstance(number, Strong) else number.value.parts


def from_storage(dtype: DType, parts: Sequence[Node]) -> Strong:
    if dtype == np.complex64:
        words = (parts[0], parts[0] >> 32)
        return Strong(
            dtype, tuple(word.cast(dtypes.UINT32).bitcast(dtypes.FLOAT32) for word in words)
        )
    return Strong(dtype, (halves.unpacked(*parts),) if dtype == FLOAT16 else tuple(parts))


def to_storage(number: Strong) -> tuple[Node, ...]:
    if number.dtype == np.complex64:
        real, imag = (part.bitcast(dtypes.UINT32).cast(dtypes.UINT64) for part in number.parts)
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
    return Strong(dtype, tuple(Node("scalar", part, literal=reader) for part, reader in pairs))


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
    return Strong(
        dtype, (Node("scalar", part, literal=Host(number.kind, convert, (number,)).read),)
    )


def _in_unit(time: Strong, dtype: DType) -> Strong:
    """A time in a finer unit. Only the host, which has a calendar, converts months and years."""
    factor = 1
    if np.datetime_data(time.dtype)[0] != "generic":
        old, new = (np.ones((), unit.str.replace("M8", "m8")) for unit in (time.dtype, dtype))
        if not np.can_cast(old.dtype, new.dtype):
            if time.node.op != "scalar":
                advice = "convert the array with astype before the call"
                raise OperatorError(f"{time.dtype} cannot become {dtype} here; {advice}")
            read = time.node.literal
            return passed_scalar(dtype, lambda given: read(given).view(time.dtype).astype(dtype))
        factor = int(old // new)
    return Strong(dtype, (select(time.node.eq(NOT_A_TIME), time.node, time.node * factor),))
