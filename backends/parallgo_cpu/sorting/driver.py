"""A sort's recursion on one thread. Compiled once by Numba, whatever the planes and the rank.

A range of elements is on the side `here`, may use the same range of `there`, and must end on
`home`, which is one of the two. Ranks are uint64, held here in int64.

Another thread may write the caller's arrays meanwhile, so two readings of a rank need not agree.
The result is then wrong, but every index stays inside its range.
"""

from parallgo_cpu.atomics import bit_length, call, read, reserve, write
from parallgo_cpu.driver import jitted

NAMES = ("bounds", "rank", "fall", "count", "move", "copy", "insert")
# The words of `loops`: the addresses of those generated loops and of `settle`, and how many
# elements fit a core's cache. A word is named by the offset of its first byte.
BOUNDS, RANK, FALL, COUNT, MOVE, COPY, INSERT, SETTLE, CACHED = range(0, 72, 8)
# A digit's words.
LOW, SHIFT, MASK, LAST, COUNTS = range(0, 40, 8)
# A task's words. It has a row of STRIDE bytes for each part, which holds its bounds or its digit.
LOOPS, PHASE, HERE, THERE, HOME, EDGES, ROWS, STRIDE = range(0, 64, 8)

# The bits of a digit whose streams go to memory, and of one whose streams stay in the cache.
FAR_BITS, NEAR_BITS = 10, 11
# With this many more bits than it takes to number the elements, few of them are left tied.
SPARE_BITS = 4
INSERTED = 32
RANK_BITS = 64
_DIGIT_WORDS = COUNTS // 8 + (1 << NEAR_BITS)


def work(task: int, first: int, count: int) -> None:
    """Takes parts through a phase, which is named by its loop. EDGES has the ends of each part."""
    loops, phase = read(task + LOOPS), read(task + PHASE)
    loop, here, there = read(loops + phase), read(task + HERE), read(task + THERE)
    for part in range(first, first + count):
        edges, row = read(task + EDGES) + 16 * part, read(task + ROWS) + read(task + STRIDE) * part
        start, stop = read(edges), read(edges + 8)
        if phase == SETTLE:
            call(loop, (loops, here, there, read(task + HOME), start, stop, RANK_BITS))
        elif phase == COPY:
            call(loop, (here, start, stop, there))
        else:
            call(loop, (here, start, stop, row, there))


def settle(loops: int, here: int, there: int, home: int, start: int, stop: int, most: int) -> None:
    """The ranks span at most `most` bits. Each level has fewer, whatever it reads."""
    count, digit = stop - start, reserve(_DIGIT_WORDS)
    if count <= INSERTED:
        call(read(loops + INSERT), (here, start, stop))
    if count <= INSERTED or _fall(loops, here, start, stop) == stop:
        if here != home:
            call(read(loops + COPY), (here, start, stop, home))
        return
    call(read(loops + BOUNDS), (here, start, stop, digit))
    low = read(digit)
    # They differ, unless they have been overwritten since they were found out of order.
    bits = min(max(bit_length(read(digit + 8) - low), 1), most)
    if count > read(loops + CACHED) and bits > 2 * NEAR_BITS:
        width = min(bit_length(count // read(loops + CACHED)) + 3, FAR_BITS)
        _distribute(loops, here, there, start, stop, digit, bits - width, width)
        for value in range(1 << width):
            end = min(max(read(digit + COUNTS + 8 * value), start), stop)
            call(read(loops + SETTLE), (loops, there, here, home, start, end, bits - width))
            start = end
        return
    # The highest digits, lowest first; and then each group that they leave tied.
    widest = min(bit_length(count), NEAR_BITS)
    passes = -(-min(bits, bit_length(count) + SPARE_BITS) // widest)
    width = min(-(-bits // passes), widest)
    lowest = max(bits - passes * width, 0)
    shifts = range(lowest, bits, width)
    # If a copy is due, it comes first, since it brings the other side into the cache in order.
    if len(shifts) % 2 == (here == home):
        call(read(loops + COPY), (here, start, stop, there))
        here, there = there, here
    for shift in shifts:
        _distribute(loops, here, there, start, stop, digit, shift, width)
        here, there = there, here
    if lowest:
        _untie(loops, home, here + there - home, start, stop, low, lowest)


@jitted  # type: ignore[untyped-decorator]
def _fall(loops: int, side: int, start: int, stop: int) -> int:
    result = reserve(1)
    call(read(loops + FALL), (side, start, stop, result))
    return int(read(result))


@jitted  # type: ignore[untyped-decorator]
def _group(loops: int, side: int, index: int, low: int, shift: int) -> int:
    result = reserve(1)
    call(read(loops + RANK), (side, index, result))
    return int(read(result) - low >> shift)


@jitted  # type: ignore[untyped-decorator]
def _distribute(
    loops: int, here: int, there: int, start: int, stop: int, digit: int, shift: int, width: int
) -> None:
    """Leaves in the digit's counts where each of its values ends."""
    write(digit + SHIFT, shift)
    write(digit + MASK, (1 << width) - 1)
    write(digit + LAST, stop - 1)
    counts = range(digit + COUNTS, digit + COUNTS + (8 << width), 8)
    for word in counts:
        write(word, 0)
    call(read(loops + COUNT), (here, start, stop, digit))
    place = start
    for word in counts:
        place += read(word)
        write(word, place - read(word))
    call(read(loops + MOVE), (here, start, stop, digit, there))


@jitted  # type: ignore[untyped-decorator]
def _untie(loops: int, side: int, other: int, start: int, stop: int, low: int, shift: int) -> None:
    """Sorts each group that agrees above `shift` bits, and is out of order."""
    fall = _fall(loops, side, start, stop)
    while fall < stop:
        first, end, group = fall - 1, fall + 1, _group(loops, side, fall, low, shift)
        while first > start and _group(loops, side, first - 1, low, shift) == group:
            first -= 1
        while end < stop and _group(loops, side, end, low, shift) == group:
            end += 1
        call(read(loops + SETTLE), (loops, side, other, side, first, end, shift))
        start, fall = end, _fall(loops, side, end, stop)
