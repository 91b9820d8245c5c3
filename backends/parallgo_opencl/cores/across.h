// Makes the files that follow work on packs of neighbouring columns, as they do on single elements.

DEVICE Pack node_pack(const Args *a, Part p, i64 part) {
    Pack nodes;
    for (int k = 0; k < PACK; k++) {
        const Element x = *node(a, p.row, part, least(p.column + k, a->record.columns - 1));
#define INSERT(m, type, mask) nodes.m[k] = x.m;
        EACH_MEMBER(INSERT)
    }
    return nodes;
}

#undef EARLIER_PART
#define EARLIER_PART node_pack
#define Element Pack
#define combine combine_packs
