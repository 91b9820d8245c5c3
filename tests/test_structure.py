"""The templates of plans, the equality of kernels, and the layout of the source."""

import ast
from collections import Counter
from pathlib import Path

import numpy as np
import pytest

import parallgo as pg
from parallgo.algorithms.arguments import length_of
from parallgo.device.layout import windows
from parallgo.dispatch.cache import PLANS
from parallgo.dispatch.run import run
from parallgo.ir.kernel import flat
from parallgo.lowering import linking
from parallgo.lowering.spec import copy_spec
from parallgo.planning.algorithm import algorithm
from parallgo.planning.call import Call
from parallgo.planning.plan import Apply
from parallgo.planning.symbolic import Escaped, Trace
from reference import assert_same_bits

ROOT = Path(__file__).parent.parent


def runs_of(keys):
    return np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])


def scattered(x, keys):
    (out := np.zeros(len(x), x.dtype))[keys] = x
    return out


# Each call on an int32 array and sorted keys below its length, beside NumPy's answer.
CALLS = {
    "reduce": (lambda x, k: pg.reduce(x), lambda x, k: x.sum(dtype=int)),
    "own operator": (
        lambda x, k: pg.reduce(x, lambda a, b: a ^ b),
        lambda x, k: np.bitwise_xor.reduce(x),
    ),
    "fused": (lambda x, k: pg.transform_reduce(lambda a, b: a * b, x, k), lambda x, k: x @ k),
    "scan": (
        lambda x, k: pg.scan(x[::-1], exclusive=True),
        lambda x, k: x[::-1].cumsum() - x[::-1],
    ),
    "range": (lambda x, k: pg.saxpy(2, range(len(x)), k), lambda x, k: 2 * np.arange(len(x)) + k),
    "argmin": (lambda x, k: pg.argmin(x), lambda x, k: x.argmin()),
    "count_if": (lambda x, k: pg.count_if(x, lambda v: v > 0), lambda x, k: (x > 0).sum()),
    "find_if": (lambda x, k: pg.find_if(k, lambda v: v >= 0), lambda x, k: np.int64(0)),
    "copy_if": (lambda x, k: pg.copy_if(x, lambda v: v > 0), lambda x, k: x[x > 0]),
    "difference": (lambda x, k: pg.adjacent_difference(k), lambda x, k: np.diff(k, prepend=0)),
    "argsort": (lambda x, k: pg.argsort(x), lambda x, k: x.argsort(stable=True)),
    "gather": (pg.gather, lambda x, k: x[k]),
    "scatter": (lambda x, k: pg.scatter(x, k, np.zeros(len(x), "i4")), scattered),
    "by key": (
        lambda x, k: pg.reduce_by_key(k, x)[1],
        lambda x, k: np.add.reduceat(x, runs_of(k), dtype=int),
    ),
    "segments": (
        lambda x, k: pg.segmented_reduce(x, k),
        lambda x, k: np.diff(np.r_[0, x.cumsum()][k]),
    ),
    "merge": (lambda x, k: pg.merge(k, k[1:]), lambda x, k: np.sort(np.r_[k, k[1:]])),
    "bound": (lambda x, k: pg.lower_bound(k, x), lambda x, k: np.searchsorted(k, x)),
    "histogram": (
        lambda x, k: pg.histogram(x, 5, range=(0, 5))[0],
        lambda x, k: np.histogram(x, 5, (0, 5))[0],
    ),
}


@pytest.fixture
def planned(monkeypatch):
    """Has an entry for each time that a planner runs."""
    calls, plan = [], Call.__init__
    monkeypatch.setattr(Call, "__init__", lambda *a: calls.append(a[1]) or plan(*a))
    return calls


def check(name, rng, lengths, backend, is_resident):
    ours, numpys = CALLS[name]
    for n in lengths:
        x, keys = rng.integers(-9, 9, n, "i4"), np.sort(rng.integers(0, n, n))
        with pg.use(backend):
            result = ours(*pg.to_device((x, keys))) if is_resident else ours(x, keys)
        assert_same_bits(result, numpys(x, keys))


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.parametrize("is_resident", [False, True])
def test_a_new_length_is_not_planned_anew(name, is_resident, planned, rng):
    check(name, rng, (900, 901), "cpu", is_resident)
    planned.clear()
    check(name, rng, range(902, 912), "cpu", is_resident)
    assert planned == []


@pytest.mark.slow_on_pocl
@pytest.mark.parametrize("name", CALLS)
def test_templates_are_right_at_lengths_in_any_order(name, backend, rng):
    lengths = rng.permutation([1, 2, 3, 64, 65, 255, 257, 4097, *2 ** rng.uniform(0, 17, 12)])
    check(name, rng, map(int, lengths), backend, is_resident=False)
    check(name, rng, map(int, lengths), backend, is_resident=True)


@pytest.mark.slow
def test_templates_are_right_for_any_shape_and_overlap(quick_backend, rng):
    for _ in range(150):
        shape, step = rng.integers(1, 7, 2), int(rng.integers(-2, 3))
        whole = rng.integers(0, 99, (12, 14))
        x = whole[2 : 2 + shape[0], 2 : 2 + shape[1]]
        x, axis = x.T if rng.integers(2) else x, int(rng.integers(2))
        assert_same_bits(pg.reduce(x, axis=axis), x.sum(axis))
        out, expected = whole[2 + step :, 2:][: len(x), : x.shape[1]], x.cumsum(axis)
        assert_same_bits(pg.scan(x, axis=axis, out=out), expected)


