"""Map, reduce and scan on a CPU device. Each group is one work-item."""

from functools import partial

from parallgo.device.protocol import Launch
from parallgo.ir.kernel import Extent, Kernel
from parallgo.ir.ops import Op
from parallgo.ir.primitives import Fold, Map, Order
from parallgo_gpu import tuning
from parallgo_gpu.base_program import BaseProgram, ceiling
from parallgo_gpu.source import headers
from parallgo_gpu.tuning import TuningPolicy, power_below
from parallgo_opencl.cores import packs
from parallgo_opencl.cores.packs import LANES

# Less than this is not worth handing to another core.
LEAST_ELEMENTS = 1 << 16
# Enough that no core is left waiting long for the last one.
ITEMS_WANTED = 256
# The bytes that a reduce and a scan keep in registers, and the width of a panel of columns.
LEAF_BYTES = 512
SCAN_BYTES = 256
PANEL_BYTES = 4096
ROWS_AT_ONCE = 8

_own = partial(headers, folder=("parallgo_opencl", "cores"))


class CoreProgram(BaseProgram):
    def macros(self) -> dict[str, int]:
        is_checked = any(node.op in (Op.CHECK, Op.LOOP) for node in self.kernel.nodes)
        # An exact operator takes the prefix sum's order, which is cheaper on vectors.
        is_tree = isinstance(self.kernel.primitive, Fold) and self.kernel.fold.order is Order.TREE
        return super().macros() | {"CHECKS_OR_LOOPS": is_checked, "PREFIX_SUM": not is_tree}

    def bind(self, extent: Extent) -> Launch:
        if isinstance(self.kernel.primitive, Map):
            groups = ceiling(extent.length, LEAST_ELEMENTS)
            return self.single(self.policy(_map), "map", groups, extent, LEAST_ELEMENTS)
        policy = self.policy(_down_columns if extent.columns > 1 else _along_rows)
        across = min(extent.columns, policy.runs * LANES)
        panels = extent.rows * ceiling(extent.columns, across)
        part = self.part_length(extent, ceiling(ITEMS_WANTED, panels), LEAST_ELEMENTS // across)
        parts_per_item = ceiling(LEAST_ELEMENTS, across * min(part, extent.length))
        groups = ceiling(panels * ceiling(extent.length, part), parts_per_item)
        return self.reduce_then_scan(policy, groups, groups, extent, part, parts_per_item)


def _map(kernel: Kernel) -> TuningPolicy:
    return _on_packs(kernel, _own("map.h"), 1, 1)


def _along_rows(kernel: Kernel) -> TuningPolicy:
    sources = headers(*tuning.REDUCE_THEN_SCAN) + _own("rows.h")
    pack_size = LANES * kernel.element_size
    runs = 1 if kernel.fold.order is Order.TREE else SCAN_BYTES // pack_size
    leaf = tuning.unrolled(kernel, LEAF_BYTES // pack_size, LANES)
    return _on_packs(kernel, sources, leaf, tuning.unrolled(kernel, runs, LANES))


def _down_columns(kernel: Kernel) -> TuningPolicy:
    sources = headers("reduce_then_scan.h") + _own("column_packs.h")
    sources += headers("runs.h", "subtree_stack.h") + _own("columns.h")
    runs = power_below(PANEL_BYTES // LANES // kernel.element_size)
    return _on_packs(kernel, sources, tuning.unrolled(kernel, ROWS_AT_ONCE, 4), runs)


def _on_packs(kernel: Kernel, sources: tuple[str, ...], width: int, runs: int) -> TuningPolicy:
    common = (*_own("vectors.h"), packs.generate(kernel), *_own("packs.h"))
    return TuningPolicy(common + sources, 1, width, runs)
