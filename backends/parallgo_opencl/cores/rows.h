// Reduce and scan along rows, with a pack's lanes along the row.

#define PARTS_PER_ITEM a->params.extra
// How far a scan prefetches, so that memory keeps working while it computes.
#define AHEAD 1024
#define EACH_PART(p) \
    for (i64 number = GROUP * PARTS_PER_ITEM; number < (GROUP + 1) * PARTS_PER_ITEM; number++) \
        for (Part p = part_at(a, number, 1); p.row < ROWS; p.row = ROWS)
// Rows that fit in a pack skip the cost of parts and stacks.
#define EACH_SHORT_ROW \
    for (i64 length = LENGTH, row = GROUP * PARTS_PER_ITEM, \
             stop = min64(row + PARTS_PER_ITEM, ROWS); row < stop; row++)

#define EVERY_OTHER(lane, n) (2 * lane + n)

// The totals of neighbouring pairs, through `p` and then `q`.
DEVICE Pack pairs(const Args *a, Pack p, Pack q) {
    return combine_packs(a, SHUFFLED(p, q, EVERY_OTHER, 0), SHUFFLED(p, q, EVERY_OTHER, 1));
}

#define RIGHT_SIBLING(lane, level) (lane | 1 << level)

DEVICE Element pack_total(const Args *a, Pack p, int count) {
#define FOLD(level) p = blend((LANE | 1 << level) < count, \
                              combine_packs(a, p, SHUFFLED(p, p, RIGHT_SIBLING, level)), p);
    FOLD(0) FOLD(1) FOLD(2) FOLD(3)
    return lane_of(p, 0);
}

// A leaf is WIDTH packs. A block is a power of two of leaves.
#define LEAF (WIDTH * PACK)
#define MOST_LEAVES (sizeof(Pack) > 128 ? 32 : 256)
// A core reads a quarter faster from several pages at once, since each has its own prefetcher.
#define PAGES 8

// A pack of the totals of the block's 16 subtrees.
DEVICE Pack block_totals(const Args *a, i64 first, int leaves) {
    Pack tree[2 * MOST_LEAVES];
    for (int turn = 0; turn < leaves; turn++) {
        const int page = turn % PAGES * (leaves / PAGES);
        const int leaf = leaves < PAGES ? turn : page + turn / PAGES;
        Pack x[WIDTH];
        UNROLLED(k, WIDTH) prefetch_pack(a, first + (leaf + 2) * LEAF + k * PACK);
        UNROLLED(k, WIDTH) x[k] = load_pack(a, first + leaf * LEAF + k * PACK, PACK);
        UNROLLED(level, LOG_WIDTH) UNROLLED(k, WIDTH / 2)
            if (k < WIDTH / 2 >> level) x[k] = pairs(a, x[2 * k], x[2 * k + 1]);
        tree[leaves + leaf] = *x;
    }
    for (int k = leaves - 1; k; k--) tree[k] = pairs(a, tree[2 * k], tree[2 * k + 1]);
    return tree[1];
}

KERNEL(totals) {
    UNPACK_ARGS;
    if (LENGTH <= PACK) {
        EACH_SHORT_ROW store(a, row, pack_total(a, load_pack(a, row * length, length), length));
        return;
    }
    NEW_STACK(stack);
    EACH_PART(p) {
        stack.depth = 0;
        Element total;
        for (i64 done = 0;;) {
            const i64 left = p.count - done;
            const int whole = min64(left / LEAF, MOST_LEAVES), count = min64(PACK, left);
            const int leaves = whole ? 1 << LOG2(whole) : 0;
            const i64 index = p.first + done, span = leaves ? leaves * LEAF : PACK;
            const Pack x = leaves ? block_totals(a, index, leaves) : load_pack(a, index, count);
            total = pack_total(a, x, count);
            if (left <= span) break;
            push(a, &stack, total, done >> LOG2(span));
            done += span;
        }
        store_total(a, p.row, p.part, 0, total_with(a, &stack, total));
    }
}

#if SCAN

#define IN_RIGHT_HALF(level) ((LANE >> level & 1) != 0)
#define END_OF_LEFT_HALF(lane, level) ((lane >> level >> 1 << 1 << level) + (1 << level) - 1)
#define LEFT_HALVES(p, level) SHUFFLED(p, p, END_OF_LEFT_HALF, level)

