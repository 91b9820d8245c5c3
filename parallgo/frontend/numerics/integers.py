"""Powers, divisors and counting on integer nodes. Results wrap."""

from collections.abc import Callable

import numpy as np

from parallgo.frontend.arithmetic import absolute, bits, is_negative, minimum
from parallgo.ir.graph import Node, repeat, select
from parallgo.ir.ops import Op

# The product of this many consecutive integers is a multiple of 2**64.
_MOST_FACTORS = 66
# Past this, even the least binomial coefficient is more than 2**64.
_MOST_CHOSEN = 34


def power(base: Node, exponent: Node) -> Node:
    """Gives 1 for a negative exponent, which the caller must refuse."""
    if exponent.op is Op.CONST:
        return repeated_product(base, exponent.like(max(exponent.literal, 0)))
    return repeated_product(base, bits(select(is_negative(exponent), 0, exponent)))


def repeated_product(base: Node, exponent: Node) -> Node:
    """Square and multiply, for an `exponent` that is not negative. `base` may be a float."""
    if exponent.op is Op.CONST:
        result = base.like(1)
        for digit in f"{int(exponent.literal):b}":
            result = result * result * base if digit == "1" else result * result
        return result
    return _by_squaring(exponent, base, base.like(1), Node.__mul__)


def _by_squaring(count: Node, x: Node, start: Node, combine: Callable[..., Node]) -> Node:
    """`start` combined with `x`, `count` times over."""

    def step(left: Node, square: Node, result: Node) -> tuple[Node, ...]:
        result = select((left & 1).ne(0), combine(result, square), result)
        return left >> 1, combine(square, square), result

    return repeat(lambda left, *_: left.ne(0), step, count, x, start)[-1]


def modular_power(base: Node, exponent: Node, modulus: Node) -> Node:
    """On uint64, for a `base` below the `modulus`, which is at most 2**63."""
    size = _nonzero(modulus)

    def plus(a: Node, b: Node) -> Node:
        return select(a + b >= size, a + b - size, a + b)

    def times(a: Node, b: Node) -> Node:
        # By doubling, since the product may not fit.
        return _by_squaring(b, a, a.like(0), plus)

    return _by_squaring(exponent, base, size.like(1).apply(Op.REM, size), times)


def modular_inverse(x: Node, modulus: Node) -> tuple[Node, Node]:
    """The inverse by the extended Euclidean algorithm, and whether it exists."""

    def step(rest: Node, divisor: Node, factor: Node, following: Node) -> tuple[Node, ...]:
        whole = rest / _nonzero(divisor)
        return divisor, rest - whole * divisor, following, factor - whole * following

    start = modulus, x, x.like(0), x.like(1)
    common, _, factor, _ = repeat(lambda _, divisor, *__: divisor.ne(0), step, *start)
    return select(factor >= 2**63, factor + modulus, factor), common.eq(1)


def _nonzero(x: Node) -> Node:
    return select(x.eq(0), 1, x)


def gcd(a: Node, b: Node) -> Node:
    sizes = bits(absolute(a)), bits(absolute(b))
    found, _ = repeat(lambda _, y: y.ne(0), lambda x, y: (y, x.apply(Op.REM, _nonzero(y))), *sizes)
    return found.bitcast(a.dtype)


def lcm(a: Node, b: Node) -> Node:
    return (bits(absolute(a)) / _nonzero(bits(gcd(a, b))) * bits(absolute(b))).bitcast(a.dtype)


def bit_count(x: Node) -> Node:
    """The population count of the absolute value, as uint8."""
    word = bits(absolute(x))
    ones = int(np.iinfo(word.dtype).max)
    word -= word >> 1 & ones // 3
    word = (word & ones // 5) + (word >> 2 & ones // 5)
    word = word + (word >> 4) & ones // 17
    return (word * (ones // 255) >> 8 * x.dtype.itemsize - 8).cast(np.dtype(np.uint8))


def bit_length(x: Node) -> Node:
    word = bits(absolute(x))
    for level in range((8 * x.dtype.itemsize).bit_length() - 1):
        word |= word >> (1 << level)
    return bit_count(word)


def square_root(x: Node) -> Node:
    """The integer square root, one bit at a time from the top. 0 for a negative number."""
    size = bits(select(is_negative(x), 0, x))

    def step(bit: Node, root: Node) -> tuple[Node, ...]:
        trial = root | bit
        return bit >> 1, select(trial * trial <= size, trial, root)

    top = size.like(1 << 4 * x.dtype.itemsize - 1)
    return repeat(lambda bit, _: bit.ne(0), step, top, size.like(0))[1].bitcast(x.dtype)


def permutations(n: Node, k: Node) -> Node:
    def step(left: Node, factor: Node, product: Node) -> tuple[Node, ...]:
        return left - 1, factor - 1, product * factor

    count = minimum(k, k.like(_MOST_FACTORS))
    *_, product = repeat(lambda left, *_: left > 0, step, count, n, n.like(1))
    return select((k < 0) | (n < k), 0, product)


def combinations(n: Node, k: Node) -> Node:
    impossible = (k < 0) | (n < k)
    count = select(impossible, 0, minimum(minimum(k, n - k), k.like(_MOST_CHOSEN)))

    def step(done: Node, ways: Node) -> tuple[Node, ...]:
        # ways * factor / divisor is whole. Split so, no term is larger than it.
        factor, divisor = bits(n) - done, done + 1
        whole, rest = ways / divisor, ways.apply(Op.REM, divisor)
        small = rest * (factor / divisor) + rest * factor.apply(Op.REM, divisor) / divisor
        return divisor, whole * factor + small

    start = bits(n).like(0), bits(n).like(1)
    _, ways = repeat(lambda done, _: done < bits(count), step, *start)
    return select(impossible, 0, ways.bitcast(n.dtype))
