// The passes between totalling the parts of each line and finishing them. No group waits for
// another here, so they run on any device.
//
// A part's node first holds its total, then that of the largest subtree that ends with the part.

DEVICE GLOBAL Element *node(const Args *a, i64 row, i64 part, i64 column) {
    const i64 slab = row * parts_per_line(a) + part;
    return (GLOBAL Element *)a->scratch + slab * a->record.columns + column;
}

#define EARLIER_PART(a, p, part) (*node(a, p.row, part, p.column))

// A line in one part needs no more passes.
DEVICE void hand_in(const Args *a, i64 row, i64 part, i64 column, Element total) {
    if (parts_per_line(a) == 1) store(a, row * a->record.columns + column, total);
    else *node(a, row, part, column) = total;
}

#define FAN_IN (1 << LOG_FAN_IN)

// Each thread joins FAN_IN neighbouring subtrees of `span` parts.
KERNEL(grow) {
    BEGIN;
    const i64 span = a->record.span, columns = a->record.columns;
    const i64 subtrees = parts_per_line(a) / span, families = (subtrees - 1) / FAN_IN + 1;
    const i64 family = ITEM / columns % families, row = ITEM / columns / families;
    if (row >= a->record.rows) return;
    GLOBAL Element *nodes = node(a, row, (family * FAN_IN + 1) * span - 1, ITEM % columns);
    const i64 members = least(FAN_IN, subtrees - family * FAN_IN), stride = span * columns;
    Element x[FAN_IN];
    UNROLLED(k, FAN_IN) x[k] = nodes[k < members ? k * stride : 0];
    UNROLLED(k, FAN_IN) if (k % 2 && k < members) {
        UNROLLED(level, LOG_FAN_IN)
            if ((k + 1) % (2 << level) == 0) x[k] = combine(a, x[k - (1 << level)], x[k]);
        nodes[k * stride] = x[k];
    }
}

#if REDUCE
KERNEL(finish) {
    BEGIN;
    const i64 row = ITEM / a->record.columns, column = ITEM % a->record.columns;
    if (row >= a->record.rows) return;
    i64 covered = parts_per_line(a);
    Element total = *node(a, row, covered - 1, column);
    while ((covered &= covered - 1)) total = combine(a, *node(a, row, covered - 1, column), total);
    store(a, ITEM, total);
}
#endif
