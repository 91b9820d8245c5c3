// Vectorised loads and stores of a run of WIDTH contiguous elements.

// Vector_T is the widest word that fits a run of T. The dialect defines READ and WRITE.
#define VECTORS(type) ((int)(WIDTH * sizeof(type) / sizeof(Vector_##type)))
#define RUN_OF(type) union { type items[WIDTH]; Vector_##type vectors[VECTORS(type)]; }
#define LOWEST(name, step) (a->name + (step > 0 ? index : -index - (WIDTH - 1)))
#define PLACE(k, step) (step > 0 ? k : WIDTH - 1 - k)
#define MISALIGNMENT(name, type, step) | (u64)LOWEST(name, step) % sizeof(Vector_##type)

DEVICE bool inputs_aligned(const Args *a, i64 index) { return !(0 EACH_INPUT(MISALIGNMENT)); }

DEVICE bool outputs_aligned(const Args *a, i64 index) { return !(0 EACH_OUTPUT(MISALIGNMENT)); }

#define READ_RUN(name, type, step, lowest) { \
        RUN_OF(type) run; \
        UNROLLED(c, VECTORS(type)) run.vectors[c] = READ((GLOBAL Vector_##type *)(lowest) + c); \
        UNROLLED(k, WIDTH) in[k].name = run.items[PLACE(k, step)]; \
    }

DEVICE void fetch_run(const Args *a, i64 index, Inputs *in) {
#define FETCH_RUN(name, type, step) READ_RUN(name, type, step, LOWEST(name, step))
    EACH_INPUT(FETCH_RUN)
    // A run of a strided array needs one offset, or two if it crosses the innermost axis's end.
#define FETCH_STRIDED_RUN(name, type) { \
        const Location at = locate_##name(a, index); \
        GLOBAL type *first = a->name + at.offset; \
        if (at.left >= WIDTH && at.stride == 1 && (u64)first % sizeof(Vector_##type) == 0) { \
            READ_RUN(name, type, 1, first) \
        } else if (at.left + at.length >= WIDTH) { \
            const int left = min64(at.left, WIDTH); \
            GLOBAL type *beyond = first; \
            if (left < WIDTH) \
                beyond = a->name + locate_##name(a, index + left).offset - left * at.stride; \
            UNROLLED(k, WIDTH) in[k].name = (k < left ? first : beyond)[k * at.stride]; \
        } else { \
            UNROLLED(k, WIDTH) in[k].name = a->name[locate_##name(a, index + k).offset]; \
        } \
    }
    EACH_STRIDED(FETCH_STRIDED_RUN)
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
