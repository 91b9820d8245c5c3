"""`reduce`: all the elements combined, in the balanced tree."""

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from parallgo.algorithms.fold import INIT, Operator, describe, fold, whole_input
from parallgo.call import Call
from parallgo.dispatch import run
from parallgo.dtypes import DType
from parallgo.kernel import flat
from parallgo.operators.capture import Signature
from parallgo.registry import BackendName


def reduce(
    x: Any,
    op: Operator = "sum",
    *,
    init: Any = None,
    axis: int | tuple[int, ...] | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    backend: BackendName = None,
) -> Any:
    """Combines the elements of `x` with the associative `op`, and `init` with their total."""
    operands = [out, init, x]
    options = (describe(op, operands), None if dtype is None else np.dtype(dtype), axis)
    return run(_plan, options, operands, backend, INIT)


def _plan(call: Call, options: tuple[Signature, DType | None, Any]) -> None:
    op, dtype, axis = options
    init, x, *captured = call.operands
    folded = fold("reduce", op, dtype, x, init, tuple(captured))
    shape, reads, starts = whole_input(call, x, init, axis)
    length = math.prod(shape)
    if not length and not folded.reduces_empty:
        raise ValueError("an empty input cannot be reduced by this operator without init")
    writes = call.results((), folded.formula.dtypes, scalar=True)
    if length:
        call.launch(folded.formula, flat(length), reads + starts, writes)
    elif folded.nothing:
        call.launch(folded.nothing, flat(1), starts, writes)
