"""What a scan's store needs of the inputs, noted while they are loaded, so none is read twice."""

from typing import Any

from parallgo.base.dtypes import BOOL
from parallgo.ir.graph import TRUE, Node, schedule, substitute
from parallgo.ir.kernel import Kernel, Write
from parallgo.ir.ops import Op
from parallgo_gpu.expressions import Statements, memory_type
from parallgo_gpu.source import members, storing, struct

_READS = (Op.ELEMENT, Op.GATHER)


def noted(kernel: Kernel) -> list[Node]:
    """The reads; but a condition on them in their place, since it takes one bit."""
    early = _following(kernel, _READS) - _following(kernel, (Op.PARAM,))

    def is_noted(node: Node) -> bool:
        return node in early and (
            node.op in _READS or (node.dtype == BOOL and node.op is not Op.LOOP)
        )

    return [*filter(is_noted, schedule(kernel.store, is_noted))]


def size(kernel: Kernel) -> int:
    """The bytes of the registers that the notes of each element take."""
    own = _following(kernel, (Op.INDEX, Op.ELEMENT)).intersection(noted(kernel))
    return sum(max(node.dtype.itemsize, 4) for node in own if node.dtype != BOOL)


def generate(kernel: Kernel) -> str:
    """`Notes` has those of a thread's WIDTH elements, of which `k` is one."""
    nodes, taking = noted(kernel), Statements(kernel, [], fetched=True)
    fields, recalled, known = [], members(kernel, "x"), {}
    for n, (node, name) in enumerate(zip(nodes, taking.evaluate(nodes), strict=True)):
        known[node] = Node(Op.PARAM, node.dtype, literal=len(recalled))
        if node.dtype == BOOL:
            fields.append(f"u32 n{n}")
            taking.add(f"notes->n{n} |= (u32){name} << k;")
            recalled.append(f"notes->n{n} >> k & 1")
        else:
            # The compiler keeps one copy of a read that is the same for every element.
            fields.append(f"{memory_type(node.dtype)} n{n}[WIDTH]")
            taking.add(f"notes->n{n}[k] = {name};")
            recalled.append(f"notes->n{n}[k]")
    head = "outputs_by_notes(const Args *a, i64 index, Element x, const Notes *notes, int k)"
    writes = [_recalling(write, known) for write in kernel.writes]
    lines = (
        struct("Notes", fields),
        "DEVICE void take_notes(const Args *a, i64 index, Inputs in, Notes *notes, int k) {",
        *taking.lines,
        "}",
        storing(head, Statements(kernel, recalled), writes),
    )
    return "\n".join(lines)


def _following(kernel: Kernel, ops: tuple[Op, ...]) -> set[Node]:
    """The store's nodes with these operations, and all that depend on them."""
    found = set[Node]()
    for node in schedule(kernel.store):
        if node.op in ops or not found.isdisjoint(node.args):
            found.add(node)
    return found


def _recalling(write: Write, known: dict[Node, Node]) -> Write:
    def recalled(node: Node | None, known: dict[Node, Node]) -> Any:
        return node and substitute([node], known=known)[0]

    # An offset is used only where its condition holds.
    offset = recalled(write.offset, known | {write.when: TRUE} if write.when else known)
    return Write(write.slot, recalled(write.value, known), offset, recalled(write.when, known))
