"""`lazy`: a transform that is computed where it is read."""

from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np

from parallgo.algorithms.arguments import IDENTITY, mapped
from parallgo.base import trees
from parallgo.device import inputs as adoption
from parallgo.dispatch import labels
from parallgo.dispatch.run import run
from parallgo.frontend.capture import LastingOperands
from parallgo.frontend.stages import composed
from parallgo.lowering.expression import Input, types_of
from parallgo.planning.algorithm import Described, Streaming, algorithm
from parallgo.planning.call import Call
from parallgo.planning.lazy import Description, Lazy, Step
from parallgo.planning.operands import Composite

MOST_FUNCTIONS = MOST_INPUTS = 256


def lazy(f: Callable[..., Any], *inputs: Any) -> Lazy:
    """`transform(f, *inputs)`, computed by whichever call reads it, and never stored.

    It is a view: it fixes which arrays and numbers `f` uses, and reads the arrays at each use.

    Examples:
        >>> pg.argmin(pg.lazy(lambda v: abs(v - 3.5), [1, 5, 4, 9]))
        np.int64(2)
    """
    given = mapped(f, inputs, LastingOperands)
    steps: dict[Step, None] = {}
    arguments = tuple(_argument(each, steps) for each in inputs)
    steps[own := Step(given.function, arguments, tuple(given.operands[given.count :]))] = None
    if len(steps) > MOST_FUNCTIONS:
        raise ValueError(f"a Lazy has at most {MOST_FUNCTIONS} functions; store a part with copy")
    # The result is read once more, which gives Python's numbers the types that they are stored as.
    function, arrays, captured = composed([*steps, Step(IDENTITY, (own,), ())])
    if len(arrays) > MOST_INPUTS:
        raise ValueError(f"a Lazy has at most {MOST_INPUTS} inputs in all; store a part with copy")
    operand = Composite(function, len(arrays), [*arrays, *captured])
    return Lazy(operand, tuple(steps), described(operand))


def described(x: Any) -> Description:
    """What any input is. It raises what reading the input would, for its types and shapes."""
    return run(_describe, (), [None, x], "auto")  # type: ignore[no-any-return]


def unzipped(x: Any) -> Any:
    """A `Lazy` of tuples as a tuple of them. Any other input stays as it is."""
    if isinstance(x, tuple) and any(isinstance(each, Lazy | tuple) for each in x):
        return trees.like(x, map(unzipped, x))
    if type(x) is not Lazy or not isinstance(x.dtype, tuple):
        return x
    return trees.like(x.dtype, (unzipped(lazy(itemgetter(k), x)) for k in range(len(x.dtype))))


def _argument(given: Any, steps: dict[Step, None]) -> Any:
    """An input as a step holds it. A list is copied, and the steps of a `Lazy` join `steps`."""
    if type(given) is Lazy:
        steps.update(dict.fromkeys(given._steps))
        return given._steps[-1]
    if adoption.is_zipped(given):
        return trees.like(given, [_argument(each, steps) for each in given])
    if isinstance(given, adoption.CONTAINERS):
        labels.require_equal_rows(given)
        return np.array(adoption.adopted(given))
    return given


@algorithm(Streaming.ALWAYS, dask=Described())
def _describe(call: Call, x: Input) -> None:
    call.results.returned = Description(call.shape(x), types_of(x), call.is_on_host)
    # Nothing is read, so nothing is uploaded.
    call.builder.preparations.clear()
