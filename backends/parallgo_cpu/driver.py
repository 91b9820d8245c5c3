"""Shares a launch's chunks among threads. Compiled once by Numba, whatever the operator.

It is work stealing over atomic counters, so any number of threads finishes the job. Each thread
starts on its own share of the chunks, which a repeated call then finds in that core's cache, and
then steals from the others' shares. A ticket is a chunk's number, counted over all the rows.

A scan is either reduce-then-scan, in two rounds, or one round of decoupled look-back. Look-back has
a single share, so that a chunk only waits for earlier ones, which are already running.

Structures are int64 words in memory. The constants below are their offsets in bytes.
"""

from parallgo_cpu.atomics import call, exchange, fetch_add, load, store
from parallgo_cpu.driver_compiler import jitted

# A job's words, which never change. It has TICKETS chunks, and CHUNKS of them in each row.
POOL, MODE, THREADS, TICKETS, CHUNKS, LENGTH, GRAIN, NODE_SIZE = range(0, 64, 8)
ALL_CHUNKS, CHUNK_OR_TOTAL, MERGE, FINISH_OR_SCAN, POLL = range(64, 104, 8)
# A job's modes. TOTALS is a reduce. SCANS is a round of TOTALS, and then one that scans.
INDEPENDENT, TOTALS, SCANS, LOOK_BACK = range(4)

# The pool's words: the current round's, those that seldom change, and a flag set during a job.
GENERATION, JOB, ROUND, SHARES, RECORD, READY, NODES, WANTED = range(0, 64, 8)
SIZE, STOPPING, YIELD, ACQUIRE, RELEASE, SCRATCH = range(128, 176, 8)
BUSY = 256
# Then each thread's words. Cache lines are fetched in pairs, so the groups lie two lines apart.
WORKERS, WORKER_SIZE = 512, 256
ASLEEP, LOCK, WORKING, TICKET, STOP = 0, 8, 16, 128, 136

# A yield is a system call, and would be noticed in a job of a few microseconds.
SPINS_PER_YIELD = 1024
# About 200 microseconds: a worker stays awake between the calls of a loop.
IDLE_SPINS = 256 * SPINS_PER_YIELD


