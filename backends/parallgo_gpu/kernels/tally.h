// A tally of `span` bins. The scratch starts as zeros: a row of counts for each band of the input.

#define MOST_LOCAL_BINS 4096

DEVICE u32 bin_of(const Args *a, Element x) { return x.m0; }

DEVICE GLOBAL u32 *band_at(const Args *a, i64 index) {
    return (GLOBAL u32 *)a->scratch + (index >> LOG_BAND) * a->record.span;
}

KERNEL(count) {
    BEGIN;
    SHARED u32 own[MOST_LOCAL_BINS];
    GLOBAL u32 *band = band_at(a, GROUP * a->record.segment);
    const int bins = a->record.span;
    count_part(a, own, bins > MOST_LOCAL_BINS ? band : (GLOBAL u32 *)0, bins);
    if (bins > MOST_LOCAL_BINS) return;
    SHARED_OUT(bin, bins) if (own[bin]) ATOMIC_ADD(band + bin, own[bin]);
}

KERNEL(finish) {
    BEGIN;
    if (ITEM >= a->record.span) return;
    Element total = {0};
    for (i64 index = 0; index < a->record.length; index += (i64)1 << LOG_BAND)
        total.m0 += band_at(a, index)[ITEM];
    store(a, ITEM, total);
}
