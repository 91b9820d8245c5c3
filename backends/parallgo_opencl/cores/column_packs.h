// Makes the shared files that follow work on packs of neighbouring columns, not single elements.

DEVICE Pack node_pack(const Args *a, Part p, i64 part) {
    Pack nodes;
    for (int k = 0; k < PACK; k++) {
        const Element x = *node(a, p.row, part, min64(p.column + k, COLUMNS - 1));
#define INSERT(m, type, mask) nodes.m[k] = x.m;
        EACH_MEMBER(INSERT)
    }
    return nodes;
}

#undef EARLIER_PART
#define EARLIER_PART node_pack
#define Element Pack
#define combine combine_packs
