// The kernels of segments.h on a CPU, where one work-item sorts or merges a tile by itself.

// Sorts `order` from `start` to `stop` by the keys that it indexes: a bottom-up merge sort.
DEVICE void sort_indices(const LOCAL u64 *keys, LOCAL u16 *order, int start, int stop) {
    LOCAL u16 *from = order, *to = order + TILE;
    for (int run = 1; run < stop - start; run *= 2) {
        for (int at = start; at < stop;) {
            const int middle = min(at + run, stop), end = min(middle + run, stop);
            int i = at, j = middle;
            while (i < middle && j < end) {
                const int is_right = keys[from[j]] < keys[from[i]];
                to[at++] = from[is_right ? j : i];
                i += 1 - is_right;
                j += is_right;
            }
            while (i < middle) to[at++] = from[i++];
            while (j < end) to[at++] = from[j++];
        }
        LOCAL u16 *merged = to;
        to = from;
        from = merged;
    }
    for (int at = start; at < stop; at++) order[at] = from[at];
}

KERNEL(sort_tiles) {
    UNPACK_ARGS;
    SHARED u64 stage[TILE];
    SHARED u16 order[2 * TILE];
    const Window w = own_window(a);
    if (w.stop <= w.start) return;
    const int count = w.stop - w.start, stop = within(LAST_EDGE - w.start, count);
    for (int at = 0; at < count; at++) {
        stage[at] = load(a, w.start + at).m0;
        order[at] = at;
    }
    int start = within(FIRST_EDGE - w.start, count);
    for (i64 edge = w.edge; edge <= w.last_edge; edge++) {
        const int end = edge < w.last_edge ? within(EDGE(edge) - w.start, count) : stop;
        sort_indices(stage, order, start, end);
        start = end;
    }
#define MOVE(name, type, step) { \
        GLOBAL type *target = (w.to_spare ? SPARE_OF(name) : TARGET_OF(name)) + w.start; \
        LOCAL type *staged = (LOCAL type *)stage; \
        for (int at = 0; at < count; at++) staged[at] = a->name[w.start + order[at]]; \
        for (int at = 0; at < count; at++) target[at] = staged[at]; \
    }
    EACH_INPUT(MOVE)
    EACH_PAYLOAD(MOVE)
}

KERNEL(merge) {
    UNPACK_ARGS;
    const Piece p = piece_at(a, GROUP);
    if (!is_merged(a, p)) return;
    const Runs runs = runs_of(a, p);
    Crossing c = crossing(runs, runs.target);
    while (c.low < c.high) {
        const i64 probe = (c.low + c.high) >> 1;
        if (is_passed(a, c, probe)) c.low = probe + 1;
        else c.high = probe;
    }
    for (i64 i = c.low, j = c.sum - i, at = runs.target; at < runs.target + runs.count; at++) {
        const bool are_both = i < runs.middle && j < runs.stop;
        const int is_right = are_both ? load(a, j).m0 < load(a, i).m0 : j < runs.stop;
#define TAKE(name, type, step) TARGET_OF(name)[at] = a->name[is_right ? j : i];
        EACH_INPUT(TAKE)
        EACH_PAYLOAD(TAKE)
        i += 1 - is_right;
        j += is_right;
    }
}
