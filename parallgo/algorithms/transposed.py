"""A reduce in the fixed order, of an array whose memory lies in another order.

Neighbours in the tree of `m.T` lie a row of `m` apart. So a first launch totals aligned blocks of
neighbours, which are whole subtrees. It runs across the rows of `m`, and so reads memory in order.
The reduce is then left with those totals.

If a large power of two divides the rows of `m.T`, the blocks start at the same places in each.
Otherwise they are staggered. In rows of 7, blocks of 4 start at each letter:

    A . . . B . .
    . C . . . D .
    . . E . . . F
    . . . G . . .
"""

from dataclasses import replace
from functools import partial
from itertools import pairwise

from parallgo.algorithms.lines import Lines, leading_strides, lines_of
from parallgo.base import trees
from parallgo.device.layout import View, windows
from parallgo.frontend.elements import from_nodes, members
from parallgo.ir.effects import has_effects
from parallgo.ir.graph import INDEX, Node, Nodes, either, select, toposort
from parallgo.ir.kernel import flat
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Fold, Map
from parallgo.lowering import partials
from parallgo.lowering.expression import Input, element_of, moved_to, sources
from parallgo.lowering.spec import KernelSpec, Place
from parallgo.planning.call import Call

# With less, a second launch costs more than it saves.
LEAST_SIZE, LEAST_BLOCK = 1 << 15, 4
# Staggered blocks take a large kernel, which holds the load once for each element that it may read.
LEAST_STAGGERED_SIZE, STAGGERED_BLOCK, MOST_NODES = 1 << 18, 16, 12


def reduce_blocks(
    call: Call, spec: KernelSpec, x: Input, lines: Lines
) -> tuple[KernelSpec, Input, Lines]:
    """Totals the blocks, if that gains. Gives the reduce that is left to do."""
    if len(lines.along) < 2 or lines.columns or lines.extent.size < LEAST_SIZE:
        return spec, x, lines
    strides, (*others, last) = leading_strides(lines.shape, call.views(x)), lines.along
    if INDEX in spec.nodes or not any(0 < abs(strides[k]) < abs(strides[last]) for k in others):
        return spec, x, lines
    block, totals = lines.shape[last] & -lines.shape[last], None
    if block < STAGGERED_BLOCK and _can_stagger(call, spec.fold, x, lines):
        totals = _staggered_totals(call, spec.fold, x, *lines.shape)
        lines = Lines(call.shape(totals), [], [0], [])
    elif block >= LEAST_BLOCK and _has_room(call, spec.fold, lines.extent.size, block):
        totals = _totals_down_columns(call, spec.fold, x, lines, block)
    if totals is None:
        return spec, x, lines
    rest = replace(spec, primitive=replace(spec.fold, load=members(element_of(totals))))
    return rest, totals, replace(lines, shape=call.shape(totals))


def _has_room(call: Call, fold: Fold, size: int, block: int) -> bool:
    """For the blocks' totals, and a launch's own scratch of under a 64th of its input."""
    element_size = sum(node.dtype.itemsize for node in fold.load)
    return call.has_room_for((size // block + size // 64) * element_size)


def _totals_down_columns(
    call: Call, fold: Fold, x: Input, lines: Lines, block: int
) -> Input | None:
    reads = [_in_blocks(view, lines.along[-1], block) for view in call.broadcast(x, lines.shape)]
    blocks, spec = lines_of(reads[0].shape, -1, reads), partials.totalling(fold)
    if not call.schedule.takes_columns(spec, blocks.extent, reads := blocks.of_elements(reads)):
        return None
    new = partial(call.builder.array, blocks.reduced_shape, axes=blocks.reduced_order)
    totals = trees.mapped(lambda dtype: call.readable(new(dtype)), spec.dtypes)
    call.launch(spec, blocks.extent, reads, blocks.of_lines(call.views(totals)))
    return totals


def _in_blocks(view: View, axis: int, block: int) -> View:
    """The view with `axis` counting blocks, and a new last axis within each."""
    shape, strides = list(view.shape), list(view.strides)
    shape[axis], strides[axis] = shape[axis] // block, strides[axis] * block
    return view._replace(shape=(*shape, block), strides=(*strides, view.strides[axis]))


def _can_stagger(call: Call, fold: Fold, x: Input, lines: Lines) -> bool:
    """Only a cheap reduce of whole matrices. It combines extra pairs, so none may fail or loop."""
    return (
        len(toposort(fold.roots)) <= MOST_NODES
        and not has_effects(fold.roots)
        and len(lines.shape) == 2
        and all(view.shape == lines.shape for view in call.views(x))
        and min(lines.shape) >= 2 * STAGGERED_BLOCK
        and lines.extent.size >= LEAST_STAGGERED_SIZE
        and _has_room(call, fold, lines.extent.size, STAGGERED_BLOCK)
    )


def _staggered_totals(call: Call, fold: Fold, x: Input, rows: int, length: int) -> Input:
    """Each element of the launch is one block of one row, and its neighbours are in other rows.

    All rows read the same columns: as many as hold the block wherever it starts. Each level of the
    tree then pairs them from the first or from the second, by one bit of that start.
    """
    block, matrices = STAGGERED_BLOCK, sources(x)
    height, width = (call.number(n).integer() for n in (rows, length))
    number, row = INDEX / height, INDEX.apply(Op.REM, height)
    start = -(row * width) & block - 1

    def loaded(column: Node) -> Nodes:
        """Past the end of a row comes the next; or for the last row, its own start."""
        wraps = column >= width
        following = select(wraps, row + 1, 0)
        is_next = wraps & (following < height)
        at = select(is_next, following, row), select(wraps, column - width, column)
        return moved_to(at, fold.load, matrices)

    level, span = [loaded(number * block + k) for k in range(2 * block - 1)], 1
    while span < block:
        is_shifted = (start & span).ne(0)
        moved = [either(is_shifted, second, first) for first, second in pairwise(level)]
        level, span = [*map(fold.combined, moved[::2], moved[1::2])], 2 * span
    column = number * block + start
    at = (row * width + column) >> block.bit_length() - 1
    spec = Map((*level[0], at, column < width))
    *total, at, when = spec.params()
    whole, rest = rows * length // block, rows * length % block
    totals = call.temporaries((whole + (1 if rest else 0),), tuple(node.dtype for node in total))
    writing = KernelSpec(spec, from_nodes(total), (Place(at, when),) * len(total))
    call.launch(writing, flat(-(-length // block) * rows), [], call.views(totals))
    # The last block may be shorter, so its total is written again.
    reads = windows(call.views(x), whole * block, rows * length)
    call.launch(
        partials.totalling(fold), flat(rest), reads, windows(call.views(totals), whole, whole + 1)
    )
    return totals
