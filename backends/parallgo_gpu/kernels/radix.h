// LSD radix sort. Each pass orders the columns stably by one digit of the radix key.

#define DIGITS (1 << DIGIT_BITS)
// A sort has no epoch, and passes the digit's lowest bit in its place.
#define DIGIT_SHIFT ((int)a->params.epoch)
#define DIGITS_PER_THREAD ((DIGITS - 1) / THREADS + 1)
#define EACH_OWN_DIGIT(digit) \
    for (int digit = THREAD * DIGITS_PER_THREAD; \
         digit < (THREAD + 1) * DIGITS_PER_THREAD && digit < DIGITS; digit++)

DEVICE u32 bin_of(const Args *a, Element x) { return x.m0 >> DIGIT_SHIFT & (DIGITS - 1); }

// Kogge-Stone scan: the sum of `own` over the group's earlier threads.
DEVICE i64 group_exclusive_sum(LOCAL i64 *sums, i64 own) {
    i64 sum = own;
    for (int span = 1; span < THREADS; span *= 2) {
        sums[THREAD] = sum;
        BARRIER();
        sum += THREAD >= span ? sums[THREAD - span] : 0;
        BARRIER();
    }
    return sum - own;
}
