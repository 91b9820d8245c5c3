// A run is the WIDTH consecutive elements that a thread holds in registers. These functions combine
// one in the orders of docs/numbers.md. A short run is padded with repeats of a real element.

// The balanced tree over the first `count` elements.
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

// Sklansky scan: at each level, a right half adds its left half's last value.
DEVICE void run_prefix_sum(const Args *a, Element *x) {
    UNROLLED(level, LOG_WIDTH) UNROLLED(k, WIDTH)
        if (k >> level & 1) x[k] = combine(a, x[(k >> level << level) - 1], x[k]);
}

DEVICE void add_on_left(const Args *a, Element subtree, Element *x) {
    UNROLLED(k, WIDTH) x[k] = combine(a, subtree, x[k]);
}

#else

// The left fold of the subtrees before a position. The first position has none.
typedef struct {
    Element total;
    bool present;
} Prefix;

DEVICE Prefix append(const Args *a, Prefix prefix, Element subtree) {
    prefix.total = prefix.present ? combine(a, prefix.total, subtree) : subtree;
    prefix.present = true;
    return prefix;
}

DEVICE void run_scan(const Args *a, Prefix prefix, Element *x) {
    // Up-sweep: subtree[k] becomes the total of the largest subtree that ends at k.
    Element subtree[WIDTH];
    UNROLLED(k, WIDTH) subtree[k] = x[k];
    UNROLLED(level, LOG_WIDTH) UNROLLED(k, WIDTH - 1)
        if ((k + 1) % (2 << level) == 0)
            subtree[k] = combine(a, subtree[k - (1 << level)], subtree[k]);

    // Down-sweep.
    Prefix before[WIDTH];
    UNROLLED(k, WIDTH) {
        before[k] = k ? append(a, before[k & (k - 1)], subtree[k ? k - 1 : 0]) : prefix;
        x[k] = append(a, before[k], x[k]).total;
    }
}

#endif
