"""Seeded random functions, against the same functions on NumPy scalars."""

import os
import random

import numpy as np
import pytest

import parallgo as pg
from conftest import spare_a_slow_compiler
from language_checks import differences, edges, every_pair, on_scalars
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
