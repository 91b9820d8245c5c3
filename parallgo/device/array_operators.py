"""The operators of `pg.Array`. Each is a ufunc, which runs on the array's device."""

from collections.abc import Callable
from typing import Any, NoReturn, Protocol, Self, TypeVar

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from parallgo.base.dtypes import DType
from parallgo.device.array_calls import CALLS
from parallgo.device.protocol import Layout

_Array = TypeVar("_Array")

# The types that a call takes as they are. `Array` adds itself.
PLAIN_OPERANDS = {bool, int, float, complex, *(np.dtype(c).type for c in "?bBhHiIlLqQefdFD")}


class _Binary(Protocol):
    """A method of one operand, which gives an array of its own class."""

    def __call__(_, self: Any, other: Any) -> Any: ...
    def __get__(self, array: _Array, owner: Any, /) -> Callable[[Any], _Array]: ...


# For plain operands these skip NumPy's dispatch, which would take as long as a small call.
def _unary(ufunc: np.ufunc) -> Callable[[_Array], _Array]:
    def method(self: Any) -> Any:
        return CALLS["apply"](ufunc, [None, self])

    return method


def _binary(ufunc: np.ufunc) -> _Binary:
    def method(self: Any, other: Any) -> Any:
        if type(other) in PLAIN_OPERANDS:
            return CALLS["apply"](ufunc, [None, self, other])
        return ufunc(self, other) if CALLS["takes_ufuncs"](other) else NotImplemented

    return method


def _reflected(ufunc: np.ufunc) -> _Binary:
    def method(self: Any, other: Any) -> Any:
        if type(other) in PLAIN_OPERANDS:
            return CALLS["apply"](ufunc, [None, other, self])
        return ufunc(other, self) if CALLS["takes_ufuncs"](other) else NotImplemented

    return method


def _in_place(ufunc: np.ufunc) -> _Binary:
    def method(self: Any, other: Any) -> Any:
        if not (self._layout.writable or self.shape):
            # An element is replaced, as a number is.
            result = ufunc(self, other)
            return result._as_element() if type(result) is type(self) else result
        if type(other) in PLAIN_OPERANDS:
            return CALLS["apply"](ufunc, [self, self, other])
        return ufunc(self, other, out=(self,))

    return method


def _arithmetic(ufunc: np.ufunc) -> tuple[_Binary, _Binary, _Binary]:
    return _binary(ufunc), _reflected(ufunc), _in_place(ufunc)


_POWER, _POWER_IN_PLACE = _binary(np.power), _in_place(np.power)
# NumPy's `**` takes these ufuncs for these exponents, on arrays of these kinds.
_SIMPLE_POWERS: dict[tuple[type, float], tuple[np.ufunc, str]] = {
    (int, 2): (np.square, "biufc"),
    (int, -1): (np.reciprocal, "fc"),
    (float, 0.5): (np.sqrt, "fc"),
}


def _simple_power(dtype: DType, exponent: Any) -> np.ufunc | None:
    if type(exponent) not in (int, float):
        return None
    ufunc, kinds = _SIMPLE_POWERS.get((type(exponent), exponent), (None, ""))
    return ufunc if dtype.kind in kinds else None


class Operators(NDArrayOperatorsMixin):
    __slots__ = ()
    _layout: Layout

    __add__, __radd__, __iadd__ = _arithmetic(np.add)
    __sub__, __rsub__, __isub__ = _arithmetic(np.subtract)
    __mul__, __rmul__, __imul__ = _arithmetic(np.multiply)
    __truediv__, __rtruediv__, __itruediv__ = _arithmetic(np.divide)
    __floordiv__, __rfloordiv__, __ifloordiv__ = _arithmetic(np.floor_divide)
    __mod__, __rmod__, __imod__ = _arithmetic(np.remainder)
    __lshift__, __rlshift__, __ilshift__ = _arithmetic(np.left_shift)
    __rshift__, __rrshift__, __irshift__ = _arithmetic(np.right_shift)
    __and__, __rand__, __iand__ = _arithmetic(np.bitwise_and)
    __or__, __ror__, __ior__ = _arithmetic(np.bitwise_or)
    __xor__, __rxor__, __ixor__ = _arithmetic(np.bitwise_xor)
    __lt__, __le__ = _binary(np.less), _binary(np.less_equal)
    __gt__, __ge__ = _binary(np.greater), _binary(np.greater_equal)
    __eq__, __ne__ = _binary(np.equal), _binary(np.not_equal)
    __neg__, __pos__ = _unary(np.negative), _unary(np.positive)
    __abs__, __invert__ = _unary(np.absolute), _unary(np.invert)
    __rpow__ = _reflected(np.power)

    def __pow__(self, other: Any) -> Self:
        ufunc = _simple_power(self._layout.dtype, other)
        result: Self = CALLS["apply"](ufunc, [None, self]) if ufunc else _POWER(self, other)
        return result

    def __ipow__(self, other: Any) -> Self:
        if self._layout.writable and (ufunc := _simple_power(self._layout.dtype, other)):
            CALLS["apply"](ufunc, [self, self])
            return self
        result: Self = _POWER_IN_PLACE(self, other)
        return result

    def __matmul__(self, other: Any) -> Any:
        if not CALLS["takes_ufuncs"](other):
            return NotImplemented
        return self.__imatmul__(other)

    __rmatmul__ = __matmul__

    def __imatmul__(self, other: Any) -> NoReturn:
        raise TypeError(
            "a pg.Array has no matrix product; use inner_product for vectors, or np.matmul, which "
            "computes on the host"
        )

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, /, *inputs: Any, **options: Any) -> Any:
        return CALLS["dispatch"](ufunc, method, inputs, options)
