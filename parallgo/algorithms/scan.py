"""`scan`: every prefix of the elements combined."""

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


def scan(
    x: Any,
    op: Operator = "sum",
    *,
    exclusive: bool = False,
    reverse: bool = False,
    init: Any = None,
    axis: int | None = None,
    dtype: DTypeLike | None = None,
    out: Any = None,
    backend: BackendName = None,
) -> Any:
    """The running totals of `x` under the associative `op`, each combined with `init`.

    An `exclusive` scan moves them one place on, and starts with `init` or the identity. With
    `reverse`, they run from the last element to the first.
    """
    operands = [out, init, x]
    dtype = None if dtype is None else np.dtype(dtype)
    options = (describe(op, operands), dtype, axis, exclusive, reverse)
    return run(_plan, options, operands, backend, INIT)


def _plan(call: Call, options: tuple[Signature, DType | None, Any, bool, bool]) -> None:
    op, dtype, axis, exclusive, reverse = options
    init, x, *captured = call.operands
    folded = fold("scan", op, dtype, x, init, tuple(captured))
    if exclusive and not folded.nothing:
        raise ValueError("an exclusive scan with your own function needs init to start with")
    shape, reads, starts = whole_input(call, x, init, axis)
    length = math.prod(shape)
    writes = call.results((length,), folded.formula.dtypes)
    if not length:
        return
    if reverse:
        reads, writes = [view.flipped() for view in reads], [view.flipped() for view in writes]
    reads += starts
    if exclusive and folded.nothing:
        # A prefix does not depend on what follows it, so the last element can be left out.
        rest = [view.sliced(0, 1, length) for view in writes]
        call.launch(folded.formula, flat(length - 1), reads, rest)
        call.launch(folded.nothing, flat(1), starts, [view.sliced(0, 0, 1) for view in writes])
    else:
        call.launch(folded.formula, flat(length), reads, writes)
