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
    const u32 runs = ((min64(PART_LENGTH, LENGTH) - 1) >> LOG_WIDTH) + 1;
    const int columns = STAGED_COLUMNS, line = THREAD / runs;
    const int slabs = parts_per_line(a) > 1 ? 1 : THREADS / (runs * columns);
    Run run;
    run.own = part_at(a, (u64)GROUP * slabs * columns, columns);
    run.first = run.own.first;
    run.held = min64(slabs, ROWS - run.own.row) * run.own.count * columns;
    run.own.row += line / columns;
    run.own.column = line % columns;
    run.number = THREAD - line * runs;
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
    for (int level = 0; 2u << level <= runs; level++) {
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
// Scans a run after the earlier parts, and the earlier runs of its own part.
DEVICE void scan_run(const Args *a, Run run, const LOCAL Element *subtree, Element *x) {
#if PREFIX_SUM
    run_prefix_sum(a, x);
    for (int rest = run.number; rest; rest &= rest - 1) add_on_left(a, subtree[rest - 1], x);
    for (i64 rest = run.own.part; rest; rest &= rest - 1)
        add_on_left(a, EARLIER_PART(a, run.own, rest - 1), x);
#else
#if CARRIES
    Prefix prefix = {carry(a), true};
#else
    Prefix prefix = {x[0], false};
#endif
    for (i64 covered = 0; covered < run.own.part;) {
        covered = next_covered(covered, run.own.part);
        prefix = append(a, prefix, EARLIER_PART(a, run.own, covered - 1));
    }
    for (int covered = 0; covered < run.number;) {
        covered = next_covered(covered, run.number);
        prefix = append(a, prefix, subtree[covered - 1]);
    }
    run_scan(a, prefix, x);
#endif
}

KERNEL(scan) {
    UNPACK_ARGS;
    SHARED Element staged[STAGED_ELEMENTS], subtree[THREADS];
    Element x[WIDTH];
    const Run run = load_run(a, staged, subtree, x);
    if (run.left > 0) {
        scan_run(a, run, subtree + THREAD - run.number, x);
        UNROLLED(k, WIDTH) if (k < run.left) staged[PADDED(run.at + k * STAGED_COLUMNS)] = x[k];
    }
    BARRIER();
    if (!CONTIGUOUS_WRITES || run.held < THREADS) {
        GROUP_STRIDED(at, run.held) store(a, run.first + at, staged[PADDED(at)]);
        return;
    }
    // All of the store's reads come before its writes, so that they are in flight together. Past
    // the end, a thread repeats its own first element.
    Outputs out[WIDTH];
    UNROLLED(k, WIDTH) {
        const int at = k * THREADS + THREAD < run.held ? k * THREADS + THREAD : THREAD;
        out[k] = outputs_of(a, run.first + at, staged[PADDED(at)]);
    }
    UNROLLED(k, WIDTH)
        if (k * THREADS + THREAD < run.held) put(a, run.first + k * THREADS + THREAD, out[k]);
}
#endif
