// Onesweep: one launch counts the digits of all passes, and then each pass is one launch. A thread
// owns a digit, and finds its count in the earlier tiles by decoupled look-back.
//
// Each row of the extent is sorted apart. The scratch starts as zeros. It has a set of counts for
// each pass of each row, and then one for each tile.

#define PASSES ((int)sizeof(Element) * 8 / DIGIT_BITS)
#define PASS (DIGIT_SHIFT / DIGIT_BITS)
#define CELL(set) ((volatile GLOBAL u32 *)a->scratch + (i64)(set) * DIGITS + THREAD)
#define TILE_CELL(tile) CELL((int)ROWS * PASSES + (tile))
// A tile's word is a 2-bit status above its count. The upper bit equals READY's once this pass has
// written it, and the lower is set if the count includes the earlier tiles.
#define READY (PASS % 2 ? 0U : 2U)
#define WINDOW 4

KERNEL(count) {
    UNPACK_ARGS;
    SHARED u32 own[PASSES * DIGITS];
    const Part p = part_at(a, GROUP, 1);
    GROUP_STRIDED(k, PASSES * DIGITS) own[k] = 0;
    BARRIER();
    for (i64 first = p.first; first < p.first + p.count; first += TILE) {
        const int count = min64(TILE, p.first + p.count - first);
        Inputs keys[RUNS];
        UNROLLED(r, RUNS) if (STRIPED(r) < count) keys[r] = fetch(a, first + THREAD + r * THREADS);
        UNROLLED(r, RUNS) if (STRIPED(r) < count) UNROLLED(pass, PASSES) {
            const int digit = element_of(a, 0, keys[r]).m0 >> pass * DIGIT_BITS & (DIGITS - 1);
            ATOMIC_ADD(own + pass * DIGITS + digit, 1);
        }
    }
    BARRIER();
    GLOBAL u32 *counts = (GLOBAL u32 *)a->scratch + p.row * PASSES * DIGITS;
    GROUP_STRIDED(k, PASSES * DIGITS) if (own[k]) ATOMIC_ADD(counts + k, own[k]);
}

// A group for each pass of each row.
KERNEL(scan_counts) {
    UNPACK_ARGS;
    SHARED Sums sums;
    const int before = digit_exclusive_sum(sums, THREAD < DIGITS ? *CELL(GROUP) : 0);
    if (THREAD < DIGITS) *CELL(GROUP) = GROUP / PASSES * LENGTH + before;
}

DEVICE void publish_count(const Args *a, u32 count, bool is_inclusive) {
    *TILE_CELL(GROUP) = (READY | is_inclusive) << COUNT_BITS | count;
}

DEVICE u32 look_back(const Args *a) {
    u32 count = 0;
    for (int tile = (int)GROUP - 1; tile >= 0;) {
        u32 words[WINDOW];
        UNROLLED(k, WINDOW) words[k] = *TILE_CELL(tile >= k ? tile - k : 0);
        bool goes_on = true;
        UNROLLED(k, WINDOW) {
            const u32 status = words[k] >> COUNT_BITS ^ READY;
            if (goes_on && status < 2) {
                count += words[k] & ((1U << COUNT_BITS) - 1);
                tile = status ? -1 : tile - 1;
            }
            goes_on &= !status;
        }
    }
    return count;
}

DEVICE void scatter_tile(const Args *a, LOCAL TempStorage *temp, Part p, int count, bool full) {
    const int set = (int)p.row * PASSES + PASS;
    const bool is_first = !p.part;
    Tile tile = {p.first, count, full};
    load_keys(a, &tile);
    // With more columns, it only crowds the cache.
    if (SORTED_COLUMNS == 1) prefetch_tile(a, p.first);
    rank_keys(a, temp, &tile);
    const int own = THREAD < DIGITS ? count_in_tile(temp, THREAD) : 0;
    if (THREAD < DIGITS) publish_count(a, own, is_first);
    const int start = digit_exclusive_sum(temp->sums, own);
    if (THREAD < DIGITS) set_offsets(temp, THREAD, start);
    stage_keys(temp, &tile);
    if (THREAD < DIGITS) {
        const u32 base = *CELL(set), earlier = is_first ? 0 : look_back(a);
        publish_count(a, earlier + own, true);
        temp->global_offsets[THREAD] =
            clamped_offset(a, &tile, (i64)base + earlier - start, start + own);
    }
    write_tile(a, temp, &tile);
}

KERNEL(scatter) {
    UNPACK_ARGS;
    SHARED TempStorage temp;
    // It is `part_at`, in 32 bits.
    const u32 tiles = parts_per_line(a), row = ROWS == 1 ? 0 : (u32)GROUP / tiles;
    const u32 part = (u32)GROUP - row * tiles, skipped = part * TILE, length = LENGTH;
    const Part p = {row, part, 0, row * length + skipped, min(length - skipped, (u32)TILE)};
    if (p.count == TILE) scatter_tile(a, &temp, p, TILE, true);
    else scatter_tile(a, &temp, p, p.count, false);
}
