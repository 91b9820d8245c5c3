"""Work on real-valued data: the error of sums, whether they repeat, and a compute-bound map."""

import hashlib
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from parallgo_bench.fixture import Fixture, attempt
from parallgo_bench.grid import COMPUTE, DISTINCT, ERROR, TRIGONOMETRY, Case, Missing, Result
from parallgo_bench.timing import Call, waiting

RUNS = 5


def exact_sum(x: NDArray[Any]) -> Fraction:
    """Of multiples of 2**-53 below 1, in two halves that each fit 64 bits."""
    high, low = np.divmod(np.ldexp(x, 53, dtype=np.float64).astype(np.int64), 2**27)
    return Fraction(int(high.sum()) * 2**27 + int(low.sum()), 2**53)


def measure_sums(fixture: Fixture, dtype: str, size: int) -> list[Result]:
    """Numbers from 0 to 1 never cancel, so rounding errors can build up."""
    x = np.random.default_rng(0).random(size, np.dtype(dtype))
    exact, on_host, results = exact_sum(x), np.empty_like(x), list[Result]()
    shared = [fixture.driver.empty(size, dtype) for _ in range(3)]
    for name in fixture.names:
        with attempt(fixture.case(ERROR, "sum", name, dtype, size), results):
            library = fixture.library(name, dtype, size)
            x_buffer, _, out_buffer, *_ = library.buffers(lambda: shared)
            resident = library.uploader(x_buffer, x)()
            sums = [np.array([library.sum(resident)], dtype) for _ in range(RUNS)]
            digests = set()
            for _ in range(RUNS):
                library.poison(out_buffer)
                library.scan(resident, library.view(out_buffer))
                scanned = library.download(on_host, out_buffer)
                digests.add(hashlib.sha1(scanned.data).digest())
            distinct = {"sum": len({total.tobytes() for total in sums}), "scan": len(digests)}
            for work, total in (("sum", sums[0][0]), ("scan", scanned[-1])):
                case = fixture.case(ERROR, work, name, dtype, size)
                error = float(abs(Fraction(float(total)) / exact - 1))
                results.append(Result(case, error, "relative error"))
                results.append(Result(case._replace(measure=DISTINCT), distinct[work], "results"))
    return results


def measure_compute(fixture: Fixture, dtype: str, size: int) -> list[Result]:
    x, y = np.random.default_rng(0).random((2, size), np.dtype(dtype)) * 16 - 8
    answer = np.cos(np.sin(x, dtype=np.float64)) + np.sin(np.cos(y, dtype=np.float64))
    shared = [fixture.driver.empty(size, dtype) for _ in range(3)]
    calls, results = dict[Case, Call](), list[Result]()
    for name in fixture.names:
        case = fixture.case(COMPUTE, TRIGONOMETRY, name, dtype, size)
        with attempt(case, results):
            library = fixture.library(name, dtype, size)
            if not hasattr(library, "trigonometry"):
                raise Missing("its shim has only sum, scan and saxpy")
            x_buffer, y_buffer, out_buffer, *_ = library.buffers(lambda: shared)
            inputs = library.uploader(x_buffer, x)(), library.uploader(y_buffer, y)()
            call: Call = partial(library.trigonometry, *inputs, library.view(out_buffer))
            call = waiting(call, library.wait)
            library.poison(out_buffer)
            call()
            error = np.abs(library.download(np.empty_like(x), out_buffer) - answer).max()
            if error <= 16 * np.finfo(dtype).eps:
                calls[case] = call
            else:
                results.append(Result(case, status="wrong", reason=f"it was off by {error:.1e}"))
    return results + fixture.time(calls)
