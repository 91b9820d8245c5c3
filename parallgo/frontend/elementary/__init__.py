"""The transcendental functions, on float32 and float64 nodes, by their names in C.

The common ones are written in the IR itself, so they vectorise and have the same bits on
every backend. The rest are the platform's. docs/accuracy.md has the measured errors.
"""

from collections.abc import Callable

from parallgo.frontend.elementary import exponential, hypotenuse, logarithm, trigonometric
from parallgo.ir.graph import Node, libm

PORTABLE: dict[str, Callable[[Node], Node]] = {
    "exp": exponential.exp,
    "exp2": exponential.exp2,
    "expm1": exponential.expm1,
    "sinh": exponential.sinh,
    "cosh": exponential.cosh,
    "tanh": exponential.tanh,
    "log": logarithm.log,
    "log2": logarithm.log2,
    "log10": logarithm.log10,
    "log1p": logarithm.log1p,
    "sin": trigonometric.sin,
    "cos": trigonometric.cos,
    "tan": trigonometric.tan,
}


def apply(name: str, *args: Node) -> Node:
    if name == "hypot":
        return hypotenuse.hypot(*args)
    return PORTABLE[name](*args) if name in PORTABLE else libm(name, *args)
