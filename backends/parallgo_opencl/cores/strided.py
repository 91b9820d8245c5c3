"""Reads of strided and broadcast arrays, which find the offset once for a pack."""

from collections.abc import Iterator

from parallgo.ir.kernel import Kernel
from parallgo_gpu.expressions import Statements, memory_type

_READER = """
DEVICE i64 offset_{k}(const Args *a, i64 index) {{
{statements}
    return {offset};
}}

// The indices count up, except that spare lanes may repeat the first.
DEVICE {kind}x16 read_{k}(const Args *a, i64x16 indices) {{
    const i64 index = indices.s0;
{statements}
    global const {kind} *first = a->s{k} + {offset};
    const i64 stride = {stride};
    if (indices.sf == index + PACK - 1 && {left} >= PACK) {{
        if (stride == 1) return *(global unaligned_{kind} *)first;
        if (stride == 0) return ({kind}x16)(*first);
#define STRIDED_LANE(lane, n) first[lane * stride]
        return ({kind}x16)(EACH_LANE(STRIDED_LANE, 0));
    }}
    const union {{ i64x16 all; i64 each[PACK]; }} at = {{indices}};
    union {{ {kind}x16 all; {kind} each[PACK]; }} lanes;
    _Pragma("nounroll") for (int k = 0; k < PACK; k++)
        lanes.each[k] = a->s{k}[offset_{k}(a, at.each[k])];
    return lanes.all;
}}"""


def readers(kernel: Kernel) -> Iterator[str]:
    """A function `read_k` for each strided slot `k` that the kernel reads."""
    for slot in sorted({node.literal for node in kernel.nodes if kernel.is_strided_read(node)}):
        strides, body = kernel.slots[slot].strides, Statements(kernel, [])
        assert strides
        inner = strides.inner[0].stride if strides.inner else strides.outermost
        offset, stride, left = body.evaluate([strides.offset(), inner, strides.left_in_run()])
        kind, statements = memory_type(kernel.slots[slot].dtype), "\n".join(body.lines)
        yield _READER.format(
            k=slot, kind=kind, statements=statements, offset=offset, stride=stride, left=left
        )