def run_job(job: int, record: int, scratch: int) -> None:
    """Runs a job on the calling thread, with whichever workers are free and arrive in time."""
    pool, mode, tickets = load(job + POOL), load(job + MODE), load(job + TICKETS)
    if load(job + THREADS) < 2 or exchange(pool + BUSY, 1):
        if mode == INDEPENDENT:
            call(load(job + CHUNK_OR_TOTAL), (record, 0, load(job + LENGTH)))
        else:
            call(load(job + ALL_CHUNKS), (record,))
        return
    scratch = scratch or load(pool + SCRATCH)
    store(pool + RECORD, record)
    store(pool + READY, scratch)
    store(pool + NODES, scratch + 8 * tickets)
    if mode == LOOK_BACK:
        for ticket in range(tickets):
            store(scratch + 8 * ticket, 0)
    _round(pool, job, TOTALS if mode == SCANS else mode)
    if mode == TOTALS or mode == SCANS:  # noqa: SIM109
        for row in range(tickets // load(job + CHUNKS)):
            _up_sweep(pool, job, row)
            if mode == TOTALS:
                _finish_row(pool, job, row)
    if mode == SCANS:
        _round(pool, job, SCANS)
    store(pool + BUSY, 0)


def run_worker(pool: int, number: int) -> None:
    """A worker's main loop. The numbers start at 1, since the calling thread is 0."""
    worker = _worker(pool, number)
    seen = spins = 0
    while not load(pool + STOPPING):
        generation = load(pool + GENERATION)
        if generation != seen and number < load(pool + WANTED):
            seen, spins = generation, 0
            _wake_children(pool, number)
            exchange(worker + WORKING, 1)
            # By now it may be a later round.
            job = load(pool + JOB)
            if job:
                _work(pool, job, number)
            store(worker + WORKING, 0)
        elif spins < IDLE_SPINS:
            spins = _spin(pool, spins)
        else:
            exchange(worker + ASLEEP, 1)
            # Sleeps on the lock, unless work has come and this thread clears the flag itself.
            # Any other thread that clears the flag releases the lock.
            is_idle = load(pool + GENERATION) == generation and not load(pool + STOPPING)
            if is_idle or not exchange(worker + ASLEEP, 0):
                call(load(pool + ACQUIRE), (load(worker + LOCK), 1))
            spins = 0


def stop_workers(pool: int) -> None:
    """Waits for the running job, ends the workers, and leaves the pool marked as busy."""
    while exchange(pool + BUSY, 1):
        call(load(pool + YIELD), (0,))
    exchange(pool + STOPPING, 1)
    fetch_add(pool + GENERATION, 1)
    for number in range(1, load(pool + SIZE)):
        _wake(pool, number)


@jitted
def _worker(pool: int, number: int) -> int:
    return pool + WORKERS + WORKER_SIZE * number


@jitted
def _spin(pool: int, spins: int) -> int:
    """Counts an iteration of a busy wait, and now and then lets other threads run."""
    if spins % SPINS_PER_YIELD == SPINS_PER_YIELD - 1:
        call(load(pool + YIELD), (0,))
    return spins + 1


@jitted
def _spin_and_poll(pool: int, job: int, spins: int) -> int:
    """Also polls for signals, since the awaited thread may be in an endless loop."""
    if spins % SPINS_PER_YIELD == SPINS_PER_YIELD - 1 and load(job + POLL):
        call(load(job + POLL), (load(pool + RECORD),))
    return _spin(pool, spins)


@jitted
def _wake(pool: int, number: int) -> None:
    worker = _worker(pool, number)
    if load(worker + ASLEEP) and exchange(worker + ASLEEP, 0):
        call(load(pool + RELEASE), (load(worker + LOCK),))


@jitted
def _wake_children(pool: int, number: int) -> None:
    """Each thread wakes four more, since a wake-up costs its sender microseconds."""
    for child in range(4 * number + 1, min(4 * number + 5, load(pool + WANTED))):
        _wake(pool, child)


@jitted
def _round(pool: int, job: int, mode: int) -> None:
    tickets, threads = load(job + TICKETS), load(job + THREADS)
    shares = 1 if mode == LOOK_BACK else threads
    for share in range(shares):
        store(_worker(pool, share) + TICKET, tickets * share // shares)
        store(_worker(pool, share) + STOP, tickets * (share + 1) // shares)
    store(pool + ROUND, mode)
    store(pool + SHARES, shares)
    store(pool + WANTED, threads)
    store(pool + JOB, job)
    fetch_add(pool + GENERATION, 1)
    _wake_children(pool, 0)
    _work(pool, job, 0)
    exchange(pool + JOB, 0)
    spins = 0
    for number in range(1, load(pool + SIZE)):
        while load(_worker(pool, number) + WORKING):
            spins = _spin_and_poll(pool, job, spins)


@jitted
def _work(pool: int, job: int, number: int) -> None:
    shares = load(pool + SHARES)
    for step in range(shares):
        worker = _worker(pool, (number + step) % shares)
        # Reads before it steals, since a write would take the cache line from its owner.
        if not step or load(worker + TICKET) < load(worker + STOP):
            _work_through(pool, job, worker)


@jitted
def _work_through(pool: int, job: int, worker: int) -> None:
    mode, record, chunks = load(pool + ROUND), load(pool + RECORD), load(job + CHUNKS)
    length, grain = load(job + LENGTH), load(job + GRAIN)
    ticket, stop = fetch_add(worker + TICKET, 1), load(worker + STOP)
    while ticket < stop:
        chunk = ticket % chunks
        start, count = ticket // chunks * length + chunk * grain, min(grain, length - chunk * grain)
        if mode == INDEPENDENT:
            call(load(job + CHUNK_OR_TOTAL), (record, start, count))
        elif mode != SCANS:
            call(load(job + CHUNK_OR_TOTAL), (record, start, count, _node(pool, job, ticket)))
        if mode == LOOK_BACK:
            _look_back(pool, job, ticket, chunk)
        following = fetch_add(worker + TICKET, 1)
        if mode >= SCANS:
            # This chunk is still in the core's cache, and the next arrives while it is scanned.
            ahead = following // chunks * length + following % chunks * grain - start
            nodes = _node(pool, job, ticket - chunk)
            call(load(job + FINISH_OR_SCAN), (record, start, count, nodes, chunk, ahead))
        ticket = following


@jitted
def _node(pool: int, job: int, ticket: int) -> int:
    """Holds a chunk's total, then that of the largest subtree that ends with the chunk."""
    return load(pool + NODES) + load(job + NODE_SIZE) * ticket


@jitted
def _merge(pool: int, job: int, left: int, right: int) -> None:
    call(load(job + MERGE), (load(pool + RECORD), _node(pool, job, left), _node(pool, job, right)))


@jitted
def _await(pool: int, job: int, ticket: int) -> None:
    spins = 0
    while not load(load(pool + READY) + 8 * ticket):
        spins = _spin_and_poll(pool, job, spins)


@jitted
def _look_back(pool: int, job: int, ticket: int, chunk: int) -> None:
    """Decoupled look-back, over a binary tree so that the order of combining is fixed."""
    span = 1
    while chunk & span:
        _await(pool, job, ticket - span)
        _merge(pool, job, ticket - span, ticket)
        span *= 2
    # Published before waiting on the larger subtrees, or the chunks would form one chain.
    store(load(pool + READY) + 8 * ticket, 1)
    covered = chunk & -span
    while covered:
        _await(pool, job, ticket - chunk + covered - 1)
        covered &= covered - 1


@jitted
def _up_sweep(pool: int, job: int, row: int) -> None:
    first = row * load(job + CHUNKS)
    for chunk in range(load(job + CHUNKS)):
        span = 1
        while chunk & span:
            _merge(pool, job, first + chunk - span, first + chunk)
            span *= 2


@jitted
def _finish_row(pool: int, job: int, row: int) -> None:
    chunks = load(job + CHUNKS)
    first, last = row * chunks, row * chunks + chunks - 1
    covered = chunks & (chunks - 1)
    while covered:
        _merge(pool, job, first + covered - 1, last)
        covered &= covered - 1
    call(load(job + FINISH_OR_SCAN), (load(pool + RECORD), row, _node(pool, job, last)))
