// Runs of WIDTH elements, moved in as few instructions as their bytes allow.

// The dialect has Chunk_T, the widest word that fits a run of T, with READ and WRITE.
#define CHUNKS(type) ((int)(WIDTH * sizeof(type) / sizeof(Chunk_##type)))
#define RUN_OF(type) union { type items[WIDTH]; Chunk_##type chunks[CHUNKS(type)]; }
#define LOWEST(name, step) (a->name + (step > 0 ? index : -index - (WIDTH - 1)))
#define PLACE(k, step) (step > 0 ? k : WIDTH - 1 - k)
#define SKEW(name, type, step) | (u64)LOWEST(name, step) % sizeof(Chunk_##type)

DEVICE bool inputs_aligned(const Args *a, i64 index) { return !(0 EACH_INPUT(SKEW)); }

DEVICE bool outputs_aligned(const Args *a, i64 index) { return !(0 EACH_OUTPUT(SKEW)); }

DEVICE void fetch_run(const Args *a, i64 index, Inputs *in) {
#define FETCH_RUN(name, type, step) { \
        RUN_OF(type) run; \
        UNROLLED(c, CHUNKS(type)) \
            run.chunks[c] = READ((GLOBAL Chunk_##type *)LOWEST(name, step) + c); \
        UNROLLED(k, WIDTH) in[k].name = run.items[PLACE(k, step)]; \
    }
    EACH_INPUT(FETCH_RUN)
}

DEVICE void store_run(const Args *a, i64 index, const Element *x) {
    Outputs out[WIDTH];
    UNROLLED(k, WIDTH) out[k] = outputs_of(a, index + k, x[k]);
#define PUT_RUN(name, type, step) { \
        RUN_OF(type) run; \
        UNROLLED(k, WIDTH) run.items[PLACE(k, step)] = out[k].name; \
        UNROLLED(c, CHUNKS(type)) \
            WRITE((GLOBAL Chunk_##type *)LOWEST(name, step) + c, run.chunks[c]); \
    }
    EACH_OUTPUT(PUT_RUN)
}
