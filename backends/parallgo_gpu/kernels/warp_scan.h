// Single-pass scan with the tile in registers. warp_look_back.h draws its decoupled look-back.
//
// A group scans a tile, and each warp a contiguous range of it. That range is RUNS stripes, and a
// stripe has one run of WIDTH elements for each lane. With WIDTH = 4 and RUNS = 2:
//
//                    lane 0     lane 1    ...   lane 31
//   warp 0   x[0]  [  0..3  ] [  4..7  ]  ...  [124..127]   a stripe: one coalesced load
//            x[1]  [128..131] [132..135]  ...  [252..255]
//   warp 1   x[0]  [256..259] [260..263]  ...  [380..383]
//    ...
//
// Totals go up from run to stripe, warp and tile. Each element then takes the subtrees on its left.

// Where this thread's run r starts in the tile.
DEVICE int run_start(int r) { return WARP * WARP_TILE + (r * 32 + LANE) * WIDTH; }

DEVICE bool warp_is_full(int count) { return (WARP + 1) * WARP_TILE <= count; }

DEVICE void load_tile(const Args *a, Part tile, Element x[RUNS][WIDTH]) {
    Inputs in[RUNS][WIDTH];
    if (warp_is_full(tile.count) && inputs_aligned(a, tile.first)) {
        UNROLLED(r, RUNS) fetch_run(a, tile.first + run_start(r), in[r]);
    } else {
        UNROLLED(r, RUNS) UNROLLED(k, WIDTH)
            in[r][k] = fetch(a, tile.first + clamped(run_start(r) + k, tile.count));
    }
    UNROLLED(r, RUNS) UNROLLED(k, WIDTH)
        x[r][k] = element_of(a, tile.first + clamped(run_start(r) + k, tile.count), in[r][k]);
}

#if PREFIX_SUM

// Sklansky scan at every level.
DEVICE void scan_tile(const Args *a, Part tile, Element x[RUNS][WIDTH], LOCAL Element *totals,
                      LOCAL Element *subtrees) {
    UNROLLED(r, RUNS) {
        run_prefix_sum(a, x[r]);
        UNROLLED(bit, 5) {
            const Element left = warp_shuffle(x[r][WIDTH - 1], end_of_subtree(LANE, bit));
            if (LANE >> bit & 1) add_on_left(a, left, x[r]);
        }
    }
    UNROLLED(bit, LOG_RUNS) {
        Element left = x[0][0];
        UNROLLED(r, RUNS) {
            if (r >> bit & 1) add_on_left(a, left, x[r]);
            else if ((r + 1) % (1 << bit) == 0) left = warp_shuffle(x[r][WIDTH - 1], 31);
        }
    }

    const Element total = warp_shuffle(x[RUNS - 1][WIDTH - 1], 31);
    const Element warps = tile_look_back(a, tile, total, totals, subtrees);

    for (int rest = WARP; rest; rest &= rest - 1) {
        const Element left = warp_shuffle(warps, rest - 1);
        UNROLLED(r, RUNS) add_on_left(a, left, x[r]);
    }
    for (u32 rest = tile.part; rest; rest &= rest - 1) {
        const Element left = subtrees[LOG2(rest & -rest)];
        UNROLLED(r, RUNS) add_on_left(a, left, x[r]);
    }
}

#else

DEVICE void scan_tile(const Args *a, Part tile, Element x[RUNS][WIDTH], LOCAL Element *totals,
                      LOCAL Element *subtrees) {
    Element lanes[RUNS], stripes = x[0][0];
    UNROLLED(r, RUNS) {
        lanes[r] = run_total(a, x[r], WIDTH);
        UNROLLED(bit, 5) lanes[r] = upsweep_step(a, lanes[r], bit, 32);
        const Element total = warp_shuffle(lanes[r], 31);
        if (LANE == r) stripes = total;
    }
    UNROLLED(bit, LOG_RUNS) stripes = upsweep_step(a, stripes, bit, RUNS);

    Prefix prefix = before_warp(a, tile, warp_shuffle(stripes, RUNS - 1), totals, subtrees);
    const bool first_warp = !prefix.present;
    // Lane r gets the prefix of stripe r.
    UNROLLED(k, LOG_RUNS) prefix = downsweep_step(a, prefix, stripes, LANE, LOG_RUNS - 1 - k);
    UNROLLED(r, RUNS) {
        Prefix before = {warp_shuffle(prefix.total, r), r > 0 || !first_warp};
        UNROLLED(k, 5) before = downsweep_step(a, before, lanes[r], LANE, 4 - k);
        run_scan(a, before, x[r]);
    }
}

#endif

// A store that reads memory takes several runs at once, so that its reads are in flight together.
#define BATCH (!STORE_READS ? 1 : RUNS < 4 ? RUNS : 4)

DEVICE void store_tile(const Args *a, Part tile, Element x[RUNS][WIDTH], LOCAL Element *staged) {
    if (CONTIGUOUS_WRITES && !STORE_READS && warp_is_full(tile.count) &&
        outputs_aligned(a, tile.first)) {
        UNROLLED(r, RUNS) store_run(a, tile.first + run_start(r), x[r]);
        return;
    }
    // Transposed, so that narrow stores still fill whole sectors. Every exclusive scan comes here.
    UNROLLED(batch, RUNS / BATCH) {
        Element striped[BATCH * WIDTH];
        UNROLLED(r, BATCH) {
            UNROLLED(k, WIDTH) staged[THREAD * WIDTH + k] = x[batch * BATCH + r][k];
            warp_barrier();
            UNROLLED(k, WIDTH) striped[r * WIDTH + k] = staged[(WARP * WIDTH + k) * 32 + LANE];
            warp_barrier();
        }
        const int at = WARP * WARP_TILE + batch * BATCH * WIDTH * 32 + LANE;
        const i64 index = tile.first + at;
        if (STORE_READS && warp_is_full(tile.count)) {
            Outputs out[BATCH * WIDTH];
            UNROLLED(k, BATCH * WIDTH) out[k] = outputs_of(a, index + k * 32, striped[k]);
            UNROLLED(k, BATCH * WIDTH) put(a, index + k * 32, out[k]);
        } else {
            UNROLLED(k, BATCH * WIDTH)
                if (at + k * 32 < (int)tile.count) store(a, index + k * 32, striped[k]);
        }
    }
}

KERNEL(scan) {
    UNPACK_ARGS;
    SHARED Element totals[WARPS], subtrees[5 * MOST_LEVELS], staged[THREADS * WIDTH];
    const Part tile = part_at(a, GROUP, 1);
    Element x[RUNS][WIDTH];
    load_tile(a, tile, x);
    prefetch_tile(a, tile.first);
    scan_tile(a, tile, x, totals, subtrees);
    store_tile(a, tile, x, staged);
}
