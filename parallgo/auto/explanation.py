"""What `explain` gives, and how it stops a call once that is planned."""

from dataclasses import dataclass, field

from parallgo.auto.estimates import Estimate
from parallgo.device.protocol import Device
from parallgo.device.registry import BackendName


@dataclass(frozen=True)
class Explanation:
    """The `device` that a call would run on, the `reason`, and the `source` generated for it.

    The source is C for CUDA and OpenCL, and LLVM IR for the cpu. A call on host arrays has
    `estimates` too, one for each device: its `device`, the `seconds` of a warm call, and those of
    the `setup` that is due. Printing it gives all but the source.

    Examples:
        >>> plan = pg.explain(pg.reduce, [3, 1, 4], backend="cpu")
        >>> plan.device.id, "define" in plan.source, plan.estimates[0].seconds < 1
        ('cpu:0', True, True)
    """

    device: Device
    reason: str
    source: str = field(repr=False)
    estimates: tuple[Estimate, ...] = field(default=(), repr=False)

    def __str__(self) -> str:
        choice = f"runs on {self.device.id} ({self.device.name}), because {self.reason}"
        return "\n  ".join([choice, *map(str, self.estimates)])


@dataclass
class Question:
    """Stands in for `backend`. It has no hash, so it finds no plan and slows no other call."""

    backend: BackendName


class Explained(Exception):
    """Carries the explanation out of the call, in place of running it."""
