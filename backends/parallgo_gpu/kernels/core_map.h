// Map on a CPU: a work-item takes a segment, in runs that the compiler turns into vectors.

KERNEL(map) {
    BEGIN;
    i64 index = GROUP * a->record.segment;
    const i64 stop = least(index + a->record.segment, a->record.length);
    for (; index + WIDTH <= stop; index += WIDTH) {
        // All loads come before all stores, since the result may overwrite the input.
        Element x[WIDTH];
        UNROLLED(k, WIDTH) x[k] = load(a, index + k);
        UNROLLED(k, WIDTH) store(a, index + k, x[k]);
    }
    for (; index < stop; index++) store(a, index, load(a, index));
}
