"""Two reduces that need not combine every element: a count, and a search for the least key."""

import numpy as np

from parallgo.base.dtypes import BOOL
from parallgo.ir.kernel import Kernel
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Order
from parallgo_cpu import trees
from parallgo_cpu.memory import I64, Lanes, Value, Variable, memory_type, suffix
from parallgo_cpu.routine import PACK, Routine
from parallgo_cpu.trees import Stack

_MASK_BITS = 64
_BLOCKS_AHEAD = 32
# A larger graph is evaluated on packs, since wider vectors would only slow compiling.
_MOST_OPERATIONS = 80


def is_count(kernel: Kernel) -> bool:
    """Whether it adds up one bool for each element."""
    if kernel.fold.order is not Order.FREE or len(kernel.load) != 1:
        return False
    (load,), (combine,) = kernel.load, kernel.fold.combine
    is_sum = combine.op is Op.ADD and {arg.literal for arg in combine.args} == {0, 1}
    is_light = kernel.operations <= _MOST_OPERATIONS // 2
    return is_light and is_sum and load.op is Op.CAST and load.args[0].dtype == BOOL


def count_hits(r: Routine, position: Variable, stop: Value, stack: Stack) -> None:
    """Counts whole blocks by the bits of a mask, so that no bool is widened."""
    builder, total = r.builder, r.variable(I64(0))
    with r.blocks(position, stop, _MASK_BITS) as index:
        r.prefetch(r.plus(index, _BLOCKS_AHEAD * _MASK_BITS), _MASK_BITS, level=1)
        (are_hits,) = r.evaluate(r.kernel.load[0].args, Lanes(_MASK_BITS, index), [])
        total.set(builder.add(total.value, builder.ctpop(builder.bitcast(are_hits, I64))))
    stack.push([r.splat(builder.trunc(total.value, memory_type(r.kernel.members[0])), 1)], I64(0))


def stretch_with_least_key(r: Routine, start: Value, count: Value) -> tuple[Value, Value]:
    """The start and length of the first short stretch that has the least key, and so the total."""
    builder, (key,) = r.builder, r.kernel.fold.key
    width = PACK if r.kernel.operations > _MOST_OPERATIONS else 128 // key.dtype.itemsize
    stretch, name = max(4 * width, 256), f"{'s' if key.dtype.kind == 'i' else 'u'}min"
    compare = builder.icmp_signed if key.dtype.kind == "i" else builder.icmp_unsigned
    largest = memory_type(key.dtype)(int(np.iinfo(key.dtype).max))
    best, position, stop = r.variable(start, largest), r.variable(start), builder.add(start, count)
    is_long = builder.icmp_signed(">", count, I64(stretch))
    with builder.if_then(is_long), r.while_below(position, stop):
        # The last stretch overlaps the one before it.
        first = r.least(position.value, r.plus(stop, -stretch))
        lows = r.variable(r.splat(largest, width))
        with r.blocks(r.variable(first), r.plus(first, stretch), width) as index:
            r.prefetch(r.plus(index, _BLOCKS_AHEAD * width), width, level=1)
            (keys,) = r.evaluate([key], Lanes(width), r.load(index, width))
            lows.set(builder.select(compare("<", keys, lows.value), keys, lows.value))
        least = f"llvm.vector.reduce.{name}.{suffix(lows.value.type)}"
        low = r.intrinsic(least, largest.type, lows.value)
        best.set(*trees.chosen(r, compare("<", low, best.values[1]), [first, low], best.values))
        position.set(r.plus(position.value, stretch))
    return best.values[0], r.least(count, I64(stretch))
