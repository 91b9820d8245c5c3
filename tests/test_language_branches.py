"""Costly branches, which are skipped where no element takes them."""

import math

import numpy as np
import pytest

import parallgo as pg
from language_checks import check
from parallgo.ir.effects import has_effects
from parallgo.ir.graph import toposort, walk
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Scan
from parallgo.lowering import lower
from reference import assert_same_bits

TABLE = np.arange(10.0)


def costly(v):
    """Plain arithmetic, so that Python gives the same bits."""
    return sum(v / k for k in (3, 5, 7, 9, 11, 13))


def rare(v):
    return costly(v) if v > 2 else v


def two_variables(v):
    a = b = v
    if v > 1:
        a = costly(v)
        b = a * a
    return a, b


def nested(v):
    if v < -1:
        return v
    if v < 1:
        return costly(v) if v > 0 else -v
    return costly(v + 1)


def interleaved(v):
    """Each condition's later side needs the other's earlier one."""
    c, d = v > 0, v < 1
    a = costly(v) if c else v
    b, e = (costly(a), costly(-v)) if d else (v, v)
    return a, b, e, costly(e) if c else b


def in_a_loop(v):
    while v < 9:
        v += costly(v) if v > 4 else 1
    return v


def around_a_loop(v):
    if v > 0.5:
        v = costly(v)
        while v < 9:
            v *= 2
        return costly(v)
    return v


def after_a_lookup(v):
    return costly(TABLE[int(v)]) if v > 0 else v


def chosen_by_numpy(v):
    return np.where(v > 2, costly(v), v)


def many_cases(v):
    for k in (-2.5, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2, 2.5):
        if v < k:
            return costly(v - k)
    return v


def cheap(v):
    return v * 2 + 1 if v > 0 else v / 3 if v > -1 else -v


def needed_anyway(v):
    result = costly(v)
    return result if v > 2 else v, result


@pytest.fixture
def kernels(monkeypatch):
    found, lowered = [], lower.lowered
    monkeypatch.setattr(lower, "lowered", lambda *a: found.append(lowered(*a)) or found[-1])
    return found


def test_results_are_pythons(backend, rng):
    functions = [rare, two_variables, nested, interleaved, in_a_loop, around_a_loop]
    functions += [after_a_lookup, many_cases, needed_anyway]
    # Whole vectors take one side in the sorted half, and both in the other.
    x = np.append(np.linspace(-3, 3, 500), rng.uniform(-3, 3, 501))
    check({f.__name__: f for f in functions}, x, backend=backend)


@pytest.mark.parametrize(
    ("function", "branches", "other_divisions"),
    [
        *((function, 1, 0) for function in (rare, two_variables, after_a_lookup, chosen_by_numpy)),
        *((nested, 4, 0), (interleaved, 3, 0), (in_a_loop, 1, 0)),
        *((cheap, 0, 1), (needed_anyway, 0, 6)),
    ],
)
def test_only_costly_work_that_one_side_needs_is_skipped(
    function, branches, other_divisions, kernels
):
    pg.explain(pg.transform, function, TABLE, backend="cpu")
    loops = [node.literal for node in walk(kernels[-1].load) if node.op is Op.LOOP]
    assert sum(body.is_branch and not body.is_rare for body in loops) == branches
    assert sum(node.op is Op.DIV for node in toposort(kernels[-1].load)) == other_divisions


def test_a_check_fails_only_in_the_side_that_is_taken():
    def function(v):
        return costly(TABLE[int(costly(v))]) if v < 50 else v

    assert pg.transform(function, [1.0, 99.0]).tolist() == [function(1.0), 99]
    with pytest.raises(IndexError):
        pg.transform(function, [1.0, 40.0])


def test_an_operator_with_a_branch_needs_no_guard_against_padding(backend, rng, kernels):
    def largest(a, b):
        return max(a, b) + 0 * math.erf(a) if b > 2 else max(a, b)

    x = rng.standard_normal(3001).astype("f4")
    assert_same_bits(pg.scan(x, largest, backend=backend), np.maximum.accumulate(x))
    (combine,) = (kernel.fold.combine for kernel in kernels if isinstance(kernel.primitive, Scan))
    assert any(node.op is Op.LOOP for node in toposort(combine)) and not has_effects(combine)
