"""Each algorithm is either recorded, with the bits of the call itself, or refused."""

from typing import NamedTuple

import numpy as np
import pytest

import parallgo as pg
from conftest import spare_a_slow_compiler
from parallgo.base import trees


class Given(NamedTuple):
    x: pg.Array
    # Indices of x, in any order and with repeats; and in order, from 0 to its length.
    k: pg.Array
    offsets: pg.Array
    # x in rows of three, and a sorted array.
    m: pg.Array
    s: pg.Array


def affine(a, b):
    return a[0] * b[0], a[1] * b[0] + b[1]


# The first word of each name is an algorithm.
RECORDED = {
    "adjacent_difference": lambda g: pg.adjacent_difference(g.x),
    "argmax": lambda g: pg.argmax(g.m, axis=0),
    "argmin": lambda g: pg.argmin(g.x),
    "argsort": lambda g: pg.argsort((g.k, g.x), reverse=True),
    "copy": lambda g: pg.copy((g.m.T, g.m.T)),
    "count_if": lambda g: (pg.count_if(g.x, lambda v: v > 0.5), pg.count_if(g.x[:0], bool)),
    "fill": lambda g: (pg.fill(pg.empty_like(g.k), g.x * 9), pg.full_like(g.m, g.x[0])),
    "gather": lambda g: pg.gather(g.m, g.k // 3),
    "histogram": lambda g: pg.histogram(g.x, 7, (0, 1), weights=g.s, density=True),
    "histogram of given edges": lambda g: pg.histogram(g.x, g.s[::9]),
    "histogram of a table": lambda g: pg.histogram(g.x, 3, (0.5, 0.5)),
    "histogram of two axes": lambda g: pg.histogram((g.x, g.k), (3, g.offsets), ((0, 1), None))[0],
    "inner_product": lambda g: pg.inner_product(g.x, g.s),
    "kth_value": lambda g: (pg.kth_value(g.x, 5), pg.kth_value(g.x, [1, -1])),
    "kth_value along an axis": lambda g: pg.kth_value(g.m, 1, axis=0),
    "lower_bound": lambda g: (pg.lower_bound(g.s, g.x), pg.lower_bound(g.s, 0.5)),
    "merge": lambda g: pg.merge(g.s, g.offsets),
    "minmax": lambda g: pg.minmax(g.x),
    "partition": lambda g: (pg.partition(g.x, lambda v: v > 0.5), pg.partition(g.x[:0], bool)),
    "reduce": lambda g: (pg.reduce(g.m.T), pg.reduce(g.x[:0]), np.max(g.x)),
    "repeat": lambda g: pg.repeat(g.m, 2),
    "saxpy": lambda g: pg.saxpy(g.x[0], g.x, g.s),
    "scan": lambda g: pg.scan((g.x, g.s), affine),
    "scan_by_key": lambda g: pg.scan_by_key(g.k // 50, g.x),
    "scatter": lambda g: pg.scatter(g.x, g.k, g.s.copy()),
    "scatter of rows": lambda g: pg.scatter(g.m, g.k[::3] // 3, pg.zeros_like(g.m)),
    "scatter with a sum": lambda g: pg.scatter(g.x, g.k, g.s.copy(), "sum"),
    "scatter with a function": lambda g: pg.scatter(g.x, g.k, g.s.copy(), lambda a, b: a * b),
    "segmented_reduce": lambda g: pg.segmented_reduce(pg.lazy(lambda j: g.x[j], g.k), g.offsets),
    "segmented_scan": lambda g: pg.segmented_scan((g.x, g.s), g.offsets, affine),
    "segmented_sort": lambda g: pg.segmented_sort(g.x, g.offsets),
    "shuffle": lambda g: pg.shuffle(g.m, 7),
    "sort": lambda g: pg.sort(g.m, axis=0),
    "sort_by_key": lambda g: pg.sort_by_key(g.k, g.x),
    "top_k": lambda g: (pg.top_k(g.x, 5), pg.top_k(g.m, 2)),
    "transform": lambda g: pg.transform(lambda i: pg.random.uniform(g.k[0], i), g.k),
    "transform_reduce": lambda g: pg.transform_reduce(abs, g.m, axis=1, finish=np.sqrt),
    "transform_scan": lambda g: pg.transform_scan(abs, g.x, init=g.s[0], exclusive=True),
    "upper_bound": lambda g: pg.upper_bound(g.s, g.k),
    "window_reduce": lambda g: (pg.window_reduce(g.x, 3), pg.window_reduce(g.x, 70, "max")),
}
SETS = ("set_difference", "set_intersection", "set_symmetric_difference", "set_union")
BY_PREDICATE = ("all_of", "any_of", "copy_if", "find_if", "none_of", "remove_if")
REFUSED = {
    **dict.fromkeys(BY_PREDICATE, lambda x: (x, bool)),
    **dict.fromkeys(("is_sorted", "run_length_encode", "unique"), lambda x: (x,)),
    **dict.fromkeys((*SETS, "equal", "mismatch", "repeat"), lambda x: (x, x)),
    **dict.fromkeys(("group_reduce", "reduce_by_key"), lambda x: (x, x)),
}
NOT_ALGORITHMS = ("creation", "explain", "lazy", "transfer")


def inputs(rng, length):
    x, cuts = rng.random(length), np.sort(rng.integers(1, length, 5))
    k, offsets = rng.integers(0, length, length), np.r_[0, cuts, length]
    return Given(x, k, offsets, x.reshape(-1, 3), np.sort(rng.random(length)))


@pytest.mark.slow
@pytest.mark.parametrize("name", RECORDED)
def test_each_run_follows_the_inputs(backend, rng, name):
    spare_a_slow_compiler(backend, True)
    for length in (300, 600_000):
        given = pg.to_device(inputs(rng, length), backend)
        with pg.record() as program:
            results = RECORDED[name](given)
        for _ in range(2):
            for array, new in zip(given, inputs(rng, length), strict=True):
                array[...] = new
            program.run()
            wanted = map(np.asarray, trees.leaves(RECORDED[name](given)))
            for found, other in zip(trees.leaves(results), wanted, strict=True):
                assert (type(found), found.dtype, found.shape) == (
                    pg.Array,
                    other.dtype,
                    other.shape,
                )
                assert pg.to_host(found).tobytes() == other.tobytes()


@pytest.mark.parametrize("name", REFUSED)
def test_a_call_that_needs_the_host_is_refused(name):
    x = pg.to_device([1, 2, 3], "cpu")
    with pytest.raises(RuntimeError, match=r"cannot be recorded|runs nothing"), pg.record():
        getattr(pg, name)(*REFUSED[name](x))


def test_every_algorithm_is_one_or_the_other():
    modules = {name: getattr(getattr(pg, name), "__module__", "") for name in pg.__all__}
    algorithms = {
        name
        for name, module in modules.items()
        if module.startswith("parallgo.algorithms.") and not module.endswith(NOT_ALGORITHMS)
    }
    assert algorithms == {name.split()[0] for name in RECORDED} | REFUSED.keys()


BAD_DATA = {
    "gather": (IndexError, lambda g, out: pg.gather(g.x, g.k, out=out)),
    "histogram": (ValueError, lambda g, out: pg.histogram(g.x, g.k)),
    "merge": (ValueError, lambda g, out: pg.merge(g.k[:150], g.s[:150], out=out)),
    "scatter": (IndexError, lambda g, out: pg.scatter(g.x, g.k, out)),
    "scatter with a sum": (IndexError, lambda g, out: pg.scatter(g.x, g.k, out, "sum")),
    "scatter with a product": (IndexError, lambda g, out: pg.scatter(g.x, g.k, out, "prod")),
    "segmented_reduce": (ValueError, lambda g, out: pg.segmented_reduce(g.x, g.k, out=out[1:])),
    "segmented_scan": (ValueError, lambda g, out: pg.segmented_scan(g.x, g.k, out=out)),
    "segmented_sort": (ValueError, lambda g, out: pg.segmented_sort(g.x, g.k, out=out)),
}


@pytest.mark.parametrize("name", BAD_DATA)
def test_bad_data_is_raised_by_run_and_stays_in_bounds(backend, rng, name):
    spare_a_slow_compiler(backend, True)
    error, call = BAD_DATA[name]
    wild = rng.integers(-(2**62), 2**62, 300) >> rng.integers(0, 62, 300)
    given = pg.to_device(inputs(rng, 300)._replace(k=wild), backend)
    padded = pg.full(900, 7.0, backend=backend)
    with pytest.raises(error) as at_once:
        call(given, padded[300:600])
    with pg.record() as program:
        call(given, padded[300:600])
    with pytest.raises(error) as by_run:
        program.run(times=2)
    assert str(by_run.value) == str(at_once.value)
    assert np.all(padded[:300] == 7) and np.all(padded[600:] == 7)
