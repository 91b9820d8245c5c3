"""Measures a machine: the jobs for each device, and all that they find."""

import json
import platform
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import product
from typing import Any, NamedTuple

from tqdm import tqdm

import parallgo as pg
from parallgo_bench import cluster, costs, host_data, limits, mapped, numerics, processes
from parallgo_bench.comparison import compare
from parallgo_bench.family import contest as family
from parallgo_bench.functions import contest as functions
from parallgo_bench.grid import (
    BLOCK_COUNTS,
    COLD_SIZE,
    END_TO_END,
    LIMIT_SIZES,
    NUMERICS_SIZE,
    OTHER_ALGORITHMS,
    RESIDENT,
    SIZES,
    SUBJECTS,
    WAYS,
    Effort,
    Result,
)
from parallgo_bench.places import Host
from parallgo_bench.stand import Stand, attempt, contenders

# A job on this many elements takes about twice as long as one on none.
ELEMENTS_PER_STEP = 3 * 10**6


class Request(NamedTuple):
    devices: Sequence[pg.Device]
    # None but these; or all, if it is empty.
    libraries: Sequence[str]
    dtypes: Sequence[str]
    largest: int
    effort: Effort
    # Whether to go beyond the comparison and the limits.
    tracks_all: bool
    # One of SUBJECTS.
    subject: str


@dataclass
class Survey:
    subject: str
    machine: dict[str, str]
    # By id: a device's `name` and `kind`, `facts`, and its libraries' `versions`.
    devices: dict[str, dict[str, Any]] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)

    def as_json(self) -> str:
        return json.dumps(vars(self) | {"results": [r.as_json() for r in self.results]}, indent=1)

    def title(self) -> str:
        """With each GPU, and the processor if it was measured."""
        gpus = [device["name"] for device in self.devices.values() if device["kind"] == "gpu"]
        others = [device["name"] for device in self.devices.values() if device["kind"] != "gpu"]
        hardware = " and ".join(dict.fromkeys(gpus + others[:1]))
        return f"{SUBJECTS[self.subject]} on {hardware or 'no device'}"


def new_survey(subject: str, command: str) -> Survey:
    system = f"{platform.system()} on {platform.machine()}"
    facts = {"date": str(date.today()), "system": system, "Python": platform.python_version()}
    return Survey(subject, {"command": command} | facts)


class _Job(NamedTuple):
    """`measure` takes the stand and the `arguments`, and works on about `size` elements."""

    label: str
    measure: Callable[..., list[Result]]
    arguments: tuple[Any, ...] = ()
    size: int = 0

    @property
    def steps(self) -> int:
        return 1 + self.size // ELEMENTS_PER_STEP


def _jobs(request: Request, device: pg.Device) -> Iterator[_Job]:
    sizes = [size for size in SIZES if size < request.largest] + [request.largest]
    return _SUBJECT_JOBS[request.subject](request, device, sizes)


