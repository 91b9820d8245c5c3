// For NVIDIA's GPUs, in PTX so that CUDA and OpenCL share it: shuffles within a warp, and words
// that pass between running groups.
//
// A group only ever waits for groups with lower numbers. NVIDIA's GPUs start groups in order, so
// those are running or done.

#define LANE (THREAD & 31)
#define WARP (THREAD >> 5)
#define WARPS (THREADS / 32)
#define WORDS ((int)(sizeof(Total) + 3) / 4)

#if REDUCE || SCAN
typedef Element Total;
#else
typedef i64 Total;
DEVICE Total combine(const Args *a, Total left, Total right) { return left + right; }
#endif

typedef union {
    Total total;
    u32 words[WORDS];
} Words;

DEVICE Total from_lane(Total x, int lane) {
    Words held = {x};
    UNROLLED(w, WORDS)
        asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(held.words[w]) : "r"(lane));
    return held.total;
}

// The sum over this lane and those before it.
DEVICE int lanes_sum(int x) {
    UNROLLED(level, 5) asm volatile(
        "{.reg .pred p; .reg .b32 v; shfl.sync.up.b32 v|p, %0, %1, 0, -1; @p add.s32 %0, %0, v;}"
        : "+r"(x) : "r"(1 << level));
    return x;
}

DEVICE void warp_barrier(void) { asm volatile("bar.warp.sync -1;" ::: "memory"); }

// A scratch word has 32 bits of content below the tag of the launch that wrote it. No two
// have the same, so nothing is cleared between launches, and a word that can be seen is complete.

DEVICE void publish(const Args *a, GLOBAL u64 *place, Total x) {
    const Words held = {x};
    UNROLLED(w, WORDS) ((volatile GLOBAL u64 *)place)[w] = (u64)a->record.tag << 32 | held.words[w];
}

DEVICE Total awaited(const Args *a, GLOBAL u64 *place) {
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
    return held.total;
}
