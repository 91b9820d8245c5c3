"""A plan: all that is left to do, at each call, once its types and layouts have been seen."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from parallgo import staging
from parallgo.backend import Launch, Runtime
from parallgo.layout import View
from parallgo.operators.values import Reader

# A call's state is two parallel lists. A step that allocates appends to both, which also keeps
# the memory alive until the call ends.
Values: TypeAlias = list[Any]
Addresses: TypeAlias = list[int]
Prepare: TypeAlias = Callable[[Values, Addresses], None]
Finish: TypeAlias = Callable[[Values, Addresses], Any]
Plan: TypeAlias = Callable[[Values, Addresses], Any]


class Hazard(NamedTuple):
    """An input that the call would overwrite if `out` lay between `low` and `high` past it."""

    source: View
    position: int
    out_position: int
    low: int
    high: int
    # The one distance at which each element is read just before its own place is written.
    harmless: int | None
    # Whether they interleave at a distance without sharing a byte, as a table's columns do.
    interleaves: Callable[[int], bool]


class Step(NamedTuple):
    launch: Launch
    addresses: Callable[[Addresses], Sequence[int]]
    scalars: Sequence[Reader]


def planned(
    runtime: Runtime,
    preparations: Sequence[Prepare],
    hazards: Sequence[Hazard],
    steps: Sequence[Step],
    finish: Finish,
) -> Plan:
    def plan(values: Values, addresses: Addresses) -> Any:
        for prepare in preparations:
            prepare(values, addresses)
        for source, position, out_position, low, high, harmless, interleaves in hazards:
            gap = addresses[out_position] - addresses[position]
            if low < gap < high and gap != harmless and not interleaves(gap):
                copy = staging.duplicate(source, runtime, runtime, addresses[position])
                values.append(copy[0])
                addresses[position] = copy[1]
        for launch, pick, scalars in steps:
            if not scalars:
                launch(*pick(addresses))
            elif len(scalars) == 1:
                launch(*pick(addresses), scalars[0](values))
            else:
                launch(*pick(addresses), *[read(values) for read in scalars])
        return finish(values, addresses)

    return plan
