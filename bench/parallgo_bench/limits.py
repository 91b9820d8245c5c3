"""A device's peak copy and transfer speeds, and each result's share of them."""

from dataclasses import replace
from functools import partial

import numpy as np

import parallgo as pg
from parallgo_bench.drivers import CpuDriver, Driver
from parallgo_bench.fixture import Fixture, attempt, with_bandwidth
from parallgo_bench.grid import DRIVER, LIMIT, MODES, OURS, Case, Result
from parallgo_bench.modes import traffic
from parallgo_bench.resident import same
from parallgo_bench.timing import Call, warmed
from parallgo_bench.workloads import WORKLOADS


def _calls(driver: Driver, nbytes: int) -> dict[tuple[str, str], Call]:
    """A driver's copy or fill is not always the fastest, so parallgo's kernels are tried too."""
    count, device = nbytes // 4, driver.device.id
    pageable = np.arange(count, dtype=np.float32)
    source, target = driver.uploaded(pageable), driver.empty(count, np.float32)
    x, out = pg.to_device(pageable, device), pg.empty(count, np.float32, backend=device)
    calls = {
        ("copy", DRIVER): driver.copy(target, source),
        ("copy", OURS): lambda: pg.transform(same, x, out=out),
        ("fill", DRIVER): driver.fill(target, 0),
        ("fill", OURS): lambda: pg.transform(same, 0.0, out=out),
    }
    if not isinstance(driver, CpuDriver):
        pinned = driver.pinned(count, np.float32)
        pinned[...] = pageable
        for kind, memory in (("pageable", pageable), ("pinned", pinned)):
            calls[f"upload, {kind}", DRIVER] = partial(driver.upload, target, memory)
            calls[f"download, {kind}", DRIVER] = partial(driver.download, memory, source)
    ours = partial(pg.synchronize, device)
    calls = {key: warmed(call, ours if OURS in key else driver.wait) for key, call in calls.items()}
    if driver.device.kind == "cpu" and not isinstance(driver, CpuDriver):
        # It has the host's memory, and so the host's limit.
        host = CpuDriver(driver.device)
        copy = host.copy(host.empty(count, np.float32), pageable)
        calls["copy", "host"] = warmed(copy, host.wait)
    return calls


def measure_limits(fixture: Fixture, nbytes: int) -> list[Result]:
    case, results = partial(fixture.case, LIMIT, dtype="bytes", size=nbytes), list[Result]()
    with attempt(case("copy", DRIVER), results):
        calls = _calls(fixture.driver, nbytes)
        for result in fixture.time({case(*key): call for key, call in calls.items()}):
            # A copy reads and writes, and is counted as the algorithms are.
            moved = 2 * nbytes if result.case.work == "copy" else nbytes
            fits = result.case.work in ("copy", "fill") and moved <= fixture.cache_bytes
            results.append(with_bandwidth(result, moved, fits))
    return results


def measure_launch(fixture: Fixture) -> list[Result]:
    case, results = fixture.case(LIMIT, "empty launch", DRIVER, "bytes", 0), list[Result]()
    with attempt(case, results):
        launch = warmed(fixture.driver.empty_launch(), fixture.driver.wait)
        results += fixture.time({case: launch})
    return results


def with_shares(results: list[Result], limits: list[Result], device: pg.Device) -> list[Result]:
    """Gives each of a device's timed workloads its share of the limit.

    That is the least time that its bytes need, at the best speeds among the largest limits, over
    the time that it took. A CPU needs no transfers.
    """
    speeds = [best_speed(limits, work) for work in ("copy", "upload", "download")]
    speeds = speeds if device.kind == "gpu" else speeds[:1]
    if not all(speeds):
        return results

    def least_seconds(case: Case) -> float:
        arrays = traffic(case.measure, WORKLOADS[case.work])
        gigabytes = case.size * np.dtype(case.dtype).itemsize / 1e9
        return sum(n * gigabytes / speed for n, speed in zip(arrays, speeds, strict=False))

    return [
        replace(r, share_of_limit=least_seconds(r.case) / r.value)
        if r.case.measure in MODES and r.value
        else r
        for r in results
    ]


def best_speed(results: list[Result], work: str) -> float:
    """The limit in GB/s, at the largest size that was measured; or 0."""
    alike = [r for r in results if r.case.measure == LIMIT and r.case.work.startswith(work)]
    speeds = [(r.case.size, r.gb_per_second) for r in alike if r.gb_per_second]
    return max(speeds)[1] if speeds else 0
