// Subgroups of up to 32 threads, emulated in local memory for a radix sort.

#define SUBGROUP_SIZE (THREADS < 32 ? THREADS : 32)
#define LANE (THREAD % SUBGROUP_SIZE)

typedef i64 Sums[THREADS];

DEVICE void subgroup_barrier(void) { BARRIER(); }

DEVICE void clear_peers(LOCAL u32 *peers) {
    UNROLLED(k, DIGITS / SUBGROUP_SIZE) peers[k * SUBGROUP_SIZE + LANE] = 0;
}

// The mask of the lanes that have this digit. A barrier must separate two calls.
DEVICE u32 match_any(const Args *a, LOCAL u32 *peers, int digit) {
    ATOMIC_OR(peers + digit, 1U << LANE);
    subgroup_barrier();
    const u32 matches = peers[digit];
    subgroup_barrier();
    if (matches >> LANE == 1) peers[digit] = 0;
    return matches;
}

DEVICE int digit_exclusive_sum(LOCAL i64 *sums, int own) { return group_exclusive_sum(sums, own); }
