// Teams of up to 32 threads, through local memory.

#define TEAM (THREADS < 32 ? THREADS : 32)
#define MEMBER (THREAD % TEAM)

typedef i64 Sums[THREADS];

DEVICE void team_barrier(void) { BARRIER(); }

DEVICE void clear_peers(LOCAL u32 *peers) { UNROLLED(k, DIGITS / TEAM) peers[k * TEAM + MEMBER] = 0; }

// A bit for each member that has this digit. The team meets at a barrier between two calls.
DEVICE u32 members_with(const Args *a, LOCAL u32 *peers, int digit) {
    ATOMIC_OR(peers + digit, 1U << MEMBER);
    team_barrier();
    const u32 alike = peers[digit];
    team_barrier();
    if (alike >> MEMBER == 1) peers[digit] = 0;
    return alike;
}

DEVICE int digits_before(LOCAL i64 *sums, int own) { return sum_before(sums, own); }
