"""The two ways to total values whose keys are in any order: in bins, or after a stable sort."""

from typing import Any, NamedTuple, TypeVar

from parallgo.algorithms.accumulation import MOST_TABLE_LENGTH, Binning, Tables
from parallgo.algorithms.binned_totals import accumulated, can_accumulate
from parallgo.algorithms.rows import Rows, gathering, per_row
from parallgo.algorithms.run_totals import Totals
from parallgo.algorithms.select import counter
from parallgo.algorithms.sorting import Sortable, along, sort_by
from parallgo.base import trees
from parallgo.device.layout import View
from parallgo.frontend.elements import Element
from parallgo.ir.graph import TRUE, Node
from parallgo.ir.kernel import flat
from parallgo.lowering.expression import Input, Mapped, Source, types_of
from parallgo.planning.call import Call

_Keys = TypeVar("_Keys", bound=Input)

# Each bin is cleared and read, so where bins far outnumber the values, a sort is quicker.
BINS_PER_VALUE, FREE_BINS = 2, 1 << 12


class BinnedTotals(NamedTuple):
    """The `results` are made of the tables' elements, of which each row has one for each column."""

    results: Element
    tables: Tables


def suits_bins(totals: Totals, bins: int) -> bool:
    """It depends on no device, since a float sum has other bits after a sort."""
    return bins <= BINS_PER_VALUE * totals.length + FREE_BINS and all(
        can_accumulate(part.reduction) and 0 < bins * part.rows.width < MOST_TABLE_LENGTH
        for part in totals.parts
    )


def totals_by_bin(
    call: Call, totals: Totals, place: Node, reads: list[View], bins: int, marks: bool = False
) -> list[BinnedTotals]:
    """For each part. A row's bin is `place`, which is made of the `reads`.

    With `marks`, the first part's tables tell which bins have an element.
    """
    found = list[BinnedTotals]()
    for rows, _, reduction in totals.parts:
        own_place, views = place, per_row(reads, rows.row) + call.broadcast(rows.x, rows.shape)
        if rows.row:
            column = call.indices(rows.width)
            own_place = place * call.number(rows.width).integer() + column.node()
            views += call.broadcast(column, (rows.length, rows.width))
        size = rows.length * rows.width
        tables = Tables(call, Binning(own_place, TRUE, bins * rows.width, size, views))
        results = reduction.spec.results_for(accumulated(tables, reduction))
        if marks and not found:
            tables.marked()
        tables.launch()
        found.append(BinnedTotals(results, tables))
    return found


def sorted_together(call: Call, keys: _Keys, values: Input) -> tuple[_Keys, Input]:
    """Copies of both, in the stable order of the keys. A number among the values stays one."""
    shape, arrays = call.shape(keys), list[Sortable]()

    def moved(source: Source) -> Source:
        target = call.temporary(shape, source.dtype)
        arrays.append(Sortable(source, *call.views(target)))
        return target

    def if_flat(leaf: Source | Mapped) -> Any:
        return trees.mapped(moved, call.stored(leaf)) if len(call.shape(leaf)) == 1 else leaf

    def if_rows(leaf: Source | Mapped) -> Any:
        return gathered(call, leaf, order) if len(call.shape(leaf)) > 1 else leaf

    stored = call.stored(keys)
    sorted_keys: Any = trees.mapped(moved, stored)
    values = trees.mapped(if_flat, values)
    # Rows stay where they are while their numbers are sorted, and are then gathered.
    if any(len(view.shape) > 1 for view in call.views(values)):
        order = call.temporary(shape, counter(shape[0]))
        arrays.append(Sortable(call.indices(shape[0]), *call.views(order)))
    sort_by(call, arrays, stored, (), None, False, along(call, stored, shape, 0))
    return sorted_keys, trees.mapped(if_rows, values)


def gathered(call: Call, x: Source | Mapped, order: Source) -> Any:
    """A copy of the elements or rows of `x` at the indices in `order`, which are in range."""
    length, *row = call.shape(x)
    copies = call.temporaries((*call.shape(order), *row), types_of(x))
    writes = call.views(copies)
    part = Rows(x, length, tuple(row))
    spec, reads = gathering(call, part, order.integer(), call.views(order), writes)
    call.launch(spec, flat(writes[0].size), reads, writes)
    return copies
