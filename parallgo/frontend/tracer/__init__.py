"""Symbolic execution of a captured function, which yields its IR."""

import inspect
import operator
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from parallgo.base import trees
from parallgo.base.errors import OperatorError
from parallgo.frontend import checks, library
from parallgo.frontend.capture import Signature, capture
from parallgo.frontend.elements import members, stored, with_members
from parallgo.frontend.library import named_tuples
from parallgo.frontend.library.sequences import Generator, bounded
from parallgo.frontend.refusals import described, require_number, usable
from parallgo.frontend.tracer import limits
from parallgo.frontend.tracer.frame import Frame
from parallgo.frontend.tracer.functions import Function, ItemGetter, Partial, Stages, plain, rebuild
from parallgo.frontend.tracer.paths import holds
from parallgo.ir.branching import with_branches
from parallgo.ir.graph import TRUE, Node, walk
from parallgo.ir.pruning import pruned

_INNER_CALLS_SHOWN = 2
# These pass a tuple's items through, so the items must keep their attributes.
_PASSING_ON = (operator.getitem, zip, enumerate, reversed)


def _each(items: Any) -> Iterator[Any]:
    """It is traced, which makes a loop of a sequence that cannot be unrolled."""
    for item in items:  # noqa: UP028 (`yield from` is not in the language)
        yield item


def trace(
    signature: Signature,
    captured: Sequence[Any],
    args: Sequence[Any],
    convert: Callable[[Any], Any] = stored,
    is_operator: bool = False,
    iteration_limit: checks.IterationLimit | None = None,
) -> Any:
    """The IR of the function's result for `args`: a number, or a tuple of them.

    `convert` casts that to NumPy's types, which Python's integers may not fit.
    """
    calls = _Calls(limits.Budget(iteration_limit))
    try:
        with checks.recording(checks.Checks(calls.reached, calls.location)) as found:
            function, args = calls.last_stage(rebuild(signature, iter(captured), []), args)
            result = calls.result_of(function, args)
            if is_operator and (
                trees.form(result) != trees.form(args[0]) or trees.clash(result, args[0])
            ):
                what = described(args[0]) if isinstance(args[0], tuple) else "one number"
                raise OperatorError(f"the operator must return {what}, like each of its arguments")
            result = convert(result)
        first, *others = members(result)
        nodes = pruned(with_branches([found.attached(first), *others], found.tests))
        limits.check_nodes(len(walk(nodes)))
    except (OperatorError, OverflowError) as error:
        raise type(error)(f"{error}{calls.location()}") from None
    except RecursionError:
        problem = "values are nested too deeply, as in a slice of many slices; use a loop"
        raise OperatorError(problem + calls.location()) from None
    return with_members(result, nodes)


class _Calls:
    """The call stack of one trace, which also locates its errors."""

    def __init__(self, budget: limits.Budget) -> None:
        self._frames: list[Frame] = []
        self._finished: list[Frame] = []
        self._entered: list[tuple[Function, list[Function | Partial]]] = []
        self._budget = budget

    def reached(self) -> Node:
        """The path condition of the current instruction."""
        return holds(self._frames[-1].condition) if self._frames else TRUE

    def location(self) -> str:
        locations = [frame.location() for frame in (self._frames or self._finished)[::-1]]
        del locations[_INNER_CALLS_SHOWN:-1]
        return f" (in {'; called from '.join(locations)})" if locations else ""

    def last_stage(self, function: Any, args: Sequence[Any]) -> tuple[Any, Sequence[Any]]:
        """Traces all but the last of any stages. Gives the function that is left, and its args."""
        if type(function) is not Stages:
            return function, args
        results: list[Any] = []

        def taken(numbers: tuple[int, ...]) -> list[Any]:
            return [args[~k] if k < 0 else results[k] for k in numbers]

        for each, numbers in function.stages[:-1]:
            if isinstance(each, type):
                results.append(tuple.__new__(each, taken(numbers)))
            else:
                # As it would be read back from an array, with no trace of Python's numbers.
                result = stored(self.result_of(*self.last_stage(each, taken(numbers))))
                results.append(with_members(result, members(result)))
        last, numbers = function.stages[-1]
        return self.last_stage(last, taken(numbers))

    def result_of(self, function: Any, args: Sequence[Any]) -> Any:
        result = plain(self.invoke(function, args, {}))
        if not [require_number(member, "returned") for member in trees.leaves(result)]:
            raise OperatorError("an empty tuple cannot be returned; return a number")
        return result

    def invoke(self, function: Any, args: Sequence[Any], keywords: dict[str, Any]) -> Any:
        function = usable(plain(function))
        if isinstance(function, Function):
            if function.outline.code.co_flags & inspect.CO_GENERATOR and self._frames:
                return Generator(partial(self._run, function, args, keywords))
            return self._run(function, args, keywords)
        if isinstance(function, Partial):
            keywords = function.keywords | keywords
            return self.invoke(function.function, (*function.args, *args), keywords)
        if function is partial and args:
            return Partial(args[0], tuple(args[1:]), keywords)
        if named_tuples.is_class(function):
            return named_tuples.made(function, args, keywords)
        args = [plain(arg, deep=function not in _PASSING_ON) for arg in args]
        named_tuples.refuse_own_operator(function, args)
        if function is operator.itemgetter and args:
            return ItemGetter(tuple(args))
        if isinstance(function, ItemGetter):
            items = [self.invoke(operator.getitem, (*args, i), {}) for i in function.indices]
            return bounded(tuple(items)) if len(items) > 1 else items[0]
        if isinstance(function, partial):
            return function(*args, **keywords)
        if library.needs_loop(function, args):
            args[0] = self.invoke(rebuild(capture(_each, []), iter(()), []), args[:1], {})
        return library.call(function, args, keywords, self.invoke)

    def _run(
        self, function: Function, args: Sequence[Any], keywords: dict[str, Any], fold: Any = None
    ) -> Any:
        given = [v for v in (*args, *keywords.values()) if isinstance(v, Function | Partial)]
        # Re-entry with other function arguments, as in a nested integral, is not recursion.
        if fold is None and (function, given) in self._entered:
            name = function.outline.code.co_name
            raise OperatorError(f"recursion (of {name}) is not supported; write it as a loop")
        frame = Frame(function, self.invoke, self._budget, fold, is_outermost=not self._frames)
        condition = self._frames[-1].condition if self._frames else ()
        self._frames.append(frame)
        self._entered.append((function, given))
        with self._budget.nested():
            result = frame.run(args, keywords, condition)
        self._finished = [self._frames.pop()]
        self._entered.pop()
        return result
