"""The calls that keep, move and look up elements, against NumPy."""

import numpy as np
import pytest

import parallgo as pg
from processes import output_of
from reference import REAL_TYPES, assert_same_bits, random_array
from test_search import LENGTHS, ODD_TYPES, awkward


def firsts_of_runs(x):
    return x[np.r_[True, (x[1:] != x[:-1]) & ((x[1:] == x[1:]) | (x[:-1] == x[:-1]))]]


def test_copy_if_and_partition(backend, rng):
    for length in [0, *LENGTHS]:
        x = rng.random(length, "f4")
        resident = pg.to_device(x, backend)
        for limit in (0.0, 0.001, 0.5, 1.0):

            def is_low(v, limit=limit):
                return v < limit

            low, high = x[x < limit], x[x >= limit]
            assert_same_bits(pg.copy_if(resident, is_low), low)
            assert_same_bits(pg.remove_if(x, is_low, backend=backend), high)
            both, count = pg.partition(resident, is_low)
            assert_same_bits(both, np.r_[low, high])
            assert_same_bits(count, np.int64(len(low)))


def test_unique(backend, rng):
    for length in LENGTHS:
        for choices in ([1.5], [0.0, -0.0, np.nan, 2.0]):
            x = rng.choice(np.float32(choices), length)
            assert_same_bits(pg.unique(x, backend=backend), firsts_of_runs(x))


@pytest.mark.parametrize("dtype", REAL_TYPES[:3] + ODD_TYPES, ids=str)
def test_every_type_is_moved_and_compared(quick_backend, rng, dtype):
    x, stencil = awkward(rng, 5000, dtype), rng.random(5000) < 0.5
    assert pg.copy_if(x, bool, stencil=stencil).tobytes() == x[stencil].tobytes()
    assert pg.unique(x).tobytes() == firsts_of_runs(x).tobytes()
    ordered = np.sort(x)
    assert pg.is_sorted(ordered)
    assert_same_bits(pg.lower_bound(ordered, x), np.searchsorted(ordered, x, "left"))


def test_any_density_of_members_of_every_size(quick_backend, rng):
    length = 300_007
    x = tuple(random_array(rng, length, dtype) for dtype in ("?", "u1", "i2", "f4", "i8"))
    for density in (0.0001, 0.02, 0.5, 0.99, np.linspace(-1, 2, length)):
        mask, out = rng.random(length) < density, tuple(np.ones_like(member) for member in x)
        pg.copy_if(x, bool, stencil=mask, out=out)
        for member, result in zip(x, out, strict=True):
            assert_same_bits(result, np.r_[member[mask], np.ones_like(member[~mask])])
        (_, *parted), _ = pg.partition((mask, *x[1:3]), lambda row: row[0])
        for member, result in zip(x[1:3], parted, strict=True):
            assert_same_bits(result, np.r_[member[mask], member[~mask]])


def test_partition_by_a_constant_and_into_a_strided_array(quick_backend, rng):
    x, out = rng.integers(0, 3, 3000), (np.zeros(3000, int), np.zeros(6000, int)[::2])
    for pred, count in ((lambda v: True, 3000), (lambda v: False, 0)):
        result = pg.partition(x, pred)
        assert (result[0].tolist(), result[1]) == (x.tolist(), count)
    pg.partition((x, range(3000)), lambda pair: pair[0], out=out)
    assert_same_bits(out[1], np.argsort(x == 0, kind="stable"))
    assert_same_bits(out[0], x[out[1]])


