// The totals of a reduce down few columns. A group takes one part of all of them, so that its loads
// are coalesced. In each warp, a column has a team of neighbouring lanes, which take runs by turns.
// With 3 columns, a team has 8 lanes:
//
//                  lanes 0..7: column 0      lanes 8..15: column 1    lanes 16..23: column 2
//   warp 0   x[0]  [0..3] ... [28..31]       the same rows            the same rows
//            x[1]  [32..35] ... [60..63]
//    ...

// A count with which the compiler drops every test for the end of the part.
#define NO_END (1 << 30)

// One level of the balanced tree over a team's lanes, which stand for `unit` elements each. `left`
// elements remain from this lane on.
DEVICE Element team_step(const Args *a, Element x, int level, int unit, int left) {
    const Element right = warp_shuffle(x, LANE ^ 1 << level);
    return LANE % (2 << level) == 0 && unit << level < left ? combine(a, x, right) : x;
}

// The team's first lane gets the total of its RUNS stripes. This lane's first run is at `index`.
DEVICE Element team_total(const Args *a, i64 index, int left, int log_team) {
    const int stripe = WIDTH << log_team, columns = COLUMNS;
#define LEFT(r) (left == NO_END ? NO_END : left - (r) * stripe)
#define AT(r, k) (index + (r) * stripe * columns + (k) * columns)
    Inputs in[RUNS][WIDTH];
    UNROLLED(r, RUNS) UNROLLED(k, WIDTH) if (k < LEFT(r)) in[r][k] = fetch(a, AT(r, k));
    // Without this, the compiler may start a run's loads only once the run before is totalled.
    warp_barrier();
    Element held[RUNS];
    UNROLLED(r, RUNS) {
        Element x[WIDTH] = {0};
        UNROLLED(k, WIDTH) if (k < LEFT(r)) x[k] = element_of(a, AT(r, k), in[r][k]);
        held[r] = run_total(a, x, LEFT(r));
    }
    UNROLLED(level, 4) if (level < log_team)
        UNROLLED(r, RUNS) held[r] = team_step(a, held[r], level, WIDTH, LEFT(r));
    UNROLLED(level, LOG_RUNS) UNROLLED(r, RUNS)
        if (r % (2 << level) == 0 && LEFT(r + (1 << level)) > 0)
            held[r] = combine(a, held[r], held[r + (1 << level)]);
    return *held;
}

KERNEL(totals) {
    UNPACK_ARGS;
    SHARED Element totals[32 * WARPS];
    const Part slab = part_at(a, GROUP, 1);
    const int columns = COLUMNS, count = slab.count, unit = PART_LENGTH >> LOG_WARPS;
    const int log_team = LOG2(unit) - LOG_RUNS - LOG_WIDTH;
    const int team = LANE >> log_team, member = LANE - (team << log_team);
    const int start = WARP * unit + member * WIDTH;
    // Spare teams repeat the last column.
    const i64 index = (slab.first + start) * columns + (team < columns ? team : columns - 1);
    Element total = count == PART_LENGTH ? team_total(a, index, NO_END, log_team)
                                         : team_total(a, index, count - start, log_team);
    if (member == 0) totals[team * WARPS + WARP] = total;
    BARRIER();

    // Now each column has a team with a lane for each warp.
    const int column = THREAD / WARPS, warp = THREAD % WARPS;
    const int left = column < columns ? count - warp * unit : 0;
    if (left > 0) total = totals[THREAD];
    UNROLLED(level, LOG_WARPS) total = team_step(a, total, level, unit, left);
    if (left > 0 && warp == 0) store_total(a, slab.row, slab.part, column, total);
}
