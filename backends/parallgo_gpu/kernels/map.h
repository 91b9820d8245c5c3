// Map on a GPU: RUNS runs of WIDTH elements a thread.

// The place in the tile of a thread's element k.
DEVICE int place_of(int k, bool vectorised, int count) {
    if (vectorised) return (k / WIDTH * THREADS + THREAD) * WIDTH + k % WIDTH;
    // Neighbouring threads take neighbouring elements. Past the end, a thread repeats its own
    // element, as another's may be overwritten.
    return k * THREADS + THREAD < count ? k * THREADS + THREAD : THREAD;
}

KERNEL(map) {
    UNPACK_ARGS;
    const i64 first = (i64)GROUP * TILE;
    const int count = min64(TILE, LENGTH - first);
    if (THREAD >= count) return;
    const bool vectorised = CONTIGUOUS_WRITES && count == TILE &&
                            inputs_aligned(a, first) && outputs_aligned(a, first);

    Inputs in[RUNS * WIDTH];
    if (vectorised) {
        UNROLLED(r, RUNS) fetch_run(a, first + place_of(r * WIDTH, true, count), in + r * WIDTH);
    } else {
        UNROLLED(k, RUNS * WIDTH) in[k] = fetch(a, first + place_of(k, false, count));
    }

    Element x[RUNS * WIDTH];
    UNROLLED(k, RUNS * WIDTH) x[k] = element_of(a, first + place_of(k, vectorised, count), in[k]);

    if (vectorised) {
        UNROLLED(r, RUNS) store_run(a, first + place_of(r * WIDTH, true, count), x + r * WIDTH);
    } else {
        UNROLLED(k, RUNS * WIDTH)
            if (k * THREADS + THREAD < count) store(a, first + k * THREADS + THREAD, x[k]);
    }
}
