"""Divergence analysis: which values are the same in every lane, and so need only one.

A loop over a captured array is the common case. Its counter, its checks and its reads are uniform.
"""

from collections.abc import Iterable

from parallgo.ir.graph import Body, Node, toposort
from parallgo.ir.kernel import Kernel
from parallgo.ir.ops import Op

_PER_LANE = (Op.INDEX, Op.PARAM, Op.ELEMENT, Op.VARIABLE)
Flags = tuple[bool, ...]


class Uniformity:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._leaves: dict[tuple[Body, Flags], Flags] = {}
        # LLVM lifts plain arithmetic out of the lanes by itself, but not a read or a loop.
        found = self._among((*kernel.primitive.roots, *kernel.store), ())
        self.pays = any(node.op in (Op.GATHER, Op.LOOP) for node in found)

    def of_leaves(self, body: Body, at_first: Flags) -> Flags:
        """Which of a loop's leaves stay uniform. If lanes can leave it apart, no variable does."""
        if (body, at_first) not in self._leaves:
            leaves = (leaf for leaf, flag in zip(body.leaves, at_first, strict=True) if flag)
            found = self._among(body.updates, leaves)
            in_step = at_first[0] and body.updates[0] in found
            pairs = zip(at_first, body.updates, strict=False)
            flags = tuple(in_step and flag and update in found for flag, update in pairs)
            flags += at_first[len(flags) :]
            is_settled = flags == at_first
            self._leaves[body, at_first] = flags if is_settled else self.of_leaves(body, flags)
        return self._leaves[body, at_first]

    def _among(self, results: Iterable[Node], leaves: Iterable[Node]) -> set[Node]:
        """The uniform nodes. A loop counts if its lanes stay in step."""
        found, loops = set(leaves), dict[Node, Flags]()
        for node in toposort(results):
            if node.op is Op.LOOP:
                loops[node] = self.of_leaves(node.literal, tuple(a in found for a in node.args))
                found.update([node] * loops[node][0])
            elif node.op is Op.RESULT:
                found.update([node] * loops[node.args[0]][node.literal])
            elif node.op not in _PER_LANE and not self._kernel.is_strided_read(node):
                found.update([node] * found.issuperset(node.args))
        return found
