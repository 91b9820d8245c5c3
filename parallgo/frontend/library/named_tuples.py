"""Named tuples in a function. Each is an instance of the user's class, with traced items."""

from collections.abc import Sequence
from functools import partial
from typing import Any

from parallgo.base.errors import OperatorError
from parallgo.frontend import host, values
from parallgo.frontend.library.sequences import bounded
from parallgo.frontend.refusals import Unusable, usable


def is_class(function: Any) -> bool:
    return (
        isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_fields")
    )


def made(kind: Any, args: Sequence[Any], keywords: dict[str, Any]) -> tuple[Any, ...]:
    """`kind(*args, **keywords)`."""
    if "_fields" not in vars(next(base for base in kind.__mro__ if "__new__" in vars(base))):
        raise OperatorError(f"{kind.__name__} has a __new__ of its own; use a plain named tuple")
    names = kind._fields[len(args) :]
    defaults = {name: _default(value) for name, value in kind._field_defaults.items()}
    try:
        given = {name: defaults[name] for name in names if name in defaults} | keywords
        return bounded(kind.__new__(kind, *args, **given))
    except TypeError as error:
        raise OperatorError(f"{kind.__name__} cannot be made of these arguments: {error}") from None


def attribute(owner: Any, name: str) -> Any:
    kind = type(owner)
    if name in kind._fields:
        return usable(tuple.__getitem__(owner, kind._fields.index(name)))
    if name == "_replace":
        return partial(_replaced, owner)
    raise OperatorError(
        f"{name} is not a field of {kind.__name__}, which has {', '.join(kind._fields)}; call a "
        f"method through its class, as in {kind.__name__}.method(a)"
    )


def refuse_own_operator(function: Any, args: Sequence[Any]) -> None:
    """A class's own `__add__`, for one, must not be taken for a tuple's."""
    name = getattr(function, "__name__", "").rstrip("_")
    methods = {f"__{side}{each}__" for side in ("", "r") for each in (name, name.removeprefix("i"))}
    for kind in (type(arg) for arg in args if is_class(type(arg))):
        for method in methods:
            if getattr(kind, method, None) is not getattr(tuple, method, None):
                raise OperatorError(
                    f"{kind.__name__} has its own {method}, which is not supported as an "
                    f"operator; call it as {kind.__name__}.{method}(a, b)"
                )


def _replaced(owner: Any, /, **changes: Any) -> tuple[Any, ...]:
    fields = dict(zip(owner._fields, owner, strict=True))
    if unknown := changes.keys() - fields.keys():
        raise OperatorError(f"{min(unknown)} is not a field of {type(owner).__name__}")
    return bounded(tuple.__new__(type(owner), (fields | changes).values()))


def _default(value: Any) -> Any:
    if type(value) in values.WEAK_KINDS:
        return host.constant(value)
    return Unusable("a field's default must be a Python number; give the field a value")
