// Enumeration sort, where all segments are short: an element's place is the number of elements of
// its segment that precede it. A group takes the segments of one slot.

// Items are compared so many at a time. Those of later segments are greater, and so do no harm.
#define STEP 4

// The first element must be marked as a head.
DEVICE int head_of(const LOCAL u32 *heads, int at) {
    int word = at >> 5;
    u32 earlier = heads[word] << (31 - (at & 31));
    while (!earlier) {
        earlier = heads[--word];
        at = 32 * word + 31;
    }
    return at - 31 + LOG2(earlier);
}

DEVICE int place_of(const LOCAL Item *items, int at) {
    const Item own = items[at];
    const int head = own.high >> HEAD_SHIFT;
    int place = head;
    items += head;
    Item next = items[0];
    do {
        UNROLLED(k, STEP) {
            place += is_less(next, own);
            next = *++items;
        }
    } while (next.high >> HEAD_SHIFT == head);
    return place;
}

KERNEL(sort_tiles) {
    UNPACK_ARGS;
    SHARED Item items[TILE + STEP];
    SHARED u32 heads[CEILING(TILE, 32)];
    const Window w = short_window(a, GROUP, GROUP + 1);
    const int count = w.stop - w.start;
    Inputs inputs[WIDTH];
    UNROLLED(r, WIDTH) if (STRIPED(r) < count) inputs[r] = fetch(a, w.start + STRIPED(r));
    GROUP_STRIDED(k, CEILING(TILE, 32)) heads[k] = !k;
    GROUP_STRIDED(k, STEP) items[count + k] = last_item();
    BARRIER();
    mark_heads(a, heads, w);
    BARRIER();
    const int first = within(FIRST_EDGE - w.start, count);
    const int stop = within(LAST_EDGE - w.start, count);
    UNROLLED(r, WIDTH) if (STRIPED(r) < count) {
        const int at = STRIPED(r);
        Item item = item_of(element_of(a, 0, inputs[r]).m0, at);
        // An element outside all segments is a segment of its own.
        item.high |= (u64)(first <= at && at < stop ? head_of(heads, at) : at) << HEAD_SHIFT;
        items[at] = item;
    }
    BARRIER();
    int places[WIDTH];
    UNROLLED(r, WIDTH) if (STRIPED(r) < count) {
        places[r] = place_of(items, STRIPED(r));
#define PUT_KEY(name, type, step) (TARGET_OF(name) + w.start)[places[r]] = inputs[r].name;
        EACH_INPUT(PUT_KEY)
    }
#define MOVE(name, type, step) { \
        type held[WIDTH]; \
        UNROLLED(r, WIDTH) if (STRIPED(r) < count) held[r] = a->name[w.start + STRIPED(r)]; \
        BARRIER(); \
        UNROLLED(r, WIDTH) if (STRIPED(r) < count) TARGET_OF(name)[w.start + places[r]] = held[r]; \
    }
    EACH_PAYLOAD(MOVE)
    BARRIER();
}
