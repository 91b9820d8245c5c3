// Reduce, for short rows that are each a power of two of stretches. A warp totals several.

KERNEL(reduce) {
    BEGIN;
    const int stretches = (int)a->record.length / (32 * WIDTH);
    const i64 first = (i64)GROUP * TILE;
    const int count = least(TILE, a->record.rows * a->record.length - first);
    if (WARP * WARP_SPAN >= count) return;
    Element total = is_whole(a, first, count) ? stretch_total(a, first, NO_END, true)
                                              : stretch_total(a, first, count, false);
    UNROLLED(level, LOG_RUNS)
        if (1 << level < stretches) total = combine(a, total, from_lane(total, LANE ^ 1 << level));
    const int at = WARP * WARP_SPAN + LANE * 32 * WIDTH;
    if (LANE < RUNS && !(LANE & (stretches - 1)) && at < count)
        store(a, (first + at) >> (63 - leading_zeros(a->record.length)), total);
}
