// Orders a tile in local memory, so that neighbouring threads then write neighbouring places.
// Each team has a stretch of it, and takes one element for each member at a time.

#define TEAMS (THREADS / TEAM)
#define OWN_TEAM (THREAD / TEAM)
#define HELD(r) (OWN_TEAM * TEAM * RUNS + MEMBER + r * TEAM)
#define SORTED(r) (THREAD + r * THREADS)
#define HAS(at) (tile->is_whole || (at) < tile->count)
#define SOURCE(r) (tile->is_whole ? tile->first + HELD(0) + r * TEAM : tile->first + (HAS(HELD(r)) ? HELD(r) : 0))

typedef struct {
    union {
        u32 peers[TEAMS][DIGITS];
        Inputs keys[TILE];
        u64 plane[TILE * WIDEST_PLANE / 8];
    } stage;
    // Each team's count of each digit, which becomes where its first such element is staged.
    union {
        u16 of[TEAMS][DIGITS];
        u32 pairs[TEAMS][DIGITS / 2];
    } seen;
    // What takes an element with each digit from its place in the stage to that in the target.
    i64 shifts[DIGITS];
    Sums sums;
} Room;

typedef struct {
    i64 first;
    int count;
    bool is_whole;
    Inputs keys[RUNS];
    // A key's digit, above how many of the team's earlier keys have it.
    u32 ranks[RUNS];
    // Where the keys are staged, two in a word.
    u32 places[RUNS / 2];
} Tile;

DEVICE int digit_of(const Args *a, Inputs key) { return bin_of(a, element_of(a, 0, key)); }

DEVICE void load_keys(const Args *a, Tile *tile) {
    UNROLLED(r, RUNS) tile->keys[r] = fetch(a, SOURCE(r));
}

DEVICE void rank_keys(const Args *a, LOCAL Room *room, Tile *tile) {
    LOCAL u16 *seen = room->seen.of[OWN_TEAM];
    UNROLLED(k, DIGITS / 2 / TEAM) room->seen.pairs[OWN_TEAM][k * TEAM + MEMBER] = 0;
    clear_peers(room->stage.peers[OWN_TEAM]);
    team_barrier();
    UNROLLED(r, RUNS) {
        // What fills the last tile is last, and has the last digit, so it stays at the end.
        const int digit = HAS(HELD(r)) ? digit_of(a, tile->keys[r]) : DIGITS - 1;
        const u32 alike = members_with(a, room->stage.peers[OWN_TEAM], digit);
        const u32 earlier = seen[digit] + ones(alike & ((1U << MEMBER) - 1));
        team_barrier();
        if (alike >> MEMBER == 1) seen[digit] = earlier + 1;
        team_barrier();
        tile->ranks[r] = digit << 16 | earlier;
    }
    BARRIER();
}

DEVICE int count_in_tile(const LOCAL Room *room, int digit) {
    int count = 0;
    UNROLLED(team, TEAMS) count += room->seen.of[team][digit];
    return count;
}

// Lays out the keys with a digit from `start` on, and gives where they end.
DEVICE int lay_out(LOCAL Room *room, int digit, int start) {
    UNROLLED(team, TEAMS) {
        const int in_team = room->seen.of[team][digit];
        room->seen.of[team][digit] = start;
        start += in_team;
    }
    return start;
}

// The shift of a digit whose keys are staged up to `end`, kept inside the target. The places come
// from an earlier reading of the keys, which another thread may have overwritten since.
DEVICE i64 bounded_shift(const Args *a, const Tile *tile, i64 shift, int end) {
    return least(shift, a->record.length - (end < tile->count ? end : tile->count));
}

DEVICE void stage_keys(LOCAL Room *room, Tile *tile) {
    BARRIER();
    UNROLLED(r, RUNS) {
        const int place = (tile->ranks[r] & 0xFFFF) + room->seen.of[OWN_TEAM][tile->ranks[r] >> 16];
        room->stage.keys[place] = tile->keys[r];
        tile->places[r / 2] = r % 2 ? tile->places[r / 2] | place << 16 : place;
    }
}

DEVICE void write_tile(const Args *a, LOCAL Room *room, const Tile *tile) {
#define TARGET(name, digit, r) (TARGET_OF(name) + THREAD + room->shifts[digit])[r * THREADS]
    u32 digits[(RUNS + 3) / 4] = {0};
    BARRIER();
    UNROLLED(r, RUNS) if (HAS(SORTED(r))) {
        const Inputs key = room->stage.keys[SORTED(r)];
        const u32 digit = digit_of(a, key);
        digits[r / 4] |= digit << r % 4 * 8;
#define PUT_KEY(name, type, step) TARGET(name, digit, r) = key.name;
        EACH_INPUT(PUT_KEY)
    }
#define MOVE_CARGO(name, type, step) { \
        type held[RUNS]; \
        LOCAL type *staged = (LOCAL type *)room->stage.plane; \
        UNROLLED(r, RUNS) held[r] = a->name[SOURCE(r)]; \
        BARRIER(); \
        UNROLLED(r, RUNS) staged[tile->places[r / 2] >> r % 2 * 16 & 0xFFFF] = held[r]; \
        BARRIER(); \
        UNROLLED(r, RUNS) if (HAS(SORTED(r))) \
            TARGET(name, digits[r / 4] >> r % 4 * 8 & 0xFF, r) = staged[SORTED(r)]; \
    }
    EACH_CARGO(MOVE_CARGO)
}
