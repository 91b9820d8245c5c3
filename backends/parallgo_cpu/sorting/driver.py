"""A radix sort on one thread. Compiled once by Numba, whatever the columns and the radix key.

Keys of few bits get one or two LSD passes. Otherwise MSD passes split a range until it fits the
cache, where it gets a tag sort: each element's tag is a word with the top 32 bits of its key and
its index, two LSD passes sort the tags, and each column is gathered once. The few elements that
this leaves tied are sorted again, mostly by insertion. Keys are uint64, held here in int64.

A range of elements lies in the buffer `source`, may use the same range of `spare`, and must end in
`target`, which is one of the two.

Another thread may write the caller's arrays meanwhile, so two readings of a key need not agree.
The result is then wrong, but every index stays inside its range.
"""

from parallgo_cpu.atomics import bit_length, call, read, reserve, write
from parallgo_cpu.driver_compiler import jitted

NAMES = ("bounds", "turn", "count", "scatter", "tag", "gather", "copy", "swap", "insert")
# The words of `loops`: the addresses of those generated loops and of `sort_range`. A word is named
# by the offset of its first byte.
BOUNDS, TURN, COUNT, SCATTER, TAG, GATHER, COPY, SWAP, INSERT, SORT_RANGE = range(0, 80, 8)
# Then that of bitonic.py's function, or 0. Only a sort of many segments repays its compilation.
BITONIC = 80
# A digit's words, which loops.py explains.
LOW, SHIFT, MASK, LAST, COUNTS = range(0, 40, 8)
# The words of `run_phase`'s task. ROWS has STRIDE bytes for each chunk: its result or its digit.
LOOPS, PHASE, SOURCE, SPARE, TARGET, EDGES, ROWS, STRIDE = range(0, 64, 8)
# The words of `sort_all`'s record, after the two of any record. From BUFFERS on, each column has
# its source, then each its target, and then each its offset in the scratch MEMORY.
ALL_LOOPS, LENGTH, COLUMNS, MEMORY, BUFFERS = range(16, 56, 8)

# The widest digit of an MSD pass, which scatters to DRAM, and of an LSD pass, which stays in cache.
MSD_BITS, LSD_BITS = 10, 11
# A pass into fewer buckets is slower, since its loads wait for stores to the same count.
LEAST_MSD_BITS = 7
# With this many more bits than it takes to number the elements, few of them are left tied.
EXTRA_BITS = 6
# Keys are skewed if their top digits coincide this many times as often as random ones would.
MOST_SKEW = 8
# Each bucket's weight is 1, and this much more for each sampled key.
SAMPLE_WEIGHT = 8
MOST_INSERTED = 32
# A bitonic sort's tags have 32 bits, so longer indices would leave too many elements tied.
MOST_BITONIC = 1 << 11
# A longer range is split first. The tags, and as many spare, lie on the thread's stack.
MOST_TAGS = 1 << 17
KEY_BITS, INDEX_BITS = 64, 32
# This much scratch memory is taken from the stack, which is quicker than the pool.
STACK_BYTES = 1 << 17
_STACK_WORDS, _TAG_WORDS = STACK_BYTES // 8, 2 * MOST_TAGS
# One more, for the end of the last bucket.
_COUNT_WORDS = (1 << LSD_BITS) + 1
_DIGIT_WORDS = COUNTS // 8 + _COUNT_WORDS


def sort_all(record: int) -> None:
    """A whole sort. The source is copied first, so that the target may overlap it."""
    loops, length = read(record + ALL_LOOPS), read(record + LENGTH)
    size = 8 * read(record + COLUMNS)
    source, target = record + BUFFERS, record + BUFFERS + size
    # The scratch memory starts with the addresses of its columns.
    scratch, tags = read(record + MEMORY) or reserve(_STACK_WORDS), reserve(_TAG_WORDS)
    for column in range(0, size, 8):
        write(scratch + column, scratch + read(target + size + column))
    call(read(loops + COPY), (source, 0, length, scratch))
    call(read(loops + SORT_RANGE), (loops, tags, scratch, target, target, 0, length, KEY_BITS))


