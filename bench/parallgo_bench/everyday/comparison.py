"""Everyday calls by parallgo and its peers, on resident data: checked, then timed."""

import math
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import parallgo as pg
from parallgo_bench.everyday import analytics, heap
from parallgo_bench.everyday.calls import CALLS, GROUPS
from parallgo_bench.everyday.checks import is_close
from parallgo_bench.everyday.inputs import Inputs
from parallgo_bench.everyday.lines import Everyday, Line
from parallgo_bench.fixture import Fixture, attempt, wrong
from parallgo_bench.grid import (
    ANALYTICS,
    DETERMINISTIC,
    DRIVER,
    EVERYDAY,
    OURS,
    SMALL_CALLS,
    Case,
    Result,
)
from parallgo_bench.timing import Call, waiting

# About this many elements of a result are compared.
SAMPLE = 1 << 16
MODULES = {
    "NumPy": {"xp": "numpy", "special": "scipy.special", "sparse": "scipy.sparse"},
    "CuPy": {"xp": "cupy", "special": "cupyx.scipy.special", "sparse": "cupyx.scipy.sparse"},
    "PyTorch": {"xp": "torch", "special": "torch.special"},
    DETERMINISTIC: {"xp": "torch"},
    "Polars": {"xp": "polars"},
    "Bottleneck": {"xp": "bottleneck"},
}
# The groups of calls of each subject that is measured here.
SWEEPS = {"everyday": GROUPS, "analytics": analytics.GROUPS}


def batches(
    subject: str, sizes: Sequence[int], patterns: Sequence[str]
) -> Iterator[tuple[str, int, list[str]]]:
    """Each group and size, with the calls whose names hold one of the patterns, if any is given."""
    for group, calls in SWEEPS[subject].items():
        by_size: dict[int, list[str]] = {}
        for name, call in calls.items():
            if not patterns or any(pattern in name for pattern in patterns):
                for size in call.sizes or sizes:
                    by_size.setdefault(size, []).append(name)
        yield from ((group, size, names) for size, names in by_size.items())


def peers_device(device: pg.Device) -> pg.Device:
    """Where the peers run. For OpenCL that is the same GPU under CUDA, or else the cpu."""
    if device.backend != "opencl":
        return device
    twins = (d for d in pg.devices() if d.backend == "cuda" and d.name == device.name)
    return next(twins, pg.empty(0, backend="cpu").device)


def compare(
    fixture: Fixture, size: int, names: Sequence[str], libraries: Sequence[str] = ()
) -> list[Result]:
    """Times these calls by these libraries, or by all."""
    device = peers_device(fixture.device)
    peers = fixture if device == fixture.device else Fixture(device, fixture.effort, libraries)
    batch = _Batch(fixture, peers, size)
    has_large_host_results = device.kind == "cpu" and size >= 10**6
    with pg.use(fixture.device), heap.mapped() if has_large_host_results else nullcontext():
        results = [result for name in names for result in batch.compare(name)]
    fixture.versions |= peers.versions
    return results


