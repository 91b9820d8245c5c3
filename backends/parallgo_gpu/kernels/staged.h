// Reduce and scan through local memory, in plain OpenCL 1.2. A slab is one part of every column of
// a row. A group takes one slab of a long row, or as many short rows as fit. It loads them in index
// order, and then each thread takes a run of one line.

// Padding avoids bank conflicts.
#define PADDED(at) ((at) + (at) / 32)
#define STAGED_COLUMNS (ONE_COLUMN ? 1 : (int)COLUMNS)
#define STAGED_ELEMENTS PADDED(THREADS * WIDTH)

typedef struct {
    Part own;    // The part that holds this thread's run.
    i64 first;   // The index of the group's first element.
    int held;    // The number of elements that the group holds.
    int number;  // The run's number in its part.
    int at;      // The run's start among the group's elements.
    int left;    // The part's elements from there on; 0 or less for an idle thread.
} Run;

// Loads the thread's run into `x`. `subtree` gets the part's largest subtree ending at each run.
DEVICE Run load_run(const Args *a, LOCAL Element *staged, LOCAL Element *subtree, Element *x) {
    const int log_runs = LOG2(PART_LENGTH) - LOG_WIDTH;
    const int columns = STAGED_COLUMNS, line = THREAD >> log_runs;
    const int slabs = parts_per_line(a) > 1 ? 1 : (THREADS >> log_runs) / columns;
    Run run;
    run.own = part_at(a, (u64)GROUP * slabs * columns, columns);
    run.first = run.own.first;
    run.held = min64(slabs, ROWS - run.own.row) * run.own.count * columns;
    run.own.row += line / columns;
    run.own.column = line % columns;
    run.number = THREAD - (line << log_runs);
    const int along = line / columns * (int)run.own.count + run.number * WIDTH;
    run.at = along * columns + line % columns;
    run.left = run.at < run.held ? run.own.count - run.number * WIDTH : 0;

    UNROLLED(k, WIDTH) {
        const int at = k * THREADS + THREAD;
        x[k] = load(a, run.first + (at < run.held ? at : 0));
    }
    UNROLLED(k, WIDTH) staged[PADDED(k * THREADS + THREAD)] = x[k];
    BARRIER();
    if (run.left > 0) {
        UNROLLED(k, WIDTH) x[k] = staged[PADDED(run.at + (k < run.left ? k * columns : 0))];
        subtree[THREAD] = run_total(a, x, run.left);
    }
    for (int level = 0; level < log_runs; level++) {
        BARRIER();
        if (run.left > 0 && ((run.number + 1) & ((2 << level) - 1)) == 0)
            subtree[THREAD] = combine(a, subtree[THREAD - (1 << level)], subtree[THREAD]);
    }
    BARRIER();
    return run;
}

KERNEL(totals) {
    UNPACK_ARGS;
    SHARED Element staged[STAGED_ELEMENTS], subtree[THREADS];
    Element x[WIDTH];
    const Run run = load_run(a, staged, subtree, x);
    if (run.left <= 0 || run.left > WIDTH) return;
    Element total = subtree[THREAD];
    for (int covered = run.number + 1; (covered &= covered - 1);)
        total = combine(a, subtree[THREAD - run.number + covered - 1], total);
    store_total(a, run.own.row, run.own.part, run.own.column, total);
}

#if SCAN
KERNEL(scan) {
    UNPACK_ARGS;
    SHARED Element staged[STAGED_ELEMENTS], subtree[THREADS];
    Element x[WIDTH];
    const Run run = load_run(a, staged, subtree, x);
    if (run.left > 0) {
        NEW_STACK(stack);
        push_earlier_parts(a, &stack, run.own);
        for (int covered = 0; covered < run.number;) {
            covered = next_covered(covered, run.number);
            push(a, &stack, subtree[THREAD - run.number + covered - 1], 0);
        }
        scan_after(a, &stack, x);
        UNROLLED(k, WIDTH) if (k < run.left) staged[PADDED(run.at + k * STAGED_COLUMNS)] = x[k];
    }
    BARRIER();
    for (int at = THREAD; at < run.held; at += THREADS)
        store(a, run.first + at, staged[PADDED(at)]);
}
#endif
