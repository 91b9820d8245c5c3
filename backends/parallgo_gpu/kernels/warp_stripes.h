// The totals of a warp's stripes, which warp_scan.h draws.

// Lane r gets the total of stripe r. At each level, a lane combines half of its runs with its
// partner's and gives the partner the rest, so each level needs half the shuffles of the last.
DEVICE Element stripe_total(const Args *a, i64 first, int count, bool vectorised) {
    Element x[RUNS][WIDTH], held[RUNS];
    load_tile(a, first, count, vectorised, x);
    UNROLLED(r, RUNS) held[r] = run_total(a, x[r], count - run_start(r));
    UNROLLED(level, 5) UNROLLED(k, RUNS) if (k << level << 1 < RUNS || !k) {
        const bool is_right = LANE >> level & 1, halves = level < LOG_RUNS;
        const Element even = held[halves ? 2 * k : 0], odd = held[halves ? 2 * k + 1 : 0];
        const Element other = warp_shuffle(is_right ? even : odd, LANE ^ 1 << level);
        const int run = (k << level << 1) + (LANE & ((2 << level) - 1) & (RUNS - 1));
        const int right = WARP * WARP_TILE + (run * 32 + ((LANE >> level | 1) << level)) * WIDTH;
        held[k] = is_right ? other : even;
        if (right < count) held[k] = combine(a, held[k], is_right ? odd : other);
    }
    return *held;
}
