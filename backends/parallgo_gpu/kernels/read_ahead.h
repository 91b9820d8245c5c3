// Asks for a later group's inputs in the shared cache, so that memory works while groups wait.

#define PREFETCH(name, type, step) UNROLLED(k, (RUNS * WIDTH * (int)sizeof(type) - 1) / 64 + 1) { \
        const int at = (k * THREADS + THREAD) * (64 / sizeof(type)); \
        if (at < TILE) asm volatile("prefetch.global.L2 [%0];" ::"l"(a->name + step * (first + at))); \
    }

DEVICE void read_ahead(const Args *a, i64 first) {
    first += READ_AHEAD / sizeof(Inputs) / TILE * TILE;
    if (!READ_AHEAD || first + TILE > a->record.rows * a->record.length) return;
    EACH_INPUT(PREFETCH)
}
