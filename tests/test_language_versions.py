"""Python whose bytecode differs most between versions. Each version must give Python's answers."""

import numpy as np
import pytest

import parallgo as pg


def pair():
    return 2, 5


def constants(n):
    step, found, absent = -1, False, None
    if absent is None and n > 2:
        found = True
    return n * step + found


def over_a_call(n):
    return sum(n * k for k in pair()) + sum(k for k in pair())


def over_a_choice(n):
    return sum(n * k for k in ((1, 2) if n > 2 else pair()))


def over_a_generator(n):
    return max(j + n for j in tuple(k * n for k in pair()))


def with_shortcuts(n):
    return any(k == n for k in pair()) + 2 * all(k > n for k in pair())


def leaving_two_loops(n):
    total = 0
    for i in range(n):
        for j in range(n):
            if j > i:
                break
            if i * j == 6:
                return total + j
            total += 1
        else:
            total += 100
    return -total


@pytest.mark.parametrize(
    "function",
    [constants, over_a_call, over_a_choice, over_a_generator, with_shortcuts, leaving_two_loops],
)
def test_against_python(function):
    results = pg.transform(function, np.arange(7), backend="cpu")
    assert results.tolist() == [function(n) for n in range(7)]
