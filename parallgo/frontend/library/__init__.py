"""Calls of known functions (built-ins, `math`, NumPy), which have handlers and are not traced."""

import inspect
import operator
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial, reduce
from typing import Any, TypeAlias

import numpy as np

from parallgo.base.errors import OperatorError
from parallgo.frontend import checks, refusals
from parallgo.frontend.host import constant, is_constant
from parallgo.frontend.library import (
    math_functions,
    math_integers,
    numpy_functions,
    python_functions,
    random_functions,
    sequences,
)
from parallgo.frontend.operations import apply_by_name
from parallgo.frontend.refusals import UNSET, Text, described, require_number, usable
from parallgo.ir.graph import FALSE

# Makes calls for a handler: of a function, with its arguments and keywords.
Invoke: TypeAlias = Callable[[Any, Sequence[Any], dict[str, Any]], Any]

_PARSING = (float, np.float16, np.float32, np.float64)
# Where Numba, np.vectorize and functools.cache keep the function that they were given.
_PLAIN_FORMS = ("py_func", "pyfunc", "__wrapped__")
_signature = cache(inspect.signature)


def call(
    function: Any, args: Sequence[Any], keywords: dict[str, Any], invoke: Invoke | None = None
) -> Any:
    """Outside any traced function there is no `invoke`, and only known functions are called."""
    if not callable(usable(function)):
        raise OperatorError(f"{described(function)} cannot be called; is an operator missing?")
    name = getattr(function, "__name__", type(function).__name__)
    if function is not ord:
        args = [usable(_parsed_float(arg) if function in _PARSING else arg) for arg in args]
    if isinstance(function, np.ufunc):
        return _ufunc(function, args, keywords)
    if function in _WITH_INVOKE:
        handler, args = _WITH_INVOKE[function], [invoke or call, *args]
    elif function in python_functions.FOLDS:
        if not args:
            raise OperatorError(f"{name} cannot be called with no arguments; give it a tuple")
        fold = checked_call(name, python_functions.FOLDS[function], args[1:], keywords)
        return _folded(fold, args[0], name)
    elif function in math_functions.OF_TUPLES:
        handler = math_functions.OF_TUPLES[function]
        args = [sequences.as_tuple(arg, f"given to {name}") for arg in args]
    elif function in _HANDLERS:
        handler = _HANDLERS[function]
    elif refusals.draws_at_random(function):
        raise OperatorError(refusals.RANDOM)
    elif plain_form := _plain_form(function):
        raise OperatorError(
            f"the call of {name} is not supported, since a decorator has wrapped it; "
            f"remove the decorator, or capture its {plain_form} and call that"
        )
    else:
        raise OperatorError(
            f"the call of {name} is not supported; use arithmetic, math, NumPy's ufuncs and "
            f"plain Python functions, or compute the value outside and capture it"
        )
    return checked_call(name, handler, args, keywords)


def needs_loop(function: Any, args: Sequence[Any]) -> bool:
    """Whether the call folds a range, a slice or a row whose length is not a constant."""
    is_extreme = (function is min or function is max) and len(args) == 1
    if not (args and (is_extreme or any(function is fold for fold in python_functions.FOLDS))):
        return False
    if isinstance(items := args[0], sequences.CapturedArray):
        # A whole array's total is the same for every element, and belongs outside the function.
        return bool(items.indices)
    return isinstance(items, sequences.LazySequence) and not is_constant(items.length)


def _plain_form(function: Any) -> str | None:
    is_numpys = type(function) is type(np.clip)
    return next((name for name in _PLAIN_FORMS if hasattr(function, name) and not is_numpys), None)


def _parsed_float(value: Any) -> Any:
    if isinstance(value, Text):
        with suppress(ValueError):
            return constant(float(value.text))
    return value


def checked_call(
    name: str, handler: Callable[..., Any], args: Sequence[Any], keywords: dict[str, Any]
) -> Any:
    try:
        _signature(handler).bind(*args, **keywords)
    except TypeError as error:
        raise OperatorError(f"{name} cannot be called with these arguments: {error}") from None
    return handler(*args, **{key: usable(value) for key, value in keywords.items()})


def _ufunc(ufunc: np.ufunc, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if keywords:
        raise OperatorError(
            f"the keyword {next(iter(keywords))} of {ufunc.__name__} is not supported; "
            f"cast the arguments, and choose with if"
        )
    return apply_by_name(ufunc, *(require_number(a, f"given to {ufunc.__name__}") for a in args))


def _extreme(beats: Any, invoke: Invoke, first: Any, /, *others: Any, key: Any = None) -> Any:
    """`min` or `max`: the first item whose key no later one `beats`."""

    def step(state: Any, item: Any) -> Any:
        found, best = state
        keyed = (item if key is None else invoke(key, [item], {}), item)
        winner = keyed if best is UNSET else python_functions.better(beats, found, best, keyed)
        return constant(True), winner

    fold = sequences.ItemFold((constant(False), UNSET), step)
    found, best = _folded(fold, (first, *others) if others else first, "min or max")
    if best is UNSET:
        raise OperatorError("min and max need at least one item")
    checks.raise_if(~python_functions.truth(found), ValueError, "min or max of no items")
    return best[1]


def _folded(fold: sequences.ItemFold, iterable: Any, name: str) -> Any:
    if isinstance(iterable, sequences.Generator):
        return fold.finish(iterable.folded(fold))
    items = sequences.as_tuple(iterable, f"given to {name}")
    return fold.finish(reduce(fold.step, items, fold.start))


def _contains(owner: Any, value: Any, /) -> Any:
    if isinstance(owner, sequences.LazySequence) and owner.includes:
        return owner.includes(require_number(value, "looked for in a range"))
    return _folded(python_functions.containing(value), owner, "`in`")


def _map(invoke: Invoke, function: Any, first: Any, /, *others: Any) -> sequences.Generator:
    columns = [sequences.as_tuple(arg, "given to map") for arg in (first, *others)]

    def run(fold: sequences.ItemFold) -> Any:
        state = fold.start
        for row in zip(*columns, strict=False):
            with checks.only_where(~(fold.is_done(state) if fold.is_done else FALSE)):
                state = fold.step(state, invoke(function, row, {}))
        return state

    return sequences.Generator(run)


def _reduce(invoke: Invoke, function: Any, iterable: Any, /, *initial: Any) -> Any:
    items = (*initial, *sequences.as_tuple(iterable, "given to functools.reduce"))
    if not items or len(initial) > 1:
        raise OperatorError("functools.reduce needs some items, or one initial value")
    return reduce(lambda *pair: invoke(function, pair, {}), items)


_WITH_INVOKE: dict[Any, Callable[..., Any]] = {
    min: partial(_extreme, operator.lt),
    max: partial(_extreme, operator.gt),
    map: _map,
    reduce: _reduce,
}
_HANDLERS: dict[Any, Callable[..., Any]] = {
    **python_functions.HANDLERS,
    **math_functions.HANDLERS,
    **math_integers.HANDLERS,
    **numpy_functions.HANDLERS,
    **random_functions.HANDLERS,
    tuple: lambda items=(), /: sequences.as_tuple(items, "given to tuple"),
    operator.contains: _contains,
    operator.getitem: sequences.indexed,
}
