"""How a kernel reports that an element failed, and which exception the call then raises."""

from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from parallgo.base.dtypes import INT64, UINT16
from parallgo.ir.graph import Node, const
from parallgo.ir.ops import Op

# The type of a failure's number within its table.
NUMBER = UINT16
_TABLE_SIZE = 1 << 8 * NUMBER.itemsize


class Failure(NamedTuple):
    kind: type[Exception]
    message: str

    def exception(self) -> Exception:
        return self.kind(self.message)


@dataclass(frozen=True, eq=False)
class FailureTable:
    """The failures of one `check` node. Each has a code that is unique in the process."""

    failures: tuple[Failure, ...]
    first_code: int = field(default_factory=count(_TABLE_SIZE, _TABLE_SIZE).__next__)

    def by_code(self) -> dict[int, Failure]:
        return dict(enumerate(self.failures, self.first_code))


def checked(value: Node, failed: Node, failure: Failure) -> Node:
    """`value`. Where it is needed and `failed` holds, the call raises `failure`."""
    return checked_for(value, failed, const(0, NUMBER), (failure,))


def checked_for(value: Node, failed: Node, number: Node, failures: tuple[Failure, ...]) -> Node:
    """Like `checked`, where `number` tells which of the `failures` it is."""
    table = FailureTable(failures)
    # It is passed at the launch, so the kernel's source does not depend on it.
    first_code = Node(Op.SCALAR, INT64, literal=lambda _: table.first_code)
    return Node(Op.CHECK, value.dtype, (failed, value, number, first_code), table)
