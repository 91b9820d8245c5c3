// Scan in one pass, with the tile in registers.

#if PREFIX_SUM

DEVICE void scan_tile(const Args *a, Part tile, Element x[RUNS][WIDTH], LOCAL Element *totals,
                      LOCAL Element *subtrees) {
    UNROLLED(r, RUNS) {
        run_sums(a, x[r]);
        UNROLLED(bit, 5) {
            const Element left = from_lane(x[r][WIDTH - 1], end_of_subtree(LANE, bit));
            if (LANE >> bit & 1) add_on_left(a, left, x[r]);
        }
    }
    UNROLLED(bit, LOG_RUNS) {
        Element left = x[0][0];
        UNROLLED(r, RUNS) {
            if (r >> bit & 1) add_on_left(a, left, x[r]);
            else if ((r + 1) % (1 << bit) == 0) left = from_lane(x[r][WIDTH - 1], 31);
        }
    }

    const Element total = from_lane(x[RUNS - 1][WIDTH - 1], 31);
    const Element warps = exchange(a, tile, total, totals, subtrees);

    for (int rest = WARP; rest; rest &= rest - 1) {
        const Element left = from_lane(warps, rest - 1);
        UNROLLED(r, RUNS) add_on_left(a, left, x[r]);
    }
    for (u32 rest = tile.part; rest; rest &= rest - 1) {
        const Element left = subtrees[63 - leading_zeros(rest & -rest)];
        UNROLLED(r, RUNS) add_on_left(a, left, x[r]);
    }
}

#else

DEVICE void scan_tile(const Args *a, Part tile, Element x[RUNS][WIDTH], LOCAL Element *totals,
                      LOCAL Element *subtrees) {
    Element lanes[RUNS], stretches = x[0][0];
    UNROLLED(r, RUNS) {
        lanes[r] = run_total(a, x[r], WIDTH);
        UNROLLED(bit, 5) lanes[r] = joined(a, lanes[r], bit, 32);
        const Element total = from_lane(lanes[r], 31);
        if (LANE == r) stretches = total;
    }
    UNROLLED(bit, LOG_RUNS) stretches = joined(a, stretches, bit, RUNS);

    Prefix prefix = before_warp(a, tile, from_lane(stretches, RUNS - 1), totals, subtrees);
    const bool first_warp = !prefix.present;
    // Lane r gets what precedes stretch r.
    UNROLLED(k, LOG_RUNS) prefix = descend(a, prefix, stretches, LANE, LOG_RUNS - 1 - k);
    UNROLLED(r, RUNS) {
        Prefix before = {from_lane(prefix.total, r), r > 0 || !first_warp};
        UNROLLED(k, 5) before = descend(a, before, lanes[r], LANE, 4 - k);
        run_scan(a, before, x[r]);
    }
}

#endif

DEVICE void store_tile(const Args *a, Part tile, Element x[RUNS][WIDTH], LOCAL Element *staged) {
    if (STREAMED && warp_is_full(tile.count) && outputs_aligned(a, tile.first)) {
        UNROLLED(r, RUNS) store_run(a, tile.first + run_start(r), x[r]);
        return;
    }
    // Transposed, so that narrow stores still fill whole sectors. Every exclusive scan comes here.
    UNROLLED(r, RUNS) {
        UNROLLED(k, WIDTH) staged[THREAD * WIDTH + k] = x[r][k];
        warp_barrier();
        UNROLLED(k, WIDTH) {
            const int at = WARP * WARP_SPAN + (r * WIDTH + k) * 32 + LANE;
            const Element result = staged[(WARP * WIDTH + k) * 32 + LANE];
            if (at < (int)tile.count) store(a, tile.first + at, result);
        }
        warp_barrier();
    }
}

KERNEL(scan) {
    BEGIN;
    SHARED Element totals[WARPS], subtrees[5 * MOST_LEVELS], staged[THREADS * WIDTH];
    const Part tile = part_numbered(a, GROUP, 1);
    Element x[RUNS][WIDTH];
    load_tile(a, tile.first, tile.count, is_whole(a, tile.first, tile.count), x);
    read_ahead(a, tile.first);
    scan_tile(a, tile, x, totals, subtrees);
    store_tile(a, tile, x, staged);
}
