// Bincount, with private bins in local memory when they fit. The scratch starts as zeros, and has a
// row of 32-bit counts for each batch of 2^LOG_BATCH elements.

#define BINS a->params.extra

DEVICE u32 bin_of(const Args *a, Element x) { return x.m0; }

DEVICE GLOBAL u32 *batch_at(const Args *a, i64 index) {
    return (GLOBAL u32 *)a->scratch + (index >> LOG_BATCH) * BINS;
}

KERNEL(count) {
    UNPACK_ARGS;
    SHARED u32 own[MOST_LOCAL_BINS];
    GLOBAL u32 *batch = batch_at(a, GROUP * PART_LENGTH);
    const int bins = BINS;
    count_part(a, own, bins > MOST_LOCAL_BINS ? batch : (GLOBAL u32 *)0, bins);
    if (bins > MOST_LOCAL_BINS) return;
    GROUP_STRIDED(bin, bins) if (own[bin]) ATOMIC_ADD(batch + bin, own[bin]);
}

KERNEL(finish) {
    UNPACK_ARGS;
    if (GLOBAL_THREAD >= BINS) return;
    Element total = {0};
    for (i64 index = 0; index < LENGTH; index += (i64)1 << LOG_BATCH)
        total.m0 += batch_at(a, index)[GLOBAL_THREAD];
    store(a, GLOBAL_THREAD, total);
}
