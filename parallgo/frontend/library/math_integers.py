"""The functions that give Python's integers, on traced numbers."""

import math
import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from parallgo.base.dtypes import FLOAT16, INT64
from parallgo.base.errors import OperatorError
from parallgo.frontend import branches, checks, host, integer, intervals, ufuncs, values
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.integer import Integer, from_magnitude, sign_and_magnitude
from parallgo.frontend.intervals import Interval
from parallgo.frontend.numerics import estimates, floats, integers
from parallgo.frontend.numerics.python_integers import OPERATORS
from parallgo.frontend.operations import add, multiply, on_weak, operate, subtract
from parallgo.frontend.refusals import require_integer, require_real
from parallgo.frontend.values import Choice, Host, Number, Strong, Weak
from parallgo.ir.graph import FALSE, Node, select

Handler = Callable[..., Any]

_MOST_ROUNDED_DIGITS = 18


def to_integer(function: Handler, rounding: Callable[[Node], Node], value: Any, /) -> Number:
    """`int`, `round` and their like, of which `rounding` is the part before the cast."""
    x = require_real(value, f"given to {function.__name__}")

    def on_host(number: Any) -> Any:
        return function(number) if type(number) is not float or math.isfinite(number) else 0

    def on_device(number: Number) -> Integer:
        if (dtype := values.dtype_of(number)).kind != "f":
            return values.as_integer(number).whole()
        if isinstance(number, Strong) and not number.is_exact:
            where, python = number.python
            with checks.only_where(~where):
                sides = on_device(python or number), on_device(number.as_numpys())
                return integer.either(where, *sides)
        interval = Interval(-(2**16), 2**16) if dtype == FLOAT16 else intervals.ANY
        return integer.from_float(rounding(values.stored(number).node), interval)

    if isinstance(x, Strong):
        return values.typed(on_device(x))
    if isinstance(x, Host | Choice) and x.kind is float:
        checks.raise_if(values.where_on_host(lambda n: n != n, x), *integer.NAN)
        checks.raise_if(values.where_on_host(lambda n: abs(n) == math.inf, x), *integer.INFINITY)
    return on_weak(int, on_host, on_device, x, rule=None if x.kind is float else lambda own: own)


def of_integers(on_host: Handler, on_device: Callable[..., Integer], *args: Number) -> Number:
    """A function of exact integers. Given a NumPy integer, its result is strong."""

    def exactly(*numbers: Number) -> Integer:
        return on_device(*(values.as_integer(number).exact() for number in numbers))

    if any(isinstance(arg, Strong) for arg in args):
        return values.typed(exactly(*args))
    return on_weak(int, on_host, exactly, *args)


def _integers(name: str, *given: Any) -> list[Number]:
    return [require_integer(arg, f"given to {name}") for arg in given]


def _naturals(name: str, *given: Any) -> list[Number]:
    numbers = _integers(name, *given)
    for number in numbers:
        checks.raise_if(ufuncs.is_negative(number), ValueError, f"{name} of a negative number")
    return numbers


def _natural(size: Node, most: Any) -> Integer:
    return from_magnitude(size, FALSE, Interval(0, most))


def _size(x: Integer) -> Node:
    return sign_and_magnitude(x)[1]


def _gcd(a: Integer, b: Integer) -> Integer:
    most = max(a.interval.magnitude, b.interval.magnitude)
    return _natural(integers.gcd(_size(a), _size(b)), most)


def _lcm(a: Integer, b: Integer) -> Integer:
    a = a.exact()
    common = integers.gcd(_size(a), _size(b))
    part = _natural(_size(a) / select(common.eq(0), 1, common), a.interval.magnitude)
    return OPERATORS[np.multiply](part, OPERATORS[np.absolute](b))


def _folding(function: Handler, pairwise: Handler, /, *given: Any) -> Number:
    def on_device(first: Integer, *others: Integer) -> Integer:
        return reduce(pairwise, others, OPERATORS[np.absolute](first))

    numbers = _integers(f"math.{function.__name__}", *given)
    return of_integers(function, on_device, *numbers) if given else host.constant(function())


def _isqrt(n: Any, /) -> Number:
    def on_device(x: Integer) -> Integer:
        return _natural(integers.square_root(bits(x.low_bits)), math.isqrt(max(x.interval.high, 0)))

    return of_integers(lambda x: math.isqrt(max(x, 0)), on_device, *_naturals("math.isqrt", n))


