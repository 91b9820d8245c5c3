// Every program starts with this: the launch's extent, and loads and stores of single elements.
//
// The data is ROWS x LENGTH x COLUMNS, and a line runs along the middle axis. Each line is cut into
// parts of PART_LENGTH elements. That is a power of two, so a part is a whole subtree.
// A kernel that uses `params.extra` names it with a macro of its own.

#define ROWS a->params.rows
#define LENGTH a->params.length
#define COLUMNS a->params.columns
#define PART_LENGTH a->params.part_length

#ifndef ENTER_KERNEL
#define ENTER_KERNEL
#endif

#define UNROLLED(k, count) _Pragma("unroll") for (int k = 0; k < (count); k++)
// Every kernel starts with this, before it touches memory.
#define UNPACK_ARGS ENTER_KERNEL; const Args args = ARGUMENTS, *a = &args
#define LOG2(x) (63 - leading_zeros(x))
#define WIDTH (1 << LOG_WIDTH)
#define RUNS (1 << LOG_RUNS)
#define THREADS (1 << LOG_THREADS)
#define TILE (THREADS * RUNS * WIDTH)
#define GROUP_STRIDED(k, count) for (int k = THREAD; k < (count); k += THREADS)
#define GLOBAL_THREAD ((i64)GROUP * THREADS + THREAD)

DEVICE i64 min64(i64 x, i64 y) { return x < y ? x : y; }

DEVICE i64 parts_per_line(const Args *a) { return ((LENGTH - 1) >> LOG2(PART_LENGTH)) + 1; }

typedef struct {
    i64 row, part, column;
    i64 first;  // The index of its first element.
    i64 count;
} Part;

// Parts are numbered with the column running fastest, and then along the line.
DEVICE Part part_at(const Args *a, u64 number, u64 columns) {
    const u64 parts = parts_per_line(a), slab = columns == 1 ? number : number / columns;
    Part p;
    p.column = number - slab * columns;
    p.row = parts == 1 ? slab : slab / parts;
    p.part = slab - p.row * parts;
    p.first = (p.row * LENGTH + p.part * PART_LENGTH) * columns + p.column;
    p.count = min64(PART_LENGTH, LENGTH - p.part * PART_LENGTH);
    return p;
}

DEVICE Inputs fetch(const Args *a, i64 index) {
    Inputs in = {0};
#define FETCH(name, type, step) in.name = a->name[step * index];
    EACH_INPUT(FETCH)
#define FETCH_STRIDED(name, type) in.name = a->name[locate_##name(a, index).offset];
    EACH_STRIDED(FETCH_STRIDED)
    return in;
}

DEVICE Element load(const Args *a, i64 index) { return element_of(a, index, fetch(a, index)); }

DEVICE void put(const Args *a, i64 index, Outputs out) {
#define PUT(name, type, step) a->name[step * index] = out.name;
    EACH_OUTPUT(PUT)
}

DEVICE void store(const Args *a, i64 index, Element x) { put(a, index, outputs_of(a, index, x)); }
