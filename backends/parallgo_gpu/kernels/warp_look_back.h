// What lets a scan take one pass. Tile totals are published in a tree of radix 32, from which a
// tile takes the subtrees on its left: one for each set bit of its number.

#define LOG_WARPS (LOG_THREADS - 5)
#define MOST_LEVELS 7

// The lane at which the subtree for this bit of `position` ends.
DEVICE int end_of_subtree(int position, int bit) { return (position >> bit << bit) - 1; }

// One step towards each lane holding the largest subtree that ends at it.
DEVICE Total joined(const Args *a, Total x, int bit, int lanes) {
    const Total left = from_lane(x, LANE - (1 << bit));
    return (LANE + 1) % (2 << bit) == 0 && LANE < lanes ? combine(a, left, x) : x;
}

// One warp's wait for the tile's left siblings on one level.
DEVICE void look_back(const Args *a, Part tile, int level, Total any, LOCAL Total *subtrees) {
    GLOBAL u64 *words = (GLOBAL u64 *)a->scratch + tile.row * a->record.span;
    u32 count = parts_per_line(a);
    for (int below = 0; below < level; below++, count = (count + 31) / 32)
        words += (u64)count * WORDS;
    const u32 number = tile.part >> 5 * level, digit = number % 32;
    // The last tile under a node publishes it, whatever the higher levels are waiting for.
    const bool closes = ((tile.part + 1) & (((i64)32 << 5 * level) - 1)) == 0;
    const int lanes = digit + closes;
    Total x = LANE < lanes ? awaited(a, words + (u64)(number - digit + LANE) * WORDS) : any;
    UNROLLED(bit, 5) {
        if (digit >> bit & 1 && LANE == end_of_subtree(digit, bit)) subtrees[5 * level + bit] = x;
        x = joined(a, x, bit, lanes);
    }
    if (closes && LANE == 31) publish(a, words + (u64)(count + number / 32) * WORDS, x);
}

// Takes each warp's total, and fills `subtrees`. Lane w gets the largest subtree ending at warp w.
DEVICE Total exchange(const Args *a, Part tile, Total warp_total, LOCAL Total *totals,
                        LOCAL Total *subtrees) {
    if (LANE == 0) totals[WARP] = warp_total;
    BARRIER();
    Total ending = totals[LANE % WARPS];
    UNROLLED(bit, LOG_WARPS) ending = joined(a, ending, bit, WARPS);
    if (THREAD == WARPS - 1 && parts_per_line(a) > 1) {
        GLOBAL u64 *words = (GLOBAL u64 *)a->scratch + tile.row * a->record.span;
        publish(a, words + tile.part * WORDS, ending);
    }
    warp_barrier();
    for (int level = WARP; level < MOST_LEVELS && tile.part >> 5 * level; level += WARPS)
        look_back(a, tile, level, ending, subtrees);
    BARRIER();
    return ending;
}
