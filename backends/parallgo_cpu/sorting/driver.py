"""A radix sort on one thread. Compiled once by Numba, whatever the columns and the radix key.

MSD passes split a range until it fits the core's cache, LSD passes then sort it, and the shortest
ranges get an insertion sort. Keys are uint64, held here in int64.

A range of elements lies in the buffer `source`, may use the same range of `spare`, and must end in
`target`, which is one of the two.

Another thread may write the caller's arrays meanwhile, so two readings of a key need not agree.
The result is then wrong, but every index stays inside its range.
"""

from parallgo_cpu.atomics import bit_length, call, read, reserve, write
from parallgo_cpu.driver_compiler import jitted

NAMES = ("bounds", "key", "descent", "count", "scatter", "copy", "insert")
# The words of `loops`: the addresses of those generated loops and of `sort_range`, and how many
# elements fit a core's cache. A word is named by the offset of its first byte.
BOUNDS, KEY, DESCENT, COUNT, SCATTER, COPY, INSERT, SORT_RANGE, CACHE_LENGTH = range(0, 72, 8)
# A digit's words, which loops.py explains.
LOW, SHIFT, MASK, LAST, COUNTS = range(0, 40, 8)
# The words of `run_phase`'s task. ROWS has STRIDE bytes for each chunk: its bounds or its digit.
LOOPS, PHASE, SOURCE, SPARE, TARGET, EDGES, ROWS, STRIDE = range(0, 64, 8)

# The widest digit of an MSD pass, which scatters to DRAM, and of an LSD pass, which stays in cache.
MSD_BITS, LSD_BITS = 10, 11
# With this many more bits than it takes to number the elements, few of them are left tied.
EXTRA_BITS = 4
MOST_INSERTED = 32
KEY_BITS = 64
_DIGIT_WORDS = COUNTS // 8 + (1 << LSD_BITS)


def run_phase(task: int, first: int, count: int) -> None:
    """Runs the loop that PHASE names on `count` chunks. EDGES has each chunk's start and stop."""
    loops, phase = read(task + LOOPS), read(task + PHASE)
    loop, source, spare = read(loops + phase), read(task + SOURCE), read(task + SPARE)
    for chunk in range(first, first + count):
        edges = read(task + EDGES) + 16 * chunk
        row = read(task + ROWS) + read(task + STRIDE) * chunk
        start, stop = read(edges), read(edges + 8)
        if phase == SORT_RANGE:
            call(loop, (loops, source, spare, read(task + TARGET), start, stop, KEY_BITS))
        elif phase == COPY:
            call(loop, (source, start, stop, spare))
        else:
            call(loop, (source, start, stop, row, spare))


def sort_range(
    loops: int, source: int, spare: int, target: int, start: int, stop: int, most_bits: int
) -> None:
    """The keys span at most `most_bits`. It falls at each level, so the recursion always ends."""
    count, digit = stop - start, reserve(_DIGIT_WORDS)
    if count <= MOST_INSERTED:
        call(read(loops + INSERT), (source, start, stop))
    if count <= MOST_INSERTED or _descent(loops, source, start, stop) == stop:
        if source != target:
            call(read(loops + COPY), (source, start, stop, target))
        return
    call(read(loops + BOUNDS), (source, start, stop, digit))
    low = read(digit)
    # The keys were out of order, so they differ, unless another thread has overwritten them.
    bits = min(max(bit_length(read(digit + 8) - low), 1), most_bits)
    if count > read(loops + CACHE_LENGTH) and bits > 2 * LSD_BITS:
        width = min(bit_length(count // read(loops + CACHE_LENGTH)) + 3, MSD_BITS)
        _radix_pass(loops, source, spare, start, stop, digit, bits - width, width)
        for bucket in range(1 << width):
            end = min(max(read(digit + COUNTS + 8 * bucket), start), stop)
            call(read(loops + SORT_RANGE), (loops, spare, source, target, start, end, bits - width))
            start = end
        return
    # LSD passes over only the highest digits. The groups that those leave tied are sorted after.
    widest = min(bit_length(count), LSD_BITS)
    passes = -(-min(bits, bit_length(count) + EXTRA_BITS) // widest)
    width = min(-(-bits // passes), widest)
    lowest = max(bits - passes * width, 0)
    shifts = range(lowest, bits, width)
    # If a copy is due, it comes first, since it brings the other buffer into the cache in order.
    if len(shifts) % 2 == (source == target):
        call(read(loops + COPY), (source, start, stop, spare))
        source, spare = spare, source
    for shift in shifts:
        _radix_pass(loops, source, spare, start, stop, digit, shift, width)
        source, spare = spare, source
    if lowest:
        _sort_ties(loops, target, source + spare - target, start, stop, low, lowest)


@jitted
def _descent(loops: int, buffer: int, start: int, stop: int) -> int:
    result = reserve(1)
    call(read(loops + DESCENT), (buffer, start, stop, result))
    return read(result)


@jitted
def _group(loops: int, buffer: int, index: int, low: int, shift: int) -> int:
    result = reserve(1)
    call(read(loops + KEY), (buffer, index, result))
    return read(result) - low >> shift


@jitted
def _radix_pass(
    loops: int, source: int, spare: int, start: int, stop: int, digit: int, shift: int, width: int
) -> None:
    """Counts and scatters. Each of the digit's counts is left as the end of its bucket."""
    write(digit + SHIFT, shift)
    write(digit + MASK, (1 << width) - 1)
    write(digit + LAST, stop - 1)
    counts = range(digit + COUNTS, digit + COUNTS + (8 << width), 8)
    for word in counts:
        write(word, 0)
    call(read(loops + COUNT), (source, start, stop, digit))
    place = start
    for word in counts:
        place += read(word)
        write(word, place - read(word))
    call(read(loops + SCATTER), (source, start, stop, digit, spare))


@jitted
def _sort_ties(
    loops: int, buffer: int, other: int, start: int, stop: int, low: int, shift: int
) -> None:
    """Sorts each group that agrees above `shift` bits, and is out of order."""
    descent = _descent(loops, buffer, start, stop)
    while descent < stop:
        first, end, group = descent - 1, descent + 1, _group(loops, buffer, descent, low, shift)
        while first > start and _group(loops, buffer, first - 1, low, shift) == group:
            first -= 1
        while end < stop and _group(loops, buffer, end, low, shift) == group:
            end += 1
        call(read(loops + SORT_RANGE), (loops, buffer, other, buffer, first, end, shift))
        start, descent = end, _descent(loops, buffer, end, stop)
