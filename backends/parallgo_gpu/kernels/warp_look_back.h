// Decoupled look-back (Merrill and Garland), over a radix-32 tree so that the order of combining is
// fixed. Tiles publish only totals, never prefixes. A row's scratch holds the levels end to end:
//
//   level 1  [  tiles 0..31  ] [  tiles 32..63 ] [    tiles 64..95    ]  published by 31, 63, 95
//   level 0  [0] [1] ...  [31] [32]   ...   [63] [64] ... [70] ... [95]  published by each tile
//
// Warp k reads level k: a lane polls each left sibling until its words have this launch's epoch.
// The warp then combines them into one subtree for each set bit of the tile's number:
//
//   tile 70 = 2 * 32 + 6   level 1, nodes 0..1     ->  subtrees[6] = tiles 0..63
//           = 0b1000110    level 0, nodes 64..69   ->  subtrees[2] = 64..67, subtrees[1] = 68..69

#define MOST_LEVELS 7

// The lane at which the subtree for this bit of `position` ends.
DEVICE int end_of_subtree(int position, int bit) { return (position >> bit << bit) - 1; }

// After steps 0 to 4, each lane holds the largest subtree that ends at it.
DEVICE Total upsweep_step(const Args *a, Total x, int bit, int lanes) {
    const Total left = warp_shuffle(x, LANE - (1 << bit));
    return (LANE + 1) % (2 << bit) == 0 && LANE < lanes ? combine(a, left, x) : x;
}

// One warp waits for the tile's left siblings on one level. `any` fills the idle lanes.
DEVICE void look_back_level(const Args *a, Part tile, int level, Total any, LOCAL Total *subtrees) {
    GLOBAL u64 *words = ROW_SCRATCH(tile.row);
    u32 count = parts_per_line(a);
    for (int below = 0; below < level; below++, count = (count + 31) / 32)
        words += (u64)count * WORDS;
    const u32 number = tile.part >> 5 * level, digit = number % 32;
    // The last tile under a node publishes that node, without waiting for the higher levels.
    const bool is_last_child = ((tile.part + 1) & (((i64)32 << 5 * level) - 1)) == 0;
    const int lanes = digit + is_last_child;
    Total x = LANE < lanes ? wait_for(a, words + (u64)(number - digit + LANE) * WORDS) : any;
    UNROLLED(bit, 5) {
        if (digit >> bit & 1 && LANE == end_of_subtree(digit, bit)) subtrees[5 * level + bit] = x;
        x = upsweep_step(a, x, bit, lanes);
    }
    if (is_last_child && LANE == 31) publish(a, words + (u64)(count + number / 32) * WORDS, x);
}

// Publishes the tile's total from its warps' totals, and fills `subtrees`. Lane w returns the
// largest subtree of warps that ends at warp w.
DEVICE Total tile_look_back(const Args *a, Part tile, Total warp_total, LOCAL Total *totals,
                            LOCAL Total *subtrees) {
    if (LANE == 0) totals[WARP] = warp_total;
    BARRIER();
    Total subtree = totals[LANE % WARPS];
    UNROLLED(bit, LOG_WARPS) subtree = upsweep_step(a, subtree, bit, WARPS);
    if (THREAD == WARPS - 1 && parts_per_line(a) > 1)
        publish(a, ROW_SCRATCH(tile.row) + tile.part * WORDS, subtree);
    warp_barrier();
    for (int level = WARP; level < MOST_LEVELS && tile.part >> 5 * level; level += WARPS)
        look_back_level(a, tile, level, subtree, subtrees);
    BARRIER();
    return subtree;
}

#if SCAN && !PREFIX_SUM

// Appends the subtree for one bit of `position`. Each lane holds the largest subtree ending at it.
DEVICE Prefix downsweep_step(const Args *a, Prefix prefix, Element subtree, int position, int bit) {
    const Element left = warp_shuffle(subtree, end_of_subtree(position, bit));
    return position >> bit & 1 ? append(a, prefix, left) : prefix;
}

// The warp's exclusive prefix, given its own `total`.
DEVICE Prefix before_warp(const Args *a, Part tile, Element total, LOCAL Element *totals,
                          LOCAL Element *subtrees) {
    const Element warps = tile_look_back(a, tile, total, totals, subtrees);
#if CARRIES
    Prefix prefix = {carry(a), true};
#else
    Prefix prefix = {total, false};
#endif
    for (u32 rest = tile.part; rest;) {
        const int bit = LOG2(rest);
        prefix = append(a, prefix, subtrees[bit]);
        rest ^= 1u << bit;
    }
    UNROLLED(k, LOG_WARPS) prefix = downsweep_step(a, prefix, warps, WARP, LOG_WARPS - 1 - k);
    return prefix;
}

#endif
