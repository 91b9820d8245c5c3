"""The steps of a radix select. Each takes the address of a line's state, the line, and a part.

begin    sets the range of keys to search. In a long line a sample guesses a narrow one, as in Floyd
         and Rivest's selection.
count    counts a part's keys below the range, and those within it by their top digit
narrow   keeps the bin that holds the rank; or if the guess missed, the keys on that side
finish   finds the right one of several equal keys, in the part that the last counts point to

If another thread writes the input meanwhile, the passes disagree. The result is then some element
of the line.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from llvmlite import ir

from parallgo.ir.graph import TRUE
from parallgo_cpu.compress import Staged, mask_of
from parallgo_cpu.memory import I1, I8, I32, I64, Lanes, Value, Variable, memory_type
from parallgo_cpu.routine import PACK, Routine

# The digits are collected for this many elements at a time, and then counted.
BATCH = 1024
# After a batch with more digits than this, a branch that skips packs would be mispredicted.
MOST_SPARSE = 8
LEAST_SAMPLED, SAMPLES = 1 << 17, 1 << 11
# The guess reaches three standard deviations of the sample's median to each side.
MARGIN = 68
# Spreads the samples within their stretches, so that periodic data does not mislead.
JITTER = 2654435761
STATE_BYTES = 64
# A part's row of uint32 has its counts below and within the range, and from FIRST_BIN its bins.
BELOW, WITHIN, FIRST_BIN = 0, 1, PACK


class SelectHeader(NamedTuple):
    """What a select keeps in the last words of a record's header."""

    lines: Value
    length: Value
    parts: Value
    bits: Value
    # How many runs of whole lines the threads share out.
    chunks: Value
    scratch: Value


class Search(NamedTuple):
    """The words of a line's state. The parts' rows follow them."""

    # The range of keys is from `low` to `low + span`.
    low: Value
    span: Value
    rank: Value
    # How many more it may take. It is 0 once the range has only one key, or only one element.
    passes: Value
    # The wanted element's rank within the range; its part; and that rank within the part.
    in_range: Value
    part: Value
    in_part: Value


def header_of(r: Routine) -> SelectHeader:
    return SelectHeader(*[*r.header.values()][-len(SelectHeader._fields) :])


def search_at(r: Routine, state: Value) -> Search:
    words = range(len(Search._fields))
    return Search(*(r.builder.load(r.pointer(state, I64, I64(k))) for k in words))


def part_bytes(bits: int) -> int:
    return 4 * (FIRST_BIN + (1 << bits))


def row_address(r: Routine, state: Value, part: Value) -> Value:
    size = r.plus(r.builder.shl(I64(4), header_of(r).bits), 4 * FIRST_BIN)
    return r.builder.add(r.plus(state, STATE_BYTES), r.builder.mul(part, size))


def begin(r: Routine, state: Value, line: Value, _: Value) -> None:
    builder, length, bits = r.builder, header_of(r).length, 8 * r.kernel.members[0].itemsize
    first = builder.mul(line, length)
    rank = rank_at(r, first)
    search = Search(I64(0), I64(2**bits - 1), rank, I64(bits), I64(0), I64(0), I64(0))
    _save(r, state, search)
    if r.kernel.load[1] is not TRUE:
        return
    with builder.if_then(builder.icmp_signed(">=", length, I64(LEAST_SAMPLED))):
        sample, step = r.reserve(_key_type(r), SAMPLES), builder.udiv(length, I64(SAMPLES))
        with r.each(I64(0), I64(SAMPLES)) as k:
            place = builder.add(
                builder.mul(k, step), builder.urem(builder.mul(k, I64(JITTER)), step)
            )
            (key,) = r.evaluate(r.kernel.load[:1], Lanes(1, builder.add(first, place)), [])
            builder.store(builder.extract_element(key, I32(0)), builder.gep(sample, [k]))
        middle = builder.udiv(builder.mul(rank, I64(SAMPLES)), length)
        low, high = (_bisected(r, sample, r.plus(middle, n)) for n in (-MARGIN, MARGIN))
        _save(r, state, search._replace(low=low, span=builder.sub(high, low)))


def _bisected(r: Routine, sample: Value, rank: Value) -> Value:
    """The key of this rank in the sample, bit by bit. Past its ends, the least or greatest key."""
    builder, found = r.builder, r.variable(I64(0))
    bit = r.variable(I64(1 << _key_type(r).width - 1))
    with r.loop(lambda: r.nonzero(bit.value)):
        trial, below = builder.or_(found.value, bit.value), r.variable(I64(0))
        with r.blocks(r.variable(I64(0)), I64(SAMPLES), PACK) as k:
            keys = builder.load(as_vector(r, builder.gep(sample, [k]), PACK), align=1)
            below.set(builder.add(below.value, _number_below(r, keys, trial, None)))
        found.set(builder.select(builder.icmp_signed("<=", below.value, rank), trial, found.value))
        bit.set(builder.lshr(bit.value, I64(1)))
    return found.value


