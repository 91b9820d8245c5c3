"""The built-in `sum`. From Python 3.12, it uses Neumaier's compensated sum for Python floats."""

import math
import sys
from collections.abc import Callable
from typing import Any

from parallgo.base.dtypes import FLOAT64
from parallgo.frontend import values
from parallgo.frontend.host import constant
from parallgo.frontend.library.sequences import ItemFold
from parallgo.frontend.numerics import floats
from parallgo.frontend.operations import add, on_any, subtract
from parallgo.frontend.values import Number, Strong
from parallgo.ir.graph import TRUE, select

_NO_ERROR = constant(0.0)


def summing(start: Any, add_items: Callable[[Any, Any], Any]) -> ItemFold:
    if sys.version_info < (3, 12):
        return ItemFold(start, add_items)

    def step(state: tuple[Any, Any], item: Any) -> tuple[Any, Any]:
        total, error = state
        if not (_is_pythons_float(total) and _is_pythons_float(item)):
            return add_items(_corrected(state), item), _NO_ERROR
        new = add(total, item)
        from_item = subtract(new, total)
        lost = add(subtract(total, subtract(new, from_item)), subtract(item, from_item))
        return new, add(error, lost)

    return ItemFold((start, _NO_ERROR), step, finish=_corrected)


def _is_pythons_float(value: Any) -> bool:
    is_float = isinstance(value, Number) and values.dtype_of(value) == FLOAT64
    return is_float and values.python_value(value).where is TRUE


def _corrected(state: tuple[Any, Any]) -> Any:
    total, error = state
    if error is _NO_ERROR or not _is_pythons_float(total):
        return total

    def on_host(total: float, error: float) -> float:
        return total + error if error and math.isfinite(error) else total

    def on_device(*numbers: Number) -> Strong:
        total, error = (values.cast(number, FLOAT64).node for number in numbers)
        return values.strong(select(error.ne(0) & floats.is_finite(error), total + error, total))

    return on_any(float, on_host, on_device, total, error)
