"""A map whose lookups walk along their arrays, as in a stencil written with `m[i, j]`.

Finding and checking an offset for each lane costs far more than the read. But while each index is
constant or counts up by one, every integer on the way to an offset is linear, until some comparison
flips or some quotient changes. Over such a stretch the offsets are computed and checked once, and
each lookup is a plain load. The ordinary loop takes what is left between the stretches.
"""

from collections.abc import Iterator
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from parallgo.base.dtypes import BOOL
from parallgo.ir.graph import Node, toposort
from parallgo.ir.kernel import Kernel
from parallgo.ir.ops import Op
from parallgo_cpu import kernels
from parallgo_cpu.memory import I1, I32, I64, Lanes, Value, Variable, numbered
from parallgo_cpu.routine import PACK, Routine, routine

# A larger graph is bound by its arithmetic, and is not worth compiling twice.
_MOST_OPERATIONS = 1000
# Each time that no stretch is found lengthens what the ordinary loop takes, up to this.
_LONGEST_BACKOFF = 1 << 15
_NO_LIMIT = I64(-1)
_COMPARISONS = (Op.LT, Op.LE, Op.EQ, Op.NE)
_ALWAYS_LINEAR = (Op.ADD, Op.SUB, Op.NEG, Op.BITCAST, Op.SELECT)


class _LinearLookups(NamedTuple):
    lookups: list[Node]
    # The integers and bools that their offsets depend on, in order; and the inputs among those.
    nodes: list[Node]
    inputs: list[Node]

    @property
    def width(self) -> int:
        """The lanes of a block. Those of many lookups would not fit in the registers."""
        return 2 * PACK if len(self.lookups) <= 8 else PACK


def linear_lookups(kernel: Kernel) -> _LinearLookups | None:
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

    def is_leaf(node: Node) -> bool:
        return is_input(node) or _is_quotient(node)

    nodes = toposort((node.args[0] for node in lookups), is_leaf)
    if not any(node.op is Op.MUL for node in nodes):
        return None
    guards = _guards([node for node in order if node in simple], nodes)
    nodes = toposort((*nodes, *guards), is_leaf)
    return _LinearLookups(lookups, nodes, [*filter(is_input, nodes)])


def _guards(simple: list[Node], followed: list[Node]) -> list[Node]:
    """Other tests of those nodes, as in `x[i - 1] if i > 0 else 0`. A stretch fixes them too."""
    fixed, guards = set[Node](), list[Node]()
    known = set(followed)
    for node in simple:
        if node.op in (Op.CONST, Op.SCALAR) or (node.args and fixed.issuperset(node.args)):
            fixed.add(node)
        is_test = node.op in _COMPARISONS or all(arg.dtype == BOOL for arg in node.args)
        if node.dtype == BOOL and is_test and all(a in known or a in fixed for a in node.args):
            known.add(node)
            guards.append(node)
    return guards


def _is_quotient(node: Node) -> bool:
    """Whether it is an `InnerAxis.quotient`, which a range with several axes has."""
    return _nests(node, Op.CAST, Op.SHR, Op.MULHI) and node.args[0].args[1].op is Op.SCALAR


def _is_within_axis(node: Node) -> bool:
    """Whether it is the remainder of such a quotient: `index - quotient * length`."""
    return node.op is Op.SUB and node.args[1].op is Op.MUL and _is_quotient(node.args[1].args[0])


def _nests(node: Node, op: Op, *inner: Op) -> bool:
    return node.op is op and (not inner or _nests(node.args[0], *inner))


