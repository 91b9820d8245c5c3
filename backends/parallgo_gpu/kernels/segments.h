// How a sort of segments shares out its work. Short segments share a tile. A long one is cut into
// tiles, whose sorted runs are then merged in pairs, with a launch for each pass.
//
// The passes go to the spare columns and back by turns. A segment takes part in only as many as it
// needs, and those are the last ones, so that every segment ends in the target.

// A sort has no epoch. These take its place: in `merge`, how many passes follow this one.
#define OFFSET_COUNT a->params.epoch
#define LATER_PASSES ((int)a->params.epoch)
#define SLOTS a->params.extra
#define STRIDE (TILE * STRIDE_32NDS / 32)
#define CEILING(count, size) (((count) + (size) - 1) / (size))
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
// There is a slot for every STRIDE elements, and a long segment is one of over STRIDE. Those cover
// at least as many slots as they have tiles, and the short ones between two slots share a tile.
#define EDGE(k) OFFSETS[k]
#define FIRST_EDGE OFFSETS[0]
#define LAST_EDGE OFFSETS[OFFSET_COUNT - 1]

// The segment around a slot's element, which is empty if there is none; and its end's number.
typedef struct {
    i64 start, stop, edge;
} Found;

#define FOUND ((GLOBAL Found *)a->scratch)

KERNEL(locate) {
    UNPACK_ARGS;
    if (GLOBAL_THREAD > SLOTS) return;
    const i64 position = min64(GLOBAL_THREAD * STRIDE, LENGTH);
    i64 edge = 0;
    for (i64 high = OFFSET_COUNT; edge < high;) {
        const i64 probe = (edge + high) >> 1;
        if (EDGE(probe) <= position) edge = probe + 1;
        else high = probe;
    }
    const bool is_in = 0 < edge && edge < OFFSET_COUNT;
    const Found found = {is_in ? EDGE(edge - 1) : position, is_in ? EDGE(edge) : position, edge};
    FOUND[GLOBAL_THREAD] = found;
}

// It is empty unless the slot lies in a long segment.
DEVICE Piece piece_at(const Args *a, i64 slot) {
    const i64 start = FOUND[slot].start, stop = FOUND[slot].stop;
    const Piece p = {start, stop - start > STRIDE ? stop : start, slot - CEILING(start, STRIDE)};
    return p;
}

// The short segments from one slot up to another.
DEVICE Window short_window(const Args *a, i64 slot, i64 last) {
    const i64 start = piece_at(a, slot).stop;
    const Window w = {start, FOUND[last].start, FOUND[slot].edge, FOUND[last].edge, false};
    return w;
}

// Each slot has two groups: for a tile of a long segment, and for short segments. If the short ones
// of a pair of slots fit one tile, the first slot takes them all. The number of slots is even.
DEVICE Window own_window(const Args *a) {
    if (GROUP < SLOTS) return window_of(piece_at(a, GROUP));
    const i64 slot = GROUP - SLOTS, pair = slot & -2;
    const Piece between = piece_at(a, pair + 1);
    const Window both = short_window(a, pair, pair + 2), none = {0};
    if (between.stop > between.start || both.stop - both.start > TILE)
        return short_window(a, slot, slot + 1);
    return slot == pair ? both : none;
}
#else
#define EDGE(k) ((k) * LENGTH)
#define FIRST_EDGE 0
#define LAST_EDGE (ROWS * LENGTH)

DEVICE Piece piece_at(const Args *a, i64 slot) {
    const i64 tiles = CEILING(LENGTH, TILE), row = slot / tiles;
    const Piece p = {EDGE(row), EDGE(row + 1), slot - row * tiles};
    return p;
}

DEVICE Window short_window(const Args *a, i64 slot, i64 last) {
    const i64 rows = TILE / (int)LENGTH, row = slot * rows, stop = min64(last * rows, ROWS);
    const Window w = {EDGE(row), EDGE(stop), row + 1, stop, false};
    return w;
}

DEVICE Window own_window(const Args *a) {
    return LENGTH > TILE ? window_of(piece_at(a, GROUP)) : short_window(a, GROUP, GROUP + 1);
}
#endif

DEVICE int within(i64 at, int count) { return at < 0 ? 0 : min64(at, count); }

// Sets a bit for each element of the window that starts a segment, other than the first.
DEVICE void mark_heads(const Args *a, LOCAL u32 *heads, Window w) {
    for (i64 edge = w.edge + THREAD; edge < w.last_edge; edge += THREADS) {
        const i64 at = EDGE(edge) - w.start;
        if (at < w.stop - w.start) ATOMIC_OR(heads + (at >> 5), 1U << (at & 31));
    }
}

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
