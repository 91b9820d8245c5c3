"""A plan: all that is left to do, at each call, once its types and layouts have been seen."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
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
    # Each address, as an operand's position and an offset from it.
    places: Sequence[tuple[int, int]]
    scalars: Sequence[int | Reader]
    # Asked after the launch, and may raise: whether the call is done.
    is_last: Finish | None
    # Asked before it: whether it is needed.
    only_if: Finish | None


def planned(
    runtime: Runtime,
    preparations: Sequence[Prepare],
    hazards: Sequence[Hazard],
    steps: Sequence[Step],
    finish: Finish,
) -> Plan:
    """Written out as straight-line Python, which takes a third of the time of loops over these."""
    constants: list[object] = []

    def name(constant: object) -> str:
        constants.append(constant)
        return f"c{len(constants) - 1}"

    ending = f"return {name(finish)}(values, addresses)"
    lines = [f"{name(prepare)}(values, addresses)" for prepare in preparations]
    for hazard in hazards:
        gap = f"(gap := addresses[{hazard.out_position}] - addresses[{hazard.position}])"
        low, high, harmless = map(name, (hazard.low, hazard.high, hazard.harmless))
        set_aside = f"{name(partial(_set_aside, runtime, hazard))}(gap, values, addresses)"
        lines.append(f"if {low} < {gap} < {high} and gap != {harmless}: {set_aside}")
    for launch, places, scalars, is_last, only_if in steps:
        arguments = [f"addresses[{at}]" + (f" + {name(by)}" if by else "") for at, by in places]
        arguments += [name(number) + "(values)" * callable(number) for number in scalars]
        condition = f"if {name(only_if)}(values, addresses): " if only_if else ""
        lines.append(f"{condition}{name(launch)}({', '.join(arguments)})")
        if is_last:
            lines.append(f"if {name(is_last)}(values, addresses): {ending}")
    lines.append(ending)
    return _maker(tuple(lines), len(constants))(*constants)


@lru_cache(maxsize=1024)
def _maker(lines: tuple[str, ...], constants: int) -> Callable[..., Plan]:
    parameters = ", ".join(f"c{k}" for k in range(constants))
    body = "".join(f"\n  {line}" for line in lines)
    made: dict[str, Callable[..., Plan]] = {}
    exec(f"def make({parameters}):\n def plan(values, addresses):{body}\n return plan", {}, made)
    return made["make"]


def _set_aside(
    runtime: Runtime, hazard: Hazard, gap: int, values: Values, addresses: Addresses
) -> None:
    if not hazard.interleaves(gap):
        at = hazard.position
        lease, addresses[at] = staging.duplicate(hazard.source, runtime, runtime, addresses[at])
        values.append(lease)
