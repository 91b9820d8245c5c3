"""Joins a kernel spec with the way that its arrays lie in memory, which gives a kernel.

All stride arithmetic is written here, as IR. So a backend knows only contiguous arrays, and arrays
that are read or written at a computed offset.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache, partial, reduce
from itertools import count, product
from typing import Any, NamedTuple, TypeAlias

from parallgo.base import dtypes, trees
from parallgo.base.dtypes import INT64, UINT64, DType
from parallgo.device.layout import View
from parallgo.frontend import values
from parallgo.ir.graph import Node, const, substitute
from parallgo.ir.kernel import Indexing, InnerAxis, Kernel, Slot, Strides, Write
from parallgo.ir.ops import Op
from parallgo.lowering import adjacency
from parallgo.lowering.spec import KernelSpec, Place


class Access(NamedTuple):
    """How a kernel reaches one view. Lengths and strides stay out, so they compile nothing."""

    position: int
    dtype: DType
    indexing: Indexing
    rank: int
    is_range: bool
    # For a table, whether its last axis steps by one, which spares each index a multiplication.
    is_adjacent: bool = False
    # For one of several columns of a narrow array, that array's width.
    step: int | None = None


Accesses: TypeAlias = tuple[Access, ...]

MOST_COLUMNS = 8
_OF_EXTENT = (Op.COLUMNS, Op.LENGTH)


def access(view: View, geometry: list[int]) -> Access:
    """Classifies `view`, and appends the numbers that its offsets will need to `geometry`."""
    unit = 1 if view.is_range else dtypes.storage(view.dtype)[0].itemsize
    runs = [(length, stride // unit) for length, stride in view.runs()]
    *inner, (_, outermost) = runs
    if not inner and abs(outermost) == 1 and not view.is_range:
        indexing = Indexing.FORWARD if outermost > 0 else Indexing.BACKWARD
        return Access(view.position, view.dtype, indexing, 0, False)
    if view.is_range:
        geometry.append(view.offset)
    if inner:
        geometry.append(view.skipped)
    for length, stride in inner:
        # The fields of an `InnerAxis`.
        shift = (length - 1).bit_length()
        geometry += (-(-(1 << 63 + shift) // length), shift, length, stride)
    rank = len(runs) if inner or outermost else 0
    if rank:
        geometry.append(outermost)
    return Access(view.position, view.dtype, Indexing.COMPUTED, rank, view.is_range)


def read_accesses(views: Sequence[View], geometry: list[int]) -> Accesses:
    """Like `access`. The columns of a narrow array, read as a tuple, get code for their width."""
    steps = [_narrow_step(view) for view in views]
    shared = (step if steps.count(step) > 1 else None for step in steps)
    return tuple(access(v, geometry)._replace(step=s) for v, s in zip(views, shared, strict=True))


def _narrow_step(view: View) -> int | None:
    (_, stride), *outer = view.runs()
    size = view.dtype.itemsize
    if outer or view.is_range or len(dtypes.storage(view.dtype)) > 1 or stride <= size:
        return None
    return next((step for step in range(2, MOST_COLUMNS + 1) if stride == step * size), None)


def table_access(view: View, geometry: list[int]) -> Access:
    """Like `access`, for an array that is read or written at a spec's own indices."""
    unit = 1 if view.is_range else dtypes.storage(view.dtype)[0].itemsize
    for length, stride in zip(view.shape, view.strides, strict=True):
        geometry += (length, stride // unit)
    rank, is_adjacent = len(view.shape), view.strides[-1:] == (unit,)
    return Access(view.position, view.dtype, Indexing.COMPUTED, rank, view.is_range, is_adjacent)


def _geometry(numbering: Iterator[int], dtype: DType = INT64) -> Node:
    return Node(Op.SCALAR, dtype, literal=next(numbering))


def _strides(rank: int, numbering: Iterator[int]) -> Strides | None:
    """None for an array that is contiguous, or is one element."""
    skipped = _geometry(numbering) if rank > 1 else const(0, INT64)
    inner = tuple(
        InnerAxis(*(_geometry(numbering, dtype) for dtype in (UINT64, UINT64, INT64, INT64)))
        for _ in range(rank - 1)
    )
    return Strides(skipped, inner, _geometry(numbering)) if rank else None


def _offset(strides: Strides | None) -> Node:
    return strides.offset() if strides else const(0, INT64)


def _offset_of(place: Place, write: Access, numbering: Iterator[int]) -> Node:
    terms = []
    for axis, index in enumerate((place.at, *place.columns), 1):
        _, stride = _geometry(numbering), _geometry(numbering)
        terms.append(index if write.is_adjacent and axis == write.rank else index * stride)
    return reduce(Node.__add__, terms)


def _of_range(position: int, steps: Node) -> Node:
    """The element of a range that lies `steps` steps from its start."""

    def field(name: str) -> Node:
        def wrapped(operands: Sequence[Any]) -> int:
            return int(getattr(operands[position], name) % 2**64)

        return Node(Op.SCALAR, UINT64, literal=wrapped).cast(INT64)

    return field("start") + field("step") * steps


@lru_cache(maxsize=1024)
def lowered(spec: KernelSpec, tables: Accesses, reads: Accesses, writes: Accesses) -> Kernel:
    """The slots are the failure flag, if any, then the parts of each stored array, in order.

    A scalar whose `literal` is an integer is that entry of the launch's geometry, which starts
    with the extent's columns and length.
    """
    numbering = count()
    known: dict[tuple[Op, Any], Node] = {(op, None): _geometry(numbering) for op in _OF_EXTENT}
    slots = [Slot(INT64, Indexing.COMPUTED)] if spec.failures else []
    table_slots: dict[tuple[int, int], int] = {}
    for table in tables:
        for axis, op in product(range(table.rank), (Op.EXTENT, Op.STRIDE)):
            known[op, (table.position, axis)] = _geometry(numbering)
        if table.is_adjacent:
            known[Op.STRIDE, (table.position, table.rank - 1)] = const(1, INT64)
        for part, dtype in enumerate(() if table.is_range else dtypes.storage(table.dtype)):
            table_slots[table.position, part] = len(slots)
            slots.append(Slot(dtype, Indexing.COMPUTED))
    for read in reads:
        if read.is_range:
            steps = _geometry(numbering) + _offset(_strides(read.rank, numbering))
            known[Op.INPUT, (read.position, 0)] = _of_range(read.position, steps)
            continue
        strides = _strides(read.rank, numbering)
        at = (_offset(strides),) if read.indexing is Indexing.COMPUTED else ()
        for part, dtype in enumerate(dtypes.storage(read.dtype)):
            node = Node(Op.GATHER if at else Op.ELEMENT, dtype, at, len(slots))
            known[Op.INPUT, (read.position, part)] = node
            slots.append(Slot(dtype, read.indexing, False, strides, read.step))

    def placed(node: Node) -> Node:
        if node.op is Op.LOOKUP and node.literal not in table_slots:
            return _of_range(node.literal[0], *node.args)
        if node.op is Op.LOOKUP:
            return replace(node, op=Op.GATHER, literal=table_slots[node.literal])
        is_known = node.op in (Op.INPUT, Op.EXTENT, Op.STRIDE, *_OF_EXTENT)
        return known[node.op, node.literal] if is_known else node

    results = trees.leaves(spec.results)
    places = spec.places or (None,) * len(results)
    stores: list[Write] = []
    for result, write, place in zip(results, writes, places, strict=False):
        offset = when = strides = None
        if place and write.rank:
            offset, when = _offset_of(place, write, numbering), place.when
        elif place:
            offset, when = const(0, INT64), place.when
        elif write.indexing is Indexing.COMPUTED:
            offset = _offset(strides := _strides(write.rank, numbering))
        for value in values.to_storage(values.cast(result, write.dtype)):
            is_packed = bool(place and place.is_packed and write.is_adjacent)
            stores.append(Write(len(slots), value, offset, when, is_packed))
            slots.append(Slot(value.dtype, write.indexing, True, strides))
    # Any write that is left is a set operation's count, which its kernel writes itself.
    slots += [Slot(each.dtype, Indexing.COMPUTED, written=True) for each in writes[len(results) :]]
    # In one pass, so that the stores share their common nodes.
    nodes = [node for store in stores for node in (store.value, store.offset, store.when) if node]
    final: dict[Node | None, Any] = dict(zip(nodes, substitute(nodes, placed), strict=True))
    written = tuple(
        w._replace(value=final[w.value], offset=final.get(w.offset), when=final.get(w.when))
        for w in stores
    )
    primitive = spec.primitive.rewritten(partial(substitute, swap=placed))
    return Kernel(adjacency.guarded(primitive, known[Op.COLUMNS, None]), tuple(slots), written)