def count(r: Routine, state: Value, line: Value, part: Value) -> None:
    builder, search = r.builder, _unfinished(r, state)
    row, end = (row_address(r, state, k) for k in (part, r.plus(part, 1)))
    clearing = (r.pointer(row, I8), I8(0), builder.sub(end, row), I1(0))
    r.intrinsic("llvm.memset.p0.i64", ir.VoidType(), *clearing)
    (start, stop), staged = _ends(r, line, part), Staged(r, r.kernel.members[:1], BATCH)
    shift, (digits,) = _as_keys(r, _shift(r, search)), staged.buffers
    position, below, within, is_dense = map(r.variable, (start, I64(0), I64(0), I64(0)))
    with r.while_below(position, stop):
        batch_end = r.least(r.plus(position.value, BATCH), stop)
        for _, offsets, chosen, lower in _packs(r, search, position, batch_end):
            below.set(builder.add(below.value, lower))
            with builder.if_then(r.nonzero(builder.or_(chosen, is_dense.value))):
                staged.append([builder.lshr(offsets, shift)], chosen)
        done, bins = r.variable(I64(0)), r.pointer(row, I32, I64(FIRST_BIN))
        for unrolled in (8, 1):
            with r.blocks(done, staged.count.value, unrolled) as at:
                for k in range(unrolled):
                    digit = builder.load(builder.gep(digits, [r.plus(at, k)]))
                    counter = builder.gep(bins, [builder.zext(digit, I64)])
                    builder.store(builder.add(builder.load(counter), I32(1)), counter)
        within.set(builder.add(within.value, done.value))
        is_dense.set(builder.udiv(done.value, I64(MOST_SPARSE + 1)))
        staged.count.set(I64(0))
    for column, total in ((BELOW, below), (WITHIN, within)):
        builder.store(builder.trunc(total.value, I32), r.pointer(row, I32, I64(column)))


def narrow(r: Routine, state: Value, *_: Value) -> None:
    builder, search, header = r.builder, _unfinished(r, state), header_of(r)
    low, high, passes = search.low, builder.add(search.low, search.span), r.plus(search.passes, -1)

    def in_part(part: Value, column: Value, width: int = 1) -> Value:
        first = r.pointer(row_address(r, state, part), I32, column)
        counts = builder.load(as_vector(r, first, width), align=4)
        return builder.zext(r.intrinsic(f"llvm.vector.reduce.add.v{width}i32", I32, counts), I64)

    def in_all(column: Value, width: int = 1) -> Value:
        total = r.variable(I64(0))
        with r.each(I64(0), header.parts) as part:
            total.set(builder.add(total.value, in_part(part, column, width)))
        return total.value

    rank = r.variable(builder.sub(search.rank, in_all(I64(BELOW))))
    for has_missed, first, last in (
        (builder.icmp_signed("<", rank.value, I64(0)), I64(0), r.plus(low, -1)),
        (builder.icmp_signed(">=", rank.value, in_all(I64(WITHIN))), r.plus(high, 1), I64(-1)),
    ):
        with builder.if_then(has_missed):
            span = builder.zext(builder.trunc(builder.sub(last, first), _key_type(r)), I64)
            _save(r, state, search._replace(low=first, span=span, passes=passes))
            builder.ret_void()
    last_pack = r.plus(builder.shl(I64(1), header.bits), FIRST_BIN - PACK)
    pack = _passing(r, rank, lambda at: in_all(at, PACK), I64(FIRST_BIN), last_pack, PACK)
    column = _passing(r, rank, in_all, pack, r.plus(pack, PACK - 1))
    in_range, shift = rank.value, _shift(r, search)
    part = _passing(r, rank, lambda at: in_part(at, column), I64(0), r.plus(header.parts, -1))
    low = builder.add(low, builder.shl(r.plus(column, -FIRST_BIN), shift))
    widths = r.plus(builder.shl(I64(1), shift), -1), builder.sub(high, low)
    goes_on = builder.and_(r.nonzero(shift), builder.icmp_signed(">", in_all(column), I64(1)))
    span, passes = (
        r.intrinsic("llvm.umin.i64", I64, *widths),
        builder.select(goes_on, passes, I64(0)),
    )
    _save(r, state, Search(low, span, search.rank, passes, in_range, part, rank.value))


