// Reduce in one launch. Each group totals a tile. The last of every THREADS groups waits for the
// others' totals and combines them, and so on up to the root.

// The balanced tree over the warps' first lanes. The first thread gets the total.
DEVICE Element warps_total(const Args *a, Element x, int unit, int count, LOCAL Element *totals) {
    if (LANE == 0) totals[WARP] = x;
    BARRIER();
    return WARP ? x : lanes_total(a, totals[LANE % WARPS], unit, count - LANE * unit);
}

KERNEL(reduce) {
    UNPACK_ARGS;
    SHARED Element totals[WARPS];
    const Part tile = part_at(a, GROUP, 1);
    const int left = (int)tile.count - WARP * WARP_TILE;
    // A warp past the end keeps a total that is never read.
    Element total = {0};
    if (left > 0) total = piece_total(a, tile.first + WARP * WARP_TILE, left);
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
