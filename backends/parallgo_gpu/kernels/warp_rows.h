// Reduce for short rows, whose length is a power of two of stripes. A warp totals several rows.

KERNEL(reduce) {
    UNPACK_ARGS;
    const int stripes = (int)LENGTH / (32 * WIDTH);
    const i64 first = (i64)GROUP * TILE;
    const int count = min64(TILE, ROWS * LENGTH - first);
    if (WARP * WARP_TILE >= count) return;
    Element total = is_vectorised(a, first, count) ? stripe_total(a, first, NO_END, true)
                                                   : stripe_total(a, first, count, false);
    UNROLLED(level, LOG_RUNS)
        if (1 << level < stripes) total = combine(a, total, warp_shuffle(total, LANE ^ 1 << level));
    const int at = WARP * WARP_TILE + LANE * 32 * WIDTH;
    if (LANE < RUNS && !(LANE & (stripes - 1)) && at < count)
        store(a, (first + at) >> LOG2(LENGTH), total);
}
