"""A job of the sweep, with its line of code in each library."""

from collections.abc import Callable
from typing import Any, TypeAlias

from parallgo_bench.grid import DENSE, OURS

Line: TypeAlias = Callable[..., Any]


class Everyday:
    """One job, as a user of each library would write it.

    Args:
        xp: The line for NumPy and CuPy, and for PyTorch unless `torch` is given.
        others: Lines for other peers, or None for a peer that has no such call.
        dense: The same work by parallgo on dense, stored, one-dimensional inputs.
        dense_name: What to call that line, if it is another call of parallgo's to compare with.
        aliases: For a parameter of the lines, the array that it stands for.
        check: One of `checks.py`, which tests each library's result in place of their agreement.
        least: The least size at which it can run.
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
        dense_name: str = DENSE,
        aliases: dict[str, str] | None = None,
        check: Line | None = None,
        least: int = 0,
        given: str = OURS,
        sizes: tuple[int, ...] = (),
    ) -> None:
        self.ours, self.dense, self.given, self.sizes = ours, dense, given, sizes
        self.dense_name, self.aliases, self.check, self.least = dense_name, aliases, check, least
        peers = {"NumPy": xp, "CuPy": xp, "PyTorch": torch or xp} | (others or {})
        self.peers = {name: line for name, line in peers.items() if line}
