"""Counter-based random numbers: a draw depends on its arguments alone.

Each function works inside a compiled function, and as plain Python with the same bits.

Examples:
    >>> pg.transform(lambda i: pg.random.normal(7, i), range(9))[5] == pg.random.normal(7, 5)
    np.True_
"""

import importlib

from parallgo.base.shielding import shielded

# A program may import this module first of all. Modules compute float constants as they load.
with shielded(importlib.import_module, "parallgo.base.float_mode").default():
    shielded(importlib.import_module, "parallgo.frontend.library.random_functions")

from parallgo.frontend.library.random_functions import bits, normal, uniform

__all__ = ["bits", "normal", "uniform"]


def __dir__() -> list[str]:
    return __all__
