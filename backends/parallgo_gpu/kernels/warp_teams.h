// As teams.h, for NVIDIA's warps, which vote.

#define TEAM 32
#define MEMBER LANE

typedef int Sums[WARPS];

DEVICE void team_barrier(void) { warp_barrier(); }

DEVICE void clear_peers(LOCAL u32 *peers) {}

DEVICE u32 members_with(const Args *a, LOCAL u32 *peers, int digit) {
    // It inverts by multiplying, since the unit for logic is the busiest. The compiler must not
    // know that this is -1.
    const int minus_one = -a->record.rows;
    u32 alike[DIGIT_BITS];
    UNROLLED(bit, DIGIT_BITS) asm volatile(
        "{.reg .pred p; and.b32 %0, %1, %2; setp.ne.u32 p, %0, 0;"
        " vote.sync.ballot.b32 %0, p, -1; @!p mad.lo.s32 %0, %0, %3, %3;}"
        : "=&r"(alike[bit]) : "r"(digit), "r"(1 << bit), "r"(minus_one));
    u32 in_all = alike[0] & alike[1];
    UNROLLED(k, DIGIT_BITS / 2 - 1) asm("lop3.b32 %0, %0, %1, %2, 0x80;"
                                        : "+r"(in_all) : "r"(alike[2 * k + 2]), "r"(alike[2 * k + 3]));
    return in_all;
}

// Only for the threads that own digits.
DEVICE int digits_before(LOCAL int *sums, int own) {
    int sum = lanes_sum(own);
    if (LANE == 31) sums[WARP] = sum;
    BARRIER();
    UNROLLED(w, DIGITS / SHARE / 32 - 1) if (w < WARP) sum += sums[w];
    return sum - own;
}
