// Merge sort of a tile in local memory. Each thread sorts WIDTH items with a network, and then
// pairs of runs are merged along their Merge Path. Only items move, until the columns follow them.

// A word of padding after each thread's items spreads those over the banks.
#define PADDED(at) ((at) + ((at) >> LOG_WIDTH))
#define PADDED_STRIPE(r) \
    (THREADS % WIDTH ? PADDED(STRIPED(r)) : PADDED(THREAD) + PADDED(r * THREADS))
#define OWN (THREAD * WIDTH)
#define PADDED_OWN(r) (THREAD * (WIDTH + 1) + r)

typedef struct {
    u64 high[TILE + THREADS];
    IF_WIDE(u32 low[TILE + THREADS];)
} Stage;

// The element at a place comes from `left + place` if that place is before `split`, and otherwise
// from `right + place`.
typedef struct {
    i64 left, right, target;
    int split, count;
} Tile;

// These two take a padded place.
DEVICE Item get_item(const LOCAL Stage *stage, int at) {
    Item item = {stage->high[at]};
    IF_WIDE(item.low = stage->low[at];)
    return item;
}

DEVICE void set_item(LOCAL Stage *stage, int at, Item item) {
    stage->high[at] = item.high;
    IF_WIDE(stage->low[at] = item.low;)
}

DEVICE i64 source_of(const Tile *tile, int r) {
    return (STRIPED(r) < tile->split ? tile->left : tile->right) + THREAD + r * THREADS;
}

// Keys count only from `first` up to `stop`. The others are 0.
DEVICE void stage_items(const Args *a, LOCAL Stage *stage, const Tile *tile, int first, int stop) {
    Inputs inputs[WIDTH] = {0};
    UNROLLED(r, WIDTH) if (STRIPED(r) < tile->count) inputs[r] = fetch(a, source_of(tile, r));
    UNROLLED(r, WIDTH) {
        const int at = STRIPED(r);
        const u64 key = first <= at && at < stop ? element_of(a, 0, inputs[r]).m0 : 0;
        set_item(stage, PADDED_STRIPE(r), either(at < tile->count, item_of(key, at), last_item()));
    }
    BARRIER();
}

DEVICE void sort_own(Item *items) {
#define ORDER(j, k) { \
        const Item x = items[j], y = items[k]; \
        const bool is_ordered = is_less(x, y); \
        items[j] = either(is_ordered, x, y); \
        items[k] = either(is_ordered, y, x); \
    }
    EACH_COMPARATOR(ORDER)
}

// Takes the thread's items from the merge of the staged runs [start, middle) and [middle, stop).
DEVICE void merge_own(const LOCAL Stage *stage, int start, int middle, int stop, Item *items) {
    const int sum = middle + OWN;
    int i = sum - stop > start ? sum - stop : start, high = OWN < middle ? OWN : middle;
    while (i < high) {
        const int probe = (i + high) >> 1;
        const Item left = get_item(stage, PADDED(probe));
        if (is_less(left, get_item(stage, PADDED(sum - 1 - probe)))) i = probe + 1;
        else high = probe;
    }
    int j = sum - i;
    Item x = i < middle ? get_item(stage, PADDED(i)) : last_item();
    Item y = j < stop ? get_item(stage, PADDED(j)) : last_item();
    UNROLLED(r, WIDTH) {
        const bool is_left = is_less(x, y);
        items[r] = either(is_left, x, y);
        const int at = (is_left ? i : j) + 1;
        const bool has_next = at < (is_left ? middle : stop);
        const Item next = has_next ? get_item(stage, PADDED(at)) : last_item();
        x = either(is_left, next, x);
        y = either(is_left, y, next);
        i = is_left ? at : i;
        j = is_left ? j : at;
    }
}

DEVICE void sort_tile(LOCAL Stage *stage, int count, Item *items) {
    bool have_moved = OWN < count;
    if (have_moved) sort_own(items);
    for (int run = WIDTH; run < count; run *= 2) {
        if (have_moved) UNROLLED(r, WIDTH) set_item(stage, PADDED_OWN(r), items[r]);
        BARRIER();
        const int start = OWN & -2 * run, middle = start + run;
        // Only a segment that lies in both runs has anything to merge.
        have_moved = OWN < count && middle < count;
        if (have_moved) {
            const Item other = get_item(stage, PADDED(OWN < middle ? middle : middle - 1));
            have_moved = OWN < middle ? is_less(other, items[WIDTH - 1]) : is_less(items[0], other);
        }
        const int stop = middle + run < count ? middle + run : count;
        if (have_moved) merge_own(stage, start, middle, stop, items);
        BARRIER();
    }
}

// Writes the columns in the items' order. Each passes through `stage`, which must be free, so it
// may be written in place and all its accesses are coalesced.
DEVICE void move_columns(
    const Args *a, LOCAL Stage *stage, const Tile *tile, const Item *items, bool to_spare
) {
    LOCAL u32 *words = (LOCAL u32 *)stage->high;
    int indices[WIDTH];
    UNROLLED(r, WIDTH) {
        u32 word = items[r].high;
        IF_WIDE(word = items[r].low;)
        words[PADDED_OWN(r)] = word & (TILE - 1);
    }
    BARRIER();
    UNROLLED(r, WIDTH) indices[r] = words[PADDED_STRIPE(r)];
#define MOVE(name, type, step) { \
        type held[WIDTH] = {0}; \
        LOCAL type *staged = (LOCAL type *)stage->high; \
        GLOBAL type *target = (to_spare ? SPARE_OF(name) : TARGET_OF(name)) + tile->target; \
        UNROLLED(r, WIDTH) if (STRIPED(r) < tile->count) held[r] = a->name[source_of(tile, r)]; \
        BARRIER(); \
        UNROLLED(r, WIDTH) staged[STRIPED(r)] = held[r]; \
        BARRIER(); \
        UNROLLED(r, WIDTH) if (STRIPED(r) < tile->count) target[STRIPED(r)] = staged[indices[r]]; \
    }
    EACH_INPUT(MOVE)
    EACH_PAYLOAD(MOVE)
    // Without it, PoCL takes the last store's condition from one work-item for all.
    BARRIER();
}
