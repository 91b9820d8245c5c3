// Sorts a tile by one digit in local memory, so that the stores that follow are coalesced.
// Each subgroup takes a contiguous range of the tile, one key for each lane at a time.

#define SUBGROUPS (THREADS / SUBGROUP_SIZE)
#define SUBGROUP (THREAD / SUBGROUP_SIZE)
#define LOADED(r) (SUBGROUP * SUBGROUP_SIZE * RUNS + LANE + r * SUBGROUP_SIZE)
#define STRIPED(r) (THREAD + r * THREADS)
#define IS_VALID(at) (tile->is_full || (at) < tile->count)
#define SOURCE(r) (tile->is_full ? tile->first + LOADED(0) + r * SUBGROUP_SIZE \
                                 : tile->first + (IS_VALID(LOADED(r)) ? LOADED(r) : 0))

typedef struct {
    union {
        u32 peers[SUBGROUPS][DIGITS];
        Inputs keys[TILE];
        u64 payload[TILE * WIDEST_COLUMN / 8];
    } stage;
    // Each subgroup's count of each digit, which then becomes its first offset in `stage`.
    union {
        u16 of[SUBGROUPS][DIGITS];
        u32 pairs[SUBGROUPS][DIGITS / 2];
    } counts;
    // For each digit, a key's offset in the target minus its offset in `stage`.
    i64 global_offsets[DIGITS];
    Sums sums;
} TempStorage;

typedef struct {
    i64 first;
    int count;
    bool is_full;
    Inputs keys[RUNS];
    // A key's digit << 16 | the number of the subgroup's earlier keys with that digit.
    u32 ranks[RUNS];
    // The keys' offsets in `stage`, two to a word.
    u32 places[RUNS / 2];
} Tile;

DEVICE int digit_of(const Args *a, Inputs key) { return bin_of(a, element_of(a, 0, key)); }

DEVICE void load_keys(const Args *a, Tile *tile) {
    UNROLLED(r, RUNS) tile->keys[r] = fetch(a, SOURCE(r));
}

DEVICE void rank_keys(const Args *a, LOCAL TempStorage *temp, Tile *tile) {
    LOCAL u16 *counts = temp->counts.of[SUBGROUP];
    UNROLLED(k, DIGITS / 2 / SUBGROUP_SIZE)
        temp->counts.pairs[SUBGROUP][k * SUBGROUP_SIZE + LANE] = 0;
    clear_peers(temp->stage.peers[SUBGROUP]);
    subgroup_barrier();
    UNROLLED(r, RUNS) {
        // Padding in the last tile gets the highest digit, so it stays at the end.
        const int digit = IS_VALID(LOADED(r)) ? digit_of(a, tile->keys[r]) : DIGITS - 1;
        const u32 matches = match_any(a, temp->stage.peers[SUBGROUP], digit);
        const u32 earlier = counts[digit] + POPCOUNT(matches & ((1U << LANE) - 1));
        subgroup_barrier();
        if (matches >> LANE == 1) counts[digit] = earlier + 1;
        subgroup_barrier();
        tile->ranks[r] = digit << 16 | earlier;
    }
    BARRIER();
}

DEVICE int count_in_tile(const LOCAL TempStorage *temp, int digit) {
    int count = 0;
    UNROLLED(s, SUBGROUPS) count += temp->counts.of[s][digit];
    return count;
}

// Turns a digit's counts into offsets from `start`, and returns where its keys end.
DEVICE int set_offsets(LOCAL TempStorage *temp, int digit, int start) {
    UNROLLED(s, SUBGROUPS) {
        const int count = temp->counts.of[s][digit];
        temp->counts.of[s][digit] = start;
        start += count;
    }
    return start;
}

// Keeps a digit's keys, staged up to `end`, inside the target. The offset comes from an earlier
// read of the keys, which a host thread may have overwritten since.
DEVICE i64 clamped_offset(const Args *a, const Tile *tile, i64 offset, int end) {
    return min64(offset, ROWS * LENGTH - (end < tile->count ? end : tile->count));
}

DEVICE void stage_keys(LOCAL TempStorage *temp, Tile *tile) {
    BARRIER();
    UNROLLED(r, RUNS) {
        const int place =
            (tile->ranks[r] & 0xFFFF) + temp->counts.of[SUBGROUP][tile->ranks[r] >> 16];
        temp->stage.keys[place] = tile->keys[r];
        tile->places[r / 2] = r % 2 ? tile->places[r / 2] | place << 16 : place;
    }
}

DEVICE void write_tile(const Args *a, LOCAL TempStorage *temp, const Tile *tile) {
#define TARGET(name, digit, r) (TARGET_OF(name) + THREAD + temp->global_offsets[digit])[r * THREADS]
    u32 digits[(RUNS + 3) / 4] = {0};
    BARRIER();
    UNROLLED(r, RUNS) if (IS_VALID(STRIPED(r))) {
        const Inputs key = temp->stage.keys[STRIPED(r)];
        const u32 digit = digit_of(a, key);
        digits[r / 4] |= digit << r % 4 * 8;
#define PUT_KEY(name, type, step) TARGET(name, digit, r) = key.name;
        EACH_INPUT(PUT_KEY)
    }
#define MOVE_PAYLOAD(name, type, step) { \
        type held[RUNS]; \
        LOCAL type *staged = (LOCAL type *)temp->stage.payload; \
        UNROLLED(r, RUNS) held[r] = a->name[SOURCE(r)]; \
        BARRIER(); \
        UNROLLED(r, RUNS) staged[tile->places[r / 2] >> r % 2 * 16 & 0xFFFF] = held[r]; \
        BARRIER(); \
        UNROLLED(r, RUNS) if (IS_VALID(STRIPED(r))) \
            TARGET(name, digits[r / 4] >> r % 4 * 8 & 0xFF, r) = staged[STRIPED(r)]; \
    }
    EACH_PAYLOAD(MOVE_PAYLOAD)
}
