"""Times in different units, against Python's integers and its calendar."""

import datetime
import operator

import numpy as np
import pytest

from parallgo.dispatch.run import run
from parallgo.frontend import times
from parallgo.frontend.values import strong
from parallgo.ir.kernel import flat
from parallgo.ir.ops import Op
from parallgo.lowering.expression import element_of
from parallgo.lowering.spec import map_spec
from parallgo.planning.algorithm import algorithm

NAT = -(2**63)
NANOSECONDS = {"ns": 1, "s": 10**9, "D": 86400 * 10**9, "W": 7 * 86400 * 10**9}


def instant(count, dtype):
    """In nanoseconds."""
    unit, step = np.datetime_data(dtype)
    if unit in NANOSECONDS:
        return count * step * NANOSECONDS[unit]
    years, month = divmod(count * step * (12 if unit == "Y" else 1), 12)
    eras, years = divmod(years, 400)
    days = (datetime.date(1970 + years, month + 1, 1) - datetime.date(1970, 1, 1)).days
    return (eras * 146097 + days) * NANOSECONDS["D"]


@algorithm()
def plan(call, *operands, function):
    results = tuple(map(strong, function(*element_of(operands))))
    spec, shape = map_spec(results), call.shape(operands)
    writes = call.results.declare(shape, spec.dtypes)
    call.launch(spec, flat(writes[0].size), call.views(operands), writes)


def all_comparisons(a, b):
    return [
        times.compare(op, a.node, a.dtype, b.node, b.dtype) for op in (Op.LT, Op.LE, Op.EQ, Op.NE)
    ]


def in_the_second_unit(a, b):
    return [times.converted(a.node, a.dtype, b.dtype)]


@pytest.mark.parametrize("units", ["D ns", "ns Y", "10s 15s", "M W", "s s"])
def test_comparisons_are_exact(quick_backend, rng, units):
    types = [np.dtype(f"M8[{unit}]") for unit in units.split()]
    near = rng.integers(-5000, 5000, 40).view(types[0])
    far = [NAT, 2**55, -(2**55), 106751, 106752, -106751, -106752, 292, 293, -292, -293]
    far += [2**63 - 1, 1 - 2**63] if "W" not in units else []
    a, b = (np.r_[near.astype(t).view("i8"), far] for t in types)
    a, b = (side.ravel() for side in np.meshgrid(a, b))
    results = run(plan, (all_comparisons,), [None, a.view(types[0]), b.view(types[1])], None)
    for result, op in zip(
        results, (operator.lt, operator.le, operator.eq, operator.ne), strict=True
    ):
        assert result.tolist() == [
            op is operator.ne if NAT in (x, y) else op(instant(x, types[0]), instant(y, types[1]))
            for x, y in zip(a.tolist(), b.tolist(), strict=True)
        ]


@pytest.mark.parametrize(("unit", "most"), [("D", 106751), ("M", 3507)])
def test_a_conversion_is_right_or_overflows(quick_backend, unit, most):
    old = np.r_[NAT, -most : most + 1].view(f"M8[{unit}]")
    like = np.zeros(len(old), "M8[ns]")
    expected = old.astype(like.dtype).view("i8")
    assert (
        run(plan, (in_the_second_unit,), [None, old, like], None)[0].tolist() == expected.tolist()
    )
    for k in (0, 1, -1):
        assert run(plan, (in_the_second_unit,), [None, old[k], like], None)[0][0] == expected[k]
    for count in (most + 1, -most - 1, 2**63 - 1):
        old[5] = np.int64(count).view(old.dtype)
        for given in (old, old[5]):
            with pytest.raises(OverflowError, match=r"outside the range of datetime64\[ns\]"):
                run(plan, (in_the_second_unit,), [None, given, like], None)
