"""A map whose lookups walk along their arrays, as in a stencil written with `m[i, j]`.

Finding and checking an offset for each lane costs far more than the read. But over a stretch in
which each index is constant or counts up by one, every integer on the way to an offset is linear.
Those are then computed and checked only at the stretch's two ends, and each lookup is a plain load.
Wherever that guess fails, the ordinary loop runs.
"""

from collections.abc import Iterator
from functools import lru_cache, reduce
from typing import Any, NamedTuple

from parallgo.base.dtypes import BOOL
from parallgo.ir.graph import Node, toposort
from parallgo.ir.kernel import Kernel
from parallgo.ir.ops import Op
from parallgo_cpu import kernels
from parallgo_cpu.memory import I1, I32, I64, Lanes, Value, Variable, numbered
from parallgo_cpu.routine import PACK, Routine, routine

# A larger graph is bound by its arithmetic, and is not worth compiling twice.
_MOST_OPERATIONS = 600
# Each failed guess lengthens the stretch that the ordinary loop takes, up to this.
_LONGEST_BACKOFF = 1 << 15
_WIDTH = 2 * PACK


class _Indexing(NamedTuple):
    lookups: list[Node]
    # The integers and bools that their offsets depend on, in order; and the inputs among those.
    nodes: list[Node]
    inputs: list[Node]


@lru_cache(maxsize=1024)
def indexing_of(kernel: Kernel) -> _Indexing | None:
    """None unless some offset comes from a range, or from the indices of several axes."""
    if Op.LOOP in {node.op for node in kernel.nodes} or kernel.operations > _MOST_OPERATIONS:
        return None

    def is_input(node: Node) -> bool:
        return node.op is Op.ELEMENT or kernel.is_strided_read(node)

    order, simple = toposort(kernel.load, is_input), set[Node]()
    for node in order:
        is_whole = node.dtype == BOOL or (node.dtype.kind in "iu" and node.dtype.itemsize >= 4)
        is_derived = node.op not in (Op.GATHER, Op.CHECK) and simple.issuperset(node.args)
        if is_whole and (node.dtype != BOOL if is_input(node) else is_derived):
            simple.add(node)
    gathers = (node for node in order if node.op is Op.GATHER and not is_input(node))
    lookups = [node for node in gathers if node.args[0] in simple]
    nodes = toposort((node.args[0] for node in lookups), is_input)
    if not any(node.op is Op.MUL for node in nodes):
        return None
    return _Indexing(lookups, nodes, [*filter(is_input, nodes)])


