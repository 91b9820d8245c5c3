// The kernels of segments.h on a GPU, where a group sorts or merges a tile in local memory.

#define PROBES 32

// Takes the thread's staged items, and gives each the place of its segment's head.
DEVICE void take_items(const LOCAL Stage *stage, const LOCAL u32 *heads, bool any, Item *items) {
    int word = OWN / 32;
    const u32 own = heads[word] >> OWN % 32;
    u32 earlier = heads[word] ^ own << OWN % 32;
    while (any && word && !earlier) earlier = heads[--word];
    u64 head = earlier ? 32 * word + LOG2(earlier) : 0;
    UNROLLED(r, WIDTH) {
        head = own >> r & 1 ? OWN + r : head;
        items[r] = get_item(stage, PADDED_OWN(r));
        items[r].high |= head << HEAD_SHIFT;
    }
}

KERNEL(sort_tiles) {
    UNPACK_ARGS;
    SHARED Stage stage;
    SHARED u32 heads[CEILING(TILE, 32)];
    const Window w = own_window(a);
    if (w.stop <= w.start) return;
    const int count = w.stop - w.start;
    const Tile tile = {w.start, w.start, w.start, count, count};
    GROUP_STRIDED(k, CEILING(TILE, 32)) heads[k] = 0;
    // Elements outside all segments have equal keys, and so stay where they are.
    const int first = within(FIRST_EDGE - w.start, count);
    stage_items(a, &stage, &tile, first, within(LAST_EDGE - w.start, count));
    mark_heads(a, heads, w);
    BARRIER();
    Item items[WIDTH];
    take_items(&stage, heads, w.edge < w.last_edge, items);
    BARRIER();
    sort_tile(&stage, count, items);
    move_columns(a, &stage, &tile, items, w.to_spare);
}

DEVICE i64 probe_step(Crossing c) { return (u64)(c.high - c.low) / PROBES + 1; }

DEVICE Crossing narrowed(Crossing c, u32 passed) {
    const i64 step = probe_step(c);
    c.low += passed * step;
    c.high = min64(c.high, c.low + step - 1);
    return c;
}

// Finds the elements that a tile of the merged runs takes. Both its ends are searched at once, with
// PROBES probes at a time, since each round waits for memory.
DEVICE Tile merged_tile(const Args *a, LOCAL u32 *passed, Runs runs) {
    Crossing first = crossing(runs, runs.target), last = crossing(runs, runs.target + runs.count);
    GROUP_STRIDED(k, PROBES) passed[k] = 0;
    BARRIER();
    for (i64 range = runs.middle - runs.start; range; range /= PROBES, passed += 2) {
        GROUP_STRIDED(k, 2 * PROBES) {
            const Crossing c = k < PROBES ? first : last;
            const i64 probe = c.low + (k % PROBES + 1) * probe_step(c) - 1;
            if (probe < c.high && is_passed(a, c, probe)) ATOMIC_ADD(passed + k / PROBES, 1);
        }
        BARRIER();
        first = narrowed(first, passed[0]);
        last = narrowed(last, passed[1]);
    }
    // The ends may disagree if a host thread has overwritten the keys.
    const int split = within(last.low - first.low, runs.count);
    const i64 right = first.sum - first.low;
    const Tile tile = {first.low, right - split, runs.target, split, runs.count};
    return tile;
}

KERNEL(merge) {
    UNPACK_ARGS;
    SHARED Stage stage;
    SHARED u32 passed[PROBES];
    const Piece p = piece_at(a, GROUP);
    if (!is_merged(a, p)) return;
    const Tile tile = merged_tile(a, passed, runs_of(a, p));
    Item items[WIDTH] = {0};
    stage_items(a, &stage, &tile, 0, TILE);
    if (OWN < tile.count) merge_own(&stage, 0, tile.split, tile.count, items);
    BARRIER();
    move_columns(a, &stage, &tile, items, false);
}
