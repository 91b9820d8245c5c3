"""Writes parallgo/public.pyi, the overloads of the public calls, whenever the package is built.

A call declares its result once, with a return annotation from `parallgo.algorithms.arguments`. Its
first overloads are for the inputs whose result is known. Its last gives the type of `out`, or Any.
"""

import ast
import copy
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

ROOT = Path(__file__).parent
HEAD = """# Written by hatch_build.py.
# mypy: disable-error-code="misc, overload-overlap"
from typing import Any, Literal, TypeAlias, overload
import numpy as np
from numpy.typing import NDArray
from typing_extensions import TypeVar
class _Scalar(np.generic, Any): ...
_Kind = TypeVar("_Kind", NDArray[Any], Array, default=NDArray[Any])
_Out = TypeVar("_Out", default=Any)
_Pair = TypeVar("_Pair", default=tuple[Any, Any])
_Input: TypeAlias = _Kind | list[Any] | range
_Plain: TypeAlias = NDArray[Any] | Array | list[Any] | range
_Number: TypeAlias = complex | np.generic"""
# For each annotation: the result for plain inputs, and for any others.
RESULTS = {
    "Result": ("_Kind", "_Out"),
    "ResultPair": ("tuple[_Kind, _Kind]", "_Pair"),
    "ResultAndCount": ("tuple[_Kind, np.int64]", "tuple[_Out, np.int64]"),
    "Total": ("_Scalar", "_Out"),
    "TotalPair": ("tuple[_Scalar, _Scalar]", "_Pair"),
    "Count": ("np.int64", "_Out"),
}
# The overloads that follow no rule: the types that differ from those of plain inputs; the result.
_EITHER = "_Number | _Input[_Kind]"
_BOUND = [({"sorted": "_Plain", "values": "_Number"}, "np.int64")]
EXTRA = {
    "saxpy": [({"a": "_Number"}, "_Kind"), ({"a": _EITHER, "y": _EITHER}, "_Kind")],
    "lower_bound": _BOUND,
    "upper_bound": _BOUND,
}


def overloads(
    call: ast.FunctionDef, known: str, other: str
) -> Iterator[tuple[dict[str, str], str]]:
    """The types that each changes, and its result."""
    given = {
        a.arg: ast.unparse(a.annotation)
        for a in ast.walk(call.args)
        if type(a) is ast.arg and a.annotation
    }
    is_array = "_Kind" in known
    plain = {
        name: "_Input[_Kind]" if is_array else "_Plain" for name in given if given[name] == "Any"
    }
    plain |= {
        "out": "None",
        "weights": "_Input[_Kind] | None",
        "init": "_Number | None",
        "range": "Any",
        "seed": "Any",
        "finish": "None",
        "keepdims": "Literal[False]",
        "f": "Callable[..., _Number]",
    }
    plain |= (
        {"stencil": "_Input[_Kind] | None", "bins": "int | _Input[_Kind]"}
        if is_array
        else {"axis": "None"}
    )
    yield from ((plain | changed, result) for changed, result in EXTRA.get(call.name, []))
    # A function may capture a device array, which moves the result to that device.
    functions = given.keys() & {"f", "pred", "op", "key"} if is_array else set()
    if functions and not functions & {"f", "pred"}:
        yield (
            plain | {"op": "str" if given.get("op") == "Operator" else "None", "key": "None"},
            known,
        )
    yield plain, known.replace("_Kind", "_Kind | Any") if functions else known
    out = "_Pair" if other == "_Pair" else "_Out"
    yield {"out": f"{out} | None"}, other if "out" in given else "Any"


def declarations(module: str, name: str) -> Iterator[str]:
    source = ast.parse((ROOT / f"{module.replace('.', '/')}.py").read_text()).body
    call = next((n for n in source if type(n) is ast.FunctionDef and n.name == name), None)
    if not (call and call.returns and (results := RESULTS.get(ast.unparse(call.returns)))):
        # Jedi exports only the names that are imported with `as`.
        yield f"from {module} import {name} as {name}"
        return
    homes = {a.name: n.module for n in source if type(n) is ast.ImportFrom for a in n.names}
    for used in sorted(
        set(re.findall(r"\b[A-Z]\w+", ast.unparse(call.args))) - {"None", "False", "True"}
    ):
        yield f"from {homes.get(used, module)} import {used}"
    for types, result in overloads(call, *results):
        for argument in ast.walk(arguments := copy.deepcopy(call.args)):
            if type(argument) is ast.arg and argument.arg in types:
                argument.annotation = ast.Name(types[argument.arg])
        yield f"@overload\ndef {name}({ast.unparse(arguments)}) -> {result}: ..."


def write_stub() -> None:
    public = ast.parse((ROOT / "parallgo/public.py").read_text()).body
    homes = {a.name: n.module or "" for n in public if type(n) is ast.ImportFrom for a in n.names}
    lines = [line for name, module in homes.items() for line in declarations(module, name)]
    text = "\n".join([HEAD, *dict.fromkeys(lines), f"__all__ = {sorted(homes)}\n"])
    (ROOT / "parallgo/public.pyi").write_text(text)


class StubHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        write_stub()
        build_data["artifacts"].append("/parallgo/public.pyi")
