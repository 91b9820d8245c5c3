"""The jobs that `parallgo bench` runs on each device, and the record of a run."""

import json
import platform
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from itertools import product
from typing import Any, NamedTuple

from tqdm import tqdm

import parallgo as pg
from parallgo_bench import cluster, costs, grid, host_data, limits, mapped, numerics, processes
from parallgo_bench.comparison import compare
from parallgo_bench.drivers import CpuDriver
from parallgo_bench.everyday import comparison as everyday
from parallgo_bench.family import comparison as family
from parallgo_bench.fixture import Fixture, attempt, library_names
from parallgo_bench.functions import comparison as functions
from parallgo_bench.grid import NUMERICS_SIZE, Effort, Result
from parallgo_bench.recorded import comparison as recorded

# A job on this many elements takes about twice as long as one on none.
ELEMENTS_PER_STEP = 3 * 10**6


class RunConfig(NamedTuple):
    devices: Sequence[pg.Device]
    # Empty means all.
    libraries: Sequence[str]
    dtypes: Sequence[str]
    # Ascending.
    sizes: Sequence[int]
    effort: Effort
    # Whether to add the measures of --full, such as allocation and accuracy.
    tracks_all: bool
    # One of SUBJECTS.
    subject: str
    # Parts of the names of the calls to time, with --everyday or --analytics. Empty means all.
    calls: Sequence[str]


@dataclass
class BenchmarkRun:
    subject: str
    machine: dict[str, str]
    # By id: a device's `name` and `kind`, `facts`, and its libraries' `versions`.
    devices: dict[str, dict[str, Any]] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)

    def as_json(self) -> str:
        return json.dumps(vars(self) | {"results": [r.as_json() for r in self.results]}, indent=1)

    def title(self) -> str:
        """The subject, each GPU's name, and the processor's if it was measured."""
        gpus = [device["name"] for device in self.devices.values() if device["kind"] == "gpu"]
        others = [device["name"] for device in self.devices.values() if device["kind"] != "gpu"]
        hardware = " and ".join(dict.fromkeys(gpus + others[:1]))
        return f"{grid.SUBJECTS[self.subject]} on {hardware or 'no device'}"


def new_run(subject: str, command: str) -> BenchmarkRun:
    system = f"{platform.system()} on {platform.machine()}"
    facts = {"date": str(date.today()), "system": system, "Python": platform.python_version()}
    return BenchmarkRun(subject, {"command": command} | facts)


class _SuiteJob(NamedTuple):
    """`measure(fixture, *arguments)`, which works on about `size` elements."""

    label: str
    measure: Callable[..., list[Result]]
    arguments: tuple[Any, ...] = ()
    size: int = 0

    @property
    def steps(self) -> int:
        return 1 + self.size // ELEMENTS_PER_STEP


