"""Python's negative indices in scalar code, where a branch is far cheaper than the selects.

The usual index costs one comparison, since LLVM threads the test of its range through the branch.
"""

from typing import NamedTuple

from llvmlite import ir

from parallgo.base.dtypes import INT64
from parallgo.ir.graph import Node
from parallgo.ir.ops import Op
from parallgo_cpu.memory import I1, I32, Memory, Value, Variable


class WrappedIndex(NamedTuple):
    value: Value
    length: Value
    # `length <= value`, as unsigned numbers.
    is_outside: Value


def length_added_by(select: Node) -> Node | None:
    """The length, if this is `index + length if index < 0 else index`."""
    test, yes, index = select.args
    if test.op is Op.LT and yes.op is Op.ADD and test.args[0] is yes.args[0] is index:
        is_zero = test.args[1].op is Op.CONST and not test.args[1].literal
        return yes.args[1] if is_zero and index.dtype == INT64 else None
    return None


def wrapped(memory: Memory, index: Value, length: Value) -> WrappedIndex:
    builder, zero = memory.builder, index.type(None)
    results = Variable(memory, [index, memory.splat(I1(0), 1)])
    # A user's function may have this form too, with a length that is negative.
    limit = builder.select(builder.icmp_signed("<", length, zero), zero, length)
    is_unusual = builder.extract_element(builder.icmp_unsigned(">=", index, limit), I32(0))
    with builder.if_then(is_unusual, likely=False):
        # This keeps LLVM from turning the branch into selects again.
        builder.asm(ir.FunctionType(ir.VoidType(), []), "", "", [], side_effect=True)
        is_negative = builder.icmp_signed("<", index, zero)
        moved = builder.select(is_negative, builder.add(index, length), index)
        results.set(moved, builder.icmp_unsigned(">=", moved, length))
    value, is_outside = results.values
    return WrappedIndex(value, length, is_outside)


def is_at_least(memory: Memory, index: WrappedIndex, bound: Value) -> Value:
    """As unsigned numbers. Only LLVM can tell whether a loop's `bound` is the index's length."""
    builder = memory.builder
    is_length = builder.icmp_unsigned("==", bound, index.length)
    return builder.select(
        is_length, index.is_outside, builder.icmp_unsigned(">=", index.value, bound)
    )
