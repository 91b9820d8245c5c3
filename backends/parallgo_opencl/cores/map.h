// Map: a work-item takes a segment.

KERNEL(map) {
    BEGIN;
    const i64 first = GROUP * a->record.segment;
    const i64 stop = least(first + a->record.segment, a->record.length);
    const bool streaming = streams_from(a, first);
    for (i64 index = first; index < stop; index += PACK) {
        const int count = least(PACK, stop - index);
        store_pack(a, index, load_pack(a, index, count), count, streaming);
    }
    end_stream(streaming);
}
