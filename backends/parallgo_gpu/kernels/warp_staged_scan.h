// Single-pass scan for selections and runs, whose loads read neighbours and whose stores scatter.
// Loads and stores are warp-striped, so they coalesce. In between, the tile is transposed in shared
// memory, so that each lane scans a blocked run.

// A row for each 32-bit word of the elements. Padding avoids bank conflicts.
#define STAGED_ROW (THREADS * WIDTH / 32 * 33)
#define STRIPED(k) ((WARP * WIDTH + (k)) * 33 + LANE)
#define BLOCKED(k) (THREAD * WIDTH + THREAD * WIDTH / 32 + (k))
#define AT(k) (WARP * WARP_TILE + LANE + (k) * 32)

DEVICE void stage(LOCAL u32 *place, Element x) {
    const Words held = {x};
    UNROLLED(w, WORDS) place[w * STAGED_ROW] = held.words[w];
}

DEVICE Element staged_at(const LOCAL u32 *place) {
    Words held;
    UNROLLED(w, WORDS) held.words[w] = place[w * STAGED_ROW];
    return held.total;
}

DEVICE i64 index_of(const Args *a, Part tile, int k) {
    return a->is_inner ? tile.first + AT(0) + k * 32 : tile.first + clamped(AT(k), tile.count);
}

DEVICE CachedLoads stage_tile(const Args *a, Part tile, LOCAL u32 *staged) {
    Inputs in[WIDTH];
    CachedLoads cached = {0};
    UNROLLED(k, WIDTH) in[k] = fetch(a, index_of(a, tile, k));
    UNROLLED(k, WIDTH) {
        const Element x = element_of(a, index_of(a, tile, k), in[k]);
        cache_loads(a, index_of(a, tile, k), in[k], &cached, k);
        stage(staged + STRIPED(k), x);
    }
    return cached;
}

DEVICE void scan_tile(const Args *a, Part tile, LOCAL u32 *staged, LOCAL Element *totals,
                      LOCAL Element *subtrees) {
    Element x[WIDTH];
    warp_barrier();
    UNROLLED(k, WIDTH) x[k] = staged_at(staged + BLOCKED(k));
    Element lanes = run_total(a, x, WIDTH);
    UNROLLED(bit, 5) lanes = upsweep_step(a, lanes, bit, 32);
    Prefix prefix = before_warp(a, tile, warp_shuffle(lanes, 31), totals, subtrees);
    UNROLLED(k, 5) prefix = downsweep_step(a, prefix, lanes, LANE, 4 - k);
    // Read again, so that the run takes no registers during the look-back.
    UNROLLED(k, WIDTH) x[k] = staged_at(staged + BLOCKED(k));
    run_scan(a, prefix, x);
    UNROLLED(k, WIDTH) stage(staged + BLOCKED(k), x[k]);
    warp_barrier();
}

DEVICE void store_tile(const Args *a, Part tile, const LOCAL u32 *staged,
                       const CachedLoads *cached) {
    UNROLLED(k, WIDTH) if (a->is_inner || AT(k) < (int)tile.count) {
        const i64 index = index_of(a, tile, k);
        put(a, index, outputs_from_cache(a, index, staged_at(staged + STRIPED(k)), cached, k));
    }
}

KERNEL(scan) {
    UNPACK_ARGS;
    SHARED Element totals[WARPS], subtrees[5 * MOST_LEVELS];
    SHARED u32 staged[WORDS * STAGED_ROW];
    const Part tile = part_at(a, GROUP, 1);
    // A warp that holds neither end of the line runs a copy of the code with no tests for the ends.
    const bool is_inner =
        (tile.part || WARP) && tile.part * PART_LENGTH + (WARP + 1) * WARP_TILE < LENGTH;
    Args inner = args;
    inner.is_inner = true;
    const CachedLoads cached =
        is_inner ? stage_tile(&inner, tile, staged) : stage_tile(a, tile, staged);
    prefetch_tile(a, tile.first);
    scan_tile(a, tile, staged, totals, subtrees);
    if (is_inner) store_tile(&inner, tile, staged, &cached);
    else store_tile(a, tile, staged, &cached);
}
