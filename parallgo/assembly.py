"""Joins a formula with the way its arrays lie in memory, which gives a kernel.

All stride arithmetic is written here, in the typed form, so a backend only knows arrays that are
streamed and arrays that are read at a computed offset.
"""

from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from parallgo import dtypes, trees
from parallgo.backend import Program, Runtime
from parallgo.dtypes import INT64, UINT64, DType
from parallgo.formula import Formula
from parallgo.kernel import Kernel, Slot, Step, Write
from parallgo.layout import View
from parallgo.operators import values
from parallgo.operators.graph import INDEX, Node, const, substitute


class Access(NamedTuple):
    """How a kernel reaches one view. Lengths and strides stay out, so they compile nothing."""

    position: int
    dtype: DType
    step: Step
    rank: int
    counted: bool


def access(view: View, geometry: list[int]) -> Access:
    """Classifies `view`, and appends the numbers that its offsets will need to `geometry`."""
    unit = 1 if view.counted else dtypes.storage(view.dtype)[0].itemsize
    runs = [(length, stride // unit) for length, stride in view.runs()]
    *inner, (_, outermost) = runs
    if not inner and abs(outermost) == 1 and not view.counted:
        return Access(view.position, view.dtype, Step(outermost), 0, False)
    if view.counted:
        geometry.append(view.offset)
    for length, stride in inner:
        # index // length is mulhi(2 * index, multiplier) >> shift, for any index below 2**63.
        shift = (length - 1).bit_length()
        geometry += (-(-(1 << 63 + shift) // length), shift, length, stride)
    rank = len(runs) if inner or outermost else 0
    if rank:
        geometry.append(outermost)
    return Access(view.position, view.dtype, Step.COMPUTED, rank, view.counted)


def _geometry(numbering: Iterator[int], dtype: DType = INT64) -> Node:
    return Node("scalar", dtype, literal=next(numbering))


def _offset(rank: int, numbering: Iterator[int]) -> Node:
    index, offset = INDEX, const(0, INT64)
    for _ in range(rank - 1):
        scaled = (index.cast(UINT64) << 1).apply("mulhi", _geometry(numbering, UINT64))
        outer = (scaled >> _geometry(numbering, UINT64)).cast(INT64)
        offset += (index - outer * _geometry(numbering)) * _geometry(numbering)
        index = outer
    return offset + index * _geometry(numbering) if rank else offset


def _counted(read: Access, numbering: Iterator[int]) -> Node:
    def field(name: str) -> Node:
        def wrapped(operands: Sequence[Any]) -> int:
            return int(getattr(operands[read.position], name) % 2**64)

        return Node("scalar", UINT64, literal=wrapped).cast(INT64)

    return field("start") + field("step") * (_geometry(numbering) + _offset(read.rank, numbering))


def assemble(formula: Formula, reads: Sequence[Access], writes: Sequence[Access]) -> Kernel:
    """The slots are the parts of each stored array among `reads`, then those of `writes`.

    A scalar whose `literal` is an integer is that entry of the launch's geometry.
    """
    numbering = count()
    slots: list[Slot] = []
    inputs: dict[tuple[int, int], Node] = {}
    for read in reads:
        if read.counted:
            inputs[read.position, 0] = _counted(read, numbering)
            continue
        at = (_offset(read.rank, numbering),) if read.step is Step.COMPUTED else ()
        for part, dtype in enumerate(dtypes.storage(read.dtype)):
            inputs[read.position, part] = Node("gather" if at else "element", dtype, at, len(slots))
            slots.append(Slot(dtype, read.step))

    def resolved(nodes: Sequence[Node]) -> tuple[Node, ...]:
        return substitute(nodes, lambda node: inputs[node.literal] if node.op == "input" else node)

    stores = []
    for result, write in zip(trees.leaves(formula.results), writes, strict=True):
        offset = _offset(write.rank, numbering) if write.step is Step.COMPUTED else None
        for value in resolved(values.to_storage(values.cast(result, write.dtype))):
            stores.append(Write(len(slots), value, offset))
            slots.append(Slot(value.dtype, write.step, written=True))
    load, combine = resolved(formula.load), formula.combine
    return Kernel(formula.primitive, tuple(slots), load, combine, tuple(stores), formula.order)


@lru_cache(maxsize=4096)
def compiled(
    runtime: Runtime, formula: Formula, reads: tuple[Access, ...], writes: tuple[Access, ...]
) -> tuple[Kernel, Program]:
    kernel = assemble(formula, reads, writes)
    return kernel, runtime.compile(kernel)
