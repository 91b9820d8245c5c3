"""What `explain` gives, and how it stops a call once that is planned."""

from dataclasses import dataclass, field

from parallgo.backend import Device
from parallgo.estimates import Estimate
from parallgo.registry import BackendName


@dataclass(frozen=True)
class Explanation:
    """The `device` that a call would run on, the `reason`, and the `source` generated for it.

    A call on host arrays has `estimates` too, one for each device.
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
    def __init__(self, explanation: Explanation) -> None:
        self.explanation = explanation
