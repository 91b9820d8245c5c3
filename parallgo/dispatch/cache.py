"""The one way through for every call: describe the operands, find the cached plan, run it."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np
from numpy import ndarray

from parallgo.auto.explanation import Explained, Question
from parallgo.base import float_mode, system
from parallgo.base.float_mode import ABOVE, BELOW, TINY
from parallgo.base.system import BACKEND_VARIABLE, DATA_POINTERS, environment
from parallgo.base.trees import Tree
from parallgo.device import inputs, ownership, registry, tensors
from parallgo.device.array import Array
from parallgo.device.protocol import Layout
from parallgo.device.registry import BackendName, chosen
from parallgo.dispatch import labels
from parallgo.dispatch.request import Planner, Request
from parallgo.memory.pooling import LIMIT_WATCHERS
from parallgo.planning.plan import Plan
from parallgo.planning.results import Counted

MOST_PLANS = 4096
_NUMBERS = {type(None), bool, int, float, complex, *(np.dtype(c).type for c in "?bBhHiIlLqQefdFD")}
_ARRAYS = {Array, ndarray}
# The kinds of operand that need no adopting.
PLAIN = _NUMBERS | _ARRAYS
_plans: dict[tuple[Any, ...], Plan] = {}
# For each array type that is a backend's own library's, that backend's `locate`.
_locators: dict[type, Callable[[Any], tuple[Layout, int]]] = {}

# A forked child plans anew, and so learns which runtimes it has lost.
system.after_fork(_plans.clear)
system.after_fork(_locators.clear)


def _forget_plans() -> None:
    """Which arrays go in chunks depends on the limits."""
    _plans.clear()


LIMIT_WATCHERS.append(_forget_plans)


def run(
    planner: Planner,
    options: Hashable,
    operands: list[Any],
    backend: BackendName | Question,
    states: Sequence[int] = (),
    form: Tree = None,
) -> Any:
    """Runs an algorithm on `operands`, the first of which is `out`. Takes over the list.

    A tuple of numbers is one array, except at the positions `states`, where it is one element.
    `form` is set once the operands are adopted and flat, and tells how they were nested.
    If the call ends while it is planned, and so has written nothing, the list is left empty.
    """
    # This is `float_mode.is_unusual()`, without the cost of a call.
    if TINY + TINY + BELOW + TINY != ABOVE:
        with float_mode.default():
            return run(planner, options, operands, backend, states, form)
    # Small calls spend most of their time in this loop, so it calls as little as it can.
    key = [planner, options, form, backend]
    addresses = []
    is_placed = backend is not None
    for value in operands:
        kind = type(value)
        if kind is Array:
            key.append(value._layout)
            addresses.append(value._address)
            is_placed = True
        elif kind in _NUMBERS:
            key.append(kind)
            addresses.append(0)
        elif kind is ndarray:
            key += (value.dtype, value.shape, value.strides, value.flags.num)
            addresses.append(DATA_POINTERS[id(value) >> 3])
        elif kind in _locators:
            layout, address = _locators[kind](value)
            key += (kind, layout)
            addresses.append(address)
        elif form is None:
            return _adopt_and_run(planner, options, operands, backend, states)
        else:
            key.append(len(value) if kind is range else value.dtype.str)
            addresses.append(0)
    if not is_placed:
        key += (chosen(), environment.get(BACKEND_VARIABLE))
    try:
        plan = _plans[tuple(key)]
    except (KeyError, TypeError):
        plan = None
    if plan is None:
        try:
            plan = _plan_anew(key, operands)
        except BaseException:
            operands.clear()
            raise
    return plan(operands, addresses)


def _plan_anew(key: list[Any], operands: list[Any]) -> Plan:
    planner, options, form, backend = key[:4]
    is_question = isinstance(backend, Question)
    wanted = backend.backend if is_question else backend
    request = Request(planner, options, form or (None,) * len(operands), wanted)
    if is_question:
        key[3] = wanted
        key += (chosen(), environment.get(BACKEND_VARIABLE)) * (wanted is None)
        known = _plans.get(tuple(key)) if isinstance(wanted, Hashable) else None
        raise Explained(request.explanation(operands, known))
    if len(_plans) >= MOST_PLANS:
        del _plans[next(iter(_plans))]
    plan = _plans[tuple(key)] = request.plan(operands)
    return plan


def _adopt_and_run(
    planner: Planner,
    options: Hashable,
    operands: list[Any],
    backend: BackendName | Question,
    states: Sequence[int],
) -> Any:
    """`run`, for tuples and for the arrays that it cannot read as they are."""
    values: list[Any] = []
    foreign: list[tuple[int, Any, Any]] = []
    try:
        form = [
            _flatten(v, k, not k or k in states, values, foreign) for k, v in enumerate(operands)
        ]
    except inputs.DaskInputError:
        # Handled below, so that a later error is not chained to this one.
        form = None
    if form is None:
        from parallgo.dask.calls import lazily

        labels.require_agreement(planner, options, operands)
        return lazily(planner, options, operands, backend)
    if len(foreign) > 1 and any(labels.are_labelled(type(given)) for _, given, _ in foreign):
        labels.require_agreement(planner, options, operands)
    if len(foreign) > 1 and any(_are_moments(adopted) for *_, adopted in foreign):
        labels.require_comparable_times(planner, operands)
    try:
        result = run(planner, options, values, backend, states, tuple(form))
    finally:
        for position, given, adopted in foreign:
            if not position and values and tensors.is_tensor(given):
                tensors.mark_written(given)
            if owner := type(adopted) is Array and ownership.owner_of(given):
                owner.hand_back(given)
    if (out := operands[0]) is None:
        return result
    return result._replace(arrays=out) if type(result) is Counted else out


def _are_moments(adopted: Any) -> bool:
    return isinstance(adopted, ndarray | np.generic) and adopted.dtype.kind == "M"


def _flatten(
    given: Any,
    position: int,
    is_state: bool,
    values: list[Any],
    foreign: list[tuple[int, Any, Any]],
) -> Tree:
    """Appends the operand's adopted members to `values`, and gives their form.

    What needed adopting is appended to `foreign` too: its position, itself, and what it became.
    """
    if type(given) in (PLAIN if position else _ARRAYS):
        values.append(given)
        return None
    if isinstance(given, tuple) and (is_state or inputs.is_zipped(given)):
        if not given:
            raise ValueError("an empty tuple cannot be out or init")
        return tuple(_flatten(item, position, is_state, values, foreign) for item in given)
    if isinstance(given, list) and given and labels.are_labelled(type(given[0])):
        labels.require_equal_rows(given)
    if name := ownership.native_backend(given):
        _locators[type(given)] = registry.load(name).locate
        values.append(given)
    else:
        values.append(inputs.adopted(given) if position else inputs.adopted_output(given))
        if values[-1] is not given:
            foreign.append((position, given, values[-1]))
    return None
