"""What a call on host arrays would take on each device."""

from collections.abc import Sequence
from dataclasses import dataclass

from parallgo.auto import rates
from parallgo.auto.rates import Rates
from parallgo.device import registry
from parallgo.device.protocol import Device
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Sort
from parallgo.lowering import costs
from parallgo.lowering.linking import Task
from parallgo.transfer.pace import CAUTIOUS_TURNS

# What comes once, in seconds: loading and starting a driver, measuring, and compiling.
START, MEASURE, COMPILE = 1.5, 1.0, 0.5
# No GPU gains on a call that the cpu finishes in this time.
SMALL_CALL = 2e-4
# The operations of an element, for each byte of its rank.
_SORTING = 50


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
    def __init__(self, tasks: Sequence[Task], is_search: bool) -> None:
        """Until it is timed, a search is taken to end with its first task."""
        self.specs = {task.spec for task in tasks}
        self._premise = " for an early hit" * (is_search and len(tasks) > 1)
        sure, cpu = tasks[:1] if is_search else tasks, rates.guess("cpu")
        self._bytes, self._operations = _bytes(sure), _operations(sure, costs.USUAL_TURNS)
        most = _operations(tasks, CAUTIOUS_TURNS)
        self.loops = most > _operations(tasks, costs.USUAL_TURNS)
        self.is_small = max(_bytes(tasks) / cpu.bytes, most / cpu.operations) < SMALL_CALL
        # A transfer reads the same memory, so no GPU can gain on such work.
        moved = sum(sum(costs.bytes_moved(task)) for task in tasks)
        self.only_moves = most / cpu.operations <= moved / cpu.bytes
        # The results of the platform's own functions differ between devices.
        self.is_portable = not any(n.op is Op.LIBM for f in self.specs for n in f.nodes)

    @property
    def may_gain(self) -> bool:
        """Whether a GPU is worth a thought."""
        return self.is_portable and not (self.is_small or self.only_moves)

    def seconds(self, speed: Rates, excess: float = 1) -> float:
        """With `excess` times the operations that were guessed."""
        computing = excess * self._operations / speed.operations
        return speed.latency + max(self._bytes / speed.bytes, computing)

    def setup(self, device: Device) -> dict[str, float]:
        """What is due before the call can run there."""
        runtime = registry.started(device)
        due = {
            "start its driver": START * (not runtime and device.backend != registry.HOST),
            "measure it": MEASURE * (device.kind == "gpu" and not rates.of(device).is_measured),
            "compile": COMPILE * (not runtime or not self.specs <= set(runtime.specs)),
        }
        return {what: seconds for what, seconds in due.items() if seconds}

    def estimate(self, device: Device, timed: float | None = None) -> Estimate:
        speed, due = rates.of(device), self.setup(device)
        basis = "timed" if timed else "by its measured rates" if speed.is_measured else "a guess"
        first = f", after {duration(sum(due.values()))} to {' and '.join(due)}" if due else ""
        seconds = timed or self.seconds(speed)
        return Estimate(
            device, seconds, sum(due.values()), f"{self._premise * (not timed)} ({basis}){first}"
        )


def _bytes(tasks: Sequence[Task]) -> int:
    """An array crosses the bus once, however many launches use it."""
    return max((sum(costs.bytes_moved(task)) for task in tasks), default=0)


def _operations(tasks: Sequence[Task], turns: int) -> int:
    def each(task: Task) -> int:
        is_sort = isinstance(task.spec.primitive, Sort)
        sorting = is_sort * _SORTING * task.spec.load[0].dtype.itemsize
        return task.extent.size * (costs.operations(task.spec, turns) + sorting)

    return sum(map(each, tasks))
