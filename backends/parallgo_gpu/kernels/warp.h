// Warp shuffles and messages between running groups, on NVIDIA's GPUs. They are in PTX, so that
// CUDA and OpenCL share them.
//
// A group waits only for groups with lower numbers. NVIDIA's GPUs start groups in order, so those
// are running or done.

#define LANE (THREAD & 31)
#define WARP (THREAD >> 5)
#define WARPS (THREADS / 32)
#define LOG_WARPS (LOG_THREADS - 5)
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

DEVICE Total warp_shuffle(Total x, int lane) {
    Words held = {x};
    UNROLLED(w, WORDS)
        asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, -1;" : "+r"(held.words[w]) : "r"(lane));
    return held.total;
}

// Kogge-Stone scan.
DEVICE int warp_inclusive_sum(int x) {
    UNROLLED(level, 5) asm volatile(
        "{.reg .pred p; .reg .b32 v; shfl.sync.up.b32 v|p, %0, %1, 0, -1; @p add.s32 %0, %0, v;}"
        : "+r"(x) : "r"(1 << level));
    return x;
}

DEVICE void warp_barrier(void) { asm volatile("bar.warp.sync -1;" ::: "memory"); }

// A scratch word is `epoch << 32 | 32 bits of a total`. Each launch has a new epoch, so a word with
// this epoch is ready, and the scratch needs no clearing between launches.

#define ROW_SCRATCH(row) ((GLOBAL u64 *)a->scratch + row * a->params.extra)

DEVICE void publish(const Args *a, GLOBAL u64 *place, Total x) {
    const Words held = {x};
    UNROLLED(w, WORDS)
        ((volatile GLOBAL u64 *)place)[w] = (u64)a->params.epoch << 32 | held.words[w];
}

DEVICE Total wait_for(const Args *a, GLOBAL u64 *place) {
    Words held;
    bool complete;
    do {
        complete = true;
        UNROLLED(w, WORDS) {
            const u64 word = ((volatile GLOBAL u64 *)place)[w];
            complete &= (u32)(word >> 32) == (u32)a->params.epoch;
            held.words[w] = word;
        }
    } while (!complete);
    return held.total;
}
