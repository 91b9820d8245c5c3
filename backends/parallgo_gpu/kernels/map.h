// Map on a GPU: WIDTH elements a thread.

KERNEL(map) {
    UNPACK_ARGS;
    const i64 first = (i64)GROUP * (THREADS * WIDTH);
    const int count = min64(THREADS * WIDTH, LENGTH - first);
    if (THREAD >= count) return;

    // Without vector accesses, neighbouring threads take neighbouring elements.
    const bool vectorised = CONTIGUOUS_WRITES && count == THREADS * WIDTH &&
                            inputs_aligned(a, first) && outputs_aligned(a, first);
    int at[WIDTH];
    UNROLLED(k, WIDTH) {
        at[k] = vectorised ? THREAD * WIDTH + k : k * THREADS + THREAD;
        // Past the end, a thread repeats its own element, as another's may be overwritten.
        if (at[k] >= count) at[k] = THREAD;
    }

    Inputs in[WIDTH];
    if (vectorised) fetch_run(a, first + at[0], in);
    else UNROLLED(k, WIDTH) in[k] = fetch(a, first + at[k]);

    Element x[WIDTH];
    UNROLLED(k, WIDTH) x[k] = element_of(a, first + at[k], in[k]);

    if (vectorised) store_run(a, first + at[0], x);
    else UNROLLED(k, WIDTH) if (k * THREADS + THREAD < count) store(a, first + at[k], x[k]);
}
