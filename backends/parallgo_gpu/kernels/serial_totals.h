// A thread for each part. Neighbouring threads have neighbouring columns, so they read together.

DEVICE int load_down(const Args *a, Part p, i64 done, Element *x) {
    const int count = least(WIDTH, p.count - done);
    i64 index = p.first + done * a->record.columns;
    UNROLLED(k, WIDTH) {
        x[k] = load(a, index);
        if (k + 1 < count) index += a->record.columns;
    }
    return count;
}

KERNEL(totals) {
    BEGIN;
    const Part p = part_numbered(a, ITEM, a->record.columns);
    if (p.row >= a->record.rows) return;
    NEW_STACK(stack);
    Element total;
    for (i64 done = 0; done < p.count; done += WIDTH) {
        Element x[WIDTH];
        const int count = load_down(a, p, done, x);
        total = run_total(a, x, count);
        if (done + WIDTH < p.count) push(a, &stack, total, done >> LOG_WIDTH);
    }
    hand_in(a, p.row, p.part, p.column, total_with(a, &stack, total));
}
