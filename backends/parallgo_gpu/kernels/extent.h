// What a launch covers, and single elements in and out. Every program starts with this.
//
// The data is rows x length x columns, and a line is what runs along its middle axis. Lines are
// cut into parts of `segment` elements, a power of two, so that each part is a whole subtree.
// `span` is each kernel's own number, and `tag` marks the scratch words of a launch.

#define UNROLLED(k, count) _Pragma("unroll") for (int k = 0; k < (count); k++)
#define BEGIN const Args args = ARGUMENTS, *a = &args
#define WIDTH (1 << LOG_WIDTH)
#define RUNS (1 << LOG_RUNS)
#define THREADS (1 << LOG_THREADS)
#define TILE (THREADS * RUNS * WIDTH)
#define SHARED_OUT(k, count) for (int k = THREAD; k < (count); k += THREADS)
#define ITEM ((i64)GROUP * THREADS + THREAD)

DEVICE i64 least(i64 x, i64 y) { return x < y ? x : y; }

DEVICE i64 parts_per_line(const Args *a) {
    return ((a->record.length - 1) >> (63 - leading_zeros(a->record.segment))) + 1;
}

typedef struct {
    i64 row, part, column;
    i64 first;  // The index of its first element.
    i64 count;
} Part;

// Parts are numbered with the column running fastest, and then along the line.
DEVICE Part part_numbered(const Args *a, u64 number, u64 columns) {
    const u64 parts = parts_per_line(a), slab = columns == 1 ? number : number / columns;
    Part p;
    p.column = number - slab * columns;
    p.row = parts == 1 ? slab : slab / parts;
    p.part = slab - p.row * parts;
    p.first = (p.row * a->record.length + p.part * a->record.segment) * columns + p.column;
    p.count = least(a->record.segment, a->record.length - p.part * a->record.segment);
    return p;
}

DEVICE Inputs fetch(const Args *a, i64 index) {
    Inputs in = {0};
#define FETCH(name, type, step) in.name = a->name[step * index];
    EACH_INPUT(FETCH)
    return in;
}

DEVICE Element load(const Args *a, i64 index) { return element_of(a, index, fetch(a, index)); }

DEVICE void put(const Args *a, i64 index, Outputs out) {
#define PUT(name, type, step) a->name[step * index] = out.name;
    EACH_OUTPUT(PUT)
}

DEVICE void store(const Args *a, i64 index, Element x) { put(a, index, outputs_of(a, index, x)); }