class _Batch:
    """Calls at one size, which share each library's arrays."""

    def __init__(self, fixture: Fixture, peers: Fixture, size: int) -> None:
        self._fixture, self._peers, self._size = fixture, peers, size
        self._sides: dict[str, tuple[Inputs, Call | None]] = {}

    def compare(self, name: str) -> list[Result]:
        everyday, results = CALLS.get(name) or analytics.CALLS[name], list[Result]()
        if everyday.given not in (OURS, DRIVER) and not self._can_give(everyday.given):
            return []
        measure = SMALL_CALLS if everyday.sizes else EVERYDAY if name in CALLS else ANALYTICS
        case = partial(self._fixture.case, measure, name, dtype="", size=self._size)
        if self._size < everyday.least:
            reason = f"it needs {everyday.least:,} elements"
            return [Result(case(OURS), status="skipped", reason=reason)]
        lines = [(OURS, everyday.given, everyday.ours)]
        lines += [(n, n, line) for n, line in everyday.peers.items() if n in self._peers.names]
        lines += [(everyday.dense_name, OURS, everyday.dense)] if everyday.dense else []
        calls: dict[Case, Call] = {}
        samples: dict[str, list[NDArray[Any]]] = {}
        for library, owner, line in lines:
            with attempt(case(library), results):
                call, samples[library] = self._prepared(everyday, line, owner, library)
                calls[case(library)] = call
        samples.pop(everyday.dense_name, None)
        for library in self._failing(everyday, samples):
            del calls[case(library)]
            results.append(wrong(case(library)))
        with attempt(case(OURS), results):
            results += self._fixture.time(calls)
        return results

    def _failing(self, everyday: Everyday, samples: dict[str, list[NDArray[Any]]]) -> list[str]:
        if not everyday.check:
            return _dissenters(samples)
        test = Inputs(self._size, np.asarray).bound(everyday.check, everyday.aliases)()
        return [library for library, members in samples.items() if not test(*members)]

    def _can_give(self, peer: str) -> bool:
        """Whether the peer has arrays on parallgo's device."""
        if peer not in self._fixture.names:
            return False
        self._fixture.load(peer)
        return peer not in self._fixture.missing

    def _prepared(
        self, everyday: Everyday, line: Line, owner: str, library: str
    ) -> tuple[Call, list[NDArray[Any]]]:
        """The warm call on `owner`'s arrays, and a sample of each result; for a check, all."""
        is_ours = library in (OURS, everyday.dense_name)
        if owner not in self._sides:
            self._sides[owner] = self._side(owner)
        inputs, wait = self._sides[owner]
        call = inputs.bound(line, everyday.aliases)
        members = _members(call())
        if wait:
            wait()
        to_host = pg.to_host if is_ours else _to_host
        is_whole = everyday.check and library != everyday.dense_name
        sample = [to_host(member if is_whole else _sampled(member)) for member in members]
        if wait and not is_ours and not _is_array(members[0]):
            # parallgo's totals end on the host, so a peer's must too. That is also its wait.
            return lambda: [member.item() for member in _members(call())], sample
        return waiting(call, wait if _is_array(members[0]) else None), sample

    def _side(self, owner: str) -> tuple[Inputs, Call | None]:
        """A library's arrays, and the wait for work on them."""
        fixture, size = self._fixture, self._size
        if owner == OURS:
            upload = partial(pg.to_device, backend=fixture.device)
            return Inputs(size, upload), fixture.library(OURS, "float32", size).wait
        if owner == DRIVER:
            wait = None if fixture.device.backend == "cpu" else fixture.driver.wait
            return Inputs(size, fixture.driver.uploaded), wait
        peer = self._peers.library(owner, "float32", size)
        inputs = Inputs(
            size, lambda x: peer.view(peer.driver.uploaded(x)), MODULES.get(owner), peer
        )
        return inputs, peer.wait


def _members(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _is_array(value: Any) -> bool:
    return bool(getattr(value, "shape", ()))


def _sampled(value: Any) -> Any:
    """Evenly spaced rows of an array. The step is odd, so that they fall in every vector lane."""
    return value[:: math.prod(value.shape) // SAMPLE | 1] if _is_array(value) else value


def _to_host(value: Any) -> NDArray[Any]:
    """A copy of a peer's result, made without parallgo."""
    if hasattr(value, "get"):
        return np.asarray(value.get())
    return np.array(value.cpu().numpy() if hasattr(value, "cpu") else value)


def _dissenters(samples: dict[str, list[NDArray[Any]]]) -> list[str]:
    """The peers that differ from parallgo, or parallgo if it differs from them all."""
    if OURS not in samples:
        return []
    peers = [name for name in samples if name != OURS]
    differing = [name for name in peers if not agree(samples[OURS], samples[name])]
    return [OURS] if peers and differing == peers else differing


def agree(first: Sequence[NDArray[Any]], second: Sequence[NDArray[Any]]) -> bool:
    """Whether two calls' results are equal, or for floats close."""
    return len(first) == len(second) and all(map(is_close, first, second))
