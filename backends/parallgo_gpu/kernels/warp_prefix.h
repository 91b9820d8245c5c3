// What precedes a warp, and a lane in it, in the order of other scans than the prefix sum.

#if !PREFIX_SUM

// `prefix` extended to `position`, where each lane holds the largest subtree that ends at it.
DEVICE Prefix descend(const Args *a, Prefix prefix, Element ending, int position, int bit) {
    const Element left = from_lane(ending, end_of_subtree(position, bit));
    return position >> bit & 1 ? extended(a, prefix, left) : prefix;
}

// All that precedes this warp, from its `total`.
DEVICE Prefix before_warp(const Args *a, Part tile, Element total, LOCAL Element *totals,
                          LOCAL Element *subtrees) {
    const Element warps = exchange(a, tile, total, totals, subtrees);
#if CARRIES
    Prefix prefix = {carry(a), true};
#else
    Prefix prefix = {total, false};
#endif
    for (u32 rest = tile.part; rest;) {
        const int bit = 63 - leading_zeros(rest);
        prefix = extended(a, prefix, subtrees[bit]);
        rest ^= 1u << bit;
    }
    UNROLLED(k, LOG_WARPS) prefix = descend(a, prefix, warps, WARP, LOG_WARPS - 1 - k);
    return prefix;
}

#endif
