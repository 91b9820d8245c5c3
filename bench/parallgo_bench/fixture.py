"""The fixture for one device: its driver, the libraries that run there, and the times so far."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import parallgo as pg
from parallgo_bench import libraries
from parallgo_bench.drivers import DRIVERS
from parallgo_bench.grid import LIBRARIES, SPECIALISTS, Case, Effort, Missing, Result
from parallgo_bench.libraries import Library
from parallgo_bench.timing import Call, time_interleaved


def library_names(device: pg.Device, wanted: Sequence[str]) -> list[str]:
    """Those of the `wanted` that run on the device, or else all but the specialists."""
    usual = LIBRARIES[device.backend]
    return [name for name in usual + SPECIALISTS[device.backend] if name in (wanted or usual)]


class Fixture:
    def __init__(self, device: pg.Device, effort: Effort, names: Sequence[str] = ()) -> None:
        self.device = device
        self.effort = effort
        self.driver = DRIVERS[device.backend](device)
        self.cache_bytes = self.driver.cache_bytes()
        self.names = library_names(device, names)
        self.versions: dict[str, str] = {}
        self.missing: dict[str, str] = {}
        # Used to predict, and skip, a slow call.
        self.seconds: dict[Case, float] = {}
        self._classes: dict[str, type[Library]] = {}

    def load(self, name: str) -> None:
        """Imports or builds a library, once. Several may load at a time."""
        if name not in self._classes and name not in self.missing:
            try:
                self._classes[name], self.versions[name] = libraries.load(name, self.driver)
            except Missing as reason:
                self.missing[name] = str(reason)
            except Exception as error:
                self.missing[name] = f"it cannot be loaded: {type(error).__name__}: {error}"

    def library(self, name: str, dtype: str, size: int) -> Library:
        self.load(name)
        if name in self.missing:
            raise Missing(self.missing[name])
        return self._classes[name](self.driver, dtype, size)

    def time(self, calls: Mapping[Case, Call]) -> list[Result]:
        timings = time_interleaved(calls, self.effort)
        self.seconds |= {case: timing.seconds for case, timing in timings.items()}
        return [Result(case, seconds, spread=spread) for case, (seconds, spread) in timings.items()]

    def description(self) -> dict[str, Any]:
        cache = f"{self.cache_bytes / 2**20:.4g} MiB" if self.cache_bytes else "unknown"
        facts = self.driver.facts() | {"cache": cache}
        device = {"name": self.device.name, "kind": self.device.kind}
        return device | {"facts": facts, "versions": self.versions}

    def case(self, measure: str, work: str, library: str, dtype: str, size: int) -> Case:
        return Case(measure, work, self.device.id, library, dtype, size)


def with_bandwidth(result: Result, nbytes: int, fits_cache: bool) -> Result:
    assert result.value
    return replace(result, gb_per_second=nbytes / result.value / 1e9, fits_cache=fits_cache)


def wrong(case: Case) -> Result:
    return Result(case, status="wrong", reason="it gave a wrong answer")


@contextmanager
def attempt(case: Case, results: list[Result]) -> Iterator[None]:
    """Reports a case that cannot be measured, and lets the others go on."""
    try:
        yield
    except (Missing, MemoryError) as reason:
        results.append(Result(case, status="skipped", reason=str(reason) or "out of memory"))
    except Exception as error:
        results.append(Result(case, status="failed", reason=f"{type(error).__name__}: {error}"))
