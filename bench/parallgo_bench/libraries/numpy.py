"""NumPy, with no temporary where it can do without. It runs on one core."""

from typing import Any

import numpy as np

from parallgo_bench.drivers import CpuDriver
from parallgo_bench.libraries import Library


class Numpy(Library):
    def __init__(self, driver: CpuDriver, dtype: str, size: int) -> None:
        super().__init__(driver, dtype, size)
        self.sum = np.add.reduce
        self.scan = lambda x, out: np.add.accumulate(x, out=out)
        self.saxpy = lambda a, x, y, out: np.add(np.multiply(x, a, out), y, out)
        self.trigonometry = _trigonometry

    @classmethod
    def prepare(cls, driver: CpuDriver) -> str:
        return np.__version__


def _trigonometry(x: Any, y: Any, out: Any) -> None:
    other = np.cos(y)
    np.add(np.cos(np.sin(x, out), out), np.sin(other, other), out)
