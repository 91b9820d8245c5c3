// Scan in one pass, for loads that read neighbours and stores that choose their places. In those,
// neighbouring lanes have neighbouring elements. Between them the tile waits in shared memory,
// where each lane scans a run of its own.

// A row for each word of the elements. The gaps spread the runs over the memory's banks.
#define ROW (THREADS * WIDTH / 32 * 33)
#define ACROSS(k) ((WARP * WIDTH + (k)) * 33 + LANE)
#define ALONG(k) (THREAD * WIDTH + THREAD * WIDTH / 32 + (k))
#define AT(k) (WARP * WARP_SPAN + LANE + (k) * 32)

DEVICE void stage(LOCAL u32 *place, Element x) {
    const Words held = {x};
    UNROLLED(w, WORDS) place[w * ROW] = held.words[w];
}

DEVICE Element staged_at(const LOCAL u32 *place) {
    Words held;
    UNROLLED(w, WORDS) held.words[w] = place[w * ROW];
    return held.total;
}

DEVICE i64 index_of(const Args *a, Part tile, int k) {
    return a->is_inner ? tile.first + AT(0) + k * 32 : tile.first + clamped(AT(k), tile.count);
}

DEVICE Notes stage_tile(const Args *a, Part tile, LOCAL u32 *staged) {
    Inputs in[WIDTH];
    Notes notes = {0};
    UNROLLED(k, WIDTH) in[k] = fetch(a, index_of(a, tile, k));
    UNROLLED(k, WIDTH) {
        const Element x = element_of(a, index_of(a, tile, k), in[k]);
        take_notes(a, index_of(a, tile, k), in[k], &notes, k);
        stage(staged + ACROSS(k), x);
    }
    return notes;
}

DEVICE void scan_tile(const Args *a, Part tile, LOCAL u32 *staged, LOCAL Element *totals,
                      LOCAL Element *subtrees) {
    Element x[WIDTH];
    warp_barrier();
    UNROLLED(k, WIDTH) x[k] = staged_at(staged + ALONG(k));
    Element lanes = run_total(a, x, WIDTH);
    UNROLLED(bit, 5) lanes = joined(a, lanes, bit, 32);
    Prefix prefix = before_warp(a, tile, from_lane(lanes, 31), totals, subtrees);
    UNROLLED(k, 5) prefix = descend(a, prefix, lanes, LANE, 4 - k);
    // Read again, so that it takes no registers during the wait.
    UNROLLED(k, WIDTH) x[k] = staged_at(staged + ALONG(k));
    run_scan(a, prefix, x);
    UNROLLED(k, WIDTH) stage(staged + ALONG(k), x[k]);
    warp_barrier();
}

DEVICE void store_tile(const Args *a, Part tile, const LOCAL u32 *staged, const Notes *notes) {
    UNROLLED(k, WIDTH) if (a->is_inner || AT(k) < (int)tile.count) {
        const i64 index = index_of(a, tile, k);
        put(a, index, outputs_by_notes(a, index, staged_at(staged + ACROSS(k)), notes, k));
    }
}

KERNEL(scan) {
    BEGIN;
    SHARED Element totals[WARPS], subtrees[5 * MOST_LEVELS];
    SHARED u32 staged[WORDS * ROW];
    const Part tile = part_numbered(a, GROUP, 1);
    const bool is_inner = (tile.part || WARP) &&
                          tile.part * a->record.segment + (WARP + 1) * WARP_SPAN < a->record.length;
    Args inner = args;
    inner.is_inner = true;
    const Notes notes = is_inner ? stage_tile(&inner, tile, staged) : stage_tile(a, tile, staged);
    read_ahead(a, tile.first);
    scan_tile(a, tile, staged, totals, subtrees);
    if (is_inner) store_tile(&inner, tile, staged, &notes);
    else store_tile(a, tile, staged, &notes);
}
