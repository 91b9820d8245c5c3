"""The fixed orders in plain NumPy, and the data and comparisons that the tests share.

An operator here takes and gives whole arrays. An element with several members is a row.
"""

import functools

import numpy as np

INTEGERS = [np.dtype(kind + size) for kind in "iu" for size in "1248"]
FLOATS = [np.dtype("f4"), np.dtype("f8")]
REAL_TYPES = [np.dtype(bool), *INTEGERS, *FLOATS]


def tree(x, op):
    """Splits at the largest power of two below the length. Gives an array of one element."""
    if len(x) & (len(x) - 1):
        split = 1 << (len(x).bit_length() - 1)
        return op(tree(x[:split], op), tree(x[split:], op))
    while len(x) > 1:
        x = op(x[0::2], x[1::2])
    return x


def prefix_sum(x):
    """Scans both parts, then adds the left part's last value to every value of the right."""
    padded = np.zeros((1 << max(len(x) - 1, 0).bit_length(), *x.shape[1:]), x.dtype)
    padded[: len(x)] = x
    span = 1
    while span < len(padded):
        pairs = padded.reshape(-1, 2, span, *x.shape[1:])
        pairs[:, 1] += pairs[:, 0, -1:]
        span *= 2
    return padded[: len(x)]


def tree_scan(x, op):
    """Element i is the left fold of the whole subtrees of x[:i], largest first, and then x[i]."""
    levels = [x]
    while len(levels[-1]) > 1:
        pairs = levels[-1][: len(levels[-1]) // 2 * 2]
        levels.append(op(pairs[0::2], pairs[1::2]))
    index = np.arange(len(x))
    before = x.copy()
    for level, totals in reversed(list(enumerate(levels))):
        first = np.flatnonzero(index >> level == 1)
        before[first] = totals[0]
        later = np.flatnonzero((index >> level & 1 == 1) & (index >> level > 1))
        before[later] = op(before[later], totals[(later >> level) - 1])
    return np.concatenate([x[:1], op(before[1:], x[1:])])


def segment_terms(x, start, stop, op, group=1):
    """From the left, each of the largest whole blocks as one term, and each group outside them."""
    while start < stop:
        size = max(n for n in (1, 2**8, 2**16, 2**24) if start % n == 0 and start + n <= stop)
        block = start + -start % 2**8
        if size == 1 and start + group <= (block if block + 2**8 <= stop else stop):
            size = group
        yield tree(x[start : start + size], op)[0]
        start += size


def segment_total(x, start, stop, op):
    return functools.reduce(op, segment_terms(x, start + 1, stop, op), x[start])


def segment_sum(x, start, stop):
    """In groups. With over 129 elements, the rounding errors of the terms are added at the end."""
    middle = stop if stop - start <= 129 else start + 1
    first = segment_terms(x, start + 1, middle, np.add, group=8)
    total, error = functools.reduce(np.add, first, x[start]), x.dtype.type(0)
    for term in segment_terms(x, middle, stop, np.add, group=8):
        rounded = total + term
        large, small = (total, term) if abs(total) >= abs(term) else (term, total)
        total, error = rounded, error + (large - rounded + small)
    return total + error if error else total


def random_array(rng, shape, dtype):
    """Integers over their whole range; floats of both signs and many sizes, so order matters."""
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return rng.random(shape) < 0.5
    if dtype.kind in "iu":
        return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    if dtype.kind == "c":
        return (random_array(rng, shape, "f8") + 1j * random_array(rng, shape, "f8")).astype(dtype)
    return (rng.standard_normal(shape) * 2.0 ** rng.integers(-4, 5, shape)).astype(dtype)


def edge_values(dtype):
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        low, high, bits = np.iinfo(dtype).min, np.iinfo(dtype).max, 8 * dtype.itemsize
        wanted = [0, 1, 2, 3, 7, bits - 1, bits, bits + 1, 100, high // 2, high - 1, high]
        wanted += [-1, -2, -3, -7, -bits, low + 1, low]
        return np.array([n for n in wanted if low <= n <= high], dtype)
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny / 2, info.tiny, 0.1, 0.5, 1, 1.5, 2, 2.5, 3, 300]
    sizes = np.array([*sizes, 1 / info.eps, info.max, np.inf], dtype)
    return np.concatenate([sizes, -sizes, np.array([np.nan], dtype)])


def assert_same_bits(actual, expected):
    """The same type, shape and bits, except that any NaN stands for any other."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if expected.dtype.kind == "c":
        assert_same_bits(actual.real, expected.real)
        assert_same_bits(actual.imag, expected.imag)
        return
    np.testing.assert_array_equal(actual, expected)
    if expected.dtype.kind == "f":
        numbers = ~np.isnan(expected)
        np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))


def assert_same_results(actual, expected):
    """`assert_same_bits` through tuples, of arrays on any device."""
    if isinstance(expected, tuple):
        assert isinstance(actual, tuple)
        for pair in zip(actual, expected, strict=True):
            assert_same_results(*pair)
    elif expected is None:
        assert actual is None
    else:
        assert_same_bits(actual, expected)
