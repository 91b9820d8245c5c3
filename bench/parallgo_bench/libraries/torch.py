"""PyTorch, on the cpu and on CUDA."""

from typing import Any

import torch

from parallgo_bench.drivers import CpuDriver, Driver
from parallgo_bench.grid import Missing
from parallgo_bench.libraries import Library


class Pytorch(Library):
    def __init__(self, driver: Driver, dtype: str, size: int) -> None:
        super().__init__(driver, dtype, size)
        self.sum = lambda x: x.sum().item()
        self.scan = lambda x, out: torch.cumsum(x, 0, out=out)
        self.saxpy = lambda a, x, y, out: torch.add(y, x, alpha=a, out=out)
        self.trigonometry = lambda x, y, out: torch.sin(x, out=out).cos_().add_(y.cos().sin_())

    @classmethod
    def prepare(cls, driver: Driver) -> str:
        if isinstance(driver, CpuDriver):
            torch.set_num_threads(driver.threads)
        elif not torch.cuda.is_available():
            raise Missing(f"PyTorch {torch.__version__} finds no CUDA device")
        return str(torch.__version__)

    def view(self, buffer: Any) -> Any:
        return torch.from_dlpack(buffer)
