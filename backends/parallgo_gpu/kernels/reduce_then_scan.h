// The middle of reduce-then-scan: `totals` reduces each part, `upsweep` builds the tree over those
// totals, and `scan` or `finish` reads it. No group waits for another, so these run on any device.
//
// A part's node in the scratch holds its total, and later that of the largest subtree ending there.

DEVICE GLOBAL Element *node(const Args *a, i64 row, i64 part, i64 column) {
    const i64 slab = row * parts_per_line(a) + part;
    return (GLOBAL Element *)a->scratch + slab * COLUMNS + column;
}

#define EARLIER_PART(a, p, part) (*node(a, p.row, part, p.column))

// The total of a line with one part is its result.
DEVICE void store_total(const Args *a, i64 row, i64 part, i64 column, Element total) {
    if (parts_per_line(a) == 1) store(a, row * COLUMNS + column, total);
    else *node(a, row, part, column) = total;
}

#define FAN_IN (1 << LOG_FAN_IN)

// Each thread combines FAN_IN neighbouring subtrees, of `params.extra` parts each.
KERNEL(upsweep) {
    UNPACK_ARGS;
    const i64 span = a->params.extra, columns = COLUMNS;
    const i64 subtrees = parts_per_line(a) / span, parents = (subtrees - 1) / FAN_IN + 1;
    const i64 parent = GLOBAL_THREAD / columns % parents, row = GLOBAL_THREAD / columns / parents;
    if (row >= ROWS) return;
    GLOBAL Element *nodes = node(a, row, (parent * FAN_IN + 1) * span - 1, GLOBAL_THREAD % columns);
    const i64 children = min64(FAN_IN, subtrees - parent * FAN_IN), stride = span * columns;
    Element x[FAN_IN];
    UNROLLED(k, FAN_IN) x[k] = nodes[k < children ? k * stride : 0];
    UNROLLED(k, FAN_IN) if (k % 2 && k < children) {
        UNROLLED(level, LOG_FAN_IN)
            if ((k + 1) % (2 << level) == 0) x[k] = combine(a, x[k - (1 << level)], x[k]);
        nodes[k * stride] = x[k];
    }
}

#if REDUCE
KERNEL(finish) {
    UNPACK_ARGS;
    const i64 row = GLOBAL_THREAD / COLUMNS, column = GLOBAL_THREAD % COLUMNS;
    if (row >= ROWS) return;
    i64 covered = parts_per_line(a);
    Element total = *node(a, row, covered - 1, column);
    while ((covered &= covered - 1)) total = combine(a, *node(a, row, covered - 1, column), total);
    store(a, GLOBAL_THREAD, total);
}
#endif
