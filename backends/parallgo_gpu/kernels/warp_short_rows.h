// Reduce for short rows. A warp takes several at once, each padded to PART_LENGTH places.

KERNEL(reduce) {
    UNPACK_ARGS;
    const int log_span = LOG2(PART_LENGTH);
    const i64 first_row = (GLOBAL_THREAD >> 5) * (WARP_TILE >> log_span);
    if (first_row >= ROWS) return;
    const int last_row = min64(WARP_TILE >> log_span, ROWS - first_row) - 1;
    const Rows rows = {first_row * LENGTH, (int)LENGTH, log_span, last_row};
    Element held[RUNS] = {0};
    run_totals(a, rows, held);
    row_totals(a, rows, held);

    // In the lanes that share a row, the first RUNS hold different totals.
    const int levels = min64(log_span - LOG_WIDTH, 5), first_lane = LANE >> levels << levels;
    if (LANE - first_lane >= RUNS) return;
    UNROLLED(k, RUNS) if (k << levels < RUNS) {
        const int place = place_of(run_held(k, levels), first_lane), row = place >> log_span;
        if (!place_in_row(rows, place) && row <= last_row) store(a, first_row + row, held[k]);
    }
}
