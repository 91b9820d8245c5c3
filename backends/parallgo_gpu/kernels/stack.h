// The totals of the whole subtrees before a thread's position, largest first.

typedef struct {
    Element *totals;
    int depth;
} Stack;

// One subtree for each bit of an index. The array stands apart so that `depth` is a register.
#define DEEPEST 48
#define NEW_STACK(name) Element name##_totals[DEEPEST]; Stack name = {name##_totals, 0}

// Adds a subtree, which joins one on the stack for each trailing 1 bit of `siblings`.
DEVICE void push(const Args *a, Stack *stack, Element total, i64 siblings) {
    for (; siblings & 1; siblings >>= 1) total = combine(a, stack->totals[--stack->depth], total);
    stack->totals[stack->depth++] = total;
}

// The balanced tree over everything on the stack and then `last`.
DEVICE Element total_with(const Args *a, const Stack *stack, Element last) {
    for (int level = stack->depth; level--;) last = combine(a, stack->totals[level], last);
    return last;
}

// The end of the next subtree on the way from `covered` to `position`.
DEVICE i64 next_covered(i64 covered, i64 position) {
    return covered + ((i64)1 << (63 - leading_zeros(position - covered)));
}

DEVICE void push_earlier_parts(const Args *a, Stack *stack, Part p) {
    for (i64 covered = 0; covered < p.part;) {
        covered = next_covered(covered, p.part);
        push(a, stack, *node(a, p.row, covered - 1, p.column), 0);
    }
}

// Scans the run that follows the stack, and gives the run's own total.
DEVICE Element scan_after(const Args *a, const Stack *stack, Element *x) {
#if PREFIX_SUM
    run_sums(a, x);
    const Element total = x[WIDTH - 1];
    for (int level = stack->depth; level--;) add_on_left(a, stack->totals[level], x);
#else
    const Element total = run_total(a, x, WIDTH);
    Prefix prefix = {x[0], false};
    for (int level = 0; level < stack->depth; level++)
        prefix = extended(a, prefix, stack->totals[level]);
    run_scan(a, prefix, x);
#endif
    return total;
}
