// For NVIDIA's GPUs, in PTX so that CUDA and OpenCL share it: shuffles within a warp, words that
// pass between running groups, and the tile that a group loads.
//
// A group only ever waits for groups with lower numbers. NVIDIA's GPUs start groups in order, so
// those are running or done.

#define LANE (THREAD & 31)
#define WARP (THREAD >> 5)
#define WARPS (THREADS / 32)
#define RUNS (1 << LOG_RUNS)
#define WARP_SPAN (RUNS * 32 * WIDTH)
#define WORDS ((int)(sizeof(Element) + 3) / 4)

typedef union {
    Element element;
    u32 words[WORDS];
} Words;

DEVICE Element from_lane(Element x, int lane) {
    Words held = {x};
    UNROLLED(w, WORDS)
        asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(held.words[w]) : "r"(lane));
    return held.element;
}

DEVICE void warp_barrier(void) { asm volatile("bar.warp.sync -1;" ::: "memory"); }

// A scratch word has 32 bits of content below the tag of the launch that wrote it. No two
// have the same, so nothing is cleared between launches, and a word that can be seen is complete.

DEVICE void publish(const Args *a, GLOBAL u64 *place, Element x) {
    const Words held = {x};
    UNROLLED(w, WORDS) ((volatile GLOBAL u64 *)place)[w] = (u64)a->record.tag << 32 | held.words[w];
}

DEVICE Element awaited(const Args *a, GLOBAL u64 *place) {
    Words held;
    bool complete;
    do {
        complete = true;
        UNROLLED(w, WORDS) {
            const u64 word = ((volatile GLOBAL u64 *)place)[w];
            complete &= (u32)(word >> 32) == (u32)a->record.tag;
            held.words[w] = word;
        }
    } while (!complete);
    return held.element;
}

// Where this thread's run r starts in the tile. A warp has RUNS stretches of 32 runs.
DEVICE int run_start(int r) { return WARP * WARP_SPAN + (r * 32 + LANE) * WIDTH; }

DEVICE bool warp_is_full(int count) { return (WARP + 1) * WARP_SPAN <= count; }

// Past the end of the tile, its last element is repeated.
DEVICE int clamped(int at, int count) { return at < count ? at : count - 1; }

DEVICE void load_tile(const Args *a, i64 first, int count, Element x[RUNS][WIDTH]) {
    Inputs in[RUNS][WIDTH];
    if (warp_is_full(count) && inputs_aligned(a, first)) {
        UNROLLED(r, RUNS) fetch_run(a, first + run_start(r), in[r]);
    } else {
        UNROLLED(r, RUNS) UNROLLED(k, WIDTH)
            in[r][k] = fetch(a, first + clamped(run_start(r) + k, count));
    }
    UNROLLED(r, RUNS) UNROLLED(k, WIDTH)
        x[r][k] = element_of(a, first + clamped(run_start(r) + k, count), in[r][k]);
}
