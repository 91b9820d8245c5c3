// A thread for each part. Neighbouring threads have neighbouring columns, so loads are coalesced.

DEVICE int load_down(const Args *a, Part p, i64 done, Element *x) {
    const int count = min64(WIDTH, p.count - done);
    i64 index = p.first + done * COLUMNS;
    UNROLLED(k, WIDTH) {
        x[k] = load(a, index);
        if (k + 1 < count) index += COLUMNS;
    }
    return count;
}

KERNEL(totals) {
    UNPACK_ARGS;
    const Part p = part_at(a, GLOBAL_THREAD, COLUMNS);
    if (p.row >= ROWS) return;
    NEW_STACK(stack);
    Element total;
    for (i64 done = 0; done < p.count; done += WIDTH) {
        Element x[WIDTH];
        const int count = load_down(a, p, done, x);
        total = run_total(a, x, count);
        if (done + WIDTH < p.count) push(a, &stack, total, done >> LOG_WIDTH);
    }
    store_total(a, p.row, p.part, p.column, total_with(a, &stack, total));
}
