"""The transcendental functions, on float32 and float64 nodes, by their names in `math`.

They are written in the IR itself, so they vectorise and have the same bits on every backend.
docs/accuracy.md has the measured errors.
"""

from collections.abc import Callable

from parallgo.frontend.elementary.error_function import erf, erfc
from parallgo.frontend.elementary.exponential import cosh, exp, exp2, expm1, sinh, tanh
from parallgo.frontend.elementary.gamma_function import gamma, lgamma
from parallgo.frontend.elementary.hypotenuse import hypot
from parallgo.frontend.elementary.inverse_hyperbolic import acosh, asinh, atanh
from parallgo.frontend.elementary.inverse_trigonometric import acos, asin, atan, atan2
from parallgo.frontend.elementary.logarithm import log, log1p, log2, log10
from parallgo.frontend.elementary.powers import cbrt, power
from parallgo.frontend.elementary.trigonometric import cos, sin, tan
from parallgo.ir.graph import Node

_OF_ONE: tuple[Callable[..., Node], ...] = (
    *(exp, exp2, expm1, sinh, cosh, tanh, log, log2, log10, log1p, sin, cos, tan),
    *(asin, acos, atan, asinh, acosh, atanh, cbrt, erf, erfc, gamma, lgamma),
)
OF_ONE = {function.__name__: function for function in _OF_ONE}
OF_TWO: dict[str, Callable[..., Node]] = {"atan2": atan2, "hypot": hypot, "pow": power}


def apply(name: str, *args: Node) -> Node:
    return (OF_ONE if len(args) == 1 else OF_TWO)[name](*args)
