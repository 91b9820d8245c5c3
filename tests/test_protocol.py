"""What the backend protocol promises to the algorithms above it."""

from dataclasses import replace

import numpy as np
import pytest

import parallgo as pg
import reference
from parallgo.algorithms.fold import UNMAPPED, unpacked
from parallgo.dispatch import run
from parallgo.formula import members, traced
from parallgo.operators.capture import capture
from reference import assert_same_bits, random_array


def subtract(a, b):
    return a - b


def plan_scan_after_carry(call, op):
    *call.operands, carry = call.operands
    folded, lines, reads, _ = unpacked(call, "scan", UNMAPPED, op, None, None)
    formula = replace(folded.formula, carry=members(traced(carry)))
    call.launch(formula, lines.extent, reads, call.results.declare(lines.shape, formula.dtypes))


@pytest.mark.parametrize("size", [4, 2048, 2**19])
def test_a_scan_in_chunks_has_the_bits_of_one_pass(backend, rng, size):
    x = random_array(rng, 7 * size + 3, "f4")
    results, subtrees = [], []
    for number, chunk in enumerate(np.split(x, range(size, len(x), size))):
        if subtrees:
            operands = [None, None, chunk, np.subtract.reduce(subtrees)]
            results.append(run(plan_scan_after_carry, capture(subtract, []), operands, backend))
        else:
            results.append(pg.scan(chunk, subtract, backend=backend))
        subtrees.append(pg.reduce(chunk, subtract, backend=backend))
        while number & 1:
            subtrees[-2:] = [subtrees[-2] - subtrees[-1]]
            number >>= 1
    assert_same_bits(np.concatenate(results), reference.tree_scan(x, subtract))
