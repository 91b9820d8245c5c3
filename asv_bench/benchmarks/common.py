"""What the benchmarks share: their rounds, their data, and when they skip."""

import timeit
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from time import perf_counter
from typing import Any, TypeAlias, TypeVar

import parallgo as pg
from parallgo_bench.resident import Data
from parallgo_bench.timing import Call

# The form in which asv takes a timing.
Samples: TypeAlias = dict[str, Any]
Method = TypeVar("Method", bound=Callable[..., Any])

BACKENDS = ["cpu", "opencl", "cuda"]
# One size that shows the cost of a call, and one that shows the cost of its kernels.
SMALL, LARGE = 10**3, 10**7
ROUNDS = 12
# How long each case repeats its call in a round.
SECONDS = 0.01


@contextmanager
def skipping_what_is_missing() -> Iterator[None]:
    """asv skips on NotImplementedError: a backend, memory, or a call that an old commit lacks."""
    try:
        yield
    except (pg.BackendUnavailableError, MemoryError) as error:
        raise NotImplementedError(str(error)) from None
    except AttributeError as error:
        if error.obj is not pg:
            raise
        raise NotImplementedError(str(error)) from None
    except TypeError as error:
        if "unexpected keyword argument" not in str(error):
            raise
        raise NotImplementedError(str(error)) from None


@lru_cache(maxsize=1)
def resident(backend: str, dtype: str, size: int) -> Data:
    return Data(backend, dtype, size)


def tracks_seconds(rounds: int = ROUNDS) -> Callable[[Method], Method]:
    """Gives rounds to a `track_` method that returns `Samples`, as a `time_` method has."""

    def decorate(method: Method) -> Method:
        vars(method).update(unit="seconds", rounds=rounds)
        return method

    return decorate


def samples(*seconds: float) -> Samples:
    return {"samples": seconds, "number": 1}


def repeats(call: Call) -> Samples:
    timer, times, deadline = timeit.Timer(call), list[float](), perf_counter() + SECONDS
    while not times or perf_counter() < deadline:
        times.append(timer.timeit(1))
    return samples(*times)


class Benchmark(ABC):
    rounds, number, warmup_time, min_run_count = ROUNDS, 1, 0, 1
    repeat = (1, 10_000, SECONDS)

    def setup(self, *params: Any) -> None:
        # asv sets up again before each repeat.
        if not hasattr(self, "call"):
            with skipping_what_is_missing():
                self.call = self.prepared(*params)

    @abstractmethod
    def prepared(self, *params: Any, **keywords: Any) -> Call:
        """The call to time. It has run once, and waits for its device."""
