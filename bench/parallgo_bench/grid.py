"""What is measured, and the record of one result. asv's plugins import it without NumPy."""

from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

OURS = "parallgo"
# What a run can measure, with its title. Each but the first has an option of its name.
SUBJECTS = {
    "core": "Sum, scan and saxpy",
    "family": "The other algorithms",
    "functions": "Functions and axes",
    "everyday": "Everyday calls",
    "analytics": "Grouping, selection, windows and random numbers",
    "recorded": "Recorded programs",
    "host": "Host data",
    "dask": "Dask",
}
# The library name under which a device's own routines are reported.
DRIVER = "driver"
ALGORITHMS = ("sum", "scan", "saxpy")
RESIDENT, END_TO_END, SEQUENCE = MODES = ("resident", "end to end", "sequence")
# The measures of calls on host arrays, and what parallgo is compared with in them.
OVERLAPPED, LIMITED, AUTO, MAPPED = "overlapped", "within a limit", "auto", "memory map"
BARE, UNLIMITED = "the bare transfers", "no limit"
# The measures of calls on Dask arrays. Those of a graph are for each block, and have these units.
CLUSTER, GRAPH, DASK = "on a cluster", "graph", "Dask"
CHUNKINGS, BLOCK_COUNTS = ("default blocks", "odd blocks"), (100, 1000, 10_000)
GRAPH_MEASURES = {"tasks": "", "dependencies": "", "building": "seconds", "running": "seconds"}
# The measures of functions and axes, and the calls of parallgo's that they are compared with.
ALLOCATING, FUNCTIONS, AXES = "calls that allocate", "functions", "axes"
FIRST_FUNCTION = "first call of a function"
BUILT_IN, A_SUM, A_COPY, NO_AXIS = "the built-in", "a sum", "a copy", "no axis"
# The measures of the everyday calls, and parallgo's own call on dense inputs.
EVERYDAY, SMALL_CALLS, DENSE = "everyday calls", "small calls", "the dense call"
# Arrays of float32 that fit a processor's cache, and arrays that fit few.
EVERYDAY_SIZES = (4 * 10**6, 2**24)
# The measure of the calls of --analytics, and parallgo's own calls that they are compared with.
ANALYTICS, A_SORT, A_SCATTER, SORTING_FIRST = "analytics", "a sort", "a scatter", "sorting first"
# The measures of --recorded: a program, a graph or a compiled loop; plain calls; and recording.
RECORDED, LOOPED, RECORDING = "recorded", "in a loop", "recording"
CHAIN_LENGTH, CHAIN_SIZES = 50, (10**3, 10**4, 10**5)
GRADIENTS, GRADIENT_STEPS, GRADIENT_SIZES = "conjugate gradients", 200, (10**4, 10**6)
# What parallgo is compared with, other than another library.
BASELINES = (
    BARE,
    UNLIMITED,
    BUILT_IN,
    A_SUM,
    A_COPY,
    NO_AXIS,
    DENSE,
    A_SORT,
    A_SCATTER,
    SORTING_FIRST,
)
# The other measures.
FIRST_CALL, LIMIT, ALLOCATION, MEMORY = "first call", "limit", "allocation", "peak memory"
THREADS, IMPORT, COMPUTE = "threads", "import", "compute-bound"
ERROR, DISTINCT, COLD_CALL = "error", "distinct results", "cold call"
ALLOCATIONS = ("allocate and free", "allocate, fill and free")
TRIGONOMETRY = "cos(sin(x)) + sin(cos(y))"
DTYPES = ("float32", "float64")
SIZES = tuple(10**power for power in range(3, 9))
LIBRARIES = {
    "cpu": (OURS, "NumPy", "Numba", "PyTorch", "oneTBB"),
    "opencl": (OURS, "PyOpenCL", "Boost.Compute"),
    "cuda": (OURS, "CuPy", "PyTorch", "cuda.compute", "CUB", "Thrust"),
}
DETERMINISTIC = "deterministic PyTorch"
# The peers that only one subject has.
SPECIALISTS = {"cpu": ("Polars", "Bottleneck", "JAX"), "opencl": (), "cuda": (DETERMINISTIC, "JAX")}
PEERS = sorted(
    {name for names in (*LIBRARIES.values(), *SPECIALISTS.values()) for name in names} - {OURS}
)
ANALYTICS_LIBRARIES = (OURS, "NumPy", "PyTorch", "CUB", "Polars", "Bottleneck", DETERMINISTIC)
# In bytes, for the limits and allocation.
LIMIT_SIZES = (*SIZES, 4 * 10**8)
# Enough to show an error or a compute-bound speed, and quick to check.
NUMERICS_SIZE = 10**7
# Enough to need all that a library compiles, and too little to take time itself.
COLD_SIZE = 10**6

FAMILY, FAMILY_TYPE = "the other algorithms", "32 bits"
_RUNS = ("1", "10", "10^4", "power-law length")
SETS = ("set_union", "set_intersection", "set_difference", "set_symmetric_difference")
# Each is an algorithm, and the name of its data.
OTHER_ALGORITHMS = (
    *(f"{name}, whole numbers" for name in ("sum", "argmin", "minmax", "count_if")),
    *("copy_if, half kept", "partition, half kept", "unique, half repeated"),
    *(f"{name}_by_key, runs of {run}" for name in ("reduce", "scan") for run in _RUNS),
    *(f"segmented_{name}, segments of {run}" for name in ("reduce", "scan") for run in _RUNS[1:]),
    *(f"sort, {data}" for data in ("int32", "float32", "sorted", "reversed", "all equal")),
    *("sort_by_key, int32 and float32", "argsort, int32", "merge, random halves"),
    *(f"{name}, half in common" for name in SETS),
    *("histogram, flat", "histogram, one bin"),
)
_SEARCHES, _SORTS = ("sum", "argmin", "minmax", "count_if"), ("sort", "sort_by_key")
_SELECTIONS = ("copy_if", "unique", "reduce_by_key")
# The algorithms that each peer has. parallgo and NumPy have all.
_SUPPORTED = {
    "CuPy": (*_SEARCHES, *_SORTS, "copy_if", "argsort", "histogram"),
    "CUB": (*_SELECTIONS, *_SORTS, "scan_by_key", "segmented_reduce", "histogram"),
    "Thrust": ("partition", "merge", *SETS),
    "Boost.Compute": (*_SELECTIONS, *_SORTS, "partition", "merge", *SETS),
}
FAMILY_LIBRARIES = (OURS, "NumPy", *_SUPPORTED)


def supports(library: str, work: str) -> bool:
    """Whether a library implements `work`, which is one of OTHER_ALGORITHMS."""
    return library in (OURS, "NumPy") or work.partition(",")[0] in _SUPPORTED.get(library, ())


class Missing(Exception):
    """Why something cannot be measured on this machine."""


@dataclass(frozen=True)
class Effort:
    """Each library has `rounds` turns, or as many as fit in a quarter of `patience` seconds.

    One that would need more than `patience` for a single call is skipped.
    """

    rounds: int
    patience: float


QUICK = Effort(3, 1.0)
THOROUGH = Effort(15, 20.0)


class Case(NamedTuple):
    """`size` counts elements of `dtype`, which for the limits and allocation is "bytes"."""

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

    def as_json(self) -> dict[str, Any]:
        fields = dict(vars(self))
        return fields.pop("case")._asdict() | fields  # type: ignore[no-any-return]

    @classmethod
    def from_json(cls, fields: dict[str, Any]) -> Self:
        rest = dict(fields)
        return cls(Case(*map(rest.pop, Case._fields)), **rest)
