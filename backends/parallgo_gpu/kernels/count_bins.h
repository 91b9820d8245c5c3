// Counts a group's part of the input into bins. A later file defines `bin_of`.

DEVICE u32 bin_of(const Args *a, Element x);

// Counts go to `global_bins`, or to `local_bins` if that is null. A bin past the last is skipped.
typedef struct {
    LOCAL u32 *local_bins;
    GLOBAL u32 *global_bins;
    u32 bins;
    // Repeats of one bin are added in one step, since atomics on one word are serialised.
    u32 bin, repeats;
} Counter;

DEVICE void flush(Counter *c) {
    if (c->bin >= c->bins) return;
    if (c->global_bins) ATOMIC_ADD(c->global_bins + c->bin, c->repeats);
    else if (THREADS > 1) ATOMIC_ADD(c->local_bins + c->bin, c->repeats);
    else c->local_bins[c->bin] += c->repeats;
}

DEVICE void count_one(const Args *a, Counter *c, Element x) {
    const u32 bin = bin_of(a, x);
    // NVIDIA's hardware merges increments in shared memory itself.
    if (HAS_WARPS && !c->global_bins) {
        if (bin < c->bins) ATOMIC_ADD(c->local_bins + bin, 1);
        return;
    }
    if (bin != c->bin) {
        flush(c);
        c->bin = bin;
        c->repeats = 0;
    }
    c->repeats++;
}

DEVICE void count_part(const Args *a, LOCAL u32 *local_bins, GLOBAL u32 *global_bins, u32 bins) {
    Counter counter = {local_bins, global_bins, bins, bins, 0};
    i64 first = GROUP * PART_LENGTH;
    const i64 stop = min64(first + PART_LENGTH, LENGTH);
    if (!global_bins) GROUP_STRIDED(bin, bins) local_bins[bin] = 0;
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
