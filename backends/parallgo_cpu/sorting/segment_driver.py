"""Sorts segments, each on one thread. Compiled once by Numba, whatever the columns and the key.

A chunk is GRAIN elements, and takes the segments that start among those.
"""

from parallgo_cpu.atomics import call, read, reserve, write
from parallgo_cpu.driver_compiler import jitted
from parallgo_cpu.sorting.driver import COPY, KEY_BITS, MOST_TAGS, SORT_RANGE

# The words of the task. With no OFFSETS, each segment has LENGTH elements.
LOOPS, ENUMERATE, ROWS, OFFSETS, COUNT, LENGTH, SIZE, GRAIN, LONGEST, COLUMNS = range(0, 80, 8)
# From here on, each column has its source; then each its target, its scratch and its itemsize.
BUFFERS = 80
# Each chunk has a row of words in ROWS: the start and the stop of a segment that it leaves unsorted
# for having over LONGEST elements, or a stop of 0 for none; and then room for two buffers.
START, STOP, SPARE = range(0, 24, 8)
MOST_ENUMERATED = 32
_TAG_WORDS = 2 * MOST_TAGS


def sort_segments(task: int, first: int, count: int) -> None:
    """Sorts `count` chunks, and copies what they have of the elements outside all segments."""
    loops, size, grain = read(task + LOOPS), 8 * read(task + COLUMNS), read(task + GRAIN)
    source, target, last = task + BUFFERS, task + BUFFERS + size, read(task + COUNT) - 1
    low, high = first * grain, min((first + count) * grain, read(task + SIZE))
    call(read(loops + COPY), (source, low, max(low, min(_edge(task, 0), high)), target))
    call(read(loops + COPY), (source, min(max(_edge(task, last), low), high), high, target))
    tags, segment, stride = reserve(_TAG_WORDS), _first_from(task, low), SPARE + 2 * size
    scratch, spare = target + size, read(task + ROWS) + stride * first + SPARE
    for chunk in range(first, first + count):
        write(read(task + ROWS) + stride * chunk + STOP, 0)
    room = start = _edge(task, min(segment, last))
    while segment < last and start < high:
        segment += 1
        stop = _edge(task, segment)
        if stop - start <= MOST_ENUMERATED:
            call(read(task + ENUMERATE), (source, start, stop, target))
        elif stop - start > read(task + LONGEST):
            row = read(task + ROWS) + stride * (start // grain)
            write(row + START, start)
            write(row + STOP, stop)
        else:
            # Each segment reuses the scratch of the first, which is still in the cache.
            for k in range(0, size, 8):
                write(spare + k, read(scratch + k) - (start - room) * read(scratch + size + k))
            call(read(loops + COPY), (source, start, stop, target))
            arguments = (loops, tags, target, spare, target, start, stop, KEY_BITS)
            call(read(loops + SORT_RANGE), arguments)
        start = stop


@jitted
def _edge(task: int, number: int) -> int:
    offsets = read(task + OFFSETS)
    return read(offsets + 8 * number) if offsets else number * read(task + LENGTH)


@jitted
def _first_from(task: int, position: int) -> int:
    """The number of the first edge that is not before `position`."""
    low, high = 0, read(task + COUNT)
    while low < high:
        middle = low + high >> 1
        if _edge(task, middle) < position:
            low = middle + 1
        else:
            high = middle
    return low
