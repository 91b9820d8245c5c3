"""The IR builder for each ufunc, whose operands are already cast to its loop's types."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from parallgo.frontend import arithmetic, elementary
from parallgo.frontend.elementary.powers import power
from parallgo.frontend.numerics import complex_functions, complexes, floats, halves, integers
from parallgo.ir.graph import Node
from parallgo.ir.ops import Op

Builders: TypeAlias = dict[np.ufunc, Callable[..., Any]]

_ALSO_COMPLEX = (
    "exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh "
    "arcsin arccos arctan arcsinh arccosh arctanh"
)
# Each ufunc's name in `math`.
TRANSCENDENTAL: dict[np.ufunc, str] = {
    getattr(np, name): name.replace("arc", "a")
    for name in f"{_ALSO_COMPLEX} arctan2 cbrt hypot".split()
}


def _power(base: Node, exponent: Node) -> Node:
    return (power if base.dtype.kind == "f" else integers.power)(base, exponent)


# Ufuncs that are exact on float16 operands, so their results need no rounding.
EXACT: Builders = {
    np.negative: operator.neg,
    np.positive: lambda x: x,
    np.conjugate: lambda x: x,
    np.absolute: arithmetic.absolute,
    np.fabs: arithmetic.absolute,
    np.sign: arithmetic.sign,
    np.copysign: arithmetic.copysign,
    np.heaviside: floats.heaviside,
    np.minimum: arithmetic.minimum,
    np.maximum: arithmetic.maximum,
    np.fmin: lambda a, b: arithmetic.minimum(*arithmetic.without_nan(a, b)),
    np.fmax: lambda a, b: arithmetic.maximum(*arithmetic.without_nan(a, b)),
    np.floor: floats.floor,
    np.ceil: floats.ceil,
    np.trunc: floats.trunc,
    np.rint: floats.rint,
    np.modf: floats.modf,
    np.frexp: floats.frexp,
    np.fmod: arithmetic.truncated_remainder,
}
REAL: Builders = {
    **EXACT,
    **{ufunc: partial(elementary.apply, name) for ufunc, name in TRANSCENDENTAL.items()},
    np.add: arithmetic.add,
    np.subtract: operator.sub,
    np.multiply: arithmetic.multiply,
    np.divide: operator.truediv,
    np.floor_divide: lambda a, b: arithmetic.divide_with_remainder(a, b)[0],
    np.remainder: lambda a, b: arithmetic.divide_with_remainder(a, b)[1],
    np.divmod: arithmetic.divide_with_remainder,
    np.reciprocal: arithmetic.reciprocal,
    np.square: lambda x: x * x,
    np.sqrt: lambda x: x.apply(Op.SQRT),
    np.power: _power,
    np.float_power: _power,
    np.invert: operator.invert,
    np.bitwise_and: operator.and_,
    np.bitwise_or: operator.or_,
    np.bitwise_xor: operator.xor,
    np.bitwise_count: integers.bit_count,
    np.left_shift: arithmetic.left_shift,
    np.right_shift: arithmetic.right_shift,
    np.gcd: integers.gcd,
    np.lcm: integers.lcm,
    np.isnan: arithmetic.is_nan,
    np.isinf: floats.is_infinite,
    np.isfinite: floats.is_finite,
    np.signbit: floats.sign_bit,
    np.ldexp: floats.ldexp,
    np.nextafter: floats.next_after,
    np.spacing: floats.spacing,
    np.degrees: floats.degrees,
    np.rad2deg: floats.degrees,
    np.radians: floats.radians,
    np.deg2rad: floats.radians,
    np.logaddexp: floats.logaddexp,
    np.logaddexp2: floats.logaddexp2,
}
HALF: Builders = {**REAL, np.nextafter: halves.next_after, np.spacing: halves.spacing}
COMPLEX: Builders = {
    **{getattr(np, name): getattr(complex_functions, name) for name in _ALSO_COMPLEX.split()},
    np.add: complexes.add,
    np.subtract: complexes.subtract,
    np.multiply: complexes.multiply,
    np.divide: complexes.divide,
    np.reciprocal: complexes.reciprocal,
    np.square: lambda z: complexes.multiply(z, z),
    np.sqrt: complex_functions.sqrt,
    np.power: complex_functions.power,
    np.float_power: complex_functions.power,
    np.negative: complexes.negative,
    np.positive: lambda x: x,
    np.conjugate: complexes.conjugate,
    np.absolute: complexes.modulus,
    np.sign: complexes.sign,
    np.rint: complexes.rint,
    np.minimum: complexes.minimum,
    np.maximum: complexes.maximum,
    np.fmin: lambda a, b: complexes.minimum(*complexes.without_nan(a, b)),
    np.fmax: lambda a, b: complexes.maximum(*complexes.without_nan(a, b)),
    np.isnan: complexes.is_nan,
    np.isinf: complexes.is_infinite,
    np.isfinite: complexes.is_finite,
}
LOGICAL: Builders = {
    np.logical_and: operator.and_,
    np.logical_or: operator.or_,
    np.logical_xor: operator.xor,
    np.logical_not: operator.invert,
}
