// Moves a part of every plane to the places of its digits.

#define EACH_OWN(digit) \
    for (int digit = THREAD * (DIGITS / THREADS); digit < (THREAD + 1) * (DIGITS / THREADS); digit++)

// Where the part's first element with each digit goes.
DEVICE void find_places(const Args *a, LOCAL i64 *next, LOCAL i64 *sums) {
    const i64 parts = parts_per_line(a);
    i64 own = 0;
    EACH_OWN(digit) own += counts_of(a, digit)[parts];
    i64 before = sum_before(sums, own);
    EACH_OWN(digit) {
        next[digit] = before + counts_of(a, digit)[GROUP];
        before += counts_of(a, digit)[parts];
    }
}

#if THREADS == 1

KERNEL(move) {
    BEGIN;
    SHARED i64 next[DIGITS], sums[1];
    find_places(a, next, sums);
    const Part p = part_numbered(a, GROUP, 1);
    for (i64 index = p.first; index < p.first + p.count; index++) {
        const i64 place = next[bin_of(a, load(a, index))]++;
#define MOVE(from, to, type) a->to[place] = a->from[index];
        EACH_PLANE(MOVE)
    }
}

#else

// A tile is sorted in local memory first, so that neighbouring threads write neighbouring places.
// Each team has a stretch of it, and takes one element for each member at a time.
#define TEAM (THREADS < 32 ? THREADS : 32)
#define TEAMS (THREADS / TEAM)
#define MEMBER (THREAD % TEAM)
#define HELD(r) (THREAD / TEAM * TEAM * RUNS + r * TEAM + MEMBER)
#if 2 * TEAMS * DIGITS * 4 > STAGED_BYTES || THREADS > DIGITS
#error "the teams' counts do not fit the stage"
#endif

DEVICE void team_barrier(void) {
#if HAS_WARPS
    asm volatile("bar.warp.sync -1;" ::: "memory");
#else
    BARRIER();
#endif
}

// How many of the team's earlier elements have this digit. `peers` is zeros, before and after.
DEVICE int count_earlier(LOCAL u32 *peers, LOCAL u32 *seen, int digit) {
    ATOMIC_OR(peers + digit, 1U << MEMBER);
    team_barrier();
    const u32 alike = peers[digit], earlier = seen[digit] + ones(alike & ((1U << MEMBER) - 1));
    team_barrier();
    if (alike >> MEMBER == 1) {
        peers[digit] = 0;
        seen[digit] = earlier + 1;
    }
    team_barrier();
    return earlier;
}

KERNEL(move) {
    BEGIN;
    // First each team's `peers` and `seen`, and then one plane of the tile after another.
    SHARED u64 stage[STAGED_BYTES / 8];
    SHARED i64 next[DIGITS], shifts[DIGITS], sums[THREADS];
    SHARED u8 sorted_digits[TILE];
    LOCAL u32 *peers = (LOCAL u32 *)stage, *seen = peers + TEAMS * DIGITS;
    const int row = THREAD / TEAM * DIGITS;
    const Part p = part_numbered(a, GROUP, 1);
    find_places(a, next, sums);
    for (i64 first = p.first; first < p.first + p.count; first += TILE) {
        const int count = least(TILE, p.first + p.count - first);
        SHARED_OUT(k, 2 * TEAMS * DIGITS) peers[k] = 0;
        // What fills the last tile is last, and has the last digit, so it stays at the end.
        int digits[RUNS], places[RUNS];
        UNROLLED(r, RUNS)
            digits[r] = HELD(r) < count ? bin_of(a, load(a, first + HELD(r))) : DIGITS - 1;
        BARRIER();
        UNROLLED(r, RUNS) places[r] = count_earlier(peers + row, seen + row, digits[r]);
        BARRIER();

        int own = 0;
        EACH_OWN(digit) UNROLLED(team, TEAMS) own += seen[team * DIGITS + digit];
        int before = sum_before(sums, own);
        EACH_OWN(digit) {
            shifts[digit] = next[digit] - before;
            UNROLLED(team, TEAMS) {
                const int in_team = seen[team * DIGITS + digit];
                seen[team * DIGITS + digit] = before;
                before += in_team;
            }
            next[digit] = shifts[digit] + before;
        }
        BARRIER();
        UNROLLED(r, RUNS) {
            places[r] += seen[row + digits[r]];
            sorted_digits[places[r]] = digits[r];
        }
        BARRIER();

#define MOVE(from, to, type) \
        UNROLLED(r, RUNS) if (HELD(r) < count) \
            ((LOCAL type *)stage)[places[r]] = a->from[first + HELD(r)]; \
        BARRIER(); \
        SHARED_OUT(k, count) a->to[shifts[sorted_digits[k]] + k] = ((LOCAL type *)stage)[k]; \
        BARRIER();
        EACH_PLANE(MOVE)
    }
}

#endif
