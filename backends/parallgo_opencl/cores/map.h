// Map: a work-item takes one part.

KERNEL(map) {
    UNPACK_ARGS;
    const i64 first = GROUP * PART_LENGTH;
    const i64 stop = min64(first + PART_LENGTH, LENGTH);
    const bool nontemporal = is_nontemporal(a, first);
    for (i64 index = first; index < stop; index += PACK) {
        const int count = min64(PACK, stop - index);
        store_pack(a, index, load_pack(a, index, count), count, nontemporal);
    }
    store_fence(nontemporal);
}
