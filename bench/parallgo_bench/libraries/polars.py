"""Polars, on all cores. It is a peer only for totals by group."""

from typing import Any

import polars as pl

from parallgo_bench.drivers import CpuDriver
from parallgo_bench.libraries import Library


class Polars(Library):
    @classmethod
    def prepare(cls, driver: CpuDriver) -> str:
        return str(pl.__version__)

    def view(self, buffer: Any) -> Any:
        return pl.Series(buffer)
