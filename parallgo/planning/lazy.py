"""`pg.Lazy`: an input expression that a user holds."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn

import numpy as np
from numpy.typing import DTypeLike, NDArray

from parallgo.base.dtypes import DType
from parallgo.base.trees import Tree
from parallgo.device import slicing
from parallgo.device.array_calls import CALLS
from parallgo.device.layout import Shape
from parallgo.frontend.capture import Signature
from parallgo.planning.operands import Composite


@dataclass(eq=False, slots=True)
class LazyStep:
    """One function of a `Lazy`. Its inputs are trees of arrays, numbers and earlier steps."""

    function: Signature
    inputs: tuple[Any, ...]
    captured: tuple[Any, ...]


class Description(NamedTuple):
    shape: Shape
    types: Tree[DType]
    # Whether it reads no device array.
    is_on_host: bool
    is_on_dask: bool = False


class Lazy:
    """The result of `lazy`, which every algorithm takes in place of an array.

    It has `shape`, `dtype`, `ndim`, `size`, `len` and basic slicing. `copy` stores it, and so does
    `np.asarray`. It has no operators: nest `lazy` calls. If its function returns tuples, `dtype` is
    a tuple of types.

    Examples:
        >>> squares = pg.lazy(lambda v: v * v, range(10**9))
        >>> squares
        parallgo.Lazy(shape=(1000000000,), dtype=int64)
        >>> np.asarray(squares[3:6])
        array([ 9, 16, 25])
    """

    __slots__ = ("_description", "_operand", "_steps")
    __array_ufunc__ = None
    __hash__ = None  # type: ignore[assignment]

    def __init__(self, operand: Composite, steps: tuple[LazyStep, ...], description: Description):
        # The same function twice: as a call takes it, and as the steps that another `Lazy` shares.
        self._operand, self._steps, self._description = operand, steps, description

    @property
    def shape(self) -> Shape:
        return self._description.shape

    @property
    def dtype(self) -> Any:
        return self._description.types

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a Lazy of no dimensions has no len()")
        return self.shape[0]

    def __repr__(self) -> str:
        return f"parallgo.Lazy(shape={self.shape}, dtype={self.dtype})"

    def __getitem__(self, index: Any) -> Lazy:
        """A `Lazy` of slices of its inputs."""
        whole = self._operand
        function, count, operands = whole.function, whole.count, whole.operands
        shape, inputs = slicing.sliced_together(operands[:count], self.shape, index)
        operand = Composite(function, count, [*inputs, *operands[count:]])
        step = LazyStep(function, tuple(inputs), tuple(operands[count:]))
        return Lazy(operand, (step,), self._description._replace(shape=shape))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if isinstance(self.dtype, tuple):
            raise TypeError("this Lazy has tuples, so it is no one array; store it with copy")
        if copy is False:
            raise ValueError("a Lazy has no memory, so it becomes an array only as a copy")
        return np.asarray(CALLS["to_host"](self), dtype)

    def _refuse(self, *_: object) -> NoReturn:
        raise TypeError("a Lazy has no operators; pass it to lazy or transform, or to copy first")

    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __bool__ = __contains__ = _refuse
