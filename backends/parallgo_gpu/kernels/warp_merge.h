// A merge or a set operation in one pass. A group takes its stretch of both inputs into shared
// memory, where each thread finds its place on the merge path and walks STEPS steps of it.
// Unsorted input has no one path, but every place stays within the stage.

// An odd STEPS spreads the threads over the memory's banks. The last steps read past the end.
#define STAGED ((THREADS + 1) * STEPS + 1)
#define AT(k) (THREAD + k * THREADS)

// In the stage, `a` is before `middle`, and `b` from there to `end`.
typedef struct {
    LOCAL Element *x;
    int middle, end;
} Stretch;

// The next place in each, and whether the last step took the first of a pair.
typedef struct {
    int i, j;
    bool is_paired;
} Point;

DEVICE int lesser(int x, int y) { return x < y ? x : y; }

DEVICE int greater(int x, int y) { return x > y ? x : y; }

DEVICE Stretch load_stretch(const Args *a, LOCAL Element *stage) {
    const Cut from = cut_at(a, GROUP), to = cut_at(a, (i64)GROUP + 1);
    const int end = to.i + to.j - from.i - from.j;
    const int middle = least(to.i < from.i ? 0 : to.i - from.i, end);
    const i64 in_a = from.i + THREAD, in_b = from.j + THREAD - middle;
    Element x[STEPS];
    UNROLLED(k, STEPS) {
        if (AT(k) < middle) x[k] = load(a, in_a + k * THREADS);
        else if (AT(k) < end) x[k] = load_other(a, in_b + k * THREADS);
    }
    UNROLLED(k, STEPS) stage[AT(k)] = x[k];
    BARRIER();
    const Stretch s = {stage, middle, end};
    return s;
}

DEVICE bool takes_b(const Args *a, Stretch s, Point p, Element x, Element y) {
    return (p.j < s.end) & (p.is_paired | (p.i >= s.middle) | precedes(a, y, x));
}

// How many from `first` on, and at most `most`, equal the value. The probes' steps double.
DEVICE int run_length(const Args *a, Stretch s, int first, int direction, int most, Element value) {
    int low = 0;
    for (int step = 0; low < most; step += step + 1) {
        const int probe = low + lesser(step, (most - low) / 2);
        const Element x = s.x[first + direction * probe];
        if (direction < 0 ? precedes(a, x, value) : precedes(a, value, x)) most = probe;
        else low = probe + 1;
    }
    return low;
}

DEVICE Point point_after(const Args *a, Stretch s, int steps) {
    int low = greater(steps - (s.end - s.middle), 0), high = lesser(steps, s.middle);
    while (low < high) {
        const int i = (low + high) >> 1;
        if (precedes(a, s.x[s.middle + steps - 1 - i], s.x[i])) high = i;
        else low = i + 1;
    }
    Point p = {low, s.middle + steps - low, false};
    if (!PAIRS || steps == s.end) return p;

    // The run of the next element is shared out anew, by turns until one side has no more.
    const Element value = s.x[takes_b(a, s, p, s.x[p.i], s.x[p.j]) ? p.j : p.i];
    const int past_a = run_length(a, s, p.i - 1, -1, p.i, value);
    const int taken = past_a + run_length(a, s, p.j - 1, -1, p.j - s.middle, value);
    p.i -= past_a;
    p.j -= taken - past_a;
    const int in_a = past_a + run_length(a, s, low, 1, lesser(s.middle - low, taken - past_a), value);
    const int in_b = run_length(a, s, p.j, 1, lesser(s.end - p.j, taken), value);
    const int of_a = greater(lesser((taken + 1) >> 1, in_a), taken - in_b), of_b = taken - of_a;
    const Point shared = {p.i + of_a, p.j + of_b, of_a == of_b + 1 && of_b < in_b};
    return shared;
}

// Gives the element of each step, and a bit for each that is kept.
DEVICE u32 walk(const Args *a, Stretch s, Element *taken) {
    const int steps = lesser(THREAD * STEPS, s.end);
    Point p = point_after(a, s, steps);
    Element x = s.x[p.i], y = s.x[p.j];
    u32 kept = 0;
    UNROLLED(k, STEPS) {
        const bool is_b = takes_b(a, s, p, x, y), is_lone_b = is_b & !p.is_paired;
        p.is_paired = PAIRS & !is_b & (p.j < s.end) & !precedes(a, x, y);
        const bool is_lone_a = !is_b & !p.is_paired;
        if ((KEEPS_A & is_lone_a) | (KEEPS_B & is_lone_b) | (KEEPS_PAIRS & p.is_paired)) kept |= 1U << k;
        taken[k] = is_b ? y : x;
        const int next = (is_b ? p.j : p.i) + 1;
        const Element following = s.x[next];
        if (is_b) p.j = next, y = following;
        else p.i = next, x = following;
    }
    return kept & ((1U << lesser(s.end - steps, STEPS)) - 1);
}

#if PAIRS

KERNEL(merge) {
    BEGIN;
    SHARED Element stage[STAGED];
    SHARED Total totals[WARPS], subtrees[5 * MOST_LEVELS];
    const Part tile = part_numbered(a, GROUP, 1);
    Element taken[STEPS];
    const u32 kept = walk(a, load_stretch(a, stage), taken);

    const int through_lane = lanes_sum(ones(kept));
    exchange(a, tile, from_lane(through_lane, 31), totals, subtrees);
    int place = through_lane - ones(kept), count = 0;
    UNROLLED(w, WARPS) {
        if (w < WARP) place += (int)totals[w];
        count += (int)totals[w];
    }
    UNROLLED(k, STEPS) if (kept >> k & 1) stage[place++] = taken[k];
    i64 first = LANE < 31 && GROUP >> LANE & 1 ? subtrees[LANE] : 0;
    UNROLLED(bit, 5) first += from_lane(first, LANE ^ 1 << bit);
    BARRIER();

    // Unsorted input can give more than the longest result.
    const i64 stop = least(first + count, room(a));
    count = stop > first ? stop - first : 0;
    UNROLLED(k, STEPS) if (AT(k) < count) store(a, first + THREAD + k * THREADS, stage[AT(k)]);
    if (THREAD == 0 && tile.part == a->record.length - 1) *COUNT = stop;
}

#else

KERNEL(merge) {
    BEGIN;
    SHARED Element stage[STAGED];
    const Stretch s = load_stretch(a, stage);
    Element taken[STEPS];
    walk(a, s, taken);
    BARRIER();
    UNROLLED(k, STEPS) stage[THREAD * STEPS + k] = taken[k];
    BARRIER();
    const i64 first = (i64)GROUP * (THREADS * STEPS) + THREAD;
    UNROLLED(k, STEPS) if (AT(k) < s.end) store(a, first + k * THREADS, stage[AT(k)]);
}

#endif
