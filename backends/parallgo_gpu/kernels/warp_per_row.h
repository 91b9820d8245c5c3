// Reduce with a warp for each row. A row is longer than a stripe, and has at most 32 pieces.

#if EXACT

// The order is free, so each lane combines all its own runs before any shuffle.
DEVICE Element row_total(const Args *a, i64 first, int length) {
    Element total = {0};
    for (int done = 0; done < length; done += WARP_TILE) {
        const Rows piece = piece_of_row(first + done, length - done);
        Element held[RUNS] = {0};
        run_totals(a, piece, held);
        UNROLLED(r, RUNS) if (place_of(r, LANE) < piece.count)
            total = done || r ? combine(a, total, held[r]) : held[r];
    }
    return lanes_total(a, total, 1, 32 - LANE);
}

#else

DEVICE Element row_total(const Args *a, i64 first, int length) {
    // Lane k keeps the total of piece k.
    Element kept = {0};
    for (int done = 0; done < length; done += WARP_TILE) {
        const Element total = warp_shuffle(piece_total(a, first + done, length - done), 0);
        if (LANE * WARP_TILE == done) kept = total;
    }
    return lanes_total(a, kept, WARP_TILE, length - LANE * WARP_TILE);
}

#endif

KERNEL(reduce) {
    UNPACK_ARGS;
    const i64 row = GLOBAL_THREAD >> 5;
    if (row >= ROWS) return;
    const Element total = row_total(a, row * LENGTH, LENGTH);
    if (LANE == 0) store(a, row, total);
}
