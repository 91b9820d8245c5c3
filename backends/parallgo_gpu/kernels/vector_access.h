// Vectorised loads and stores of a run of WIDTH contiguous elements.

// Vector_T is the widest word that fits a run of T. The dialect defines READ and WRITE.
#define VECTORS(type) ((int)(WIDTH * sizeof(type) / sizeof(Vector_##type)))
#define RUN_OF(type) union { type items[WIDTH]; Vector_##type vectors[VECTORS(type)]; }
#define LOWEST(name, step) (a->name + (step > 0 ? index : -index - (WIDTH - 1)))
#define PLACE(k, step) (step > 0 ? k : WIDTH - 1 - k)
#define MISALIGNMENT(name, type, step) | (u64)LOWEST(name, step) % sizeof(Vector_##type)

DEVICE bool inputs_aligned(const Args *a, i64 index) { return !(0 EACH_INPUT(MISALIGNMENT)); }

DEVICE bool outputs_aligned(const Args *a, i64 index) { return !(0 EACH_OUTPUT(MISALIGNMENT)); }

DEVICE void fetch_run(const Args *a, i64 index, Inputs *in) {
#define FETCH_RUN(name, type, step) { \
        RUN_OF(type) run; \
        UNROLLED(c, VECTORS(type)) \
            run.vectors[c] = READ((GLOBAL Vector_##type *)LOWEST(name, step) + c); \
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
        UNROLLED(c, VECTORS(type)) \
            WRITE((GLOBAL Vector_##type *)LOWEST(name, step) + c, run.vectors[c]); \
    }
    EACH_OUTPUT(PUT_RUN)
}
