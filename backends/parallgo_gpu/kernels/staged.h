// Lines through local memory, in plain OpenCL 1.2. A slab is one part of every column of a row.
// A group takes one slab of a long row, or as many short rows as fit. It moves them in index
// order, and then each thread takes a run of one line.

// The gaps spread the runs over the memory's banks.
#define PADDED(at) ((at) + (at) / 32)
#define COLUMNS (ONE_COLUMN ? 1 : (int)a->record.columns)
#define STAGED_ELEMENTS PADDED(THREADS * WIDTH)

typedef struct {
    Part own;    // The part in which this thread has its run.
    i64 first;   // The index of the group's first element,
    int held;    // and how many it has.
    int member;  // Which of the part's runs this is,
    int at;      // where it starts among the group's elements,
    int left;    // and how many of the part's elements remain from there; none if it is idle.
} Seat;

// Fills `x`, and leaves in `ending` the largest subtree of the part that ends at each run.
DEVICE Seat take_seat(const Args *a, LOCAL Element *staged, LOCAL Element *ending, Element *x) {
    const int log_team = 63 - leading_zeros(a->record.segment) - LOG_WIDTH;
    const int columns = COLUMNS, team = THREAD >> log_team;
    const int slabs = parts_per_line(a) > 1 ? 1 : (THREADS >> log_team) / columns;
    Seat seat;
    seat.own = part_numbered(a, (u64)GROUP * slabs * columns, columns);
    seat.first = seat.own.first;
    seat.held = least(slabs, a->record.rows - seat.own.row) * seat.own.count * columns;
    seat.own.row += team / columns;
    seat.own.column = team % columns;
    seat.member = THREAD - (team << log_team);
    const int along = team / columns * (int)seat.own.count + seat.member * WIDTH;
    seat.at = along * columns + team % columns;
    seat.left = seat.at < seat.held ? seat.own.count - seat.member * WIDTH : 0;

    UNROLLED(k, WIDTH) {
        const int at = k * THREADS + THREAD;
        x[k] = load(a, seat.first + (at < seat.held ? at : 0));
    }
    UNROLLED(k, WIDTH) staged[PADDED(k * THREADS + THREAD)] = x[k];
    BARRIER();
    if (seat.left > 0) {
        UNROLLED(k, WIDTH) x[k] = staged[PADDED(seat.at + (k < seat.left ? k * columns : 0))];
        ending[THREAD] = run_total(a, x, seat.left);
    }
    for (int level = 0; level < log_team; level++) {
        BARRIER();
        if (seat.left > 0 && ((seat.member + 1) & ((2 << level) - 1)) == 0)
            ending[THREAD] = combine(a, ending[THREAD - (1 << level)], ending[THREAD]);
    }
    BARRIER();
    return seat;
}

#if ONE_COLUMN
KERNEL(totals) {
    BEGIN;
    SHARED Element staged[STAGED_ELEMENTS], ending[THREADS];
    Element x[WIDTH];
    const Seat seat = take_seat(a, staged, ending, x);
    if (seat.left <= 0 || seat.left > WIDTH) return;
    Element total = ending[THREAD];
    for (int covered = seat.member + 1; (covered &= covered - 1);)
        total = combine(a, ending[THREAD - seat.member + covered - 1], total);
    hand_in(a, seat.own.row, seat.own.part, 0, total);
}
#endif

#if SCAN
KERNEL(scan) {
    BEGIN;
    SHARED Element staged[STAGED_ELEMENTS], ending[THREADS];
    Element x[WIDTH];
    const Seat seat = take_seat(a, staged, ending, x);
    if (seat.left > 0) {
        NEW_STACK(stack);
        push_earlier_parts(a, &stack, seat.own);
        for (int covered = 0; covered < seat.member;) {
            covered = next_covered(covered, seat.member);
            push(a, &stack, ending[THREAD - seat.member + covered - 1], 0);
        }
        scan_after(a, &stack, x);
        UNROLLED(k, WIDTH) if (k < seat.left) staged[PADDED(seat.at + k * COLUMNS)] = x[k];
    }
    BARRIER();
    for (int at = THREAD; at < seat.held; at += THREADS)
        store(a, seat.first + at, staged[PADDED(at)]);
}
#endif
