// Loads the tile of a single-pass reduce or scan, which warp_scan.h draws.

#define WARP_TILE (RUNS * 32 * WIDTH)
// A count with which the compiler drops every test for the end of the tile.
#define NO_END (1 << 30)

// Where this thread's run r starts in the tile.
DEVICE int run_start(int r) { return WARP * WARP_TILE + (r * 32 + LANE) * WIDTH; }

DEVICE bool warp_is_full(int count) { return (WARP + 1) * WARP_TILE <= count; }

// Past the end of the tile, its last element is repeated.
DEVICE int clamped(int at, int count) { return at < count ? at : count - 1; }

DEVICE bool is_vectorised(const Args *a, i64 first, int count) {
    return warp_is_full(count) && inputs_aligned(a, first);
}

DEVICE void load_tile(const Args *a, i64 first, int count, bool vectorised,
                      Element x[RUNS][WIDTH]) {
    Inputs in[RUNS][WIDTH];
    if (vectorised) {
        UNROLLED(r, RUNS) fetch_run(a, first + run_start(r), in[r]);
    } else {
        UNROLLED(r, RUNS) UNROLLED(k, WIDTH)
            in[r][k] = fetch(a, first + clamped(run_start(r) + k, count));
    }
    UNROLLED(r, RUNS) UNROLLED(k, WIDTH)
        x[r][k] = element_of(a, first + clamped(run_start(r) + k, count), in[r][k]);
}
