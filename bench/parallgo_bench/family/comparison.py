"""The other algorithms by every library on one device, on resident data: checked, then timed."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

import parallgo as pg
from parallgo_bench.comparison import skip_if_slow
from parallgo_bench.family.calls import CUPY_CALLS, NUMPY_CALLS, OUR_CALLS
from parallgo_bench.family.data import DATA, Arrays
from parallgo_bench.fixture import Fixture, attempt, with_bandwidth, wrong
from parallgo_bench.grid import FAMILY, FAMILY_TYPE, OTHER_ALGORITHMS, OURS, Case, Result, supports
from parallgo_bench.libraries.native import Native
from parallgo_bench.modes import Trial
from parallgo_bench.timing import waiting

# No result holds this.
_POISON = -(2**30)


class _Problem:
    def __init__(self, work: str, size: int) -> None:
        self.algorithm, self._data = work.split(", ")
        self.size = size

    @cached_property
    def inputs(self) -> Arrays:
        return DATA[self._data](self.size)

    @cached_property
    def answers(self) -> tuple[Any, ...]:
        return NUMPY_CALLS[self.algorithm](*self.inputs)

    def buffers(self, is_tight: bool = False) -> Arrays:
        """A poisoned buffer for each array result, of the input's size if its length can vary."""
        varies = self.algorithm.startswith(("copy_if", "unique", "reduce_by_key", "set_"))
        return tuple(
            np.full(self.size if varies and not is_tight else len(answer), _POISON, answer.dtype)
            for answer in self.answers
            if np.ndim(answer)
        )


def compare(fixture: Fixture, size: int, works: Sequence[str] = OTHER_ALGORITHMS) -> list[Result]:
    return [result for work in works for result in _compare_work(fixture, work, size)]


def _compare_work(fixture: Fixture, work: str, size: int) -> list[Result]:
    problem, results, trials = _Problem(work, size), list[Result](), dict[Case, Trial]()
    for name in (name for name in fixture.names if supports(name, work)):
        case = fixture.case(FAMILY, work, name, FAMILY_TYPE, size)
        with attempt(case, results):
            skip_if_slow(fixture, case)
            trial = _trial(fixture, name, problem)
            outcome: Any = trial.outcome()
            if outcome and all(map(np.array_equal, outcome, problem.answers)):
                trials[case] = trial
            else:
                results.append(wrong(case))
    for result in fixture.time({case: trial.call for case, trial in trials.items()}):
        held = sum(np.asarray(array).nbytes for array in (*problem.inputs, *problem.answers))
        results.append(with_bandwidth(result, held, held <= fixture.cache_bytes))
    return results


def _trial(fixture: Fixture, name: str, problem: _Problem) -> Trial:
    library = fixture.library(name, "float32", problem.size)
    if isinstance(library, Native):
        return _native_trial(library, problem)
    is_tight = name == "NumPy" and problem.algorithm == "reduce_by_key"
    put = partial(pg.to_device, backend=fixture.device) if name == OURS else fixture.driver.uploaded
    function = {OURS: OUR_CALLS, "NumPy": NUMPY_CALLS, "CuPy": CUPY_CALLS}[name][problem.algorithm]
    call = partial(function, *map(put, (*problem.inputs, *problem.buffers(is_tight))))
    return Trial(waiting(call, library.wait), lambda: [*map(pg.to_host, call())])


def _native_trial(library: Native, problem: _Problem) -> Trial:
    driver, buffers, (first, *others) = library.driver, problem.buffers(), problem.inputs
    if problem.algorithm == "histogram":
        buffers = (buffers[0].astype(np.int32),)
    inputs, outs = ([*map(driver.uploaded, arrays)] for arrays in (problem.inputs, buffers))
    name = f"sort_{first.dtype}" if problem.algorithm == "sort" else problem.algorithm
    lengths = len(first), len(others[0]) if others else int(np.count_nonzero(first > 0))
    call = library.family_call(name, lengths, inputs, outs)

    def outcome() -> list[Any]:
        length = call()
        driver.wait()
        for buffer, out in zip(buffers, outs, strict=True):
            driver.download(buffer, out)
        return [buffer[:length] for buffer in buffers]

    return Trial(waiting(call, library.wait), outcome)
