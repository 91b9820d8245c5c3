"""`lazy`: a transform that is computed where it is read."""

from collections.abc import Callable
from functools import lru_cache
from operator import itemgetter
from typing import Any

import numpy as np

from parallgo.algorithms.arguments import IDENTITY, mapped
from parallgo.base import trees
from parallgo.device.inputs import CONTAINERS, adopted, is_zipped
from parallgo.dispatch import labels
from parallgo.dispatch.adoption import PLAIN
from parallgo.dispatch.run import run
from parallgo.frontend.capture import LastingOperands, Signature
from parallgo.frontend.stages import composed
from parallgo.lowering.expression import Input, types_of
from parallgo.planning.algorithm import Described, Streaming, algorithm
from parallgo.planning.call import Call
from parallgo.planning.lazy import Description, Lazy, LazyStep
from parallgo.planning.operands import Composite

# The most functions, and the most inputs.
MOST_PARTS = 256


def lazy(f: Callable[..., Any], *inputs: Any) -> Lazy:
    """`transform(f, *inputs)`, computed by whichever call reads it, and never stored.

    It is a view: it fixes which arrays and numbers `f` uses, and reads the arrays at each use.

    Examples:
        >>> pg.argmin(pg.lazy(lambda v: abs(v - 3.5), [1, 5, 4, 9]))
        np.int64(2)
    """
    operand = mapped(f, inputs, LastingOperands)
    captured = tuple(operand.operands[operand.count :])
    if PLAIN.issuperset(map(type, inputs)):
        steps: tuple[LazyStep, ...] = (LazyStep(operand.function, inputs, captured),)
        operand.function = _alone(operand.function, operand.count)
        return Lazy(operand, steps, described(operand))
    earlier: dict[LazyStep, None] = {}
    arguments = tuple(_argument(each, earlier) for each in inputs)
    steps = (*earlier, LazyStep(operand.function, arguments, captured))
    function, arrays, captured = _stored(steps)
    for what, count in (("functions", len(steps)), ("inputs", len(arrays))):
        if count > MOST_PARTS:
            raise ValueError(
                f"a Lazy has at most {MOST_PARTS} {what}; store a part of it with copy"
            )
    operand = Composite(function, len(arrays), [*arrays, *captured])
    return Lazy(operand, steps, described(operand))


def _stored(steps: tuple[LazyStep, ...]) -> tuple[Signature, tuple[Any, ...], tuple[Any, ...]]:
    """Reads the last result once more, which gives Python's numbers their stored types."""
    return composed([*steps, LazyStep(IDENTITY, steps[-1:], ())])


@lru_cache(maxsize=1024)
def _alone(function: Signature, count: int) -> Signature:
    """The same, for one function of so many plain inputs."""
    return _stored((LazyStep(function, (None,) * count, ()),))[0]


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


def _argument(given: Any, steps: dict[LazyStep, None]) -> Any:
    """An input as a step holds it. A list is copied, and the steps of a `Lazy` join `steps`."""
    if type(given) is Lazy:
        steps.update(dict.fromkeys(given._steps))
        return given._steps[-1]
    if is_zipped(given):
        return trees.like(given, [_argument(each, steps) for each in given])
    if isinstance(given, CONTAINERS):
        labels.require_equal_rows(given)
        return np.array(adopted(given))
    return given


@algorithm(Streaming.ALWAYS, dask=Described())
def _describe(call: Call, x: Input) -> None:
    call.results.returned = Description(call.shape(x), types_of(x), call.is_on_host)
    # Nothing is read, so nothing is uploaded.
    call.builder.preparations.clear()