def test_tuples_ranges_and_stencils(backend, rng):
    x = random_array(rng, 20_000, "f8")[::-2]
    at, kept = pg.copy_if((range(len(x)), x), lambda pair: pair[1] > 0, backend=backend)
    assert_same_bits(at, np.flatnonzero(x > 0))
    assert_same_bits(kept, x[x > 0])
    assert pg.unique(([1, 1, 1, 2], [7, 7, 8, 8]))[1].tolist() == [7, 8, 8]
    assert pg.unique(range(3)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("is_resident", [False, True])
@pytest.mark.slow_on_pocl
def test_out_gives_a_view_of_its_filled_part(backend, rng, is_resident):
    x = rng.integers(0, 2, 40_000).astype("i4") * np.arange(40_000, dtype="i4")
    place = (lambda a: pg.to_device(a, backend)) if is_resident else np.array
    out, expected = place(np.full(40_005, -1, "i4")), x[x != 0]
    result = pg.copy_if(x, bool, out=out, backend=backend)
    assert type(result) is type(out)
    assert_same_bits(result, expected)
    assert_same_bits(out, np.r_[expected, np.full(40_005 - len(expected), -1, "i4")])
    own = place(x)
    assert_same_bits(pg.copy_if(own, bool, out=own, backend=backend), expected)
    own = place(x)
    assert pg.partition(own, bool, out=own, backend=backend)[0] is own
    assert_same_bits(own, np.r_[expected, x[x == 0]])


def test_a_short_result_holds_little_memory(backend):
    x, pool = pg.arange(10**6, dtype="i4", backend=backend), pg.pool(backend)
    for source in (x, np.asarray(x).copy()):
        before = pool.stats().in_use
        kept = pg.copy_if(source, lambda v: v % 10 == 0, backend=backend)
        assert len(kept) == 10**5 and pool.stats().in_use - before < 1.1 * kept.nbytes
        del kept


def test_gather(backend, rng):
    x = random_array(rng, 1000, "f4")
    indices = rng.integers(-1000, 1000, 70_001)
    assert_same_bits(pg.gather(x, indices, backend=backend), x[indices])
    for source, bad in ((x, 1000), (x, -1001), (x[:0], 0)):
        with pytest.raises(IndexError, match=f"indices has an index outside the {len(source)} "):
            pg.gather(source, [bad], backend=backend)
    own = pg.to_device(x, backend)
    assert_same_bits(pg.gather(own, range(999, -1, -1), out=own), x[::-1])


def test_gather_of_other_kinds():
    assert pg.gather([1.0], []).shape == (0,)
    assert [a.tolist() for a in pg.gather((range(5, 9), [1, 2, 3, 4]), [3, -4])] == [[8, 5], [4, 1]]
    with pytest.raises(IndexError):
        pg.gather([1, 2], np.uint64([2**64 - 1]))


def test_bounds(backend, rng):
    for length in (0, 1, 2, 1000):
        ordered = np.sort(awkward(rng, length, np.dtype("f4")))
        wanted = awkward(rng, 5000, np.dtype("f4"))
        for bound, side in ((pg.lower_bound, "left"), (pg.upper_bound, "right")):
            assert_same_bits(
                bound(ordered, wanted, backend=backend), ordered.searchsorted(wanted, side)
            )
    unsorted = pg.lower_bound(wanted, wanted, backend=backend)
    assert 0 <= unsorted.min() <= unsorted.max() <= len(wanted)


def test_bounds_of_scalars_and_tuples():
    assert pg.lower_bound([1, 2, 3], 2.5) == pg.upper_bound(range(1, 4), 2) == 2
    assert pg.lower_bound(([1, 1, 2], [1, 5, 0]), (1, 3)) == 1
    assert pg.lower_bound(np.uint8([1, 255]), 1000) == 2
    assert pg.upper_bound(([1, 1, 2], [1, 5, 0]), ([1, 2], [4, 0])).tolist() == [1, 3]


def test_adjacent_difference(backend, rng):
    for length in (0, 1, 2, 70_001):
        x = random_array(rng, length, "f4")
        expected, own = np.r_[x[:1], np.diff(x)], pg.to_device(x, backend)
        assert_same_bits(pg.adjacent_difference(x, backend=backend), expected)
        assert_same_bits(pg.adjacent_difference(own, out=own), expected)


def test_adjacent_difference_with_a_function():
    assert pg.adjacent_difference([2, 4, 2], lambda new, old: new / old).tolist() == [2, 2, 0.5]
    assert pg.adjacent_difference(range(3, 9, 2)).tolist() == [3, 2, 2]
    gaps = np.array([9, 1])
    assert pg.adjacent_difference([5, 7], lambda new, old: gaps[new - old - 1]).tolist() == [5, 1]


def test_fill_and_copy(backend):
    x = pg.zeros((4, 6), "u1", backend=backend)
    view = x[1:, ::2]
    assert pg.fill(view, 7) is view
    expected = np.zeros((4, 6), "u1")
    expected[1:, ::2] = 7
    twin = pg.copy(x)
    pg.fill(x, 0)
    assert_same_bits(twin, expected)
    host = np.zeros(3, "f4")
    assert pg.fill(host, 0.5, backend=backend) is host and host.tolist() == [0.5] * 3


def test_fill_of_other_kinds():
    pair, days = (np.zeros(2, "i1"), np.zeros(2)), np.zeros(2, "M8[D]")
    assert [a.tolist() for a in pg.fill(pair, (3, 0.5))] == [[3, 3], [0.5, 0.5]]
    assert str(pg.fill(days, np.datetime64("2026-01-02"))[1]) == "2026-01-02"
    assert pg.fill(np.zeros((2, 2)), [1, 2]).tolist() == [[1, 2], [1, 2]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda out: pg.copy_if([[1]], bool, out=out), ValueError, "x must have one dimension"),
        (lambda out: pg.unique(3, out=out), ValueError, "x must have one dimension"),
        (lambda out: pg.unique([1, 2, 3], out=out), ValueError, "longest possible result: 3"),
        (lambda out: pg.unique([0.5], out=out), TypeError, "same_kind"),
        (lambda out: pg.unique(([1], [2, 3])), ValueError, "lengths must be equal"),
        (lambda out: pg.copy_if([1], bool, stencil=[1, 2]), ValueError, "2 in stencil"),
        (lambda out: pg.gather([1], [0.0, 0.0], out=out), TypeError, "indices must be integers"),
        (lambda out: pg.gather([1], [True, True], out=out), TypeError, "indices must be integers"),
        (lambda out: pg.gather([1], [[0, 0]], out=out), ValueError, "out has shape"),
        (lambda out: pg.lower_bound([[1]], [1, 2], out=out), ValueError, "sorted must have one"),
        (lambda out: pg.upper_bound([1], [[1]]), ValueError, "values must have one"),
        (lambda out: pg.adjacent_difference([1, 2], "sum", out=out), TypeError, "op must be"),
        (lambda out: pg.fill([1, 2], 0), TypeError, "x must be an array"),
        (lambda out: pg.fill(None, 0), TypeError, "x must be an array"),
        (lambda out: pg.fill(np.broadcast_to(out, 2), 0), ValueError, "x is read-only"),
        (lambda out: pg.fill((out, out[:1]), (0, 0)), ValueError, "x must have one shape"),
        (lambda out: pg.fill((out, (out, out)), (0, 0, 0)), ValueError, "one member for each"),
        (lambda out: pg.unique(([1], ([1], [1])), out=(out, out)), ValueError, r"\(array, \(array"),
        (lambda out: pg.fill(out, 1j), TypeError, "value is complex128"),
        (lambda out: pg.fill(out, 2**70), OverflowError, "does not fit"),
        (lambda out: pg.fill(out, [1, 2, 3]), ValueError, "value has shape"),
    ],
)
def test_bad_input_leaves_out_alone(call, error, message):
    out = np.array([8, 9])
    with pytest.raises(error, match=message):
        call(out)
    assert out.tolist() == [8, 9]


def test_a_cpu_without_avx():
    program = """
        import numpy as np
        from parallgo_cpu import compress, indexed
        indexed.HAS_AVX512 = compress.HAS_AVX2 = False
        x = np.random.default_rng(0).integers(0, 9, 70_001, "i4")
        a, b = np.sort(x[:30_000]), np.sort(x[30_000:])
        print(np.array_equal(pg.copy_if(x, bool), x[x != 0]), np.array_equal(pg.set_union(a, b), b))
    """
    assert output_of(program) == "True True"


def test_scatter_converts_only_the_times_that_stay(quick_backend):
    out = pg.scatter(np.array([1, 10**15, 2], "M8[s]"), [0, 1, 1], np.zeros(3, "M8[ns]"))
    assert out.view("i8").tolist() == [10**9, 2 * 10**9, 0]
