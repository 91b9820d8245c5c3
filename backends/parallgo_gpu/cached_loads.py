"""Keeps the inputs that a scan's store needs in registers from the load, so none is read twice."""

from typing import Any

from parallgo.base.dtypes import BOOL
from parallgo.ir.graph import TRUE, Node, dependents, substitute, toposort
from parallgo.ir.kernel import Kernel, Write
from parallgo.ir.ops import Op
from parallgo_gpu.expressions import Statements, memory_type
from parallgo_gpu.source import members, store_function, struct

_READS = (Op.ELEMENT, Op.GATHER)


def cached_nodes(kernel: Kernel) -> list[Node]:
    """The store's reads of the inputs, or the conditions computed from them, which take one bit."""
    early = _dependents(kernel, _READS) - _dependents(kernel, (Op.PARAM,))

    def is_cached(node: Node) -> bool:
        is_condition = node.dtype == BOOL and node.op is not Op.LOOP
        return node in early and (node.op in _READS or is_condition)

    return [*filter(is_cached, toposort(kernel.store, is_cached))]


def size(kernel: Kernel) -> int:
    """The register bytes that are cached for each element."""
    own = _dependents(kernel, (Op.INDEX, Op.ELEMENT)).intersection(cached_nodes(kernel))
    return sum(max(node.dtype.itemsize, 4) for node in own if node.dtype != BOOL)


def generate(kernel: Kernel) -> str:
    """The C that fills a `CachedLoads` for a thread's WIDTH elements, and stores from it."""
    nodes, body = cached_nodes(kernel), Statements(kernel, [], fetched=True)
    fields, params, known = [], members(kernel, "x"), {}
    for n, (node, name) in enumerate(zip(nodes, body.evaluate(nodes), strict=True)):
        known[node] = Node(Op.PARAM, node.dtype, literal=len(params))
        if node.dtype == BOOL:
            fields.append(f"u32 n{n}")
            body.add(f"cached->n{n} |= (u32){name} << k;")
            params.append(f"cached->n{n} >> k & 1")
        else:
            # The compiler keeps one copy of a read that is the same for every element.
            fields.append(f"{memory_type(node.dtype)} n{n}[WIDTH]")
            body.add(f"cached->n{n}[k] = {name};")
            params.append(f"cached->n{n}[k]")
    tail = "CachedLoads *cached, int k)"
    head = f"outputs_from_cache(const Args *a, i64 index, Element x, const {tail}"
    writes = [_from_cache(write, known) for write in kernel.writes]
    lines = (
        struct("CachedLoads", fields),
        f"DEVICE void cache_loads(const Args *a, i64 index, Inputs in, {tail} {{",
        *body.lines,
        "}",
        store_function(head, Statements(kernel, params), writes),
    )
    return "\n".join(lines)


def _dependents(kernel: Kernel, ops: tuple[Op, ...]) -> set[Node]:
    """The store's nodes with these operations, and all that depend on them."""
    leaves = [node for node in toposort(kernel.store) if node.op in ops]
    return dependents(leaves, kernel.store) if leaves else set()


def _from_cache(write: Write, known: dict[Node, Node]) -> Write:
    def replaced(node: Node | None, known: dict[Node, Node]) -> Any:
        return node and substitute([node], known=known)[0]

    # An offset is used only where its condition holds.
    offset = replaced(write.offset, known | {write.when: TRUE} if write.when else known)
    return Write(write.slot, replaced(write.value, known), offset, replaced(write.when, known))
