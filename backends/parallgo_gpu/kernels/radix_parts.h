// A pass in three launches, in which no group waits for another. Each group counts the digits of
// its part; the counts become places; and each group moves its part there.

// A digit's count in each part, which becomes its count in the parts before; then that in all.
DEVICE GLOBAL i64 *counts_of(const Args *a, int digit) {
    return (GLOBAL i64 *)a->scratch + digit * (parts_per_line(a) + 1);
}

KERNEL(count) {
    BEGIN;
    SHARED u32 own[DIGITS];
    count_part(a, own, (GLOBAL u32 *)0, DIGITS);
    SHARED_OUT(digit, DIGITS) counts_of(a, digit)[GROUP] = own[digit];
}

// A group for each digit.
KERNEL(place) {
    BEGIN;
    SHARED i64 sums[THREADS];
    GLOBAL i64 *counts = counts_of(a, GROUP);
    const i64 parts = parts_per_line(a), share = (parts - 1) / THREADS + 1;
    const i64 first = THREAD * share, stop = least(first + share, parts);
    i64 own = 0;
    for (i64 part = first; part < stop; part++) own += counts[part];
    i64 before = sum_before(sums, own);
    for (i64 part = first; part < stop; part++) {
        const i64 count = counts[part];
        counts[part] = before;
        before += count;
    }
    if (THREAD == THREADS - 1) counts[parts] = before;
}

// Where the part's first element with each digit goes.
DEVICE void find_places(const Args *a, LOCAL i64 *next, LOCAL i64 *sums) {
    const i64 parts = parts_per_line(a);
    i64 own = 0;
    EACH_OWN(digit) own += counts_of(a, digit)[parts];
    i64 before = sum_before(sums, own);
    EACH_OWN(digit) {
        next[digit] = before + counts_of(a, digit)[GROUP];
        before += counts_of(a, digit)[parts];
    }
}

KERNEL(move) {
    BEGIN;
    SHARED i64 next[DIGITS], sums[THREADS];
    const Part p = part_numbered(a, GROUP, 1);
    find_places(a, next, sums);
#if THREADS == 1
    for (i64 index = p.first; index < p.first + p.count; index++) {
        // Another thread may have overwritten the keys since they were counted.
        const i64 place = least(next[bin_of(a, load(a, index))]++, a->record.length - 1);
#define MOVE(name, type, step) TARGET_OF(name)[place] = a->name[index];
        EACH_INPUT(MOVE)
        EACH_CARGO(MOVE)
    }
#else
    SHARED Room room;
    for (i64 first = p.first; first < p.first + p.count; first += TILE) {
        Tile tile = {first, (int)least(TILE, p.first + p.count - first), false};
        load_keys(a, &tile);
        rank_keys(a, &room, &tile);
        int own = 0;
        EACH_OWN(digit) own += count_in_tile(&room, digit);
        int start = digits_before(room.sums, own);
        EACH_OWN(digit) {
            const i64 shift = next[digit] - start;
            start = lay_out(&room, digit, start);
            room.shifts[digit] = bounded_shift(a, &tile, shift, start);
            next[digit] = shift + start;
        }
        stage_keys(&room, &tile);
        write_tile(a, &room, &tile);
        BARRIER();
    }
#endif
}
