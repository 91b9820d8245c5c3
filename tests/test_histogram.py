"""`histogram`, against NumPy's."""

from fractions import Fraction

import numpy as np
import pytest

import parallgo as pg
from conftest import available
from parallgo.device import registry
from reference import REAL_TYPES, assert_same_bits, assert_same_results, edge_values, random_array
from test_search import LENGTHS


def check(x, *bins, backend=None, **keywords):
    results = pg.histogram(x, *bins, backend=backend, **keywords)
    for pair in zip(results, np.histogram(x, *bins, **keywords), strict=True):
        assert_same_bits(*pair)


@pytest.mark.slow_on_pocl
def test_lengths_and_bins(backend, rng):
    for length in [0, *LENGTHS]:
        x = random_array(rng, length, "f4")
        for bins in (1, 256, 5000):
            check(x, bins, range=(-1, 2.5), backend=backend)
        check(x, backend=backend)
        check(np.full(length, 0.3, "f4"), 256, range=(0, 1), backend=backend)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_elements_on_and_beside_the_edges(backend, rng, dtype):
    for _ in range(20):
        low = rng.normal() * 10.0 ** rng.integers(-3, 3)
        ends, bins = (low, low + rng.uniform(1, 50)), int(rng.integers(1, 400))
        edges = np.histogram_bin_edges(np.empty(0, dtype), bins, ends)
        x = np.r_[edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)]
        check(np.r_[x, edge_values(dtype)], bins, range=ends, backend=backend)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_equal_bins_of_any_range_and_count(quick_backend, rng, dtype):
    """Up to the narrowest bins that the type can tell apart, with ends of each kind."""
    for kind in [float, np.float32, np.float64] * 12:
        low, bins = rng.normal() * 10.0 ** rng.integers(-25, 25), int(2 ** rng.uniform(0, 17))
        ends = kind(low), kind(low + abs(low) * bins * 10 ** rng.uniform(-6.5, 0))
        edges = np.histogram_bin_edges(np.empty(0, dtype), bins, ends)
        x = np.r_[edges, np.nextafter(edges, -np.inf), np.nextafter(edges, np.inf)].astype(dtype)
        counts, found = pg.histogram(x, bins, range=ends)
        assert_same_bits(found, edges)
        assert_same_bits(counts, np.histogram(x, edges)[0])


@pytest.mark.slow_on_pocl
def test_a_million_bins(backend, rng):
    x = rng.random(2_100_000, "f4")
    check(x, 10**6, range=(0, 1), backend=backend)
    edges = pg.to_device(np.linspace(0, 1, 10**6, dtype="f4"), backend)
    assert_same_bits(pg.histogram(x, edges)[0], np.histogram(x, pg.to_host(edges))[0])


@pytest.mark.parametrize("dtype", [*REAL_TYPES[1:], np.dtype("f2")], ids=str)
def test_every_type(quick_backend, rng, dtype):
    x = random_array(rng, 3000, dtype)
    check(x, 7)
    check(np.r_[x, edge_values(dtype)], 100, range=(-50, 50))


def test_integers_on_the_edges(quick_backend, rng):
    for low in (0, -7, 2**51, 2**52 - 9, 0.5):
        x = int(low) + rng.integers(-3, 70, 999)
        for bins in (1, 3, 16, 64) if low < 2**50 else (1, 2, 4):
            check(x, bins, (low, low + 64))
        check(x, 128, (0, 64))


def test_given_edges(backend, rng):
    x = np.r_[random_array(rng, 5000, "f8"), edge_values("f8")]
    uneven = np.sort(rng.choice(x[:50], 99))
    for edges in (uneven, [-np.inf, 0, 1, np.inf], [1.0, 1.0], [0, 5e-324], [-1e308, 0, 1e308]):
        check(x, edges, backend=backend)


def test_other_kinds_of_input(quick_backend, rng):
    x = rng.integers(0, 9, (30, 40))
    for held in (x.T, x[::2, ::-3], x.astype(">i8"), x.tolist(), range(50), 3, []):
        check(held, 4)
    check(x, range(0, 12, 3))
    check(np.int64([2**62 - 1, 2**62, 2**62 + 2**20 + 1]), 2, range=(2**62, 2**62 + 2**20))
    assert pg.histogram([True, False, True], 2)[0].tolist() == [1, 2]
    days = np.array(["2026-01-31", "2026-02-01", "NaT", "2026-03-01", "2027-01-01"], "M8[D]")
    assert pg.histogram(days, days[0] + [0, 1, 29])[0].tolist() == [1, 2]
    far = np.array(["0001", "2026-02", "9999"], "M8[D]")
    assert pg.histogram(days.astype("M8[ns]"), far)[0].tolist() == [1, 3]


