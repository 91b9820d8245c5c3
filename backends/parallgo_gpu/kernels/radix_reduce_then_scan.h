// A radix pass in three launches, in which no group waits for another. Each group counts the digits
// of its part, the counts are scanned into offsets, and each group scatters its part.

// A digit's count in each part, which `scan_counts` turns into offsets, followed by their total.
DEVICE GLOBAL i64 *counts_of(const Args *a, int digit) {
    return (GLOBAL i64 *)a->scratch + digit * (parts_per_line(a) + 1);
}

KERNEL(count) {
    UNPACK_ARGS;
    SHARED u32 own[DIGITS];
    count_part(a, own);
    GROUP_STRIDED(digit, DIGITS) counts_of(a, digit)[GROUP] = own[digit];
}

// A group for each digit.
KERNEL(scan_counts) {
    UNPACK_ARGS;
    SHARED i64 sums[THREADS];
    GLOBAL i64 *counts = counts_of(a, GROUP);
    const i64 parts = parts_per_line(a), share = (parts - 1) / THREADS + 1;
    const i64 first = THREAD * share, stop = min64(first + share, parts);
    i64 own = 0;
    for (i64 part = first; part < stop; part++) own += counts[part];
    i64 before = group_exclusive_sum(sums, own);
    for (i64 part = first; part < stop; part++) {
        const i64 count = counts[part];
        counts[part] = before;
        before += count;
    }
    if (THREAD == THREADS - 1) counts[parts] = before;
}

// Where the part's first element with each digit goes.
DEVICE void find_offsets(const Args *a, LOCAL i64 *next, LOCAL i64 *sums) {
    const i64 parts = parts_per_line(a);
    i64 own = 0;
    EACH_OWN_DIGIT(digit) own += counts_of(a, digit)[parts];
    i64 before = group_exclusive_sum(sums, own);
    EACH_OWN_DIGIT(digit) {
        next[digit] = before + counts_of(a, digit)[GROUP];
        before += counts_of(a, digit)[parts];
    }
}

KERNEL(scatter) {
    UNPACK_ARGS;
    SHARED i64 next[DIGITS], sums[THREADS];
    const Part p = part_at(a, GROUP, 1);
    find_offsets(a, next, sums);
#if THREADS == 1
    for (i64 index = p.first; index < p.first + p.count; index++) {
        // Another thread may have overwritten the keys since they were counted.
        const i64 place = min64(next[bin_of(a, load(a, index))]++, LENGTH - 1);
#define MOVE(name, type, step) TARGET_OF(name)[place] = a->name[index];
        EACH_INPUT(MOVE)
        EACH_PAYLOAD(MOVE)
    }
#else
    SHARED TempStorage temp;
    for (i64 first = p.first; first < p.first + p.count; first += TILE) {
        Tile tile = {first, (int)min64(TILE, p.first + p.count - first), false};
        load_keys(a, &tile);
        rank_keys(a, &temp, &tile);
        int own = 0;
        EACH_OWN_DIGIT(digit) own += count_in_tile(&temp, digit);
        int start = digit_exclusive_sum(temp.sums, own);
        EACH_OWN_DIGIT(digit) {
            const i64 offset = next[digit] - start;
            start = set_offsets(&temp, digit, start);
            temp.global_offsets[digit] = clamped_offset(a, &tile, offset, start);
            next[digit] = offset + start;
        }
        stage_keys(&temp, &tile);
        write_tile(a, &temp, &tile);
        BARRIER();
    }
#endif
}