@pytest.mark.parametrize("dtype", ["c8", "c16", "f8", "i4"])
def test_templates_are_right_for_fields_of_records_of_any_size(dtype, quick_backend, rng):
    for padding in (8, 16, 12, 9, 4, 2, 24):
        records = np.zeros((3, 4), [("field", dtype), ("rest", "u1", padding)])
        records["field"] = rng.integers(0, 99, (3, 4))
        expected = records["field"].cumsum(1).astype(dtype)
        assert_same_bits(pg.reduce(records["field"], dtype=dtype), expected[:, -1].sum(dtype=dtype))
        pg.scan(records["field"], axis=1, out=records["field"])
        assert_same_bits(records["field"], expected)
        assert not records["rest"].any()


def test_a_template_refuses_what_the_planner_would():
    x, out = np.ones(300, int), np.zeros(300, "i1")
    assert_same_bits(pg.argsort(x[:100], out=out[:100]), np.arange(100, dtype="i1"))
    with pytest.raises(OverflowError, match="up to 299"):
        pg.argsort(x, out=out)
    pg.gather(x[:9], [1])
    with pytest.raises(IndexError, match="the 7 elements"):
        pg.gather(x[:7], [8])
    pg.reduce_by_key(x[:9], x[:9])
    with pytest.raises(ValueError, match="9 in keys and 8 in values"):
        pg.reduce_by_key(x[:9], x[:8])


@pytest.mark.parametrize(
    "use",
    [
        lambda n: len(range(n)),
        lambda n: Apply(lambda: n),
        lambda n: int(str(n)),
        lambda n: {n: n}[n],
        lambda n: int(np.add(n, 0)),
        lambda n: n**1,
    ],
)
def test_a_planner_may_use_a_length_in_any_way(use):
    @algorithm()
    def length(call, x):
        call.results.returned = use(length_of(call, x=x))

    results = [run(length, (), [None, np.ones(n)], "cpu") for n in (5, 6, 7)]
    assert results == [5, 6, 7] and {*map(type, results)} == {int}


def test_a_template_computes_as_python_does(rng):
    def mixed(a, b):
        larger = max(a, b) if a % 3 else -b
        return (7 - larger) * (a << 2) // (b | 1) + abs(larger).bit_length() + (5 >> (a & 1))

    for first, second in rng.integers(0, 9, (200, 2, 2)).tolist():
        trace = Trace(first, is_symbolic=True)
        template = trace.template([f"return {mixed(*trace.sizes).name}"])
        assert template(*first) == mixed(*first)
        assert template(*second) in (None, mixed(*second))
    kept = (trace := Trace([1], is_symbolic=True)).sizes[0]
    with pytest.raises(Escaped):
        trace.template([f"return {kept.name}"])


def test_equal_kernels_share_a_program_but_not_their_numbers():
    def compiles(call):
        before = linking.compiled.cache_info().misses
        return call(), linking.compiled.cache_info().misses - before

    x, a, b = np.arange(3), 5, 6
    first, second = (lambda v: v * 8191 + a), (lambda v: v * 8191 + b)
    pg.transform(first, x)
    result, count = compiles(lambda: pg.transform(second, x))
    assert (result.tolist(), count) == ([6, 8197, 16388], 0)
    assert compiles(lambda: pg.transform(lambda v: v * 8193 + a, x))[1] == 1
    # Constants that compare equal can still differ.
    zeros = [pg.transform(f, np.ones(1)) for f in (lambda v: v * 0.0, lambda v: v * -0.0)]
    assert np.signbit(zeros).tolist() == [[False], [True]]


def test_a_planner_that_caches_nothing_compiles_once():
    @algorithm()
    def copying(call, x):
        spec, shape = copy_spec(x), call.shape(x)
        call.launch(spec, flat(*shape), call.views(x), call.results.declare(shape, spec.dtypes))

    run(copying, (), [None, np.ones(5)], "cpu")
    before = linking.compiled.cache_info().misses
    PLANS.clear()
    assert_same_bits(run(copying, (), [None, np.arange(6.0)], "cpu"), np.arange(6.0))
    assert linking.compiled.cache_info().misses == before


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda reads, writes: ([], writes), "one view of each input"),
        (lambda reads, writes: (reads * 2, writes), "call.again"),
        (lambda reads, writes: (reads, []), "each of the spec's results"),
        (lambda reads, writes: (windows(reads, 1, 10), writes), "shorter"),
        (lambda reads, writes: (reads, windows(writes, 0, 8)), "shorter"),
    ],
)
def test_a_planners_mistake_is_an_error_and_no_stray_access(mistake, words):
    @algorithm()
    def copying(call, x):
        views = mistake(call.views(x), call.results.declare((9,), x.dtype))
        call.launch(copy_spec(x), flat(9), *views)

    with pytest.raises(ValueError, match=words):
        run(copying, (), [None, np.ones(9)], "cpu")


def test_the_source_is_in_folders_and_each_class_has_its_own_name():
    assert len([*ROOT.glob("parallgo/*.py")]) <= 6
    paths = [
        path for top in ("parallgo", "backends", "bench") for path in ROOT.glob(f"{top}/**/*.py")
    ]
    nodes = [node for path in paths for node in ast.parse(path.read_text()).body]
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []
