"""A sort's loops. The record of each is a buffer, given as the address of each of its columns.

bounds(buffer, start, stop, result)          the least radix key and the greatest
turn(buffer, start, stop, result, descends)  the first index whose key is below the one before it;
                                             or if the keys are to descend, is not
count(buffer, start, stop, digit)            adds to the digit's counts
scatter(buffer, start, stop, digit, other)   moves to the places in the counts, and advances those
tag(buffer, start, stop, digit, tags)        writes `(key - low) >> shift << 32 | index - start`
gather(buffer, start, stop, tags, other)     moves the elements in the order of their tags
copy(buffer, start, stop, other)             skips the columns that the two share
swap(buffer, start, stop, mirror)            exchanges each element with that at `mirror - index`
insert(buffer, start, stop)                  an insertion sort
enumerate(buffer, start, stop, other)        an enumeration sort of a few elements, for segments

A digit is `(key - low) >> shift & mask`. Its words are those three numbers, then the last place
that a scatter may write, and then a count for each bucket.
"""

from collections.abc import Callable, Iterator
from functools import partial

from llvmlite import ir

from parallgo.ir.kernel import Kernel
from parallgo_cpu.compress import mask_of
from parallgo_cpu.memory import I1, I8, I32, I64, Lanes, Value, memory_type, numbered
from parallgo_cpu.routine import PACK, Routine, routine
from parallgo_cpu.sorting.driver import COUNTS, INDEX_BITS, LAST, LOW, LSD_BITS, MASK, SHIFT
from parallgo_cpu.sorting.segment_driver import MOST_ENUMERATED

# Mostly in the line that is being written, so that the prefetch costs nothing.
PLACES_AHEAD = 4


def generate(kernel: Kernel) -> str:
    module = ir.Module()
    loops: list[Callable[..., None]] = [_bounds, _turn, _count, _scatter]
    loops += [_tag, _gather, _copy, _swap, _insert]
    for write in loops:
        with routine(module, kernel, write.__name__[1:], write.__code__.co_argcount - 1) as r:
            write(r, *r.args)
    return str(module)


