// A pass in one launch, after one count of every digit of every pass. A thread owns a digit, and
// looks back over the earlier tiles' counts of it, up to one that includes all before it.
//
// The scratch starts as zeros. It has a row of counts for each pass, and then one for each tile.

#define PASSES ((int)sizeof(Element) * 8 / DIGIT_BITS)
#define PASS ((int)a->record.tag / DIGIT_BITS)
#define CELL(row) ((volatile GLOBAL u32 *)a->scratch + (i64)(row) * DIGITS + THREAD)
// Above a tile's count are two bits. The upper differs from what the last pass left, and the
// lower says that the count includes the earlier tiles'.
#define WRITTEN (PASS % 2 ? 0U : 2U)
#define LOOKS 4

KERNEL(count) {
    BEGIN;
    SHARED u32 own[PASSES * DIGITS];
    const Part p = part_numbered(a, GROUP, 1);
    SHARED_OUT(k, PASSES * DIGITS) own[k] = 0;
    BARRIER();
    for (i64 first = p.first; first < p.first + p.count; first += TILE) {
        const int count = least(TILE, p.first + p.count - first);
        Inputs keys[RUNS];
        UNROLLED(r, RUNS) if (SORTED(r) < count) keys[r] = fetch(a, first + THREAD + r * THREADS);
        UNROLLED(r, RUNS) if (SORTED(r) < count) UNROLLED(pass, PASSES) {
            const int digit = element_of(a, 0, keys[r]).m0 >> pass * DIGIT_BITS & (DIGITS - 1);
            ATOMIC_ADD(own + pass * DIGITS + digit, 1);
        }
    }
    BARRIER();
    SHARED_OUT(k, PASSES * DIGITS) if (own[k]) ATOMIC_ADD((GLOBAL u32 *)a->scratch + k, own[k]);
}

// A group for each pass.
KERNEL(place) {
    BEGIN;
    SHARED Sums sums;
    const int before = digits_before(sums, THREAD < DIGITS ? *CELL(GROUP) : 0);
    if (THREAD < DIGITS) *CELL(GROUP) = before;
}

DEVICE void announce(const Args *a, u32 count, bool includes_earlier) {
    *CELL(PASSES + GROUP) = (WRITTEN | includes_earlier) << LOG_MOST_SWEPT | count;
}

DEVICE u32 count_in_earlier_tiles(const Args *a) {
    u32 count = 0;
    for (int tile = (int)GROUP - 1; tile >= 0;) {
        u32 words[LOOKS];
        UNROLLED(k, LOOKS) words[k] = *CELL(PASSES + (tile >= k ? tile - k : 0));
        bool goes_on = true;
        UNROLLED(k, LOOKS) {
            const u32 state = words[k] >> LOG_MOST_SWEPT ^ WRITTEN;
            if (goes_on && state < 2) {
                count += words[k] & ((1U << LOG_MOST_SWEPT) - 1);
                tile = state ? -1 : tile - 1;
            }
            goes_on &= !state;
        }
    }
    return count;
}

DEVICE void move_tile(const Args *a, LOCAL Room *room, i64 first, int count, bool is_whole) {
    Tile tile = {first, count, is_whole};
    load_keys(a, &tile);
    // With more planes it only crowds the cache.
    if (PLANES == 1) read_ahead(a, first);
    rank_keys(a, room, &tile);
    const int own = THREAD < DIGITS ? count_in_tile(room, THREAD) : 0;
    if (THREAD < DIGITS) announce(a, own, !GROUP);
    const int start = digits_before(room->sums, own);
    if (THREAD < DIGITS) lay_out(room, THREAD, start);
    stage_keys(room, &tile);
    if (THREAD < DIGITS) {
        const u32 base = *CELL(PASS), earlier = count_in_earlier_tiles(a);
        announce(a, earlier + own, true);
        room->shifts[THREAD] = bounded_shift(a, &tile, (i64)base + earlier - start, start + own);
    }
    write_tile(a, room, &tile);
}

KERNEL(move) {
    BEGIN;
    SHARED Room room;
    const Part p = part_numbered(a, GROUP, 1);
    if (p.count == TILE) move_tile(a, &room, p.first, TILE, true);
    else move_tile(a, &room, p.first, p.count, false);
}
