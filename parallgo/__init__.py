"""STL-style parallel algorithms on CUDA, OpenCL and all CPU cores, with the same bits on each."""

import typing

if typing.TYPE_CHECKING:
    from parallgo import random as random
    from parallgo.public import *  # noqa: F403
    from parallgo.public import __all__ as __all__
else:
    from importlib import import_module

    from parallgo.base.shielding import shielded

    def _load() -> None:
        """A program that imports parallgo pays for it only once it uses a name."""
        if "__all__" not in globals():
            # Modules compute float constants as they load.
            with shielded(import_module, "parallgo.base.float_mode").default():
                public = vars(shielded(import_module, "parallgo.public"))
            names = {name: value for name, value in public.items() if not name.startswith("_")}
            # `from parallgo import *` must not hide Python's `random`.
            globals().update(names, __all__=sorted(names.keys() - {"random"}))

    def __getattr__(name: str) -> object:
        if name == "__all__" or not name.startswith("_"):
            _load()
        if name in globals():
            return globals()[name]
        hint = "; use parallgo.to_device to make an array" if name in ("array", "asarray") else ""
        raise AttributeError(f"module 'parallgo' has no attribute {name!r}{hint}")

    def __dir__() -> list[str]:
        return [*__getattr__("__all__"), "random"]
