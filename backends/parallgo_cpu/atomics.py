"""Numba intrinsics for atomics, raw memory and calls. Every address and value is an int64."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

_WORD = ir.IntType(64)
intrinsic: Callable[[Any], Callable[..., int]] = extending.intrinsic


def _operation(count: int, emit: Callable[..., Any]) -> tuple[Any, Callable[..., Any]]:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, builder.inttoptr(args[0], _WORD.as_pointer()), *args[1:])

    return types.int64(*[types.int64] * count), generate


@intrinsic
def load(context: Any, address: Any) -> Any:
    return _operation(1, lambda builder, word: builder.load_atomic(word, "seq_cst", 8))


@intrinsic
def store(context: Any, address: Any, value: Any) -> Any:
    """Ordered after earlier writes, but unlike `exchange` not before later reads."""

    def emit(builder: Any, word: Any, stored: Any) -> Any:
        builder.store_atomic(stored, word, "release", 8)
        return stored

    return _operation(2, emit)


@intrinsic
def read(context: Any, address: Any) -> Any:
    """Unordered, for words that no other thread is writing. On Arm, `load` waits for `store`."""
    return _operation(1, lambda builder, word: builder.load(word))


@intrinsic
def write(context: Any, address: Any, value: Any) -> Any:
    """Unordered, for words that are this thread's alone."""

    def emit(builder: Any, word: Any, stored: Any) -> Any:
        builder.store(stored, word)
        return stored

    return _operation(2, emit)


@intrinsic
def exchange(context: Any, address: Any, value: Any) -> Any:
    return _operation(2, lambda builder, *args: builder.atomic_rmw("xchg", *args, "seq_cst"))


@intrinsic
def fetch_add(context: Any, address: Any, value: Any) -> Any:
    return _operation(2, lambda builder, *args: builder.atomic_rmw("add", *args, "seq_cst"))


@intrinsic
def call(context: Any, function: Any, args: Any) -> Any:
    """Calls the C function at an address with a tuple of integers, and drops its result."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        words = [builder.extract_value(values[1], k) for k in range(len(args))]
        kind = ir.FunctionType(ir.VoidType(), [_WORD] * len(args))
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), words)
        return context.get_dummy_value()

    return types.void(types.int64, args), generate


@extending.intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def reserve(context: Any, words: Any) -> Any:
    """The address of a constant number of words on the calling function's stack."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.ptrtoint(cgutils.alloca_once(builder, _WORD, words.literal_value), _WORD)

    return types.int64(words), generate


@intrinsic
def bit_length(context: Any, word: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.sub(_WORD(64), builder.ctlz(values[0], cgutils.false_bit))

    return types.int64(types.int64), generate
