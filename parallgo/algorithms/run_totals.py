"""The values of a call by key or by offsets: their rows, and the fold for each shape of row."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from parallgo.algorithms.associativity import Sampling, in_columns
from parallgo.algorithms.fold import Reduction, reduction_of
from parallgo.algorithms.operators import PerMember, require_matching, require_one_each
from parallgo.algorithms.rows import Rows, rows_of
from parallgo.base import trees
from parallgo.base.dtypes import DType
from parallgo.base.trees import Tree
from parallgo.device.layout import Shape, View
from parallgo.frontend.capture import Signature
from parallgo.ir.primitives import Scan
from parallgo.lowering.expression import Input, Mapped, Source, sources, types_of
from parallgo.planning.call import Call
from parallgo.planning.plan import Once


class FoldedRows(NamedTuple):
    """Members whose rows have one shape. `reduction` is their plain scan."""

    rows: Rows
    init: Input | None
    reduction: Reduction


class Totals(NamedTuple):
    parts: list[FoldedRows]
    types: Tree[DType]

    @property
    def length(self) -> int:
        return self.parts[0].rows.length

    @property
    def row_shapes(self) -> list[Shape]:
        """One for each array of the results."""
        return [p.rows.row for p in self.parts for _ in trees.leaves(p.reduction.spec.dtypes)]

    def with_writes(self, writes: Sequence[View]) -> Iterator[tuple[FoldedRows, list[View]]]:
        supply = iter(writes)
        for part in self.parts:
            yield part, [next(supply) for _ in trees.leaves(part.reduction.spec.dtypes)]

    def prepare(
        self, call: Call, within: Callable[..., Sampling], bounds: Input, first: int = 0
    ) -> None:
        """Has each operator checked `within` the runs. `first` results precede the totals."""
        for rows, _, reduction in self.parts:
            runs = Once(within, bounds, rows.length, call.runtime.device)
            reduction.spot_check(call, rows.x, Once(in_columns, runs, rows.width))
            call.outs.allow_counts(reduction.spec, first)
            first += len(trees.leaves(reduction.spec.dtypes))


class Folding(NamedTuple):
    """How a call combines its values, as `reduction_of` takes that."""

    init: Input | None
    captured: tuple[Source, ...]
    op: Signature
    dtype: DType | None
    finish: Mapped | None
    outs: Sequence[View]
    # Whether `init` is arrays with a row for each total, which then decide the shapes of the rows.
    has_init_rows: bool = False


def totals_of(
    call: Call,
    name: str,
    values: Input,
    folding: Folding,
    exclusive: bool = False,
    takes_numbers: bool = False,
    **others: int,
) -> Totals:
    """`name` is the argument that gives the values. Their length is that of any `others`."""
    if any(source.ndim for source in sources(folding.init)) and not folding.has_init_rows:
        raise ValueError("init must be one element, which is applied to each run")
    takes_numbers |= isinstance(values, tuple)
    length = rows_of(call, name, values, takes_numbers, **others)[0].length
    totals = _totals(call, name, values, folding, length)
    if exclusive and not all(part.reduction.empty_result for part in totals.parts):
        raise ValueError("an exclusive scan with your own function needs init to start with")
    return totals


def _totals(call: Call, name: str, x: Input, folding: Folding, length: int) -> Totals:
    """Members whose rows differ are folded apart, if the operator takes each by itself."""
    if folding.init and folding.has_init_rows:
        rows, *more = (Rows(x, length, own.row) for own in rows_of(call, "out", folding.init))
    else:
        rows, *more = rows_of(call, name, x, True, length=length)
    if not (more and isinstance(x, tuple)):
        call.spread(x, rows.shape)
        reduction = reduction_of(Scan, x, *folding[:-1])
        return Totals([FoldedRows(rows, folding.init, reduction)], reduction.spec.dtypes)
    if folding.finish or not isinstance(folding.op, np.ufunc | PerMember):
        shapes = " and ".join(dict.fromkeys(str(each.shape) for each in (rows, *more)))
        raise ValueError(
            f"{name} has members of the shapes {shapes}, but op or finish takes one element of "
            f"each; give them one shape, as with np.broadcast_to"
        )
    pairs = zip(x, _for_each_member(call, x, folding), strict=True)
    each = [_totals(call, name, member, own, length) for member, own in pairs]
    types = tuple.__new__(trees.kind(x, folding.init), [totals.types for totals in each])
    return Totals([part for totals in each for part in totals.parts], types)


def _for_each_member(call: Call, x: tuple[Input, ...], folding: Folding) -> Iterator[Folding]:
    operators: Any = [(folding.op, ())] * len(x)
    starts: Any = [None] * len(x)
    if isinstance(folding.op, PerMember):
        require_one_each(operators := folding.op.split(folding.captured), x, folding.op.kind)
    if folding.init is not None:
        require_matching(types_of(folding.init), types_of(x))
        starts = call.stored(folding.init)
    for (op, captured), init in zip(operators, starts, strict=True):
        yield folding._replace(init=init, captured=captured, op=op)
