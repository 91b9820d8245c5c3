"""The fixed orders on the CPU: across the lanes of a block, and over a stack of subtrees."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from llvmlite import ir

from parallgo.ir.graph import toposort
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Order
from parallgo_cpu.memory import I1, I32, I64, Elements, Value
from parallgo_cpu.routine import Routine

# One subtree for each bit of an index.
DEEPEST = 48


def _width(x: Elements) -> int:
    return int(x[0].type.count)


def _lanes(r: Routine, x: Elements, lanes: Iterable[int], more: Elements | None = None) -> Elements:
    picks = list(lanes)
    is_one_lane = len(picks) == 1 and more is None
    if is_one_lane and any(node.op is Op.SELECT for node in toposort(r.kernel.fold.combine)):
        return [_fenced_lane(r, member, picks[0]) for member in x]
    return [r.shuffle(a, picks, b) for a, b in zip(x, more or x, strict=True)]


def _fenced_lane(r: Routine, vector: Value, lane: int) -> Value:
    """LLVM 22 aborts if it moves a shuffle into one lane up to a select. This hides the shuffle."""
    builder, number = r.builder, r.builder.extract_element(vector, I32(lane))
    kind = number.type
    # The fence makes no instruction, but takes only floats.
    bits = ir.IntType(int(kind.intrinsic_name[1:]))
    word, real = (I64, ir.DoubleType()) if bits.width == 64 else (I32, ir.FloatType())
    number = builder.bitcast(builder.zext(builder.bitcast(number, bits), word), real)
    number = r.intrinsic(f"llvm.arithmetic.fence.{real.intrinsic_name}", real, number)
    return r.splat(builder.bitcast(builder.trunc(builder.bitcast(number, word), bits), kind), 1)


def _blend(r: Routine, x: Elements, y: Elements, from_y: Iterable[bool]) -> Elements:
    return _lanes(r, x, (k + _width(x) if taken else k for k, taken in enumerate(from_y)), y)


def block_total(r: Routine, x: Elements) -> Elements:
    """The balanced tree over the lanes."""
    if r.kernel.fold.order is not Order.FREE:
        return block_totals(r, x, 1)
    while (half := _width(x) // 2) > 0:
        x = r.combine(_lanes(r, x, range(half)), _lanes(r, x, range(half, 2 * half)))
    return x


def block_totals(r: Routine, x: Elements, rows: int, count: Value = None) -> Elements:
    """The balanced tree over each of `rows` equal parts of the lanes, or over its first `count`."""
    # Which subtree each lane holds. Shuffles within 16 bytes are the cheap ones, so pairs are
    # taken from the same 16 bytes of neighbouring registers, and the lanes drift out of order.
    held, length, span = list(range(_width(x))), _width(x) // rows, 1
    half = max(16 // max(member.itemsize for member in r.kernel.members), 2)
    while span < length:
        lane_of = {subtree: lane for lane, subtree in enumerate(held)}
        left = sorted(
            (lane for lane, subtree in enumerate(held) if subtree % 2 == 0),
            key=lambda lane: (lane // (4 * half), lane // half % 2, lane),
        )
        right = [lane_of[held[lane] + 1] for lane in left]
        lefts = _lanes(r, x, left)
        x = r.combine(lefts, _lanes(r, x, right))
        if count is not None:
            starts = ir.VectorType(I32, len(right))([held[lane] * span % length for lane in right])
            x = chosen(r, r.below(starts, count), x, lefts)
        held, span = [held[lane] // 2 for lane in left], 2 * span
    return x if held == sorted(held) else _lanes(r, x, map(held.index, range(rows)))


def concatenated(r: Routine, parts: list[Elements]) -> Elements:
    """The lanes of a power of two of equal parts, in order."""
    while len(parts) > 1:
        pairs = zip(parts[::2], parts[1::2], strict=True)
        parts = [_lanes(r, a, range(2 * _width(a)), b) for a, b in pairs]
    return parts[0]


def partial_total(r: Routine, x: Elements, count: Value) -> Elements:
    """The balanced tree over the first `count` lanes."""
    lanes, span = range(_width(x)), 1
    while span < len(lanes):
        siblings = [k | span for k in lanes]
        exists = r.below(ir.VectorType(I32, len(lanes))(siblings), count)
        x = chosen(r, exists, r.combine(x, _lanes(r, x, siblings)), x)
        span *= 2
    return _lanes(r, x, [0])


def chosen(r: Routine, condition: Value, yes: Elements, no: Elements) -> Elements:
    return [r.builder.select(condition, *pair) for pair in zip(yes, no, strict=True)]


def sums_within(r: Routine, x: Elements) -> Elements:
    """A Sklansky scan of the lanes: each right half is combined with its left's last value."""
    lanes, span = range(_width(x)), 1
    while span < len(lanes):
        lefts = _lanes(r, x, (k & -2 * span | span - 1 for k in lanes))
        x = _blend(r, x, r.combine(lefts, x), (bool(k & span) for k in lanes))
        span *= 2
    return x


def _after(r: Routine, prefixes: Elements, present: Value, x: Elements) -> Elements:
    """`prefixes` combined with `x`, where the first lane has a prefix only if `present`."""
    combined = r.combine(prefixes, x)
    bare = _blend(r, combined, x, (k == 0 for k in range(_width(x))))
    return chosen(r, present, combined, bare)


