// Reduce and scan down columns: a work-item takes a part of the lines of a panel of columns. It
// goes across the panel WIDTH rows at a time, so memory is read in a few long streams.

#define PANEL (1 << LOG_RUNS)

typedef struct {
    Part first;
    int columns;
} Panel;

DEVICE Panel panel_numbered(const Args *a, i64 number) {
    const i64 columns = a->record.columns, panels = (columns - 1) / (PANEL * PACK) + 1;
    const i64 column = number % panels * (PANEL * PACK);
    const Part first = part_numbered(a, number / panels * columns + column, columns);
    return (Panel){first, least(PANEL * PACK, columns - column)};
}

#define EACH_PANEL(panel) \
    for (i64 number = GROUP * a->record.span; number < (GROUP + 1) * a->record.span; number++) \
        for (Panel panel = panel_numbered(a, number); panel.first.row < a->record.rows; \
             panel.first.row = a->record.rows)

// A stack for each pack of the panel. They all have one depth.
#define NEW_STACKS Pack totals[PANEL][STACK_SIZE]; int depth = 0
#define STACK_OF(column) {totals[column / PACK], depth}

DEVICE void load_down(const Args *a, i64 index, int count, int lanes, Pack *x) {
    UNROLLED(k, WIDTH) {
        x[k] = load_pack(a, index, lanes);
        if (k + 1 < count) index += a->record.columns;
    }
}

KERNEL(totals) {
    BEGIN;
    EACH_PANEL(panel) {
        const Part p = panel.first;
        NEW_STACKS;
        for (i64 done = 0; done < p.count; done += WIDTH) {
            const int count = least(WIDTH, p.count - done);
            Stack stack;
            for (int column = 0; column < panel.columns; column += PACK) {
                const int lanes = least(PACK, panel.columns - column);
                stack = (Stack)STACK_OF(column);
                Pack x[WIDTH];
                load_down(a, p.first + done * a->record.columns + column, count, lanes, x);
                Pack total = run_total(a, x, count);
                if (done + WIDTH < p.count) {
                    push(a, &stack, total, done >> LOG_WIDTH);
                    continue;
                }
                total = total_with(a, &stack, total);
                const i64 at = p.column + column;
                if (parts_per_line(a) == 1)
                    store_lanes(a, p.row * a->record.columns + at, total, lanes);
                else for (int k = 0; k < lanes; k++)
                    *node(a, p.row, p.part, at + k) = lane_of(total, k);
            }
            depth = stack.depth;
        }
    }
}

#if SCAN
KERNEL(scan) {
    BEGIN;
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
        const bool streaming = a->record.columns % PACK == 0 && streams_from(a, p.first);
        for (i64 done = 0; done < p.count; done += WIDTH) {
            const int count = least(WIDTH, p.count - done);
            depth = stack.depth;
            for (int column = 0; column < panel.columns; column += PACK) {
                const int lanes = least(PACK, panel.columns - column);
                const i64 index = p.first + done * a->record.columns + column;
                stack = (Stack)STACK_OF(column);
                Pack x[WIDTH];
                load_down(a, index, count, lanes, x);
                const Pack total = scan_after(a, &stack, x);
                UNROLLED(k, WIDTH) if (k < count)
                    store_pack(a, index + k * a->record.columns, x[k], lanes, streaming);
                if (done + WIDTH < p.count) push(a, &stack, total, done >> LOG_WIDTH);
            }
        }
        end_stream(streaming);
    }
}
#endif
