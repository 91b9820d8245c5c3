// A merge sort of segments. Short ones share a tile. A long one is cut into tiles, whose sorted
// runs are then merged in pairs, with a launch for each pass.
//
// The passes go to the spare columns and back by turns. A segment takes part in only as many as it
// needs, and those are the last ones, so that every segment ends in the target.

// A sort has no epoch. These take its place: in `merge`, how many passes follow this one.
#define OFFSET_COUNT a->params.epoch
#define LATER_PASSES ((int)a->params.epoch)
#define SLOTS a->params.extra
#define GROUPS PART_LENGTH
#define LOG_TILE (LOG_THREADS + LOG_WIDTH)

// A slot's work: tile `number` of the segment [start, stop), if it has so many.
typedef struct {
    i64 start, stop, number;
} Piece;

// Elements that are sorted in one tile. Segments start inside it at the edges [edge, last_edge).
typedef struct {
    i64 start, stop, edge, last_edge;
    bool to_spare;
} Window;

DEVICE int passes_of(Piece p) {
    return p.stop - p.start > TILE ? LOG2(p.stop - p.start - 1) + 1 - LOG_TILE : 0;
}

DEVICE Window window_of(Piece p) {
    const i64 start = p.start + p.number * TILE;
    const Window w = {start, min64(start + TILE, p.stop), 0, 0, passes_of(p) % 2 == 1};
    return w;
}

#if HAS_OFFSETS
// There is a slot for every HALF elements, and a long segment is one of over HALF. So it covers at
// least as many slots as it has tiles, and the short ones between two slots fit a tile together.
#define HALF (TILE / 2)
#define EDGE(k) OFFSETS[k]
#define FIRST_EDGE OFFSETS[0]
#define LAST_EDGE OFFSETS[OFFSET_COUNT - 1]

// The segment around a slot's element, which is empty if there is none; and its end's number.
typedef struct {
    i64 start, stop, edge;
} Found;

// The scratch starts with a cleared word, which gets a bit for each pass that any segment needs.
#define NEEDED_PASSES ((GLOBAL u32 *)a->scratch)
#define FOUND ((GLOBAL Found *)(a->scratch + 8))

KERNEL(locate) {
    UNPACK_ARGS;
    if (GLOBAL_THREAD > SLOTS) return;
    const i64 position = min64(GLOBAL_THREAD * HALF, LENGTH);
    i64 edge = 0;
    for (i64 high = OFFSET_COUNT; edge < high;) {
        const i64 probe = (edge + high) >> 1;
        if (EDGE(probe) <= position) edge = probe + 1;
        else high = probe;
    }
    const bool is_inside = 0 < edge && edge < OFFSET_COUNT;
    const Piece p = {is_inside ? EDGE(edge - 1) : position, is_inside ? EDGE(edge) : position};
    const Found found = {p.start, p.stop, edge};
    FOUND[GLOBAL_THREAD] = found;
    if (position - p.start < HALF && passes_of(p))
        ATOMIC_OR(NEEDED_PASSES, ((u64)1 << passes_of(p)) - 1);
}

DEVICE bool is_needed(const Args *a) { return LATER_PASSES > 31 || *NEEDED_PASSES >> LATER_PASSES; }

DEVICE Piece piece_at(const Args *a, i64 slot) {
    const i64 start = FOUND[slot].start, stop = FOUND[slot].stop;
    const Piece p = {start, stop - start > HALF ? stop : start, slot - (start + HALF - 1) / HALF};
    return p;
}

// There are two groups for each slot: one for a long segment's tile, and one for short segments.
DEVICE Window own_window(const Args *a) {
    if (GROUP < SLOTS) {
        const Piece p = piece_at(a, GROUP);
        return window_of(p);
    }
    const i64 slot = GROUP - SLOTS;
    const Window w = {piece_at(a, slot).stop, FOUND[slot + 1].start, FOUND[slot].edge,
                      FOUND[slot + 1].edge, false};
    return w;
}
#else
#define EDGE(k) ((k) * LENGTH)
#define FIRST_EDGE 0
#define LAST_EDGE (ROWS * LENGTH)

DEVICE bool is_needed(const Args *a) { return true; }

DEVICE Piece piece_at(const Args *a, i64 slot) {
    const i64 tiles = (LENGTH - 1) / TILE + 1, row = slot / tiles;
    const Piece p = {EDGE(row), EDGE(row + 1), slot - row * tiles};
    return p;
}

DEVICE Window own_window(const Args *a) {
    if (LENGTH > TILE) return window_of(piece_at(a, GROUP));
    const i64 rows = TILE / (int)LENGTH, row = GROUP * rows, stop = min64(row + rows, ROWS);
    const Window w = {EDGE(row), EDGE(stop), row + 1, stop, false};
    return w;
}
#endif

DEVICE int within(i64 at, int count) { return at < 0 ? 0 : min64(at, count); }

// What is known of where the Merge Path crosses a diagonal. The indices of the two runs add up to
// `sum` there, and the left one is in [low, high].
typedef struct {
    i64 sum, low, high;
} Crossing;

// The tile at `target` of the merge of the runs [start, middle) and [middle, stop).
typedef struct {
    i64 start, middle, stop, target;
    int count;
} Runs;

DEVICE bool is_merged(const Args *a, Piece p) {
    return passes_of(p) > LATER_PASSES && p.start + p.number * TILE < p.stop;
}

DEVICE Runs runs_of(const Args *a, Piece p) {
    const i64 run = (i64)TILE << (passes_of(p) - 1 - LATER_PASSES), skipped = p.number * TILE;
    const i64 start = p.start + (skipped & -2 * run), target = p.start + skipped;
    const i64 middle = min64(start + run, p.stop), stop = min64(middle + run, p.stop);
    const Runs runs = {start, middle, stop, target, (int)min64(TILE, stop - target)};
    return runs;
}

DEVICE Crossing crossing(Runs runs, i64 at) {
    const i64 sum = runs.middle + at, least = sum - runs.stop;
    const Crossing c = {sum, least > runs.start ? least : runs.start, min64(at, runs.middle)};
    return c;
}

// Whether the path takes this element of the left run before it crosses.
DEVICE bool is_passed(const Args *a, Crossing c, i64 left) {
    return load(a, left).m0 <= load(a, c.sum - 1 - left).m0;
}
