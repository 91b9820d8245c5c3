// The functions of subgroups.h on NVIDIA's warps, with ballots.

#define SUBGROUP_SIZE 32

typedef int Sums[WARPS];

DEVICE void subgroup_barrier(void) { warp_barrier(); }

DEVICE void clear_peers(LOCAL u32 *peers) {}

DEVICE u32 match_any(const Args *a, LOCAL u32 *peers, int digit) {
    // A ballot is inverted by a multiply-add (~x = -x - 1), since the logic unit is the busiest.
    // COLUMNS is 1 in a sort, which the compiler cannot know.
    const int minus_one = -COLUMNS;
    u32 ballots[DIGIT_BITS];
    UNROLLED(bit, DIGIT_BITS) asm volatile(
        "{.reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0;"
        " vote.sync.ballot.b32 %0, p, -1; @!p mad.lo.s32 %0, %0, %3, %3;}"
        : "=&r"(ballots[bit]) : "r"(digit), "r"(1 << bit), "r"(minus_one));
    u32 matches = ballots[0] & ballots[1];
    UNROLLED(k, DIGIT_BITS / 2 - 1) asm(
        "lop3.b32 %0, %0, %1, %2, 0x80;"
        : "+r"(matches) : "r"(ballots[2 * k + 2]), "r"(ballots[2 * k + 3]));
    return matches;
}

// The result is valid only in threads that own digits.
DEVICE int digit_exclusive_sum(LOCAL int *sums, int own) {
    int sum = warp_inclusive_sum(own);
    if (LANE == 31) sums[WARP] = sum;
    BARRIER();
    UNROLLED(w, DIGITS / DIGITS_PER_THREAD / 32 - 1) if (w < WARP) sum += sums[w];
    return sum - own;
}
