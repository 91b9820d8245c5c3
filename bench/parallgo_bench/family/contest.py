"""The libraries on one device, with resident data: checked, and then timed in turns."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np

import parallgo as pg
from parallgo_bench.comparison import refuse_if_slow
from parallgo_bench.family.data import DATA, Arrays
from parallgo_bench.family.lines import CUPY_LINES, NUMPY_LINES, OUR_LINES
from parallgo_bench.grid import FAMILY, FAMILY_TYPE, OTHER_ALGORITHMS, OURS, Case, Result, enters
from parallgo_bench.libraries.native import Native
from parallgo_bench.stand import Stand, attempt, wrong
from parallgo_bench.timing import race, waiting
from parallgo_bench.ways import Entry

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
        return NUMPY_LINES[self.algorithm](*self.inputs)

    def rooms(self, is_tight: bool = False) -> Arrays:
        """For each result that is an array. One whose length depends on the data has spare room."""
        varies = self.algorithm.startswith(("copy_if", "unique", "reduce_by_key", "set_"))
        return tuple(
            np.full(self.size if varies and not is_tight else len(answer), _POISON, answer.dtype)
            for answer in self.answers
            if np.ndim(answer)
        )


def compare(stand: Stand, size: int, works: Sequence[str] = OTHER_ALGORITHMS) -> list[Result]:
    return [result for work in works for result in _contest(stand, work, size)]


def _contest(stand: Stand, work: str, size: int) -> list[Result]:
    problem, results, entries = _Problem(work, size), list[Result](), dict[Case, Entry]()
    for name in (name for name in stand.names if enters(name, work)):
        case = stand.case(FAMILY, work, name, FAMILY_TYPE, size)
        with attempt(case, results.append):
            refuse_if_slow(stand, case)
            entry = _entry(stand, name, problem)
            outcome: Any = entry.outcome()
            if outcome and all(map(np.array_equal, outcome, problem.answers)):
                entries[case] = entry
            else:
                results.append(wrong(case))
    calls = {case: entry.call for case, entry in entries.items()}
    for case, (seconds, spread) in race(calls, stand.effort).items():
        stand.seconds[case] = seconds
        held = sum(np.asarray(array).nbytes for array in (*problem.inputs, *problem.answers))
        speed, fits = held / seconds / 1e9, held <= stand.cache_bytes
        results.append(Result(case, seconds, spread=spread, gb_per_second=speed, fits_cache=fits))
    return results


def _entry(stand: Stand, name: str, problem: _Problem) -> Entry:
    library = stand.library(name, "float32", problem.size)
    if isinstance(library, Native):
        return _native_entry(library, problem)
    is_tight = name == "NumPy" and problem.algorithm == "reduce_by_key"
    put = partial(pg.to_device, backend=stand.device) if name == OURS else _putter(stand.place)
    line = {OURS: OUR_LINES, "NumPy": NUMPY_LINES, "CuPy": CUPY_LINES}[name][problem.algorithm]
    call = partial(line, *map(put, (*problem.inputs, *problem.rooms(is_tight))))
    return Entry(waiting(call, library.wait), lambda: [*map(pg.to_host, call())])


def _putter(place: Any) -> Callable[[Any], Any]:
    def put(array: Any) -> Any:
        place.upload(resident := place.empty(len(array), array.dtype), array)
        return resident

    return put


def _native_entry(library: Native, problem: _Problem) -> Entry:
    place, rooms, (first, *others) = library.place, problem.rooms(), problem.inputs
    if problem.algorithm == "histogram":
        rooms = (rooms[0].astype(np.int32),)
    inputs, outs = ([*map(_putter(place), arrays)] for arrays in (problem.inputs, rooms))
    name = problem.algorithm + f"_{first.dtype}" * (problem.algorithm == "sort")
    lengths = len(first), len(others[0]) if others else int(np.count_nonzero(first > 0))
    call = library.family_call(name, lengths, inputs, outs)

    def outcome() -> list[Any]:
        length = call()
        library.place.wait()
        for room, out in zip(rooms, outs, strict=True):
            place.download(room, out)
        return [room[:length] for room in rooms]

    return Entry(waiting(call, library.wait), outcome)
