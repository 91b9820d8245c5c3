"""The primitive that only the host's runtime compiles."""

from parallgo.ir.primitives import Primitive


class Scatter(Primitive):
    """Stores each loaded element. Its first member is its place, and the last of equal ones wins.

    Every store writes at that place, and depends on nothing but the element.
    """
