// Radix select. Each pass counts one digit among the candidates, and keeps the bin that holds the
// wanted rank. The digits are those of the key from the top, and then those of the index.
//
// One group searches each line. Before that, `count` may narrow a long line's search on many groups,
// in one launch for each digit. As in AIR top-k (Zhang et al.), a launch starts by picking the bin
// from the counts of the one before, so no launch does only that.
//
// If another thread writes the input meanwhile, the passes disagree. The result is then some element
// of the line.

#define BINS (1 << DIGIT_BITS)
// The bins are the leaves of a tree of three levels.
#define FAN (1 << (DIGIT_BITS + 2) / 3)
// So few candidates are ranked by comparing all pairs.
#define FEW 32
#define PASS a->params.epoch
// The launches of `count` that precede `search`.
#define PASSES a->params.extra

// One thread needs no barriers, and PoCL takes seconds to compile loops that have them.
#if THREADS == 1
#undef BARRIER
#define BARRIER()
#endif

typedef struct {
    // The candidates are `count` of the `length` elements from `first` on: those whose keys have
    // the bits of `prefix` from the bit `shift` up.
    i64 first, length, count, prefix, shift;
    // The wanted rank among them, and how many elements with their key lie before `first`.
    i64 rank, earlier;
} Search;

typedef struct {
    bool is_of_key;
    int shift;
} Digit;

typedef struct {
    Search search;
    u32 counts[BINS];
    // The counts of a whole line, and their sums by FAN and by FAN again.
    i64 totals[BINS], sums[BINS / FAN], tops[BINS / FAN / FAN];
    u32 gathered;
    i64 indices[FEW];
    KEY keys[FEW];
} Shared;

DEVICE int above_digit(int bits) { return bits > DIGIT_BITS ? bits - DIGIT_BITS : 0; }

DEVICE Digit next_digit(Search s) {
    const bool is_of_key = s.shift > 0 && s.count > 1;
    const Digit digit = {is_of_key, above_digit(is_of_key ? s.shift : LOG2(2 * s.length - 1))};
    return digit;
}

DEVICE bool is_candidate(Search s, Element x) {
    const KEY mask = s.shift == KEY_BITS ? 0 : ~(u64)0 << s.shift;
    return x.m1 && (x.m0 & mask) == (KEY)s.prefix;
}

// Runs `body` for each candidate `x`, at `index` from `start` to `stop`, with RUNS loads in flight.
// Odd passes go backward, and so begin with what the pass before has left in the cache.
#define EACH_CANDIDATE(s, start, stop, body) { \
        const i64 tiles = (stop) > (start) ? ((stop) - (start)) / TILE : 0; \
        for (i64 tile = 0; tile < tiles; tile++) { \
            const i64 first = (start) + (PASS & 1 ? tiles - 1 - tile : tile) * TILE + THREAD; \
            Inputs in[RUNS]; \
            UNROLLED(r, RUNS) in[r] = fetch(a, first + r * THREADS); \
            UNROLLED(r, RUNS) { \
                const i64 index = first + r * THREADS; \
                const Element x = element_of(a, index, in[r]); \
                if (is_candidate(s, x)) body \
            } \
        } \
        for (i64 index = (start) + tiles * TILE + THREAD; index < (stop); index += THREADS) { \
            const Element x = load(a, index); \
            if (is_candidate(s, x)) body \
        } \
    }

DEVICE void count_one(LOCAL Shared *own, u32 bits) {
    if (THREADS > 1) ATOMIC_ADD(own->counts + (bits & (BINS - 1)), 1);
    else own->counts[bits & (BINS - 1)]++;
}

DEVICE void count_digit(const Args *a, LOCAL Shared *own, Search s, i64 start, i64 stop) {
    const Digit digit = next_digit(s);
    if (digit.is_of_key) EACH_CANDIDATE(s, start, stop, count_one(own, x.m0 >> digit.shift);)
    else EACH_CANDIDATE(s, start, stop, count_one(own, (index - s.first) >> digit.shift);)
    BARRIER();
}

DEVICE void sum_by_fan(const LOCAL i64 *numbers, LOCAL i64 *sums, int count) {
    BARRIER();
    GROUP_STRIDED(k, count) {
        i64 sum = 0;
        // Each thread starts in another bank.
        UNROLLED(j, FAN) sum += numbers[k * FAN + ((j ^ k) & (FAN - 1))];
        sums[k] = sum;
    }
}

// The first of `count` numbers at which their sum passes `rank`, which loses those before it.
// It has no branch, so that no load waits for another.
DEVICE int passing(const LOCAL i64 *numbers, const int count, i64 *rank) {
    int passed = 0;
    i64 left = *rank;
    UNROLLED(k, count - 1) {
        left -= numbers[k];
        passed += left >= 0;
        *rank = left >= 0 ? left : *rank;
    }
    return passed;
}