class _Stretch:
    """The indexing's values at the first and the last of `count` elements."""

    def __init__(self, r: Routine, indexing: _Indexing, start: Value, count: Value) -> None:
        self._r, self._indexing, self._start = r, indexing, start
        self._steps = r.plus(count, -1)
        self._first, self._last = (
            {
                node: r.builder.extract_element(value, I32(0))
                for node, value in zip(indexing.nodes, values, strict=True)
            }
            for index in (start, r.builder.add(start, self._steps))
            for values in [r.evaluate(indexing.nodes, Lanes(1, index), [])]
        )

    def is_linear(self) -> Value:
        """Whether the bools are constant and the integers linear, if the inputs are."""
        ends = (*self._indexing.inputs, *(node.args[0] for node in self._indexing.lookups))
        computed = (node for node in self._indexing.nodes if node not in self._indexing.inputs)
        conditions = [each for node in computed for each in self._conditions(node)]
        return reduce(self._r.builder.and_, [*conditions, *map(self._is_steady, ends)])

    def has_linear_inputs(self, index: Value) -> Value:
        """For the block at this index."""
        r, builder, holds = self._r, self._r.builder, self._r.variable(I1(1))
        for node in self._indexing.inputs:
            with builder.if_then(builder.not_(r.is_broadcast(node.literal))):
                (loaded,) = r.evaluate([node], Lanes(_WIDTH, index), [])
                counting = numbered(loaded.type.element, _WIDTH)
                steps = builder.select(self._is_constant(node), loaded.type(None), counting)
                wanted = builder.add(r.splat(self._at(node, index), _WIDTH), steps)
                are_equal = r.all(builder.icmp_signed("==", loaded, wanted))
                holds.set(builder.and_(holds.value, are_equal))
        return holds.value

    def known(self, index: Value) -> dict[Node, Value]:
        """The lookups and the bools, for the block at this index."""
        r, bools = self._r, (node for node in self._indexing.nodes if node.dtype == BOOL)
        known = {node: r.splat(self._first[node], _WIDTH) for node in bools}
        addresses = {node: self._source(node, index) for node in self._indexing.lookups}
        for node, address in addresses.items():
            stored = r.read_contiguous(node.literal, Lanes(_WIDTH), address)
            known[node] = r.from_memory(stored, node.dtype)
        return known

    def _source(self, lookup: Node, index: Value) -> Value:
        r, slot, (offset,) = self._r, lookup.literal, lookup.args
        distance = r.builder.mul(self._at(offset, index), I64(lookup.dtype.itemsize))
        address, buffer = r.builder.add(r.addresses[slot], distance), r.buffer(slot, _WIDTH)
        with r.builder.if_then(is_constant := self._is_constant(offset)):
            same = r.repeated(r.pointer(address, r.slot_type(slot)), _WIDTH)
            r.builder.store(same, r.pointer(buffer, same.type), 1)
        return r.builder.select(is_constant, buffer, address)

    def _at(self, node: Node, index: Value) -> Value:
        builder, first = self._r.builder, self._first[node]
        steps = builder.select(self._is_constant(node), I64(0), builder.sub(index, self._start))
        return builder.add(first, builder.trunc(steps, first.type))

    def _conditions(self, node: Node) -> Iterator[Value]:
        """What makes the node linear, given that its arguments are."""
        builder, integers = self._r.builder, [arg for arg in node.args if arg.dtype != BOOL]
        if not integers or node.op in (Op.ADD, Op.SUB, Op.NEG, Op.BITCAST, Op.SELECT):
            return
        if node.op is Op.MUL:
            yield builder.or_(*map(self._is_constant, node.args))
        elif node.op in (Op.CAST, Op.LT, Op.LE, Op.EQ, Op.NE):
            yield from map(self._is_steady, integers)
            if node.dtype == BOOL:
                yield self._is_constant(node)
            if node.op in (Op.EQ, Op.NE):
                # Otherwise they could be equal in the middle alone.
                orders = (
                    _compare(builder, "<", node.args[0], *(end[arg] for arg in node.args))
                    for end in (self._first, self._last)
                )
                yield builder.icmp_unsigned("==", *orders)
        elif node.op in (Op.DIV, Op.SHR):
            yield from (
                self._is_steady(node.args[0]),
                *map(self._is_constant, (node.args[1], node)),
            )
        elif node.op is Op.REM:
            dividend, divisor = node.args
            yield from (self._is_steady(dividend), self._is_constant(divisor))
            yield _compare(builder, ">=", node, self._first[dividend], self._first[node].type(0))
            yield builder.icmp_unsigned("==", self._rise(node), self._rise(dividend))
        else:
            yield from map(self._is_constant, integers)

    def _rise(self, node: Node) -> Value:
        """Modulo the type's size. The count of steps is odd, so this determines a linear step."""
        return self._r.builder.sub(self._last[node], self._first[node])

    def _is_constant(self, node: Node) -> Value:
        return self._r.builder.icmp_unsigned("==", self._first[node], self._last[node])

    def _is_steady(self, node: Node) -> Value:
        """Whether a linear node is constant or counts up by one, and does not wrap."""
        builder, rise = self._r.builder, self._rise(node)
        counts = builder.icmp_unsigned("==", rise, builder.trunc(self._steps, rise.type))
        grows = _compare(builder, "<", node, self._first[node], self._last[node])
        return builder.or_(self._is_constant(node), builder.and_(counts, grows))


def _compare(builder: Any, relation: str, like: Node, a: Value, b: Value) -> Value:
    return (builder.icmp_signed if like.dtype.kind == "i" else builder.icmp_unsigned)(
        relation, a, b
    )


def along_lookups(module: Any, kernel: Kernel) -> None:
    kernels.in_packs(module, kernel)
    with routine(module, kernel, "run_chunk", 2) as r:
        builder, (first, count) = r.builder, r.args
        position, stop, backoff = r.variable(first), builder.add(first, count), r.variable(I64(0))
        with r.while_below(position, stop):
            start = position.value
            # A stretch lies within one row of each strided array.
            left = reduce(r.least, r.left_in_runs(start), builder.sub(stop, start))
            _longest_stretch(r, position, left)
            with builder.if_else(builder.icmp_signed("==", position.value, start)) as (no, yes):
                with yes:
                    backoff.set(I64(0))
                with no:
                    taken = builder.add(r.least(left, I64(_WIDTH)), backoff.value)
                    position.set(r.least(builder.add(start, taken), stop))
                    r.call("in_packs", start, position.value)
                    longer = builder.mul(r.plus(backoff.value, _WIDTH), I64(8))
                    backoff.set(r.least(longer, I64(_LONGEST_BACKOFF)))


def _longest_stretch(r: Routine, position: Variable, most: Value) -> None:
    """Halves the count until a stretch is linear, and then runs it."""
    builder, indexing, start = r.builder, indexing_of(r.kernel), position.value
    assert indexing
    count = r.variable(builder.and_(r.least(most, I64(1 << 30)), I64(-_WIDTH)))
    with r.loop(lambda: r.nonzero(count.value)):
        stretch, stop = _Stretch(r, indexing, start, count.value), builder.add(start, count.value)
        count.set(builder.and_(builder.lshr(count.value, I64(1)), I64(-_WIDTH)))
        with builder.if_then(stretch.is_linear()):
            count.set(I64(0))
            end = r.variable(stop)
            with (
                r.loop(lambda: builder.icmp_signed("<", position.value, end.value)),
                builder.if_else(stretch.has_linear_inputs(index := position.value)) as (yes, no),
            ):
                with yes:
                    lanes = Lanes(_WIDTH, index)
                    r.store(index, r.evaluate(r.kernel.load, lanes, [], given=stretch.known(index)))
                    position.set(r.plus(index, _WIDTH))
                with no:
                    end.set(index)
