"""`shuffle`: one gather, through a permutation that each element computes for itself."""

from typing import Any

from parallgo.algorithms.arguments import Result
from parallgo.algorithms.rows import gathering, is_flat, row_shapes, rows_of, with_writes
from parallgo.base.dtypes import BOOL, INT64, UINT32, UINT64
from parallgo.device.array import Array
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.arithmetic import bits
from parallgo.frontend.library.random_functions import as_uint64
from parallgo.frontend.numerics.random_numbers import WEYL_STEPS, philox
from parallgo.frontend.values import strong
from parallgo.ir.graph import TRUE, Node, least, loop, variable
from parallgo.ir.kernel import flat
from parallgo.lowering.expression import Input, integer_of, types_of
from parallgo.lowering.spec import map_spec
from parallgo.planning.algorithm import Streaming, algorithm
from parallgo.planning.call import Call

# Two rounds divide a pair's bias by about the grid's side, so the side has a least size.
_ROUNDS, _LEAST_SIDE_BITS = 16, 3
# The round keys come from a stream of Philox that a user's own draws will not meet.
_STREAM = int.from_bytes(b"shuffle")


def shuffle(x: Any, seed: Any, *, out: Any = None, backend: BackendName = None) -> Result:
    """`x` in a uniformly random order along its first axis.

    The permutation depends on `seed` and the length alone. `seed` is an integer of 64 bits, or a
    `pg.Array` of no dimensions that holds one.

    Examples:
        >>> pg.shuffle(range(5), 7)
        array([0, 4, 1, 2, 3])
    """
    if type(seed) is not Array:
        seed = as_uint64("seed", seed)
    elif seed.shape or seed.dtype.kind not in "iu":
        raise TypeError(f"seed must be one integer, not {seed.dtype} of shape {seed.shape}")
    return run(_shuffle, (), [out, x, seed], backend)


@algorithm(Streaming.ALWAYS)
def _shuffle(call: Call, x: Input, seed: Input) -> None:
    parts = rows_of(call, "x", x)
    length = parts[0].length
    writes = call.results.declare_each([(length, *row) for row in row_shapes(parts)], types_of(x))
    positions = call.indices(length)
    index = _permuted(call, positions.node(), length, bits(integer_of(seed)))
    reads = call.views(positions) + call.broadcast(seed, (length,))
    if not is_flat(parts):
        # It is computed once for each row.
        order = call.temporary((length,), INT64)
        call.launch(map_spec(strong(index)), flat(length), reads, call.views(order))
        index, reads = order.node(), call.views(order)
    for part, own in with_writes(parts, writes):
        spec, views = gathering(call, part, index, reads, own)
        call.launch(spec, flat(own[0].size), views, own)


def _permuted(call: Call, position: Node, length: int, seed: Node) -> Node:
    """A keyed bijection of `range(length)`: a Feistel network with cycle walking.

    The positions fill a grid that is nearly square. Each round rotates every row, or every column,
    by a hash of its number. A position that lands past the end goes through again. The grid fits
    the length to within one row, so that this is rare. Unlike XOR, rotations also give the odd
    permutations.
    """
    shift = max((length - 1).bit_length() // 2, _LEAST_SIDE_BITS)
    sizes = length, shift, 1 << shift, max(((length - 1) >> shift) + 1, 1 << _LEAST_SIDE_BITS)
    end, places, width, height = (bits(call.number(size).integer()) for size in sizes)
    keys = philox(seed, end, seed.like(_STREAM))

    is_outside, at = variable(BOOL), variable(UINT64)
    column, row = (at & width - 1).cast(UINT32), (at >> places).cast(UINT32)
    for k in range(0, _ROUNDS, 2):
        step = k * WEYL_STEPS[0] % 2**32
        column = _rotated(column, _hashed(row ^ keys[k % 4] + step), width)
        row = _rotated(row, _hashed(column ^ keys[k % 4 + 1] + step), height)
    moved = row.cast(UINT64) << places | column.cast(UINT64)
    # Only a walk that starts inside is sure to end.
    start = least(bits(position), end - 1)
    return loop([is_outside, at], [TRUE, start], [moved >= end, moved])[1].bitcast(INT64)


def _hashed(x: Node) -> Node:
    """The middle of MurmurHash3's finalizer, which mixes the high bits well."""
    x *= 0x85EBCA6B
    return (x ^ x >> 13) * 0xC2B2AE35


def _rotated(x: Node, fraction: Node, size: Node) -> Node:
    """`x` moved on by `fraction / 2**32` of `size`, modulo `size`."""
    size = size.cast(UINT32)
    total = x + (fraction.cast(UINT64) * size.cast(UINT64) >> 32).cast(UINT32)
    return least(total, total - size)
