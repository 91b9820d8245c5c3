"""The cpu computes some values in one lane, and not in a vector. No result may tell."""

import numpy as np
import pytest

import parallgo as pg

TABLE = np.array([[3.0, -1.0, 4.0], [1.5, 9.0, -2.5], [6.0, 0.5, 3.5], [-8.0, 7.0, 2.0]])
LINKS = np.array([2, 3, 1, 0])


def nested(x):
    total = 0.0
    for row in TABLE:
        for v in row:
            total = total * 0.5 + abs(x - v)
    return total


def leaves_apart(x):
    for k, row in enumerate(TABLE):
        if row[0] > x:
            return k + row[1]
    return TABLE[0, 0]


def diverges_late(x):
    """Each variable starts uniform, and `a` takes three iterations to depend on the lane."""
    a = b = c = 0.0
    for row in TABLE:
        a, b, c = b, c + row[1], x
    return a


def inside_a_divergent_loop(x):
    while x > 0:
        x -= sum(abs(v) + x / 64 for v in TABLE[1])
    return x


def around_a_divergent_loop(x):
    total = 0.0
    for row in TABLE:
        y = x
        while y > row[0]:
            y -= 2.5
        total += y
    return total


def chases_links(x):
    k, steps = LINKS[0], 1
    while k:
        k, steps = LINKS[k], steps + 1
    return steps * (TABLE[k, 1] if x > 0 else TABLE[LINKS[int(-x) % 4], 2])


@pytest.mark.parametrize(
    "f",
    [
        nested,
        leaves_apart,
        diverges_late,
        inside_a_divergent_loop,
        around_a_divergent_loop,
        chases_links,
    ],
)
def test_loops_over_captured_arrays(f, rng):
    x = rng.normal(0, 10, 101)
    np.testing.assert_array_equal(pg.transform(f, x, backend="cpu"), [*map(f, x)])


def test_a_uniform_read_fails_only_where_it_is_reached():
    def f(x):
        return sum(x * LINKS[k] for k in range(len(LINKS) + 1)) if x > 100 else x

    assert pg.transform(f, range(50), backend="cpu").tolist() == [*range(50)]
    with pytest.raises(IndexError):
        pg.transform(f, range(102), backend="cpu")
    with pytest.raises(IndexError):
        pg.transform(lambda x: sum(x * LINKS[k] for k in range(20)), range(50), backend="cpu")


@pytest.mark.parametrize("added", [-3, 0, 4])
def test_indices_from_the_end_in_scalar_code(added):
    """Each segment is totalled in one lane."""

    def f(i):
        return LINKS[i], i + np.int64(added) if i < 0 else i

    def totals(indices):
        return pg.segmented_reduce(pg.lazy(f, indices), [0, 3, len(indices)], backend="cpu")

    indices = np.arange(-4, 4)
    expected = np.add.reduceat([*map(f, indices)], [0, 3]).T
    np.testing.assert_array_equal(totals(indices), expected)
    for outside in (-5, 4, -(2**63)):
        with pytest.raises(IndexError):
            totals(np.append(indices, outside))
