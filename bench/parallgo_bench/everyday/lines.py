"""A job of the sweep, with its line of code in each library."""

from collections.abc import Callable
from typing import Any, TypeAlias

from parallgo_bench.grid import OURS

Line: TypeAlias = Callable[..., Any]


class Everyday:
    """One job, as a user of each library would write it.

    Args:
        xp: The line for NumPy and CuPy, and for PyTorch unless `torch` is given.
        others: Lines for other peers, or None for a peer that has no such call.
        dense: The same work by parallgo on dense, stored, one-dimensional inputs.
        given: Whose arrays parallgo is given: its own, PyTorch's, or the driver's, which are
            NumPy's, CuPy's or PyOpenCL's.
        sizes: The sizes of a small call, which does not run at the sweep's.
    """

    def __init__(
        self,
        ours: Line,
        xp: Line | None = None,
        torch: Line | None = None,
        *,
        others: dict[str, Line | None] | None = None,
        dense: Line | None = None,
        given: str = OURS,
        sizes: tuple[int, ...] = (),
    ) -> None:
        self.ours, self.dense, self.given, self.sizes = ours, dense, given, sizes
        peers = {"NumPy": xp, "CuPy": xp, "PyTorch": torch or xp} | (others or {})
        self.peers = {name: line for name, line in peers.items() if line}
