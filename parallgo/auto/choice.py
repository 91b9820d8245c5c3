"""`"auto"` for host arrays: the cpu, or the default GPU.

A GPU must first be started, measured and compiled for. As in the ski-rental problem, that is paid
for once the time that it would have saved, on earlier calls and this one, adds up to its price.
From then on the quicker device runs the call.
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
from parallgo.lowering.linking import Addresses, Values
from parallgo.planning.codegen import PlanFunction

# A choice of the cpu is reused for this long, so that short calls pay little for choosing.
REUSE_SECONDS = 0.005
# The slower device gets a trial once the quicker has run for this many times its duration: soon if
# its time is only an estimate, and later too, since the data or the machine's load may change.
UNTIL_FIRST_TRIAL, UNTIL_LATER_TRIALS = 1, 50

# The seconds that calls have lost for want of a GPU's setup, less those spent on setups since.
_forgone_seconds = [0.0]


class DeviceChoice:
    """Runs the plan that `planned` makes for the better device. `outs` are positions."""

    def __init__(
        self, work: Work, planned: Callable[[Values, Runtime], PlanFunction], outs: list[int]
    ) -> None:
        self._work, self._planned, self._outs = work, planned, outs
        self._cpu = registry.devices_of(registry.HOST)[0]
        self._plans: dict[Device, PlanFunction] = {}
        self._times: dict[Device, deque[float]] = defaultdict(lambda: deque(maxlen=3))
        self._warm: set[Device] = set()
        self._refused: dict[Device, str] = {}
        # How many more calls go to the cpu with no new choice, and the seconds since a trial.
        self._reuses, self._since_trial = 0, 0.0
        self._on_cpu: PlanFunction

    def __call__(self, values: Values, addresses: Addresses) -> Any:
        if self._reuses > 0:
            self._reuses -= 1
            return self._on_cpu(values, addresses)
        gpu, gain, setup = self._prospect()
        if gain > 0 and _forgone_seconds[0] + gain >= setup and (gpu := self._prepared(values)):
            _forgone_seconds[0] = max(_forgone_seconds[0] - setup, 0)
        if gpu and gpu in self._plans and gpu not in self._refused and self._takes(gpu):
            try:
                return self._run(gpu, list(values), list(addresses))
            except MemoryError:
                # Others may have filled the GPU. The cpu takes over, unless inputs are lost.
                if _works_in_place(values, self._outs):
                    raise
                self._refused[gpu] = "it ran out of memory"
        result = self._run(self._cpu, values, addresses)
        if times := self._times[self._cpu]:
            self._on_cpu, self._reuses = self._plans[self._cpu], int(REUSE_SECONDS / times[-1])
            self._since_trial += self._reuses * times[-1]
        if gpu not in self._plans:
            _forgone_seconds[0] += max(gain, 0) * (1 + self._reuses)
        return result

    def _takes(self, gpu: Device) -> bool:
        """Whether a GPU that is set up runs this call: as the quicker device, or as a trial."""
        quicker, slower = sorted((self._cpu, gpu), key=self._seconds)
        wait = UNTIL_LATER_TRIALS if self._times[slower] else UNTIL_FIRST_TRIAL
        if self._since_trial < wait * self._seconds(slower):
            self._since_trial += self._seconds(quicker)
            return quicker is gpu
        # A device's first call is not timed, so its trial takes two.
        if slower in self._warm:
            self._since_trial = 0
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
        if _forgone_seconds[0] + gain < setup:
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
        """The GPU, the seconds it would save, and its setup. Guesses, until drivers are loaded."""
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
            self._plans[gpu] = self._planned(values, runtime)
        except Exception as error:
            # Its drivers fail in many ways, and none of them may fail a call that the cpu can run.
            self._refused[gpu] = str(error)
            return None
        return gpu

    def _run(self, device: Device, values: Values, addresses: Addresses) -> Any:
        if device not in self._plans:
            self._plans[device] = self._planned(values, registry.runtime(device))
        is_first, start = device not in self._warm, perf_counter()
        result = self._plans[device](values, addresses)
        seconds = perf_counter() - start
        # A first call may have compiled, and so counts only if it was far longer than that.
        if not is_first or seconds > 4 * COMPILE:
            self._times[device].append(max(seconds, 1e-9))
        self._warm.add(device)
        return result


def _works_in_place(values: Values, outs: list[int]) -> bool:
    arrays = [at for at, value in enumerate(values) if type(value) is np.ndarray]
    pairs = product(outs, (at for at in arrays if at not in outs))
    return any(np.may_share_memory(values[out], values[given]) for out, given in pairs)
