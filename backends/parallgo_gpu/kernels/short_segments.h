// Enumeration sort, where all segments are short: an element's place is the number of elements of
// its segment that precede it. A group takes the segments of one slot.

#define STRIPED(r) (THREAD + r * THREADS)

// The first head and the end of the window must be marked.
DEVICE int place_of(const LOCAL Element *keys, const LOCAL u32 *heads, int at) {
    int low = at >> 5, high = low;
    u32 earlier = heads[low] & ~0U >> (31 - (at & 31)), later = heads[low] ^ earlier;
    while (!earlier) earlier = heads[--low];
    while (!later) later = heads[++high];
    const int start = 32 * low + LOG2(earlier), stop = 32 * high + POPCOUNT(~later & (later - 1));
    const Element own = keys[at];
    int place = start;
    _Pragma("unroll 4") for (int k = start; k < stop; k++) {
        // Equal keys keep their order.
#if KEY_BYTES > 4
        place += k < at ? keys[k].m0 <= own.m0 : keys[k].m0 < own.m0;
#else
        place += ((u64)keys[k].m0 << 32 | (u32)k) < ((u64)own.m0 << 32 | (u32)at);
#endif
    }
    return place;
}

KERNEL(sort_tiles) {
    UNPACK_ARGS;
    SHARED Element keys[TILE];
    SHARED u32 heads[TILE / 32 + 1];
    const Window w = short_window(a, GROUP, GROUP + 1);
    const int count = w.stop - w.start;
    Inputs inputs[WIDTH];
    UNROLLED(r, WIDTH) if (STRIPED(r) < count) inputs[r] = fetch(a, w.start + STRIPED(r));
    GROUP_STRIDED(k, TILE / 32 + 1) heads[k] = (u32)!k | (u32)(k == count >> 5) << (count & 31);
    BARRIER();
    mark_heads(a, heads, w);
    UNROLLED(r, WIDTH) if (STRIPED(r) < count) keys[STRIPED(r)] = element_of(a, 0, inputs[r]);
    BARRIER();
    const int first = within(FIRST_EDGE - w.start, count);
    const int stop = within(LAST_EDGE - w.start, count);
    int places[WIDTH];
    UNROLLED(r, WIDTH) {
        const int at = STRIPED(r);
        places[r] = first <= at && at < stop ? place_of(keys, heads, at) : at;
#define PUT_KEY(name, type, step) (TARGET_OF(name) + w.start)[places[r]] = inputs[r].name;
        if (at < count) { EACH_INPUT(PUT_KEY) }
    }
#define MOVE(name, type, step) { \
        type held[WIDTH]; \
        UNROLLED(r, WIDTH) if (STRIPED(r) < count) held[r] = a->name[w.start + STRIPED(r)]; \
        BARRIER(); \
        UNROLLED(r, WIDTH) if (STRIPED(r) < count) TARGET_OF(name)[w.start + places[r]] = held[r]; \
    }
    EACH_PAYLOAD(MOVE)
    BARRIER();
}
