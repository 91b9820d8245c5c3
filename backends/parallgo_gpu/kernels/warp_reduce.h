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

// The first lane gets the total. While a lane has several runs, it joins half of them with its
// partner's and hands over the others, so each level needs half the shuffles of the last.
DEVICE Element warp_total(const Args *a, i64 first, int count) {
    Element x[RUNS][WIDTH], held[RUNS];
    load_tile(a, first, count, x);
    UNROLLED(r, RUNS) held[r] = run_total(a, x[r], count - run_start(r));
    UNROLLED(level, 5) UNROLLED(k, RUNS) if (k << level << 1 < RUNS || !k) {
        const bool is_right = LANE >> level & 1, halves = level < LOG_RUNS;
        const Element even = held[halves ? 2 * k : 0], odd = held[halves ? 2 * k + 1 : 0];
        const Element other = from_lane(is_right ? even : odd, LANE ^ 1 << level);
        const int run = (k << level << 1) + (LANE & ((2 << level) - 1) & (RUNS - 1));
        const int right = WARP * WARP_SPAN + (run * 32 + ((LANE >> level | 1) << level)) * WIDTH;
        held[k] = is_right ? other : even;
        if (right < count) held[k] = combine(a, held[k], is_right ? odd : other);
    }
    // Now lane r has the total of stretch r.
    const int left = count - WARP * WARP_SPAN - LANE % RUNS * 32 * WIDTH;
    UNROLLED(level, LOG_RUNS) {
        const Element right = from_lane(*held, LANE + (1 << level));
        if (32 * WIDTH << level < left) *held = combine(a, *held, right);
    }
    return *held;
}

KERNEL(reduce) {
    BEGIN;
    SHARED Element totals[WARPS];
    const Part tile = part_numbered(a, GROUP, 1);
    Element total = {0};
    // A warp past the end has no total, and none is asked of it.
    if (WARP * WARP_SPAN < tile.count) total = warp_total(a, tile.first, tile.count);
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
