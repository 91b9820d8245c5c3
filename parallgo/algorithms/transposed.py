"""A reduce in the fixed order, of an array whose memory lies in another order.

Neighbours in the tree of `m.T` lie a row of `m` apart. But if a power of two divides the last axis,
each block of that many neighbours is a whole subtree. One launch totals those blocks down the
columns of `m`, which reads its memory in order. Only their few totals are then read out of order.
"""

from dataclasses import replace

from parallgo.algorithms.lines import Lines, leading_strides, lines_of
from parallgo.base import trees
from parallgo.device.layout import View
from parallgo.frontend.elements import members
from parallgo.ir.graph import INDEX
from parallgo.lowering import partials
from parallgo.lowering.expression import Input, element_of
from parallgo.lowering.spec import KernelSpec
from parallgo.planning.call import Call

# With less, a second launch costs more than it saves.
LEAST_SIZE, LEAST_BLOCK = 1 << 15, 4


def reduce_blocks(
    call: Call, spec: KernelSpec, x: Input, lines: Lines
) -> tuple[KernelSpec, Input, Lines]:
    """Totals the blocks, if that gains. Gives the reduce that is left to do."""
    if len(lines.along) < 2 or lines.columns or lines.extent.size < LEAST_SIZE:
        return spec, x, lines
    strides, (*others, last) = leading_strides(lines.shape, call.views(x)), lines.along
    is_transposed = any(0 < abs(strides[k]) < abs(strides[last]) for k in others)
    if not is_transposed or INDEX in spec.nodes:
        return spec, x, lines
    block, totalling = lines.shape[last] & -lines.shape[last], partials.totalling(spec.fold)
    nbytes = lines.extent.size // block * sum(node.dtype.itemsize for node in spec.load)
    if block < LEAST_BLOCK or not call.has_room_for(nbytes):
        return spec, x, lines

    reads = [_in_blocks(view, last, block) for view in call.broadcast(x, lines.shape)]
    blocks = lines_of(reads[0].shape, -1, reads)
    shape, order = blocks.reduced_shape, blocks.reduced_order
    if not call.schedule.takes_columns(totalling, blocks.extent, blocks.of_elements(reads)):
        return spec, x, lines
    totals = trees.mapped(
        lambda dtype: call.readable(call.builder.array(shape, dtype, order)), totalling.dtypes
    )
    writes = blocks.of_lines(call.views(totals))
    call.launch(totalling, blocks.extent, blocks.of_elements(reads), writes)
    rest = replace(spec, primitive=replace(spec.fold, load=members(element_of(totals))))
    return rest, totals, replace(lines, shape=shape)


def _in_blocks(view: View, axis: int, block: int) -> View:
    """The view with `axis` counting blocks, and a new last axis within each."""
    shape, strides = list(view.shape), list(view.strides)
    shape[axis], strides[axis] = shape[axis] // block, strides[axis] * block
    return view._replace(shape=(*shape, block), strides=(*strides, view.strides[axis]))
