// Reduce in one launch. Each group totals a tile. The last of every THREADS groups waits for the
// others' totals and combines them, and so on up to the root.

// The balanced tree over lanes that each stand for `unit` elements. `left` elements remain from
// this lane on. The first lane gets the total.
DEVICE Element lanes_total(const Args *a, Element x, int unit, int left) {
    UNROLLED(level, 5) {
        const Element right = warp_shuffle(x, LANE + (1 << level));
        if (unit << level < left) x = combine(a, x, right);
    }
    return x;
}

// The balanced tree over the warps' first lanes. The first thread gets the total.
DEVICE Element warps_total(const Args *a, Element x, int unit, int count, LOCAL Element *totals) {
    if (LANE == 0) totals[WARP] = x;
    BARRIER();
    return WARP ? x : lanes_total(a, totals[LANE % WARPS], unit, count - LANE * unit);
}

// The first lane gets the total.
DEVICE Element warp_total(const Args *a, i64 first, int count, bool vectorised) {
    Element total = stripe_total(a, first, count, vectorised);
    const int left = count - WARP * WARP_TILE - LANE % RUNS * 32 * WIDTH;
    UNROLLED(level, LOG_RUNS) {
        const Element right = warp_shuffle(total, LANE + (1 << level));
        if (32 * WIDTH << level < left) total = combine(a, total, right);
    }
    return total;
}

KERNEL(reduce) {
    UNPACK_ARGS;
    SHARED Element totals[WARPS];
    const Part tile = part_at(a, GROUP, 1);
    Element total = {0};
    if (is_vectorised(a, tile.first, tile.count)) total = warp_total(a, tile.first, NO_END, true);
    // A warp past the end keeps a total that is never read.
    else if (WARP * WARP_TILE < tile.count) total = warp_total(a, tile.first, tile.count, false);
    total = warps_total(a, total, WARP_TILE, tile.count, totals);

    GLOBAL u64 *level = ROW_SCRATCH(tile.row);
    i64 number = tile.part, count = parts_per_line(a);
    while (count > 1) {
        const i64 parent = number >> LOG_THREADS, parents = ((count - 1) >> LOG_THREADS) + 1;
        const int children = min64(THREADS, count - parent * THREADS);
        if (THREAD == 0) publish(a, level + number * WORDS, total);
        if (number + 1 < parent * THREADS + children) return;
        BARRIER();
        total = wait_for(a, level + (parent * THREADS + clamped(THREAD, children)) * WORDS);
        total = warps_total(a, lanes_total(a, total, 1, children - THREAD), 32, children, totals);
        level += count * WORDS;
        number = parent;
        count = parents;
    }
    if (THREAD == 0) store(a, tile.row, total);
}
