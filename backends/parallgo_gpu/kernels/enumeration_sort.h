// Enumeration sort, for short inputs: an element's place is the number of elements that precede it.
// A group finds the places of RUNS elements, and its threads share out the elements to compare.

#define MOVE(name, type, step) TARGET_OF(name)[place] = a->name[index];

DEVICE void move_element(const Args *a, int index, int place) {
    EACH_INPUT(MOVE)
    EACH_PAYLOAD(MOVE)
}

KERNEL(scatter) {
    UNPACK_ARGS;
    SHARED u32 places[RUNS];
    const int length = LENGTH, first = GROUP * RUNS, count = min64(RUNS, length - first);
    GROUP_STRIDED(r, RUNS) places[r] = 0;
    BARRIER();
    Element own[RUNS];
    u32 preceding[RUNS] = {0};
    UNROLLED(r, RUNS) own[r] = load(a, first + (r < count ? r : 0));
    _Pragma("unroll 4") GROUP_STRIDED(index, length) {
        const Element other = load(a, index);
        // Equal keys keep their order.
        UNROLLED(r, RUNS)
            preceding[r] += index < first + r ? other.m0 <= own[r].m0 : other.m0 < own[r].m0;
    }
    UNROLLED(r, RUNS) ATOMIC_ADD(places + r, preceding[r]);
    BARRIER();
    // If another thread overwrites a key meanwhile, it may seem to precede itself.
    GROUP_STRIDED(r, count) move_element(a, first + r, min64(places[r], length - 1));
}

KERNEL(copy) {
    UNPACK_ARGS;
    if (GLOBAL_THREAD < LENGTH) move_element(a, GLOBAL_THREAD, GLOBAL_THREAD);
}
