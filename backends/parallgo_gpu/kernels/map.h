// Map on a GPU: WIDTH elements a thread.

KERNEL(map) {
    BEGIN;
    const i64 first = (i64)GROUP * (THREADS * WIDTH);
    const int count = least(THREADS * WIDTH, a->record.length - first);
    if (THREAD >= count) return;

    // Without wide accesses, neighbouring threads take neighbouring elements.
    const bool wide = STREAMED && count == THREADS * WIDTH && inputs_aligned(a, first) &&
                      outputs_aligned(a, first);
    int at[WIDTH];
    UNROLLED(k, WIDTH) {
        at[k] = wide ? THREAD * WIDTH + k : k * THREADS + THREAD;
        // Past the end it repeats its own element; another's may be overwritten already.
        if (at[k] >= count) at[k] = THREAD;
    }

    Inputs in[WIDTH];
    if (wide) fetch_run(a, first + at[0], in);
    else UNROLLED(k, WIDTH) in[k] = fetch(a, first + at[k]);

    Element x[WIDTH];
    UNROLLED(k, WIDTH) x[k] = element_of(a, first + at[k], in[k]);

    if (wide) store_run(a, first + at[0], x);
    else UNROLLED(k, WIDTH) if (k * THREADS + THREAD < count) store(a, first + at[k], x[k]);
}
