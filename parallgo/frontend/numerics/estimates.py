"""Float estimates of powers, permutations and combinations that overflow int64."""

from parallgo.base.dtypes import DType
from parallgo.frontend.arithmetic import absolute, bits, minimum
from parallgo.frontend.numerics import integers
from parallgo.ir.graph import Node, const, repeat, select
from parallgo.ir.ops import Op

# With more factors than these, the result is past the largest float64.
_MOST_FACTORS = 171
_MOST_CHOSEN = 515


def power(base: Node, exponent: Node) -> Node:
    """`base` is a float."""
    if exponent.op is Op.CONST and exponent.literal >= 0:
        return integers.repeated_product(base, exponent)
    size = integers.repeated_product(base, bits(absolute(exponent)))
    return select(exponent < 0, base.like(1) / size, size)


def permutations(n: Node, k: Node, dtype: DType) -> Node:
    def step(done: Node, product: Node) -> tuple[Node, ...]:
        return done + 1, product * (n - done).cast(dtype)

    count = minimum(k, k.like(_MOST_FACTORS))
    _, product = repeat(lambda done, _: done < count, step, k.like(0), const(1, dtype))
    return select((k < 0) | (n < k), 0, product)


def combinations(n: Node, k: Node, dtype: DType) -> Node:
    def step(done: Node, ways: Node) -> tuple[Node, ...]:
        return done + 1, ways * ((n - done).cast(dtype) / (done + 1).cast(dtype))

    count = minimum(minimum(k, n - k), k.like(_MOST_CHOSEN))
    _, ways = repeat(lambda done, _: done < count, step, k.like(0), const(1, dtype))
    return select((k < 0) | (n < k), 0, ways)