def _combinatorial(
    function: Handler, on_device: Callable[[Integer, Integer], Integer], *given: Any
) -> Weak:
    """A count of permutations or combinations, which soon outgrows int64."""

    def on_host(n: int, k: int) -> Any:
        host.check_size(min(n, k))
        return function(max(n, 0), max(k, 0))

    ways = of_integers(on_host, on_device, *given)
    return values.weak(ways) if isinstance(ways, Strong) else ways


def _permutations(least: int, n: Integer, k: Integer) -> Integer:
    nodes = n.as_type(INT64), k.as_type(INT64)
    interval = Interval(least, intervals.RULES[np.power](n.interval, k.interval).high)
    estimate = partial(estimates.permutations, *nodes)
    return integer.from_estimate(integers.permutations(*nodes), interval, estimate)


def _combinations(n: Integer, k: Integer) -> Integer:
    nodes = n.as_type(INT64), k.as_type(INT64)
    interval = Interval(0, intervals.RULES[np.power](Interval(2, 2), n.interval).high)
    estimate = partial(estimates.combinations, *nodes)
    ways = integer.from_estimate(integers.combinations(*nodes), interval, estimate)
    # It needs divisions, so the low bits are wrong after an overflow.
    return integer.losing_bits(ways, ways.overflowed)


def _factorial(n: Any, /) -> Weak:
    (n,) = _naturals("math.factorial", n)
    return _combinatorial(math.perm, partial(_permutations, 1), n, n)


def _perm(n: Any, k: Any = None, /) -> Weak:
    if k is None:
        return _factorial(n)
    return _combinatorial(math.perm, partial(_permutations, 0), *_naturals("math.perm", n, k))


def power_with_modulus(*given: Any) -> Number:
    """`pow(base, exp, mod)`."""
    numbers = _integers("pow with a modulus", *given)
    checks.raise_if(ufuncs.is_zero(numbers[2]), ValueError, "pow() 3rd argument cannot be 0")

    def on_host(base: int, exp: int, mod: int) -> int:
        return pow(base, exp, mod or 1)

    def on_device(base: Integer, exp: Integer, mod: Integer) -> Integer:
        mod.as_type(INT64)
        (is_inverse, count), (is_below, size) = sign_and_magnitude(exp), sign_and_magnitude(mod)
        rest = bits(OPERATORS[np.remainder](base, _natural(size, mod.interval.magnitude)).low_bits)
        if is_inverse is not FALSE:
            inverse, exists = integers.modular_inverse(rest, size)
            problem = "base is not invertible for the given modulus"
            checks.raise_if(is_inverse & ~exists, ValueError, problem)
            rest = select(is_inverse, inverse, rest)
        result = integers.modular_power(rest, count, size)
        result = select(is_below & result.ne(0), result - size, result)
        interval = intervals.RULES[np.remainder](base.interval, mod.interval)
        return Integer(result.bitcast(INT64), interval)

    return of_integers(on_host, on_device, *numbers)


def rounded(x: Weak, digits: Host) -> Weak:
    """`round(x, digits)` of a Python integer: to the nearest multiple, or at a tie the even one."""
    if values.interval_of(digits).low >= 0:
        return values.as_integer(x).whole()

    def power(digits: int) -> int:
        if digits < -_MOST_ROUNDED_DIGITS:
            raise OperatorError(
                f"an integer can be rounded by at most {_MOST_ROUNDED_DIGITS} digits"
            )
        return int(10 ** max(-digits, 0))

    unit = host.derived(int, power, digits, interval=Interval(1, 10**_MOST_ROUNDED_DIGITS))
    count, rest = operate(operator.floordiv, x, unit), operate(operator.mod, x, unit)
    # An odd count tips a tie upwards.
    twice = add(multiply(rest, 2), operate(operator.and_, count, 1))
    goes_up = values.truth(operate(operator.gt, twice, unit))
    step = branches.either_weak(goes_up, unit, host.constant(0))
    result: Weak = add(subtract(x, rest), step)
    return result


HANDLERS: dict[Any, Handler] = {
    math.floor: partial(to_integer, math.floor, floats.floor),
    math.ceil: partial(to_integer, math.ceil, floats.ceil),
    math.trunc: partial(to_integer, math.trunc, lambda x: x),
    math.gcd: partial(_folding, math.gcd, _gcd),
    math.lcm: partial(_folding, math.lcm, _lcm),
    math.isqrt: _isqrt,
    math.comb: lambda n, k, /: _combinatorial(
        math.comb, _combinations, *_naturals("math.comb", n, k)
    ),
    math.perm: _perm,
    math.factorial: _factorial,
}
