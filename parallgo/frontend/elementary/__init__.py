"""The transcendental functions, on float32 and float64 nodes, by their names in C.

The common ones are written in the IR itself, so they vectorise and have the same bits on
every backend. The rest are the platform's. docs/accuracy.md has the measured errors.
"""

from parallgo.frontend.elementary.exponential import cosh, exp, exp2, expm1, sinh, tanh
from parallgo.frontend.elementary.hypotenuse import hypot
from parallgo.frontend.elementary.logarithm import log, log1p, log2, log10
from parallgo.frontend.elementary.trigonometric import cos, sin, tan
from parallgo.ir.graph import Node, libm

PORTABLE = {
    function.__name__: function
    for function in (exp, exp2, expm1, sinh, cosh, tanh, log, log2, log10, log1p, sin, cos, tan)
}


def apply(name: str, *args: Node) -> Node:
    if name == "hypot":
        return hypot(*args)
    return PORTABLE[name](*args) if name in PORTABLE else libm(name, *args)
