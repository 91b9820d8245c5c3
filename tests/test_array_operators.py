"""NumPy's operators, ufuncs and functions on a pg.Array."""

import operator
import pickle
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import parallgo as pg
from conftest import available
from parallgo.transfer import staging
from processes import output_of
from reference import assert_same_bits, random_array

ARITHMETIC = "add sub mul truediv floordiv mod lshift rshift and_ or_ xor".split()  # noqa: SIM905
COMPARISONS = ["lt", "le", "gt", "ge", "eq", "ne"]


def assert_as_numpy(function, *arrays, backend=None):
    """On device arrays it gives device arrays, with the types and bits that NumPy gives."""
    with np.errstate(all="ignore"):
        expected = function(*(array.copy() for array in arrays))
    found = function(*(pg.to_device(array, backend) for array in arrays))
    pairs = zip(found, expected, strict=True) if type(expected) is tuple else [(found, expected)]
    for ours, numpys in pairs:
        assert type(ours) is pg.Array
        assert_same_bits(ours, numpys)


def test_an_expression_stays_on_its_device(backend, rng, monkeypatch):
    x, y = random_array(rng, (2, 5000), "f4")
    a, b = pg.to_device((x, y), backend)
    with monkeypatch.context() as patch:
        patch.setattr(staging, "download", None)
        patch.setattr(pg.Array, "__array__", None)
        result = np.add(a + b, a)
        result += b
    assert result.device == a.device
    assert_same_bits(result, x + y + x + y)


@pytest.mark.parametrize("name", ARITHMETIC + COMPARISONS)
def test_each_operator(quick_backend, rng, name):
    function = getattr(operator, name)
    x, y = random_array(rng, 100, "i2"), rng.integers(0, 9, 100, "u1")
    assert_as_numpy(function, x, y)
    assert_as_numpy(lambda b: function(5, b), y)
    if name in ARITHMETIC:
        in_place = getattr(operator, f"i{name.rstrip('_')}")
        assert_as_numpy(in_place, x.astype("f4") if name == "truediv" else x, y)


def test_unary_operators_and_two_results(quick_backend, rng):
    x = random_array(rng, 100, "i4")
    assert_as_numpy(lambda a: (-a, +a, abs(a), ~a, *divmod(a, 7), *divmod(7, a)), x)
    assert_as_numpy(lambda a: (*np.modf(a), *np.frexp(a)), random_array(rng, 100, "f4"))
    outs = pg.empty(100, "i8"), pg.empty(100, "f8")
    assert all(map(operator.is_, np.divmod(pg.to_device(x), 7, out=outs), outs))
    assert_same_bits(outs[1], (x % 7).astype("f8"))


def test_python_numbers_are_weak(quick_backend, rng):
    x = random_array(rng, 100, "u1")
    assert_as_numpy(lambda a: (a + 200, a + True, a / 1000, a < 300, a == -1, a + np.int16(1)), x)
    assert_as_numpy(lambda a: (a * 0.1, np.float64(0.1) * a, a + 1j), x.astype("f4"))
    with pytest.raises(OverflowError):
        pg.to_device(x) + 300


def test_powers(quick_backend, rng):
    x = np.array([-np.inf, -0.0, 0.3, 7, np.nan], "f4")
    assert_as_numpy(lambda a: (a**2, a**-1, a**0.5, operator.ipow(a, 2)), x)
    n = rng.integers(0, 9, 100, "i4")
    assert_as_numpy(lambda a: (a**3, 2**a, a**a, operator.ipow(a, 3)), n)
    with pytest.raises(ValueError, match="negative"):
        pg.to_device(n) ** -1


def test_in_place_casts_as_numpy_does(quick_backend, rng):
    x, wide = random_array(rng, 100, "i1"), random_array(rng, 100, "i8")
    assert_as_numpy(operator.iadd, x, wide)
    assert_as_numpy(lambda a: operator.iadd(a[1:], a[:-1]), x)
    a = pg.to_device(x)
    assert operator.iadd(a, 0) is operator.iadd(a, [0]) is a
    for refused in (lambda: operator.iadd(a, 0.5), lambda: operator.itruediv(a, a)):
        with pytest.raises(TypeError, match="same_kind"):
            refused()
    with pytest.raises(ValueError, match="shape"):
        a += np.zeros((2, 100), "i1")
    assert_same_bits(a, x)


