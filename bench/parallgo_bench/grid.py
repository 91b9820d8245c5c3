"""What is measured, and the record of one result. asv imports it often, so it is light."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

OURS = "parallgo"
# Stands for the device's own routines, where a library's name would.
DRIVER = "driver"
ALGORITHMS = ("sum", "scan", "saxpy")
RESIDENT, END_TO_END, SEQUENCE = WAYS = ("resident", "end to end", "sequence")
DTYPES = ("float32", "float64")
SIZES = tuple(10**power for power in range(3, 9))
LIBRARIES = {
    "cpu": (OURS, "NumPy", "Numba", "PyTorch", "oneTBB"),
    "opencl": (OURS, "PyOpenCL", "Boost.Compute"),
    "cuda": (OURS, "CuPy", "PyTorch", "CUB", "Thrust"),
}
# The limits are measured in bytes.
LIMIT_SIZES = (*SIZES, 4 * 10**8)


class Missing(Exception):
    """Why something cannot be measured on this machine."""


@dataclass(frozen=True)
class Effort:
    """Each contender has `rounds` turns, or as many as fit in `patience` seconds.

    One that would need longer than that for a single call is skipped.
    """

    rounds: int
    patience: float


QUICK = Effort(3, 0.5)
THOROUGH = Effort(15, 20.0)


class Case(NamedTuple):
    measure: str
    work: str
    device: str
    library: str
    dtype: str
    size: int


@dataclass(frozen=True)
class Result:
    """Only a result whose status is "ok" has a value, and only such results are ranked."""

    case: Case
    value: float | None = None
    unit: str = "seconds"
    # The distance between the quartiles, over the median.
    spread: float | None = None
    gb_per_second: float | None = None
    share_of_limit: float | None = None
    fits_cache: bool = False
    status: Literal["ok", "wrong", "failed", "skipped"] = "ok"
    reason: str = ""
