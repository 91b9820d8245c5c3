// What every stable sort shares. A pass orders the planes by the rank's digit from bit `tag` on.

#define DIGITS (1 << DIGIT_BITS)
#define TARGET_OF(name) a->TARGET_OF_##name
#define SHARE ((DIGITS - 1) / THREADS + 1)
#define EACH_OWN(digit) \
    for (int digit = THREAD * SHARE; digit < (THREAD + 1) * SHARE && digit < DIGITS; digit++)

DEVICE u32 bin_of(const Args *a, Element x) { return x.m0 >> (int)a->record.tag & (DIGITS - 1); }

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
