"""Checks that many calls make of their arguments, and the forms in which plans take those."""

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, repeat, starmap
from typing import Any, Self, TypeAlias, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from parallgo.base import dtypes, trees
from parallgo.base.dtypes import DType
from parallgo.base.errors import OperatorError
from parallgo.device.array import Array
from parallgo.device.layout import Shape, View
from parallgo.frontend import values
from parallgo.frontend.capture import Signature, capture, direct
from parallgo.frontend.elements import Element, WeakElement, members
from parallgo.frontend.values import Number, Strong
from parallgo.ir.graph import Node
from parallgo.lowering.expression import Input, Mapped, Source, applied, input_leaves, types_of
from parallgo.planning.call import Call
from parallgo.planning.operands import Composite
from parallgo.planning.outs import storable

Test: TypeAlias = Callable[[Any], Any]
Out = TypeVar("Out")

# Return annotations, from which hatch_build.py writes each call's overloads for type checkers.
Result: TypeAlias = Any  # an array of its inputs' kind
Total: TypeAlias = Any  # a NumPy scalar, unless it is given `axis`
Count: TypeAlias = Any  # the same, as int64
ResultPair: TypeAlias = Any
TotalPair: TypeAlias = Any
ResultAndCount: TypeAlias = Any


IDENTITY = direct(lambda x: x)


@dataclass(frozen=True)
class Cast:
    """Types a function's result: as `dtype`, or else as the integer arrays among `outs`.

    A Python integer must fit the type that it is given, so it goes to that directly.
    """

    dtype: DType | None
    outs: tuple[DType | None, ...] = ()

    @classmethod
    def into(cls, outs: Sequence[View], dtype: DType | None = None) -> Self:
        return cls(dtype, tuple(out.dtype if out.dtype.kind in "iu" else None for out in outs))

    def __call__(self, result: WeakElement) -> Element:
        pairs = zip(trees.leaves(result), chain(self.outs, repeat(None)), strict=False)
        return trees.rebuilt(result, starmap(self._converted, pairs))

    def _converted(self, number: Number, out: DType | None) -> Strong:
        if self.dtype is not None:
            return values.cast(number, dtypes.checked(self.dtype))
        if out is not None and storable(values.dtype_of(number), out):
            return values.cast(number, out)
        return values.stored(number)


def mapped(
    f: Callable[..., Any], inputs: tuple[Any, ...], kind: type[list[Any]] = list
) -> Composite:
    """The operand whose elements are `f` of the elements of `inputs`."""
    if not callable(f):
        raise TypeError(f"f must be a function, not {type(f).__name__}; it comes before the inputs")
    if not inputs:
        raise TypeError("f needs at least one input")
    operands = kind(inputs)
    return Composite(capture(f, operands), len(inputs), operands)


def one_type(dtype: DTypeLike | None) -> DType | None:
    if dtype is None:
        return None
    if isinstance(dtype, tuple):
        raise TypeError("dtype is one type for all members; cast each in the function instead")
    return np.dtype(dtype)


def exact(axis: Any) -> Any:
    """`axis` in integers, so that 1.0 or True never finds the plan of 1."""
    if axis is None:
        return None
    return tuple(map(_index, axis)) if isinstance(axis, tuple) else _index(axis)


def one_axis(axis: Any) -> Any:
    """`axis` as an integer or None."""
    if type(axis) is int:
        return axis
    if isinstance(axis, tuple):
        raise TypeError("axis must be one integer or None, not a tuple")
    return exact(axis)


def _index(axis: Any) -> int:
    if isinstance(axis, bool) or not hasattr(axis, "__index__"):
        raise TypeError(f"axis must be an integer, not {type(axis).__name__}")
    return operator.index(axis)


def integer(name: str, number: Any, demand: str = "be an integer") -> int:
    """An argument that decides a result's shape, and so is needed on the host."""
    if type(number) is Array and not number.shape:
        number = number.item()
    with suppress(TypeError):
        if not isinstance(number, bool | np.bool_):
            return operator.index(number)
    given = (
        "an array"
        if getattr(number, "ndim", 0)
        else getattr(number, "dtype", type(number).__name__)
    )
    raise TypeError(f"{name} must {demand}, not {given}")


def predicate(pred: Any, operands: list[Any]) -> Signature:
    """`capture`, for a function that gives a truth value."""
    if not callable(pred):
        raise TypeError(
            f"pred must be a function, not {type(pred).__name__}; it comes after x. To select by "
            f"a mask, write copy_if(x, bool, stencil=mask)"
        )
    return capture(pred, operands)


def tested(
    pred: Signature, x: Input, captured: tuple[Source, ...], wanted: bool = True, **options: Any
) -> Node:
    """Whether the truth of `pred` is as `wanted`. If it can fail, this is a check node."""
    convert = _truth if wanted else _falsity
    return members(applied(Mapped(pred, (x,), captured), convert, **options))[0]


def _truth(result: WeakElement) -> Strong:
    if isinstance(result, tuple):
        raise OperatorError("pred must return one truth value, not a tuple")
    return values.strong(values.truth(result))


def _falsity(result: WeakElement) -> Strong:
    return values.strong(~_truth(result).node)


def length_of(call: Call, **inputs: Input) -> int:
    """The one length of these inputs, each of whose members must have one dimension."""
    lengths: list[tuple[str, int]] = []
    for argument, x in inputs.items():
        for name, shape in shapes_of(call, argument, x):
            if len(shape) != 1:
                raise ValueError(f"{name} must have one dimension, not {len(shape)}")
            lengths.append((name, shape[0]))
    return one_length(lengths)


def shapes_of(call: Call, argument: str, x: Input) -> Iterator[tuple[str, Shape]]:
    """Each member's name, for a message, and its shape."""
    for number, member in enumerate(input_leaves(x)):
        name = f"member {number} of {argument}" if isinstance(x, tuple) else argument
        if member is None:
            raise TypeError(f"{name} must be an array, not None")
        yield name, call.shape(member)


def one_length(lengths: Sequence[tuple[str, int]]) -> int:
    if any(length != lengths[0][1] for _, length in lengths[1:]):
        names = {int(length): name for name, length in lengths}
        found = " and ".join(f"{length} in {name}" for length, name in names.items())
        raise ValueError(f"the lengths must be equal, but there are {found}")
    return lengths[0][1]


def one_shape(call: Call, argument: str, x: Input) -> Shape:
    """That of each member of `x`."""
    shapes = list(shapes_of(call, argument, x))
    for name, shape in shapes:
        if not shape:
            raise ValueError(f"{name} must have at least one dimension")
    require_equal_shapes(shapes)
    return shapes[0][1]


def require_equal_shapes(named: Iterable[tuple[str, Shape]]) -> None:
    (first, expected), *others = named
    for name, shape in others:
        if len(shape) == len(expected) == 1:
            one_length([(first, expected[0]), (name, shape[0])])
        elif shape != expected:
            raise ValueError(f"{name} must match the shape {expected} of {first}, not {shape}")


def require_integers(call: Call, name: str, x: Input) -> None:
    # An empty list is float64.
    if isinstance(dtype := types_of(x), tuple) or (dtype.kind not in "iu" and all(call.shape(x))):
        given = "tuples" if isinstance(dtype, tuple) else str(dtype)
        advice = "; copy_if(x, bool, stencil=mask) selects by a mask" if given == "bool" else ""
        raise TypeError(f"{name} must be integers, not {given}{advice}")
