"""Integer keys as one small number each, which has their order.

A key's members, less their least values, are the digits of a number in mixed radix.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from parallgo.algorithms.arguments import length_of
from parallgo.base.dtypes import INT64, UINT32, UINT64, DType
from parallgo.device.registry import BackendName
from parallgo.dispatch.run import run
from parallgo.frontend.arithmetic import convert
from parallgo.frontend.capture import direct
from parallgo.frontend.elements import Element, from_nodes, members, stored, with_members
from parallgo.frontend.values import Strong, strong
from parallgo.ir.graph import const, greatest, least, params
from parallgo.ir.kernel import flat
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Reduce
from parallgo.lowering.expression import Input, Mapped, Source, element_of
from parallgo.lowering.spec import KernelSpec
from parallgo.planning.algorithm import Streaming, algorithm
from parallgo.planning.call import Call
from parallgo.planning.operands import Composite

# The count of numbers is rounded up to so many leading bits, so that similar keys share a plan.
_PRECISION = 5
_NAT = np.iinfo(INT64).min


def packing_of(keys: Any, backend: BackendName) -> tuple[int | None, Composite | None]:
    """How many numbers they need, and the operand `spans`. Neither, if they cannot be packed."""
    ends = run(_key_ends, (), [None, keys], backend) or ()
    spans = [(int(low), int(high) - int(low) + 1) for low, high in ends]
    count = math.prod(span for _, span in spans)
    # NaT is the least int64, but is sorted last.
    if not spans or count >= 2**63 or any(low == _NAT for low, _ in spans):
        return None, None
    numbers = [np.uint64(number % 2**64) for pair in spans for number in pair]
    step = 1 << max(count.bit_length() - _PRECISION, 0)
    return count + -count % step, Composite(tuple, len(numbers), numbers)


@algorithm(Streaming.ALWAYS, compares=False)
def _key_ends(call: Call, keys: Input) -> None:
    """The least and the greatest value of each member, if all are integers. Otherwise None."""
    length, nodes = length_of(call, keys=keys), members(element_of(keys))
    if not length or any(node.dtype.kind == "f" for node in nodes):
        return
    nodes = tuple(node.cast(UINT32) if node.dtype.kind == "b" else node for node in nodes)
    load = tuple(node for node in nodes for _ in range(2))
    left, right = (params((node.dtype for node in load), first) for first in (0, len(load)))
    combine = tuple((least, greatest)[k % 2](left[k], right[k]) for k in range(len(load)))
    ends = tuple(from_nodes(left[k : k + 2]) for k in range(0, len(load), 2))
    spec = KernelSpec(Reduce(load, combine), ends)
    writes = call.results.declare((), spec.dtypes, scalar=True)
    call.launch(spec, flat(length), call.views(keys), writes)


def packed(keys: Input, spans: tuple[Source, ...], count: int) -> Mapped:
    """Each key's number. The `spans` are each member's least value, and how many it spans."""
    return Mapped(_PACKING[UINT32 if count <= 2**32 else UINT64], (keys, spans))


def unpacked(numbers: Source, spans: tuple[Source, ...], keys: Input) -> Mapped:
    """The keys that have these numbers."""
    return Mapped(direct(partial(_key_of, element_of(keys))), (numbers, spans))


def _number_of(dtype: DType, key: Any, spans: tuple[Strong, ...]) -> Strong:
    number, words = const(0, dtype), [word.cast(dtype) for word in members(spans)]
    for node, low, span in zip(members(stored(key)), words[::2], words[1::2], strict=True):
        number = number * span + (node.cast(dtype) - low)
    return strong(number)


def _key_of(model: Element, number: Strong, spans: tuple[Strong, ...]) -> Element:
    rest, words, digits = number.node.cast(UINT64), members(spans), []
    for span in words[:1:-2]:
        digits.append(rest.apply(Op.REM, span))
        rest /= span
    each = zip(members(model), words[::2], reversed([*digits, rest]), strict=True)
    return with_members(model, (convert(low + digit, node.dtype) for node, low, digit in each))


_PACKING = {dtype: direct(partial(_number_of, dtype)) for dtype in (UINT32, UINT64)}