def _prefixes(r: Routine, x: Elements, prefix: Elements, present: Value) -> tuple[Elements, ...]:
    """What precedes each lane, as the left fold of the subtrees before it; and the total."""
    width = _width(x)
    if width == 1:
        return prefix, x
    left, right = _lanes(r, x, range(0, width, 2)), _lanes(r, x, range(1, width, 2))
    before_pairs, total = _prefixes(r, r.combine(left, right), prefix, present)
    before_right = _after(r, before_pairs, present, left)
    interleaved = (k // 2 + k % 2 * width // 2 for k in range(width))
    return _lanes(r, before_pairs, interleaved, before_right), total


def scan_after(r: Routine, prefix: Elements, present: Value, x: Elements) -> tuple[Elements, ...]:
    """A Blelloch scan of the lanes, after `prefix` if it is `present`; and their total."""
    before, total = _prefixes(r, x, prefix, present)
    return _after(r, before, present, x), total


def scan_alone(r: Routine, x: Elements) -> Elements:
    if r.kernel.fold.order is Order.TREE:
        return scan_after(r, _lanes(r, x, [0]), I1(0), x)[0]
    return sums_within(r, x)


@contextmanager
def earlier_subtrees(r: Routine, chunk: Value) -> Iterator[Value]:
    """Each set bit of a chunk's number is a subtree before it. Gives the last chunk of each."""
    builder, covered = r.builder, r.variable(I64(0))
    with r.while_below(covered, chunk):
        zeros = builder.ctlz(builder.sub(chunk, covered.value), I1(0))
        covered.set(builder.add(covered.value, builder.lshr(I64(-(2**63)), zeros)))
        yield builder.sub(covered.value, I64(1))


class Stack:
    """The totals of the whole subtrees before the current position, largest first."""

    def __init__(self, routine: Routine, is_folded: bool = False) -> None:
        self.r = routine
        self.totals = routine.reserve(routine.element_type, DEEPEST)
        self.depth = routine.variable(I64(0))
        # For a scan in the tree order, the fold of the totals up to each.
        self.folds = routine.reserve(routine.element_type, DEEPEST) if is_folded else None

    def at(self, level: Value, width: int = 1) -> Elements:
        return self.r.read(self.r.builder.gep(self.totals, [level]), width)

    def put(self, level: Value, total: Elements) -> None:
        self.r.write(self.r.builder.gep(self.totals, [level]), total)

    def _below(self, level: Value) -> Value:
        return self.r.builder.sub(level, I64(1))

    def push(self, total: Elements, siblings: Value) -> None:
        """Adds a subtree. It joins one on the stack for each trailing 1 bit of `siblings`."""
        r, builder = self.r, self.r.builder
        if r.kernel.fold.order is Order.FREE:
            siblings = self.depth.value
        joined, pending = r.variable(*total), r.variable(siblings)
        with r.loop(lambda: r.nonzero(builder.and_(pending.value, I64(1)))):
            self.depth.set(self._below(self.depth.value))
            joined.set(*r.combine(self.at(self.depth.value), joined.values))
            pending.set(builder.lshr(pending.value, I64(1)))
        self.put(self.depth.value, joined.values)
        if self.folds:
            with builder.if_then(r.nonzero(self.depth.value)):
                joined.set(*r.combine(self._fold(), joined.values))
            r.write(builder.gep(self.folds, [self.depth.value]), joined.values)
        self.depth.set(r.plus(self.depth.value, 1))

    def added_to(self, *blocks: Elements) -> list[Elements]:
        """Each block with each subtree combined in from the left, smallest first."""
        r = self.r
        results, level = [r.variable(*x) for x in blocks], r.variable(self.depth.value)
        with r.loop(lambda: r.nonzero(level.value)):
            level.set(self._below(level.value))
            subtree = self.at(level.value, _width(blocks[0]))
            for result in results:
                result.set(*r.combine(subtree, result.values))
        return [result.values for result in results]

    def pop_total(self) -> Elements:
        self.depth.set(self._below(self.depth.value))
        return self.added_to(self.at(self.depth.value))[0]

    def scan(self, x: Elements, siblings: Value) -> Elements:
        """The prefixes that end in the block `x`, whose total is then pushed."""
        r = self.r
        if r.kernel.fold.order is Order.TREE:
            prefix, present = r.variable(*_lanes(r, x, [0])), r.nonzero(self.depth.value)
            with r.builder.if_then(present):
                prefix.set(*self._fold())
            scanned, total = scan_after(r, prefix.values, present, x)
        else:
            within = sums_within(r, x)
            scanned, total = self.added_to(within)[0], _lanes(r, within, [_width(x) - 1])
        self.push(total, siblings)
        return scanned

    def _fold(self) -> Elements:
        return self.r.read(self.r.builder.gep(self.folds, [self._below(self.depth.value)]))

    def left_fold(self, if_empty: Elements) -> Elements:
        r = self.r
        prefix, level = r.variable(*if_empty), r.variable(I64(1))
        with r.builder.if_then(r.nonzero(self.depth.value)):
            prefix.set(*self.at(I64(0)))
            with r.blocks(level, self.depth.value, 1) as at:
                prefix.set(*r.combine(prefix.values, self.at(at)))
        return prefix.values
