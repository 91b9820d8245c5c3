// The scan that follows column_totals.h, with a thread for each part.

#if SCAN
KERNEL(scan) {
    UNPACK_ARGS;
    const Part p = part_at(a, GLOBAL_THREAD, COLUMNS);
    if (p.row >= ROWS) return;
    NEW_STACK(stack);
    push_earlier_parts(a, &stack, p);
    for (i64 done = 0; done < p.count; done += WIDTH) {
        Element x[WIDTH];
        const int count = load_down(a, p, done, x);
        const Element total = scan_after(a, &stack, x);
        UNROLLED(k, WIDTH) if (k < count) store(a, p.first + (done + k) * COLUMNS, x[k]);
        if (done + WIDTH < p.count) push(a, &stack, total, done >> LOG_WIDTH);
    }
}
#endif