def _core_jobs(config: RunConfig, device: pg.Device) -> Iterator[_SuiteJob]:
    sizes = config.sizes
    largest, first_type = sizes[-1], config.dtypes[0]
    blocks = [nbytes for nbytes in grid.LIMIT_SIZES if nbytes <= 40 * largest]
    for dtype, size in product(config.dtypes, sizes):
        # The other modes add only transfers, which take as long for each byte of any type.
        modes = grid.MODES if dtype == first_type else [grid.RESIDENT]
        yield _SuiteJob(f"{dtype} x {size:,}", compare, (dtype, size, modes), size)
    yield _SuiteJob("an empty launch", limits.measure_launch)
    yield from (_SuiteJob("limits", limits.measure_limits, (n,), n // 32) for n in blocks)
    if not config.tracks_all:
        return
    yield from (_SuiteJob("allocation", costs.measure_allocation, (n,), n // 32) for n in blocks)
    for dtype in config.dtypes:
        some = (dtype, min(largest, NUMERICS_SIZE))
        yield _SuiteJob("peak memory", costs.measure_memory, (dtype, largest), largest // 8)
        yield _SuiteJob("errors", numerics.measure_sums, some, some[1])
        yield _SuiteJob("compute-bound", numerics.measure_compute, some, some[1])
    cold = (first_type, min(largest, grid.COLD_SIZE))
    for name in library_names(device, config.libraries):
        yield _SuiteJob(f"{name}, cold", processes.measure_cold_calls, (*cold, name), NUMERICS_SIZE)
    if device.backend == "cpu":
        yield _SuiteJob("imports", processes.measure_imports)
        for count in _thread_counts(CpuDriver(device).threads):
            scaling = (first_type, largest, count)
            yield _SuiteJob(f"{count} threads", processes.measure_threads, scaling, largest // 8)


def _host_jobs(config: RunConfig, device: pg.Device) -> Iterator[_SuiteJob]:
    sizes = config.sizes
    for size in sizes:
        arguments = (config.dtypes[0], size, [grid.END_TO_END])
        yield _SuiteJob(f"end to end x {size:,}", compare, arguments, size)
    if device.kind == "gpu":
        yield from (_SuiteJob("overlapped", host_data.measure_overlapped, (n,), n) for n in sizes)
        yield _SuiteJob("within a limit", host_data.measure_limited, (sizes[-1],), sizes[-1])
    if device.backend == "cpu":
        for dtype, size in product(config.dtypes, sizes):
            yield _SuiteJob(f"auto x {size:,}", host_data.measure_auto, (dtype, size), size)
    yield _SuiteJob("a memory map", mapped.measure_mapped, (10 * sizes[-1],), sizes[-1])


def _family_jobs(config: RunConfig, device: pg.Device) -> Iterator[_SuiteJob]:
    for size, work in product(config.sizes, grid.OTHER_ALGORITHMS):
        yield _SuiteJob(f"{work} x {size:,}", family.compare, (size, [work]), size)


def _function_jobs(config: RunConfig, device: pg.Device) -> Iterator[_SuiteJob]:
    sizes = config.sizes
    yield _SuiteJob("calls that allocate", functions.measure_allocating)
    yield _SuiteJob("functions", functions.measure_functions, (sizes[-1],), sizes[-1])
    yield _SuiteJob("axes", functions.measure_axes, (sizes[-1],), 2 * sizes[-1])
    yield _SuiteJob("first calls", functions.measure_first_calls, (), NUMERICS_SIZE)


def _everyday_jobs(config: RunConfig, device: pg.Device) -> Iterator[_SuiteJob]:
    for group, size, names in everyday.batches(config.subject, config.sizes, config.calls):
        arguments = (size, names, config.libraries)
        yield _SuiteJob(f"{group} x {size:,}", everyday.compare, arguments, size * len(names))


def _recorded_jobs(config: RunConfig, device: pg.Device) -> Iterator[_SuiteJob]:
    cases = [*product(grid.ALGORITHMS, config.sizes)]
    cases += [(grid.GRADIENTS, size) for size in config.sizes if size in grid.GRADIENT_SIZES]
    for work, size in cases:
        yield _SuiteJob(f"{work} x {size:,}", recorded.compare, (work, size), 20 * size)


def _dask_jobs(config: RunConfig, device: pg.Device) -> Iterator[_SuiteJob]:
    sizes = config.sizes
    yield _SuiteJob("on a cluster", cluster.measure_cluster, (sizes[-1],), sizes[-1])
    for count in grid.BLOCK_COUNTS[: None if config.tracks_all else 1]:
        yield _SuiteJob(f"{count:,} blocks", cluster.measure_graph, (count,), 10**4 * count)


_SUBJECT_JOBS = {
    "core": _core_jobs,
    "family": _family_jobs,
    "functions": _function_jobs,
    "everyday": _everyday_jobs,
    "analytics": _everyday_jobs,
    "recorded": _recorded_jobs,
    "host": _host_jobs,
    "dask": _dask_jobs,
}


def _thread_counts(most: int) -> list[int]:
    return [1 << k for k in range((most - 1).bit_length())] + [most]


def run_suite(config: RunConfig, run: BenchmarkRun) -> None:
    """Adds to `run` as it goes, so an interrupted one keeps what it has."""
    jobs_of = _SUBJECT_JOBS[config.subject]
    jobs = {device: list(jobs_of(config, device)) for device in config.devices}
    steps = sum(job.steps for each in jobs.values() for job in each)
    layout = "{percentage:3.0f}% |{bar:30}| {elapsed} {desc}"
    with tqdm(total=steps, bar_format=layout, leave=False) as progress:
        for device in config.devices:
            fixture, results = Fixture(device, config.effort, config.libraries), list[Result]()
            try:
                for name in fixture.names:
                    progress.set_description_str(f"{device.id} loading or building {name}")
                    fixture.load(name)
                for job in jobs[device]:
                    progress.set_description_str(f"{device.id} {job.label}")
                    with attempt(fixture.case(job.label, "", "all", "", 0), results):
                        results += job.measure(fixture, *job.arguments)
                    pg.pool(device).release()
                    progress.update(job.steps)
            finally:
                run.devices[device.id] = fixture.description()
                run.results += limits.with_shares(results, results, device)
