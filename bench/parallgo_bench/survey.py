"""Measures a machine: the jobs for each device, and all that they find."""

import json
import platform
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import partial
from typing import Any, NamedTuple, Self

from tqdm import tqdm

import parallgo as pg
from parallgo_bench import costs, limits, numerics
from parallgo_bench.comparison import compare
from parallgo_bench.grid import LIMIT_SIZES, NUMERICS_SIZE, SIZES, Effort, Result
from parallgo_bench.places import Host
from parallgo_bench.stand import Stand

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


@dataclass
class Survey:
    machine: dict[str, str]
    # By id: a device's `name` and `kind`, `facts`, and its libraries' `versions`.
    devices: dict[str, dict[str, Any]] = field(default_factory=dict)
    results: list[Result] = field(default_factory=list)

    def as_json(self) -> str:
        return json.dumps(vars(self) | {"results": [r.as_json() for r in self.results]}, indent=1)

    @classmethod
    def from_json(cls, text: str) -> Self:
        fields = json.loads(text)
        return cls(**fields | {"results": [*map(Result.from_json, fields["results"])]})


def new_survey(command: str) -> Survey:
    system = f"{platform.system()} on {platform.machine()}"
    facts = {"date": str(date.today()), "system": system, "Python": platform.python_version()}
    return Survey({"command": command} | facts)


class _Job(NamedTuple):
    label: str
    size: int
    measure: Callable[[Stand], list[Result]]

    @property
    def steps(self) -> int:
        return 1 + self.size // ELEMENTS_PER_STEP


def _jobs(request: Request, device: pg.Device) -> Iterator[_Job]:
    def job(label: str, measure: Callable[..., list[Result]], *arguments: Any) -> _Job:
        size = arguments[-1] // (4 if len(arguments) == 1 else 1) if arguments else 0
        label = " ".join(map(str, (device.id, label, *arguments)))
        return _Job(label, size, lambda stand: measure(stand, *arguments))

    sizes = [size for size in SIZES if size < request.largest] + [request.largest]
    blocks = [nbytes for nbytes in LIMIT_SIZES if nbytes <= 40 * request.largest]
    yield job("launch", limits.measure_launch)
    yield from (job("limits", limits.measure_limits, nbytes) for nbytes in blocks)
    yield from (job("compare", compare, dtype, size) for dtype in request.dtypes for size in sizes)
    if not request.tracks_all:
        return
    yield from (job("allocation", costs.measure_allocation, nbytes) for nbytes in blocks)
    for dtype in request.dtypes:
        yield job("memory", costs.measure_memory, dtype, request.largest)
        yield job("errors", numerics.measure_sums, dtype, min(request.largest, NUMERICS_SIZE))
        yield job("compute", numerics.measure_compute, dtype, min(request.largest, NUMERICS_SIZE))
    if device.backend == "cpu":
        yield job("import", costs.measure_imports)
        for threads in _thread_counts(Host(device).threads):
            scaling = partial(costs.measure_threads, threads=threads)
            yield job(f"{threads} threads", scaling, request.dtypes[0], request.largest)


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
                    progress.set_description_str(job.label)
                    results += job.measure(stand)
                    pg.pool(device).release()
                    progress.update(job.steps)
            finally:
                survey.devices[device.id] = stand.description()
                survey.results += limits.with_shares(results, device)
