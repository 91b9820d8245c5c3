"""Shares a launch's chunks among threads. Compiled once by Numba, whatever the operator.

Threads take chunks from atomic counters, so any number of them finishes the job. Each starts with
a share of its own, which a repeated call then finds in that core's cache, and goes on to the
others'. A chained scan has one share, so a chunk only waits for earlier ones, which are running.
"""

from numba.extending import register_jitable

from parallgo_cpu.atomics import call, exchange, fetch_add, load, store

# A job's words, which never change. It has TICKETS chunks, and CHUNKS of them in each row.
TEAM, MODE, THREADS, TICKETS, CHUNKS, LENGTH, GRAIN, NODE_SIZE = range(0, 64, 8)
WHOLE, PIECE_OR_TOTAL, MERGE, FINISH_OR_SCAN, POLL = range(64, 104, 8)
# A scan in two rounds is a round of TOTALS and then one of SCANS.
PIECES, TOTALS, SCANS, CHAINED_SCAN = range(4)

# The team's words: those of a round, those that seldom change, and its lock.
GENERATION, JOB, ROUND, SHARES, RECORD, READY, NODES, WANTED = range(0, 64, 8)
SIZE, STOPPING, YIELD, ACQUIRE, RELEASE, SCRATCH = range(128, 176, 8)
BUSY = 256
# Then a seat for each thread. Cache lines are fetched in pairs, so all of these are two apart.
SEATS, SEAT_SIZE = 512, 256
ASLEEP, LOCK, INSIDE, TICKET, STOP = 0, 8, 16, 128, 136

# A yield is a system call, and would be noticed in a job of a few microseconds.
LOOKS_PER_YIELD = 1024
# About 200 microseconds: a worker stays awake between the calls of a loop.
IDLE_LOOKS = 256 * LOOKS_PER_YIELD

jitted = register_jitable(error_model="numpy", _nrt=False)


