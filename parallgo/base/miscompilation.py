"""Finds the machine code that a known fault of LLVM may have made wrong.

Up to LLVM 22, a masked `vpternlog` of AVX-512 with a constant operand can get the wrong truth table
(llvm/llvm-project#157929). It comes from a bit merge or `copysign` in one branch of a condition.
LLVM does not form that instruction when its code generator does not optimise.
"""

import re
from collections.abc import Callable


def _byte(test: Callable[[int], bool]) -> bytes:
    return b"[%b]" % re.escape(bytes(b for b in range(256) if test(b)))


_MASKED_VPTERNLOG = re.compile(
    b"\x62"  # the EVEX prefix
    + _byte(lambda b: b & 0x07 == 3)  # the opcode map 0F3A
    + _byte(lambda b: b & 0x03 == 1)  # the implied prefix 66
    + _byte(lambda b: b & 0x87 in range(1, 8))  # a mask register, which merges and does not zero
    + b"\x25"
)


def may_be_miscompiled(binary: bytes) -> bool:
    """Other bytes rarely look like the instruction, and that only costs speed."""
    return _MASKED_VPTERNLOG.search(binary) is not None
