// A thread's stack of the totals of the whole subtrees before its position, largest first.

typedef struct {
    Element *totals;
    int depth;
} Stack;

// One subtree for each bit of an index. With KEEPS_FOLDS, a second half holds their running fold.
#define MOST_DEPTH 40
#define KEEPS_FOLDS (SCAN && !PREFIX_SUM)
#define STACK_SIZE (MOST_DEPTH << KEEPS_FOLDS)
// The array is outside the struct so that `depth` can be a register.
#define NEW_STACK(name) Element name##_totals[STACK_SIZE]; Stack name = {name##_totals, 0}

// Pushes a subtree, after combining it with the top one for each trailing 1 bit of `siblings`.
DEVICE void push(const Args *a, Stack *stack, Element total, i64 siblings) {
    if (EXACT) siblings = stack->depth;
    for (; siblings & 1; siblings >>= 1) total = combine(a, stack->totals[--stack->depth], total);
    Element *top = stack->totals + stack->depth;
#if KEEPS_FOLDS
    top[MOST_DEPTH] = stack->depth ? combine(a, top[MOST_DEPTH - 1], total) : total;
#endif
    *top = total;
    stack->depth++;
}

// The balanced tree over everything on the stack and then `last`.
DEVICE Element total_with(const Args *a, const Stack *stack, Element last) {
    for (int level = stack->depth; level--;) last = combine(a, stack->totals[level], last);
    return last;
}

#if SCAN

// The end of the largest subtree that starts at `covered` and ends by `position`.
DEVICE i64 next_covered(i64 covered, i64 position) {
    return covered + ((i64)1 << LOG2(position - covered));
}

DEVICE void push_earlier_parts(const Args *a, Stack *stack, Part p) {
#if CARRIES
    push(a, stack, carry(a), 0);
#endif
    for (i64 covered = 0; covered < p.part;) {
        covered = next_covered(covered, p.part);
        push(a, stack, EARLIER_PART(a, p, covered - 1), 0);
    }
}

#if PREFIX_SUM

// Scans the run that follows the stack's subtrees, and returns the run's own total.
DEVICE Element scan_after(const Args *a, const Stack *stack, Element *x) {
    run_prefix_sum(a, x);
    const Element total = x[WIDTH - 1];
    for (int level = stack->depth; level--;) add_on_left(a, stack->totals[level], x);
    return total;
}

#else

DEVICE Prefix folded(const Stack *stack, Element any) {
    const Prefix prefix = {stack->depth ? stack->totals[MOST_DEPTH + stack->depth - 1] : any,
                           stack->depth > 0};
    return prefix;
}

DEVICE Element scan_after(const Args *a, const Stack *stack, Element *x) {
    const Element total = run_total(a, x, WIDTH);
    run_scan(a, folded(stack, x[0]), x);
    return total;
}

#endif
#endif
