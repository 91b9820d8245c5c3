"""Seeded random functions, against the same functions on NumPy scalars."""

import os
import random

import numpy as np
import pytest

import parallgo as pg
from conftest import spare_a_slow_compiler
from integer_fuzz import TooLarge, integer_function
from language_checks import differences, edges, every_pair, on_scalars, outcomes
from language_fuzz import TYPES, random_function

SEEDS = range(int(os.environ.get("PARALLGO_TEST_FUNCTIONS", 24)))


@pytest.mark.parametrize("seed", SEEDS)
def test_random_function(backend, seed):
    spare_a_slow_compiler(backend, seed % 3)
    names = list(TYPES)
    first = names[seed % len(names)]
    parameters = {"a": first, "b": random.Random(seed).choice([first, *names[::2]])}
    source, function, reference = random_function(seed, parameters)
    arrays = every_pair(*(edges(TYPES[kind]) for kind in parameters.values()))
    # An odd length leaves a tail after the last whole vector.
    arrays = [np.append(array, array[-1]) for array in arrays]
    actual = pg.transform(function, *arrays, backend=backend)
    assert not differences(actual, on_scalars(reference, *arrays), arrays), source


@pytest.mark.parametrize("seed", SEEDS)
def test_random_integer_function(backend, seed):
    """Each result is Python's, or an error; and only what outgrows int64 may be refused."""
    spare_a_slow_compiler(backend, seed % 6)
    dtype = np.dtype(["i2", "i1", "i4", "u1", "i8", "u8", "u2", "u4"][seed % 8])
    source, function, reference = integer_function(seed, dtype)
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    ends = np.unique(np.array([low, low + 1, -1 if low else 2, 0, 1, 7, high // 3, high], dtype))
    a, b = every_pair(ends, ends)
    plain = {}
    for k in range(len(a)):
        pair = a[k : k + 1], b[k : k + 1]
        reference.has_outgrown = False
        (expected,) = outcomes(reference, *pair)
        if isinstance(expected, TooLarge):
            continue
        try:
            actual = tuple(r.item() for r in pg.transform(function, *pair, backend=backend))
        except (ArithmeticError, ValueError) as error:
            # The host refuses a captured integer that does not fit, whatever the branch.
            may_refuse = reference.has_outgrown or str(error).startswith("the Python integer")
            is_refused = may_refuse and isinstance(error, OverflowError)
            assert is_refused or type(error) is type(expected), (source, pair, error, expected)
        else:
            assert actual == expected, (source, pair)
            plain[k] = actual
    # Together, where they share vectors and warps.
    together = pg.transform(function, a[list(plain)], b[list(plain)], backend=backend)
    assert list(zip(*together, strict=True)) == list(plain.values()), source
