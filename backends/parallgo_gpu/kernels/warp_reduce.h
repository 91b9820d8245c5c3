// Reduce in one launch. Each group totals a tile. Of THREADS neighbouring groups, the last one
// totals their totals, and so on up to the root.

// The balanced tree over lanes of `unit` elements each, of which `left` remain from this lane on.
// The first lane gets the total.
DEVICE Element lanes_total(const Args *a, Element x, int unit, int left) {
    UNROLLED(level, 5) {
        const Element right = from_lane(x, LANE + (1 << level));
        if (unit << level < left) x = combine(a, x, right);
    }
    return x;
}

// The same over the first lanes of the warps. The first thread gets the total.
DEVICE Element warps_total(const Args *a, Element x, int unit, int count, LOCAL Element *totals) {
    if (LANE == 0) totals[WARP] = x;
    BARRIER();
    return WARP ? x : lanes_total(a, totals[LANE % WARPS], unit, count - LANE * unit);
}

// The first lane gets the total.
DEVICE Element warp_total(const Args *a, i64 first, int count, bool whole) {
    Element total = stretch_total(a, first, count, whole);
    const int left = count - WARP * WARP_SPAN - LANE % RUNS * 32 * WIDTH;
    UNROLLED(level, LOG_RUNS) {
        const Element right = from_lane(total, LANE + (1 << level));
        if (32 * WIDTH << level < left) total = combine(a, total, right);
    }
    return total;
}

KERNEL(reduce) {
    BEGIN;
    SHARED Element totals[WARPS];
    const Part tile = part_numbered(a, GROUP, 1);
    Element total = {0};
    if (is_whole(a, tile.first, tile.count)) total = warp_total(a, tile.first, NO_END, true);
    // A warp past the end has no total, and none is asked of it.
    else if (WARP * WARP_SPAN < tile.count) total = warp_total(a, tile.first, tile.count, false);
    total = warps_total(a, total, WARP_SPAN, tile.count, totals);

    GLOBAL u64 *level = (GLOBAL u64 *)a->scratch + tile.row * a->record.span;
    i64 number = tile.part, count = parts_per_line(a);
    while (count > 1) {
        const i64 family = number >> LOG_THREADS, families = ((count - 1) >> LOG_THREADS) + 1;
        const int members = least(THREADS, count - family * THREADS);
        if (THREAD == 0) publish(a, level + number * WORDS, total);
        if (number + 1 < family * THREADS + members) return;
        BARRIER();
        total = awaited(a, level + (family * THREADS + clamped(THREAD, members)) * WORDS);
        total = warps_total(a, lanes_total(a, total, 1, members - THREAD), 32, members, totals);
        level += count * WORDS;
        number = family;
        count = families;
    }
    if (THREAD == 0) store(a, tile.row, total);
}
