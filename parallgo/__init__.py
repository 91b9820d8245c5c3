"""STL-style parallel algorithms on CUDA, OpenCL and all CPU cores, with the same bits on each."""

from importlib import import_module
from importlib.machinery import PathFinder
from typing import TYPE_CHECKING

from parallgo.base.shielding import shielded

if TYPE_CHECKING:
    from parallgo.public import *  # noqa: F403
    from parallgo.public import __all__ as __all__
else:

    def _load() -> None:
        # Modules compute float constants.
        with shielded(import_module, "parallgo.base.float_mode").default():
            public = shielded(import_module, "parallgo.public")
        globals().update({name: getattr(public, name) for name in ("__all__", *public.__all__)})
        # While it is there, Python looks up every name of this module more slowly.
        globals().pop("__getattr__", None)

    def __getattr__(name: str) -> object:
        """A program that imports parallgo pays for it only once it uses it."""
        if name == "__all__" or (name.isidentifier() and not name.startswith("_")):
            # `from parallgo import module` asks here first, perhaps in the middle of `_load`.
            # Not `importlib.util.find_spec`, which keeps the import lock if it is interrupted.
            if PathFinder.find_spec(f"parallgo.{name}", globals()["__path__"]):
                return import_module(f"parallgo.{name}")
            _load()
        if name not in globals():
            raise AttributeError(f"module 'parallgo' has no attribute {name!r}")
        return globals()[name]

    def __dir__() -> list[str]:
        _load()
        return list(globals())