def test_results_stay_where_the_input_is(backend, rng):
    x = random_array(rng, 1000, "f4")
    resident, expected = pg.to_device(x, backend), np.histogram(x, 5)
    results = pg.histogram(resident, 5)
    out = pg.zeros(5, "i8", backend=backend), np.zeros(6, "f4")
    assert pg.histogram(resident, 5, out=out) is out
    assert {type(result) for result in results} == {pg.Array}
    for pair in zip((*results, *out), expected * 2, strict=True):
        assert_same_bits(*pair)


def test_edges_on_a_device_place_the_call():
    edges = pg.to_device([0, 2, 5], available("opencl"))
    counts, _ = pg.histogram([1, 2, 3], edges)
    assert counts.device == edges.device and pg.to_host(counts).tolist() == [1, 2]
    with pytest.raises(ValueError, match="to_device"):
        pg.histogram([1], edges, backend="cpu")


def test_integer_edges_and_float32_need_no_float64(monkeypatch, rng):
    monkeypatch.setattr(registry.for_new_arrays(available("opencl")), "has_float64", False)
    check(2**40 + np.arange(99), 2**40 + np.array([0, 1, 50]), backend="opencl")
    check(rng.random(999, "f4"), 7, range=(0.1, 0.9), backend="opencl")


@pytest.mark.parametrize("bins", [7, 3000, 140_000, [-9, -1, 0, 0.25, 30]], ids=str)
def test_float_weights_are_summed_exactly(backend, rng, bins):
    x, weights = random_array(rng, (2, 20_000), "f4")
    totals, edges = pg.histogram(x, bins, (-2, 3), weights=weights, backend=backend)
    assert_same_bits(edges, np.histogram_bin_edges(x, bins, (-2, 3)))
    place = np.where(x == edges[-1], len(edges) - 1, np.searchsorted(edges, x, "right"))
    # These sums are exact in float64.
    assert_same_bits(totals, np.bincount(place, weights, len(edges) + 1)[1:-1].astype("f4"))


@pytest.mark.parametrize("dtype", ["i4", "u8", "f2", "f8", "c8"])
def test_weights_keep_their_type(quick_backend, rng, dtype):
    x, weights = rng.random((30, 40)), rng.integers(0, 9, (40, 30)).astype(dtype).T
    check(x, 50, (0.1, 2), weights=weights)
    check(x[:0], weights=weights[:0])


def test_weights_that_are_lazy_or_bool(quick_backend, rng):
    x = rng.random(999)
    counts = pg.histogram(x, 5, (0, 1), weights=pg.lazy(lambda v: v > 0.3, x))[0]
    assert_same_bits(counts, np.histogram(x[x > 0.3], 5, (0, 1))[0])


def test_density(quick_backend, rng):
    x, weights = rng.normal(size=999), rng.integers(1, 9, 999)
    for bins in (7, [-9, 0, 1, 2]):
        check(x, bins, density=True)
        check(x, bins, weights=weights, density=True)
    out = pg.empty(3), np.empty(4)
    assert pg.histogram(pg.to_device(x), 3, density=True, out=out) is out
    assert_same_results(out, np.histogram(x, 3, density=True))


def test_a_density_neither_wraps_nor_overflows(quick_backend):
    check(np.array([1, 2, 5], "M8[D]"), np.array([0, 3, 9], "M8[D]"), density=True)
    assert pg.histogram([0, 1], np.int8([-100, 100]), density=True)[0].tolist() == [1 / 200]
    for weights in (np.ones(70_000, "u1"), np.ones(70_000, "f2")):
        assert pg.histogram(weights, 1, (0, 2), weights=weights, density=True)[0].tolist() == [0.5]
    with pytest.raises(ValueError, match="out has shape"):
        pg.histogram([0.0, 1], 2, density=True, out=(kept := np.full(2, 7.0), np.zeros(4)))
    assert kept.tolist() == [7, 7]


@pytest.mark.slow
def test_many_weighted_bins_stream_within_a_limit(rng):
    x, pool = rng.random(3 * 10**6).astype(">f8"), pg.pool("cpu")
    pool.limit = pool.stats().in_use + 12 * 2**20
    try:
        check(x, 2**17, (0, 1), weights=np.round(x * 99), backend="cpu")
    finally:
        pool.limit = None


