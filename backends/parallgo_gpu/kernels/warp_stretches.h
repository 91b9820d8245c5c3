// The totals of the stretches that a warp loads.

// Lane r gets the total of stretch r. While a lane has several runs, it joins half of them with its
// partner's and hands over the others, so each level needs half the shuffles of the last.
DEVICE Element stretch_total(const Args *a, i64 first, int count, bool whole) {
    Element x[RUNS][WIDTH], held[RUNS];
    load_tile(a, first, count, whole, x);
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
    return *held;
}
