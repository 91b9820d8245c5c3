// Scan in one pass. Tile totals are published in a tree of radix 32, from which a tile takes the
// subtrees on its left: one for each set bit of its number.

#define LOG_WARPS (LOG_THREADS - 5)
#define MOST_LEVELS 7

// The lane at which the subtree for this bit of `position` ends.
DEVICE int end_of_subtree(int position, int bit) { return (position >> bit << bit) - 1; }

// One step towards each lane holding the largest subtree that ends at it.
DEVICE Element joined(const Args *a, Element x, int bit, int lanes) {
    const Element left = from_lane(x, LANE - (1 << bit));
    return (LANE + 1) % (2 << bit) == 0 && LANE < lanes ? combine(a, left, x) : x;
}

// One warp's wait for the tile's left siblings on one level.
DEVICE void look_back(const Args *a, Part tile, int level, Element any, LOCAL Element *subtrees) {
    GLOBAL u64 *words = (GLOBAL u64 *)a->scratch + tile.row * a->record.span;
    u32 count = parts_per_line(a);
    for (int below = 0; below < level; below++, count = (count + 31) / 32)
        words += (u64)count * WORDS;
    const u32 number = tile.part >> 5 * level, digit = number % 32;
    // The last tile under a node publishes it, whatever the higher levels are waiting for.
    const bool closes = ((tile.part + 1) & (((i64)32 << 5 * level) - 1)) == 0;
    const int lanes = digit + closes;
    Element x = LANE < lanes ? awaited(a, words + (u64)(number - digit + LANE) * WORDS) : any;
    UNROLLED(bit, 5) {
        if (digit >> bit & 1 && LANE == end_of_subtree(digit, bit)) subtrees[5 * level + bit] = x;
        x = joined(a, x, bit, lanes);
    }
    if (closes && LANE == 31) publish(a, words + (u64)(count + number / 32) * WORDS, x);
}

// Takes each warp's total, and fills `subtrees`. Lane w gets the largest subtree ending at warp w.
DEVICE Element exchange(const Args *a, Part tile, Element warp_total, LOCAL Element *totals,
                        LOCAL Element *subtrees) {
    if (LANE == 0) totals[WARP] = warp_total;
    BARRIER();
    Element ending = totals[LANE % WARPS];
    UNROLLED(bit, LOG_WARPS) ending = joined(a, ending, bit, WARPS);
    if (THREAD == WARPS - 1 && parts_per_line(a) > 1) {
        GLOBAL u64 *words = (GLOBAL u64 *)a->scratch + tile.row * a->record.span;
        publish(a, words + tile.part * WORDS, ending);
    }
    warp_barrier();
    for (int level = WARP; level < MOST_LEVELS && tile.part >> 5 * level; level += WARPS)
        look_back(a, tile, level, ending, subtrees);
    BARRIER();
    return ending;
}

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

// `prefix` extended to `position`, where each lane holds the largest subtree that ends at it.
DEVICE Prefix descend(const Args *a, Prefix prefix, Element ending, int position, int bit) {
    const Element left = from_lane(ending, end_of_subtree(position, bit));
    return position >> bit & 1 ? extended(a, prefix, left) : prefix;
}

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

    const Element warps = exchange(a, tile, from_lane(stretches, RUNS - 1), totals, subtrees);

#if CARRIES
    Prefix prefix = {carry(a), true};
#else
    Prefix prefix = {x[0][0], false};
#endif
    for (u32 rest = tile.part; rest;) {
        const int bit = 63 - leading_zeros(rest);
        prefix = extended(a, prefix, subtrees[bit]);
        rest ^= 1u << bit;
    }
    UNROLLED(k, LOG_WARPS) prefix = descend(a, prefix, warps, WARP, LOG_WARPS - 1 - k);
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

// Asks for a later group's inputs in the shared cache, so that memory works while groups wait.
DEVICE void read_ahead(const Args *a, i64 first) {
    const int tile = THREADS * RUNS * WIDTH, line = 64;
    first += READ_AHEAD / sizeof(Inputs) / tile * tile;
    if (!READ_AHEAD || first + tile > a->record.rows * a->record.length) return;
#define PREFETCH(name, type, step) UNROLLED(k, (RUNS * WIDTH * (int)sizeof(type) - 1) / line + 1) { \
        const int at = (k * THREADS + THREAD) * (line / sizeof(type)); \
        if (at < tile) asm volatile("prefetch.global.L2 [%0];" ::"l"(a->name + step * (first + at))); \
    }
    EACH_INPUT(PREFETCH)
}

KERNEL(scan) {
    BEGIN;
    SHARED Element totals[WARPS], subtrees[5 * MOST_LEVELS], staged[THREADS * WIDTH];
    const Part tile = part_numbered(a, GROUP, 1);
    Element x[RUNS][WIDTH];
    load_tile(a, tile.first, tile.count, x);
    read_ahead(a, tile.first);
    scan_tile(a, tile, x, totals, subtrees);
    store_tile(a, tile, x, staged);
}
