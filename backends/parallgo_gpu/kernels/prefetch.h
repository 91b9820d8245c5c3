// Prefetches a later tile into L2, so that memory stays busy while groups look back.

#define PREFETCH(name, type, step) UNROLLED(k, (RUNS * WIDTH * (int)sizeof(type) - 1) / 64 + 1) { \
        const int at = (k * THREADS + THREAD) * (64 / sizeof(type)); \
        if (at < TILE) \
            asm volatile("prefetch.global.L2 [%0];" ::"l"(a->name + step * (first + at))); \
    }

DEVICE void prefetch_tile(const Args *a, i64 first) {
    first += PREFETCH_BYTES / sizeof(Inputs) / TILE * TILE;
    if (!PREFETCH_BYTES || first + TILE > ROWS * LENGTH) return;
    EACH_INPUT(PREFETCH)
}
