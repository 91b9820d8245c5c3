// The scan that goes with serial_totals.h.

#if SCAN
KERNEL(scan) {
    BEGIN;
    const Part p = part_numbered(a, ITEM, a->record.columns);
    if (p.row >= a->record.rows) return;
    NEW_STACK(stack);
    push_earlier_parts(a, &stack, p);
    for (i64 done = 0; done < p.count; done += WIDTH) {
        Element x[WIDTH];
        const int count = load_down(a, p, done, x);
        const Element total = scan_after(a, &stack, x);
        UNROLLED(k, WIDTH) if (k < count) store(a, p.first + (done + k) * a->record.columns, x[k]);
        if (done + WIDTH < p.count) push(a, &stack, total, done >> LOG_WIDTH);
    }
}
#endif
