"""Reads bytecode into basic blocks. The only module that uses Numba's internals to do so."""

from functools import lru_cache
from types import CellType, CodeType, FunctionType
from typing import Any

from parallgo.errors import OperatorError


@lru_cache(maxsize=256)
def read_blocks(code: CodeType) -> dict[int, list[Any]]:
    """The statements of each block of Numba's untyped form, by label; the first is the entry."""
    from numba.core.compiler import run_frontend
    from numba.core.errors import NumbaError, UnsupportedBytecodeError

    # Captured values come from the signature, so Numba is shown none.
    bare = FunctionType(code, {}, closure=tuple(CellType(None) for _ in code.co_freevars))
    try:
        blocks = run_frontend(bare, emit_dels=True).blocks
    except (NumbaError, UnsupportedBytecodeError, NotImplementedError) as error:
        raise OperatorError(str(error).strip().splitlines()[0]) from None
    return {label: blocks[label].body for label in sorted(blocks)}
