// Reduce and scan down columns. A panel is one part of PANEL packs of neighbouring columns, and a
// work-item takes `params.extra` panels. It reads WIDTH rows at a time, each in order.

#define PANEL (1 << LOG_RUNS)

typedef struct {
    Part first;
    int columns;
} Panel;

DEVICE Panel panel_at(const Args *a, i64 number) {
    const i64 columns = COLUMNS, panels = (columns - 1) / (PANEL * PACK) + 1;
    const i64 column = number % panels * (PANEL * PACK);
    const Part first = part_at(a, number / panels * columns + column, columns);
    return (Panel){first, min64(PANEL * PACK, columns - column)};
}

#define EACH_PANEL(panel) \
    for (i64 number = GROUP * a->params.extra; number < (GROUP + 1) * a->params.extra; number++) \
        for (Panel panel = panel_at(a, number); panel.first.row < ROWS; \
             panel.first.row = ROWS)

// A stack for each pack of the panel. They all have one depth.
#define NEW_STACKS Pack totals[PANEL][STACK_SIZE]; int depth = 0
#define STACK_OF(column) {totals[column / PACK], depth}

DEVICE void load_down(const Args *a, i64 index, int count, int lanes, Pack *x) {
    UNROLLED(k, WIDTH) {
        x[k] = load_pack(a, index, lanes);
        if (k + 1 < count) index += COLUMNS;
    }
}

KERNEL(totals) {
    UNPACK_ARGS;
    EACH_PANEL(panel) {
        const Part p = panel.first;
        NEW_STACKS;
        for (i64 done = 0; done < p.count; done += WIDTH) {
            const int count = min64(WIDTH, p.count - done);
            Stack stack;
            for (int column = 0; column < panel.columns; column += PACK) {
                const int lanes = min64(PACK, panel.columns - column);
                stack = (Stack)STACK_OF(column);
                Pack x[WIDTH];
                load_down(a, p.first + done * COLUMNS + column, count, lanes, x);
                Pack total = run_total(a, x, count);
                if (done + WIDTH < p.count) {
                    push(a, &stack, total, done >> LOG_WIDTH);
                    continue;
                }
                total = total_with(a, &stack, total);
                const i64 at = p.column + column;
                if (parts_per_line(a) == 1)
                    store_lanes(a, p.row * COLUMNS + at, total, lanes);
                else for (int k = 0; k < lanes; k++)
                    *node(a, p.row, p.part, at + k) = lane_of(total, k);
            }
            depth = stack.depth;
        }
    }
}

#if SCAN
KERNEL(scan) {
    UNPACK_ARGS;
    EACH_PANEL(panel) {
        const Part p = panel.first;
        NEW_STACKS;
        Stack stack;
        for (int column = 0; column < panel.columns; column += PACK) {
            Part own = p;
            own.column += column;
            stack = (Stack)STACK_OF(column);
            push_earlier_parts(a, &stack, own);
        }
        const bool nontemporal = COLUMNS % PACK == 0 && is_nontemporal(a, p.first);
        for (i64 done = 0; done < p.count; done += WIDTH) {
            const int count = min64(WIDTH, p.count - done);
            depth = stack.depth;
            for (int column = 0; column < panel.columns; column += PACK) {
                const int lanes = min64(PACK, panel.columns - column);
                const i64 index = p.first + done * COLUMNS + column;
                stack = (Stack)STACK_OF(column);
                Pack x[WIDTH];
                load_down(a, index, count, lanes, x);
                const Pack total = scan_after(a, &stack, x);
                UNROLLED(k, WIDTH) if (k < count)
                    store_pack(a, index + k * COLUMNS, x[k], lanes, nontemporal);
                if (done + WIDTH < p.count) push(a, &stack, total, done >> LOG_WIDTH);
            }
        }
        store_fence(nontemporal);
    }
}
#endif