def _passing(
    r: Routine,
    rank: Variable,
    at: Callable[[Value], Value],
    first: Value,
    last: Value,
    step: int = 1,
) -> Value:
    """The first place where the sum of the counts `at` each passes `rank`, which loses the rest."""
    builder, place, number = r.builder, r.variable(first), r.variable(I64(0))

    def goes_on() -> Value:
        number.set(at(place.value))
        is_short = builder.icmp_signed("<=", number.value, rank.value)
        return builder.and_(is_short, builder.icmp_signed("<", place.value, last))

    with r.loop(goes_on):
        rank.set(builder.sub(rank.value, number.value))
        place.set(r.plus(place.value, step))
    return place.value


def finish(r: Routine, state: Value, line: Value, _: Value) -> None:
    builder, search = r.builder, search_at(r, state)
    (start, stop), rank = _ends(r, line, search.part), r.variable(search.in_part)
    position, found = r.variable(start), r.variable(start)
    for index, _, chosen, _ in _packs(r, search, position, stop):
        with builder.if_then(builder.icmp_unsigned("<", rank.value, builder.ctpop(chosen))):
            left = r.variable(chosen)
            with r.each(I64(0), rank.value):
                left.set(builder.and_(left.value, r.plus(left.value, -1)))
            found.set(builder.add(index, builder.cttz(left.value, I1(0))))
            position.set(stop)
        rank.set(builder.sub(rank.value, builder.ctpop(chosen)))
    store_found(r, line, found.value, search.in_range)


def rank_at(r: Routine, index: Value) -> Value:
    return r.builder.extract_element(r.evaluate(r.kernel.load[3:], Lanes(1, index), [])[0], I32(0))


def store_found(r: Routine, line: Value, index: Value, among_equals: Value) -> None:
    r.store(line, [*r.load(index, 1)[:3], r.splat(among_equals, 1)])


def _packs(
    r: Routine, search: Search, position: Variable, stop: Value
) -> Iterator[tuple[Value, Value, Value, Value]]:
    """Each pack's index, its keys less `low`, a bit for each in range, and how many are below."""
    builder = r.builder
    for index, _, present, _ in r.blocks_and_packs(position, stop, PACK):
        r.prefetch(r.plus(index, 64 * PACK), PACK, level=1)
        keys, take_part = r.evaluate(r.kernel.load[:2], Lanes(PACK, index, present), [])
        given, offsets = mask_of(r, take_part, present), builder.sub(keys, _as_keys(r, search.low))
        within = mask_of(r, builder.icmp_unsigned("<=", offsets, _as_keys(r, search.span)), None)
        yield index, offsets, builder.and_(within, given), _number_below(r, keys, search.low, given)


def _number_below(r: Routine, keys: Value, bound: Value, among: Value | None) -> Value:
    lanes = mask_of(r, r.builder.icmp_unsigned("<", keys, _as_keys(r, bound)), None)
    return r.builder.ctpop(lanes if among is None else r.builder.and_(lanes, among))


def _save(r: Routine, state: Value, search: Search) -> None:
    for k, word in enumerate(search):
        r.builder.store(word, r.pointer(state, I64, I64(k)))


def _unfinished(r: Routine, state: Value) -> Search:
    """The search. The function returns if that needs no more passes."""
    search = search_at(r, state)
    with r.builder.if_then(r.builder.not_(r.nonzero(search.passes))):
        r.builder.ret_void()
    return search


def _ends(r: Routine, line: Value, part: Value) -> Iterator[Value]:
    builder, (_, length, parts, *_) = r.builder, header_of(r)
    for k in (part, r.plus(part, 1)):
        yield builder.add(builder.mul(line, length), builder.udiv(builder.mul(length, k), parts))


def _shift(r: Routine, search: Search) -> Value:
    """That of the top digit of the span."""
    bits = r.builder.sub(I64(64), r.builder.ctlz(search.span, I1(0)))
    return r.builder.sub(bits, r.least(bits, header_of(r).bits))


def _key_type(r: Routine) -> ir.IntType:
    return memory_type(r.kernel.members[0])


def _as_keys(r: Routine, word: Value) -> Value:
    return r.splat(r.builder.trunc(word, _key_type(r)), PACK)


def as_vector(r: Routine, pointer: Value, width: int) -> Value:
    return r.builder.bitcast(pointer, ir.VectorType(pointer.type.pointee, width).as_pointer())
