// The totals of a warp's runs and stripes, which warp_scan.h draws.

// What a warp reduces at once: rows of `count` elements, from index `first` on. Each row is padded
// to 2^log_span of the warp's WARP_TILE places. Past the last row, that row is repeated.
typedef struct {
    i64 first;
    int count, log_span, last_row;
} Rows;

// A piece is as much of a row as a warp takes at once. `left` elements remain from `first` on.
DEVICE Rows piece_of_row(i64 first, int left) {
    const Rows rows = {first, left < WARP_TILE ? left : WARP_TILE, 5 + LOG_RUNS + LOG_WIDTH, 0};
    return rows;
}

DEVICE int place_of(int run, int lane) { return (run * 32 + lane) * WIDTH; }

DEVICE int place_in_row(Rows rows, int place) { return place & ((1 << rows.log_span) - 1); }

// The row's elements from this place on; 0 or less in the padding.
DEVICE int left_at(Rows rows, int place) { return rows.count - place_in_row(rows, place); }

DEVICE i64 index_at(Rows rows, int place) {
    const int row = clamped(place >> rows.log_span, rows.last_row + 1);
    return rows.first + (row * rows.count + place_in_row(rows, place));
}

// If `vectorised`, each run is aligned, and is either whole or all padding.
DEVICE void load_runs(const Args *a, Rows rows, bool vectorised, Element *totals) {
    Inputs in[RUNS][WIDTH];
    UNROLLED(r, RUNS) {
        const i64 index = index_at(rows, place_of(r, LANE));
        const int left = left_at(rows, place_of(r, LANE));
        if (vectorised && left > 0) fetch_run(a, index, in[r]);
        UNROLLED(k, WIDTH) if (!vectorised && k < left) in[r][k] = fetch(a, index + k);
    }
    // Without this, the compiler may start a run's loads only once the run before is totalled.
    warp_barrier();
    UNROLLED(r, RUNS) {
        const i64 index = index_at(rows, place_of(r, LANE));
        const int left = left_at(rows, place_of(r, LANE)), count = vectorised ? WIDTH : left;
        if (left <= 0) continue;
        Element x[WIDTH];
        UNROLLED(k, WIDTH) if (k < count) x[k] = element_of(a, index + k, in[r][k]);
        totals[r] = run_total(a, x, count);
    }
}

// Sets the totals of the lane's runs, but for those in the padding.
DEVICE void run_totals(const Args *a, Rows rows, Element *totals) {
    if (rows.count % WIDTH == 0 && inputs_aligned(a, rows.first)) load_runs(a, rows, true, totals);
    else load_runs(a, rows, false, totals);
}

// Which run `held[k]` stands for, after this many of the first 5 levels below.
DEVICE int run_held(int k, int levels) {
    return (k << levels) + (LANE & ((1 << levels) - 1) & (RUNS - 1));
}

// Combines neighbouring runs' totals, until each covers a row. At each of the first 5 levels, a
// lane combines half of its totals with its partner's and gives the partner the rest, so each level
// needs half the shuffles of the last. Lane r then has stripe r, and the other levels join those.
DEVICE void row_totals(const Args *a, Rows rows, Element *held) {
    const int levels = rows.log_span - LOG_WIDTH;
    UNROLLED(level, 5) if (level < levels) UNROLLED(k, RUNS) if (k << level << 1 < RUNS || !k) {
        const bool is_right = LANE >> level & 1, halves = level < LOG_RUNS;
        const Element even = held[halves ? 2 * k : 0], odd = held[halves ? 2 * k + 1 : 0];
        const Element other = warp_shuffle(is_right ? even : odd, LANE ^ 1 << level);
        const int right = place_of(run_held(k, level + 1), (LANE >> level | 1) << level);
        held[k] = is_right ? other : even;
        if (left_at(rows, right) > 0) held[k] = combine(a, held[k], is_right ? odd : other);
    }
    UNROLLED(level, LOG_RUNS) if (5 + level < levels) {
        const Element other = warp_shuffle(*held, LANE ^ 1 << level);
        const int right = place_of(LANE % RUNS | 1 << level, 0);
        if (LANE % (2 << level) == 0 && left_at(rows, right) > 0) *held = combine(a, *held, other);
    }
}

// The first lane gets the total.
DEVICE Element piece_total(const Args *a, i64 first, int left) {
    Element held[RUNS] = {0};
    run_totals(a, piece_of_row(first, left), held);
    row_totals(a, piece_of_row(first, left), held);
    return *held;
}

// The balanced tree over lanes that each stand for `unit` elements. `left` elements remain from
// this lane on. The first lane gets the total.
DEVICE Element lanes_total(const Args *a, Element x, int unit, int left) {
    UNROLLED(level, 5) {
        const Element right = warp_shuffle(x, LANE + (1 << level));
        if (unit << level < left) x = combine(a, x, right);
    }
    return x;
}
