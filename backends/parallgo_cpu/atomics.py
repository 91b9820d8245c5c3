"""The drivers' intrinsics for atomics, raw memory and calls. Each address and value is an int64."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from parallgo_cpu.driver_compiler import WORD, intrinsic


def _word(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, WORD.as_pointer())


@intrinsic
def load(builder: Any, address: Any) -> Any:
    return builder.load_atomic(_word(builder, address), "seq_cst", 8)


@intrinsic
def store(builder: Any, address: Any, value: Any) -> None:
    """Ordered after earlier writes, but unlike `exchange` not before later reads."""
    builder.store_atomic(value, _word(builder, address), "release", 8)


@intrinsic
def read(builder: Any, address: Any) -> Any:
    """Unordered, for words that no other thread is writing. On Arm, `load` waits for `store`."""
    return builder.load(_word(builder, address))


@intrinsic
def write(builder: Any, address: Any, value: Any) -> None:
    """Unordered, for words that are this thread's alone."""
    builder.store(value, _word(builder, address))


@intrinsic
def exchange(builder: Any, address: Any, value: Any) -> Any:
    return builder.atomic_rmw("xchg", _word(builder, address), value, "seq_cst")


@intrinsic
def fetch_add(builder: Any, address: Any, value: Any) -> Any:
    return builder.atomic_rmw("add", _word(builder, address), value, "seq_cst")


@intrinsic
def call(builder: Any, function: Any, arguments: Any) -> None:
    """Calls the C function at an address with a tuple of integers, and drops its result."""
    words = cgutils.unpack_tuple(builder, arguments)
    kind = ir.FunctionType(ir.VoidType(), [WORD] * len(words))
    builder.call(builder.inttoptr(function, kind.as_pointer()), words)


@intrinsic
def reserve(builder: Any, words: Any) -> Any:
    """The address of a constant number of words on the calling function's stack."""
    return builder.ptrtoint(cgutils.alloca_once(builder, WORD, words.constant), WORD)


@intrinsic
def bit_length(builder: Any, word: Any) -> Any:
    return builder.sub(WORD(64), builder.ctlz(word, cgutils.false_bit))