def test_keywords(quick_backend, rng):
    x = random_array(rng, 100, "i1")
    assert_as_numpy(lambda a: np.multiply(a, a, dtype="f4", where=True), x)
    assert_as_numpy(lambda a: np.multiply(a, 0.5, out=a, casting="unsafe"), x)
    assert_as_numpy(lambda out: np.add(x, 1, out=out), np.zeros((2, 100)))


def test_other_operands(quick_backend, rng):
    x, row = random_array(rng, (4, 3), "f8"), np.array([1.0, 2, 3])
    for other in (row, row.tolist(), tuple(row), [row], np.array(2.0), range(3)):
        assert_as_numpy(lambda a, other=other: (a - other, other - a), x)
    assert_as_numpy(lambda a: a - a, np.array(2.0))
    assert_same_bits(pg.to_device(row) - pd.Series(row[::-1]), row - row[::-1])
    assert_same_bits(pd.Series(row[::-1]) - pg.to_device(row), row[::-1] - row)
    host = before = x.copy()
    host -= pg.to_device(row)
    assert host is before
    assert_same_bits(host, x - row)


def test_times_compare(quick_backend):
    days = np.array(["2020-01-01", "NaT", "1960-05-05"], "M8[D]")
    seconds, moment = days[::-1].astype("M8[s]"), np.datetime64("2000-01-01T12")
    assert_as_numpy(lambda a, b: (a < b, moment > a, np.maximum(a, b), np.isnat(a)), days, seconds)
    with pytest.raises(TypeError, match=r"astype\(np.int64\)"):
        pg.to_device(days) - moment


@pytest.mark.slow
def test_a_tensor_is_an_operand():
    torch = pytest.importorskip("torch")
    a, tensor = pg.to_device([3, 1, 4], "cpu"), torch.tensor([1, 1, 9])
    for found, expected in [(a - tensor, [2, 0, -5]), (tensor - a, [-2, 0, 5])]:
        assert type(found) is pg.Array and found.tolist() == expected
    assert a[tensor < 2].tolist() == [3, 1]


def test_a_cupy_array_is_an_operand():
    a = pg.to_device([3, 1, 4], available("cuda"))
    theirs = pytest.importorskip("cupy").array([1, 1, 9])
    assert type(a - theirs) is pg.Array and (a - theirs).tolist() == [2, 0, -5]
    assert (theirs - a).tolist() == [-2, 0, 5]
    assert a[theirs < 2].tolist() == [3, 1]


def test_other_objects_get_their_turn():
    class Unknown:
        def __radd__(self, other):
            return "theirs"

        __rmatmul__ = __rpow__ = __radd__

    class OptedOut(Unknown):
        __array_ufunc__ = None

    class Overriding:
        def __array_ufunc__(self, *arguments, **keywords):
            return "theirs"

    a = pg.zeros(3, backend="cpu")
    assert {a + Unknown(), a + OptedOut(), a @ OptedOut(), a ** OptedOut()} == {"theirs"}
    assert a + Overriding() == np.add(a, Overriding()) == "theirs"
    assert a.__radd__(OptedOut()) is a.__eq__(OptedOut()) is NotImplemented
    assert a not in (None, "auto")
    with pytest.raises(TypeError, match="does not support ufuncs"):
        a += OptedOut()


REFUSED = {
    "unhashable": hash,
    "no matrix product": lambda a: a @ a,
    "takes no where=": lambda a: np.add(a, 1, out=a, where=a),
    "reduce of a pg.Array takes no where=": lambda a: np.sum(a, where=np.ones(3, bool)),
    "takes no order=": lambda a: np.add(a, 1, order="F"),
    "not associative": np.subtract.reduce,
    "is not supported on a pg.Array; .* np.asarray": np.frompyfunc(abs, 1, 1),
    "for each result": lambda a: np.modf(a, out=(a, None)),
    "use scatter": lambda a: np.add.at(a, [0], 1),
    "cannot write": lambda a: np.matmul(np.eye(3), a, out=a),
    "Python objects": lambda a: a == Fraction(0),
    "masked arrays": lambda a: a + np.ma.masked_less([1, 2, 3], 2),
    "Dask": lambda a: a + pytest.importorskip("dask.array").ones(3),
}


@pytest.mark.parametrize("message", REFUSED)
def test_refusals(message):
    with pytest.raises(TypeError, match=message):
        REFUSED[message](pg.zeros(3, backend="cpu"))