// Keeps the bin of `totals` that holds the rank.
DEVICE Search narrowed(LOCAL Shared *own, Search s) {
    sum_by_fan(own->totals, own->sums, BINS / FAN);
    sum_by_fan(own->sums, own->tops, BINS / FAN / FAN);
    BARRIER();
    if (THREAD == 0) {
        const Digit digit = next_digit(s);
        const i64 rank = s.rank;
        i64 bin = FAN * passing(own->tops, BINS / FAN / FAN, &s.rank);
        bin = FAN * (bin + passing(own->sums + bin, FAN, &s.rank));
        bin += passing(own->totals + bin, FAN, &s.rank);
        s.count = own->totals[bin];
        if (digit.is_of_key) {
            s.prefix |= (u64)bin << digit.shift;
            s.shift = digit.shift;
        } else {
            const i64 skipped = min64(bin << digit.shift, s.length - 1);
            s.first += skipped;
            s.length = min64((i64)1 << digit.shift, s.length - skipped);
            s.earlier += rank - s.rank;
        }
        own->search = s;
    }
    BARRIER();
    return own->search;
}

// For each line and pass, the scratch has the search as the pass began, and then its counts: a row
// of them for each batch of 2^LOG_BATCH elements. They start as zeros.
DEVICE i64 batches(const Args *a) { return ((LENGTH - 1) >> LOG_BATCH) + 1; }

DEVICE GLOBAL Search *saved(const Args *a, i64 row, i64 pass) {
    const i64 size = sizeof(Search) + batches(a) * BINS * sizeof(u32);
    return (GLOBAL Search *)(a->scratch + (row * PASSES + pass) * size);
}

// The search after so many launches of `count`. It also clears the group's counts.
DEVICE Search resumed(const Args *a, LOCAL Shared *own, i64 row, i64 passes) {
    GROUP_STRIDED(bin, BINS) own->counts[bin] = 0;
    if (!passes) {
        const Search s = {row * LENGTH, LENGTH, LENGTH, 0, KEY_BITS, load(a, row * LENGTH).m3, 0};
        BARRIER();
        return s;
    }
    const GLOBAL Search *last = saved(a, row, passes - 1);
    const GLOBAL u32 *counts = (const GLOBAL u32 *)(last + 1);
    GROUP_STRIDED(bin, BINS) {
        i64 total = counts[bin];
        for (i64 batch = 1; batch < batches(a); batch++) total += counts[batch * BINS + bin];
        own->totals[bin] = total;
    }
    return narrowed(own, *last);
}

KERNEL(count) {
    UNPACK_ARGS;
    SHARED Shared own;
    const Part part = part_at(a, GROUP, 1);
    const Search s = resumed(a, &own, part.row, PASS);
    GLOBAL Search *state = saved(a, part.row, PASS);
    if (part.part == 0 && THREAD == 0) *state = s;
    const i64 start = part.first > s.first ? part.first : s.first;
    count_digit(a, &own, s, start, min64(part.first + part.count, s.first + s.length));
    GLOBAL u32 *counts = (GLOBAL u32 *)(state + 1) + (part.part * PART_LENGTH >> LOG_BATCH) * BINS;
    GROUP_STRIDED(bin, BINS) if (own.counts[bin]) ATOMIC_ADD(counts + bin, own.counts[bin]);
}

KERNEL(search) {
    UNPACK_ARGS;
    SHARED Shared own;
    if (THREAD == 0) own.gathered = 0;
    Search s = resumed(a, &own, GROUP, PASSES);
    while (s.count > FEW) {
        count_digit(a, &own, s, s.first, s.first + s.length);
        GROUP_STRIDED(bin, BINS) {
            own.totals[bin] = own.counts[bin];
            own.counts[bin] = 0;
        }
        s = narrowed(&own, s);
    }
    EACH_CANDIDATE(s, s.first, s.first + s.length, {
        const u32 k = ATOMIC_ADD(&own.gathered, 1);
        if (k < FEW) own.keys[k] = x.m0;
        if (k < FEW) own.indices[k] = index;
    })
    BARRIER();
    const int count = min64(own.gathered, FEW), rank = min64(s.rank, count - 1);
    if (!count && THREAD == 0) store(a, GROUP, load(a, s.first));
    GROUP_STRIDED(k, count) {
        const KEY key = own.keys[k];
        const i64 index = own.indices[k];
        int less = 0, equal = 0;
        for (int j = 0; j < count; j++) {
            less += own.keys[j] < key;
            equal += own.keys[j] == key && own.indices[j] < index;
        }
        const Element found = {key, true, index, s.earlier + equal};
        if (less + equal == rank) store(a, GROUP, found);
    }
}
