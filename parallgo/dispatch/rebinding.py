"""Finds state that a block has rebound, as by `x = x + d`: it reads what only programs hold."""

from typing import Any
from weakref import WeakSet, WeakValueDictionary

from parallgo.base.system import other_references

_holders: WeakValueDictionary[int, "Holder"] = WeakValueDictionary()


class Holder:
    """All programs keep an array's owner through this one reference, so the rest are the user's."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        # A view of CuPy's refers to its array, and each of PyOpenCL's arrays to its buffer.
        base = getattr(owner, "base", None)
        base = getattr(owner, "base_data", None) if base is None else base
        self._base = None if base is None else holder_of(base)
        self._views = WeakSet[Holder]()
        if self._base:
            self._base._views.add(self)

    def is_abandoned(self) -> bool:
        """Whether the user has no way left to its memory."""
        if getattr(self.owner, "_base", None) is not None:
            # PyTorch's other views of it cannot be counted from Python.
            return False
        return self._base.is_abandoned() if self._base else self._has_no_user()

    def _has_no_user(self) -> bool:
        views = list(self._views)
        is_unnamed = other_references(vars(self), "owner") == len(views)
        return is_unnamed and all(view._has_no_user() for view in views)


def holder_of(owner: Any) -> Holder:
    return _holders.get(id(owner)) or _holders.setdefault(id(owner), Holder(owner))
