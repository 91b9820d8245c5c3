// Keyed accumulate, with privatized bins. Each group combines a part of the input in local memory,
// and then combines that with the tables.
//
// If the bins do not all fit, local memory is a direct-mapped cache. A slot belongs to the first bin
// that asks for it, which is likely to be a frequent one. The other bins go straight to the tables.

#define BINS a->params.extra
#define NO_BIN 0xFFFFFFFFU
#define HELD (RUNS * WIDTH)
#define PASTED(first, second) first##second
#define NAMED(first, second) PASTED(first, second)

#define PLAIN_ADD(old, word) ((old) + (word))
#define PLAIN_MAX(old, word) ((old) > (word) ? (old) : (word))
#define PLAIN_OR(old, word) ((old) | (word))
#define PLAIN_XOR(old, word) ((old) ^ (word))

// A 64-bit sum by 32-bit atomics, which every device has. The low half's carry goes to the high one.
#define ADD_BY_HALVES(space, place, word) { \
        space u32 *halves = (space u32 *)(place); \
        const u32 low = word, sum = ATOMIC_ADD(halves, low) + low; \
        const u32 high = (u32)(word >> 32) + (sum < low); \
        if (high) ATOMIC_ADD(halves + 1, high); \
    }

DEVICE void to_global_u32(GLOBAL u32 *place, u32 word) { NAMED(ATOMIC_, OPERATOR)(place, word); }

DEVICE void to_local_u32(LOCAL u32 *place, u32 word) {
    if (THREADS == 1) *place = NAMED(PLAIN_, OPERATOR)(*place, word);
    else NAMED(ATOMIC_, OPERATOR)(place, word);
}

DEVICE void to_global_u64(GLOBAL u64 *place, u64 word) {
#if HAS_WARPS && IS_MAX
    WIDE_ATOMIC_MAX(place, word);
#elif HAS_WARPS
    WIDE_ATOMIC_ADD(place, word);
#else
    ADD_BY_HALVES(GLOBAL, place, word)
#endif
}

DEVICE void to_local_u64(LOCAL u64 *place, u64 word) {
#if HAS_WARPS && IS_MAX
    WIDE_ATOMIC_MAX(place, word);
#else
    if (THREADS == 1) *place += word;
    else ADD_BY_HALVES(LOCAL, place, word)
#endif
}

typedef struct {
#define DECLARE(table, member, type, is_count) type table[SLOTS];
    EACH_TABLE(DECLARE)
    u32 tags[IS_CACHE ? SLOTS : 1];
} Slots;

// Portable code may not read a word that others change, except by an atomic.
#define ATOMIC_READ(place) \
    (HAS_WARPS || THREADS == 1 ? *(volatile LOCAL u32 *)(place) : ATOMIC_OR(place, 0))
// A maximum seldom changes, and a read is much cheaper than an atomic. A stale one does no harm.
#define READS_FIRST (IS_MAX && HAS_WARPS)

DEVICE void to_slots(const Args *a, LOCAL Slots *own, Element x) {
#define IS_SET(table, member, type, is_count) || x.member
    if (!(false EACH_TABLE(IS_SET))) return;
    const u32 bin = x.m0, slot = IS_CACHE ? (bin ^ bin / SLOTS) % SLOTS : bin;
    u32 tag = IS_CACHE ? ATOMIC_READ(own->tags + slot) : bin;
    if (IS_CACHE && tag == NO_BIN) {
        tag = ATOMIC_CAS(own->tags + slot, NO_BIN, bin);
        tag = tag == NO_BIN ? bin : tag;
    }
    // NVIDIA's hardware merges a warp's increments of one word, if it can see that they are 1.
#define TO_LOCAL(table, member, type, is_count) \
    if (x.member > (READS_FIRST ? own->table[slot] : 0)) \
        to_local_##type(own->table + slot, is_count ? 1 : x.member);
#define TO_GLOBAL(table, member, type, is_count) \
    if (x.member) to_global_##type(a->table + bin, x.member);
    if (tag == bin) {
        EACH_TABLE(TO_LOCAL)
    } else {
        EACH_TABLE(TO_GLOBAL)
    }
}

DEVICE void accumulate_tile(const Args *a, LOCAL Slots *own, i64 first) {
    Inputs in[HELD];
    Element x[HELD];
#define INDEX_OF(k) (first + (k / WIDTH * THREADS + THREAD) * WIDTH + k % WIDTH)
    UNROLLED(r, RUNS) fetch_run(a, INDEX_OF(r * WIDTH), in + r * WIDTH);
    // All the reads come before the atomics, so that they are in flight together.
    UNROLLED(k, HELD) x[k] = element_of(a, INDEX_OF(k), in[k]);
    UNROLLED(k, HELD) to_slots(a, own, x[k]);
}

KERNEL(accumulate) {
    UNPACK_ARGS;
    SHARED Slots own;
    const int slots = IS_CACHE ? SLOTS : BINS;
    GROUP_STRIDED(slot, slots) {
#define CLEAR(table, member, type, is_count) own.table[slot] = 0;
        EACH_TABLE(CLEAR)
        if (IS_CACHE) own.tags[slot] = NO_BIN;
    }
    BARRIER();
    i64 first = GROUP * PART_LENGTH;
    const i64 stop = min64(first + PART_LENGTH, LENGTH);
    for (; first + TILE <= stop && inputs_aligned(a, first); first += TILE)
        accumulate_tile(a, &own, first);
    for (first += THREAD; first < stop; first += THREADS) to_slots(a, &own, load(a, first));
    BARRIER();
    GROUP_STRIDED(slot, slots) {
        const u32 bin = IS_CACHE ? own.tags[slot] : slot;
#define FLUSH(table, member, type, is_count) \
        if (own.table[slot]) to_global_##type(a->table + bin, own.table[slot]);
        EACH_TABLE(FLUSH)
    }
}
