"""`scan` and `transform_scan`: every prefix of the elements combined."""

from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from parallgo.algorithms.arguments import Result, exact, mapped, one_type
from parallgo.algorithms.fold import (
    dask_rule,
    fold_lines,
    mapped_input,
    reduction_of,
)
from parallgo.algorithms.lazy import described
from parallgo.algorithms.lines import Lines
from parallgo.algorithms.operators import (
    Finish,
    Operator,
    describe,
    finishing,
    require_matching,
    require_one_each,
)
from parallgo.algorithms.transform import copy, transform
from parallgo.base import trees
from parallgo.base.dtypes import DType
from parallgo.device.layout import View
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend import builtin
from parallgo.frontend.capture import Signature
from parallgo.ir.effects import has_effects
from parallgo.ir.kernel import flat
from parallgo.ir.primitives import Scan
from parallgo.lowering.expression import Input, Mapped, Source
from parallgo.lowering.spec import KernelSpec
from parallgo.planning.algorithm import Streaming, algorithm
from parallgo.planning.call import Call


def scan(
    x: Any,
    op: Operator = "sum",
    *,
    exclusive: bool = False,
    reverse: bool = False,
    init: Any = None,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    finish: Finish = None,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """The running totals of `x` under the associative `op`, each combined with `init`.

    An `exclusive` scan moves them one place on, and starts with `init` or the identity. With
    `reverse`, they run from the last element to the first.

    Examples:
        >>> pg.scan([3, 1, 4])
        array([3, 4, 8])
        >>> pg.scan([3, 1, 4], exclusive=True)
        array([0, 3, 4])
    """
    operands = [out, init, x, finish if finish is None else finishing(finish)]
    options = (describe(op, operands), one_type(dtype), exact(axis), exclusive, reverse)
    if type(op) is not str and has_two_orders(op):
        each = partial(scan, exclusive=exclusive, reverse=reverse, axis=axis, dtype=dtype)
        totals = scanned_apart(partial(each, backend=backend), x, op, init)
        return (partial(transform, finish) if finish else copy)(totals, out=out, backend=backend)
    return run(_scan, options, operands, backend)


def transform_scan(
    f: Callable[..., Any],
    *inputs: Any,
    op: Operator = "sum",
    exclusive: bool = False,
    reverse: bool = False,
    init: Any = None,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    finish: Finish = None,
    out: Any = None,
    backend: BackendName = None,
) -> Result:
    """`scan(transform(f, *inputs), op)`, with no temporary.

    Examples:
        >>> pg.transform_scan(lambda v: v * v, [3, 1, 4])
        array([ 9, 10, 26])
    """
    x = mapped_input(f, inputs)
    return scan(
        x,
        op,
        exclusive=exclusive,
        reverse=reverse,
        init=init,
        axis=axis,
        dtype=dtype,
        finish=finish,
        out=out,
        backend=backend,
    )


def has_two_orders(op: Any) -> bool:
    """Whether it is a tuple with a sum, and an operator whose scan has the tree order."""
    if not isinstance(op, tuple):
        return False
    ufuncs = [describe(each, []) for each in trees.leaves(op)]
    return np.add in ufuncs and not all(each in (np.add, *builtin.EXACT) for each in ufuncs)


def scanned_apart(scan_one: Callable[..., Any], x: Any, op: Any, init: Any) -> tuple[Any, ...]:
    """Each member's own scan, which has the bits that it would have alone."""
    require_one_each(op, types := described(x).types, trees.kind(op))
    if init is not None:
        require_matching(init, types)
    scans = (
        scan_one(mapped(itemgetter(k), (x,)), each, init=init and init[k])
        for k, each in enumerate(op)
    )
    return tuple.__new__(trees.kind(types, init), scans)


@algorithm(Streaming.ALWAYS, dask=dask_rule(Scan))
def _scan(
    call: Call,
    init: Input | None,
    x: Input,
    finish: Mapped | None,
    *captured: Source,
    op: Signature,
    dtype: DType | None,
    axis: Any,
    exclusive: bool,
    reverse: bool,
) -> None:
    if isinstance(axis, tuple):
        raise TypeError("a scan runs along one axis; give axis as an integer")
    reduction = reduction_of(Scan, x, init, captured, op, dtype, finish, call.outs.views)
    lines = fold_lines(call, reduction, x, init, axis, reverse)
    if exclusive and not reduction.empty_result:
        raise ValueError("an exclusive scan with your own function needs init to start with")
    reads, types = lines.of_elements(call.views(x)), reduction.spec.dtypes
    if axis is None:
        lines = Lines((lines.extent.length,), [], [0], [])
    results = call.results.declare(lines.shape, types, lines.layout or lines.order)
    if not lines.extent.size:
        return
    sides = [reads, lines.repeated(call.views(init)), lines.of_elements(results)]
    if reverse:
        # Flipping the other axes too changes no line, and keeps a dense array contiguous.
        sides = [[view.flipped() for view in side] for side in sides]
    reads, starts, writes = sides
    if exclusive and reduction.empty_result:
        _shifted(call, reduction.spec, lines, reads + starts, writes)
        starts, writes = (_cut(side, len(lines.rows), 0, 1) for side in (starts, writes))
        call.launch(reduction.empty_result, flat(lines.extent.lines), starts, writes)
    else:
        call.launch(reduction.spec, lines.extent, reads + starts, writes)


def _cut(views: list[View], axis: int, start: int, stop: int) -> list[View]:
    return [view.sliced(axis, start, stop) for view in views]


def _shifted(
    call: Call, spec: KernelSpec, lines: Lines, reads: list[View], writes: list[View]
) -> None:
    """An exclusive scan: writes each prefix one place on, and leaves out the last."""
    extent, along = lines.extent, len(lines.rows)
    # A last element's bad lookup must not fail the call in some rows and not in others.
    may_spill = not has_effects(spec.nodes)
    if extent.rows > 1 and may_spill and all(len(view.runs()) == 1 for view in writes):
        # Whole rows keep the accesses contiguous. Each spills into the first place of the next,
        # which is written afterwards, so only the last rows must be cut short.
        axis, count = next((k, n) for k, n in enumerate(writes[0].shape) if n > 1)
        early = [
            view._replace(offset=view.offset + view.runs()[0][1] * extent.columns)
            for view in _cut(writes, axis, 0, count - 1)
        ]
        extent = extent._replace(rows=extent.rows // count)
        most = extent._replace(rows=extent.rows * (count - 1))
        call.launch(spec, most, _cut(reads, axis, 0, count - 1), early)
        reads, writes = (_cut(side, axis, count - 1, count) for side in (reads, writes))
    if extent.rows > 1:
        reads = _cut(reads, along, 0, extent.length - 1)
    shorter = extent._replace(length=extent.length - 1)
    call.launch(spec, shorter, reads, _cut(writes, along, 1, extent.length))
