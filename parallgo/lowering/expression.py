"""Input expressions: what an algorithm reads, whether it is in memory or computed on the way.

An input is a `Source` (an array, a range or a number), a tuple of inputs, or a function `Mapped`
over inputs. Each has `types_of`, an `element_of` at the launch's own index, and an `element_at` any
other. Its shape is `Call.shape`, and is kept out of it, since no kernel depends on a shape.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from operator import itemgetter
from typing import Any, TypeAlias

import numpy as np

from parallgo.base import dtypes, trees
from parallgo.base.dtypes import INT64, DType
from parallgo.base.errors import OperatorError
from parallgo.base.trees import Tree
from parallgo.frontend import values
from parallgo.frontend.capture import Signature
from parallgo.frontend.elements import Element, WeakElement, members, stored, with_members
from parallgo.frontend.host import Host
from parallgo.frontend.stages import composed
from parallgo.frontend.tables import Table
from parallgo.frontend.tracer import trace
from parallgo.frontend.values import Number, Strong
from parallgo.ir.graph import Node, Nodes, substitute
from parallgo.ir.ops import Op


@dataclass(frozen=True)
class Source:
    """The array, range or number at this position among the call's values."""

    position: int
    # A dtype, or the type of a Python number.
    type: DType | type
    # None for a number.
    ndim: int | None = None

    @property
    def dtype(self) -> DType:
        return np.dtype(self.type)

    @property
    def table(self) -> Table:
        """The array, to be read at any indices."""
        return Table(self.position, self.dtype, self.ndim or 0)

    def element(self) -> Number:
        if not isinstance(self.type, np.dtype):
            return Host(self.type, itemgetter(self.position))
        if self.ndim is None:
            return values.passed_scalar(self.type, itemgetter(self.position))
        parts = enumerate(dtypes.storage(self.type))
        nodes = [Node(Op.INPUT, dtype, literal=(self.position, part)) for part, dtype in parts]
        return values.from_storage(self.type, nodes)

    def at(self, *indices: Node) -> Strong:
        """The element at indices that are known to be in range."""
        return self.table.inside(indices)

    def node(self, index: Node | None = None) -> Node:
        """The element of a real type as one node: at `index`, or else at the launch's own."""
        return values.stored(self.element() if index is None else self.at(index)).node

    def integer(self, index: Node | None = None) -> Node:
        """The same, as int64."""
        return values.cast(self.element() if index is None else self.at(index), INT64).node


@dataclass(frozen=True)
class Mapped:
    """`function` of the elements of `inputs`, which broadcast together. It is never stored."""

    function: Signature
    inputs: tuple[Input, ...]
    captured: tuple[Source, ...] = ()


Input: TypeAlias = Tree[Source | Mapped]
# Gives a function's result NumPy's types. It is a key of the cache of traces.
Convert: TypeAlias = Callable[[WeakElement], Element]


def input_leaves(x: Input) -> list[Source | Mapped]:
    return trees.leaves(x)


def sources(x: Tree[Source | Mapped | None]) -> list[Source]:
    """Those that are read element by element, which leaves out what functions capture."""
    found: list[Source] = []
    for leaf in filter(None, trees.leaves(x)):
        found += sources(leaf.inputs) if isinstance(leaf, Mapped) else [leaf]
    return found


def weak_element_of(x: Input) -> WeakElement:
    """Like `element_of`, but a Python number stays one, and so takes the type of what it meets."""
    _require_given(trees.leaves(x))
    return trees.mapped(lambda each: applied(each) if type(each) is Mapped else each.element(), x)


def element_of(x: Input) -> Element:
    return stored(weak_element_of(x))


def element_at(x: Input, index: Node | Nodes) -> Element:
    """At an index that is known to be in range: a node for each dimension, or one."""
    element = element_of(x)
    return with_members(element, moved_to(index, members(element), sources(x)))


def integer_of(x: Input) -> Node:
    """The element, which is no tuple, as int64."""
    number: Any = weak_element_of(x)
    return values.cast(number, INT64).node


def types_of(x: Input) -> Tree[DType]:
    return trees.mapped(values.dtype_of, weak_element_of(x))


def applied(x: Mapped, convert: Convert = stored, **options: Any) -> Element:
    """The function's result. Mapped inputs are traced with it, so that their checks come first."""
    function, inputs, captured = composed(_in_order(x))
    _require_given(inputs)
    return _traced(function, inputs, captured, convert, **options)


def _in_order(x: Mapped) -> list[Mapped]:
    inner = (each for each in trees.leaves(x.inputs) if type(each) is Mapped)
    return [*(step for each in inner for step in _in_order(each)), x]


@lru_cache(maxsize=1024)
def _traced(
    function: Signature,
    inputs: tuple[Source, ...],
    captured: tuple[Source, ...],
    convert: Convert,
    **options: Any,
) -> Element:
    """Tracing is the slow part of planning, so it is done once."""
    arguments = [source.element() for source in inputs]
    result: Element = trace(function, as_captured(captured), arguments, convert, **options)
    return result


def _require_given(inputs: Sequence[object]) -> None:
    if None in inputs:
        raise TypeError("None was given where an array or a number is needed")


def as_captured(captured: Sequence[Source]) -> list[Number | Table]:
    """The values that a function captures. It indexes the arrays among them itself."""
    if not all(type(each) is Source for each in captured):
        raise OperatorError("a function cannot capture a Lazy; pass it as an input, or copy it")
    return [s.element() if s.ndim is None else s.table if s.ndim else s.at() for s in captured]


def moved_to(index: Node | Nodes, nodes: Iterable[Node], inputs: Iterable[Source]) -> Nodes:
    """The same graph, which reads these inputs at `index`: a node for each dimension, or one."""
    indices = (index,) if isinstance(index, Node) else index
    positions = {source.position for source in inputs}

    def looked_up(node: Node) -> Node:
        if node.op is not Op.INPUT or node.literal[0] not in positions:
            return node
        offset = Table(node.literal[0], node.dtype, len(indices)).offset(indices)
        return Node(Op.LOOKUP, node.dtype, (offset,), node.literal)

    return substitute(nodes, looked_up)
