// The orders of docs/numbers.md over the WIDTH elements that one thread holds in registers.
// A short run is filled with repeats of a real element, and their results are dropped.

// The balanced tree over the first `count`.
DEVICE Element run_total(const Args *a, const Element *x, int count) {
    Element tree[WIDTH];
    UNROLLED(k, WIDTH) tree[k] = x[k];
    UNROLLED(level, LOG_WIDTH) UNROLLED(k, WIDTH) {
        const int right = k + (1 << level);
        if (k % (2 << level) == 0 && right < count) tree[k] = combine(a, tree[k], tree[right]);
    }
    return tree[0];
}

#if PREFIX_SUM

// Each right half takes its left half's last value.
DEVICE void run_sums(const Args *a, Element *x) {
    UNROLLED(level, LOG_WIDTH) UNROLLED(k, WIDTH)
        if (k >> level & 1) x[k] = combine(a, x[(k >> level << level) - 1], x[k]);
}

DEVICE void add_on_left(const Args *a, Element subtree, Element *x) {
    UNROLLED(k, WIDTH) x[k] = combine(a, subtree, x[k]);
}

#else

// The subtrees before a position, folded from the left. The first position has none.
typedef struct {
    Element total;
    bool present;
} Prefix;

DEVICE Prefix extended(const Args *a, Prefix prefix, Element subtree) {
    prefix.total = prefix.present ? combine(a, prefix.total, subtree) : subtree;
    prefix.present = true;
    return prefix;
}

DEVICE void run_scan(const Args *a, Prefix prefix, Element *x) {
    // ending[k] becomes the largest subtree that ends at k.
    Element ending[WIDTH];
    UNROLLED(k, WIDTH) ending[k] = x[k];
    UNROLLED(level, LOG_WIDTH) UNROLLED(k, WIDTH - 1)
        if ((k + 1) % (2 << level) == 0)
            ending[k] = combine(a, ending[k - (1 << level)], ending[k]);

    Prefix before[WIDTH];
    UNROLLED(k, WIDTH) {
        before[k] = k ? extended(a, before[k & (k - 1)], ending[k ? k - 1 : 0]) : prefix;
        x[k] = extended(a, before[k], x[k]).total;
    }
}

#endif
