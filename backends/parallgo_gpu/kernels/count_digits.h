// Counts the digits of a group's part of the input, in local memory.

// Repeats of one digit are added in one step, since atomics on one word are serialised.
typedef struct {
    LOCAL u32 *counts;
    u32 digit, repeats;
} Counter;

DEVICE void flush(Counter *c) {
    if (THREADS == 1) c->counts[c->digit] += c->repeats;
    else if (c->repeats) ATOMIC_ADD(c->counts + c->digit, c->repeats);
}

DEVICE void count_one(const Args *a, Counter *c, Element x) {
    const u32 digit = bin_of(a, x);
    // NVIDIA's hardware merges increments in shared memory itself.
    if (HAS_WARPS) {
        ATOMIC_ADD(c->counts + digit, 1);
        return;
    }
    if (digit != c->digit) {
        flush(c);
        c->digit = digit;
        c->repeats = 0;
    }
    c->repeats++;
}

DEVICE void count_part(const Args *a, LOCAL u32 *counts) {
    Counter counter = {counts, 0, 0};
    i64 first = GROUP * PART_LENGTH;
    const i64 stop = min64(first + PART_LENGTH, LENGTH);
    GROUP_STRIDED(digit, DIGITS) counts[digit] = 0;
    BARRIER();
    for (; first + TILE <= stop && inputs_aligned(a, first); first += TILE) {
        Inputs in[RUNS][WIDTH];
        UNROLLED(r, RUNS) fetch_run(a, first + (r * THREADS + THREAD) * WIDTH, in[r]);
        UNROLLED(r, RUNS) UNROLLED(k, WIDTH) {
            const i64 index = first + (r * THREADS + THREAD) * WIDTH + k;
            count_one(a, &counter, element_of(a, index, in[r][k]));
        }
    }
    for (first += THREAD; first < stop; first += THREADS) count_one(a, &counter, load(a, first));
    flush(&counter);
    BARRIER();
}
