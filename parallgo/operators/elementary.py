"""The transcendental functions, on float32 and float64 nodes, by their names in C."""

from parallgo.operators.graph import Node, libm


def apply(name: str, *args: Node) -> Node:
    return libm(name, *args)
