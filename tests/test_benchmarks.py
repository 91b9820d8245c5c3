"""The benchmarks time calls that give the right results."""

import numpy as np
import pytest

import parallgo as pg
import reference
from asv_bench import algorithms, workloads
from reference import assert_same_bits


@pytest.fixture
def data(backend):
    return workloads.Data(backend, "float32", 1000)


def test_results(data):
    x, y = np.array(data.x), np.array(data.y)
    total, products = reference.tree(x, np.add)[0], reference.tree(x * y, np.add)[0]
    for work, place, expected in [
        (workloads.kernel_copy, data.out, x),
        (workloads.saxpy, data.out, 2 * x + y),
        (workloads.native_copy, data.out, x),
        (workloads.own_saxpy, data.out, 2 * x + y),
        (workloads.scan, data.out, reference.prefix_sum(x)),
        (workloads.reduce, data.total, total),
        (workloads.dot, data.total, products),
        (workloads.own_reduce, data.total, total),
    ]:
        data.waited(work(data))()
        assert_same_bits(place, expected)


def test_peers_do_the_same_work(data):
    pairs = [
        (workloads.moving_average(data), workloads.scipy_moving_average(data)),
        (workloads.trigonometry(data), workloads.peer_trigonometry(data)),
    ]
    for case in (("reduce", (10, 100), 0), ("scan", (10, 100), 1)):
        pairs.append((workloads.along(data, *case), workloads.peer_along(data, *case)))
    for ours, theirs in pairs:
        ours()
        result, expected = np.array(data.out), pg.to_host(theirs()).ravel()
        np.testing.assert_allclose(result[: len(expected)], expected, atol=1e-4)


def test_a_missing_backend_is_skipped():
    with pytest.raises(NotImplementedError, match="no device cpu:9"):
        algorithms.Reduce().setup("cpu:9", "float32", 1000)
