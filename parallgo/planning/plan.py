"""A plan: all that is left to do, at each call, once its types and layouts have been seen."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, TypeAlias

from parallgo.device.protocol import Launch
from parallgo.frontend.values import Reader
from parallgo.planning.hazards import Hazard

# A call's state is two parallel lists. A step that allocates appends to both, which also keeps
# the memory alive until the call ends.
Values: TypeAlias = list[Any]
Addresses: TypeAlias = list[int]
Prepare: TypeAlias = Callable[[Values, Addresses], None]
Finish: TypeAlias = Callable[[Values, Addresses], Any]
Plan: TypeAlias = Callable[[Values, Addresses], Any]

_NEXT_LINE = "\n" + " " * 12


class Step(NamedTuple):
    launch: Launch
    # Each address, as an operand's position and an offset from it. With None, it takes the state.
    places: Sequence[tuple[int, int]] | None
    scalars: Sequence[int | Reader]
    # Asked after the launch, and may raise: whether the call is done.
    is_last: Finish | None
    # Asked before it: whether it is needed.
    only_if: Finish | None
    # Asked after it, and before `is_last`: whether it is needed again.
    repeats_if: Finish | None


def planned(
    preparations: Sequence[Prepare],
    hazards: Sequence[Hazard],
    steps: Sequence[Step],
    finish: Finish,
    needs: str,
) -> Plan:
    """Written out as straight-line Python, which takes a third of the time of loops over these.

    `needs` is added to the message of a MemoryError.
    """
    constants: list[object] = []

    def name(constant: object) -> str:
        constants.append(constant)
        return f"c{len(constants) - 1}"

    ending = f"return {name(finish)}(values, addresses)"
    lines = [f"{name(prepare)}(values, addresses)" for prepare in preparations]
    for hazard in hazards:
        gap = f"(gap := addresses[{hazard.out_position}] - addresses[{hazard.source.position}])"
        low, high, harmless = map(name, (hazard.low, hazard.high, hazard.harmless))
        set_aside = f"{name(hazard.set_aside)}(gap, values, addresses)"
        lines.append(f"if {low} < {gap} < {high} and gap != {harmless}: {set_aside}")
    for launch, places, scalars, is_last, only_if, repeats_if in steps:
        arguments = [
            f"addresses[{at}]" + (f" + {name(by)}" if by else "") for at, by in places or ()
        ]
        arguments += ["values", "addresses"] * (places is None)
        arguments += [name(number) + "(values)" * callable(number) for number in scalars]
        condition = f"if {name(only_if)}(values, addresses): " if only_if else ""
        lines.append(condition + (start := f"{name(launch)}({', '.join(arguments)})"))
        if repeats_if:
            lines.append(f"while {name(repeats_if)}(values, addresses): {start}")
        if is_last:
            lines.append(f"if {name(is_last)}(values, addresses): {ending}")
    lines.append(ending)
    return _maker(tuple(lines), len(constants))(needs, *constants)


@lru_cache(maxsize=1024)
def _maker(lines: tuple[str, ...], constants: int) -> Callable[..., Plan]:
    parameters = ", ".join(f"c{k}" for k in range(constants))
    source = f"""def make(needs, {parameters}):
    def plan(values, addresses):
        try:
            {_NEXT_LINE.join(lines)}
        except MemoryError as error:
            raise MemoryError(str(error) + needs) from None
    return plan"""
    made: dict[str, Callable[..., Plan]] = {}
    exec(source, {}, made)
    return made["make"]
