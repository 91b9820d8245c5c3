"""Polls page-locked memory for a kernel's result, which is quicker than synchronising."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

from parallgo.base.dtypes import DType
from parallgo.memory.host_memory import HostReadback

# Marks a readback as empty. A result with these bits falls back to synchronising.
_EMPTY = 0x7FF5_A5A5_7FA5_A5A5
# About 50 microseconds. A longer wait is left to the driver, which releases the GIL.
_POLLS = range(1024)


class PolledReadback(HostReadback):
    def __init__(self, idle: list[Any], owner: Any, address: int, wait: Callable[[], None]) -> None:
        super().__init__(idle, owner, address)
        self._wait = wait
        self._word = self._bytes.view(np.int64).data
        self._word[0] = _EMPTY
        self._is_flag = False

    def cleared(self) -> Self:
        self._is_flag = True
        return super().cleared()

    def collect(self, dtype: DType) -> Any:
        word = self._word
        # A flag may be written many times or never, and a complex number in two parts.
        if self._is_flag or dtype.kind == "c":
            self._wait()
        else:
            for _ in _POLLS:
                if word[0] != _EMPTY:
                    break
            else:
                self._wait()
        value = self.read(dtype)
        word[0], self._is_flag = _EMPTY, False
        self._idle.append(self)
        return value
