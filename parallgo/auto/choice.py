"""`"auto"` for host arrays: the cpu, or the default GPU.

A GPU must first be started, measured and compiled for. That is done once the time that it would
have saved, on earlier calls and this one, is as much as that takes. Then the quicker one runs.
"""

from collections import defaultdict, deque
from collections.abc import Callable
from itertools import product
from time import perf_counter
from typing import Any

import numpy as np

from parallgo.auto import rates
from parallgo.auto.estimates import COMPILE, MEASURE, START, Estimate, Work, duration
from parallgo.device import registry
from parallgo.device.protocol import Device, Runtime
from parallgo.planning.plan import Addresses, Plan, Values

# A choice stands for calls that take this long together, so that short ones pay little for it.
STANDING_SECONDS = 0.005
# The slower device gets a turn once the quicker has had so many times as long: soon if its time is
# only an estimate, and later too, since the data or the machine's load may change.
UNTIL_FIRST_TURNS, UNTIL_LATER_TURNS = 1, 50

# The seconds that calls have lost for want of a setup, and that none has been paid with yet.
_lost = [0.0]


class Choice:
    """A plan that runs one of those that `planned` makes. The first so many values are `outs`."""

    def __init__(self, work: Work, planned: Callable[[Runtime, Values], Plan], outs: int) -> None:
        self._work, self._planned, self._outs = work, planned, outs
        self._cpu = registry.devices_of(registry.HOST)[0]
        self._plans: dict[Device, Plan] = {}
        self._times: dict[Device, deque[float]] = defaultdict(lambda: deque(maxlen=3))
        self._warm: set[Device] = set()
        self._refused: dict[Device, str] = {}
        # The calls that are left to the cpu with no new choice, and the time since a rival's turn.
        self._standing, self._unrivalled = 0, 0.0
        self._on_cpu: Plan

    def __call__(self, values: Values, addresses: Addresses) -> Any:
        if self._standing > 0:
            self._standing -= 1
            return self._on_cpu(values, addresses)
        gpu, gain, setup = self._prospect()
        if gain > 0 and _lost[0] + gain >= setup and (gpu := self._prepared(values)):
            _lost[0] = max(_lost[0] - setup, 0)
        if gpu and gpu in self._plans and gpu not in self._refused and self._takes(gpu):
            try:
                return self._run(gpu, list(values), list(addresses))
            except MemoryError:
                # Others may have filled it. Only a call that worked in place cannot start again.
                if _works_in_place(values, self._outs):
                    raise
                self._refused[gpu] = "it ran out of memory"
        result = self._run(self._cpu, values, addresses)
        if times := self._times[self._cpu]:
            self._on_cpu, self._standing = self._plans[self._cpu], int(STANDING_SECONDS / times[-1])
            self._unrivalled += self._standing * times[-1]
        _lost[0] += max(gain, 0) * (1 + self._standing) * (gpu not in self._plans)
        return result

    def _takes(self, gpu: Device) -> bool:
        """Whether the call is this ready GPU's: as the quicker device, or for the slower's turn."""
        quicker, slower = sorted((self._cpu, gpu), key=self._seconds)
        wait = UNTIL_LATER_TURNS if self._times[slower] else UNTIL_FIRST_TURNS
        if self._unrivalled < wait * self._seconds(slower):
            self._unrivalled += self._seconds(quicker)
            return quicker is gpu
        # A first call is not timed, and so is followed by another.
        self._unrivalled *= slower not in self._warm
        return slower is gpu

    def verdict(self) -> tuple[Device, str]:
        """Where the next call would run, and why."""
        registry.default_gpu()
        gpu, gain, setup = self._prospect()
        if not gpu:
            return self._cpu, "there is no usable GPU"
        if gpu in self._refused:
            return self._cpu, f"{gpu.id} was left out: {self._refused[gpu]}"
        if gain <= 0:
            return self._cpu, f"{gpu.id} would be no quicker, with the transfers"
        if _lost[0] + gain < setup:
            saving = f"{gpu.id} would save {duration(gain)} a call"
            return self._cpu, f"{saving}, which has not yet added up to its setup"
        return gpu, f"it saves {duration(gain)} a call"

    def estimate(self, device: Device) -> Estimate:
        return self._work.estimate(device, min(self._times[device], default=None))

    def _seconds(self, device: Device) -> float:
        if times := self._times[device]:
            return min(times)
        # Where loops took longer than was guessed on one device, they will on another too. Its
        # transfers will not.
        timed = [
            (d, min(times)) for d, times in [*self._times.items()] if times and self._work.loops
        ]
        excess = max((time / self._work.seconds(rates.of(d)) for d, time in timed), default=1)
        return self._work.seconds(rates.of(device), max(excess, 1))

    def _prospect(self) -> tuple[Device | None, float, float]:
        """The GPU, what it would save, and its setup. Until one is looked for, these are hopes."""
        on_cpu = self._seconds(self._cpu)
        if not registry.has_looked_for_gpu():
            return None, on_cpu - self._work.seconds(rates.guess("gpu")), START + MEASURE + COMPILE
        if not (gpu := registry.default_gpu()) or gpu in self._refused:
            return gpu, 0, 0
        setup = 0 if gpu in self._plans else sum(self._work.setup(gpu).values())
        return gpu, on_cpu - self._seconds(gpu), setup

    def _prepared(self, values: Values) -> Device | None:
        """The GPU, ready to run the call, if it still gains once more is known of it."""
        gpu = registry.default_gpu()
        if not gpu or gpu in self._plans:
            return gpu
        try:
            for device in (gpu, self._cpu):
                if not rates.of(device).is_measured:
                    rates.measure(device)
            if self._seconds(gpu) >= self._seconds(self._cpu):
                return None
            if not (runtime := registry.runtime(gpu)).is_exact:
                raise TypeError("its arithmetic differs from the other devices'")
            self._plans[gpu] = self._planned(runtime, values)
        except Exception as error:
            # Its drivers fail in many ways, and none of them may fail a call that the cpu can run.
            self._refused[gpu] = str(error)
            return None
        return gpu

    def _run(self, device: Device, values: Values, addresses: Addresses) -> Any:
        if device not in self._plans:
            self._plans[device] = self._planned(registry.runtime(device), values)
        is_first, start = device not in self._warm, perf_counter()
        result = self._plans[device](values, addresses)
        seconds = perf_counter() - start
        # A first call may have compiled, and so counts only if it was far longer than that.
        if not is_first or seconds > 4 * COMPILE:
            self._times[device].append(max(seconds, 1e-9))
        self._warm.add(device)
        return result


def _works_in_place(values: Values, outs: int) -> bool:
    sides = ([v for v in side if type(v) is np.ndarray] for side in (values[:outs], values[outs:]))
    return any(np.may_share_memory(out, given) for out, given in product(*sides))
