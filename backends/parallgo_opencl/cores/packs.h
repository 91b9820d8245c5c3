// Loads and stores of packs, and conversions between packs and single elements.

// Results this large would only push the inputs out of the cache.
#define NONTEMPORAL_BYTES (1 << 24)
#define CACHE_LINE 64

#define LOWEST(name, step) (a->name + (step > 0 ? index : -index - (PACK - 1)))
#define ORIENTED(x, step) (step > 0 ? (x) : (x).sfedcba9876543210)

DEVICE i64 elements(const Args *a) { return ROWS * LENGTH * COLUMNS; }

DEVICE Pack splat(Element x) {
    Pack p;
#define SPLAT(m, type, mask) p.m = (type##x16)(x.m);
    EACH_MEMBER(SPLAT)
    return p;
}

DEVICE Element lane_of(Pack p, int k) {
    Element x;
#define EXTRACT(m, type, mask) x.m = p.m[k];
    EACH_MEMBER(EXTRACT)
    return x;
}

DEVICE Pack blend(i32x16 takes_yes, Pack yes, Pack no) {
#define BLEND(m, type, mask) no.m = CONVERT(takes_yes, mask) ? yes.m : no.m;
    EACH_MEMBER(BLEND)
    return no;
}

// Loads `count` elements. Spare lanes read on in memory, or repeat the first element if the input
// ends or a check or a loop could notice them.
DEVICE Pack load_pack(const Args *a, i64 index, int count) {
    InputPack in = {0};
    i64x16 indices = index + CONVERT(LANE, i64);
    if (count == PACK || (!CHECKS_OR_LOOPS && index + PACK <= elements(a))) {
#define FETCH_PACK(name, type, step) \
        in.name = ORIENTED(*(global unaligned_##type *)LOWEST(name, step), step);
        EACH_INPUT(FETCH_PACK)
    } else {
        indices = index + CONVERT(LANE < count ? LANE : 0, i64);
#define FETCH_LANE(name, type, step) in.name[k] = a->name[step * (index + (k < count ? k : 0))];
        _Pragma("nounroll") for (int k = 0; k < PACK; k++) { EACH_INPUT(FETCH_LANE) }
    }
    return pack_of(a, indices, in);
}

// The addresses may be past the input's end.
DEVICE void prefetch_pack(const Args *a, i64 index) {
#define PREFETCH(name, type, step) \
    for (int line = 0; line < PACK * sizeof(type); line += CACHE_LINE) \
        __builtin_prefetch((const void *)((u64)LOWEST(name, step) + line), 0, 2);
    EACH_INPUT(PREFETCH)
}

DEVICE void store_lanes(const Args *a, i64 index, Pack p, int count) {
#define SPILL(m, type, mask) const union { type##x16 all; type each[PACK]; } m = {p.m};
    EACH_MEMBER(SPILL)
#define PICK(m, type, mask) m.each[k],
    _Pragma("nounroll") for (int k = 0; k < count; k++)
        store(a, index + k, (Element){EACH_MEMBER(PICK)});
}

#if !REDUCE

// Whether the stores from `index` on bypass the cache. Each must fill whole cache lines.
DEVICE bool is_nontemporal(const Args *a, i64 index) {
#define FILLS_LINES(name, type, step) \
    && sizeof(type) * PACK >= CACHE_LINE && (u64)LOWEST(name, step) % CACHE_LINE == 0
    return elements(a) * sizeof(Outputs) >= NONTEMPORAL_BYTES EACH_OUTPUT(FILLS_LINES);
}

DEVICE void store_fence(bool nontemporal) {
    if (nontemporal) __atomic_thread_fence(__ATOMIC_SEQ_CST);
}

DEVICE void store_pack(const Args *a, i64 index, Pack p, int count, bool nontemporal) {
    if (!CONTIGUOUS_WRITES || count < PACK) {
        store_lanes(a, index, p, count);
        return;
    }
    const OutputPack out = output_pack_of(a, index + CONVERT(LANE, i64), p);
#define PUT_PACK(name, type, step) { \
        typedef type##x16 __attribute__((aligned(CACHE_LINE))) Lines; \
        const type##x16 ordered = ORIENTED(out.name, step); \
        if (nontemporal) __builtin_nontemporal_store(ordered, (global Lines *)LOWEST(name, step)); \
        else *(global unaligned_##type *)LOWEST(name, step) = ordered; \
    }
    EACH_OUTPUT(PUT_PACK)
}

#endif
