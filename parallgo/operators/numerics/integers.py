"""Powers, divisors and counting, on integer nodes. Results that do not fit wrap around."""

from collections.abc import Callable

import numpy as np

from parallgo.operators.arithmetic import absolute, bits, is_negative, minimum
from parallgo.operators.graph import Node, repeat, select

# The product of this many consecutive integers is a multiple of 2**64.
_MOST_FACTORS = 66
# Past this, even the least binomial coefficient is more than 2**64.
_MOST_CHOSEN = 34


def power(base: Node, exponent: Node) -> Node:
    """A negative power is the true one, truncated: 0 but for 1 and -1."""
    if exponent.op == "const" and exponent.literal >= 0:
        return repeated_product(base, exponent)
    result = repeated_product(base, bits(exponent))
    return select(is_negative(exponent) & absolute(base).ne(1), 0, result)


def repeated_product(base: Node, exponent: Node) -> Node:
    """Square and multiply, for an `exponent` that is not negative. `base` may be a float."""
    if exponent.op == "const":
        result = base.like(1)
        for digit in f"{int(exponent.literal):b}":
            result = result * result * base if digit == "1" else result * result
        return result

    def step(left: Node, square: Node, result: Node) -> tuple[Node, ...]:
        return left >> 1, square * square, select((left & 1).ne(0), result * square, result)

    return repeat(lambda left, *_: left.ne(0), step, exponent, base, base.like(1))[-1]


def modular_power(base: Node, exponent: Node, modulus: Node) -> Node:
    """Python's `pow(base, exponent, modulus)`; 0 for a negative exponent or a modulus of 0."""
    size = _nonzero(bits(absolute(modulus)))

    def plus(a: Node, b: Node) -> Node:
        return select(a + b >= size, a + b - size, a + b)

    def by_bits(count: Node, first: Node, start: Node, combine: Callable[..., Node]) -> Node:
        """`start` combined with `first`, `count` times over."""

        def step(left: Node, doubled: Node, result: Node) -> tuple[Node, ...]:
            result = select((left & 1).ne(0), combine(result, doubled), result)
            return left >> 1, combine(doubled, doubled), result

        return repeat(lambda left, *_: left.ne(0), step, count, first, start)[-1]

    def times(a: Node, b: Node) -> Node:
        # By doubling, since the product may not fit.
        return by_bits(b, a, a.like(0), plus)

    rest = bits(absolute(base)).apply("rem", size)
    rest = select((base < 0) & rest.ne(0), size - rest, rest)
    result = by_bits(bits(exponent), rest, size.like(1).apply("rem", size), times)
    result = select((modulus < 0) & result.ne(0), result - size, result)
    return select(exponent < 0, 0, result.bitcast(base.dtype))


def _nonzero(x: Node) -> Node:
    return select(x.eq(0), 1, x)


def gcd(a: Node, b: Node) -> Node:
    sizes = bits(absolute(a)), bits(absolute(b))
    found, _ = repeat(lambda _, y: y.ne(0), lambda x, y: (y, x.apply("rem", _nonzero(y))), *sizes)
    return found.bitcast(a.dtype)


def lcm(a: Node, b: Node) -> Node:
    return (bits(absolute(a)) / _nonzero(bits(gcd(a, b))) * bits(absolute(b))).bitcast(a.dtype)


def bit_count(x: Node) -> Node:
    """The ones in the absolute value, as uint8."""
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
    """Rounded down, and found one bit at a time from the top. 0 for a negative number."""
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
        whole, rest = ways / divisor, ways.apply("rem", divisor)
        small = rest * (factor / divisor) + rest * factor.apply("rem", divisor) / divisor
        return divisor, whole * factor + small

    start = bits(n).like(0), bits(n).like(1)
    _, ways = repeat(lambda done, _: done < bits(count), step, *start)
    return select(impossible, 0, ways.bitcast(n.dtype))
