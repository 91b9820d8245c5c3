"""NumPy, with no temporary where it can do without. It runs on one core."""

from typing import Any

import numpy as np

from parallgo_bench.libraries import Library
from parallgo_bench.places import Host


class Numpy(Library):
    def __init__(self, place: Host, dtype: str, size: int) -> None:
        super().__init__(place, dtype, size)
        self.sum = np.add.reduce
        self.scan = lambda x, out: np.add.accumulate(x, out=out)
        self.saxpy = lambda a, x, y, out: np.add(np.multiply(x, a, out), y, out)
        self.trigonometry = _trigonometry

    @classmethod
    def prepare(cls, place: Host) -> str:
        return np.__version__


def _trigonometry(x: Any, y: Any, out: Any) -> None:
    other = np.cos(y)
    np.add(np.cos(np.sin(x, out), out), np.sin(other, other), out)
