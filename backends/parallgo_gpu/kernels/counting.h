// Counts a group's part of the input in bins. The family that includes this defines `bin_of`.

DEVICE u32 bin_of(const Args *a, Element x);

// The bins are `own` if there are so few, and else `all`. Elements past the last are left out.
typedef struct {
    LOCAL u32 *own;
    GLOBAL u32 *all;
    u32 bins;
    // Equal neighbours are added together, since atomics on one word take turns.
    u32 bin, waiting;
} Counter;

DEVICE void flush(Counter *c) {
    if (c->bin >= c->bins) return;
    if (c->all) ATOMIC_ADD(c->all + c->bin, c->waiting);
    else if (THREADS > 1) ATOMIC_ADD(c->own + c->bin, c->waiting);
    else c->own[c->bin] += c->waiting;
}

DEVICE void count_one(const Args *a, Counter *c, Element x) {
    const u32 bin = bin_of(a, x);
    // NVIDIA's hardware does that itself, for steps of one in shared memory.
    if (HAS_WARPS && !c->all) {
        if (bin < c->bins) ATOMIC_ADD(c->own + bin, 1);
        return;
    }
    if (bin != c->bin) {
        flush(c);
        c->bin = bin;
        c->waiting = 0;
    }
    c->waiting++;
}

DEVICE void count_part(const Args *a, LOCAL u32 *own, GLOBAL u32 *all, u32 bins) {
    Counter counter = {own, all, bins, bins, 0};
    i64 first = GROUP * a->record.segment;
    const i64 stop = least(first + a->record.segment, a->record.length);
    if (!all) SHARED_OUT(bin, bins) own[bin] = 0;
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