class _LinearStretch:
    """The offsets from `start` on, extrapolated from the first two elements."""

    def __init__(self, r: Routine, linear: _LinearLookups, start: Value) -> None:
        self._r, self._linear, self._start = r, linear, start
        builder, nodes, self._width = r.builder, linear.nodes, linear.width
        firsts, seconds = (
            [builder.extract_element(x, I32(0)) for x in r.evaluate(nodes, Lanes(1, index), [])]
            for index in (start, r.plus(start, 1))
        )
        self._first = dict(zip(nodes, firsts, strict=True))
        self._step = dict(zip(nodes, map(builder.sub, seconds, firsts), strict=True))

    def length(self, most: Value) -> Value:
        """How long the bools stay constant and the integers linear, if the inputs do."""
        lookups, nodes, inputs = self._linear
        limits = [limit for node in nodes if node not in inputs for limit in self._limits(node)]
        limits += map(self._steps_before_wrap, (*inputs, *(node.args[0] for node in lookups)))
        return reduce(partial(self._r.intrinsic, "llvm.umin.i64", I64), limits, most)

    def has_linear_inputs(self, index: Value) -> Value:
        """For the block at this index."""
        r, builder, holds = self._r, self._r.builder, self._r.variable(I1(1))
        for node in self._linear.inputs:
            with builder.if_then(builder.not_(r.is_broadcast(node.literal))):
                (loaded,) = r.evaluate([node], Lanes(self._width, index), [])
                are_equal = r.all(builder.icmp_signed("==", loaded, self._lanes(node, index)))
                holds.set(builder.and_(holds.value, are_equal))
        return holds.value

    def known(self, index: Value) -> dict[Node, Value]:
        """The lookups, the bools and what takes a division, for the block at this index."""
        r, bools = self._r, (node for node in self._linear.nodes if node.dtype == BOOL)
        known = {node: r.splat(self._first[node], self._width) for node in bools}
        divided = (node for node in self._linear.nodes if node.op in (Op.DIV, Op.REM))
        known |= {node: self._lanes(node, index) for node in divided}
        addresses = {node: self._source(node, index) for node in self._linear.lookups}
        for node, address in addresses.items():
            stored = r.read_contiguous(node.literal, Lanes(self._width), address)
            known[node] = r.from_memory(stored, node.dtype)
        return known

    def _source(self, lookup: Node, index: Value) -> Value:
        r, slot, (offset,) = self._r, lookup.literal, lookup.args
        distance = r.builder.mul(self._at(offset, index), I64(lookup.dtype.itemsize))
        address, buffer = r.builder.add(r.addresses[slot], distance), r.buffer(slot, self._width)
        with r.builder.if_then(is_constant := self._is_constant(offset)):
            same = r.repeated(r.pointer(address, r.slot_type(slot)), self._width)
            r.builder.store(same, r.pointer(buffer, same.type), 1)
        return r.builder.select(is_constant, buffer, address)

    def _lanes(self, node: Node, index: Value) -> Value:
        """A block of a node that is constant or counts up."""
        r, counting = self._r, numbered(self._first[node].type, self._width)
        steps = r.builder.select(self._is_constant(node), counting.type(None), counting)
        return r.builder.add(r.splat(self._at(node, index), self._width), steps)

    def _at(self, node: Node, index: Value) -> Value:
        builder, first = self._r.builder, self._first[node]
        steps = builder.select(self._is_constant(node), I64(0), builder.sub(index, self._start))
        return builder.add(first, builder.trunc(steps, first.type))

    def _limits(self, node: Node) -> Iterator[Value]:
        """For how many elements the node is linear, given that its arguments are."""
        builder, integers = self._r.builder, [arg for arg in node.args if arg.dtype != BOOL]
        if _is_within_axis(node):
            # This keeps the quotient constant too.
            left = builder.sub(self._first[node.args[1].args[1]], self._first[node])
            yield self._unless_constant(node.args[0], left)
        if not integers or node.op in _ALWAYS_LINEAR or _is_quotient(node):
            return
        if node.op is Op.MUL:
            yield _only_if(builder, builder.or_(*map(self._is_constant, integers)))
        elif node.op in (Op.CAST, *_COMPARISONS):
            yield from map(self._steps_before_wrap, integers)
            if node.op is not Op.CAST:
                # Equal operands limit the stretch only if the next step changes the result.
                a, b = integers
                yield self._steps_before_flip(a, b, ">" if node.op is Op.LT else ">=")
                yield self._steps_before_flip(b, a, ">" if node.op is Op.LE else ">=")
        elif node.op in (Op.DIV, Op.REM, Op.SHR):
            yield self._steps_before_wrap(node.args[0])
            yield _only_if(builder, self._is_constant(node.args[1]))
            yield self._steps_before_next_quotient(node)
        else:
            yield from (_only_if(builder, self._is_constant(arg)) for arg in integers)

    def _steps_before_wrap(self, node: Node) -> Value:
        """For how many elements a linear node is constant, or counts up by one without wrapping."""
        builder, step = self._r.builder, self._step[node]
        room = builder.sub(step.type(int(np.iinfo(node.dtype).max)), self._first[node])
        counts = builder.icmp_unsigned("==", step, step.type(1))
        return self._unless_constant(node, builder.select(counts, room, step.type(0)))

    def _steps_before_flip(self, node: Node, other: Node, relation: str) -> Value:
        builder, pair = self._r.builder, (self._first[other], self._first[node])
        compare = builder.icmp_signed if node.dtype.kind == "i" else builder.icmp_unsigned
        approaches = builder.and_(self._is_constant(other), compare(relation, *pair))
        return builder.select(
            approaches, self._unless_constant(node, builder.sub(*pair)), _NO_LIMIT
        )

    def _steps_before_next_quotient(self, node: Node) -> Value:
        builder, (dividend, divisor) = self._r.builder, (self._first[arg] for arg in node.args)
        zero, one = dividend.type(0), dividend.type(1)
        if node.op is Op.SHR:
            divisor = builder.shl(one, divisor)
            remainder = builder.and_(dividend, builder.sub(divisor, one))
        else:
            remainder = builder.urem(dividend, divisor)
        are_positive = builder.icmp_signed(">=", builder.or_(dividend, divisor), zero)
        left = builder.select(are_positive, builder.sub(divisor, remainder), zero)
        return self._unless_constant(node.args[0], left)

    def _unless_constant(self, node: Node, limit: Value) -> Value:
        builder = self._r.builder
        return builder.select(self._is_constant(node), _NO_LIMIT, builder.zext(limit, I64))

    def _is_constant(self, node: Node) -> Value:
        return self._r.builder.icmp_unsigned("==", self._step[node], self._step[node].type(0))