def _core_jobs(request: Request, device: pg.Device, sizes: list[int]) -> Iterator[_Job]:
    largest, first_type = request.largest, request.dtypes[0]
    blocks = [nbytes for nbytes in LIMIT_SIZES if nbytes <= 40 * largest]
    for dtype, size in product(request.dtypes, sizes):
        # The other ways add only transfers, which take as long for each byte of any type.
        ways = WAYS if dtype == first_type else [RESIDENT]
        yield _Job(f"{dtype} x {size:,}", compare, (dtype, size, ways), size)
    yield _Job("an empty launch", limits.measure_launch)
    yield from (_Job("limits", limits.measure_limits, (n,), n // 32) for n in blocks)
    if not request.tracks_all:
        return
    yield from (_Job("allocation", costs.measure_allocation, (n,), n // 32) for n in blocks)
    for dtype in request.dtypes:
        some = (dtype, min(largest, NUMERICS_SIZE))
        yield _Job("peak memory", costs.measure_memory, (dtype, largest), largest // 8)
        yield _Job("errors", numerics.measure_sums, some, some[1])
        yield _Job("compute-bound", numerics.measure_compute, some, some[1])
    cold = (first_type, min(largest, COLD_SIZE))
    for name in contenders(device, request.libraries):
        yield _Job(f"{name}, cold", processes.measure_cold_calls, (*cold, name), NUMERICS_SIZE)
    if device.backend == "cpu":
        yield _Job("imports", processes.measure_imports)
        for count in _thread_counts(Host(device).threads):
            scaling = (first_type, largest, count)
            yield _Job(f"{count} threads", processes.measure_threads, scaling, largest // 8)


def _host_jobs(request: Request, device: pg.Device, sizes: list[int]) -> Iterator[_Job]:
    for size in sizes:
        yield _Job(f"end to end x {size:,}", compare, (request.dtypes[0], size, [END_TO_END]), size)
    if device.kind == "gpu":
        yield from (_Job("overlapped", host_data.measure_overlapped, (n,), n) for n in sizes)
        yield _Job("within a limit", host_data.measure_limited, (sizes[-1],), sizes[-1])
    if device.backend == "cpu":
        for dtype, size in product(request.dtypes, sizes):
            yield _Job(f"auto x {size:,}", host_data.measure_auto, (dtype, size), size)
    yield _Job("a memory map", mapped.measure_mapped, (10 * sizes[-1],), sizes[-1])


def _family_jobs(request: Request, device: pg.Device, sizes: list[int]) -> Iterator[_Job]:
    for size, work in product(sizes, OTHER_ALGORITHMS):
        yield _Job(f"{work} x {size:,}", family.compare, (size, [work]), size)


def _function_jobs(request: Request, device: pg.Device, sizes: list[int]) -> Iterator[_Job]:
    yield _Job("calls that allocate", functions.measure_allocating)
    yield _Job("functions", functions.measure_functions, (sizes[-1],), sizes[-1])
    yield _Job("axes", functions.measure_axes, (sizes[-1],), 2 * sizes[-1])
    yield _Job("first calls", functions.measure_first_calls, (), NUMERICS_SIZE)


def _dask_jobs(request: Request, device: pg.Device, sizes: list[int]) -> Iterator[_Job]:
    yield _Job("on a cluster", cluster.measure_cluster, (sizes[-1],), sizes[-1])
    for count in BLOCK_COUNTS[: None if request.tracks_all else 1]:
        yield _Job(f"{count:,} blocks", cluster.measure_graph, (count,), 10**4 * count)


_SUBJECT_JOBS = {
    "core": _core_jobs,
    "family": _family_jobs,
    "functions": _function_jobs,
    "host": _host_jobs,
    "dask": _dask_jobs,
}


def _thread_counts(most: int) -> list[int]:
    return [1 << k for k in range((most - 1).bit_length())] + [most]


def carry_out(request: Request, survey: Survey) -> None:
    """Adds to `survey` as it goes, so an interrupted one keeps what it has."""
    jobs = {device: list(_jobs(request, device)) for device in request.devices}
    steps = sum(job.steps for each in jobs.values() for job in each)
    layout = "{percentage:3.0f}% |{bar:30}| {elapsed} {desc}"
    with tqdm(total=steps, bar_format=layout, leave=False) as progress:
        for device in request.devices:
            stand, results = Stand(device, request.effort, request.libraries), list[Result]()
            try:
                for name in stand.names:
                    progress.set_description_str(f"{device.id} loading or building {name}")
                    stand.load(name)
                for job in jobs[device]:
                    progress.set_description_str(f"{device.id} {job.label}")
                    with attempt(stand.case(job.label, "", "all", "", 0), results.append):
                        results += job.measure(stand, *job.arguments)
                    pg.pool(device).release()
                    progress.update(job.steps)
            finally:
                survey.devices[device.id] = stand.description()
                survey.results += limits.with_shares(results, results, device)