def generate_enumeration(kernel: Kernel) -> str:
    module = ir.Module()
    with routine(module, kernel, "enumerate", 3) as r:
        start, stop, other = r.args
        count = r.builder.sub(stop, start)
        cases = (
            (
                r.builder.icmp_signed("<=", count, I64(width)),
                partial(_enumerate, r, start, count, other, width),
            )
            for width in (MOST_ENUMERATED // 4, MOST_ENUMERATED // 2)
        )
        with r.builder.if_then(r.nonzero(count)), r.unless(cases):
            _enumerate(r, start, count, other, MOST_ENUMERATED)
    return str(module)


def _enumerate(r: Routine, start: Value, count: Value, other: Value, width: int) -> None:
    """An element's place is the number that precede it, which two comparisons of vectors tell."""
    builder, lanes, bits = r.builder, Lanes(width, start, count), ir.IntType(width)

    def held(vector: Value) -> Value:
        builder.store(vector, place := r.reserve(vector.type))
        return builder.bitcast(place, vector.type.element.as_pointer())

    def first(number: Value) -> Value:
        return r.plus(builder.shl(I64(1), number), -1)

    keys = _keys(r, start, width, count)
    held_keys, targets = held(keys), [builder.gep(each, [start]) for each in _columns(r, other)]
    sources = [held(r.read_contiguous(slot, lanes)) for slot in range(len(targets))]
    with r.each(I64(0), count) as k:
        key = r.splat(builder.load(builder.gep(held_keys, [k])), width)
        less, equal = (
            builder.zext(builder.bitcast(builder.icmp_unsigned(o, keys, key), bits), I64)
            for o in ("<", "==")
        )
        before = builder.or_(builder.and_(less, first(count)), builder.and_(equal, first(k)))
        place = builder.ctpop(before)
        for source, target in zip(sources, targets, strict=True):
            builder.store(builder.load(builder.gep(source, [k])), builder.gep(target, [place]))


def _keys(r: Routine, index: Value, width: int = 1, count: Value = None) -> Value:
    return r.load(index, width, count)[0]


def _columns(r: Routine, buffer: Value) -> list[Value]:
    """A pointer to the first element of each column."""
    return [
        r.pointer(r.builder.load(r.pointer(buffer, I64, I64(k))), memory_type(dtype))
        for k, dtype in enumerate(r.kernel.columns)
    ]


def _word(r: Routine, digit: Value, offset: int) -> Value:
    return r.pointer(r.plus(digit, offset), I64)


def _bounds(r: Routine, start: Value, stop: Value, result: Value) -> None:
    builder, first = r.builder, r.shuffle(_keys(r, start), [0] * PACK)
    ends = r.variable(first, first)
    with r.packs(r.variable(start), stop) as (index, count):
        keys, pairs = r.next_keys(index, count), zip("<>", ends.values, strict=True)
        ends.set(*(builder.select(builder.icmp_unsigned(o, keys, e), keys, e) for o, e in pairs))
    for k, (name, lanes) in enumerate(zip(("umin", "umax"), ends.values, strict=True)):
        kind = lanes.type.element
        end = r.intrinsic(f"llvm.vector.reduce.{name}.v{PACK}{kind}", kind, lanes)
        builder.store(builder.zext(end, I64), r.pointer(result, I64, I64(k)))


def _turn(r: Routine, start: Value, stop: Value, result: Value, descends: Value) -> None:
    builder, expected = r.builder, r.splat(r.nonzero(descends), PACK)
    earlier = r.variable(r.shuffle(_keys(r, r.least(start, r.plus(stop, -1))), [0] * PACK))
    with r.packs(r.variable(r.plus(start, 1)), stop) as (index, count):
        own = _keys(r, index, PACK, count)
        before = r.shuffle(earlier.value, range(PACK - 1, 2 * PACK - 1), own)
        earlier.set(own)
        turns = builder.xor(builder.icmp_unsigned("<", own, before), expected)
        turns = mask_of(r, turns, count)
        with builder.if_then(r.nonzero(turns)):
            builder.store(builder.add(index, builder.cttz(turns, I1(0))), r.pointer(result, I64))
            builder.ret_void()
    builder.store(stop, r.pointer(result, I64))


def _digits(r: Routine, start: Value, stop: Value, digit: Value) -> Iterator[tuple[Value, Value]]:
    """Increments each element's bucket. Gives its index, and the bucket's count before that."""
    builder, kind = r.builder, memory_type(r.kernel.members[0])
    words = (builder.load(_word(r, digit, word)) for word in (LOW, SHIFT, MASK))
    low, shift, mask = (r.splat(builder.trunc(word, kind), PACK) for word in words)
    counts = _word(r, digit, COUNTS)

    def values(index: Value, count: Value) -> Value:
        return builder.and_(builder.lshr(builder.sub(r.next_keys(index, count), low), shift), mask)

    for index, value in r.one_by_one(start, stop, values):
        yield index, r.increment(builder.gep(counts, [value]))


def _count(r: Routine, start: Value, stop: Value, digit: Value) -> None:
    for _ in _digits(r, start, stop, digit):
        pass


def _scatter(r: Routine, start: Value, stop: Value, digit: Value, other: Value) -> None:
    """A column at a time, since scattering two at once takes several times as long."""
    builder, columns = r.builder, zip(_columns(r, r.record), _columns(r, other), strict=True)
    counts = _word(r, digit, COUNTS)
    values = builder.add(builder.load(_word(r, digit, MASK)), I64(1))
    last = builder.load(_word(r, digit, LAST))
    starts, nbytes = r.reserve(I64, 1 << LSD_BITS), builder.shl(values, I64(3))
    if len(r.kernel.columns) > 1:
        r.copy_bytes(starts, counts, nbytes)
    for number, (source, target) in enumerate(columns):
        if number:
            r.copy_bytes(counts, starts, nbytes)
        for index, counted in _digits(r, start, stop, digit):
            # The counts are from an earlier reading, which another thread may have made untrue.
            place = r.least(counted, last)
            builder.store(builder.load(builder.gep(source, [index])), builder.gep(target, [place]))
            # The core cannot prefetch so many buckets. This is as quick as write combining.
            following = builder.gep(target, [r.plus(place, PLACES_AHEAD)])
            r.prefetch_line(builder.bitcast(following, I8.as_pointer()), level=1)


def _tag(r: Routine, start: Value, stop: Value, digit: Value, tags: Value) -> None:
    builder, kind, wide = r.builder, memory_type(r.kernel.members[0]), ir.VectorType(I64, PACK)
    words = (builder.load(_word(r, digit, word)) for word in (LOW, SHIFT))
    low, shift = (r.splat(builder.trunc(word, kind), PACK) for word in words)
    with r.blocks(r.variable(start), r.plus(stop, PACK - 1), PACK) as position:
        # The range is longer than a pack. Its last pack overlaps the one before.
        index = r.least(position, r.plus(stop, -PACK))
        prefixes = builder.lshr(builder.sub(_keys(r, index, PACK), low), shift)
        first = builder.sub(index, start)
        numbers = builder.add(r.splat(first, PACK), numbered(I64, PACK))
        pack = builder.or_(
            builder.shl(builder.zext(prefixes, wide), r.splat(I64(INDEX_BITS), PACK)), numbers
        )
        builder.store(pack, builder.bitcast(r.pointer(tags, I64, first), wide.as_pointer()), 1)


def _gather(r: Routine, start: Value, stop: Value, tags: Value, other: Value) -> None:
    builder, count = r.builder, r.builder.sub(stop, start)
    for columns in zip(_columns(r, r.record), _columns(r, other), strict=True):
        source, target = (builder.gep(column, [start]) for column in columns)
        with r.each(I64(0), count) as k:
            index = builder.zext(builder.trunc(builder.load(r.pointer(tags, I64, k)), I32), I64)
            builder.store(builder.load(builder.gep(source, [index])), builder.gep(target, [k]))


def _swap(r: Routine, start: Value, stop: Value, mirror: Value) -> None:
    builder = r.builder
    for column in _columns(r, r.record):
        with r.each(start, stop) as index:
            pair = [builder.gep(column, [at]) for at in (index, builder.sub(mirror, index))]
            for value, place in zip([*map(builder.load, pair)], reversed(pair), strict=True):
                builder.store(value, place)


def _copy(r: Routine, start: Value, stop: Value, other: Value) -> None:
    builder, buffers = r.builder, (_columns(r, other), _columns(r, r.record))
    for dtype, target, source in zip(r.kernel.columns, *buffers, strict=True):
        nbytes = builder.mul(builder.sub(stop, start), I64(dtype.itemsize))
        with builder.if_then(builder.icmp_unsigned("!=", target, source)):
            r.copy_bytes(builder.gep(target, [start]), builder.gep(source, [start]), nbytes)


def _insert(r: Routine, start: Value, stop: Value) -> None:
    builder, columns = r.builder, _columns(r, r.record)
    with r.each(r.plus(start, 1), stop) as index:
        key, place = _keys(r, index), r.variable(index)
        held = [builder.load(builder.gep(column, [index])) for column in columns]

        def must_pass() -> Value:
            is_inside = builder.icmp_signed(">", place.value, start)
            before = builder.sub(place.value, builder.zext(is_inside, I64))
            is_above = r.any(builder.icmp_unsigned(">", _keys(r, before), key))
            return builder.and_(is_inside, is_above)

        with r.loop(must_pass):
            before = builder.sub(place.value, I64(1))
            for column in columns:
                passed = builder.load(builder.gep(column, [before]))
                builder.store(passed, builder.gep(column, [place.value]))
            place.set(before)
        for column, value in zip(columns, held, strict=True):
            builder.store(value, builder.gep(column, [place.value]))
