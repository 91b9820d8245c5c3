"""Shares a launch's chunks among threads. Compiled once by Numba, whatever the operator.

Threads take chunks from an atomic counter, so any number of them finishes the job, and a chunk
only ever waits for earlier ones, which are already running.
"""

from numba.extending import register_jitable

from parallgo_cpu.atomics import call, exchange, fetch_add, load

# A job's words. The first three are set by the driver.
TICKET, NODES, READY = 0, 8, 16
MODE, RECORD, ROWS, LENGTH, GRAIN, NODE_SIZE = 24, 32, 40, 48, 56, 64
PIECE_OR_TOTAL, MERGE, FINISH_OR_SCAN = 72, 80, 88
INDEPENDENT, REDUCE, SCAN = 0, 1, 2

# The team's words, then a cache line for each worker.
GENERATION, JOB, STOPPING, WANTED, YIELD, ACQUIRE, RELEASE, INSIDE = 0, 8, 16, 24, 32, 40, 48, 64
SEATS, SEAT_SIZE = 128, 64
ASLEEP, LOCK = 0, 8

# About 200 microseconds: a worker stays awake between the calls of a loop.
IDLE_YIELDS = 600

jitted = register_jitable(error_model="numpy", _nrt=False)


def lead(team: int, job: int) -> None:
    """Runs a job on the calling thread and whichever workers arrive in time."""
    rows, chunks = load(job + ROWS), _chunks_per_row(job)
    if load(job + MODE) == SCAN:
        for ticket in range(rows * chunks):
            exchange(load(job + READY) + 8 * ticket, 0)
    exchange(team + JOB, job)
    fetch_add(team + GENERATION, 1)
    _wake_children(team, 0)
    _work(team, job)
    exchange(team + JOB, 0)
    while load(team + INSIDE):
        call(load(team + YIELD), (0,))
    if load(job + MODE) == REDUCE:
        for row in range(rows):
            _finish_row(job, row, chunks)


def serve(team: int, number: int) -> None:
    """The life of the worker with this number, from 1 up."""
    seat = team + SEATS + SEAT_SIZE * number
    seen = idle = 0
    while not load(team + STOPPING):
        generation = load(team + GENERATION)
        if generation != seen and number < load(team + WANTED):
            seen, idle = generation, 0
            _wake_children(team, number)
            fetch_add(team + INSIDE, 1)
            job = load(team + JOB)
            if job:
                _work(team, job)
            fetch_add(team + INSIDE, -1)
        elif idle < IDLE_YIELDS:
            idle += 1
            call(load(team + YIELD), (0,))
        else:
            exchange(seat + ASLEEP, 1)
            # Whoever clears the flag owes the lock a release, or takes the nap back.
            is_idle = load(team + GENERATION) == generation and not load(team + STOPPING)
            if is_idle or not exchange(seat + ASLEEP, 0):
                call(load(team + ACQUIRE), (load(seat + LOCK), 1))
            idle = 0


def dismiss(team: int, threads: int) -> None:
    exchange(team + STOPPING, 1)
    fetch_add(team + GENERATION, 1)
    for number in range(1, threads):
        _wake(team, number)


@jitted  # type: ignore[untyped-decorator]
def _wake(team: int, number: int) -> None:
    seat = team + SEATS + SEAT_SIZE * number
    if load(seat + ASLEEP) and exchange(seat + ASLEEP, 0):
        call(load(team + RELEASE), (load(seat + LOCK),))


@jitted  # type: ignore[untyped-decorator]
def _wake_children(team: int, number: int) -> None:
    """Each thread wakes four more, since a wake-up costs its sender microseconds."""
    for child in range(4 * number + 1, min(4 * number + 5, load(team + WANTED))):
        _wake(team, child)


@jitted  # type: ignore[untyped-decorator]
def _chunks_per_row(job: int) -> int:
    return int(-(-load(job + LENGTH) // load(job + GRAIN)))


@jitted  # type: ignore[untyped-decorator]
def _work(team: int, job: int) -> None:
    mode, record = load(job + MODE), load(job + RECORD)
    length, grain, chunks = load(job + LENGTH), load(job + GRAIN), _chunks_per_row(job)
    ticket = fetch_add(job + TICKET, 1)
    while ticket < load(job + ROWS) * chunks:
        chunk = ticket % chunks
        start, count = ticket // chunks * length + chunk * grain, min(grain, length - chunk * grain)
        if mode == INDEPENDENT:
            call(load(job + PIECE_OR_TOTAL), (record, start, count))
        else:
            call(load(job + PIECE_OR_TOTAL), (record, start, count, _node(job, ticket)))
        if mode == SCAN:
            _look_back(team, job, ticket, chunk)
        following = fetch_add(job + TICKET, 1)
        if mode == SCAN:
            # This chunk is still in the core's cache, and the next arrives while it is scanned.
            ahead = following // chunks * length + following % chunks * grain - start
            nodes = _node(job, ticket - chunk)
            call(load(job + FINISH_OR_SCAN), (record, start, count, nodes, chunk, ahead))
        ticket = following


@jitted  # type: ignore[untyped-decorator]
def _node(job: int, ticket: int) -> int:
    """Holds a chunk's total, then that of the largest subtree that ends with the chunk."""
    return int(load(job + NODES) + load(job + NODE_SIZE) * ticket)


@jitted  # type: ignore[untyped-decorator]
def _merge(job: int, left: int, right: int) -> None:
    call(load(job + MERGE), (load(job + RECORD), _node(job, left), _node(job, right)))


@jitted  # type: ignore[untyped-decorator]
def _await(team: int, job: int, ticket: int) -> None:
    while not load(load(job + READY) + 8 * ticket):
        call(load(team + YIELD), (0,))


@jitted  # type: ignore[untyped-decorator]
def _look_back(team: int, job: int, ticket: int, chunk: int) -> None:
    span = 1
    while chunk & span:
        _await(team, job, ticket - span)
        _merge(job, ticket - span, ticket)
        span *= 2
    # Published before waiting on the larger subtrees, or the chunks would form one chain.
    exchange(load(job + READY) + 8 * ticket, 1)
    covered = chunk & -span
    while covered:
        _await(team, job, ticket - chunk + covered - 1)
        covered &= covered - 1


@jitted  # type: ignore[untyped-decorator]
def _finish_row(job: int, row: int, chunks: int) -> None:
    first, last = row * chunks, row * chunks + chunks - 1
    for chunk in range(chunks):
        span = 1
        while chunk & span:
            _merge(job, first + chunk - span, first + chunk)
            span *= 2
    covered = chunks & (chunks - 1)
    while covered:
        _merge(job, first + covered - 1, last)
        covered &= covered - 1
    call(load(job + FINISH_OR_SCAN), (load(job + RECORD), row, _node(job, last)))
