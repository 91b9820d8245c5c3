// Reduce and scan down columns, with a thread for each part. Neighbouring threads have neighbouring
// columns, so their accesses are coalesced.

// Past `count` elements, the last is repeated.
DEVICE void load_down(const Args *a, i64 index, int count, Element *x) {
    UNROLLED(k, WIDTH) {
        x[k] = load(a, index);
        if (k + 1 < count) index += COLUMNS;
    }
}

DEVICE Element total_down(const Args *a, i64 index, int count) {
    Element x[WIDTH];
    load_down(a, index, count, x);
    return run_total(a, x, count);
}

KERNEL(totals) {
    UNPACK_ARGS;
    const Part p = part_at(a, GLOBAL_THREAD, COLUMNS);
    if (p.row >= ROWS) return;
    NEW_STACK(stack);
    const int count = (p.count - 1) % WIDTH + 1;
    const i64 last = p.count - count;
    for (i64 done = 0; done < last; done += WIDTH)
        push(a, &stack, total_down(a, p.first + done * COLUMNS, WIDTH), done >> LOG_WIDTH);
    const Element total = total_down(a, p.first + last * COLUMNS, count);
    store_total(a, p.row, p.part, p.column, total_with(a, &stack, total));
}

#if SCAN
KERNEL(scan) {
    UNPACK_ARGS;
    const Part p = part_at(a, GLOBAL_THREAD, COLUMNS);
    if (p.row >= ROWS) return;
    NEW_STACK(stack);
    push_earlier_parts(a, &stack, p);
    for (i64 done = 0; done < p.count; done += WIDTH) {
        Element x[WIDTH];
        const int count = min64(WIDTH, p.count - done);
        load_down(a, p.first + done * COLUMNS, count, x);
        const Element total = scan_after(a, &stack, x);
        UNROLLED(k, WIDTH) if (k < count) store(a, p.first + (done + k) * COLUMNS, x[k]);
        if (done + WIDTH < p.count) push(a, &stack, total, done >> LOG_WIDTH);
    }
}
#endif