def _only_if(builder: Any, condition: Value) -> Value:
    return builder.select(condition, _NO_LIMIT, I64(0))


def along_lookups(module: Any, kernel: Kernel) -> None:
    linear = linear_lookups(kernel)
    assert linear
    kernels.in_packs(module, kernel)
    with routine(module, kernel, "run_chunk", 2) as r:
        builder, (first, count) = r.builder, r.args
        position, stop, backoff = r.variable(first), builder.add(first, count), r.variable(I64(0))
        with r.while_below(position, stop):
            start = position.value
            # A stretch lies within one row of each strided array.
            length = r.variable(reduce(r.least, r.left_in_runs(start), builder.sub(stop, start)))
            with builder.if_then(builder.icmp_signed(">=", length.value, I64(linear.width))):
                _run_stretch(r, linear, position, length)
            rest = builder.sub(builder.add(start, length.value), position.value)
            has_failed = builder.icmp_signed("==", position.value, start)
            longer = r.least(
                r.plus(builder.mul(backoff.value, I64(8)), PACK), I64(_LONGEST_BACKOFF)
            )
            backoff.set(builder.select(has_failed, longer, I64(0)))
            end = builder.add(
                position.value, builder.add(r.least(rest, I64(linear.width)), backoff.value)
            )
            r.call("in_packs", position.value, end := r.least(end, stop))
            position.set(end)


def _run_stretch(r: Routine, linear: _LinearLookups, position: Variable, length: Variable) -> None:
    """Cuts `length` to that of the stretch, and runs its whole blocks while the inputs allow."""
    builder, stretch = r.builder, _LinearStretch(r, linear, position.value)
    length.set(stretch.length(length.value))
    stop = r.variable(builder.add(position.value, length.value))
    with (
        r.loop(lambda: builder.icmp_signed("<=", r.plus(position.value, linear.width), stop.value)),
        builder.if_else(stretch.has_linear_inputs(index := position.value)) as (yes, no),
    ):
        with yes:
            given = stretch.known(index)
            r.store(index, r.evaluate(r.kernel.load, Lanes(linear.width, index), [], given=given))
            position.set(r.plus(index, linear.width))
        with no:
            stop.set(index)
