"""The functions of `math` that give integers, on traced numbers."""

import math
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

from parallgo.dtypes import INT64
from parallgo.operators import arithmetic, host, values
from parallgo.operators.graph import Node
from parallgo.operators.numerics import estimates, floats, integers
from parallgo.operators.operations import on_weak
from parallgo.operators.refusals import require_integer, require_real
from parallgo.operators.values import Number, Strong, cast, strong

Meaning = Callable[..., Any]


def to_integer(function: Meaning, rounding: Callable[[Node], Node], value: Any, /) -> Number:
    """`int`, `round` and their like, of which `rounding` is the part before the cast."""
    x = require_real(value, f"given to {function.__name__}")

    def on_host(number: Any) -> Any:
        endless = type(number) is float and not math.isfinite(number)
        return host.saturated(number, INT64) if endless else function(number)

    def on_device(number: Number) -> Strong:
        node = cast(number, values.dtype_of(number)).node
        return cast(strong(rounding(node) if node.dtype.kind == "f" else node), INT64)

    return on_device(x) if isinstance(x, Strong) else on_weak(int, on_host, on_device, x)


def _counting(function: Meaning, on_nodes: Callable[..., Node], *given: Any) -> Number:
    args = [require_integer(arg, f"given to math.{function.__name__}") for arg in given]

    def on_host(*numbers: int) -> Any:
        if function in (math.perm, math.comb):
            host.check_size(min(numbers))
        signed = function in (math.gcd, math.lcm)
        return function(*numbers) if signed or min(numbers) >= 0 else 0

    def on_device(*numbers: Number) -> Strong:
        return strong(on_nodes(*(cast(number, INT64).node for number in numbers)))

    if any(isinstance(arg, Strong) for arg in args):
        return on_device(*args)
    return on_weak(int, on_host, on_device, *args) if args else host.constant(function())


def _folding(function: Meaning, pairwise: Callable[[Node, Node], Node]) -> Meaning:
    def on_nodes(*nodes: Node) -> Node:
        return arithmetic.absolute(reduce(pairwise, nodes))

    return lambda *args: _counting(function, on_nodes, *args)


def _ways(function: Meaning, on_nodes: Meaning, estimate: Meaning, n: Any, k: Any) -> Number:
    """The ways to take `k` of `n`: a Python integer, which soon outgrows int64."""
    ways = _counting(function, on_nodes, n, k)
    return values.unbounded(
        values.weak(ways) if isinstance(ways, Strong) else ways,
        lambda dtype: estimate(dtype, cast(n, INT64).node, cast(k, INT64).node),
    )


def _perm(n: Any, k: Any = None, /) -> Number:
    return _ways(math.perm, integers.permutations, estimates.permutations, n, n if k is None else k)


def _comb(n: Any, k: Any, /) -> Number:
    return _ways(math.comb, integers.combinations, estimates.combinations, n, k)


MEANINGS: dict[Any, Meaning] = {
    math.floor: partial(to_integer, math.floor, floats.floor),
    math.ceil: partial(to_integer, math.ceil, floats.ceil),
    math.trunc: partial(to_integer, math.trunc, lambda x: x),
    math.gcd: _folding(math.gcd, integers.gcd),
    math.lcm: _folding(math.lcm, integers.lcm),
    math.isqrt: lambda n, /: _counting(math.isqrt, integers.square_root, n),
    math.comb: _comb,
    math.perm: _perm,
    math.factorial: lambda n, /: _perm(require_integer(n, "given to math.factorial")),
}