FOLDS = [
    "np.add.reduce(array=a)",
    "np.sum(a, axis=1, dtype='f4')",
    "np.sum(a, axis=(0, 1), keepdims=True)",
    "np.sum(a, axis=-1, initial=2.5)",
    "np.sum(a, axis=())",
    "np.max(a, axis=1, keepdims=True)",
    "np.min(a[:0], axis=0, initial=3)",
    "np.any(a, axis=0)",
    "np.gcd.reduce(a[:1])",
    "np.add.reduce(a, out=np.negative(a[0], dtype='f8'))",
    "np.add.accumulate(a)",
    "np.maximum.accumulate(a, axis=1, out=a)",
    "np.logical_xor.accumulate(a[0], axis=None)",
]


@pytest.mark.parametrize("code", FOLDS)
def test_reduce_and_accumulate(quick_backend, rng, code):
    assert_as_numpy(eval(f"lambda a: {code}"), random_array(rng, (5, 7), "i1"))


def test_a_whole_total_is_ours(quick_backend, rng):
    x = random_array(rng, 5000, "f4")
    a = pg.to_device(x)
    assert type(np.sum(a)) is np.float32 and np.sum(a) == pg.reduce(x)
    assert np.all(a == a) is np.True_ and np.add.reduce(a[7]) == x[7]
    with pytest.raises(ValueError, match="empty"):
        np.max(a[:0])
    with pytest.raises(ValueError, match="one axis"):
        np.add.accumulate(a.reshape(2, -1), axis=None)
    with pytest.raises(OverflowError):
        np.sum(a, dtype=int, initial=np.inf)
    with pytest.raises(np.exceptions.AxisError):
        np.sum(a, axis=1)


FUNCTIONS = """
    np.mean(a), np.mean(a, axis=0, where=a > -9), np.std(a), np.var(a, axis=1), np.median(a)
    np.average(a, weights=a * a), np.ptp(a), np.ptp(a, axis=0), np.nansum(a), np.nanmax(a)
    np.allclose(a, a), np.isclose(a, 1), np.array_equal(a, a), np.count_nonzero(a > 0)
    np.cumsum(a), np.cumprod(a, axis=1), np.diff(a), np.concatenate([a, a]), np.stack([a, a])
    np.clip(a, 0, 1), np.clip(np.ones(3), a, 9), np.where(a > 0, a, 0), np.round(a, 1)
    np.sort(a), np.argmax(a), np.unique(a), np.histogram(a)[0], np.take(a, [1]), np.isposinf(a)
    np.transpose(a), np.moveaxis(a, 0, 1), np.reshape(a, -1), np.flip(a), np.copy(a), np.roll(a, 1)
    np.dot(a, a.T), np.matmul(a, a.T), np.ones(4) @ a, np.linalg.norm(a), np.outer(a, a)
    np.add.outer(a, a), np.add.reduceat(a, [0, 2]), np.zeros_like(a), np.array([a[0, 0], a[1, 1]])
"""


@pytest.mark.parametrize("code", FUNCTIONS.strip().splitlines(), ids=str.strip)
def test_other_functions_convert(quick_backend, rng, code):
    x, function = random_array(rng, (4, 3), "f8"), eval(f"lambda a: ({code})")
    for found, expected in zip(function(pg.to_device(x)), function(x), strict=True):
        assert_same_bits(found, expected)


def test_numpy_tests_it_and_adds_it_to_host_arrays(quick_backend):
    a, counts = pg.to_device([0, 2, 2]), np.zeros(3, int)
    np.add.at(counts, a, a)
    assert counts.tolist() == [0, 0, 4]
    for check in (np.testing.assert_array_equal, np.testing.assert_allclose):
        check(a, a)
        with pytest.raises(AssertionError):
            check(a, counts)


def test_an_unpickled_array_has_its_operators():
    stored = pickle.dumps(pg.to_device([3, 1, 4], "cpu"))
    assert output_of(f"import pickle; print(np.sum(pickle.loads({stored}) + 1))") == "11"


@pytest.mark.parametrize("function", [np.mean, np.std, np.median])
def test_numpys_statistics_refuse_an_out_that_they_would_leave_unfinished(function):
    with pytest.raises(TypeError, match=r"cannot write to a pg\.Array"):
        function(pg.zeros((4, 3)), axis=0, out=pg.zeros(3))