def run_phase(task: int, first: int, count: int) -> None:
    """Runs the loop that PHASE names on `count` chunks. EDGES has each chunk's start and stop."""
    loops, phase, tags = read(task + LOOPS), read(task + PHASE), reserve(_TAG_WORDS)
    loop, source, spare = read(loops + phase), read(task + SOURCE), read(task + SPARE)
    for chunk in range(first, first + count):
        edges = read(task + EDGES) + 16 * chunk
        row = read(task + ROWS) + read(task + STRIDE) * chunk
        start, stop = read(edges), read(edges + 8)
        if phase == SORT_RANGE:
            call(loop, (loops, tags, source, spare, read(task + TARGET), start, stop, KEY_BITS))
        elif phase == COPY or phase == SWAP:  # noqa: SIM109
            call(loop, (source, start, stop, spare))
        else:
            call(loop, (source, start, stop, row, spare))


def sort_range(
    loops: int, tags: int, source: int, spare: int, target: int, start: int, stop: int, bits: int
) -> None:
    """The keys span at most `bits`. That falls at each level, so the recursion always ends."""
    count, digit = stop - start, reserve(_DIGIT_WORDS)
    if count <= MOST_INSERTED:
        call(read(loops + INSERT), (source, start, stop))
    if count <= MOST_INSERTED or _turn(loops, source, start, stop, 0) == stop:
        call(read(loops + COPY), (source, start, stop, target))
        return
    if _turn(loops, source, start, stop, 1) == stop:
        call(read(loops + COPY), (source, start, stop, target))
        call(read(loops + SWAP), (target, start, start + count // 2, start + stop - 1))
        return
    call(read(loops + BOUNDS), (source, start, stop, digit))
    # The keys were out of order, so they differ, unless another thread has overwritten them.
    bits = min(max(bit_length(read(digit + 8) - read(digit)), 1), bits)
    widest = min(bit_length(count), LSD_BITS)
    is_bitonic = read(loops + BITONIC) != 0 and count <= MOST_BITONIC
    if bits <= (widest if is_bitonic else 2 * widest):
        width = bits if bits <= widest else (bits + 1) // 2
        # If a copy is due, it comes first, to bring the other buffer into the cache in order.
        if (bits > width) != (source == target):
            call(read(loops + COPY), (source, start, stop, spare))
            source, spare = spare, source
        for shift in range(0, bits, width):
            _radix_pass(loops, source, spare, start, stop, digit, shift, width)
            source, spare = spare, source
    elif count > MOST_TAGS:
        width = min(LEAST_MSD_BITS + bit_length(count // MOST_TAGS), MSD_BITS)
        _radix_pass(loops, source, spare, start, stop, digit, bits - width, width)
        for bucket in range(1 << width):
            end = min(max(read(digit + COUNTS + 8 * bucket), start), stop)
            arguments = (loops, tags, spare, source, target, start, end, bits - width)
            call(read(loops + SORT_RANGE), arguments)
            start = end
    else:
        width, own = min((bit_length(count) + EXTRA_BITS + 1) // 2, widest), tags + 8 * count
        index_bits = bit_length(count - 1) * is_bitonic
        write(digit + SHIFT, max(bits - INDEX_BITS + index_bits, 0))
        call(read(loops + TAG), (source, start, stop, digit, own))
        if is_bitonic:
            shift = _sort_tags_in_vectors(loops, own, count, index_bits)
        else:
            shift = _sort_tags(own, tags, count, min(bits, INDEX_BITS), width)
        call(read(loops + GATHER), (source, start, stop, own, spare))
        call(read(loops + COPY), (spare, start, stop, target))
        _sort_ties(loops, tags, target, source + spare - target, start, stop, shift, bits - width)


@jitted
def _turn(loops: int, buffer: int, start: int, stop: int, descends: int) -> int:
    result = reserve(1)
    call(read(loops + TURN), (buffer, start, stop, result, descends))
    return read(result)


@jitted
def _radix_pass(
    loops: int, source: int, spare: int, start: int, stop: int, digit: int, shift: int, width: int
) -> None:
    """Counts and scatters. Each of the digit's counts is left as the end of its bucket."""
    write(digit + SHIFT, shift)
    write(digit + MASK, (1 << width) - 1)
    write(digit + LAST, stop - 1)
    _fill(digit + COUNTS, width, 0)
    call(read(loops + COUNT), (source, start, stop, digit))
    _to_places(digit + COUNTS, width, start)
    call(read(loops + SCATTER), (source, start, stop, digit, spare))


@jitted
def _fill(counts: int, width: int, value: int) -> None:
    for bucket in range(1 << width):
        write(counts + 8 * bucket, value)


@jitted
def _add(word: int, amount: int) -> None:
    write(word, read(word) + amount)


@jitted
def _to_places(counts: int, width: int, place: int) -> int:
    """An exclusive scan from `place`, whose total is also written. Gives the sum of the squares."""
    squares = 0
    for bucket in range(1 << width):
        count = read(counts + 8 * bucket)
        write(counts + 8 * bucket, place)
        place += count
        squares += count * count
    write(counts + (8 << width), place)
    return squares


@jitted
def _sort_tags(tags: int, spare: int, count: int, bits: int, width: int) -> int:
    """By the top two digits of their keys' `bits`. Gives where in a tag those digits start.

    Floats crowd into a few exponents, so their top digit tells few of them apart. If a sample shows
    that, each key is first replaced with an estimate of its rank, which keeps the order.
    """
    low, high, ranks = reserve(_COUNT_WORDS), reserve(_COUNT_WORDS), reserve(_COUNT_WORDS)
    mask, below = (1 << width) - 1, bits - width
    # No bucket is left without weight, so that no two share a rank.
    _fill(ranks, width, 1)
    for k in range(0, count, max(count >> width, 1)):
        _add(ranks + 8 * (read(tags + 8 * k) >> INDEX_BITS + below & mask), SAMPLE_WEIGHT)
    squares, total = _to_places(ranks, width, 0), read(ranks + (8 << width))
    is_skewed = squares << width > MOST_SKEW * total * total
    shift = INDEX_BITS + (0 if is_skewed else below - width)
    dropped = below + bit_length(total) - 2 * width
    _fill(low, width, 0)
    _fill(high, width, 0)
    for k in range(count):
        tag = read(tags + 8 * k)
        digits = tag >> shift
        if is_skewed:
            word, within = ranks + 8 * (digits >> below & mask), digits & (1 << below) - 1
            digits = (read(word) << below) + (read(word + 8) - read(word)) * within >> dropped
            write(tags + 8 * k, digits << INDEX_BITS | tag & (1 << INDEX_BITS) - 1)
        _add(low + 8 * (digits & mask), 1)
        _add(high + 8 * (digits >> width & mask), 1)
    _scatter_tags(tags, count, low, shift, width, spare)
    _scatter_tags(spare, count, high, shift + width, width, tags)
    return shift


@jitted
def _sort_tags_in_vectors(loops: int, tags: int, count: int, index_bits: int) -> int:
    """By all the bits that they have of their keys. Gives where in a tag those start."""
    call(read(loops + BITONIC), (tags, count, index_bits))
    return INDEX_BITS


@jitted
def _scatter_tags(tags: int, count: int, counts: int, shift: int, width: int, other: int) -> None:
    _to_places(counts, width, 0)
    for k in range(count):
        tag = read(tags + 8 * k)
        word = counts + 8 * (tag >> shift & (1 << width) - 1)
        place = read(word)
        write(word, place + 1)
        write(other + 8 * place, tag)


@jitted
def _sort_ties(
    loops: int, tags: int, buffer: int, other: int, start: int, stop: int, shift: int, bits: int
) -> None:
    """Sorts each group whose tags agree above `shift`, and that is out of order.

    The sorted tags are the second half of `tags`. A group's own sort overwrites none past its end.
    """
    own = tags + 8 * (stop - 2 * start)
    descent = _turn(loops, buffer, start, stop, 0)
    while descent < stop:
        first, end, group = descent - 1, descent + 1, read(own + 8 * descent) >> shift
        while first > start and read(own + 8 * (first - 1)) >> shift == group:
            first -= 1
        while end < stop and read(own + 8 * end) >> shift == group:
            end += 1
        if end - first <= MOST_INSERTED:
            call(read(loops + INSERT), (buffer, first, end))
        else:
            call(read(loops + SORT_RANGE), (loops, tags, buffer, other, buffer, first, end, bits))
        start, descent = end, _turn(loops, buffer, end, stop, 0)
