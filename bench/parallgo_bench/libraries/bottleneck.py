"""Bottleneck, which runs on one core. It is a peer only for windows."""

import bottleneck

from parallgo_bench.drivers import CpuDriver
from parallgo_bench.libraries import Library


class Bottleneck(Library):
    @classmethod
    def prepare(cls, driver: CpuDriver) -> str:
        return str(bottleneck.__version__)
