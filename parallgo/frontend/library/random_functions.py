"""The functions of `pg.random`. Traced or called as plain Python, they run the same IR."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from parallgo.base import float_mode
from parallgo.base.dtypes import FLOAT32, FLOAT64, UINT32, UINT64, DType
from parallgo.base.errors import OperatorError
from parallgo.frontend import arithmetic, checks, values
from parallgo.frontend.intervals import Interval
from parallgo.frontend.library.numpy_functions import as_dtype
from parallgo.frontend.numerics import random_numbers
from parallgo.frontend.refusals import require_integer
from parallgo.frontend.values import Choice, Host, Strong
from parallgo.ir.evaluation import evaluator
from parallgo.ir.graph import Node, Nodes, params

Distribution = Callable[[Nodes, DType], Node]

_NAMES = ("seed", "i", "stream")
_ALLOWED = Interval(-(2**63), 2**64 - 1)
_TOO_LARGE = "{} must fit in 64 bits, signed or not; mask it with & (2**64 - 1)"
# NumPy holds an array for each operation, so it takes long arrays in chunks that fit the cache.
_CHUNK = 2048


def bits(seed: Any, i: Any, stream: Any = 0) -> tuple[Any, Any, Any, Any]:
    """The four uint32 of Philox4x32-10.

    The key is `seed`, and the counter is `i` and then `stream`, each with its low word first.

    Examples:
        >>> [f"{word:08x}" for word in pg.random.bits(0, 0)]
        ['6627e8d5', 'e169c58d', 'bc57ac4c', '9b00dbd8']
    """
    a, b, c, d = _plain(None, UINT32, seed, i, stream)
    return a, b, c, d


def uniform(seed: Any, i: Any, stream: Any = 0, dtype: DTypeLike = np.float64) -> Any:
    """A float64 or a float32 from [0, 1).

    Examples:
        >>> pg.transform(lambda i: pg.random.uniform(7, i, dtype=np.float32), range(3))
        array([0.9545971 , 0.40696037, 0.00607508], dtype=float32)
    """
    return _plain(random_numbers.uniform, _float_type(np.dtype(dtype)), seed, i, stream)[0]


def normal(seed: Any, i: Any, stream: Any = 0, dtype: DTypeLike = np.float64) -> Any:
    """A float64 or a float32 from the standard normal distribution. It is always finite.

    Examples:
        >>> pg.transform(lambda i: pg.random.normal(7, i), range(3))
        array([ 0.10701845,  0.6890972 , -1.81519216])
    """
    return _plain(random_numbers.normal, _float_type(np.dtype(dtype)), seed, i, stream)[0]


def as_uint64(name: str, value: Any) -> np.uint64:
    """An integer of 64 bits, signed or not, as its two's complement."""
    if type(value) is np.ndarray and not value.shape:
        value = value[()]
    if not isinstance(value, int | np.integer | np.bool_) or isinstance(value, np.timedelta64):
        raise TypeError(f"{name} must be an integer, not {type(value).__name__}")
    if int(value) not in _ALLOWED:
        raise OverflowError(_TOO_LARGE.format(name))
    return np.uint64(int(value) % 2**64)


def _float_type(dtype: DType, error: type[TypeError] = TypeError) -> DType:
    if dtype not in (FLOAT32, FLOAT64):
        raise error(f"dtype must be float32 or float64, not {dtype}")
    return dtype


def _plain(distribution: Distribution | None, dtype: DType, *given: Any) -> list[Any]:
    """Its one result; or with no distribution, the four words."""
    integers = [*map(_plain_integers, _NAMES, given)]
    with float_mode.default():
        evaluate = _evaluator(distribution, dtype)
        if not any(each.shape for each in integers):
            return evaluate(*integers)
        integers = [*np.broadcast_arrays(*integers)]
        results = [np.empty(integers[0].shape, dtype) for _ in range(1 if distribution else 4)]
        for start in range(0, results[0].size, _CHUNK):
            chunk = slice(start, start + _CHUNK)
            drawn = evaluate(*(each.flat[chunk].astype(UINT64) for each in integers))
            for result, part in zip(results, drawn, strict=True):
                result.reshape(-1)[chunk] = part
        return results


def _plain_integers(name: str, value: Any) -> Any:
    if not (getattr(value, "shape", ()) or isinstance(value, range | list | tuple)):
        return as_uint64(name, value)
    if type(value) is not np.ndarray:
        raise TypeError(
            f"{name} must be an integer or a NumPy array, not {type(value).__name__}; "
            f"for other arrays, draw inside a function given to pg.transform"
        )
    if value.dtype.kind not in "biu":
        raise TypeError(f"{name} must be integers, not {value.dtype}")
    return value


@cache
def _evaluator(distribution: Distribution | None, dtype: DType) -> Callable[..., list[Any]]:
    block = random_numbers.philox(*params([UINT64] * 3))
    return evaluator([distribution(block, dtype)] if distribution else block)


def _traced_integer(name: str, value: Any) -> Node:
    """`as_uint64`, for a traced number."""
    number = require_integer(value, f"the {name} of a random draw")
    if not isinstance(number, Host | Choice):
        whole = values.as_integer(number)
        with checks.only_where(whole.overflowed):
            whole.as_type(UINT64)
    elif not values.interval_of(number).within(_ALLOWED):
        is_outside = values.where_on_host(lambda n: n not in _ALLOWED, number)
        checks.raise_if(is_outside, OverflowError, _TOO_LARGE.format(name))
    return arithmetic.bits(values.as_integer(number).low_bits)


_STREAM = values.constant(0)


def _traced_bits(seed: Any, i: Any, stream: Any = _STREAM) -> tuple[Strong, ...]:
    block = random_numbers.philox(*map(_traced_integer, _NAMES, (seed, i, stream)))
    return tuple(map(values.strong, block))


def _traced_draw(
    distribution: Distribution, seed: Any, i: Any, stream: Any = _STREAM, dtype: Any = np.float64
) -> Strong:
    block = tuple(word.node for word in _traced_bits(seed, i, stream))
    return values.strong(distribution(block, _float_type(as_dtype(dtype), OperatorError)))


HANDLERS: dict[Any, Callable[..., Any]] = {
    bits: _traced_bits,
    uniform: partial(_traced_draw, random_numbers.uniform),
    normal: partial(_traced_draw, random_numbers.normal),
}