def lead(job: int, record: int, scratch: int) -> None:
    """Runs a job on the calling thread, with whichever workers are free and arrive in time."""
    team, mode, tickets = load(job + TEAM), load(job + MODE), load(job + TICKETS)
    if load(job + THREADS) < 2 or exchange(team + BUSY, 1):
        if mode == PIECES:
            call(load(job + PIECE_OR_TOTAL), (record, 0, load(job + LENGTH)))
        else:
            call(load(job + WHOLE), (record,))
        return
    scratch = scratch or load(team + SCRATCH)
    store(team + RECORD, record)
    store(team + READY, scratch)
    store(team + NODES, scratch + 8 * tickets)
    if mode == CHAINED_SCAN:
        for ticket in range(tickets):
            store(scratch + 8 * ticket, 0)
    _round(team, job, TOTALS if mode == SCANS else mode)
    if mode == TOTALS or mode == SCANS:  # noqa: SIM109
        for row in range(tickets // load(job + CHUNKS)):
            _grow_tree(team, job, row)
            if mode == TOTALS:
                _finish_row(team, job, row)
    if mode == SCANS:
        _round(team, job, SCANS)
    store(team + BUSY, 0)


def serve(team: int, number: int) -> None:
    """The life of the worker with this number, from 1 up."""
    seat = _seat(team, number)
    seen = looks = 0
    while not load(team + STOPPING):
        generation = load(team + GENERATION)
        if generation != seen and number < load(team + WANTED):
            seen, looks = generation, 0
            _wake_children(team, number)
            exchange(seat + INSIDE, 1)
            # By now it may be a later round.
            job = load(team + JOB)
            if job:
                _work(team, job, number)
            store(seat + INSIDE, 0)
        elif looks < IDLE_LOOKS:
            looks = _looked(team, looks)
        else:
            exchange(seat + ASLEEP, 1)
            # Whoever clears the flag owes the lock a release, or takes the nap back.
            is_idle = load(team + GENERATION) == generation and not load(team + STOPPING)
            if is_idle or not exchange(seat + ASLEEP, 0):
                call(load(team + ACQUIRE), (load(seat + LOCK), 1))
            looks = 0


def dismiss(team: int) -> None:
    """Waits for the running job, ends the workers, and leaves the team marked as busy."""
    while exchange(team + BUSY, 1):
        call(load(team + YIELD), (0,))
    exchange(team + STOPPING, 1)
    fetch_add(team + GENERATION, 1)
    for number in range(1, load(team + SIZE)):
        _wake(team, number)


@jitted  # type: ignore[untyped-decorator]
def _seat(team: int, number: int) -> int:
    return team + SEATS + SEAT_SIZE * number


@jitted  # type: ignore[untyped-decorator]
def _looked(team: int, looks: int) -> int:
    """Counts a look at something awaited, and now and then lets other threads run."""
    if looks % LOOKS_PER_YIELD == LOOKS_PER_YIELD - 1:
        call(load(team + YIELD), (0,))
    return looks + 1


@jitted  # type: ignore[untyped-decorator]
def _waited(team: int, job: int, looks: int) -> int:
    """`_looked`, at another thread's work, which only a signal to this thread may ever end."""
    if looks % LOOKS_PER_YIELD == LOOKS_PER_YIELD - 1 and load(job + POLL):
        call(load(job + POLL), (load(team + RECORD),))
    return int(_looked(team, looks))


@jitted  # type: ignore[untyped-decorator]
def _wake(team: int, number: int) -> None:
    seat = _seat(team, number)
    if load(seat + ASLEEP) and exchange(seat + ASLEEP, 0):
        call(load(team + RELEASE), (load(seat + LOCK),))


@jitted  # type: ignore[untyped-decorator]
def _wake_children(team: int, number: int) -> None:
    """Each thread wakes four more, since a wake-up costs its sender microseconds."""
    for child in range(4 * number + 1, min(4 * number + 5, load(team + WANTED))):
        _wake(team, child)


@jitted  # type: ignore[untyped-decorator]
def _round(team: int, job: int, mode: int) -> None:
    tickets, threads = load(job + TICKETS), load(job + THREADS)
    shares = 1 if mode == CHAINED_SCAN else threads
    for share in range(shares):
        store(_seat(team, share) + TICKET, tickets * share // shares)
        store(_seat(team, share) + STOP, tickets * (share + 1) // shares)
    store(team + ROUND, mode)
    store(team + SHARES, shares)
    store(team + WANTED, threads)
    store(team + JOB, job)
    fetch_add(team + GENERATION, 1)
    _wake_children(team, 0)
    _work(team, job, 0)
    exchange(team + JOB, 0)
    looks = 0
    for number in range(1, load(team + SIZE)):
        while load(_seat(team, number) + INSIDE):
            looks = _waited(team, job, looks)


@jitted  # type: ignore[untyped-decorator]
def _work(team: int, job: int, number: int) -> None:
    shares = load(team + SHARES)
    for turn in range(shares):
        seat = _seat(team, (number + turn) % shares)
        # Looked at first, since a write would take the line from its owner.
        if not turn or load(seat + TICKET) < load(seat + STOP):
            _work_through(team, job, seat)


@jitted  # type: ignore[untyped-decorator]
def _work_through(team: int, job: int, seat: int) -> None:
    mode, record, chunks = load(team + ROUND), load(team + RECORD), load(job + CHUNKS)
    length, grain = load(job + LENGTH), load(job + GRAIN)
    ticket, stop = fetch_add(seat + TICKET, 1), load(seat + STOP)
    while ticket < stop:
        chunk = ticket % chunks
        start, count = ticket // chunks * length + chunk * grain, min(grain, length - chunk * grain)
        if mode == PIECES:
            call(load(job + PIECE_OR_TOTAL), (record, start, count))
        elif mode != SCANS:
            call(load(job + PIECE_OR_TOTAL), (record, start, count, _node(team, job, ticket)))
        if mode == CHAINED_SCAN:
            _look_back(team, job, ticket, chunk)
        following = fetch_add(seat + TICKET, 1)
        if mode >= SCANS:
            # This chunk is still in the core's cache, and the next arrives while it is scanned.
            ahead = following // chunks * length + following % chunks * grain - start
            nodes = _node(team, job, ticket - chunk)
            call(load(job + FINISH_OR_SCAN), (record, start, count, nodes, chunk, ahead))
        ticket = following


@jitted  # type: ignore[untyped-decorator]
def _node(team: int, job: int, ticket: int) -> int:
    """Holds a chunk's total, then that of the largest subtree that ends with the chunk."""
    return int(load(team + NODES) + load(job + NODE_SIZE) * ticket)


@jitted  # type: ignore[untyped-decorator]
def _merge(team: int, job: int, left: int, right: int) -> None:
    call(load(job + MERGE), (load(team + RECORD), _node(team, job, left), _node(team, job, right)))


@jitted  # type: ignore[untyped-decorator]
def _await(team: int, job: int, ticket: int) -> None:
    looks = 0
    while not load(load(team + READY) + 8 * ticket):
        looks = _waited(team, job, looks)


@jitted  # type: ignore[untyped-decorator]
def _look_back(team: int, job: int, ticket: int, chunk: int) -> None:
    span = 1
    while chunk & span:
        _await(team, job, ticket - span)
        _merge(team, job, ticket - span, ticket)
        span *= 2
    # Published before waiting on the larger subtrees, or the chunks would form one chain.
    store(load(team + READY) + 8 * ticket, 1)
    covered = chunk & -span
    while covered:
        _await(team, job, ticket - chunk + covered - 1)
        covered &= covered - 1


@jitted  # type: ignore[untyped-decorator]
def _grow_tree(team: int, job: int, row: int) -> None:
    first = row * load(job + CHUNKS)
    for chunk in range(load(job + CHUNKS)):
        span = 1
        while chunk & span:
            _merge(team, job, first + chunk - span, first + chunk)
            span *= 2


@jitted  # type: ignore[untyped-decorator]
def _finish_row(team: int, job: int, row: int) -> None:
    chunks = load(job + CHUNKS)
    first, last = row * chunks, row * chunks + chunks - 1
    covered = chunks & (chunks - 1)
    while covered:
        _merge(team, job, first + covered - 1, last)
        covered &= covered - 1
    call(load(job + FINISH_OR_SCAN), (load(team + RECORD), row, _node(team, job, last)))
