"""The one way through for every call: describe the operands, find their plan, and run it."""

from functools import partial
from importlib import import_module
from typing import Any

from numpy import ndarray

from parallgo.auto.explanation import Explained, Question
from parallgo.base import float_mode, recording
from parallgo.base.float_mode import ABOVE, BELOW, TINY
from parallgo.base.recording import PENDING
from parallgo.base.system import BACKEND_VARIABLE, DATA_POINTERS, environment
from parallgo.device import inputs, registry
from parallgo.device.array import Array
from parallgo.device.registry import BackendName, chosen
from parallgo.dispatch import labels
from parallgo.dispatch.adoption import LOCATORS, PLAIN, Adoption
from parallgo.dispatch.cache import PLANS, remember
from parallgo.dispatch.record import Recorded, record_call, require_filled
from parallgo.dispatch.request import Request
from parallgo.planning.algorithm import Algorithm, Described
from parallgo.planning.codegen import PlanFunction
from parallgo.planning.lazy import Lazy
from parallgo.planning.operands import NUMBERS, Composite
from parallgo.planning.results import Counted


def run(
    algorithm: Algorithm,
    options: tuple[Any, ...],
    operands: list[Any],
    backend: BackendName | Question | Recorded,
    are_adopted: bool = False,
) -> Any:
    """Runs an algorithm on `operands`, the first of which is `out`. It takes over the list.

    If the call ends while it is planned, and so has written nothing, the list is left empty.
    """
    # This is `float_mode.is_unusual()`, without the cost of a call.
    if TINY + TINY + BELOW + TINY != ABOVE:
        with float_mode.default():
            return run(algorithm, options, operands, backend, are_adopted)
    if PENDING and not (type(backend) in (Recorded, Question) or type(algorithm.dask) is Described):
        if block := recording.current():
            return record_call(block, operands, backend, partial(run, algorithm, options, operands))
        require_filled(operands)
    # Small calls spend most of their time in this loop, so it calls as little as it can.
    key = [algorithm, options, backend]
    addresses = []
    is_placed = backend is not None
    count = len(operands)
    for value in operands:
        kind = type(value)
        if kind is Array:
            key.append(value._layout)
            addresses.append(value._address)
            is_placed = True
        elif kind in NUMBERS:
            key.append(kind)
            addresses.append(0)
        elif kind is ndarray:
            key += (value.dtype, value.shape, value.strides, value.flags.num)
            addresses.append(DATA_POINTERS[id(value) >> 3])
        elif (
            kind is Composite or kind is Lazy or (kind is tuple and addresses and _is_plain(value))
        ):
            if kind is not Composite:
                value = value._operand if kind is Lazy else Composite(tuple, len(value), [*value])
                operands[len(addresses)] = value
            key.append((value.function, value.count))
            addresses.append(0)
            operands += value.operands
        elif kind in LOCATORS:
            layout, address = LOCATORS[kind](value)
            key += (kind, layout)
            addresses.append(address)
        elif not are_adopted:
            return _adopt_and_run(algorithm, options, operands[:count], backend)
        else:
            key.append(len(value) if kind is range else value.dtype.str)
            addresses.append(0)
    if not is_placed:
        key += (chosen(), environment.get(BACKEND_VARIABLE))
    try:
        plan = PLANS[tuple(key)]
    except (KeyError, TypeError):
        plan = None
    if plan is None:
        try:
            plan = _plan_anew(key, operands)
        except BaseException:
            operands.clear()
            raise
    return plan(operands, addresses)


def _is_plain(members: tuple[Any, ...]) -> bool:
    """Whether it is a tuple of arrays, and perhaps numbers, that need no adoption."""
    if PLAIN.issuperset(map(type, members)):
        for member in members:
            if getattr(member, "shape", ()):
                return True
    return False


def on_dask(module: str) -> Any:
    """A module of `parallgo.dask`. It needs an optional package, so it loads as a backend does."""
    return import_module(f"parallgo.dask.{module}")


def _plan_anew(key: list[Any], values: list[Any]) -> PlanFunction:
    algorithm, options, backend = key[:3]
    if not isinstance(backend, Question):
        if type(backend) is Recorded:
            plan = Request(algorithm, options, None, True).plan(values, backend.runtime)
        else:
            plan = Request(algorithm, options, backend).plan(values)
        remember(tuple(key), plan)
        return plan
    key[2] = backend = backend.backend
    if backend is None:
        key += (chosen(), environment.get(BACKEND_VARIABLE))
    else:
        registry.parse(backend)
    raise Explained(Request(algorithm, options, backend).explanation(values, PLANS.get(tuple(key))))


def _adopt_and_run(
    algorithm: Algorithm,
    options: tuple[Any, ...],
    operands: list[Any],
    backend: BackendName | Question | Recorded,
) -> Any:
    """`run`, for tuples and for the arrays that it cannot read as they are."""
    adoption, elements = Adoption(), algorithm.element_positions
    values = operands[:]
    try:
        for k, given in enumerate(operands):
            if given is not None and (not k or type(given) not in PLAIN):
                values[k] = adoption.adopt(given, not k, k in elements)
    except inputs.DaskInputError:
        # Handled below, so that a later error is not chained to this one.
        values = []
    if not values:
        labels.require_agreement(algorithm, options, operands)
        return on_dask("calls").graph_of(algorithm, options, operands, backend)
    if len(adoption.converted) > 1:
        labels.require_consistency(algorithm, options, operands, adoption.converted)
    try:
        result = run(algorithm, options, values, backend, True)
    finally:
        adoption.end(may_have_written=bool(values))
    if (out := operands[0]) is None:
        return result
    return result._replace(arrays=out) if type(result) is Counted else out
