"""What a call on host arrays would take on each device."""

from collections.abc import Sequence
from dataclasses import dataclass

from parallgo.auto import rates
from parallgo.auto.rates import Rates
from parallgo.device import registry
from parallgo.device.protocol import Device, Runtime
from parallgo.ir.primitives import Sort
from parallgo.ir.weights import USUAL_ITERATIONS
from parallgo.lowering import costs
from parallgo.lowering.linking import Task
from parallgo.transfer.pace import CAUTIOUS_ITERATIONS

# The one-time costs, in seconds: loading and starting a driver, measuring, and compiling.
START, MEASURE, COMPILE = 1.5, 1.0, 0.5
# No GPU gains on a call that the cpu finishes in this time.
SMALL_CALL = 2e-4
# A sort's operations for each element and byte of its key.
_SORTING = 50

# The runtimes that have kernels for a call, each with a hash of its algorithm, options and types.
_compiled: set[tuple[Runtime, int]] = set()


def note_compiled(runtime: Runtime, identity: int) -> None:
    if len(_compiled) >= 4096:
        _compiled.clear()
    _compiled.add((runtime, identity))


@dataclass(frozen=True)
class Estimate:
    """A warm call's `seconds`, the `setup` that is due before it, and `remarks` on both."""

    device: Device
    seconds: float
    setup: float
    remarks: str

    def __str__(self) -> str:
        return f"{self.device.id} ({self.device.name}): {duration(self.seconds)}{self.remarks}"


def duration(seconds: float) -> str:
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"about {float(f'{seconds * scale:.2g}'):g} {unit}"


class Work:
    """The bytes and operations of a call's launches. A search is taken to end with its first."""

    def __init__(self, tasks: Sequence[Task], is_search: bool, identity: int) -> None:
        self._identity = identity
        self._premise = " for an early hit" if is_search and len(tasks) > 1 else ""
        sure, cpu = 1 if is_search else len(tasks), rates.guess("cpu")
        moved = [sum(costs.bytes_moved(task)) for task in tasks]
        usual = [_operations(task, USUAL_ITERATIONS) for task in tasks]
        most = sum(_operations(task, CAUTIOUS_ITERATIONS) for task in tasks)
        # An array crosses the bus once, however many launches use it.
        self._bytes, self._operations = max(moved[:sure], default=0), sum(usual[:sure])
        self.loops = most > sum(usual)
        self.is_small = max(max(moved, default=0) / cpu.bytes, most / cpu.operations) < SMALL_CALL
        # A transfer reads the same memory, so no GPU can gain on such work.
        self.only_moves = most / cpu.operations <= sum(moved) / cpu.bytes

    @property
    def may_gain(self) -> bool:
        """Whether a GPU could be quicker."""
        return not (self.is_small or self.only_moves)

    def seconds(self, speed: Rates, excess: float = 1) -> float:
        """If it has `excess` times the operations that were guessed."""
        computing = excess * self._operations / speed.operations
        return speed.latency + max(self._bytes / speed.bytes, computing)

    def setup(self, device: Device) -> dict[str, float]:
        """The seconds of each thing that must be done before the call can run there."""
        runtime, due = registry.started(device), {}
        if not runtime and device.backend != registry.HOST:
            due["start its driver"] = START
        if device.kind == "gpu" and not rates.of(device).is_measured:
            due["measure it"] = MEASURE
        if (runtime, self._identity) not in _compiled:
            due["compile"] = COMPILE
        return due

    def estimate(self, device: Device, timed: float | None = None) -> Estimate:
        speed, due = rates.of(device), self.setup(device)
        basis = "timed" if timed else "by its measured rates" if speed.is_measured else "a guess"
        first = f", after {duration(sum(due.values()))} to {' and '.join(due)}" if due else ""
        remarks = f"{'' if timed else self._premise} ({basis}){first}"
        return Estimate(device, timed or self.seconds(speed), sum(due.values()), remarks)


def _operations(task: Task, iterations: int) -> int:
    is_sort = isinstance(task.spec.primitive, Sort)
    sorting = _SORTING * task.spec.load[0].dtype.itemsize if is_sort else 0
    return task.extent.size * (costs.operations(task.spec, iterations) + sorting)
