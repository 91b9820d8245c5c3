"""`Array.__array_ufunc__`: which uses of a ufunc run on the device, convert, or are refused."""

from collections import deque
from numbers import Number
from typing import Any

import numpy as np

from parallgo.algorithms.arguments import one_type
from parallgo.algorithms.array_elementwise import ON_HOST, apply
from parallgo.algorithms.array_folds import ufunc_accumulate, ufunc_reduce
from parallgo.device import inputs
from parallgo.device.array import Array
from parallgo.device.array_operators import PLAIN_OPERANDS
from parallgo.frontend.builtin import BUILT_IN

_FOLDS: dict[str, Any] = {"reduce": ufunc_reduce, "accumulate": ufunc_accumulate}
_KEYWORDS = {
    "__call__": {"dtype", "casting"},
    "reduce": {"dtype", "axis", "keepdims", "initial"},
    "accumulate": {"dtype", "axis"},
}
# The other keywords are taken only with these values.
_DEFAULTS = {"where": True, "order": "K", "subok": True}


def takes_ufuncs(value: Any) -> bool:
    """Whether an operator with this operand is a ufunc, or is left to the operand's own method."""
    override = getattr(type(value), "__array_ufunc__", False)
    return override is not None and (bool(override) or _is_operand(value))


def dispatch(ufunc: np.ufunc, method: str, given: tuple[Any, ...], options: dict[str, Any]) -> Any:
    outs = options.pop("out", ())
    is_simple = method == "__call__" and not (options or ufunc.signature) and len(outs) < 2
    if is_simple and PLAIN_OPERANDS.issuperset(map(type, given + outs)):
        return apply(ufunc, [outs[0] if outs else None, *given])
    # NumPy passes a fold's `array=` among the inputs too.
    options.pop("array", None)
    arrays = [*given, *(out for out in outs if out is not None)]
    name = ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}"
    # If only the mask `where` is ours, the work is the host's, as in `np.mean(a, where=a > 0)`.
    # So is a fold of a host array, which `np.mean` would fail to finish in an `out` of ours.
    deciding = given[:1] if method in _FOLDS else arrays
    if ufunc.signature or method not in _KEYWORDS or Array not in map(type, deciding):
        if Array in map(type, given[:1] if method == "at" else outs):
            advice = "use scatter" if method == "at" else "assign its result, with a[...] ="
            raise TypeError(f"{name} runs on the host, and cannot write to a pg.Array; {advice}")
        options = {key: _on_host(value) for key, value in options.items()}
        options |= {"out": outs} if outs else {}
        return getattr(ufunc, method)(*map(_on_host, given), **options)
    others = [array for array in arrays if type(array) not in PLAIN_OPERANDS]
    if any(map(inputs.is_dask, others)):
        raise TypeError(f"{name} cannot mix a pg.Array with a Dask collection; {ON_HOST}")
    if not all(map(_is_operand, others)):
        return NotImplemented
    for key in options.keys() - _KEYWORDS[method]:
        value = options.pop(key)
        if not (isinstance(value, bool | np.bool_ | str) and value == _DEFAULTS.get(key)):
            advice = "branch in transform or transform_reduce; or " if key == "where" else ""
            raise TypeError(f"{name} of a pg.Array takes no {key}=; {advice}{ON_HOST}")
    if any(out is None for out in outs):
        raise TypeError(f"{name} of a pg.Array needs an array in out for each result, or no out")
    out = outs[0] if len(outs) == 1 else outs or None
    options["dtype"] = one_type(options.get("dtype"))
    if method == "__call__":
        return apply(ufunc, [out, *map(_operand, given)], **options)
    if ufunc not in BUILT_IN:
        raise TypeError(
            f"{name} is not supported on a pg.Array, as it is not associative; {ON_HOST}"
        )
    return _FOLDS[method](ufunc, given[0], out, **options)


def _is_operand(value: Any) -> bool:
    is_sequence = isinstance(value, list | tuple | range | deque)
    return is_sequence or isinstance(value, Number | np.generic) or inputs.is_array_or_time(value)


def _operand(value: Any) -> Any:
    """To NumPy a tuple is one array. It passes some scalars as arrays, which would be uploaded."""
    if type(value) is np.ndarray and not value.ndim and value.dtype.kind != "O":
        return value[()]
    return list(value) if isinstance(value, tuple) else value


def _on_host(value: Any) -> Any:
    return np.asarray(value) if type(value) is Array else value
