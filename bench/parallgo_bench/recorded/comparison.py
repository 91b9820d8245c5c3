"""Checks each library's loop, and then times them by turns."""

from typing import Any

import numpy as np

from parallgo_bench.fixture import Fixture, attempt, wrong
from parallgo_bench.grid import ALGORITHMS, OURS, RECORDED, Case, Result
from parallgo_bench.recorded import chains, gradients
from parallgo_bench.timing import Call


def compare(fixture: Fixture, work: str, size: int) -> list[Result]:
    """`work` is one of ALGORITHMS, or GRADIENTS."""
    # A chain's whole numbers are exact in any order. The gradients' roundings differ, and grow.
    job: Any = chains if work in ALGORITHMS else gradients
    dtype, tolerance = ("float32", 0.0) if job is chains else ("float64", 1e-6)
    answer, results, calls = job.answer(work, size), list[Result](), dict[Case, Call]()
    for name in (name for name in fixture.names if name in (OURS, *job.PEERS)):
        with attempt(fixture.case(RECORDED, work, name, dtype, size), results):
            for measure, call, outcome in job.entries(fixture, name, work, size):
                case = fixture.case(measure, work, name, dtype, size)
                if (
                    outcome
                    and not np.abs(outcome() - answer).max() <= tolerance * abs(answer).max()
                ):
                    results.append(wrong(case))
                else:
                    call()
                    calls[case] = call
    return results + fixture.time(calls)
