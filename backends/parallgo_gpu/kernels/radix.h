// One pass of a stable sort, by the digit of the rank that starts at bit `tag`. Each group counts
// the digits of its part; the counts become places; and each group moves its part there.

#define DIGITS (1 << DIGIT_BITS)

DEVICE u32 bin_of(const Args *a, Element x) { return (u64)x.m0 >> a->record.tag & (DIGITS - 1); }

// A digit's count in each part, which becomes its count in the parts before; then that in all.
DEVICE GLOBAL i64 *counts_of(const Args *a, int digit) {
    return (GLOBAL i64 *)a->scratch + digit * (parts_per_line(a) + 1);
}

// The sum of `own` over the group's earlier threads.
DEVICE i64 sum_before(LOCAL i64 *sums, i64 own) {
    i64 sum = own;
    for (int span = 1; span < THREADS; span *= 2) {
        sums[THREAD] = sum;
        BARRIER();
        sum += THREAD >= span ? sums[THREAD - span] : 0;
        BARRIER();
    }
    return sum - own;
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
