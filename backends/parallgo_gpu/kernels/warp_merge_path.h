// Merge Path: a merge or a set operation in one launch. A group loads its tile of both inputs into
// shared memory. Each thread searches its diagonal there, and then merges STEPS elements serially.
// Unsorted input has no single path, but every index stays within the stage.

// An odd STEPS avoids bank conflicts. The last steps read past the tile's end.
#define STAGED ((THREADS + 1) * STEPS + 1)
#define AT(k) (THREAD + k * THREADS)

// The first input is at x[0:middle], and the second at x[middle:end].
typedef struct {
    LOCAL Element *x;
    int middle, end;
} Tile;

// The next index in each input, and whether the last step took the first of an equal pair.
typedef struct {
    int i, j;
    bool is_paired;
} Point;

DEVICE int min32(int x, int y) { return x < y ? x : y; }

DEVICE int max32(int x, int y) { return x > y ? x : y; }

DEVICE Tile load_tile(const Args *a, LOCAL Element *stage) {
    const Cut from = cut_at(a, GROUP), to = cut_at(a, (i64)GROUP + 1);
    const int end = to.i + to.j - from.i - from.j;
    const int middle = min64(to.i < from.i ? 0 : to.i - from.i, end);
    const i64 in_a = from.i + THREAD, in_b = from.j + THREAD - middle;
    Element x[STEPS];
    UNROLLED(k, STEPS) {
        if (AT(k) < middle) x[k] = load(a, in_a + k * THREADS);
        else if (AT(k) < end) x[k] = load_other(a, in_b + k * THREADS);
    }
    UNROLLED(k, STEPS) stage[AT(k)] = x[k];
    BARRIER();
    const Tile t = {stage, middle, end};
    return t;
}

DEVICE bool takes_b(const Args *a, Tile t, Point p, Element x, Element y) {
    return (p.j < t.end) & (p.is_paired | (p.i >= t.middle) | precedes(a, y, x));
}

// Galloping search: how many elements from `first` on equal the value, up to `most`.
DEVICE int run_length(const Args *a, Tile t, int first, int direction, int most, Element value) {
    int low = 0;
    for (int step = 0; low < most; step += step + 1) {
        const int probe = low + min32(step, (most - low) / 2);
        const Element x = t.x[first + direction * probe];
        if (direction < 0 ? precedes(a, x, value) : precedes(a, value, x)) most = probe;
        else low = probe + 1;
    }
    return low;
}

DEVICE Point path_search(const Args *a, Tile t, int steps) {
    int low = max32(steps - (t.end - t.middle), 0), high = min32(steps, t.middle);
    while (low < high) {
        const int i = (low + high) >> 1;
        if (precedes(a, t.x[t.middle + steps - 1 - i], t.x[i])) high = i;
        else low = i + 1;
    }
    Point p = {low, t.middle + steps - low, false};
    if (!PAIRS || steps == t.end) return p;

    // Redivides the next element's run of equals: from each input in turn, until one runs out.
    const Element value = t.x[takes_b(a, t, p, t.x[p.i], t.x[p.j]) ? p.j : p.i];
    const int past_a = run_length(a, t, p.i - 1, -1, p.i, value);
    const int taken = past_a + run_length(a, t, p.j - 1, -1, p.j - t.middle, value);
    p.i -= past_a;
    p.j -= taken - past_a;
    const int in_a =
        past_a + run_length(a, t, low, 1, min32(t.middle - low, taken - past_a), value);
    const int in_b = run_length(a, t, p.j, 1, min32(t.end - p.j, taken), value);
    const int of_a = max32(min32((taken + 1) >> 1, in_a), taken - in_b), of_b = taken - of_a;
    const Point shared = {p.i + of_a, p.j + of_b, of_a == of_b + 1 && of_b < in_b};
    return shared;
}

// Fills `taken` with each step's element, and returns a mask of those that are kept.
DEVICE u32 serial_merge(const Args *a, Tile t, Element *taken) {
    const int steps = min32(THREAD * STEPS, t.end);
    Point p = path_search(a, t, steps);
    Element x = t.x[p.i], y = t.x[p.j];
    u32 kept = 0;
    UNROLLED(k, STEPS) {
        const bool is_b = takes_b(a, t, p, x, y), is_lone_b = is_b & !p.is_paired;
        p.is_paired = PAIRS & !is_b & (p.j < t.end) & !precedes(a, x, y);
        const bool is_lone_a = !is_b & !p.is_paired;
        if ((KEEPS_A & is_lone_a) | (KEEPS_B & is_lone_b) | (KEEPS_PAIRS & p.is_paired))
            kept |= 1U << k;
        taken[k] = is_b ? y : x;
        const int next = (is_b ? p.j : p.i) + 1;
        const Element following = t.x[next];
        if (is_b) p.j = next, y = following;
        else p.i = next, x = following;
    }
    return kept & ((1U << min32(t.end - steps, STEPS)) - 1);
}

#if PAIRS

KERNEL(merge) {
    UNPACK_ARGS;
    SHARED Element stage[STAGED];
    SHARED Total totals[WARPS], subtrees[5 * MOST_LEVELS];
    const Part tile = part_at(a, GROUP, 1);
    Element taken[STEPS];
    const u32 kept = serial_merge(a, load_tile(a, stage), taken);

    const int through_lane = warp_inclusive_sum(POPCOUNT(kept));
    tile_look_back(a, tile, warp_shuffle(through_lane, 31), totals, subtrees);
    int place = through_lane - POPCOUNT(kept), count = 0;
    UNROLLED(w, WARPS) {
        if (w < WARP) place += (int)totals[w];
        count += (int)totals[w];
    }
    UNROLLED(k, STEPS) if (kept >> k & 1) stage[place++] = taken[k];
    i64 first = LANE < 31 && GROUP >> LANE & 1 ? subtrees[LANE] : 0;
    UNROLLED(bit, 5) first += warp_shuffle(first, LANE ^ 1 << bit);
    BARRIER();

    // Unsorted input can give more than the longest result.
    const i64 stop = min64(first + count, capacity(a));
    count = stop > first ? stop - first : 0;
    UNROLLED(k, STEPS) if (AT(k) < count) store(a, first + THREAD + k * THREADS, stage[AT(k)]);
    if (THREAD == 0 && tile.part == LENGTH - 1) *COUNT = stop;
}

#else

KERNEL(merge) {
    UNPACK_ARGS;
    SHARED Element stage[STAGED];
    const Tile t = load_tile(a, stage);
    Element taken[STEPS];
    serial_merge(a, t, taken);
    BARRIER();
    UNROLLED(k, STEPS) stage[THREAD * STEPS + k] = taken[k];
    BARRIER();
    const i64 first = (i64)GROUP * (THREADS * STEPS) + THREAD;
    UNROLLED(k, STEPS) if (AT(k) < t.end) store(a, first + k * THREADS, stage[AT(k)]);
}

#endif