#if PREFIX_SUM

// Sklansky scan of the `runs` packs that follow the stack. Returns their own total.
DEVICE Element scan_packs(const Args *a, const Stack *stack, Pack *x, const int runs) {
#define ADD_LEFT_HALVES(level) \
    x[r] = blend(IN_RIGHT_HALF(level), combine_packs(a, LEFT_HALVES(x[r], level), x[r]), x[r]);
    UNROLLED(r, RUNS) if (r < runs) {
        ADD_LEFT_HALVES(0) ADD_LEFT_HALVES(1) ADD_LEFT_HALVES(2) ADD_LEFT_HALVES(3)
    }
    UNROLLED(level, LOG_RUNS) UNROLLED(r, RUNS) if (r < runs && r >> level & 1)
        x[r] = combine_packs(a, splat(lane_of(x[(r >> level << level) - 1], PACK - 1)), x[r]);
    const Element total = lane_of(x[runs - 1], PACK - 1);
    for (int level = stack->depth; level--;) {
        const Pack subtree = splat(stack->totals[level]);
        UNROLLED(r, RUNS) if (r < runs) x[r] = combine_packs(a, subtree, x[r]);
    }
    return total;
}

#else

// RUNS is 1 here.
DEVICE Element scan_packs(const Args *a, const Stack *stack, Pack *x, const int runs) {
    // Up-sweep: each lane gets the largest subtree that ends at it.
    Pack subtree = *x;
#define UPSWEEP(level) subtree = blend((LANE + 1 & (2 << level) - 1) == 0, \
    combine_packs(a, LEFT_HALVES(subtree, level), subtree), subtree);
    UPSWEEP(0) UPSWEEP(1) UPSWEEP(2)
    const Element total = combine(a, lane_of(subtree, PACK / 2 - 1), lane_of(subtree, PACK - 1));

    // Down-sweep: the fold of the subtrees before each lane, or any real element if it has none.
    const Prefix prefix = folded(stack, lane_of(*x, 0));
    Pack before = splat(prefix.total);
#define APPENDED(by, level) \
    blend((LANE >> level | (int)prefix.present) != 0, combine_packs(a, before, by), by)
#define DOWNSWEEP(level) \
    before = blend(IN_RIGHT_HALF(level), APPENDED(LEFT_HALVES(subtree, level), level >> 1), before);
    DOWNSWEEP(3) DOWNSWEEP(2) DOWNSWEEP(1) DOWNSWEEP(0)
    *x = APPENDED(*x, 0);
    return total;
}

#endif

KERNEL(scan) {
    UNPACK_ARGS;
    NEW_STACK(stack);
    if (LENGTH <= PACK && !CARRIES) {
        EACH_SHORT_ROW {
            Pack x[RUNS] = {load_pack(a, row * length, length)};
            scan_packs(a, &stack, x, 1);
            store_pack(a, row * length, *x, length, false);
        }
        return;
    }
    EACH_PART(p) {
        stack.depth = 0;
        push_earlier_parts(a, &stack, p);
        const bool nontemporal = p.count >= AHEAD && is_nontemporal(a, p.first);
        Pack x[RUNS];
        i64 done = 0;
        for (; RUNS > 1 && done + RUNS * PACK <= p.count; done += RUNS * PACK) {
            UNROLLED(r, RUNS) prefetch_pack(a, p.first + done + r * PACK + AHEAD);
            UNROLLED(r, RUNS) x[r] = load_pack(a, p.first + done + r * PACK, PACK);
            push(a, &stack, scan_packs(a, &stack, x, RUNS), done / (RUNS * PACK));
            UNROLLED(r, RUNS) store_pack(a, p.first + done + r * PACK, x[r], PACK, nontemporal);
        }
        for (i64 packs = 0; done < p.count; done += PACK, packs++) {
            const int count = min64(PACK, p.count - done);
            *x = load_pack(a, p.first + done, count);
            const Element total = scan_packs(a, &stack, x, 1);
            store_pack(a, p.first + done, *x, count, nontemporal);
            if (done + PACK < p.count) push(a, &stack, total, packs);
        }
        store_fence(nontemporal);
    }
}

#endif