@pytest.mark.parametrize(
    ("types", "keywords"),
    [
        ("dd", {}),
        ("ff", {"bins": (3, 50), "range": [(-1, 0.7), None]}),
        ("fdl", {"bins": [4, [-9, 0, 1, 2], 3], "weights": True}),
        ("df", {"bins": 5, "range": np.float32([[-1, 0.7], [0, 1]]), "density": True}),
        ("b", {"bins": [[0, 2, 3]], "weights": True, "density": True}),
    ],
)
def test_several_arrays(quick_backend, rng, types, keywords):
    x = tuple((rng.normal(size=3000) * 3).astype(char) for char in types)
    if "weights" in keywords:
        keywords = keywords | {"weights": rng.integers(0, 9, 3000, "i1")}
    totals, edges = np.histogramdd(x, **keywords)
    for given in (x, pg.lazy(lambda *v: v, *map(pg.to_device, x))):
        found, own_edges = pg.histogram(given, **keywords)
        assert type(own_edges) is list
        assert_same_results((found, *own_edges), (totals, *edges))


def test_edges_that_only_the_host_can_compute_are_recorded():
    x = pg.to_device(np.float16([0.1, 0.5, 0.6]), "cpu")
    with pg.record() as program:
        found = pg.histogram(x, 3, (0, 1), density=True)
    program.run(2)
    assert_same_results(found, np.histogram(np.asarray(x), 3, (0, 1), density=True))


def test_a_range_of_any_numbers():
    assert pg.histogram([1, 2], 2, range=(Fraction(1, 2), 10**30))[0].tolist() == [2, 0]


@pytest.mark.parametrize(
    ("x", "keywords", "error", "message"),
    [
        ([1.0], {"range": (2, 1)}, ValueError, "range must be two finite numbers, the lower first"),
        ([1.0], {"range": (0, np.nan)}, ValueError, "range must be"),
        ([1.0], {"range": (0, np.inf)}, ValueError, "range must be"),
        ([1.0], {"range": 3}, ValueError, "range must be"),
        ([1.0], {"range": (-1e308, 1e308)}, ValueError, "range"),
        ([1.0, np.nan], {}, ValueError, "x holds NaN or infinity"),
        ([1.0], {"range": (0, 10**400)}, ValueError, "range must be"),
        (np.ones(1, "f4"), {"range": (0, 1e39)}, ValueError, "too wide, or too narrow, for 10"),
        ([1.0, 1 + 2**-52], {}, ValueError, "too wide, or too narrow, for 10 bins of float64"),
        ([1.0], {"bins": ([0, 1], [0, 1])}, TypeError, "bins must be an integer, or one array"),
        ([1.0], {"bins": 0}, ValueError, "bins must be positive"),
        ([1.0], {"bins": 2.5}, TypeError, "bins must be an integer, or the edges"),
        ([1.0], {"bins": "auto"}, TypeError, "np.histogram_bin_edges"),
        ([1.0], {"bins": [2, 1]}, ValueError, "bins must not decrease"),
        ([1.0], {"bins": [0, np.nan]}, ValueError, "or be NaN"),
        ([1.0], {"bins": [[0, 1]]}, ValueError, "bins has shape"),
        ([1j], {}, TypeError, "x is complex128"),
        (None, {}, TypeError, "x must be an array"),
        (([1], ([2], [3])), {}, TypeError, "nested tuples"),
        (([1], [2, 3]), {}, ValueError, "member 1 of x has shape"),
        (([1], [2]), {"bins": [2, 3, 4]}, ValueError, "bins has 3 entries"),
        (([1], [2]), {"range": (0, 1)}, ValueError, "range must be two finite numbers"),
        (([1], [2]), {"bins": 10**5}, ValueError, "bins gives 10000000000 bins"),
        ([1, 2], {"weights": [1]}, ValueError, "weights has shape"),
        ([1], {"weights": ([1], [2])}, TypeError, "weights must be one array"),
        ([1, 1], {"weights": np.uint8([200, 200])}, OverflowError, "more than uint8"),
        ([1.0], {"density": True, "out": np.zeros(10)}, ValueError, "a tuple of 2"),
        (np.zeros(1, "M8[s]"), {}, TypeError, "the edges, for times"),
        ([1.0], {"out": np.zeros(10, int)}, ValueError, "a tuple of 2"),
    ],
)
def test_bad_input(x, keywords, error, message):
    with pytest.raises(error, match=message):
        pg.histogram(x, **keywords)


def test_remembered_edges_depend_on_all_of_the_range():
    x = np.float32([-0.5])
    for ends in ((-1, 0.0), (-1, -0.0), (-0.1, 0.0), (np.float32(-0.1), 0), (np.float64(-0.1), 0)):
        for _ in range(2):
            edges = pg.histogram(x, 3, range=ends)[1]
            assert_same_bits(edges, np.histogram(x, 3, ends)[1])
            edges[:] = 9


def test_unsigned_elements_meet_signed_edges_exactly(backend):
    edges = [2**62 + k for k in range(4)]
    counts, _ = pg.histogram(np.uint64([2**62 + 1, 2**62 + 4]), edges, backend=backend)
    assert counts.tolist() == [0, 1, 0]
