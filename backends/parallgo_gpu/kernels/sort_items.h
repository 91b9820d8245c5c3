// What a group sorts in local memory, in place of the elements.

#define STRIPED(r) (THREAD + r * THREADS)
// With 48, LLVM would join the head and a wide key by a funnel shift, which Oclgrind lacks.
#define HEAD_SHIFT 49

// An item is a number with three fields: the place of its segment's head in the tile, its key, and
// its own place. So no two are equal, and any method is stable.
#if KEY_BYTES > 4
typedef struct { u64 high, low; } Item;
#define IF_WIDE(code) code
#else
typedef struct { u64 high; } Item;
#define IF_WIDE(code)
#endif

DEVICE Item item_of(u64 key, int index) {
#if KEY_BYTES > 4
    const Item item = {key >> 16, (u32)key << 16 | index};
#else
    const Item item = {key << 16 | index};
#endif
    return item;
}

DEVICE Item last_item(void) {
    const Item item = {~(u64)0};
    return item;
}

DEVICE bool is_less(Item x, Item y) {
    IF_WIDE(if (x.high == y.high) return (u32)x.low < (u32)y.low;)
    return x.high < y.high;
}

DEVICE Item either(bool is_first, Item x, Item y) {
    x.high = is_first ? x.high : y.high;
    IF_WIDE(x.low = is_first ? x.low : y.low;)
    return x;
}
