"""parallgo, through its public calls alone."""

import math
from collections.abc import Callable
from functools import partial
from importlib.metadata import version
from typing import Any

from numpy.typing import NDArray

import parallgo as pg
from parallgo_bench.drivers import Driver
from parallgo_bench.functions.workloads import sines
from parallgo_bench.libraries import Library


class Parallgo(Library):
    def __init__(self, driver: Driver, dtype: str, size: int, backend: str | None = None) -> None:
        super().__init__(driver, dtype, size)
        self._id = driver.device.id
        self.wait = self.wait and partial(pg.synchronize, self._id)
        self.sum = lambda x: pg.reduce(x, backend=backend)
        self.scan = lambda x, out: pg.scan(x, out=out, backend=backend)
        self.saxpy = lambda a, x, y, out: pg.saxpy(a, x, y, out=out, backend=backend)
        self.trigonometry = lambda x, y, out: pg.transform(sines, x, y, out=out, backend=backend)

    @classmethod
    def prepare(cls, driver: Driver) -> str:
        return version("parallgo")

    def on_host(self) -> Library:
        return Parallgo(self.driver, self.dtype.name, self.size, self._id)

    def buffers(self, shared: Callable[[], list[Any]]) -> list[Any]:
        return [None, None, *(pg.empty(self.size, self.dtype, backend=self._id) for _ in "12")]

    def uploader(self, buffer: Any, source: NDArray[Any]) -> Callable[[], Any]:
        return partial(pg.to_device, source, self._id)

    def download(self, target: NDArray[Any], buffer: Any) -> Any:
        return pg.to_host(buffer)

    def poison(self, buffer: Any) -> None:
        pg.transform(lambda _: math.nan, buffer, out=buffer)
